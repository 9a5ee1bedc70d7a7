"""Warning a task that its time is nearly up.

The signal kills any process that does not expect it: the shell that waits for the program, the
`tee` behind it, its workers. So it goes only to processes that have asked for it.
"""

from __future__ import annotations

import os
import signal

from . import procs

_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "busybox"})
_RUNTIMES = frozenset({b"apptainer", b"singularity", b"appinit", b"sinit"})


def warn(number: int, last_chance: bool, warned: set[int]) -> set[int]:
    """Signal the descendants that listen, unless one of `warned` still does. Gives those warned.

    So a passing listener, such as a tool that runs before the program, does not use the warning up.
    """
    listeners = _listeners(number, last_chance)
    if not listeners or not warned.isdisjoint(listeners):
        return warned
    procs.send(listeners, number)
    return set(listeners)


def _listeners(number: int, last_chance: bool) -> list[int]:
    """A shell that may or may not be listening counts only as a last chance."""
    listeners = []
    for pid in procs.descendants():
        if _is_runtime(pid):
            continue
        status = procs.fields(f"/proc/{pid}/status")
        caught, blocked = int(status.get("SigCgt", "0"), 16), int(status.get("SigBlk", "0"), 16)
        if not _is_shell(pid):
            # A program may block the signal and collect it with signalfd or sigwait.
            collects = _has(blocked, number) and not _has_all(blocked)
            if _has(caught, number) or collects or _in_sigwait(pid):
                listeners.append(pid)
        elif _has(caught, number) and (last_chance or not _has_all(caught)):
            # With a trap on EXIT, bash catches every fatal signal, perhaps only to tidy and die.
            listeners.append(pid)
    return listeners


def _has(mask: int, number: int) -> bool:
    return bool(mask >> (number - 1) & 1)


def _has_all(mask: int) -> bool:
    """Nobody singles these two out."""
    return _has(mask, signal.SIGVTALRM) and _has(mask, signal.SIGSYS)


def _in_sigwait(pid: int) -> bool:
    return b"sigtimedwait" in procs.read(f"/proc/{pid}/wchan")


def _is_runtime(pid: int) -> bool:
    """A container's runtime catches every signal, only to hand it to its first process."""
    title = procs.read(f"/proc/{pid}/cmdline").partition(b"\0")[0]
    # A process has no title while it is exec'ing, and might be anything.
    return not title or os.path.basename(title) in _RUNTIMES or b" runtime parent" in title


def _is_shell(pid: int) -> bool:
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")) in _SHELLS
    except OSError:
        return False
