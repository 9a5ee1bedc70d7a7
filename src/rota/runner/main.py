"""The runner's process: one thread that joins the server, the journal, the slots and the GPUs."""

from __future__ import annotations

import os
import signal
import socket
import time
from contextlib import suppress

from . import accounts, cgroups, inheritance, layout, machine
from .allocations import Allocations
from .events import NEVER, Events
from .gpus import Gpus
from .journal import Journal
from .layout import Identity
from .link import Link
from .pool import Pool
from .protocol import VERSION, Facts, Order
from .slot import Site
from .verdict import Halt

FIRST_SERVER_S = 30
NEXT_SERVER_S = 3
# Free space is looked at only when something else has woken the runner.
_DISK_GAP_S = 5


class Runner:
    def __init__(self, site: Site, listener: socket.socket) -> None:
        self._site = site
        self._events = Events()
        self._journal = Journal(f"{site.spool}/{layout.JOURNAL}")
        self._pool = Pool(self._events, site)
        self._allocations = Allocations(self._journal, self._pool)
        self._link = Link(listener, self._events, self._journal, self._obey)
        self._gpus = Gpus(self._events, self._gpus_used_since)
        self._environments: dict[str, dict[str, str]] = {}
        self._exit_asked = False
        self._lonely_s: float = FIRST_SERVER_S
        self._exit_at = NEVER
        self._disk_at = 0.0
        self._attributes = machine.attributes()
        self._facts: Facts = {
            "type": "facts",
            "version": VERSION,
            "pid": os.getpid(),
            "cpus": machine.cpus(),
            "mem_mib": machine.mem_mib(),
            "disk_mib": machine.disk_mib(site.identity.temp),
            "gpus": [],
            "attributes": self._attributes,
            "problem": None,
        }

    def run(self) -> None:
        events = self._events
        while True:
            if events.child_ended:
                events.child_ended = False
                self._reap()
            if events.terminated:
                self._allocations.close()
            now = time.monotonic()
            due = min(
                self._pool.tend(now, self._gpus.pid),
                self._allocations.tend(now),
                self._gpus.tend(now, wanted=self._link.server is not None),
            )
            if self._gpus.settled:
                due = min(due, self._link.tell(self._current_facts(now), now))
            if now >= (exit_at := self._exit_time(now)):
                self._gpus.abandon()
                self._journal.close()
                return
            events.wait(min(due, exit_at) - now)

    def _obey(self, order: Order) -> None:
        if order["type"] == "assign":
            self._allocations.assign(order, self._environments)
        elif order["type"] == "committed":
            offset = min(order["offset"], self._journal.durable)
            self._allocations.committed(offset)
            self._journal.trim(offset)
        elif order["type"] == "recall":
            self._allocations.recall(order["allocation"])
        elif order["type"] == "stop":
            outcome = order.get("outcome", "cancelled")
            halt = Halt(outcome, order.get("message"), order.get("within_s"))
            self._allocations.stop(order["allocation"], order["member"], halt)
        elif order["type"] == "environment":
            if order["variables"] is None:
                self._environments.pop(order["id"], None)
            else:
                self._environments[order["id"]] = order["variables"]
        elif order["type"] == "hello":
            self._environments.clear()
            self._exit_asked = False
            self._lonely_s, self._exit_at, self._disk_at = NEXT_SERVER_S, NEVER, 0
        elif order["type"] == "exit":
            self._exit_asked = True

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                if os.WIFSTOPPED(child[1]):
                    self._pool.frozen(child[0])
                else:
                    self._pool.reaped(*child)
                    self._gpus.reaped(*child)

    def _exit_time(self, now: float) -> float:
        # Records that are only in memory would be lost with the runner.
        if self._allocations.held or (self._journal.problem and not self._events.terminated):
            self._exit_at = NEVER
        elif self._exit_asked or self._events.terminated:
            return now
        elif self._link.server:
            self._exit_at = NEVER
        elif self._exit_at == NEVER:
            self._exit_at = now + self._lonely_s
        return self._exit_at

    def _current_facts(self, now: float) -> Facts:
        """The same object for as long as nothing changes."""
        facts, gpus, problem = self._facts, self._gpus, self._allocations.problem
        disk = facts["disk_mib"]
        # What running tasks have written is already counted in their requests.
        if now >= self._disk_at and not self._allocations.held:
            self._disk_at = now + _DISK_GAP_S
            if abs((free := machine.disk_mib(self._site.identity.temp)) - disk) > disk / 50:
                disk = free
        if (problem, disk, gpus.facts) != (facts["problem"], facts["disk_mib"], facts["gpus"]):
            facts = self._facts = facts.copy()
            facts["problem"], facts["disk_mib"], facts["gpus"] = problem, disk, gpus.facts
            facts["attributes"] = {**self._attributes, **gpus.attributes}
        return facts

    def _gpus_used_since(self, moment: float) -> set[str]:
        used = {gpu for gpu, freed in self._allocations.gpus_freed.items() if freed >= moment}
        return used.union(*(allocation.gpus for allocation in self._allocations.held.values()))


def main(spool: str, listener_fd: str) -> None:
    """Run in a spool that `Spool.start` has prepared. Its lock stays open until we exit."""
    # Whoever started the server may have ignored signals, as nohup does, and tasks would too.
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    inheritance.lift_cpu_time_limit()
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            os.set_inheritable(fd, fd <= 2)
    identity = Identity.load(spool)
    assert identity
    if cgroup := cgroups.claim():
        with suppress(OSError), open(f"{spool}/{layout.CGROUP}", "wb") as file:
            file.write(os.fsencode(cgroup.base))
    site = Site(spool, identity, cgroup, accounts.variables())
    runner = Runner(site, socket.socket(fileno=int(listener_fd)))
    runner.run()
    os._exit(0)  # The socket and the lock close together.
