"""Small pieces of work on files, and the process that does them on a server's behalf.

This file is sent whole to a login node, so it imports nothing of rota's. An errand fails with
`OSError`. Each is safe to repeat, as its answer may be lost, unless it says otherwise.
"""

from __future__ import annotations

import errno
import json
import os
import select
import shutil
import signal
import stat
import struct
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, Generic, TypeVar

T_co = TypeVar("T_co", covariant=True)

CHUNK = 1 << 20
"""How much of a large file travels in one errand."""
HEADER = struct.Struct("!II")
"""A frame starts with the lengths of its JSON and of the bytes that follow that."""
GREETING = b"rota errands ready\n"
KINDS: dict[str, type[Errand[Any]]] = {}


class Errand(Generic[T_co]):
    """A dataclass whose fields, like its result, are JSON or bytes."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        KINDS[cls.__name__] = cls

    def perform(self) -> T_co:
        raise NotImplementedError


@dataclass(frozen=True)
class Resolve(Errand[str]):
    """An absolute path, with `~` and `$NAME` expanded. A relative one starts from `~`."""

    path: str

    def perform(self) -> str:
        expanded = os.path.expanduser(os.path.expandvars(self.path))
        return os.path.normpath(os.path.join(os.path.expanduser("~"), expanded))


@dataclass(frozen=True)
class MakeFolder(Errand[None]):
    """A folder that only this account can enter, with any missing parents.

    One that exists keeps its mode, but is refused if it is another account's.
    """

    path: str
    strict: bool = False
    """For a name that anyone could have taken: also refuse a link, or a wider mode."""

    def perform(self) -> None:
        os.makedirs(self.path, 0o700, exist_ok=True)
        found = os.lstat(self.path)
        is_private = stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077
        if self.strict and not (is_private and found.st_uid == os.geteuid()):
            raise PermissionError(errno.EPERM, "The folder is not private", self.path)
        if os.stat(self.path).st_uid != os.geteuid() != 0:
            raise PermissionError(errno.EPERM, "The folder belongs to another account", self.path)


@dataclass(frozen=True)
class Write(Errand[None]):
    """Replace a file, so that readers see all of it or none."""

    path: str
    data: bytes
    mode: int = 0o600
    exclusive: bool = False
    """Fail with `FileExistsError` in place of replacing."""

    def perform(self) -> None:
        draft = os.path.join(os.path.dirname(self.path), f".draft-{os.urandom(8).hex()}")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                os.fchmod(file.fileno(), self.mode)
                file.write(self.data)
            (os.link if self.exclusive else os.replace)(draft, self.path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)


@dataclass(frozen=True)
class Append(Errand[int]):
    """Add to a file, which is made if need be. Gives its new size."""

    path: str
    data: bytes
    at: int | None = None
    """Where the data belongs. What is already there is not written again. Without this, the
    errand is not safe to repeat."""

    def perform(self) -> int:
        with open(_regular(self.path, os.O_WRONLY | os.O_CREAT), "wb") as file:
            size = file.seek(0, os.SEEK_END)
            if self.at is not None and self.at > size:
                raise OSError(errno.ESPIPE, "The file is shorter than it was", self.path)
            return size + file.write(self.data[0 if self.at is None else size - self.at :])


@dataclass(frozen=True)
class Read(Errand[bytes]):
    path: str
    offset: int = 0
    limit: int = CHUNK

    def perform(self) -> bytes:
        with open(_regular(self.path, os.O_RDONLY), "rb") as file:
            file.seek(min(self.offset, os.fstat(file.fileno()).st_size))  # A huge one is EINVAL.
            return file.read(self.limit)


@dataclass(frozen=True)
class Size(Errand[int]):
    path: str

    def perform(self) -> int:
        return os.stat(self.path).st_size


@dataclass(frozen=True)
class List(Errand[list[str]]):
    """The names in a folder, sorted. A missing folder has none."""

    path: str

    def perform(self) -> list[str]:
        try:
            return sorted(os.listdir(self.path))
        except FileNotFoundError:
            return []


@dataclass(frozen=True)
class Rename(Errand[None]):
    """Not safe to repeat."""

    path: str
    to: str

    def perform(self) -> None:
        os.replace(self.path, self.to)


@dataclass(frozen=True)
class Remove(Errand[None]):
    """A file, or a folder with all that is in it. Links are not followed."""

    path: str

    def perform(self) -> None:
        with suppress(FileNotFoundError):
            if not stat.S_ISDIR(os.lstat(self.path).st_mode):
                os.unlink(self.path)
                return
            try:
                shutil.rmtree(self.path)
            except PermissionError:  # A task has left a folder read-only.
                for folder, inner, _ in os.walk(self.path):
                    for path in (f"{folder}/{name}" for name in inner):
                        if not os.path.islink(path):
                            os.chmod(path, 0o700)
                shutil.rmtree(self.path)


@dataclass(frozen=True)
class Run(Errand[tuple[int, bytes, bytes]]):
    """A command's status and two streams. As in a shell, 127 says that it was not found."""

    argv: Sequence[str]
    stdin: bytes = b""
    env: Mapping[str, str | None] = field(default_factory=dict)
    cwd: str | None = None
    timeout_s: float = 60

    def perform(self) -> tuple[int, bytes, bytes]:
        env = {name: text for name, text in {**os.environ, **self.env}.items() if text is not None}
        pipe = subprocess.PIPE
        try:
            child = subprocess.Popen(
                self.argv,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=env,
                cwd=self.cwd,
                start_new_session=True,
            )
        except OSError as error:
            if error.errno == errno.ENOENT and error.filename != self.cwd:
                return 127, b"", os.fsencode(f"{self.argv[0]}: command not found\n")
            return 126, b"", os.fsencode(f"{error.filename}: {error.strerror}\n")
        with child:
            try:
                out, err = child.communicate(self.stdin, self.timeout_s)
            except BaseException as error:
                with suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)
                if isinstance(error, subprocess.TimeoutExpired):
                    raise OSError(errno.ETIMEDOUT, "Timed out", self.argv[0]) from None
                raise
        return child.returncode, out, err


