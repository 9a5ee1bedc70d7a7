"""A slot: a small process that runs one task at a time and adopts whatever that task orphans.

Its runner sends `{"launch", "means"}`, with `"captured"` when that differs from the last;
`{"stop": Halt}`; and `{"sweep": prefix}`. It answers a launch or a sweep with `{"result"}`, and
before that with `{"problem"}` if it has to wait for room on a disk. A launch that names the
`"cgroup"` in which the runner has put the slot is also answered with `{"spawned"}`.
"""

from __future__ import annotations

import os
import socket
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from . import accounts, apart, scratch, verdict
from .accounts import Account
from .cgroups import Delegation
from .channel import Channel, line
from .events import NEVER, Events
from .fingerprints import Notebook
from .inheritance import umask
from .layout import Identity
from .lending import BorrowedShelf
from .logs import Log, Shelf
from .orphans import Roster
from .program import LaunchError
from .protocol import Launch
from .scratch import Spare
from .staging import Visit
from .terminal import ClientGoneError, Line
from .verdict import Halt, Result
from .watch import Watch, checkpoint_signal
from .workspace import Means, NoRoomError, Workspace

RETRY_S = 0.25
_SPARE_S = 0.02
_CLIENT_GONE = Halt("cancelled", "The terminal that it was for has gone, or is on another machine.")


class Site(NamedTuple):
    """What all the slots of a runner have in common."""

    spool: str
    identity: Identity
    cgroup: Delegation | None
    account: dict[str, str]
    """Variables for tasks whose environment lacks them."""


def main(spool: str, cgroup: str, name: str, uid: str, gid: str) -> None:
    """The program that `accounts.start_slot` starts."""
    os.setsid()
    orders, logs = socket.socket(fileno=accounts.ORDERS_FD), socket.socket(fileno=accounts.LOGS_FD)
    orders.set_inheritable(False)
    logs.set_inheritable(False)
    identity, roster = Identity.load(spool), Roster(spool)
    assert identity
    roster.note([])
    accounts.become(Account(name, int(uid), int(gid)))
    if not os.access(identity.temp, os.W_OK | os.X_OK):
        identity = identity._replace(temp=scratch.COMMON_TEMP)
    site = Site(spool, identity, Delegation(cgroup, "") if cgroup else None, accounts.variables())
    Slot(orders, site, roster, BorrowedShelf(logs, identity.logs)).serve()
    os._exit(0)


