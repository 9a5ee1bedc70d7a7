"""A backup's file: a gzipped tar of a manifest and some of a home's files, by their names there."""

import gzip
import io
import os
import re
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterable
from typing import BinaryIO

import msgspec
from msgspec import Struct

from rota.model.errors import InputError, Origin

DATABASE, CONFIG, CERTIFICATE, PORT, LOGS = (
    "rota.db",
    "config.toml",
    "server.pem",
    "run/port",
    "logs",
)
_MANIFEST = "backup.json"
_FORMAT = 1
_MAX_MANIFEST_BYTES = 2**16
_LOG = re.compile(rf"{LOGS}/[0-9]+(/[^/.][^/]*)+")
_BROKEN = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, msgspec.DecodeError)


class Manifest(Struct, kw_only=True):
    format: int = _FORMAT
    version: str
    """Of the rota that made it."""
    made: float
    logs: bool


def write(file: BinaryIO, manifest: Manifest, files: Iterable[tuple[str, str]]) -> None:
    """Each of `files` is a name in the archive and a path. One that has gone is left out."""
    with (
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed,
        tarfile.open(fileobj=packed, mode="w|") as archive,
    ):
        text = msgspec.json.encode(manifest)
        archive.addfile(_entry(_MANIFEST, len(text), manifest.made), io.BytesIO(text))
        for name, path in files:
            try:
                source = _Padded(path)
            except FileNotFoundError:
                continue
            with source:
                found = os.fstat(source.fileno())
                archive.addfile(_entry(name, found.st_size, found.st_mtime), source)


class _Padded(io.FileIO):
    """The log of a running task may be cut after its size has been written down."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size).ljust(size or 0, b"\0")


def _entry(name: str, size: int, time: float) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mtime, entry.mode = size, int(time), 0o600
    return entry


def is_backup(path: str) -> bool:
    try:
        if stat.S_ISREG(os.lstat(path).st_mode):
            with tarfile.open(path, "r|gz") as archive:
                return _manifest(archive) is not None
    except (OSError, *_BROKEN):
        pass
    return False


def unpack(path: str, folder: str) -> Manifest:
    """All of it is read, so that gzip's checksum is checked. Raises InputError."""
    try:
        file = open(path, "rb")  # noqa: SIM115  Only this failure is the path's fault.
    except OSError as error:
        raise InputError(f"cannot read this file: {error.strerror}.", origin=Origin(path)) from None
    manifest = None
    try:
        with file, gzip.GzipFile(fileobj=file) as packed:
            with tarfile.open(fileobj=packed, mode="r|") as archive:
                if manifest := _manifest(archive):
                    _check_format(manifest, path)
                    while entry := archive.next():
                        _extract(archive, entry, folder)
            while manifest and packed.read(2**20):
                pass
    except _BROKEN as error:
        if manifest:
            raise damaged(path, str(error)) from None
    if manifest is None:
        raise InputError("this is not a backup.", "`rota server backup` makes one.", Origin(path))
    if not os.path.exists(f"{folder}/{DATABASE}"):
        raise damaged(path, "it holds no database")
    return manifest


def damaged(path: str, finding: str) -> InputError:
    mend = "Nothing was changed. Try another."
    return InputError(f"this backup is damaged: {finding}.", mend, Origin(path))


def _manifest(archive: tarfile.TarFile) -> Manifest | None:
    entry = archive.next()
    if not (entry and entry.name == _MANIFEST and entry.isfile()):
        return None
    file = archive.extractfile(entry)
    return msgspec.json.decode(file.read(_MAX_MANIFEST_BYTES), type=Manifest) if file else None


def _check_format(manifest: Manifest, path: str) -> None:
    if manifest.format > _FORMAT:
        cause = f"this backup is from a newer rota, {manifest.version}."
        raise InputError(cause, "Upgrade rota.", Origin(path))


def _extract(archive: tarfile.TarFile, entry: tarfile.TarInfo, folder: str) -> None:
    name = entry.name
    known = name in (DATABASE, CONFIG, CERTIFICATE, PORT) or _LOG.fullmatch(name)
    if not (known and entry.isfile() and (source := archive.extractfile(entry))):
        raise tarfile.TarError(f"it holds {name!a}, which no backup does")
    os.makedirs(os.path.dirname(f"{folder}/{name}"), 0o700, exist_ok=True)
    with open(
        os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb"
    ) as to:
        shutil.copyfileobj(source, to)
