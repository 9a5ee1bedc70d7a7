"""The signals that ask a relay to leave."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..events import NEVER, Events


class Signals(Events):
    """It also adopts the runner, so that an engine which follows parents counts it as the job's."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self.first_at = NEVER
        """As a time of day, which is what the runner's records bear."""
        self._interrupting = False
        hangs_up = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
        super().__init__()
        for number in (signal.SIGTERM, signal.SIGINT, *[signal.SIGHUP] * hangs_up):
            signal.signal(number, self._note)

    def reap(self) -> None:
        self.child_ended = False
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """While there is nothing to wind up, a signal raises KeyboardInterrupt."""
        self._interrupting = True
        try:
            if self.received:
                raise KeyboardInterrupt
            yield
        finally:
            self._interrupting = False

    def _note(self, number: int, _frame: object) -> None:
        if self._interrupting:
            raise KeyboardInterrupt
        self.first_at = min(self.first_at, time.time())
        self.received.append(number)
