"""Watching one task's processes, within their limits, until the last of them is gone."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Collection

from . import checkpoint, procs
from .events import NEVER
from .logs import Log
from .orphans import Roster
from .program import LaunchError
from .protocol import Launch
from .usage import Usage

# Samples begin close together, so that short tasks are measured, and spread out with age.
_SHORTEST_GAP_S = 0.02
_LONGEST_GAP_S = 0.2
_FLOOD_GAP_S = 0.01
# What is still flushing when the command exits, as in `> >(gzip)`, gets a moment before TERM.
_LINGER_S = 0.2
# How long a program gets to set up its handler for the checkpoint signal.
_LISTEN_S = 10


def checkpoint_signal(launch: Launch) -> int | None:
    if "checkpoint" not in launch:
        return None
    name = launch["checkpoint"]["signal"]
    try:
        return signal.Signals["SIG" + name.upper().removeprefix("SIG")]
    except KeyError:
        raise LaunchError(f'This machine has no signal "{name}" to checkpoint with.') from None


class Watch:
    """Everything below the slot is the task's, since the slot adopts orphans and runs no other."""

    def __init__(self, launch: Launch, leader: int, logs: Collection[Log], roster: Roster) -> None:
        self.status: int | None = None
        """The command's exit code, or minus its signal."""
        self.cause: str | None = None
        """The outcome for which we ended the command, if we did."""
        self.message: str | None = None
        """The reason that came with the cause."""
        self.unwarned = False
        """The checkpoint signal is due, and no process has listened for it yet."""
        self.usage = Usage(launch.get("mem_mib"))
        self._leader = leader
        self._logs = logs
        self._roster = roster
        self._grace_s = launch["grace_s"]
        # An interactive shell ignores TERM.
        self._polite = [signal.SIGHUP] * ("terminal" in launch) + [signal.SIGTERM, signal.SIGCONT]
        self._asked = self._termed = False
        self._began = now = time.monotonic()
        self._sample_at = self._trim_at = now + _SHORTEST_GAP_S
        self._term_at = now + launch.get("time_s", NEVER)
        self._kill_at = self._warn_at = self._last_chance_at = NEVER
        self._warned: set[int] = set()
        self._warning = checkpoint_signal(launch)
        if self._warning and "time_s" in launch:
            limit, before = launch["time_s"], launch["checkpoint"]["before_s"]
            # A warning at the very start would let no attempt make any progress.
            self._warn_at = now + (limit - before if before < limit else limit / 2)
            self._last_chance_at = self._warn_at + min(
                _LISTEN_S, (self._term_at - self._warn_at) / 2
            )
        roster.note([leader])

    def reap(self) -> bool:
        """Collect the processes that have ended, and tell whether any are left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self.usage.add(usage)
            if pid == self._leader and self.status is None:
                self.status = os.waitstatus_to_exitcode(status)
                self._warn_at = NEVER
                if not self._termed:
                    self._term_at = time.monotonic() + _LINGER_S

    def tend(self) -> float:
        """Do what is due, and give the seconds until more is."""
        now = time.monotonic()
        if now >= self._sample_at:
            pids = procs.descendants()
            self._roster.note(pids)
            if self.usage.sample(pids):
                self.end("out_of_memory", within_s=0)
            gap = min(max((now - self._began) / 10, _SHORTEST_GAP_S), _LONGEST_GAP_S)
            done = time.monotonic()
            self._sample_at = done + max(gap, min((done - now) * 20, 5 * _LONGEST_GAP_S))
        if now >= self._trim_at:
            flooding = [log for log in self._logs if log.trim()]
            self._trim_at = now + _FLOOD_GAP_S if flooding else self._sample_at
        if now >= self._warn_at and self._warning:
            last_chance = now >= self._last_chance_at
            self._warned = checkpoint.warn(self._warning, last_chance, self._warned)
            self.unwarned = not self._warned
            self._warn_at = self._sample_at
        if now >= self._term_at:
            self.end("timeout")
        if now >= self._kill_at:
            self._signal(signal.SIGKILL)
            self._kill_at = now + _SHORTEST_GAP_S
        return (
            min(self._sample_at, self._trim_at, self._warn_at, self._term_at, self._kill_at) - now
        )

    def end(self, cause: str, message: str | None = None, within_s: float | None = None) -> None:
        """TERM, grace, KILL. The first cause stands, and none if the command has already ended.

        A preempted task gets its checkpoint signal in place of TERM, if any of it listens.
        """
        if self.status is None and self.cause is None:
            self.cause, self.message = cause, message
        self._term_at = self._warn_at = NEVER
        allowed_s = self._grace_s if within_s is None else min(within_s, self._grace_s)
        self._kill_at = min(self._kill_at, time.monotonic() + allowed_s if within_s != 0 else 0)
        if within_s == 0 or self._termed:
            return
        if cause == "preempted" and self._warning and self.status is None and not self._asked:
            self._warned = checkpoint.warn(self._warning, True, self._warned)
            self._asked = bool(self._warned)
        if not (cause == "preempted" and self._asked):
            self._termed = True
            self._signal(*self._polite)

    def _signal(self, *numbers: int) -> None:
        """Reach each process once: by the group, which no fork can outrun, or else by pid."""
        found = filter(None, map(procs.process, procs.descendants()))
        targets = {-one.group if one.group == self._leader else one.pid: None for one in found}
        for number in numbers:
            procs.send(targets, number)
