"""A job's folder in which tasks leave real files and real fingerprints, with no processes."""

import os
from itertools import count
from pathlib import Path

from rota.model import command, text
from rota.model.ranges import RangeSet
from rota.model.validate import step_order, validate_job
from rota.runner.fingerprints import Notebook
from rota.service.launch import fingerprint


class Task:
    def __init__(self, job, parameters, step, position):
        space = parameters.of(step)
        self.step, self.params = step.name, space.params(position)
        self.name = "/".join([step.name, *self.params.values()])
        values = self.params | command.attempt_variables(1, step.name, position, 1, step.request)
        self.note = fingerprint(job, parameters, step, position, values)
        self.inputs = command.inputs(parameters, step, position, values)
        self.outputs = [text.fill(output, values) for output in step.outputs]
        self.skipped = position in RangeSet(step.up_to_date)
        reasons = [reason for reason, spans in step.stale.items() if position in RangeSet(spans)]
        assert len(reasons) <= (not self.skipped)
        self.reason = text.fill(reasons[0], values) if reasons else None


class Workshop:
    def __init__(self, path):
        self.path = Path(path)
        self.notebook = Notebook()
        self._clock = count(1_600_000_000 * 10**9 + 123_456_789, 10 * 10**9)

    def write(self, name, content=""):
        """Each change is later than the last, however coarse the disk's times are."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        self.touch(name)

    def touch(self, name):
        os.utime(self.path / name, ns=(next(self._clock),) * 2)

    def tasks(self, job):
        """Each after those that it waits for."""
        parameters = validate_job(job)
        return [
            Task(job, parameters, job.steps[at], position)
            for at in step_order(job)
            for position in range(parameters.of(job.steps[at]).size)
        ]

    def attempt(self, task, ending="succeeded", content="made"):
        """With the ending `lost`, nothing is noted but the start."""
        if task.note:
            self.notebook.begin(task.note)
        for output in task.outputs:
            self.write(f"{output}part" if output.endswith("/") else output, content)
        if ending == "lost":
            self.notebook = Notebook()
        self.notebook.end(ending == "succeeded")
