import pytest

from tests.clusters.lab import Lab


@pytest.fixture
def lab(tmp_path, cluster):
    """For a test that needs a config of its own."""
    driver = Lab(tmp_path / "home", cluster)
    yield driver
    driver.close()
    assert "Traceback" not in driver.server_log()


@pytest.fixture(scope="session")
def kept():
    return {}


@pytest.fixture
def usual(request, tmp_path_factory, cluster, kept):
    """A server with `Lab.use_the_usual`, which goes on to the next test if it is left clean."""
    if cluster.engine not in kept:
        kept[cluster.engine] = Lab(tmp_path_factory.mktemp("home"), cluster)
        request.session.addfinalizer(kept[cluster.engine].close)  # Before its cluster goes.
        kept[cluster.engine].use_the_usual()
    driver = kept[cluster.engine]
    driver.work = cluster.folder()
    driver.tap.reset()
    yield driver
    if driver.leavings():
        kept.pop(cluster.engine).close()
    assert "Traceback" not in driver.server_log()
