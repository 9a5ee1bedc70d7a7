import pytest

from tests.clusters.lab import Lab


@pytest.fixture
def lab(tmp_path, cluster):
    driver = Lab(tmp_path / "home", cluster)
    yield driver
    driver.close()
    assert "Traceback" not in driver.server_log()
