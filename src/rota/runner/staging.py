"""Running a task where its job's folder is not: inputs come from a cache, and outputs go into it.

An allocation has one stand-in for the folder, so a member finds what earlier ones have made. It
lies as deep as the real one, so that `../data` means what it should.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypedDict, cast

from . import cache, scratch, trees
from .cache import Put, Trim
from .errands import List
from .inheritance import umask
from .program import LaunchError
from .protocol import Launch
from .verdict import Halt, Result

if TYPE_CHECKING:
    from .upstream import Upstream

_OWN_ENDS = ("succeeded", "exit", "signal", "timeout", "out_of_memory", "missing_output")
"""After any other, somebody is waiting for the room or the rerun, and not for half a result."""
_IDLE = "idle"
_ABANDONED_S = 3600
_HINT = "Only its scripts were sent with it, and what its step lists in `inputs`."
_LEFT = "Its step lists no `outputs`, so what it made is not brought home:"
_NAMES_SHOWN = 5


class Stage(TypedDict):
    """Comes with a launch whose relative paths start from the stand-in."""

    name: str
    """Of the allocation's stand-in, and of its pins."""
    root: str | None
    """Holds the cache. With None it is the runner's own, and is filled by calling the server."""
    limit: int
    folder: str
    """The job's, on the server."""
    inputs: dict[str, tuple[str, int]]
    """By path: the digest and size of the list of its entries."""
    outputs: list[str]
    """These go home after a success, and as far as they exist after a failure."""
    always: list[str]
    """These go home, if they exist, however the task ends."""
    error: str | None
    """Why its inputs could not be sent."""
    last: bool
    """Whether nothing needs the stand-in after this member."""


class StoppedError(Exception):
    """The attempt was stopped while its files were on their way."""

    def __init__(self, halt: Halt) -> None:
        self.halt = halt


