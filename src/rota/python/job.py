"""A job that is built in code."""

import os
from collections.abc import Mapping, Sequence
from typing import Self, Unpack

from rota.formats import nodes
from rota.formats.options import rules_reader
from rota.formats.params import declare
from rota.formats.settings import job_layer, step_layer
from rota.model.draft import JobDraft, StepDraft
from rota.model.errors import InputError
from rota.model.value_checks import check_step_name
from rota.python.settings import Command, Path, StepSettings, caller, entries, node


class Job:
    """A job file in code, with the same keys, units and errors.

        job = rota.Job("sweep", params={"lr": [0.1, 0.01]})
        job.step("train", 'train --lr "$lr"', each="lr", gpus=1, time="2h")
        job.step("report", ["python", "report.py"], after="train")

    Relative paths, and the working directory, start from `dir`: by default the current folder.
    """

    def __init__(
        self,
        name: str = "job",
        *,
        params: Mapping[str, object] | None = None,
        defaults: StepSettings | None = None,
        rules: Path | Sequence[Path] | None = None,
        namespace: str | None = None,
        priority: int | None = None,
        max_parallel: int | None = None,
        max_fails: int | None = None,
        dir: Path = ".",  # noqa: A002
    ) -> None:
        origin, folder = caller(), os.path.abspath(os.path.expanduser(dir))
        if not os.path.isdir(folder):
            raise InputError(f'"{folder}" is not a folder.', "Make it first.", origin)
        own = {
            "namespace": namespace,
            "priority": priority,
            "max_parallel": max_parallel,
            "max_fails": max_fails,
        }
        given = {key: value for key, value in own.items() if value is not None}
        declared = nodes.mapping(node(params, origin), '{"depth": [10, 30]}')
        self._steps: dict[str, StepDraft] = {}
        self._draft = JobDraft(
            origin=origin,
            dir=folder,
            settings=job_layer(entries({"name": name or "job", **given}, origin)),
            params={key: declare(key, values, folder) for key, values in declared.items()},
            defaults=step_layer(nodes.mapping(node(defaults, origin)), '"defaults"'),
            steps=[],
            warnings=[],
            rules=rules_reader(nodes.items(node(rules, origin)), folder),
        )

    def step(self, name: str, run: Command | None = None, **settings: Unpack[StepSettings]) -> Self:
        """Add a step, and return the job. `run` is shell text, or a list that needs no shell."""
        origin = caller()
        nodes.checked(node(name, origin), check_step_name)
        if earlier := self._steps.get(name):
            cause = f'there is already a step called "{name}", from {earlier.origin}.'
            raise InputError(cause, "Give this one another name.", origin)
        keys = entries(settings if run is None else {"run": run, **settings}, origin)
        self._steps[name] = StepDraft(name, origin, step_layer(keys, f'step "{name}"'))
        return self


def draft_of(job: Job) -> JobDraft:
    if not job._steps:
        mend = 'Add one, like job.step("hello", "echo hello").'
        raise InputError("the job has no steps.", mend, job._draft.origin)
    return job._draft._replace(steps=list(job._steps.values()))
