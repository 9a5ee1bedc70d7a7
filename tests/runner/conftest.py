"""A real runner, and as much of a server as it takes to talk to one."""

import pytest

from tests.runner.driver import Driver


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts runners with extra variables, and ends all that they leave."""
    drivers = []

    def start(python=None, **variables):
        folder = tmp_path / f"r{len(drivers)}"
        (folder / "tmp").mkdir(parents=True)
        with monkeypatch.context() as patch:
            patch.delenv("ROTA_CGROUP", raising=False)
            defaults = {"TMPDIR": folder / "tmp", "CUDA_VISIBLE_DEVICES": ""}
            for name, value in {**defaults, **variables}.items():
                if value is None:
                    patch.delenv(name, raising=False)
                else:
                    patch.setenv(name, str(value))
            drivers.append(Driver(folder, python))
        drivers[-1].connect()
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.close()
        assert "Traceback" not in driver.complaints


@pytest.fixture
def runner(start):
    return start()
