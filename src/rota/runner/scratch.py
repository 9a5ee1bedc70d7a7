"""Scratch folders: private, empty at the start of an attempt, and gone after it."""

from __future__ import annotations

import os
import shutil
import stat
from contextlib import suppress


def temp_dir() -> str:
    named = os.environ.get("TMPDIR", "")
    usable = os.path.isdir(named) and os.access(named, os.W_OK | os.X_OK)
    return os.path.abspath(named) if usable else "/tmp"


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
    """Remove what a dead slot or runner left."""
    with suppress(OSError):
        for name in os.listdir(temp):
            with suppress(OSError):
                if name.startswith(prefix) and os.lstat(f"{temp}/{name}").st_uid == os.geteuid():
                    remove(f"{temp}/{name}")


def _unlock(path: str) -> None:
    with suppress(OSError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                _unlock(f"{path}/{name}")
