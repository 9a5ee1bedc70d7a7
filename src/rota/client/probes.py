"""A real job of one task through each provider, and what to do about the way that it fails."""

import re
import time
from collections.abc import Iterator, Sequence

from rota.client import providers as routes
from rota.client.api import Client
from rota.model.errors import InputError
from rota.model.job import JobSpec, Request, StepSpec
from rota.model.provider_views import PYTHON_MEND, Check, FailureView, ProviderView
from rota.model.requests import Action, Selection, Verb
from rota.model.states import TaskState
from rota.model.units import format_duration

_PAUSE_S = 0.5
_CANCELLED_WITHIN_S = 10
_DIR_MEND = "Set `dir` to a folder that the nodes see under the same path, and can write."
_CONNECT_MEND = (
    'Set via = "directory" in `pilot`, or let the nodes reach the server\'s `listen` address.'
)
_OPTIONS_MEND = "Change `options` or `pilot` in the config. `rota plan --script` shows them."
_MENDS = {
    r"connect|reach the server|`listen`": _CONNECT_MEND,
    r"may not see|mailbox|\.pyz|can't open file": _DIR_MEND,
    r"python|: not found|exited with 12[67]|SyntaxError": PYTHON_MEND,
}


def probe(client: Client, names: Sequence[str], timeout_s: float) -> Iterator[Check]:
    """They wait side by side, and each is reported as soon as its fate is known."""
    began, jobs = time.monotonic(), dict[str, str]()
    try:
        for provider in routes.providers(client, names) if names else ():
            if (found := _unfit(provider) or _submit(client, provider.name, jobs)) is not None:
                yield found
        waiting = dict(jobs)
        while waiting:
            waited_s = time.monotonic() - began
            for name, job in list(waiting.items()):
                if found := _fate(client, name, job, waited_s, waited_s >= timeout_s):
                    del waiting[name]
                    client.act(Verb.CANCEL, Action(selection=Selection(ids=[job])))
                    yield found
            time.sleep(_PAUSE_S if waiting else 0)
    finally:
        _forget(client, list(jobs.values()))


def _check(provider: str, state: str, message: str, mend: str = "") -> Check:
    return Check(provider=provider, check="probe", state=state, message=message, mend=mend)


def _unfit(provider: ProviderView) -> Check | None:
    name = provider.name
    if provider.drain:
        return _check(
            name, "skipped", f"it is {provider.state}", f"`rota resume {name}` ends that."
        )
    if provider.kind == "computing_resource" and not provider.machines:
        return _check(name, "skipped", "no machine has joined it", "`rota runner` joins one.")
    if provider.state == "down":
        return _check(name, "failed", provider.message or "none of its machines answers")
    return None


def _submit(client: Client, provider: str, jobs: dict[str, str]) -> Check | None:
    step = StepSpec(name="probe", argv=["uname", "-n"], request=Request(providers=(provider,)))
    try:
        job = client.submit(JobSpec(name="doctor", dir="/", steps=[step]), refuse_unrunnable=True)
    except InputError as error:
        return _check(provider, "failed", error.cause, error.mend)
    jobs[provider] = str(job.id)
    return None


def _fate(client: Client, name: str, job: str, waited_s: float, overdue: bool) -> Check | None:
    (task,) = client.tasks(Selection(ids=[job]))
    if task.state is TaskState.SUCCEEDED:
        host = client.log_data(task.id, "stdout", task.attempts[-1].number, 0)
        where = host.decode(errors="replace").strip()
        return _check(name, "ok", f"ran on {where}, after {format_duration(waited_s)}")
    # Only now, so that it has the failure which the task has met.
    (provider,), submitted = routes.providers(client, [name]), client.jobs([job])[0].submitted
    for failure in provider.failures:
        if failure.time >= submitted and failure.job in (None, task.job):
            return _check(name, "failed", failure.message, _mend_of(failure))
    if (
        provider.state == "benched"
        and provider.failures
        and client.why(task.id).reason == "benched"
    ):
        last = provider.failures[-1]
        mend = f"{_mend_of(last)} No probe is sent until `rota resume {name}` or a restart."
        return _check(name, "failed", last.message, mend)
    if task.state not in (TaskState.QUEUED, TaskState.RUNNING):
        return _check(name, "failed", client.why(task.id).message)
    if not overdue:
        return None
    message = f"not done after {format_duration(waited_s)}. {client.why(task.id).message}"
    mend = "If the provider is only busy, give it longer with --timeout."
    if provider.mode == "fetch":
        mend += " Otherwise, check that HTCondor runs the hooks, and that its nodes see `dir`."
    return _check(name, "failed", message, mend)


def _mend_of(failure: FailureView) -> str:
    if failure.cause == "refused":
        return _OPTIONS_MEND
    found = (mend for sign, mend in _MENDS.items() if re.search(sign, failure.message, re.I))
    return next(found, "`rota plan --script` shows what is sent; try that by hand.")


def _forget(client: Client, jobs: list[str]) -> None:
    """So that `last` still means the user's own last job."""
    if jobs:
        action = Action(selection=Selection(ids=jobs))
        client.act(Verb.CANCEL, action)
        if client.progress(action.selection, _CANCELLED_WITHIN_S).done:
            client.act(Verb.PURGE, action)
