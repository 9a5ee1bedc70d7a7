"""Waiting for work while showing how far it has come."""

import sys
import time
from typing import Protocol

from rota.cli import wording
from rota.cli.output import is_terminal, note
from rota.client.api import Client
from rota.client.connection import Connection
from rota.model.requests import Selection
from rota.model.states import TaskState
from rota.model.units import format_duration
from rota.model.views import Progress

_FRAME_S = 0.25
_STEPS_PER_SECOND = 2000  # Each answer lists every step, so a vast job is asked less often.
_FIRST_LINE_S, _LONGEST_SILENCE_S = 5, 300
_LONGEST_POLL_S = 30
_EXPLAIN_EVERY_S = 2


class Display(Protocol):
    def show(self, progress: Progress, why: str) -> None:
        """`why` explains the wait if nothing is running."""

    def close(self) -> None: ...


class Watcher:
    """Its client outlasts the server."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.client = Client(Connection(on_outage=note))
        self._quiet = quiet
        self._live = is_terminal(sys.stderr) and not quiet
        self._why = ""
        self._explain_at = 0.0

    def watch(self, selection: Selection) -> Progress:
        """Return the moment that the work is done, or else at the connection's deadline."""
        self._explain_at = time.monotonic() + _EXPLAIN_EVERY_S
        # Work that ends at once needs no display, and Rich takes a while to import.
        progress = self._progress(selection, _FRAME_S)
        if self._is_over(progress):
            return progress
        display = self._display()
        try:
            while True:
                display.show(progress, self._explain(progress))
                if self._is_over(progress):
                    return progress
                progress = self._progress(selection, self._poll_s(progress))
        finally:
            display.close()

    def _display(self) -> Display:
        if not self._live:
            return _Lines(self._quiet)
        from rota.cli.live import LiveDisplay

        return LiveDisplay()

    def _progress(self, selection: Selection, wait_s: float) -> Progress:
        left_s = max(self.client.connection.deadline - time.monotonic(), 0)
        return self.client.progress(selection, min(wait_s, left_s))

    def _is_over(self, progress: Progress) -> bool:
        return progress.done or time.monotonic() >= self.client.connection.deadline

    def _poll_s(self, progress: Progress) -> float:
        if self._quiet:
            return _LONGEST_POLL_S
        steps = sum(len(job.steps or ()) for job in progress.jobs)
        usual_s = _FRAME_S if self._live else _FIRST_LINE_S
        return min(max(usual_s, steps / _STEPS_PER_SECOND), _LONGEST_POLL_S)

    def _explain(self, progress: Progress) -> str:
        waiting = next((job for job in progress.jobs if not job.state.ended), None)
        now = time.monotonic()
        if self._quiet or progress.done or progress.counts.get(TaskState.RUNNING) or not waiting:
            self._why, self._explain_at = "", now + _EXPLAIN_EVERY_S
        elif now >= self._explain_at:
            self._why = wording.causes(self.client.why(str(waiting.id)))
            self._explain_at = now + _EXPLAIN_EVERY_S
        return self._why


class _Lines:
    """For a log file: a line when something has changed, at longer and longer intervals."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._due = 0.0
        self._silence_s: float = _FIRST_LINE_S
        self._said: tuple[str, bool] | None = None

    def show(self, progress: Progress, why: str) -> None:
        news = (wording.tally(progress.counts), bool(why))
        now = time.monotonic()
        if self._quiet or progress.done or news == self._said or now < self._due:
            return
        jobs = progress.jobs
        subject = wording.subject(jobs)
        left_s = max(job.time_left_s or 0 for job in jobs)
        left = f"; about {format_duration(left_s)} left" if left_s >= 1 else ""
        note(f"{subject}: {wording.fraction(progress.counts)} done ({news[0]}){left}")
        if why:
            note(why)
        self._said, self._due = news, now + self._silence_s
        self._silence_s = min(self._silence_s * 1.5, _LONGEST_SILENCE_S)

    def close(self) -> None:
        pass
