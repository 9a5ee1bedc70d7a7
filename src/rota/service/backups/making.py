"""Making a backup, whether or not the home's server runs."""

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

from rota import __version__
from rota.model.backups import BackupView
from rota.model.errors import InputError, Origin, UnavailableError
from rota.model.home import Home
from rota.service.backups import archive
from rota.service.backups.logs import each_log
from rota.store.copies import copy_database, verify
from rota.store.filesystem import on_network, sync

_SCRATCH = ".rota-backup-"
_ABANDONED_AFTER_S = 86400


def back_up(home: Home, path: str, *, logs: bool, replace: bool) -> BackupView:
    """`path` may be a folder. The file appears whole, checked and on disk, or not at all."""
    made = time.time()
    if os.path.isdir(path):
        path = os.path.join(path, time.strftime("rota-%Y%m%d-%H%M%S.tar.gz", time.localtime(made)))
    _check_is_free(path, replace)
    _check_has_a_database(home)
    folder = os.path.dirname(os.path.abspath(path))
    settings = {
        archive.CONFIG: home.config_file,
        archive.CERTIFICATE: f"{home.dir}/{archive.CERTIFICATE}",
        archive.PORT: f"{home.dir}/{archive.PORT}",
    }
    try:
        _remove_abandoned(folder, made)
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as scratch:
            copy, draft = f"{scratch}/{archive.DATABASE}", f"{scratch}/draft"
            copy_database(home.database, copy, on_network(home.dir))
            contents = verify(copy, home.database)
            files = {archive.DATABASE: copy} | settings
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                manifest = archive.Manifest(version=__version__, made=made, logs=logs)
                archive.write(file, manifest, _files(files, home.logs if logs else None))
            sync(draft)
            _check_is_free(path, replace)
            os.replace(draft, path)
        sync(folder)
    except OSError as error:
        theirs = error.filename and _SCRATCH not in str(error.filename)
        raise InputError(
            f"cannot make the backup: {f'{error.filename}: ' if theirs else ''}{error.strerror}.",
            "Its folder must exist, and have room for twice the database.",
            Origin(path),
        ) from None
    parts = {"config": archive.CONFIG, "certificate": archive.CERTIFICATE}
    held = [part for part, name in parts.items() if os.path.exists(settings[name])]
    return BackupView(
        path=os.path.abspath(path),
        made=made,
        size_mib=round(os.path.getsize(path) / 2**20, 3),
        jobs=contents.jobs,
        unfinished=contents.unfinished,
        holds=["database", *held, *["logs"] * logs],
    )


def _remove_abandoned(folder: str, now: float) -> None:
    """A backup that is killed leaves a hidden copy of the database."""
    for path in glob.glob(f"{glob.escape(folder)}/{_SCRATCH}{'?' * 8}"):
        with suppress(OSError):
            found = os.lstat(path)
            if found.st_uid == os.geteuid() and found.st_mtime < now - _ABANDONED_AFTER_S:
                shutil.rmtree(path)


def _check_is_free(path: str, replace: bool) -> None:
    if not os.path.lexists(path):
        return
    if not archive.is_backup(path):
        raise InputError("this exists, and is not a backup.", "Give another name.", Origin(path))
    if not replace:
        mend = "Give another name, or a folder; or replace it with --force."
        raise InputError("there is a backup of this name already.", mend, Origin(path))


def _check_has_a_database(home: Home) -> None:
    try:
        os.close(os.open(home.database, os.O_RDONLY))
    except OSError as error:
        raise UnavailableError(
            f"cannot read {home.database}: {error.strerror}.",
            "Run this on the server's machine and as its account, with ROTA_HOME set to its home.",
        ) from None


def _files(named: dict[str, str], logs: str | None) -> Iterator[tuple[str, str]]:
    yield from named.items()
    for name in each_log(logs) if logs else ():
        yield f"{archive.LOGS}/{name}", f"{logs}/{name}"
