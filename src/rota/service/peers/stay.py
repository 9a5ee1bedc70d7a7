"""One loan as its lender has it: the guest job, and what its borrower may be told of that."""

import asyncio
import errno
import hashlib
import os
import time

from msgspec import json
from msgspec.structs import replace

from rota.core.events import Cancel
from rota.core.job import Job
from rota.model import text
from rota.model.companions import names_of
from rota.model.description import Cause
from rota.model.job import StepSpec
from rota.model.peers import MAX_MESSAGE, TAKEN_BACK, Report, Run, Stream, Wish
from rota.model.ranges import RangeSet
from rota.model.records import UNSTARTED, AttemptRecord, Phase
from rota.model.states import Outcome
from rota.runner.protocol import companion_log
from rota.service.launch import companion_logs, log_name
from rota.service.peers.admission import within
from rota.service.peers.lodging import quarters_of
from rota.service.peers.quarters import Collector, weigh
from rota.service.service import Service

_STREAMS: tuple[Stream, ...] = ("out", "err")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_CUT_OFF = (*TAKEN_BACK, Outcome.LOST)
_BUSY = "Its machines are busy with work that comes first."
_HELD = "It is held there."


class Stay:
    def __init__(self, name: str, quarters: str, service: Service, logs: str) -> None:
        self.name = name
        self.quarters = quarters
        self.job: Job | None = None
        """None while its inputs are on their way. It is kept once it has left the core."""
        self.asked_at = time.monotonic()
        self.token: str | None = None
        """The id of the one that it was last asked for with, since the server started."""
        self.closing = False
        self.ousted: str | None = None
        """Why the lender will not have it again."""
        self.weight = 0
        self.turn = asyncio.Lock()
        """Held for work on its quarters."""
        self.ended: dict[int, Run] = {}
        """Those whose outputs have been collected."""
        self._service = service
        self._logs = logs
        self._attempts: dict[int, AttemptRecord] = {}
        """The first of each task. A guest gets no second."""

    def attach(self, job: Job) -> None:
        self.job, self.quarters = job, quarters_of(job)

    @property
    def live(self) -> Job | None:
        return self._service.state.jobs.get(self.job.id) if self.job else None

    @property
    def log_folder(self) -> str | None:
        return f"{self._logs}/{self.job.id}" if self.job else None

    def weigh(self) -> int:
        return sum(map(weigh, filter(None, (os.path.dirname(self.quarters), self.log_folder))))

    def uncollected(self) -> list[AttemptRecord]:
        """Catch up with the store, and give the attempts that have newly ended."""
        if self.job is None:
            return []
        live, store = self.live, self._service.store
        for step in (live or self.job).steps:
            known = self._attempts.get(step.index)
            if known and known.outcome:
                continue
            waits = live and step.phase_of(0) in (*UNSTARTED, Phase.ASSIGNED) and not step.tasks
            if not waits and (found := store.attempts_at(self.job.id, step.index, 0)):
                self._attempts[step.index] = found[0]
        return [a for at, a in self._attempts.items() if a.outcome and at not in self.ended]

    def cancellation(self, wish: Wish | None = None) -> Cancel | None:
        """Retries are the borrower's, so nothing goes on once a task has been cut off."""
        if (job := self.live) is None:
            return None
        cut_off = any(a.outcome in _CUT_OFF for a in self._attempts.values())
        doomed = set(range(len(job.steps)) if self.closing or self.ousted or cut_off else ())
        doomed.update(at for at in self.ended if job.steps[at].phase_of(0) is not Phase.IN_REVIEW)
        if wish:
            doomed.update(at for at in wish.stop if at < len(job.steps))
            if wish.recalled:
                doomed.update(s.index for s in job.steps if s.phase_of(0) is not Phase.RUNNING)
        for number in job.allocations:
            members = self._service.state.allocations[number].record.members
            doomed -= {member.step for member in members if member.cancelled}
        tasks = {at: RangeSet.of(0) for at in doomed if 0 not in job.steps[at].ended}
        return Cancel(job.id, tasks) if tasks else None

    def collect(self, attempt: AttemptRecord, collector: Collector) -> Run:
        """For a thread. With no room for its outputs, a success counts as preempted."""
        assert self.job is not None
        spec, run = self.job.steps[attempt.step].spec, self._run(attempt)
        folder = os.path.relpath(self.job.spec.dir, self.quarters)
        outputs = {}
        for path in _returning(spec, run.outcome):
            try:
                outputs[path] = collector.collect(within(folder, path))
            except OSError as error:
                if run.outcome is Outcome.SUCCEEDED and error.errno in _NO_ROOM:
                    run = replace(run, outcome=Outcome.PREEMPTED)
                elif run.outcome is Outcome.SUCCEEDED:
                    said = f'Cannot send "{path}" home: {error.strerror}.'[:MAX_MESSAGE]
                    run = replace(run, outcome=Outcome.MISSING_OUTPUT, message=said)
        return replace(run, outputs=outputs)

    def _run(self, attempt: AttemptRecord) -> Run:
        """Why a task was stopped would tell of this lab's own work, so that is left out."""
        assert self.job is not None
        message = None if attempt.outcome in TAKEN_BACK else attempt.message
        return Run(
            task=attempt.step,
            started=attempt.started,
            finished=attempt.finished,
            outcome=attempt.outcome,
            exit_code=attempt.exit_code,
            signal=attempt.signal,
            max_mem_mib=attempt.max_mem_mib,
            cpu_s=attempt.cpu_s,
            message=message and message.replace(f"{self.job.spec.dir}/", "")[:MAX_MESSAGE],
        )

    def report(self, wish: Wish) -> Report:
        job, heard = self.live, set(wish.heard)
        settled = not self.uncollected()
        runs = [
            self.ended.get(at) or Run(task=at, started=attempt.started)
            for at, attempt in self._attempts.items()
            if at not in heard
        ]
        writers: list[int | str] = [*(run.task for run in runs), *self._companions()]
        logs = [
            (writer, stream, size)
            for writer in writers
            for stream in _STREAMS
            if (size := self._log_size(writer, stream))
        ]
        phases = {step.phase_of(0) for step in job.steps} if job else set()
        waiting = not phases.isdisjoint((*UNSTARTED, Phase.ASSIGNED))
        report = Report(
            runs=runs,
            logs=logs,
            pending=(_HELD if Phase.HELD in phases else _BUSY) if waiting else None,
            over=self.job is not None and job is None and settled,
            cause=Cause.REFUSED if self.ousted else None,
            message=self.ousted or "",
        )
        return replace(report, stamp=hashlib.sha256(json.encode(report)).hexdigest()[:16])

    def _companions(self) -> list[str]:
        steps = self.job.steps if self.job and self._attempts else []
        return list(dict.fromkeys(name for step in steps for name in names_of(step.spec)))

    def log_path(self, writer: int | str, stream: Stream) -> str | None:
        if self.job and isinstance(writer, int) and writer in self._attempts:
            return f"{self._logs}/{log_name(self.job.id, writer, 0, 1)}.{stream}"
        if self.job and isinstance(writer, str) and writer in self._companions():
            allocation = next(iter(self._attempts.values())).allocation
            name = companion_log(companion_logs(self.job.id), allocation, writer)
            return f"{self._logs}/{name}.{stream}"
        return None

    def _log_size(self, writer: int | str, stream: Stream) -> int:
        try:
            size = os.path.getsize(self.log_path(writer, stream) or "")
        except OSError:
            return 0
        # What lies past the limit is about to be cut, and a mark put in its place.
        limit = self._service.config.output_limit_mib << 20
        return size if writer in self.ended else min(size, limit)


def _returning(spec: StepSpec, outcome: Outcome | None) -> list[str]:
    outputs = spec.outputs if outcome not in _CUT_OFF or spec.checkpoint else []
    templates = filter(None, (spec.stdout, spec.stderr, *outputs))
    return list(dict.fromkeys(text.fill(template, {}) for template in templates))
