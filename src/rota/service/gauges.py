"""What a task on the server's machine uses while it runs. A thread reads it from /proc."""

import asyncio
import os
import time
from typing import NamedTuple

from rota.model.views import AttemptView
from rota.runner import procs
from rota.service.service import Service

_KEPT = 32
_REST_PER_WORK = 40


class Reading(NamedTuple):
    cpus: float
    """On average, so far."""
    mem_mib: float


class Gauges:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._readings: dict[tuple[str, int], Reading | None] = {}
        self._reading: asyncio.Task[None] | None = None
        self._rest_until = 0.0

    def of(self, task: str, attempt: AttemptView | None) -> Reading | None:
        """The latest there is. A newer one is begun if it is time to."""
        provider = attempt and not attempt.finished and self._service.providers.get(attempt.machine)
        if not (attempt and provider and provider.runner_pid):
            return None
        idle = self._reading is None or self._reading.done()
        if idle and time.monotonic() >= self._rest_until:
            self._reading = asyncio.create_task(self._read(provider.runner_pid, task, attempt))
        return self._readings.get((task, attempt.number))

    async def _read(self, runner: int, task: str, attempt: AttemptView) -> None:
        key, ran_s = (task, attempt.number), max(self._service.clock() - attempt.started, 0.1)
        reading, work_s = await asyncio.to_thread(_measure, runner, task, ran_s)
        self._readings.pop(key, None)
        self._readings[key] = reading
        self._rest_until = time.monotonic() + _REST_PER_WORK * work_s
        if len(self._readings) > _KEPT:
            del self._readings[next(iter(self._readings))]


def _measure(runner: int, task: str, ran_s: float) -> tuple[Reading | None, float]:
    """With the CPU time that it took. A task's processes are all those below its slot."""
    began, mark = time.thread_time(), os.fsencode(f"ROTA_TASK={task}")
    children = procs.families(procs.everyone())
    pids: list[int] = []
    for slot in children.get(runner, ()):
        first = children.get(slot, [])
        if any(mark in procs.read(f"/proc/{pid}/environ").split(b"\0") for pid in first):
            pids += first
    for pid in pids:
        pids += children.pop(pid, ())
    stats = (procs.read(f"/proc/{pid}/stat").rpartition(b")")[2].split() for pid in pids)
    # Its own time, and that of the children that it has waited for.
    cpu_s = sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")
    kib = sum(procs.kib(procs.fields(f"/proc/{pid}/smaps_rollup"), "Pss") for pid in pids)
    return Reading(cpu_s / ran_s, kib / 1024) if pids else None, time.thread_time() - began
