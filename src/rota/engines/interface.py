"""What rota asks of a queuing system. Adapters report what they see; verdicts are the core's."""

import re
from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import ClassVar, NamedTuple, Protocol

from msgspec import Struct

from rota.engines.shell import Shell
from rota.model.allocation_detail import AllocationDetail
from rota.model.config import ProviderConfig
from rota.model.description import Cause, Description
from rota.model.errors import RotaError
from rota.model.job import Options, Request

INDEX_VARIABLE = "ROTA_ELEMENT"
"""Tells each element of a submission its index, from 0."""
MAX_COUNT = 1000
"""The most elements in one submission: the largest array that a stock Slurm takes."""
TAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}")


class Element(NamedTuple):
    """One engine job, by a name that rota knows before the engine has answered."""

    tag: str
    number: int = 0
    """Its index in the submission."""


class Submission(Struct, frozen=True, kw_only=True):
    """Engine jobs of one shape, which differ only in `INDEX_VARIABLE`."""

    tag: str
    """Matches `TAG`. Never used twice, by this server or any other that shares the engine."""
    argv: list[str]
    """Run as given, once, on the first node. No word of it is interpreted."""
    folder: str
    """Absolute, existing and seen by the nodes. Jobs start here, and write their `output` here."""
    count: int = 1
    env: dict[str, str] = {}
    """Added to what the engine gives a job. Others may be able to read it: put no secret here."""
    request: Request = Request()
    options: Options = {}
    """The provider's, overlaid by the batch's."""

    def __post_init__(self) -> None:
        if not TAG.fullmatch(self.tag) or not 1 <= self.count <= MAX_COUNT:
            raise ValueError(f"cannot submit {self.count} jobs tagged {self.tag!r}")

    @property
    def elements(self) -> list[Element]:
        return [Element(self.tag, number) for number in range(self.count)]


def output(folder: str, element: Element) -> tuple[str, str]:
    """The files that take an engine job's own stdout and stderr."""
    stem = f"{folder}/{element.tag}.{element.number}"
    return f"{stem}.out", f"{stem}.err"


class Phase(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    """Also while the engine clears up, and in any state that the adapter does not know."""
    ENDED = "ended"


class Sighting(Struct, frozen=True, kw_only=True):
    """What the engine says of one element.

    With a `cause`, the job will do no more work for rota, whatever its phase: it may be held,
    queued again after a preemption, or pending for ever. `cancel` it, so that nothing stays behind.
    """

    native_id: str
    phase: Phase
    reason: str = ""
    """In the engine's words, for people."""
    cause: Cause | None = None
    """None for a job that is under way, or that exited by itself."""
    suspended: bool = False
    """Its processes are frozen, so its runner obeys no order."""
    exit_code: int | None = None
    host: str | None = None
    detail: AllocationDetail | None = None
    """From an engine that has allocations of its own."""


class BusyError(RotaError):
    """A limit on the number of jobs. Nothing was queued: try later, or with fewer."""


class RefusedError(RotaError):
    """Nothing was queued, and it would be refused again. `cause` has the site's own words."""


class Engine(Protocol):
    """One queuing system, as one account sees it.

    Any call may raise the shell's `UnreachableError`, which means unknown, never failed. After
    `submit` has raised it, `observe` before trying again.
    """

    commands: ClassVar[tuple[str, ...]]
    """The programs that it runs through the shell."""

    def __init__(self, config: ProviderConfig, shell: Shell) -> None:
        """Touches nothing. An adapter may be dropped and made anew at any time."""

    @staticmethod
    def render(submission: Submission) -> str:
        """What `submit` would send. Pure. Raises `RefusedError` for what cannot be said."""

    async def submit(self, submission: Submission) -> list[str]:
        """Queue the elements, never to be rerun by the engine, and give their native ids."""

    async def observe(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        """Find them by tag, at a cost in queries that does not grow with their number.

        One that is left out was not listed. That is not success: it may never have arrived,
        have been forgotten, or be about to appear.
        """

    async def explain(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        """Like `observe`, but dearer: it reads the engine's history and looks at its nodes.

        Call it once for jobs that vanished with no record, and now and then for jobs that stay
        pending, to learn whether they can ever run.
        """

    async def cancel(self, elements: Collection[Element]) -> None:
        """End them and leave nothing in the queue. Safe to repeat; `observe` confirms the end."""

    async def purge(self, elements: Collection[Element]) -> None:
        """Drop what the engine keeps of jobs that have ended. Free where it keeps nothing."""

    async def describe(self) -> Description:
        """Capacity, queues and load."""
