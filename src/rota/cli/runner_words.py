"""What `rota runner` says of itself as it goes, on stderr."""

import os
import sys
import time
from math import inf

from rota.cli.output import harmless, note, warn
from rota.model.mailbox import Admission
from rota.model.units import format_size, plural
from rota.runner.protocol import Facts
from rota.runner.relay.relay import Relay

_BETWEEN_COUNTS_S = 10


class Commentary:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._greeted = self._leaving = self._in_trouble = False
        self._problem: str | None = None
        self._counts = (0, 0)
        self._count_at = 0.0

    def __call__(self, relay: Relay) -> float:
        """Say what has changed, and give the time to be called again."""
        try:
            self._of_the_server(relay)
            return self._of_the_work(relay, relay.facts) if relay.facts and self._greeted else inf
        except OSError:  # Its terminal has gone, which is no reason to drop tasks.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            return inf

    def _of_the_server(self, relay: Relay) -> None:
        facts, trouble, admission = relay.facts, relay.mailbox.trouble, self._admission
        if facts and relay.is_known and not self._greeted:
            self._greeted = True
            offer = [plural(facts["cpus"], "CPU"), format_size(facts["mem_mib"])]
            offer += [plural(len(facts["gpus"]), "GPU")] if facts["gpus"] else []
            whose = f", for the work of {admission.owner}" if admission.owner else ""
            note(harmless(f"Joined as {admission.machine} with {', '.join(offer)}{whose}."))
        if bool(trouble) != self._in_trouble:
            self._in_trouble = bool(trouble)
            if trouble:
                warn(f"{trouble.rstrip('.')}. Tasks carry on, and it keeps trying.")
            else:
                note("In touch with the server again.")

    def _of_the_work(self, relay: Relay, facts: Facts) -> float:
        if relay.leaving:
            if not self._leaving and (running := _running(relay)):
                note(f"Stopping {plural(running, 'task')}, to run elsewhere. Ctrl-C now kills.")
            self._leaving = True
            return inf
        if self._problem != facts["problem"]:
            self._problem = facts["problem"]
            note(self._problem or "It can start tasks again.")
        if (now := time.monotonic()) < self._count_at:
            return self._count_at
        if self._counts != (counts := (_running(relay), relay.runner.ended)):
            self._counts, self._count_at = counts, now + _BETWEEN_COUNTS_S
            doing = f"Running {plural(counts[0], 'task')}" if counts[0] else "Waiting for work"
            note(f"{time.strftime('%H:%M:%S')} {doing}; {counts[1]:,} ended so far.")
        return inf


def _running(relay: Relay) -> int:
    return sum(member is not None for member in relay.runner.held.values())
