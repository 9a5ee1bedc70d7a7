"""One of several copies of a task that race: each in a folder of its own, until one has won."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

from . import fingerprints, scratch, stamps
from .program import LaunchError
from .protocol import Launch

CLAIMS = ".rota/claims"
_FORGOTTEN_S = 30 * 86400
_STREAMS = ("stdout", "stderr")


class StandIn:
    """Mirrors absolute paths below a root, so that `../data` means the same there."""

    def __init__(self, launch: Launch, root: str) -> None:
        self.root = root
        self._rules = rules = launch["apart"]
        self._claim = os.path.join(rules["folder"], CLAIMS, rules["claim"])
        self._links: list[str] = []
        self._dir = launch["dir"]
        self._outputs = [os.path.normpath(path) for path in launch.get("outputs", ())]
        self._streams: list[str] = []
        self.launch = launch.copy()
        """With the paths that it writes to moved below the root."""
        self.launch["dir"] = self._mirror(launch["dir"])
        self.launch["outputs"] = [self._mirror(path) for path in self._outputs]
        for stream in _STREAMS:
            path = launch.get(stream)
            if isinstance(path, str) and (os.path.isfile(path) or not os.path.exists(path)):
                self._streams.append(os.path.normpath(path))
                self.launch[stream] = self._mirror(path)  # type: ignore[literal-required]

    def build(self) -> None:
        if not os.path.isdir(self._dir):
            raise LaunchError(f'No such directory: "{self._dir}".')
        written = {*self._outputs, *self._streams}
        above = {parent for path in written for parent in stamps.parents(path)}
        above.update(stamps.parents(f"{os.path.normpath(self._dir)}/x"))
        folder = self._rules["folder"]
        try:
            os.mkdir(self.root, 0o700)
            os.makedirs(self.launch["dir"], exist_ok=True)
            # Sorted, so that a folder is linked before anything in it is looked for.
            for path in sorted(os.path.join(folder, name) for name in self._rules["shown"]):
                self._show(os.path.normpath(path), written, above)
        except OSError as error:
            raise LaunchError(f"Cannot prepare its folder in scratch: {_why(error)}.") from None

    def deliver(self) -> Delivery:
        """Bring the outputs next to their places, which may take long, before the claim."""
        for link in self._links:
            with suppress(OSError):
                if os.path.islink(link):
                    os.unlink(link)
        return Delivery(self.root, [*self._outputs, *self._streams])

    def claim(self) -> bool:
        """Whether this copy is the first. Making a folder is atomic on every file system."""
        group = os.path.dirname(self._claim)
        if not os.path.isdir(group):
            fingerprints.create(os.path.dirname(group))
            _forget_old(os.path.dirname(group))
            os.makedirs(group, exist_ok=True)
        try:
            os.mkdir(self._claim)
        except FileExistsError:
            return False
        return True

    def leave_streams(self) -> None:
        """What a failed copy printed is wanted, unless another has won."""
        if self._streams and not os.path.exists(self._claim):
            with suppress(OSError), Delivery(self.root, self._streams) as delivery:
                delivery.place()

    def _mirror(self, path: str) -> str:
        return self.root + os.path.normpath(path)

    def _show(self, path: str, written: Collection[str], above: Collection[str]) -> None:
        """No link may lead to a place where the task writes."""
        mirror = self._mirror(path)
        if path in written or not os.path.exists(path):
            return
        if path in above:
            os.makedirs(mirror, exist_ok=True)
            for name in os.listdir(path):
                self._show(os.path.join(path, name), written, above)
        elif not os.path.lexists(mirror):
            os.makedirs(os.path.dirname(mirror), exist_ok=True)
            os.symlink(path, mirror)
            self._links.append(mirror)


class Delivery:
    """Outputs under passing names beside their own. What is not placed is removed at the end."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._root = root
        wanted = set(paths)
        self._paths = sorted(path for path in wanted if wanted.isdisjoint(stamps.parents(path)))
        self._waiting: dict[str, str] = {}

    def __enter__(self) -> Delivery:
        try:
            for path in self._paths:
                if os.path.lexists(self._root + path):
                    # Within a folder that exists, since the one above may not be the user's.
                    folder = path if os.path.isdir(path) else os.path.dirname(path)
                    os.makedirs(folder, exist_ok=True)
                    self._waiting[path] = f"{folder}/.rota-{os.urandom(8).hex()}"
                    shutil.move(self._root + path, self._waiting[path])
        except OSError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for waiting in self._waiting.values():
            scratch.remove(waiting)

    def place(self) -> None:
        for path, waiting in self._waiting.items():
            _merge(waiting, path)


def _merge(source: str, target: str) -> None:
    """As if the task had written there: other files in a folder stay."""
    if os.path.isdir(target) and os.path.isdir(source) and not os.path.islink(source):
        for name in os.listdir(source):
            _merge(f"{source}/{name}", f"{target}/{name}")
    else:
        os.replace(source, target)


def _forget_old(claims: str) -> None:
    with suppress(OSError), os.scandir(claims) as groups:
        for group in groups:
            if group.is_dir() and time.time() - group.stat().st_mtime > _FORGOTTEN_S:
                scratch.remove(group.path)


def _why(error: OSError) -> str:
    return f"{error.strerror or error}" + (f' ("{error.filename}")' if error.filename else "")


def undelivered(error: OSError) -> str:
    return f"Its outputs could not be moved into place: {_why(error)}."