def _regular(path: str, flags: int) -> int:
    """Open a file without waiting for ever on a pipe of that name."""
    fd = os.open(path, flags | os.O_NONBLOCK, 0o600)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return fd


def attempt(errand: Errand[T_co]) -> T_co | OSError:
    try:
        return errand.perform()
    except OSError as error:
        return error
    except (ValueError, OverflowError, RecursionError) as error:  # Such as a null in a name.
        return OSError(errno.EINVAL, str(error))


def frame(message: object) -> bytes:
    """JSON, followed by the bytes that it refers to."""
    tail = bytearray()

    def refer(data: bytes) -> dict[str, list[int]]:
        tail.extend(data)
        return {"\0": [len(tail) - len(data), len(tail)]}

    text = json.dumps(message, default=refer).encode()
    return HEADER.pack(len(text), len(tail)) + text + tail


def unframe(text: bytes, tail: bytes) -> Any:
    return json.loads(text, object_hook=lambda d: tail[slice(*d["\0"])] if "\0" in d else d)


def serve(requests: IO[bytes], answers: IO[bytes], patience_s: float) -> None:
    """Answer each list of errands until the server hangs up, or is silent for too long.

    A laptop that was closed never hangs up, and nothing may stay behind on a login node.
    """

    def take(count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            ready = select.select([requests], [], [], patience_s)[0]
            if not ready or not (part := os.read(requests.fileno(), min(count - len(data), CHUNK))):
                raise EOFError
            data += part
        return bytes(data)

    with suppress(EOFError, BrokenPipeError):
        answers.write(GREETING)
        while True:
            answers.flush()
            text, tail = HEADER.unpack(take(HEADER.size))
            asked = unframe(take(text), take(tail))
            answers.write(frame([_spell(attempt(KINDS[kind](**parts))) for kind, parts in asked]))


def _spell(result: object) -> list[object]:
    if isinstance(result, OSError):
        name = result.filename if isinstance(result.filename, str) else None
        return [None, [result.errno or errno.EIO, result.strerror or str(result), name]]
    return [result, None]
