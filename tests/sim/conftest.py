import pytest

from rota.client.scenarios import Choice, scenario, with_policy
from rota.sim.simulation import simulate
from rota.sim.statistics import summarise


class Lab:
    """Simulates from files, as the command does, but in this process."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.write_text(text)
        return str(path)

    def trace(self, *jobs, cpus=8):
        """Each job is a submit time, a run time and CPUs, and perhaps an estimate and a user."""
        lines = [f"; MaxProcs: {cpus}"]
        for number, (submitted, run_s, width, *more) in enumerate(jobs, 1):
            estimate_s, user = (*more, *(run_s, 1)[len(more) :])
            lines.append(
                f"{number} {submitted} -1 {run_s} {width} -1 -1 {width} {estimate_s} -1 1 {user} "
                "1 -1 -1 -1 -1 -1"
            )
        return self.write("trace.swf", "\n".join(lines) + "\n")

    def run(self, workload, config=None, policy=None, **choices):
        """Gives the report, and keeps the schedule."""
        path = config and self.write("platform.toml", config)
        work, platform = scenario(Choice(str(workload), config=path, **choices))
        self.schedule = simulate(work, with_policy(platform, policy), choices.get("seed", 0))
        return summarise(self.schedule)

    def seen(self, *fields):
        attempts = sorted(self.schedule.attempts, key=lambda one: (one.job, one.started))
        rows = [tuple(getattr(one, field) for field in fields) for one in attempts]
        return rows if fields[1:] else [value for (value,) in rows]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("ROTA_HOME", str(tmp_path / "no-home"))
    monkeypatch.delenv("ROTA_SERVER", raising=False)
    return Lab(tmp_path)
