"""Control groups: the limits that they set on us, and those that we set where one is delegated."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import procs

_LEAF = "rota"


def lineage(controller: str, proc: str = "/proc/self") -> list[str]:
    """The folders of this process's group and of those above it. "" asks for version 2."""
    paths = {
        name: row[2]
        for text in os.fsdecode(procs.read(f"{proc}/cgroup")).splitlines()
        if len(row := text.split(":", 2)) == 3
        for name in row[1].split(",")
    }
    if controller not in paths:
        return []
    for text in os.fsdecode(procs.read(f"{proc}/mountinfo")).splitlines():
        mount, _, source = text.partition(" - ")
        kind, options = source.split(" ")[0], source.split(" ")[-1].split(",")
        if (kind == "cgroup" and controller in options) if controller else kind == "cgroup2":
            root, top = map(_unescape, mount.split(" ")[3:5])
            below = os.path.relpath(paths[controller], root).split("/")
            parts = [] if below[0] in (".", "..") else below
            return ["/".join([top, *parts[:depth]]) for depth in range(len(parts), -1, -1)]
    return []


def cpu_limit(proc: str = "/proc/self") -> float:
    quotas = [procs.read(f"{folder}/cpu.max").split() for folder in lineage("", proc)]
    for folder in lineage("cpu", proc):
        quotas.append([procs.read(f"{folder}/cpu.cfs_{x}_us").strip() for x in ("quota", "period")])
    stated = (pair for pair in quotas if len(pair) == 2 and all(map(bytes.isdigit, pair)))
    return min((int(quota) / int(period) for quota, period in stated), default=float("inf"))


def memory_limit(proc: str = "/proc/self") -> float:
    """In bytes."""
    files = [f"{folder}/memory.{x}" for folder in lineage("", proc) for x in ("max", "high")]
    files += [f"{folder}/memory.limit_in_bytes" for folder in lineage("memory", proc)]
    values = (procs.read(file).strip() for file in files)
    return min((int(value) for value in values if value.isdigit()), default=float("inf"))


def claim(proc: str = "/proc/self") -> Delegation | None:
    """Prepare the group that was delegated to us, if there is one and it can limit memory."""
    own = lineage("", proc)
    base = os.environ.get("ROTA_CGROUP") or next(filter(_is_delegated, own[:2]), None)
    if not base or b"memory" not in procs.read(f"{base}/cgroup.controllers").split():
        return None
    home = own[0] if own else base
    try:
        if os.path.samefile(base, home):
            # A group that holds processes cannot pass a controller on to groups below it.
            home = f"{base}/{_LEAF}"
            os.makedirs(home, exist_ok=True)
            for pid in procs.read(f"{base}/cgroup.procs").split():
                with suppress(ProcessLookupError):
                    _write(f"{home}/cgroup.procs", pid.decode())
        _write(f"{base}/cgroup.subtree_control", "+memory")
    except OSError:
        return None
    return Delegation(os.path.abspath(base), home)


class Delegation:
    def __init__(self, base: str, home: str) -> None:
        self.base = base
        self._home = home

    @contextmanager
    def confine(self, name: str, mem_mib: int, slot: int = 0) -> Iterator[None]:
        """Put what a slot, by default this process, spawns in this block in a new group.

        On failure, sampling remains.
        """
        group = f"{self.base}/{name}"
        try:
            os.mkdir(group)
            _write(f"{group}/cgroup.procs", str(slot))
            inside = True
        except OSError:
            inside = False
        try:
            yield
        finally:
            if inside:
                with suppress(OSError):
                    # The limit comes only once the slot is out, so it is never the one killed.
                    _write(f"{self._home}/cgroup.procs", str(slot))
                    _write(f"{group}/memory.max", str(mem_mib * 2**20))
                    _write(f"{group}/memory.oom.group", "1")
                    _write(f"{group}/memory.swap.max", "0")

    def hit_limit(self, name: str) -> bool:
        """Whether the kernel killed for this group's own limit, rather than for the machine's."""
        words = procs.read(f"{self.base}/{name}/memory.events").split()
        counts = dict(zip(words[::2], map(int, words[1::2])))
        return bool(counts.get(b"oom") and counts.get(b"oom_kill"))

    def remove(self, name: str) -> None:
        _remove(f"{self.base}/{name}")


def members(base: str, prefix: str) -> set[int]:
    folders = (folder for group in _groups(base, prefix) for folder, _, _ in os.walk(group))
    return {int(pid) for folder in folders for pid in procs.read(f"{folder}/cgroup.procs").split()}


def sweep(base: str, prefix: str) -> None:
    for group in _groups(base, prefix):
        _remove(group)


def _groups(base: str, prefix: str) -> list[str]:
    try:
        return [f"{base}/{name}" for name in os.listdir(base) if name.startswith(prefix)]
    except OSError:
        return []


def _remove(group: str) -> None:
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)


def _is_delegated(folder: str) -> bool:
    """systemd marks the group of a unit that has `Delegate=yes`."""
    for name in ("user.delegate", "trusted.delegate"):
        with suppress(OSError):
            return os.getxattr(folder, name) == b"1"
    return False


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def _unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text)
