import pytest

from tests.support.rota import Rota


@pytest.fixture(scope="module")
def rota(tmp_path_factory):
    """One server for a module."""
    config = '[providers.local]\ncpus = 2\ngpus = ["0"]\n'
    with Rota.inside(tmp_path_factory.mktemp("lifecycle"), config) as driver:
        yield driver
