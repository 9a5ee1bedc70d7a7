"""The templates, and the words and links that they are given."""

import signal
from collections.abc import Mapping
from datetime import UTC, datetime
from shlex import join
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec import to_builtins

from rota.model.allocation_detail import PartState
from rota.model.ids import parse_allocation
from rota.model.states import Outcome
from rota.model.units import format_duration, format_size, plural
from rota.web import prose

_TONES = {
    "good": "succeeded complete ready",
    "busy": "running",
    "bad": "failed lost down exit signal timeout out_of_memory launch_error missing_output",
    "pause": "held benched draining drained preempted checkpointed stopping",
    "next": "queued pending starting",
    "wait": "waiting",
    "skip": "skipped",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}
_ENDED = ("succeeded", "skipped", "failed", "cancelled")
_RESOURCES = {"cpus": "CPUs", "mem_mib": "Memory", "gpus": "GPUs", "disk_mib": "Disk"}
_SIGNALS = {number.value: number.name for number in signal.Signals}


def environment(edition: str) -> Environment:
    """`edition` changes whenever a static file does."""
    made = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.globals.update(edition=edition, amount=amount, cause=cause, percent=percent)
    made.filters.update(
        href=href,
        tone=lambda word: _TONE_OF.get(word, "off"),
        resource=lambda name: _RESOURCES.get(name, name),
        count="{:,}".format,
        duration=format_duration,
        size=format_size,
        plural=plural,
        roughly=roughly,
        iso=lambda time: datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%SZ"),
        sentence=lambda text: text[:1].upper() + text[1:],
        shell=join,
        params=params,
        gist=prose.gist,
        lines=prose.lines,
        changes=lambda why: to_builtins(prose.changes(why)),
        standing=standing,
        done=lambda counts: sum(counts.get(state, 0) for state in _ENDED),
    )
    return made


def _as_text(value: object) -> object:
    if value is None:
        return ""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def visible(text: str) -> str:
    """Terminal escapes, changes of direction and the like are spelled out, as in `\\x1b`."""
    if text.isprintable():
        return text
    hidden = (char for char in set(text) if not char.isprintable() and char not in "\n\t\xa0")
    return text.translate({ord(char): ascii(char)[1:-1] for char in hidden})


def href(subject: int | str) -> str:
    """The page of a job, step, task or allocation."""
    text = str(subject)
    job, _, step = text.partition("/")
    if parse_allocation(text) is not None:
        return f"/allocations/{text}"
    if ":" in step:
        return f"/tasks/{quote(text, safe='/:')}"
    return f"/jobs/{job}/tasks?step={quote(step)}" if step else f"/jobs/{job}"


def amount(resource: str, value: float) -> str:
    return format_size(value) if resource.endswith("_mib") else f"{round(value, 2):,g}"


def cause(outcome: str | None, code: int | None) -> str:
    """As in `exit 3`, `SIGSEGV` or `out of memory`."""
    if outcome == Outcome.EXIT:
        return f"exit {code}"
    if outcome == Outcome.SIGNAL:
        return _SIGNALS.get(code or 0, f"signal {code}")
    return (outcome or "running").replace("_", " ")


def percent(part: float, whole: float = 1) -> str:
    """For drawing, so never past the whole."""
    return f"{100 * min(part / whole, 1) if whole else 0:.2f}%"


def roughly(seconds: float) -> str:
    for scale, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= scale:
            return f"{seconds // scale:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def params(values: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())[:300]


def standing(part: PartState) -> str:
    """A member that has ended is `dead` in the API, however well it did."""
    if part.state == "dead":
        return "failed" if part.failed else "complete"
    return part.state or "unknown"
