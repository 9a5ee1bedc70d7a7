import pytest

from tests.support.rota import Rota


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One server for a module."""
    root = tmp_path_factory.mktemp("lab")
    driver = Rota(root / "home", root / "work")
    driver.configure('[providers.local]\ncpus = 4\nmem = "16G"\ngpus = ["0"]\n')
    yield driver
    driver.close()
