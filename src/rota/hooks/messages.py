"""What the server and a hook process say to each other, one JSON object a line."""

from msgspec import Struct

from rota.model.errors import Origin
from rota.model.hooks import Answer, Question

ENTRY_POINT_GROUP = "rota.hooks"
MAX_REPLY_BYTES = 16 * 2**20


class Source(Struct, frozen=True):
    """Where hook functions come from."""

    name: str
    """A file's path, or an entry point's target."""
    installed: bool = False


class Discover(Struct, tag=True):
    """List the entry points."""


class Call(Struct, tag=True):
    """Load a source if it has changed, and put the question to it, if there is one."""

    source: Source
    question: Question | None = None
    will_retry: bool | None = None
    """The verdict of the hooks before it."""


class Entered(Struct, tag=True):
    """The process is about to run a site's code, which gets the whole timeout."""

    origin: Origin
    what: str


class Failure(Struct, frozen=True):
    origin: Origin | None
    cause: str
    mend: str = ""


class Reply(Struct, tag=True):
    failure: Failure | None = None
    answer: Answer = Answer()
    points: list[str] | None = None
    """The hook points that the source serves. None if it did not load."""
    sources: list[Source] = []


def point_of(question: Question) -> str:
    return str(question.__struct_config__.tag)
