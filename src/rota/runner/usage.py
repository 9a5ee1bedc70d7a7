"""How much memory and CPU time a task's processes use, together."""

from __future__ import annotations

import resource
import time

from . import procs

# The kernel's counts of resident pages are approximate.
_SLACK_KIB = 2048
# Reading proportional sizes walks page tables, so each reading is followed by a rest of so many
# times its length: a shorter one if the task may be over its limit.
_REST_FACTOR = {False: 30, True: 10}


class Usage:
    _slot_peak_kib = 0

    def __init__(self, limit_mib: int | None) -> None:
        self.cpu_s = 0.0
        self.peak_kib = 0
        """0 if there is no true figure: the task was small and ended before the first sample."""
        self._limit_kib = None if limit_mib is None else limit_mib * 1024
        self._rested = {False: 0.0, True: 0.0}

    def add(self, ended: resource.struct_rusage) -> None:
        """Count a reaped process, which includes the children that it waited for."""
        self.cpu_s += ended.ru_utime + ended.ru_stime
        # A child inherits the slot's own peak, so only a greater figure is about the task.
        if ended.ru_maxrss > Usage._slot_peak_kib + _SLACK_KIB:
            own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            Usage._slot_peak_kib = max(own, procs.kib(procs.fields("/proc/self/status"), "VmHWM"))
            if ended.ru_maxrss > Usage._slot_peak_kib + _SLACK_KIB:
                self.peak_kib = max(self.peak_kib, ended.ru_maxrss)

    def sample(self, pids: list[int]) -> bool:
        """Measure the running processes, and tell whether they are over the limit."""
        statuses = [procs.fields(f"/proc/{pid}/status") for pid in pids]
        sizes = [procs.kib(status, "VmRSS") for status in statuses]
        peaks = [procs.kib(status, "VmHWM") for status in statuses]
        self.peak_kib = max([self.peak_kib, *sizes, *peaks])
        # This counts a shared page once for each process, so it is only an upper bound.
        bound = sum(sizes)
        suspect = self._limit_kib is not None and bound > self._limit_kib
        began = time.monotonic()
        if not (suspect or bound > self.peak_kib * 1.02) or began < self._rested[suspect]:
            return False
        total, held = _proportional(pids)
        if total > self.peak_kib or self._exceeds(held):
            # A fork, an exec or an exit in mid-reading counts pages twice. Twice running is rare.
            total, held = map(min, (total, held), _proportional(procs.descendants()))
        self.peak_kib = max(self.peak_kib, total)
        now = time.monotonic()
        self._rested[suspect] = now + (now - began) * _REST_FACTOR[suspect]
        return self._exceeds(held)

    def _exceeds(self, kib: int) -> bool:
        return self._limit_kib is not None and kib > self._limit_kib


def _proportional(pids: list[int]) -> tuple[int, int]:
    """Memory with shared pages counted once: all of it, and what is not backed by files."""
    total = held = 0
    for pid in pids:
        found = procs.fields(f"/proc/{pid}/smaps_rollup")
        if "Pss" in found:
            size, files = procs.kib(found, "Pss"), procs.kib(found, "Pss_File")
        else:
            found = procs.fields(f"/proc/{pid}/status")
            size, files = procs.kib(found, "VmRSS"), procs.kib(found, "RssFile")
        total += size
        held += size - files
    return total, held
