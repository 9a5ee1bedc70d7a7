"""What runs around a row of members: setup, then sidecars beside them, then cleanup.

Each has a slot of its own, so it has its own processes, limits and logs.
"""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from functools import partial
from typing import cast

from . import verdict
from .events import NEVER
from .journal import Journal
from .pool import Handle, Pool
from .program import LaunchError
from .protocol import Companion, Launch, Text, companion_log
from .slot import RETRY_S
from .verdict import Halt, Result
from .workspace import Means

SETUP, CLEANUP = "setup", "cleanup"
CLEANUP_S = 3600
"""The cleanup's time limit, if its task has none or is cancelled."""
_LEAST_CLEANUP_S = 5
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30
_SOFTWARE = ("environment", "conda", "venv", "modules", "container")
_SHARED = ("companions", "dir", "account", "guest", "sandbox", "umask", *_SOFTWARE)
_LIMITS = ("cpus", "grace_s", "time_s", "mem_mib", "output_limit_mib")
_REPORTED = ("outcome", "exit_code", "signal", "message")
_DONE_WITH = Halt("cancelled", "It was stopped, since its tasks have ended.")


def row(members: Sequence[Launch], first: int) -> tuple[int, Launch]:
    """Where the members that share the first one's companions stop, and how to run those."""
    launch, given = members[first], members[first]["companions"]
    commands = [given["setup"], given["cleanup"], *given["sidecars"].values()]
    named = set(re.findall(r"\w+", " ".join(_spell(word) for argv in commands for word in argv)))
    env, stop = dict(launch["env"]), first + 1
    for other in members[stop:] if "ROTA_INPUTS" not in named else ():
        common = {name: value for name, value in env.items() if other["env"].get(name) == value}
        differing = (env.keys() | other["env"].keys()) - common.keys()
        if differing & named or any(other.get(key) != launch.get(key) for key in _SHARED):
            break
        env, stop = common, stop + 1
    kept = {*_SHARED, *_LIMITS, "stage", *["inputs"] * (stop == first + 1)}
    return stop, cast(Launch, {**{k: v for k, v in launch.items() if k in kept}, "env": env})


def _spell(word: Text) -> str:
    return word if isinstance(word, str) else " ".join(word)


