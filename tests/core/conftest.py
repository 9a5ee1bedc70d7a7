import pytest

from tests.support.simulation import Simulation


@pytest.fixture
def simulate(tmp_path):
    return lambda **settings: Simulation(tmp_path / "rota.db", **settings)


@pytest.fixture
def sim(simulate):
    """One machine, with two CPUs."""
    return simulate()
