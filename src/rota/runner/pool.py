"""The runner's slots: started on demand, retired when idle, and cleaned up after if they die."""

from __future__ import annotations

import gc
import os
import signal
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from . import cgroups, procs, scratch, verdict
from .channel import Channel, line
from .events import NEVER, Events
from .orphans import Roster
from .protocol import Launch
from .slot import Site, Slot
from .verdict import Result

IDLE_S = 10
_SWEEP_GAP_S = 0.02


class Handle:
    """One slot, as the runner sees it."""

    def __init__(self, pid: int, channel: Channel) -> None:
        self.pid = pid
        self.channel = channel
        self.captured: dict[str, str] | None = None
        self.on_result: Callable[[Result], None] | None = None
        self.idle_since = 0.0


class Pool:
    def __init__(self, events: Events, site: Site) -> None:
        self.slots: dict[int, Handle] = {}
        self.problems: dict[int, str] = {}
        """Why slots are waiting to start their tasks."""
        self._events = events
        self._site = site
        self._idle: list[Handle] = []
        self._dead: list[tuple[Handle, int]] = []

    def take(self) -> Handle:
        """A free slot. Raises OSError if the system will not give another process."""
        return self._idle.pop() if self._idle else self._fork()

    def put_back(self, slot: Handle) -> None:
        slot.on_result = None
        if slot.pid in self.slots and not slot.channel.ended:
            slot.idle_since = time.monotonic()
            self._idle.append(slot)

    def run(self, slot: Handle, launch: Launch, captured: dict[str, str], gpus: list[str]) -> None:
        order: dict[str, Any] = {"launch": launch, "gpus": gpus}
        if captured is not slot.captured:
            order["captured"] = slot.captured = captured
        self._events.send(slot.channel, line(order))

    def stop(self, slot: Handle, outcome: str) -> None:
        self._events.send(slot.channel, line({"stop": outcome}))

    def reaped(self, pid: int, status: int) -> None:
        """A child of the runner has ended. If it was a slot, its orphans are now the runner's."""
        if slot := self.slots.pop(pid, None):
            self._receive(slot)
            self._hang_up(slot)
            self.problems.pop(pid, None)
            if slot.on_result:
                self._dead.append((slot, os.waitstatus_to_exitcode(status)))
            else:
                self._forget(slot, tidy=status == 0)

    def tend(self, now: float, helper: int | None) -> float:
        """Do what is due, and give the time when more is. `helper` is a child that is no slot."""
        while self._idle and now >= self._idle[0].idle_since + IDLE_S:
            self._hang_up(self._idle[0])
        if self._dead:
            if orphans := procs.descendants(spare={*self.slots, helper or 0}):
                procs.send(orphans, signal.SIGKILL)
                return now + _SWEEP_GAP_S
            while self._dead:
                self._bury(*self._dead.pop())
            return now
        return self._idle[0].idle_since + IDLE_S if self._idle else NEVER

    def _bury(self, slot: Handle, status: int) -> None:
        self._forget(slot)
        how = f"was killed by signal {-status}" if status < 0 else "ended unexpectedly"
        self._report(slot, verdict.unstarted("lost", f"The process that watched it {how}."))

    def _forget(self, slot: Handle, tidy: bool = False) -> None:
        if not tidy:
            identity = self._site.identity
            scratch.sweep(identity.temp, identity.prefix(slot.pid))
            if self._site.cgroup:
                cgroups.sweep(self._site.cgroup.base, identity.prefix(slot.pid))
        with suppress(OSError):
            os.unlink(Roster.path(self._site.spool, slot.pid))

    def _report(self, slot: Handle, result: Result) -> None:
        on_result = slot.on_result
        self.put_back(slot)
        if on_result:
            on_result(result)

    def _receive(self, slot: Handle) -> None:
        channel = slot.channel
        if channel.ended:
            return
        if channel.unsent:
            self._events.send(channel)
        for message in channel.receive():
            if "result" in message:
                if message["last"]:
                    self._hang_up(slot)
                self._report(slot, message["result"])
            elif message["problem"]:
                self.problems[slot.pid] = message["problem"]
            else:
                self.problems.pop(slot.pid, None)
        if channel.ended:
            self._hang_up(slot)

    def _hang_up(self, slot: Handle) -> None:
        """A slot exits when its socket closes."""
        if slot in self._idle:
            self._idle.remove(slot)
        if slot.channel.socket.fileno() >= 0:
            self._events.forget(slot.channel.fd)
            slot.channel.socket.close()
        slot.channel.ended = True

    def _fork(self) -> Handle:
        """A fork starts in a millisecond, and runs the same code even after an upgrade."""
        ours, theirs = socket.socketpair()
        with theirs:
            # Until it has its own handlers, a slot's signals would wake the runner instead.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
            try:
                if (pid := os.fork()) == 0:
                    self._become_slot(theirs)
            except OSError:
                ours.close()
                raise
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        slot = self.slots[pid] = Handle(pid, Channel(ours))
        self._events.watch(slot.channel.fd, lambda: self._receive(slot))
        return slot

    def _become_slot(self, sock: socket.socket) -> NoReturn:
        status = 1
        try:
            gc.freeze()  # The runner's objects must never close descriptors that are reused here.
            signal.set_wakeup_fd(-1)
            for fd in map(int, os.listdir("/proc/self/fd")):
                if fd > 2 and fd != sock.fileno():
                    with suppress(OSError):
                        os.close(fd)
            os.setsid()
            Slot(sock, self._site).serve()
            status = 0
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)