class Slot:
    def __init__(self, sock: socket.socket, site: Site, roster: Roster, shelf: Shelf) -> None:
        self._site = site
        self._runner = Channel(sock)
        self._inbox: deque[dict[str, Any]] = deque()
        self._captured = site.account
        self._roster = roster
        self._spare = Spare(site.identity.temp, site.identity.prefix(os.getpid()))
        self._spare_until = 0.0
        self._notebook = Notebook()
        self._shelf = shelf
        self._events = Events()
        self._events.watch(self._runner.fd, self._receive)

    def serve(self) -> None:
        self._roster.note([])
        while not (self._runner.ended or self._events.terminated):
            if not self._inbox:
                self._idle()
            elif "launch" in (order := self._inbox.popleft()):
                self._tell({"result": self._attend(order), "last": self._events.terminated})
            elif "sweep" in order:
                scratch.sweep(self._site.identity.temp, order["sweep"])
                self._tell({"result": {}, "last": self._events.terminated})
        self._spare.drop()

    def _idle(self) -> None:
        if time.monotonic() >= self._spare_until:
            self._spare.drop()
        self._events.wait(_SPARE_S if self._spare.path else NEVER)

    def _attend(self, order: dict[str, Any]) -> Result:
        launch: Launch = order["launch"]
        if "captured" in order:
            self._captured = {**self._site.account, **order["captured"]}
        self._shelf.begin(launch)
        run = partial(self._run, means=Means(*order["means"]), given_group=order.get("cgroup"))
        result = self._visit(launch, run) if "stage" in launch else run(launch)
        self._shelf.end()
        with umask(launch.get("umask")):
            self._notebook.end(result["outcome"] == "succeeded", verdict.saved(launch, result))
        self._spare_until = time.monotonic() + _SPARE_S
        return result

    def _visit(self, launch: Launch, run: Callable[[Launch], Result]) -> Result:
        def pause(seconds: float) -> Halt | None:
            self._events.wait(0 if self._inbox else seconds)
            return self._halt()

        visit = Visit(launch, self._site.spool, pause)
        try:
            halt = visit.arrive()
            result = verdict.unstarted(halt.outcome, halt.message) if halt else run(visit.launch)
        except LaunchError as error:
            result = verdict.unstarted("launch_error", str(error))
        visit.leave(result)
        return result

    def _run(self, launch: Launch, means: Means, given_group: str | None) -> Result:
        site = self._site
        workspace = Workspace(launch, means, site.spool, site.identity, self._spare, self._shelf)
        cgroup = site.cgroup if "mem_mib" in launch else None
        own = None if given_group else cgroup
        try:
            try:
                checkpoint_signal(launch)
                if halt := self._wait_for_room(workspace):
                    return verdict.unstarted(halt.outcome, halt.message)
                with umask(launch.get("umask")):
                    if "fingerprint" in launch:
                        self._notebook.begin(launch["fingerprint"], racing="apart" in launch)
                    with own.confine(workspace.name, launch["mem_mib"]) if own else nullcontext():
                        leader = workspace.spawn(self._captured)
            except LaunchError as error:
                return verdict.unstarted("launch_error", str(error))
            except ValueError as error:  # A NUL in an argument, or "=" in a variable's name.
                return verdict.unstarted("launch_error", f"Cannot start the command: {error}.")
            except ClientGoneError:
                return verdict.unstarted(_CLIENT_GONE.outcome, _CLIENT_GONE.message)
            if given_group:
                self._tell({"spawned": True})
            watch = Watch(launch, leader, workspace.logs.values(), self._roster)
            self._follow(watch, workspace.line)
            group = given_group or workspace.name
            if cgroup and watch.status and not watch.cause and cgroup.hit_limit(group):
                watch.cause = "out_of_memory"
            return self._conclude(workspace, watch)
        finally:
            workspace.close()
            if own:
                own.remove(workspace.name)

    def _conclude(self, workspace: Workspace, watch: Watch) -> Result:
        launch = workspace.launch
        result = verdict.judge(launch, watch, workspace.launch_failure(watch.status))
        if result["outcome"] == "succeeded" and (objection := self._notebook.objection()):
            result.update(outcome="missing_output", message=objection)
        if workspace.stand_in:
            with umask(launch.get("umask")):
                result.update(self._finish_race(workspace.stand_in, result["outcome"]))
            if "message" in result:
                result["message"] = result["message"].replace(workspace.stand_in.root, "")
        return verdict.remark(result, _finish(workspace.logs.values(), failed=bool(watch.status)))

    def _finish_race(self, stand_in: apart.StandIn, outcome: str) -> Result:
        """Gives what that changes about the result."""
        if outcome != "succeeded":
            if outcome != "cancelled":
                stand_in.leave_streams()
            return {}
        try:
            with stand_in.deliver() as delivery:
                if not stand_in.claim():
                    return verdict.unstarted("cancelled", "Another copy of it finished first.")
                self._notebook.mark()
                delivery.place()
        except OSError as error:
            return verdict.unstarted("missing_output", apart.undelivered(error))
        except LaunchError as error:
            return verdict.unstarted("missing_output", str(error))
        return {}

    def _follow(self, watch: Watch, terminal: Line | None) -> None:
        events = self._events

        def hang_up() -> None:
            assert terminal
            events.forget(terminal.socket.fileno())
            self._inbox.append({"stop": _CLIENT_GONE})

        if terminal:
            events.watch(terminal.socket.fileno(), hang_up)
        # `spawn` returns when the program is loaded, and a short one may have ended by then.
        while watch.reap():
            if halt := self._halt():
                watch.end(*halt)
            events.wait(0 if self._inbox else watch.tend())
        if terminal:
            events.forget(terminal.socket.fileno())
        if events.terminated and watch.status and not watch.cause:
            watch.cause = "lost"  # A shutdown signals the task and its slot alike.

    def _wait_for_room(self, workspace: Workspace) -> Halt | None:
        """Unless the attempt is stopped first."""
        problem = None
        while not (halt := self._halt()):
            try:
                workspace.make_room()
                break
            except NoRoomError as error:
                if problem != str(error):
                    problem = str(error)
                    self._tell({"problem": problem})
                self._events.wait(RETRY_S)
        if problem:
            self._tell({"problem": None})
        return halt

    def _halt(self) -> Halt | None:
        if self._inbox:
            return Halt(*self._inbox.popleft()["stop"])
        if self._runner.ended:
            return Halt("lost", within_s=0)
        return Halt("lost") if self._events.terminated else None

    def _tell(self, message: dict[str, Any]) -> None:
        self._events.send(self._runner, line(message))

    def _receive(self) -> None:
        if self._runner.unsent:
            self._events.send(self._runner)
        self._inbox += self._runner.receive()
        if self._runner.ended:
            self._events.forget(self._runner.fd)


def _finish(logs: Collection[Log], failed: bool) -> str | None:
    """Gives what the task's owner should know about its output."""
    was_full = failed and not all(log.has_room() for log in logs)
    for log in logs:
        log.finish()
    if was_full:
        return "The disk that holds its output is full."
    if any(log.lacked_room for log in logs):
        return "Its output was cut, since the disk that holds it is nearly full."
    if any(log.was_cut for log in logs):
        return "Its output was cut, since it passed the output_limit setting."
    return None
