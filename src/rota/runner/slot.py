"""A slot: a small process that runs one task at a time and adopts whatever that task orphans.

Its runner sends `{"launch", "gpus"}`, with `"captured"` when that differs from the last, and
`{"stop": outcome}`. It answers each launch with `{"result"}`, and before that with `{"problem"}`
if it has to wait for room on a disk.
"""

from __future__ import annotations

import os
import pwd
import socket
import time
from collections import deque
from collections.abc import Collection
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from . import verdict
from .cgroups import Delegation
from .channel import Channel, line
from .events import NEVER, Events
from .fingerprints import Notebook
from .inheritance import umask
from .layout import Identity
from .logs import Log, Shelf
from .orphans import Roster
from .program import LaunchError
from .protocol import Launch
from .scratch import Spare
from .verdict import Result
from .watch import Watch, checkpoint_signal
from .workspace import DEFAULT_PATH, NoRoomError, Workspace

RETRY_S = 0.25
_SPARE_S = 0.02


class Site(NamedTuple):
    """What all the slots of a runner have in common."""

    spool: str
    identity: Identity
    cgroup: Delegation | None
    account: dict[str, str]
    """Variables for tasks whose environment lacks them."""


def account_variables() -> dict[str, str]:
    variables = {"PATH": DEFAULT_PATH}
    with suppress(KeyError):  # In a container, a uid may have no account.
        user = pwd.getpwuid(os.geteuid())
        variables.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    return variables


class Slot:
    def __init__(self, sock: socket.socket, site: Site) -> None:
        self._site = site
        self._runner = Channel(sock)
        self._inbox: deque[dict[str, Any]] = deque()
        self._captured = site.account
        self._roster = Roster(site.spool)
        self._spare = Spare(site.identity.temp, site.identity.prefix(os.getpid()))
        self._spare_until = 0.0
        self._notebook = Notebook()
        self._shelf = Shelf(site.identity.logs)
        self._events = Events()
        self._events.watch(self._runner.fd, self._receive)

    def serve(self) -> None:
        self._roster.note([])
        while not (self._runner.ended or self._events.terminated):
            if not self._inbox:
                self._idle()
            elif "launch" in (order := self._inbox.popleft()):
                if "captured" in order:
                    self._captured = {**self._site.account, **order["captured"]}
                result = self._run(order["launch"], order["gpus"])
                with umask(order["launch"].get("umask")):
                    outcome = result["outcome"]
                    self._notebook.end(outcome == "succeeded", outcome == "checkpointed")
                self._spare_until = time.monotonic() + _SPARE_S
                self._tell({"result": result, "last": self._events.terminated})
        self._spare.drop()

    def _idle(self) -> None:
        if time.monotonic() >= self._spare_until:
            self._spare.drop()
        self._events.wait(_SPARE_S if self._spare.path else NEVER)

    def _run(self, launch: Launch, gpus: list[str]) -> Result:
        workspace = Workspace(launch, self._site.identity, self._spare, self._shelf)
        cgroup = self._site.cgroup if "mem_mib" in launch else None
        try:
            try:
                checkpoint_signal(launch)
                if stopped := self._wait_for_room(workspace):
                    return verdict.unstarted(stopped)
                if "fingerprint" in launch:
                    with umask(launch.get("umask")):
                        self._notebook.begin(launch["fingerprint"])
                confined = cgroup.confine(workspace.name, launch["mem_mib"]) if cgroup else None
                with confined or nullcontext(), umask(launch.get("umask")):
                    leader = workspace.spawn(self._captured, gpus)
            except LaunchError as error:
                return verdict.unstarted("launch_error", str(error))
            except ValueError as error:  # A NUL in an argument, or "=" in a variable's name.
                return verdict.unstarted("launch_error", f"Cannot start the command: {error}.")
            watch = Watch(launch, leader, workspace.logs.values(), self._roster)
            self._follow(watch)
            if cgroup and watch.status and not watch.cause and cgroup.hit_limit(workspace.name):
                watch.cause = "out_of_memory"
            result = verdict.judge(launch, watch, workspace.launch_failure(watch.status))
            if result["outcome"] == "succeeded" and (objection := self._notebook.objection()):
                result.update(outcome="missing_output", message=objection)
            if remark := _finish(workspace.logs.values(), failed=bool(watch.status)):
                result["message"] = f"{result.get('message', '')} {remark}".lstrip()
            return result
        finally:
            workspace.close()
            if cgroup:
                cgroup.remove(workspace.name)

    def _follow(self, watch: Watch) -> None:
        events = self._events
        # `spawn` returns when the program is loaded, and a short one may have ended by then.
        while watch.reap():
            if stopped := self._stop_cause():
                watch.end(stopped, at_once=self._runner.ended)
            events.wait(0 if self._inbox else watch.tend())
        if events.terminated and watch.status and not watch.cause:
            watch.cause = "lost"  # A shutdown signals the task and its slot alike.

    def _wait_for_room(self, workspace: Workspace) -> str | None:
        """Gives the outcome if the attempt was stopped first."""
        problem = None
        while not (stopped := self._stop_cause()):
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
        return stopped

    def _stop_cause(self) -> str | None:
        asked: str | None = self._inbox.popleft()["stop"] if self._inbox else None
        return asked or ("lost" if self._runner.ended or self._events.terminated else None)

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
