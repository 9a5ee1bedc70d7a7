import pytest

from tests.support.accounts import Lab, account, group
from tests.support.rota import DEFAULT_CONFIG


@pytest.fixture(scope="session")
def lab():
    """Root's server. Ana is let in by her group and Ben by name, Cy is an admin, Dan is out."""
    ben, cy = account("ben"), account("cy")
    settings = f"""listen = "127.0.0.1:0"
        allow = ["@{group("vision")}", "{ben.name}", "no-such-account"]
        admins = ["{cy.name}"]"""
    with Lab(settings, f"{DEFAULT_CONFIG}[namespaces.small]\nmax_queued = 5\n") as started:
        yield started
