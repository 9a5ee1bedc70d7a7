"""Finding a task's processes when the slot and the runner above them are both dead."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

from . import cgroups, layout, procs
from .layout import Identity


class Roster:
    """A slot's file in the spool: a time, and the pids that were its own at that time.

    A process that has one of these pids but was born later is a stranger.
    """

    def __init__(self, spool: str) -> None:
        self._path = self.path(spool, os.getpid())
        self._fd: int | None = None
        self._pids: list[int] | None = None
        self._slot = os.getpid()

    @staticmethod
    def path(spool: str, slot: int) -> str:
        return f"{spool}/{layout.SLOTS}/{slot}"

    def note(self, pids: list[int]) -> None:
        if pids == self._pids:
            return
        now = time.clock_gettime(time.CLOCK_BOOTTIME)
        text = f"{now:.3f} {self._slot} {' '.join(map(str, pids))}\n"
        try:
            if self._fd is None:
                self._fd = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._fd, text.encode(), 0)
        except OSError:
            return  # The marker and the session remain, and the next call tries again.
        self._pids = pids


def end(spool: str, identity: Identity) -> None:
    """Kill every process that is provably this runner's, and wait until all are gone."""
    base = os.fsdecode(procs.read(f"{spool}/{layout.CGROUP}"))
    frozen: set[tuple[int, float]] = set()
    while found := _find(spool, identity, base, frozen):
        # All are stopped before any is killed: a parent's death would cut the trail to its child.
        if fresh := found - frozen:
            procs.send((pid for pid, _ in fresh), signal.SIGSTOP)
            frozen |= fresh
        else:
            procs.send((pid for pid, _ in found), signal.SIGKILL)
            time.sleep(0.02)
    cgroups.sweep(base, identity.prefix())


def _find(
    spool: str, identity: Identity, base: str, known: set[tuple[int, float]]
) -> set[tuple[int, float]]:
    living = {one.pid: one for one in procs.everyone() if not one.dead and one.pid != os.getpid()}
    noted = _rosters(spool)
    confined = cgroups.members(base, identity.prefix())
    marker = f"{layout.MARKER}={identity.token}".encode()
    ours = {
        pid
        for pid, one in living.items()
        if (pid, one.born) in known
        or pid in confined
        or 0 < one.born <= noted.get(pid, 0)
        or marker in procs.read(f"/proc/{pid}/environ").split(b"\0")
    }
    # Nothing can join a session, so one proven member vouches for the rest.
    sessions = {living[pid].session for pid in ours} & (ours | noted.keys())
    ours.update(pid for pid, one in living.items() if one.session in sessions)
    children = procs.families(living.values())
    pending = list(ours)
    for pid in pending:
        pending += [child for child in children.get(pid, ()) if child not in ours]
        ours.update(children.get(pid, ()))
    return {(pid, living[pid].born) for pid in ours}


def _rosters(spool: str) -> dict[int, float]:
    """When each pid was last known to be ours."""
    slots: set[int] = set()
    noted: dict[int, float] = {}
    with suppress(FileNotFoundError):
        slots = {int(name) for name in os.listdir(f"{spool}/{layout.SLOTS}") if name.isdecimal()}
    for slot in slots:
        with suppress(ValueError):
            when, *pids = procs.read(Roster.path(spool, slot)).partition(b"\n")[0].split()
            for pid in map(int, pids):
                noted[pid] = max(float(when), noted.get(pid, 0))
    return noted
