"""The runner's slots: started on demand, retired when idle, and cleaned up after if they die."""

from __future__ import annotations

import errno
import gc
import os
import signal
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from . import accounts, cgroups, procs, sandbox, scratch, verdict
from .accounts import Account
from .channel import Channel, line
from .events import NEVER, Events
from .lending import Lender
from .logs import Shelf
from .orphans import Roster
from .program import LaunchError
from .protocol import Launch
from .slot import RETRY_S, Site, Slot
from .verdict import Halt, Result
from .workspace import Means

IDLE_S = 10
_SWEEP_GAP_S = 0.02
# A user can freeze their own slot, or start what it may not kill. Past this, root steps in.
_OVERDUE_S = 5


class Handle:
    """One slot, as the runner sees it."""

    def __init__(self, pid: int, channel: Channel) -> None:
        self.pid = pid
        self.account: str | None = None
        """The `account` of the launches that it serves."""
        self.lender: Lender | None = None
        """If it runs as another account than the runner."""
        self.grace_s: float | None = None
        """That of its last launch, if it has a lender and has had one."""
        self.confinement = ExitStack()
        self.cgroup: str | None = None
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
        self._logless: dict[Handle, Callable[[], None]] = {}
        """Those whose launch waits for room for its logs, each with how to try again."""
        self._stopping: dict[Handle, tuple[float, Halt]] = {}
        """Other accounts' slots that were told to stop, each with when it must have."""

    def take(self, launch: Launch) -> Handle:
        """A free slot for it.

        Raises OSError if the system will not give another process, and LaunchError if the launch
        cannot have its account.
        """
        if launch.get("guest") or "sandbox" in launch:
            sandbox.check(launch)
            accounts.refuse_root(launch.get("account"))
        return self._take_as(launch.get("account"))

    def _take_as(self, name: str | None) -> Handle:
        for slot in reversed(self._idle):
            if slot.account == name:
                self._idle.remove(slot)
                return slot
        account = accounts.other(name)
        slot = self._start_as(account) if account else self._fork()
        slot.account, self.slots[slot.pid] = name, slot
        self._events.watch(slot.channel.fd, lambda: self._receive(slot))
        return slot

    def put_back(self, slot: Handle) -> None:
        slot.on_result = None
        if slot.pid in self.slots and not slot.channel.ended:
            slot.idle_since = time.monotonic()
            self._idle.append(slot)

    def run(self, slot: Handle, launch: Launch, captured: dict[str, str], means: Means) -> None:
        order: dict[str, Any] = {"launch": launch, "means": means}
        if slot.lender and not slot.channel.ended:
            try:
                slot.lender.lend(launch, means.append)
            except OSError as error:
                self._lack_logs(slot, error, lambda: self.run(slot, launch, captured, means))
                return
            slot.grace_s = launch["grace_s"]
            if (cgroup := self._site.cgroup) and "mem_mib" in launch:
                name = self._site.identity.prefix(slot.pid) + os.urandom(4).hex()
                order["cgroup"] = slot.cgroup = name
                slot.confinement.enter_context(cgroup.confine(name, launch["mem_mib"], slot.pid))
        if captured is not slot.captured:
            order["captured"] = slot.captured = captured
        self._events.send(slot.channel, line(order))

    def stop(self, slot: Handle, halt: Halt) -> None:
        if slot in self._logless:
            self._logless[slot] = lambda: self._report(slot, verdict.unstarted(*halt[:2]))
            return
        self._events.send(slot.channel, line({"stop": halt}))
        if slot.lender:
            deadline = time.monotonic() + (slot.grace_s or 0) + _OVERDUE_S
            self._stopping.setdefault(slot, (deadline, halt))

    def name_scratch(self) -> str:
        """For a folder that outlasts any one slot."""
        return f"{self._site.identity.prefix()}shared-{os.urandom(4).hex()}"

    def sweep(self, account: str | None, prefix: str, on_result: Callable[[Result], None]) -> None:
        """Have scratch folders removed by a slot, since that may take long."""
        try:
            slot = self._take_as(account)
        except (OSError, LaunchError):
            on_result({})  # They go when the runner has.
            return
        slot.on_result = on_result
        self._events.send(slot.channel, line({"sweep": prefix}))

    def frozen(self, pid: int) -> None:
        """A child of the runner has been stopped. No user may suspend their task's limits so."""
        if pid in self.slots and self.slots[pid].lender:
            procs.send([pid], signal.SIGCONT)

    def reaped(self, pid: int, status: int) -> None:
        """A child of the runner has ended. If it was a slot, its orphans are now the runner's."""
        if slot := self.slots.pop(pid, None):
            self._receive(slot)
            self._hang_up(slot)
            self.problems.pop(pid, None)
            self._logless.pop(slot, None)
            if slot.on_result:
                self._dead.append((slot, os.waitstatus_to_exitcode(status)))
            else:
                self._forget(slot, tidy=status == 0)

    def tend(self, now: float, helper: int | None) -> float:
        """Do what is due, and give the time when more is. `helper` is a child that is no slot."""
        while self._idle and now >= self._idle[0].idle_since + IDLE_S:
            self._hang_up(self._idle[0])
        due = self._tend_accounts(now) if self._logless or self._stopping else NEVER
        if self._dead:
            if orphans := procs.descendants(spare={*self.slots, helper or 0}):
                procs.send(orphans, signal.SIGKILL)
                return now + _SWEEP_GAP_S
            while self._dead:
                self._bury(*self._dead.pop())
            return now
        return min(due, self._idle[0].idle_since + IDLE_S) if self._idle else due

    def _tend_accounts(self, now: float) -> float:
        retries, self._logless = self._logless, {}
        for slot, retry in retries.items():
            self.problems.pop(slot.pid, None)
            retry()
        due = now + RETRY_S if self._logless else NEVER
        for slot, (deadline, _) in self._stopping.items():
            if deadline > now:
                due = min(due, deadline)
            elif slot.pid in self.slots:
                procs.send([slot.pid], signal.SIGKILL)
        return due

    def _lack_logs(self, slot: Handle, error: OSError, retry: Callable[[], None]) -> None:
        problem = f"Cannot write to {self._site.identity.logs}: {error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            self.problems[slot.pid], self._logless[slot] = problem, retry
        else:
            failure = verdict.unstarted("launch_error", problem)
            self._logless[slot] = lambda: self._report(slot, failure)

    def _bury(self, slot: Handle, status: int) -> None:
        self._forget(slot)
        how = f"was killed by signal {-status}" if status < 0 else "ended unexpectedly"
        lost = Halt("lost", f"The process that watched it {how}.")
        self._report(slot, verdict.unstarted(*self._stopping.get(slot, (0, lost))[1][:2]))

    def _forget(self, slot: Handle, tidy: bool = False) -> None:
        if not tidy:
            identity = self._site.identity
            if not slot.lender:
                scratch.sweep(identity.temp, identity.prefix(slot.pid))
            elif slot.grace_s is not None:
                self.sweep(slot.account, identity.prefix(slot.pid), lambda _: None)
            if self._site.cgroup:
                cgroups.sweep(self._site.cgroup.base, identity.prefix(slot.pid))
        if slot.lender:
            slot.lender.socket.close()
        with suppress(OSError):
            os.unlink(Roster.path(self._site.spool, slot.pid))

    def _report(self, slot: Handle, result: Result) -> None:
        on_result = slot.on_result
        if slot.lender:
            slot.lender.take_back()
            slot.confinement.close()
            if slot.cgroup and self._site.cgroup:
                self._site.cgroup.remove(slot.cgroup)
            slot.cgroup = None
            self._stopping.pop(slot, None)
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
            elif "spawned" in message:
                slot.confinement.close()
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

    def _start_as(self, account: Account) -> Handle:
        site = self._site
        with ExitStack() as ours, ExitStack() as theirs:
            pairs = []
            for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
                near, far = socket.socketpair(type=kind)
                pairs.append((ours.enter_context(near), theirs.enter_context(far).fileno()))
            (orders, their_orders), (logs, their_logs) = pairs
            cgroup = site.cgroup.base if site.cgroup else ""
            pid = accounts.start_slot(account, site.spool, cgroup, their_orders, their_logs)
            ours.pop_all()
        slot = Handle(pid, Channel(orders))
        slot.lender = Lender(logs, site.identity.logs, account)
        return slot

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
        return Handle(pid, Channel(ours))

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
            site = self._site
            Slot(sock, site, Roster(site.spool), Shelf(site.identity.logs)).serve()
            status = 0
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)
