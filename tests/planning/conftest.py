from textwrap import dedent

import pytest

from rota.client.prepare import prepare
from rota.model.errors import InputError
from rota.planning.preview import Preview


class Folder:
    """The current folder, in which a test writes a job file and whatever it reads."""

    def __init__(self, path):
        self.path = path

    def write(self, name, text=""):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(dedent(text).lstrip("\n"))

    def prepare(self, text, **options):
        self.write("job.yaml", text)
        return prepare(["job.yaml"], options)

    def steps(self, text, **options):
        return {step.name: step for step in self.prepare(text, **options).job.steps}

    def tasks(self, text, **options):
        job, parameters, *_ = self.prepare(text, **options)
        return {task.id: task for task in Preview(job, parameters).tasks()}

    def refusal(self, text, **options):
        with pytest.raises(InputError) as caught:
            self.prepare(text, **options)
        assert caught.value.mend
        return str(caught.value)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROTA_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("ROTA_SERVER", raising=False)
    return Folder(tmp_path)
