"""What the core wants done once its changes are stored.

Each follows from stored state, so none is lost in a crash, and each is safe to repeat.
"""

from msgspec import Struct

from rota.model.machine_records import MachineRecord
from rota.model.records import AllocationRecord, AttemptRecord


class Assign(Struct, frozen=True):
    allocation: AllocationRecord


class Recall(Struct, frozen=True):
    """Start no more of its members, and end those that are cancelled, or all if it is evicted.

    A member that has started runs on otherwise, so an engine's job may be removed only once it
    is certain that its runner will never start one.
    """

    allocation: AllocationRecord


class StartPilot(Struct, frozen=True):
    machine: MachineRecord


class StopPilot(Struct, frozen=True):
    """It holds nothing, and is given nothing more. `MachineGone` confirms its end."""

    machine: MachineRecord


class Prepare(Struct, frozen=True):
    """Ask the before-attempt hooks."""

    allocation: AllocationRecord


class Review(Struct, frozen=True):
    """Ask the after-attempt hooks."""

    attempt: AttemptRecord


class JobEnded(Struct, frozen=True):
    job: int


Order = Assign | Recall | StartPilot | StopPilot
"""What is for a provider."""
Effect = Order | Prepare | Review | JobEnded
