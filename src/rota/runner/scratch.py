"""Scratch folders: private, empty at the start of an attempt, and gone after it."""

from __future__ import annotations

import os
import shutil
import stat
from contextlib import suppress

COMMON_TEMP = "/tmp"
"""For an account that cannot write to the runner's own folder for temporary files."""
_NO_GROUP = 65534
_PATIENCE_S = 60


def temp_dir() -> str:
    named = os.environ.get("TMPDIR", "")
    usable = os.path.isdir(named) and os.access(named, os.W_OK | os.X_OK)
    return os.path.abspath(named) if usable else COMMON_TEMP


class Spare:
    """A slot's last folder, if it was left untouched. Renaming it is cheaper than a new one."""

    def __init__(self, temp: str, prefix: str) -> None:
        self._stem = f"{temp}/{prefix}"
        self.path: str | None = None

    def fresh_path(self) -> str:
        """Where the next folder is, or will be."""
        return self.path or self._stem + os.urandom(4).hex()

    def create(self, path: str) -> None:
        if path != self.path:
            os.mkdir(path, 0o700)
        self.path = None

    def give_back(self, path: str) -> None:
        with suppress(OSError):
            if os.lstat(path).st_mode == stat.S_IFDIR | 0o700 and not os.listdir(path):
                os.rename(path, renamed := self.fresh_path())
                self.path = renamed
                return
        remove(path)

    def drop(self) -> None:
        if self.path:
            remove(self.path)
            self.path = None


def share(path: str) -> None:
    """Make the folder that several slots of an account use, unless one of them has."""
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        found = os.lstat(path)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
            raise


def remove(path: str) -> None:
    """Remove a file or a tree, read-only parts included. Links are never followed."""
    try:
        os.rmdir(path)
    except FileNotFoundError:
        pass
    except NotADirectoryError:
        with suppress(OSError):
            os.unlink(path)
    except OSError:
        with suppress(RecursionError):
            shutil.rmtree(path, ignore_errors=True)
            if os.path.lexists(path):
                _unlock(path)
                shutil.rmtree(path, ignore_errors=True)


def sweep(temp: str, prefix: str) -> None:
    """Remove what a dead slot or runner left, or what several slots shared."""
    own = os.geteuid()
    for folder in {temp, COMMON_TEMP} if own == 0 else {temp}:
        with suppress(OSError):
            for path in [f"{folder}/{x}" for x in os.listdir(folder) if x.startswith(prefix)]:
                with suppress(OSError):
                    if (owner := os.lstat(path).st_uid) == own:
                        remove(path)
                    elif own == 0:
                        remove_as(owner, path)


def remove_as(owner: int, path: str) -> None:
    """Root must not walk a tree that a user can change under it."""
    import subprocess

    other = owner != os.geteuid()
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(
            [
                "/bin/sh",
                "-c",
                '[ -L "$1" ] || chmod -R u+rwX -- "$1"; rm -rf -- "$1"',
                "rota",
                path,
            ],
            user=owner if other else None,
            group=_NO_GROUP if other else None,
            extra_groups=[] if other else None,
            env={"PATH": "/usr/bin:/bin"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=False,
            timeout=_PATIENCE_S,
        )


def _unlock(path: str) -> None:
    with suppress(OSError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                _unlock(f"{path}/{name}")
