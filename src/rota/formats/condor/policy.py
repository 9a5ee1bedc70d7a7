"""When a job runs, how long, and how often it is tried."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from rota import classad
from rota.formats.condor import expressions
from rota.formats.condor.commands import Commands
from rota.formats.condor.quoting import unquoted
from rota.formats.names import job_name
from rota.model.draft import Layer
from rota.model.limits import MAX_NUMBER

MAX_RERUNS = 100
"""For an `on_exit_remove` that would have a job run for ever."""

_USUAL_RETRIES = 2
_FAILURES = range(1, 256)
_COUNTS = ("numjobstarts", "numjobcompletions", "jobruncount", "numshadowstarts")
_OF_AN_EXIT = frozenset(("exitcode", "exitstatus", "exitbysignal", "exitsignal", *_COUNTS))
_UNIVERSES = ("vanilla", "standard", "container", "docker", "local", "scheduler")
_NO_HOLDS = "a task that fails is not held, and max_retries tries it again"
_IGNORED = {
    "log": "rota show gives a task's history",
    **dict.fromkeys(("notification", "notify_user"), "rota sends no mail"),
    **dict.fromkeys(("on_exit_hold", "on_exit_hold_reason", "on_exit_hold_subcode"), _NO_HOLDS),
    **dict.fromkeys(("periodic_release", "periodic_hold_reason"), _NO_HOLDS),
    **dict.fromkeys(("periodic_hold", "periodic_remove"), "to limit a task's time, use --time"),
    **dict.fromkeys(("stream_output", "stream_error"), "output is always written as it comes"),
    "max_idle": "waiting tasks cost nothing",
    "kill_sig": "tasks are stopped with TERM",
}
_CRON = ("cron_minute", "cron_hour", "cron_day_of_month", "cron_month", "cron_day_of_week")
_REFUSED = {
    **dict.fromkeys(("deferral_time", *_CRON), "Submit it at that time, with at or cron."),
    **dict.fromkeys(("output_destination", "transfer_plugins"), "Have the program copy the files."),
    "use_oauth_services": "List the credential as an input.",
    **dict.fromkeys(("remote_initialdir", "container_target_dir"), "Have the program go there."),
    "container_service_names": "Ask for ports with --port.",
}


class Tries(NamedTuple):
    retries: int = 0
    final_codes: tuple[int, ...] = ()
    success_code: int = 0


def read_policy(commands: Commands) -> Layer:
    universe = commands.text("universe").lower()
    if universe not in ("", *_UNIVERSES):
        cause = f'the universe "{universe[:40]}" is not one that rota can run.'
        commands.refuse("universe", cause, f"Use one of {', '.join(_UNIVERSES)}.")
    for name, why in _IGNORED.items():
        if name in commands:
            varied = commands.macros.varied
            commands.ignore(name, why)
            commands.macros.varied = varied
    for name, mend in _REFUSED.items():
        if name in commands and commands.text(name):
            commands.refuse(name, f'"{name}" cannot be honoured.', mend)
    layer: Layer = {}
    for name, key, least in (
        ("priority", "priority", -MAX_NUMBER),
        ("max_materialize", "max_parallel", 1),
        ("allowed_job_duration", "time", 1),
        ("allowed_execute_duration", "time", 1),
        ("job_max_vacate_time", "grace", 0),
    ):
        if (value := commands.whole(name, least, MAX_NUMBER)) is not None:
            layer[key] = commands.setting(name, value)
    return layer


def read_job_settings(commands: Commands) -> Layer:
    """Those that rota has only for a job as a whole."""
    layer: Layer = {}
    if name := unquoted(commands.text("batch_name")):
        # Marks are left out, since a job's id is shown beside its name anyway.
        layer["name"] = commands.setting("batch_name", job_name("".join(name.split("\0")[::2])))
    if commands.flag("hold"):
        layer["held"] = commands.setting("hold", True)
    return layer


def read_tries(commands: Commands) -> Tries:
    retries = commands.whole("max_retries", 0, MAX_NUMBER)
    success = commands.whole("success_exit_code", 0, 255)
    until = commands.text("retry_until")
    if retries is None and success is None and not until:
        return _about_exits(commands, "on_exit_remove", _until_removed)
    removed = _about_exits(commands, "on_exit_remove", _final).final_codes
    final: tuple[int, ...]
    if until.isdecimal():
        final = (commands.whole("retry_until", 0, 255) or 0,)
    else:
        final = _about_exits(commands, "retry_until", _final).final_codes
    codes = tuple(sorted({*final, *removed} - {0}))
    return Tries(_USUAL_RETRIES if retries is None else retries, codes, success or 0)


def _about_exits(
    commands: Commands, name: str, judge: Callable[[classad.Expression], Tries | None]
) -> Tries:
    if (expression := commands.read(name, expressions.parse)) is None:
        return Tries()
    tries = judge(expression) if expression.references <= _OF_AN_EXIT else None
    if tries is None:
        cause = f'"{name}" reruns the job for more reasons than a failure\'s exit code.'
        commands.refuse(name, cause, "Use max_retries, and retry_until with ExitCode.")
    elif tries.retries == MAX_RERUNS:
        commands.reading.warn(
            f"a task is retried {MAX_RERUNS} times at most.", commands.where(name)
        )
    return tries or Tries()


def _holds(expression: classad.Expression, code: int, runs: int) -> bool:
    exit_ = {"exitcode": code, "exitstatus": code, "exitbysignal": False}
    ad = classad.Ad.of(exit_ | dict.fromkeys(_COUNTS, runs))
    return bool(classad.evaluate(expression, ad, now=0, budget=2000))


@lru_cache(maxsize=64)
def _final(expression: classad.Expression) -> Tries:
    return Tries(final_codes=tuple(code for code in _FAILURES if _holds(expression, code, 1)))


@lru_cache(maxsize=64)
def _until_removed(expression: classad.Expression) -> Tries | None:
    """The job runs again while the expression is false, so try it on each exit code."""
    if not _holds(expression, 0, 1):
        return None
    final = _final(expression).final_codes
    if (retried := next((code for code in _FAILURES if code not in final), None)) is None:
        return Tries()
    ending = (runs - 1 for runs in range(2, MAX_RERUNS) if _holds(expression, retried, runs))
    return Tries(next(ending, MAX_RERUNS), final)