class Visit:
    """One member's stay. Its `launch` is the one to run, with absolute paths.

    A companion, which has no `outputs`, stays in the same place and takes nothing away.
    """

    def __init__(self, launch: Launch, spool: str, pause: Callable[[float], Halt | None]) -> None:
        """`pause` waits for up to so many seconds, and tells of any stop that has come."""
        self._stage = stage = cast(Stage, launch["stage"])
        self._pause = pause
        self._spool = spool
        self._is_companion = "outputs" not in launch
        self.launch = launch.copy()
        self._root = stage["root"] or f"{spool}/staging"
        self._work = f"{self._root}/work/{stage['name']}"
        self._folder = os.path.normpath(f"{self._work}/files/{stage['folder']}")
        self._upstream: Upstream | None = None
        self._found: set[str] = set()
        self._relocate(cast(dict[str, Any], self.launch))

    def _relocate(self, launch: dict[str, Any]) -> None:
        if "inputs" in launch and launch["dir"] != ".":
            launch["inputs"] = [self._path(name) for name in launch["inputs"]]
        for key in launch.keys() & {"dir", "stdin", "stdout", "stderr", "venv"}:
            launch[key] = self._path(launch[key])
        launch["outputs"] = [self._path(name) for name in launch.get("outputs", ())]
        if box := launch.get("container"):
            image = self._path(box["image"]) if box["image"] in self._stage["inputs"] else None
            launch["container"] = {**box, "image": image or box["image"], "folder": self._folder}

    def _path(self, name: str) -> str:
        return name if os.path.isabs(name) else os.path.normpath(f"{self._folder}/{name}")

    def _wait(self, seconds: float = 0) -> None:
        if halt := self._pause(seconds):
            raise StoppedError(halt)

    def arrive(self) -> Halt | None:
        """Lay out the inputs, unless the attempt is stopped first."""
        stage = self._stage
        if stage["error"] and not self._is_companion:
            raise LaunchError(stage["error"])
        name = "."
        try:
            if stage["root"] is None:
                from . import upstream  # Not every Python has what it imports.

                self._upstream = upstream.Upstream(
                    self._spool, self._root, stage["name"], self._wait
                )
            cache.pin(self._root, stage["name"], [])
            os.makedirs(self._work, 0o700, exist_ok=True)
            scratch.remove(f"{self._work}/{_IDLE}")
            with umask(self.launch.get("umask")):
                os.makedirs(self._folder, exist_ok=True)
                for name, (digest, size) in stage["inputs"].items():
                    self._lay(self._path(name), digest, size)
                if self.launch["dir"].startswith(f"{self._work}/"):
                    os.makedirs(self.launch["dir"], exist_ok=True)
        except OSError as error:
            where = os.uname().nodename
            raise LaunchError(f'Cannot lay out "{name}" on {where}: {error.strerror}.') from None
        except StoppedError as stop:
            return stop.halt
        self._found = self._names()
        return None

    def _lay(self, top: str, digest: str, size: int) -> None:
        if self._upstream:
            self._upstream.download({digest: size})
        with open(cache.blob_path(self._root, digest), "rb") as file:
            entries = trees.load(file.read())
        if self._upstream:
            self._upstream.download({e.content: e.size for e in entries if e.kind == trees.FILE})
        trees.Layer(self._make, str(os.getpid()), replace=False).lay(entries, top)

    def _make(self, digest: str, path: str) -> None:
        """A copy, since a task may change its input, and must not change the cache."""
        self._wait()
        trees.copy(cache.blob_path(self._root, digest), path)

    def leave(self, result: Result) -> None:
        """Put the outputs in the cache, and name them in the result."""
        try:
            if not self._is_companion:
                self._gather(result)
                self._tell_of_leavings(result)
                self._tidy()
        finally:
            if self._upstream:
                self._upstream.close()
        if message := result.get("message"):
            result["message"] = message.replace(f"{self._work}/files", "")
            if result["outcome"] in ("exit", "launch_error") and not self._stage["error"]:
                result["message"] += f" {_HINT}"

    def _tell_of_leavings(self, result: Result) -> None:
        """A step that declares nothing was likely written for a folder that the nodes share."""
        stage = self._stage
        if result["outcome"] == "succeeded" and not stage["outputs"] and "message" not in result:
            declared = {name.partition("/")[0] for name in stage["always"]}
            if made := sorted(self._names() - self._found - declared):
                result["message"] = f"{_LEFT} {', '.join(map(ascii, made[:_NAMES_SHOWN]))}."

    def _names(self) -> set[str]:
        try:
            return {name for name in os.listdir(self._folder) if not name.startswith(".")}
        except OSError:
            return set()

    def _gather(self, result: Result) -> None:
        stage, succeeded = self._stage, result["outcome"] == "succeeded"
        result["staged"] = {}
        outputs = stage["outputs"] if result["outcome"] in _OWN_ENDS else []
        for name in dict.fromkeys([*stage["always"], *outputs]):
            try:
                if os.path.exists(path := self._path(name)):
                    result["staged"][name] = self._collect(path)
            except OSError as error:
                if succeeded:
                    message = f'Cannot keep "{name}" for sending home: {error.strerror}.'
                    result.update(outcome="missing_output", message=message)
            except StoppedError as stop:
                if succeeded:
                    result.update(
                        outcome=stop.halt.outcome, message="Its outputs were not yet home."
                    )
                break

    def _collect(self, top: str) -> tuple[str, int]:
        entries = [
            e._replace(content=_digest(e.path(top), e.content)) if e.kind == trees.FILE else e
            for e in trees.scan(top)
        ]
        files = {e.content: e.path(top) for e in entries if e.kind == trees.FILE}
        listed = trees.dump(entries)
        digest = hashlib.sha256(listed).hexdigest()
        cache.pin(self._root, self._stage["name"], [digest, *files])
        for content, path in files.items():
            if not cache.has(self._root, content):
                self._keep(path, content)
        Put(self._root, digest, 0, listed, last=True).perform()
        if self._upstream:
            self._upstream.upload([digest, *files])
        return digest, len(listed)

    def _keep(self, path: str, digest: str) -> None:
        blob = cache.blob_path(self._root, digest)
        draft = f"{blob}.{os.urandom(4).hex()}"
        try:
            trees.copy(path, draft)
            os.replace(draft, blob)
        finally:
            scratch.remove(draft)

    def _tidy(self) -> None:
        """The server clears what is left in a folder that it can reach. Here, nobody else can."""
        if self._stage["last"]:
            scratch.remove(self._work)
        if not self._upstream:
            return
        with suppress(OSError):
            open(f"{self._work}/{_IDLE}", "wb").close()
        with suppress(OSError):
            os.unlink(f"{self._root}/pins/{self._stage['name']}")
            for name in List(f"{self._root}/work").perform():
                with suppress(OSError):
                    idle_since = os.stat(f"{self._root}/work/{name}/{_IDLE}").st_mtime
                    if time.time() - idle_since > _ABANDONED_S:
                        scratch.remove(f"{self._root}/work/{name}")
            Trim(self._root, self._stage["limit"]).perform()


def _digest(path: str, version: str) -> str:
    return _known_digest(path, version) if trees.is_settled(version) else cache.digest_of(path)


@lru_cache(maxsize=4096)
def _known_digest(path: str, _version: str) -> str:
    """Members that share a folder of outputs would each read all of it."""
    return cache.digest_of(path)
