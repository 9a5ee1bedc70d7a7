"""Polling nvidia-smi without ever waiting for it: with a sick driver it hangs, beyond killing."""

from __future__ import annotations

import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from . import nvidia, procs, program
from .events import NEVER, Events
from .machine import Attributes
from .nvidia import Device, Suspects
from .protocol import GpuFacts

POLL_S = 3
FIRST_ANSWER_S = 5
_HUNG_S = 60
# How long the driver may go on listing a process, or its memory, after it has ended.
_AFTERGLOW_S = 2
_MAX_ANSWER_BYTES = 2**20
_HOST_PID_NAMESPACE = "pid:[4026531836]"


class Gpus:
    def __init__(self, events: Events, used_since: Callable[[float], set[str]]) -> None:
        self.facts: list[GpuFacts] = []
        self.attributes: Attributes = {}
        self.pid: int | None = None
        self._program = shutil.which("nvidia-smi")
        self._setting = os.environ.get("CUDA_VISIBLE_DEVICES")
        self.settled = self._program is None or self._setting == ""
        """Whether the first answer has come, or is no longer worth holding the facts back for."""
        self._events = events
        self._used_since = used_since
        self._settle_at = time.monotonic() + FIRST_ANSWER_S
        self._due = NEVER if self.settled else 0
        self._device_query = self._query = nvidia.DEVICES
        self._devices: list[Device] = []
        self._pipe: int | None = None
        self._answer = b""
        self._began = 0.0
        self._ours: set[int] = set()

    def tend(self, now: float, wanted: bool) -> float:
        """Poll if that is due and `wanted`, and give the time to be called again."""
        self.settled = self.settled or now >= self._settle_at
        if self.pid is None and self.settled and not wanted:
            return NEVER
        if now >= self._due:
            if self.pid is None:
                self._began, self._ours = now, set(procs.descendants())
                self._ask(self._device_query)
            else:
                self.abandon()
        return self._due if self.settled else min(self._due, self._settle_at)

    def abandon(self) -> None:
        """No other is started until this one has really gone."""
        self._due = NEVER
        if self.pid:
            procs.send([-self.pid], signal.SIGKILL)

    def reaped(self, pid: int, status: int) -> None:
        if pid != self.pid:
            return
        self._read()
        self._close()
        self.pid = None
        answer = self._answer.decode(errors="replace")
        if os.WIFSIGNALED(status) and self._due == NEVER:
            self._rest(retry=True)
        elif self._query == nvidia.PROCESSES:
            self._conclude(nvidia.users(answer))
            self._rest()
        elif found := nvidia.devices(answer):
            self._devices = nvidia.visible(found, self._setting)
            self._ask(nvidia.PROCESSES)
        elif self._query == nvidia.DEVICES and not self._devices:
            self._device_query = nvidia.OLD_DEVICES
            self._ask(self._device_query)
        else:
            self._rest()  # What was last known stands.

    def _rest(self, retry: bool = False) -> None:
        self.settled = True
        self._due = time.monotonic() + POLL_S if self._devices or retry else NEVER

    def _ask(self, query: str) -> None:
        assert self._program
        self._query, self._answer = query, b""
        try:
            self._pipe, out = os.pipe()
            try:
                argv = [self._program, query, nvidia.FORMAT]
                self.pid = program.spawn(self._program, argv, os.environ, [0, out, out])
            finally:
                os.close(out)
        except (OSError, program.LaunchError):
            self._close()
            self._rest()
            return
        os.set_blocking(self._pipe, False)
        self._events.watch(self._pipe, self._read)
        self._due = time.monotonic() + _HUNG_S

    def _read(self) -> None:
        with suppress(BlockingIOError):
            while self._pipe is not None:
                data = os.read(self._pipe, 65536)
                self._answer += data
                if not data or len(self._answer) > _MAX_ANSWER_BYTES:
                    self._close()

    def _close(self) -> None:
        if self._pipe is not None:
            self._events.forget(self._pipe)
            os.close(self._pipe)
            self._pipe = None

    def _conclude(self, users: dict[str, list[int]]) -> None:
        ours = self._ours.union(procs.descendants())
        alive = {pid for pids in users.values() for pid in pids if os.path.exists(f"/proc/{pid}")}
        suspects = Suspects(ours, alive, _on_host())
        used = self._used_since(self._began - _AFTERGLOW_S)
        self.attributes = nvidia.attributes(self._devices)
        self.facts = [
            {
                "id": device.id,
                "uuid": device.uuid,
                "type": device.name,
                "mem_mib": device.mem_mib,
                "foreign": nvidia.is_foreign(
                    device, users.get(device.uuid, []), suspects, device.is_among(used)
                ),
            }
            for device in self._devices
        ]


def _on_host() -> bool:
    try:
        return os.readlink("/proc/self/ns/pid") == _HOST_PID_NAMESPACE
    except OSError:
        return False
