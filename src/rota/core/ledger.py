"""What has changed since the last commit, and what is to be done once that is stored."""

from msgspec import Struct
from msgspec.structs import astuple

from rota.core.effects import Effect
from rota.core.job import Job, Step, shown_counts
from rota.model.commit import Commit
from rota.model.machine_records import MachineRecord
from rota.model.ranges import RangeSet
from rota.model.records import (
    AllocationRecord,
    AttemptRecord,
    ChunkRecord,
    HistoryRecord,
    TaskRecord,
    VersionRecord,
)
from rota.model.sharing import ConsumerRecord, ShareSample


class Ledger(Struct):
    """Each thing is noted once, however often it changes, and is read when the commit is made."""

    specs: dict[Job, None] = {}
    jobs: dict[Job, None] = {}
    steps: dict[Step, None] = {}
    chunks: dict[tuple[Step, int], None] = {}
    tasks: dict[tuple[Step, int], TaskRecord] = {}
    attempts: dict[tuple[int, int, int], AttemptRecord] = {}
    """By allocation, step and position."""
    allocations: dict[int, AllocationRecord] = {}
    unused_allocations: list[int] = []
    machines: dict[str, MachineRecord] = {}
    gone_machines: set[str] = set()
    versions: list[VersionRecord] = []
    consumers: dict[str, ConsumerRecord] = {}
    share_samples: list[ShareSample] = []
    history: list[HistoryRecord] = []
    hooks_due: list[int] = []
    effects: list[Effect] = []

    def clear(self) -> None:
        for part in filter(None, astuple(self)):
            part.clear()

    def note_ranges(self, step: Step, positions: RangeSet) -> None:
        self.jobs[step.job] = None
        size = step.job.record.chunk
        if step.space.size <= size:
            self.chunks[step, 0] = None
            return
        for start, stop in positions.spans():
            for chunk in range(start // size, (stop - 1) // size + 1):
                self.chunks[step, chunk] = None

    def commit(self) -> Commit:
        for job in self.jobs:
            job.record.state = job.state
            job.record.counts = shown_counts(job.counts)
        return Commit(
            specs={job.id: job.spec for job in self.specs},
            jobs=[job.record for job in self.jobs],
            steps=[step.record for step in self.steps],
            chunks=[_chunk(step, chunk) for step, chunk in self.chunks],
            tasks=list(self.tasks.values()),
            attempts=list(self.attempts.values()),
            allocations=list(self.allocations.values()),
            unused_allocations=self.unused_allocations,
            machines=list(self.machines.values()),
            gone_machines=sorted(self.gone_machines),
            versions=self.versions,
            consumers=list(self.consumers.values()),
            share_samples=self.share_samples,
            history=self.history,
            hooks_due=self.hooks_due,
        )


def _chunk(step: Step, chunk: int) -> ChunkRecord:
    start = chunk * step.job.record.chunk
    stop = start + step.job.record.chunk
    record = ChunkRecord(job=step.job.id, step=step.index, chunk=chunk, phases={})
    for phase, members in step.phases.items():
        if spans := members.within(start, stop):
            record.phases[phase] = spans
    for lane in step.lanes[1:]:
        if spans := lane.positions.within(start, stop):
            record.profiles[lane.number] = spans
    return record
