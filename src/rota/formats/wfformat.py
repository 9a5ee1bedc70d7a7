"""Recorded workflow runs in WfFormat, from WfCommons. Each task becomes a step of one job."""

import os
import re
from math import ceil
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from rota.model.errors import InputError, Origin
from rota.model.job import Amount, Dependency, JobSpec, Request, StepSpec
from rota.model.limits import MAX_NAME_LENGTH
from rota.model.units import plural
from rota.model.validate import validate_job
from rota.model.workload import Arrival, Workload

_MEND = "rota reads WfFormat 1.5 and later, with both a specification and an execution."


class _Task(Struct):
    id: str
    parents: list[str] = []
    children: list[str] = []


class _Run(Struct, rename="camel"):
    id: str
    runtime_in_seconds: Amount
    core_count: Amount | None = None


class _Cpu(Struct, rename="camel"):
    core_count: Annotated[int, Meta(ge=0, le=10**6)] = 0


class _Machine(Struct):
    cpu: _Cpu | None = None


class _Specification(Struct):
    tasks: list[_Task]


class _Execution(Struct):
    tasks: list[_Run]
    machines: list[_Machine] = []


class _Workflow(Struct):
    specification: _Specification
    execution: _Execution


class _Instance(Struct):
    workflow: _Workflow


def read_wfformat(text: str, file: str) -> Workload:
    try:
        return _workload(msgspec.json.decode(text, type=_Instance, strict=False).workflow, file)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"this is not valid WfFormat: {error}.", _MEND, Origin(file)) from None
    except InputError as error:
        raise error.at(Origin(file)) from None


def _workload(workflow: _Workflow, file: str) -> Workload:
    parents = _parents(workflow.specification.tasks)
    runs = {run.id: run for run in workflow.execution.tasks}
    if untimed := [task for task in parents if task not in runs]:
        raise InputError(
            f"the execution has no run time for {plural(len(untimed), 'task')}, such as "
            f'"{untimed[0][:80]}".',
            _MEND,
        )
    names = _step_names(list(parents))
    steps = [
        StepSpec(
            name=names[task],
            argv=["true"],
            after=[Dependency(step=names[parent]) for parent in its_parents],
            request=Request(cpus=ceil(runs[task].core_count or 1)),
        )
        for task, its_parents in parents.items()
    ]
    spec = JobSpec(name="workflow", dir="/", steps=steps)
    validate_job(spec)
    cores = sum(machine.cpu.core_count for machine in workflow.execution.machines if machine.cpu)
    return Workload(
        name=os.path.basename(file),
        arrivals=[Arrival(1, 0, "user", spec, [runs[task].runtime_in_seconds for task in parents])],
        cpus=max(cores, *(step.request.cpus for step in steps)) if cores else None,
    )


def _parents(tasks: list[_Task]) -> dict[str, dict[str, None]]:
    """An edge counts whichever of its ends states it."""
    parents: dict[str, dict[str, None]] = {}
    for task in tasks:
        if task.id in parents:
            raise InputError(f'two tasks have the id "{task.id[:80]}".', "Give each its own.")
        parents[task.id] = dict.fromkeys(task.parents)
    for task in tasks:
        for other in (*task.parents, *task.children):
            if other not in parents:
                raise InputError(
                    f'the task "{task.id[:80]}" names "{other[:80]}", but no task has that id.',
                    "Add it, or remove the edge.",
                )
        for child in task.children:
            parents[child][task.id] = None
    return parents


def _step_names(ids: list[str]) -> dict[str, str]:
    """The ids themselves, where a step may be called that."""
    names: dict[str, str] = {}
    for at, task in enumerate(ids):
        name = re.sub(r"^\W|[^\w.+@-]", "_", task)[: MAX_NAME_LENGTH - 8]
        names[task] = name if name == task and name else f"{name}_#{at}"
    return names
