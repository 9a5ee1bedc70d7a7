"""rota's own hook functions: a question becomes their arguments, and their changes an answer."""

import copy
import posixpath
import reprlib
import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from msgspec.structs import asdict, replace

from rota import classad
from rota.hooks import templates
from rota.hooks.settings import Setting
from rota.hooks.subjects import Attempt, Job, Machine, Refusal, Step, Task, Work
from rota.model.command import ATTEMPT_VARIABLES, RUNNER_VARIABLES
from rota.model.errors import InputError
from rota.model.hooks import (
    AfterQuestion,
    Answer,
    BeforeQuestion,
    EndQuestion,
    MachineFacts,
    SubmitQuestion,
    TaskFacts,
)
from rota.model.job import Request, Retries, StepSpec
from rota.model.records import Amendment
from rota.model.requests import Changes
from rota.model.states import Outcome
from rota.model.value_checks import check_request

Function = Callable[..., object]
Edits = dict[str, Any]

PATHS = ("dir", "stdin", "stdout", "stderr")
INTERRUPTIONS = (Outcome.LOST, Outcome.PREEMPTED, Outcome.CHECKPOINTED, Outcome.CANCELLED)
_REQUESTS = tuple(name for name in Request.__struct_fields__ if name != "ports")


def on_submit(function: Function, question: SubmitQuestion) -> Answer:
    job, spec = question.job, question.step
    paths = {name: getattr(spec, name) for name in PATHS}
    step = Step(
        name=spec.name,
        owner=question.owner,
        job_name=job.name,
        namespace=job.namespace,
        submit_host=job.submit_host,
        tasks=question.tasks,
        params=tuple(spec.each),
        auto=tuple(spec.auto),
        **_plain_request(spec.request),
        priority=job.priority if spec.priority is None else spec.priority,
        retries=spec.retries.attempts if spec.retries else 0,
        max_parallel=spec.max_parallel,
        argv=[templates.show(word) for word in spec.argv],
        env={name: templates.show(value) for name, value in spec.env.items()},
        attributes=copy.deepcopy(spec.attributes),
        **{name: path and templates.show(path) for name, path in paths.items()}
        | ({} if spec.dir else {"dir": job.dir}),
    )
    try:
        edits = _edits(function, step)
    except Refusal as refusal:
        return Answer(refusal=str(refusal), warnings=step._warnings)
    return Answer(step=_edited_step(spec, edits) if edits else None, warnings=step._warnings)


def before_attempt(function: Function, question: BeforeQuestion) -> Answer:
    task = _task(question.task, None)
    attributes = copy.deepcopy(task.attributes)
    try:
        edits = _edits(function, task, _machine(question.machine))
    except Refusal as refusal:
        return Answer(refusal=str(refusal), warnings=task._warnings)
    if task.will_retry is not None:
        raise InputError("there is nothing to retry yet.", "Decide that in after_attempt.")
    for name in edits.keys() & {*_REQUESTS, "priority"}:
        raise InputError(
            f"{name} cannot change once a task has its resources.",
            "Set it in on_submit or after_attempt.",
        )
    return Answer(amendment=_amendment(question.task, attributes, edits), warnings=task._warnings)


def after_attempt(function: Function, question: AfterQuestion, will_retry: bool | None) -> Answer:
    task, record = _task(question.task, will_retry), question.attempt
    attributes = copy.deepcopy(task.attributes)
    attempt = Attempt(
        number=record.number,
        machine=_machine(question.machine),
        outcome=str(record.outcome),
        failed=record.outcome not in (Outcome.SUCCEEDED, *INTERRUPTIONS),
        exit_code=record.exit_code,
        signal=record.signal,
        message=record.message,
        started=record.started,
        finished=record.finished,
        max_mem_mib=record.max_mem_mib,
        cpu_s=record.cpu_s,
    )
    try:
        edits = _edits(function, task, attempt)
    except Refusal:
        raise InputError("it is too late to refuse.", "Call task.give_up().") from None
    return Answer(
        retry=task.will_retry,
        delay_s=task._delay_s,
        changes=changes(question.task.request, edits),
        amendment=_amendment(question.task, attributes, edits),
        warnings=task._warnings,
    )


def on_job_end(function: Function, question: EndQuestion) -> Answer:
    view = question.job
    plain = {name: getattr(view, name) for name in Job.__dataclass_fields__}
    plain.update(state=str(view.state), counts={str(of): n for of, n in view.counts.items()})
    # A notifier may well end with `return post(...)`, and no value could mean anything here.
    function(Job(**plain))
    return Answer()


def changes(request: Request, edits: Edits) -> Changes | None:
    """What these edits mean for a retry's request and priority."""
    edited = _edited_request(request, edits)
    found = {name: getattr(edited, name) for name in _REQUESTS if name in edits}
    for name, value in found.items():
        if value is None:
            raise _removal(name)
    if "priority" in edits:
        found["priority"] = edits["priority"]
    return Changes(**found) if found else None


