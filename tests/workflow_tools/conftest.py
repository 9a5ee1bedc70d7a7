import pytest

from tests.support.rota import Rota


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One server for a module."""
    config = '[providers.local]\ncpus = 4\nmem = "16G"\ngpus = ["0"]\n'
    with Rota.inside(tmp_path_factory.mktemp("lab"), config) as driver:
        yield driver
