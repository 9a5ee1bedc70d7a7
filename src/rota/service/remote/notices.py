"""Reading what a remote runner says, which may be anything. It speaks only of what it holds."""

import re
from typing import Any, get_args, get_type_hints

import msgspec

from rota.core.machine import Allocation
from rota.core.state import State
from rota.model.mailbox import MailboxRecord
from rota.model.states import Outcome
from rota.runner import protocol
from rota.runner.relay import messages

Notice = dict[str, Any]

_SHAPES = {
    get_args(get_type_hints(shape)["type"])[0]: shape
    for shape in (
        *get_args(protocol.Record),
        messages.Here,
        messages.Beat,
        messages.Chunk,
        messages.Sight,
        messages.Farewell,
    )
}
_OUTCOMES = frozenset(Outcome)
_LARGEST = 2**53
_LATEST = 2**37
_LONGEST_MESSAGE = 4096
_ATTRIBUTE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")


def read(line: bytes) -> Notice | None:
    """None for a line that is not a notice as the protocol has it. Unknown keys are kept."""
    try:
        notice: Notice = msgspec.json.decode(line)
        known: Notice = dict(msgspec.convert(notice, _SHAPES[notice["type"]]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    known.pop("staged", None)  # Staging judges that, and none of it is stored.
    if not _within_bounds(known) or not 0 <= known.get("time", 0) < _LATEST:
        return None
    if "outcome" in known and known["outcome"] not in _OUTCOMES:
        return None
    notice |= known
    if "message" in known:
        notice["message"] = known["message"][:_LONGEST_MESSAGE]
    if "facts" in known:
        found = known["facts"]["attributes"].items()
        notice["facts"]["attributes"] = {n: value for n, value in found if _ATTRIBUTE.fullmatch(n)}
    return notice


def _within_bounds(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_within_bounds, value.values()))
    if isinstance(value, list):
        return all(map(_within_bounds, value))
    return not isinstance(value, int | float) or abs(value) < _LARGEST


def held_by(mailbox: MailboxRecord, state: State, number: int) -> Allocation | None:
    allocation = state.allocations.get(number)
    if allocation is None or allocation.record.machine != mailbox.machine:
        return None
    return allocation if mailbox.allocation in (None, number) else None


def subject_of(notice: Notice, mailbox: MailboxRecord, state: State) -> Allocation | None:
    """The allocation that a record or a chunk is about, if all that it names is this runner's."""
    allocation = held_by(mailbox, state, notice["allocation"])
    if allocation is None or allocation.record.unprepared:
        return None
    kind = notice["type"]
    if kind == "released" and "heir" in notice:
        heir = held_by(mailbox, state, notice["heir"])
        if heir is None or heir.shape is not allocation.shape:
            del notice["heir"]
    key = {"chunk": "writer", "companion": "name", "started": "member", "ended": "member"}.get(kind)
    if key is None:
        return allocation
    if isinstance(writer := notice[key], int):
        return allocation if 0 <= writer < len(allocation.record.members) else None
    sidecars = (name for step in allocation.steps for name in step.spec.sidecars)
    return allocation if writer in ("setup", "cleanup", *sidecars) else None


class Clock:
    """Another host's clock, believed until it says that something happened when it cannot have."""

    def __init__(self) -> None:
        self._shift_s = 0.0

    def ours(self, theirs: float, earliest: float, now: float) -> float:
        self._shift_s = min(max(self._shift_s, earliest - theirs), now - theirs)
        return theirs + self._shift_s
