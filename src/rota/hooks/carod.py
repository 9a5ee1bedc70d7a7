"""Hook modules written for carod, which read and write ads as text.

Such a module copies values from ad to ad with regular expressions, and loses some on the way. So
its result is never taken as the task: only the attributes that it really changed are applied.
"""

import re
import reprlib
import sys
import time
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from rota import classad
from rota.classad import Ad, Expression
from rota.hooks import condor_text, native, settings
from rota.model.errors import InputError
from rota.model.hooks import AfterQuestion, Answer, BeforeQuestion, MachineFacts, TaskFacts
from rota.model.records import Amendment, AttemptRecord
from rota.model.states import Outcome

Functions = Mapping[str, native.Function]

_PATHS = {"Iwd": "dir", "In": "stdin", "Out": "stdout", "Err": "stderr"}
_COMMAND = ("Cmd", "Arguments", "Args", "Env", "Environment")
_NUMBERS: dict[str, tuple[str, Callable[[Any], float]]] = {
    "RequestCpus": ("cpus", settings.whole(1)),
    "RequestMemory": ("mem_mib", settings.size),
    "RequestDisk": ("disk_mib", lambda kib: settings.size(settings.amount(kib) / 1024)),
    "RequestGPUs": ("gpus", settings.amount),
    "JobPrio": ("priority", settings.whole(-(2**31) + 1)),
}
_EXPRESSIONS = {"Requirements": "requires", "Rank": "rank"}
# Only rota says what these are, so that no user or hook can move an output or retry for ever.
_OURS = ("UUID", "RetryCount", "SubmitMachine", "SubmitUsername", "Owner")
_ENDING = ("ExitCode", "ExitBySignal", "ExitSignal", "ExitReason")
_KNOWN = {name.lower() for name in (*_PATHS, *_COMMAND, *_NUMBERS, *_EXPRESSIONS, *_OURS, *_ENDING)}
_BLANK = classad.parse('""')


def grep(pattern: str, data: str) -> tuple[str | None, ...] | None:
    """The groups of the first line that the pattern matches at its start."""
    matches = (re.match(pattern, line) for line in data.split("\n"))
    return next((found.groups() for found in matches if found), None)


def provide_jobhooks() -> None:
    """Make `jobhooks.functions` importable in this process, without installing such a package."""
    package, functions = ModuleType("jobhooks"), ModuleType("jobhooks.functions")
    vars(functions).update(grep=grep)
    vars(package).update(functions=functions, __path__=[])
    sys.modules.update({package.__name__: package, functions.__name__: functions})


def before_attempt(functions: Functions, question: BeforeQuestion) -> Answer:
    task, machine = question.task, _machine_ad(question.machine)
    # Modules name output files after the count, so here it counts attempts that were lost too.
    job = _job_ad(task, retry_count=task.attempt - 1)
    result = functions["customizeClassAds"](machine.to_old_text(), job.to_old_text())
    edit = _Edit(task, job, machine, _changed(job, result))
    late = [name for name in (*_NUMBERS, *_EXPRESSIONS) if name in edit.changed]
    ignored = [f"a hook's {name} is ignored: the task already has its resources." for name in late]
    return Answer(amendment=edit.amendment(), warnings=edit.warnings() + ignored)


def after_attempt(functions: Functions, question: AfterQuestion) -> Answer:
    task, attempt = question.task, question.attempt
    if attempt.outcome in native.INTERRUPTIONS:
        return Answer()
    job = _job_ad(task, retry_count=task.failures).updated(_ending(attempt))
    verdict = functions["shouldRetryJob"](job.to_old_text())
    if verdict not in (True, False, None):
        raise InputError(f"it returned {reprlib.repr(verdict)}, which is neither True nor False.")
    if attempt.outcome is Outcome.SUCCEEDED:
        return Answer()
    if not verdict or "buildRetryJob" not in functions:
        return Answer(retry=bool(verdict))
    changed = _changed(job, functions["buildRetryJob"](job.to_old_text()))
    # A module writes "" for whatever it did not find.
    stated = Ad(pair for pair in changed.items() if pair[1] != _BLANK)
    edit = _Edit(task, job, _machine_ad(question.machine), stated)
    return Answer(
        retry=True,
        amendment=edit.amendment(),
        changes=native.changes(task.request, edit.requests()),
        warnings=edit.warnings(),
    )


