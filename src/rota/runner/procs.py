"""What /proc says about processes. Any of them may vanish between two reads."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

_HAS_CHILDREN_FILES = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
_TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    born: float
    """Seconds after boot, rounded down. With the pid, it names one process for ever."""
    dead: bool


def read(path: str) -> bytes:
    """A file's content, or nothing if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def fields(path: str) -> dict[str, str]:
    """The `name: value` lines of a file such as `status` or `meminfo`."""
    pairs = (text.partition(":") for text in read(path).decode(errors="replace").splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


def kib(found: dict[str, str], name: str) -> int:
    return int(found.get(name, "0").split()[0])


def process(pid: int) -> Process | None:
    stat = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if len(stat) < 20:
        return None
    # A process whose first thread has ended shows as a zombie while its others run.
    dead = stat[0] in b"ZX" and int(stat[17]) <= 1
    parent, group, session = map(int, stat[1:4])
    return Process(pid, parent, group, session, int(stat[19]) / _TICKS_PER_S, dead)


def everyone() -> list[Process]:
    found = (process(int(name)) for name in os.listdir("/proc") if name.isdecimal())
    return [one for one in found if one]


def families(processes: Iterable[Process]) -> dict[int, list[int]]:
    """Each parent's children."""
    children: dict[int, list[int]] = {}
    for one in processes:
        children.setdefault(one.parent, []).append(one.pid)
    return children


def descendants(spare: Collection[int] = ()) -> list[int]:
    """Everything below this process, parents first, but for the `spare` ones and theirs."""
    table = None if _HAS_CHILDREN_FILES else families(everyone())
    found = [os.getpid()]
    seen = set(spare)
    for pid in found:
        for child in _children(pid) if table is None else table.get(pid, ()):
            if child not in seen:
                seen.add(child)
                found.append(child)
    return found[1:]


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def boot_id() -> str:
    return read("/proc/sys/kernel/random/boot_id").decode().strip()


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    lists = (read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return [int(child) for children in lists for child in children.split()]
