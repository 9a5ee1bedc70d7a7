import pytest

from tests.support.rota import Rota


@pytest.fixture(scope="module")
def rota(tmp_path_factory):
    """One server for a module."""
    folder = tmp_path_factory.mktemp("lifecycle")
    driver = Rota(folder / "home", folder / "work")
    driver.configure('[providers.local]\ncpus = 2\ngpus = ["0"]\n')
    yield driver
    driver.close()