class Companions:
    """Slots' results only change its state. All else happens in `tend`."""

    def __init__(
        self,
        allocation: int,
        launch: Launch,
        captured: dict[str, str],
        means: Means,
        pool: Pool,
        journal: Journal,
    ) -> None:
        self.scratch = pool.name_scratch()
        self.failure: Result | None = None
        """How a member ends that was waiting for a setup which failed."""
        self.remark: str | None = None
        """For the last member's message."""
        self.done = False
        self._allocation = allocation
        self._launch = launch
        self._given = launch["companions"]
        self._means = means._replace(scratch=self.scratch, append=True)
        self._captured = captured
        self._pool = pool
        self._journal = journal
        self._running: dict[str, tuple[Handle, float]] = {}
        self._due = dict.fromkeys([SETUP] if self._given["setup"] else self._given["sidecars"], 0.0)
        self._pauses: dict[str, float] = {}
        self._ending = self._began = self._hurried = self._removing = False
        self._cleanup_owed = bool(self._given["cleanup"])
        self._deadline = NEVER
        self.ready = not self._due
        """Whether members may start."""

    def finish(self) -> None:
        """No member is running, and no more will. `done` follows."""
        if not self._ending:
            self._ending, self._due = True, {}
            self._cleanup_owed &= self._began or self.ready
            for name, (slot, _) in self._running.items():
                self._pool.stop(slot, Halt("cancelled") if name == SETUP else _DONE_WITH)

    def hurry(self, halt: Halt) -> None:
        """If others are waiting for the room, the cleanup gets only the task's grace.

        A guest has one grace for all that it runs, whatever it is stopped for.
        """
        self._hurried |= halt.outcome != "cancelled"
        within_s = self._launch["grace_s"] + (0 if self._launch.get("guest") else CLEANUP_S)
        if halt.within_s is not None:
            within_s = min(within_s, halt.within_s)
        self._deadline = min(self._deadline, time.monotonic() + within_s)

    def tend(self, now: float) -> float:
        """Do what is due, and give the time when more is."""
        if self._hurried and CLEANUP in self._running:
            allowed_s = max(self._launch["grace_s"], _LEAST_CLEANUP_S)
            self._deadline, self._hurried = min(self._deadline, now + allowed_s), False
        if now >= self._deadline:
            self._deadline, self._cleanup_owed, self._due = NEVER, False, {}
            for slot, _ in self._running.values():
                self._pool.stop(slot, Halt("preempted", "Its time to end ran out.", 0))
        if self._ending and not (self._running or self._due):
            if self._cleanup_owed:
                self._cleanup_owed, self._due = False, {CLEANUP: now}
            elif not self._removing:
                self._removing = True
                self._pool.sweep(self._launch.get("account"), self.scratch, self._removed)
        for name, due in list(self._due.items()):
            if due <= now:
                self._start(name, now)
        self.ready |= not (self._due or self._ending or self.failure or SETUP in self._running)
        return min([self._deadline, *self._due.values(), now if self._unsettled else NEVER])

    @property
    def _unsettled(self) -> bool:
        idle = self._ending and not (self._running or self._due or self._removing)
        return idle or (self._hurried and CLEANUP in self._running)

    def _removed(self, _: Result) -> None:
        self.done = True

    def _start(self, name: str, now: float) -> None:
        launch, given = self._launch.copy(), self._given
        commands = {**given["sidecars"], SETUP: given["setup"], CLEANUP: given["cleanup"]}
        launch["argv"] = commands[name]
        launch.pop("wrapper", None)
        launch["log"] = companion_log(given["logs"], self._allocation, name)
        if name == CLEANUP:
            launch.setdefault("time_s", CLEANUP_S)
        elif name != SETUP:
            launch.pop("time_s", None)
        del self._due[name]
        try:
            slot = self._pool.take(launch)
        except LaunchError as error:
            self._ended(name, verdict.unstarted("launch_error", str(error)))
            return
        except OSError:
            self._due[name] = now + RETRY_S
            return
        self._began = True
        self._running[name] = slot, now
        self._record(name, {})
        slot.on_result = partial(self._ended, name)
        self._pool.run(slot, launch, self._captured, self._means)

    def _ended(self, name: str, result: Result) -> None:
        now = time.monotonic()
        ran_s = now - self._running.pop(name, (None, now))[1]
        said = {key: result[key] for key in _REPORTED if key in result}
        if name not in (SETUP, CLEANUP):
            if not self._ending:
                last = 0 if ran_s > 2 * _LONGEST_PAUSE_S else self._pauses.get(name, 0)
                pause = min(max(2 * last, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
                self._pauses[name] = said["restart_in_s"] = pause
                self._due[name] = now + pause
        elif result["outcome"] == "succeeded":
            if name == SETUP and not self._ending:
                self._due = dict.fromkeys(self._given["sidecars"], now)
        elif name == CLEANUP:
            self.remark = self._blame(name, result)
        else:
            outcome = "lost" if result["outcome"] == "lost" else "launch_error"
            self.failure = verdict.unstarted(outcome, self._blame(name, result))
        self._record(name, said)

    def _blame(self, name: str, result: Result) -> str:
        cause = result["message"]
        see = f"See `rota logs --stderr a{self._allocation}/{name}`."
        return f"Its {name} failed: {cause[:1].lower()}{cause[1:]} {see}"

    def _record(self, name: str, said: Result) -> None:
        log = companion_log(self._given["logs"], self._allocation, name)
        record = {"type": "companion", "allocation": self._allocation, "name": name, "log": log}
        self._journal.append(cast(Companion, {**record, "time": time.time(), **said}))
