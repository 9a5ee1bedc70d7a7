"""What the core wants done once its changes are stored.

Each follows from stored state, so none is lost in a crash, and each is safe to repeat.
"""

from msgspec import Struct

from rota.model.records import AllocationRecord, AttemptRecord


class Assign(Struct, frozen=True):
    allocation: AllocationRecord


class Recall(Struct, frozen=True):
    """Start no more of its members, and end those that are cancelled."""

    allocation: AllocationRecord


class Prepare(Struct, frozen=True):
    """Ask the before-attempt hooks."""

    allocation: AllocationRecord


class Review(Struct, frozen=True):
    """Ask the after-attempt hooks."""

    attempt: AttemptRecord


class JobEnded(Struct, frozen=True):
    job: int


Effect = Assign | Recall | Prepare | Review | JobEnded