def absolute_paths(facts: TaskFacts, edits: Edits) -> dict[str, Any]:
    """The edited paths. A relative one starts from the task's working directory."""
    start = posixpath.join(facts.dir, edits["dir"]) if "dir" in edits else facts.dir
    return {
        name: start if name == "dir" else posixpath.join(start, edits[name])
        for name in PATHS
        if name in edits
    }


@lru_cache(maxsize=64)
def parsed_ad(text: str) -> classad.Ad:
    """The same few ads come with question after question."""
    return classad.parse_ad(text)


def job_ad(facts: TaskFacts) -> classad.Ad:
    amended = {name: classad.parse(written) for name, written in facts.attributes.items()}
    return parsed_ad(facts.ad).updated(amended)


def _edits(function: Function, work: Work, *others: object) -> Edits:
    """Call the hook, and give the settings that it changed."""
    kind = type(work)
    names = [name for name in vars(work) if isinstance(getattr(kind, name, None), Setting)]
    before = {name: repr(getattr(work, name)) for name in names}
    result = function(work, *others)
    if result is not None and result is not work:
        raise InputError(
            f"it returned {reprlib.repr(result)}, and a hook returns nothing.",
            f"Change the {kind.__name__.lower()}, or call its methods.",
        )
    # By their text, since 1, 1.0 and True are equal and yet differ in an ad.
    changed = [name for name in names if repr(getattr(work, name)) != before[name]]
    for name in changed:
        setattr(work, name, getattr(work, name))  # Checks what was changed in place.
    return {name: getattr(work, name) for name in changed}


def _plain_request(request: Request) -> dict[str, object]:
    return {name: getattr(request, name) for name in _REQUESTS} | {
        "gpus": request.gpus if request.gpus % 1 else int(request.gpus),
        "resources": dict(request.resources),
        "providers": list(request.providers),
    }


def _edited_request(request: Request, edits: Edits) -> Request:
    values = {name: edits[name] for name in _REQUESTS if name in edits}
    if "resources" in values:
        values["resources"] = tuple(sorted(values["resources"].items()))
    if "providers" in values:
        values["providers"] = tuple(values["providers"])
    edited = replace(request, **values)
    check_request(edited)
    return edited


def _edited_step(spec: StepSpec, edits: Edits) -> StepSpec:
    in_paths = ATTEMPT_VARIABLES.union(spec.each)
    in_command = in_paths | RUNNER_VARIABLES
    values: Edits = {}
    for name, value in edits.items():
        if name in PATHS:
            values[name] = value and templates.read(value, in_paths)
        elif name == "argv":
            values[name] = templates.read_command(value, in_command, spec.argv)
        elif name == "env":
            values[name] = {key: templates.read(text, in_command) for key, text in value.items()}
        elif name == "retries":
            values[name] = replace(spec.retries or Retries(), attempts=value)
        elif name not in _REQUESTS:
            values[name] = value
    auto = [kind for kind in spec.auto if {"mem": "mem_mib", "time": "time_s"}[kind] not in edits]
    return replace(spec, request=_edited_request(spec.request, edits), auto=auto, **values)


def _task(facts: TaskFacts, will_retry: bool | None) -> Task:
    values = asdict(facts)
    del values["request"], values["ad"]
    values.update(
        _plain_request(facts.request),
        params=MappingProxyType(facts.params),
        argv=list(facts.argv),
        env=dict(facts.env),
        attributes=_plain_values(job_ad(facts)),
    )
    return Task(**values, will_retry=will_retry, _delay_s=None)


def _machine(facts: MachineFacts) -> Machine:
    return Machine(
        name=facts.name,
        provider=facts.provider,
        slot=facts.slot,
        gpus=tuple(facts.gpus),
        attributes=MappingProxyType(_plain_values(parsed_ad(facts.ad))),
    )


def _plain_values(ad: classad.Ad) -> dict[str, Any]:
    """Without what has no plain value, such as an expression about the other ad."""
    now = time.time()
    values = ((name, classad.evaluate(written, ad, now=now)) for name, written in ad.items())
    return {
        name: value
        for name, value in values
        if all(
            isinstance(member, str | int | float)
            for member in (value if isinstance(value, list) else [value])
        )
    }


def _amendment(facts: TaskFacts, attributes: Mapping[str, Any], edits: Edits) -> Amendment | None:
    for name in PATHS:
        if edits.get(name, "") is None:
            raise _removal(name)
    values = _overlay("attributes", attributes, edits)
    amendment = Amendment(
        argv=edits.get("argv"),
        env=_overlay("env", facts.env, edits),
        attributes={name: classad.format_value(value) for name, value in values.items()},
        **absolute_paths(facts, edits),
    )
    return None if amendment == Amendment() else amendment


def _overlay(setting: str, before: Mapping[str, Any], edits: Edits) -> dict[str, Any]:
    after = edits.get(setting, before)
    for name in before.keys() - after.keys():
        raise _removal(f"{setting}[{name!r}]")
    return {name: value for name, value in after.items() if repr(value) != repr(before.get(name))}


def _removal(what: str) -> InputError:
    return InputError(
        f"{what} cannot be removed from a task.", "Give it another value, or do it in on_submit."
    )
