"""What runs beside an allocation's tasks: `setup`, `cleanup` and sidecars."""

import re
from typing import Literal

from msgspec import Struct

from rota.model.allocation_detail import PartEvent
from rota.model.job import StepSpec
from rota.model.states import Outcome

SETUP, CLEANUP = "setup", "cleanup"


class CompanionRecord(Struct, kw_only=True, omit_defaults=True):
    name: str
    state: Literal["pending", "running", "dead"] = "pending"
    failed: bool = False
    restarts: int = 0
    started: float | None = None
    finished: float | None = None
    events: list[PartEvent] = []
    """The latest few."""


class Bound(Struct, frozen=True):
    """An event for the core, like the next two: the allocation has these ports."""

    allocation: int
    host: str
    ports: dict[str, int]


class CompanionStarted(Struct, frozen=True):
    allocation: int
    name: str
    time: float


class CompanionEnded(Struct, frozen=True):
    allocation: int
    name: str
    time: float
    outcome: Outcome
    exit_code: int | None = None
    signal: int | None = None
    message: str | None = None
    restart_in_s: float | None = None


def names_of(step: StepSpec) -> list[str]:
    """In the order in which they start."""
    return [*[SETUP] * bool(step.setup), *step.sidecars, *[CLEANUP] * bool(step.cleanup)]


def parse_companion(text: str) -> tuple[int, str] | None:
    """The allocation and the name in an id like `a57/setup`, or None if the text is no such id."""
    found = re.fullmatch(r"a([0-9]{1,18})/(.+)", text)
    return (int(found[1]), found[2]) if found else None
