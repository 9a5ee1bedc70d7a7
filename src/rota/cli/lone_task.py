"""Following a job of one task as if it ran on this terminal."""

import sys
import time

from rota.cli import wording
from rota.cli.output import is_terminal, note, warn, write_bytes
from rota.client.api import Client
from rota.client.logs import LogReader
from rota.model.requests import Selection
from rota.model.states import Outcome, TaskState
from rota.model.views import Progress

_QUICKEST_POLL_S, _SLOWEST_POLL_S = 0.05, 0.5
_EXPLAIN_AFTER_S = 2
_NO_NEWS = frozenset({"starting", "running", "succeeded", "cancelled", *Outcome})
_ORDINARY_WAITS = frozenset(
    {"resources", "reservation", "limit", "dependency", "retry_delay"}
    | {"fair_share", "preemption", "broker", "engine_queue", "pilot"}
)


class LoneTask:
    def __init__(
        self, client: Client, job: Selection, has_ports: bool, shown: bool = False
    ) -> None:
        """With `shown`, standard output is passed on even though it goes to a file."""
        self._client = client
        self._addresses: list[str] | None = [] if has_ports else None
        self._job = job
        self._readers = [
            (LogReader(client, job.ids[0], "stdout", first=1, read_files=shown), sys.stdout),
            (LogReader(client, job.ids[0], "stderr", first=1, read_files=False), sys.stderr),
        ]
        self._explain_at = time.monotonic() + _EXPLAIN_AFTER_S
        # In a pipe, stderr is the task's own, unless the wait is one that may never end.
        self._told = set(_NO_NEWS if is_terminal(sys.stderr) else _NO_NEWS | _ORDINARY_WAITS)

    def follow(self) -> Progress:
        wait_s = _QUICKEST_POLL_S
        while True:
            progress = self._client.progress(self._job, wait_s)
            wait_s = min(wait_s * 1.2, _SLOWEST_POLL_S)
            if self._addresses is not None and progress.counts.get(TaskState.RUNNING):
                self._tell_addresses()
            for reader, stream in self._readers:
                for data in reader.read():
                    write_bytes(stream, data)
                    wait_s = _QUICKEST_POLL_S
            if progress.done:
                for reader, _ in self._readers:
                    if reader.problem:
                        warn(reader.problem)
                return progress
            self.explain_a_wait(progress)

    def _tell_addresses(self) -> None:
        """Whenever they change, as they may when the task starts again."""
        for attempt in next(self._client.tasks(self._job)).attempts[-1:]:
            held = self._client.detail(attempt.allocation).allocation
            ports = held.ports.items() if held else ()
            addresses = [f"Port {label}: {held and held.host}:{number}" for label, number in ports]
            if addresses and addresses != self._addresses:
                self._addresses = addresses
                note("\n".join(addresses))

    def explain_a_wait(self, progress: Progress) -> None:
        """Once for each reason: silence would look like a slow command."""
        now = time.monotonic()
        if progress.counts.get(TaskState.RUNNING):
            self._explain_at = now + _EXPLAIN_AFTER_S
        elif now > self._explain_at:
            self._explain_at = now + _EXPLAIN_AFTER_S
            answer = self._client.why(self._job.ids[0])
            if answer.reason not in self._told:
                self._told.add(answer.reason)
                job = progress.jobs[0]
                note(f"{wording.title(job)} {'is waiting' if job.started else 'has not started'}.")
                note(wording.causes(answer))