def _job_ad(task: TaskFacts, retry_count: int) -> Ad:
    """Each attribute once, in the spelling that modules search for."""
    request = task.request
    ours = {
        "UUID": task.uuid,
        "RetryCount": retry_count,
        "SubmitMachine": task.submit_host,
        "SubmitUsername": task.owner,
        "Owner": task.owner,
        "Cmd": task.argv[0],
        "Arguments": condor_text.join_words(task.argv[1:]),
        "Env": condor_text.join_env(task.env),
        **{name: getattr(task, field) for name, field in _PATHS.items()},
        "Requirements": classad.parse(request.requires or "true"),
        "Rank": classad.parse(request.rank) if request.rank else None,
        "RequestCpus": request.cpus,
        "RequestMemory": request.mem_mib,
        "RequestDisk": request.disk_mib and request.disk_mib * 1024,
        "RequestGPUs": request.gpus if request.gpus % 1 else int(request.gpus),
        "JobPrio": task.priority,
    }
    others = {
        "TARGET" if name.lower() == "target" else name: value
        for name, value in native.job_ad(task).items()
        if name.lower() not in _KNOWN
    }
    return Ad.of({name: value for name, value in ours.items() if value is not None} | others)


def _machine_ad(machine: MachineFacts) -> Ad:
    ad = Ad.of({"Machine": machine.name, "SlotID": None}).updated(native.parsed_ad(machine.ad))
    return ad.updated({"SlotID": machine.slot})


def _ending(attempt: AttemptRecord) -> dict[str, object]:
    """Modules read a missing `ExitCode` as 0, so every failure has another, as in a shell."""
    failure = attempt.exit_code or (128 + attempt.signal if attempt.signal else 1)
    return {
        "ExitCode": 0 if attempt.outcome is Outcome.SUCCEEDED else failure,
        "ExitBySignal": bool(attempt.signal),
        **({"ExitSignal": attempt.signal} if attempt.signal else {}),
        "ExitReason": str(attempt.outcome),
    }


def _changed(given: Ad, result: object) -> Ad:
    """The attributes whose last line in the result differs from what the module was given."""
    if not isinstance(result, str):
        raise InputError(f"it returned {reprlib.repr(result)}, which is not an ad's text.")
    echoes = set(given.to_old_text().split("\n"))
    last = {line.partition("=")[0].strip().lower(): line for line in result.split("\n")}
    pairs: list[tuple[str, Expression]] = []
    for line in last.values():
        if line not in echoes:
            try:
                pairs += classad.parse_ad(settings.text(line)).items()
            except classad.ClassAdSyntaxError as error:
                raise InputError(f"in the line {line[:80]!r}: {error.cause}", error.mend) from None
    return Ad((name, value) for name, value in pairs if given.get(name) != value)


class _Edit:
    """What the changed attributes mean for a task."""

    def __init__(self, task: TaskFacts, job: Ad, machine: Ad, changed: Ad) -> None:
        self.changed = changed
        self._task = task
        self._job = job.updated(changed)
        self._machine = machine

    def amendment(self) -> Amendment | None:
        paths = {field: self._value(name, settings.text) for name, field in _PATHS.items()}
        amendment = Amendment(
            argv=self._argv(),
            env=self._env(),
            attributes={
                name: str(value)
                for name, value in self.changed.items()
                if name.lower() not in _KNOWN
            },
            **native.absolute_paths(self._task, {name: at for name, at in paths.items() if at}),
        )
        return None if amendment == Amendment() else amendment

    def requests(self) -> native.Edits:
        edits: native.Edits = {
            field: self._value(name, check)
            for name, (field, check) in _NUMBERS.items()
            if name in self.changed
        }
        for name, field in _EXPRESSIONS.items():
            if name in self.changed:
                edits[field] = settings.checked(name, settings.expression, str(self.changed[name]))
        return edits

    def warnings(self) -> list[str]:
        if "Owner" not in self.changed:
            return []
        return [
            f"a hook's Owner = {self.changed['Owner']} is ignored: hooks cannot change accounts."
        ]

    def _argv(self) -> list[str] | None:
        program, *arguments = self._task.argv
        if "Arguments" in self.changed:
            arguments = self._words("Arguments")
        elif "Args" in self.changed:
            arguments = (self._value("Args", settings.text) or "").split()
        argv = [self._value("Cmd", settings.text) or program, *arguments]
        return None if argv == self._task.argv else argv

    def _env(self) -> dict[str, str]:
        entries = (self._value("Env", settings.text) or "").split(";") + self._words("Environment")
        variables = settings.checked("Env", condor_text.read_variables, entries)
        checked = settings.checked("Env", settings.variables, variables)
        return {name: value for name, value in checked.items() if self._task.env.get(name) != value}

    def _words(self, name: str) -> list[str]:
        return self._value(name, lambda value: condor_text.split_words(settings.text(value))) or []

    def _value(self, name: str, check: Callable[[Any], settings.Read]) -> settings.Read | None:
        if name not in self.changed:
            return None
        value = classad.evaluate(self.changed[name], self._job, self._machine, now=time.time())
        return settings.checked(name, check, value)
