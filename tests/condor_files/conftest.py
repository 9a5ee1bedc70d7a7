import pytest

from rota.client.prepare import prepare
from rota.planning.preview import Preview


class Planned:
    def __init__(self, path, kind=None):
        prepared = prepare([str(path)], {"format": kind} if kind else {})
        self.job, self.warnings = prepared.job, prepared.warnings
        self.refusals = [str(refusal) for refusal in prepared.refusals]
        self.steps = {step.name: step for step in self.job.steps}
        self._preview = Preview(self.job, prepared.parameters)

    @property
    def tasks(self):
        return list(self._preview.tasks())

    @property
    def arguments(self):
        return [task.argv[1:] for task in self.tasks]

    @property
    def order(self):
        return {name: [on.step for on in step.after] for name, step in self.steps.items()}


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Plans the first of some files, given as name and text by turns, in the current folder."""
    monkeypatch.setenv("ROTA_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def planned(first, *rest, kind=None):
        named = (first, *rest) if rest else ()
        for name, text in zip(named[::2], named[1::2], strict=True):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return Planned(first, kind)

    return planned
