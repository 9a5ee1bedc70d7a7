import os

import pytest

from tests.engines.driving import Driven, Scripted


@pytest.fixture
def engine(cluster):
    return Driven(cluster.engine, cluster.folder(), address=cluster.address)


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """Each engine command fails loudly until it is scripted, so that no real one is reached."""
    commands = Scripted(tmp_path / "bin")
    for name in ("sbatch", "squeue", "scancel", "sinfo", "scontrol", "sacct"):
        commands.says(name, stderr=f"{name} is not scripted", status=1)
    for name in ("submit", "q", "rm", "history", "status", "ping", "config_val"):
        commands.says(f"condor_{name}", stderr=f"condor_{name} is not scripted", status=1)
    monkeypatch.setenv("PATH", f"{commands.folder}:{os.environ['PATH']}")
    return commands
