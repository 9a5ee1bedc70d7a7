"""What a relay and its server say to each other, besides the runner's own orders and records.

Each side writes JSON lines, and ignores keys, types and lines that it does not understand.
"""

from __future__ import annotations

from typing import Literal, TypedDict

from ..protocol import Facts

LONG_POLL_S = 20
MAX_POST = 2**20
SESSION_HEADER = "Rota-Session"


class Callback(TypedDict):
    """How to reach a mailbox that the server holds."""

    server: str
    """`https://HOST:PORT`, or the path of a socket."""
    token: str
    """It stands for the mailbox, and names the server's certificate."""


class Terms(TypedDict, total=False):
    """What a relay is told before it starts."""

    cpus: int
    mem_mib: int
    disk_mib: int
    gpus: int
    """These four are what the engine was asked for. No more is offered."""
    time_s: float
    """How long a pilot may live, from its start."""
    patience_s: float
    """A pilot leaves once it has been idle, with no word from its server, for this long."""
    idle_s: float
    """It leaves once it has been idle for this long, whatever it hears."""
    beat_s: float
    """The longest that it stays silent."""
    allocation: int
    """A direct job's. The relay leaves once that is released."""
    callback: Callback


class Greeting(TypedDict):
    """Begins each run of orders: after it, the server repeats all that still holds."""

    type: Literal["greeting"]
    session: str


class Ping(TypedDict):
    """Shows that the server is there, and knows of the machine."""

    type: Literal["ping"]


class Dismissal(TypedDict):
    """Leave as soon as nothing is running."""

    type: Literal["dismissal"]


class Look(TypedDict):
    """Asks whether the machine sees a file."""

    type: Literal["look"]
    path: str


class Sight(TypedDict):
    type: Literal["sight"]
    path: str
    exists: bool


class Here(TypedDict):
    """Answers a `Greeting`, and is sent again whenever the facts change."""

    type: Literal["here"]
    session: str | None
    facts: Facts
    time: float
    left_s: float | None
    """How much longer it runs tasks. Hosts' clocks differ, so this is no time of day."""


class Beat(TypedDict):
    type: Literal["beat"]
    time: float
    left_s: float | None


class Chunk(TypedDict):
    """A piece of a log. All of a log comes before the record of its writer's end."""

    type: Literal["chunk"]
    allocation: int
    writer: int | str
    """A member, or the name of a companion."""
    stream: Literal["out", "err"]
    offset: int
    """An empty chunk at 0 makes the log start afresh."""
    data: str
    """In base64."""


class Farewell(TypedDict):
    """The last notice. See `rota.model.mailbox.Farewell`."""

    type: Literal["farewell"]
    reason: str
    message: str
