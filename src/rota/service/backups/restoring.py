"""Putting a backup in the place of a home's state, which is kept."""

import filecmp
import os
import shutil
import tempfile
import time
from contextlib import ExitStack, closing, suppress

from msgspec import DecodeError, json

from rota.model.backups import RestoreView
from rota.model.commit import Counters
from rota.model.errors import InputError, Origin, UnavailableError
from rota.model.home import Home
from rota.service.assembly import lock_home
from rota.service.backups import archive
from rota.service.backups.logs import each_log, of_unknown_attempts
from rota.service.backups.runners import dismiss_callers, end_runners, last_allocation
from rota.service.lock import AlreadyRunningError, HomeLock
from rota.service.logs import logged_jobs
from rota.store import copies
from rota.store.connections import SUFFIXES
from rota.store.copies import Contents, Issued
from rota.store.damage import DamagedError
from rota.store.filesystem import on_network, sync
from rota.store.store import Store

_SKIPPED = Counters(job=10_000, allocation=10_000_000, pilot=10_000)
"""Where nothing tells which ids were given out after the backup, this many are taken to be."""


def restore(home: Home, path: str, *, stop_tasks: bool) -> RestoreView:
    """Nothing is changed until all of the backup has been read and found whole."""
    with ExitStack() as stack:
        stack.callback(_lock(home).release)
        try:
            staged = f"{home.dir}/restoring"
            shutil.rmtree(staged, ignore_errors=True)
            os.makedirs(f"{staged}/{archive.LOGS}", 0o700)
            os.chmod(staged, 0o700)
            stack.callback(shutil.rmtree, staged, ignore_errors=True)
            manifest = archive.unpack(path, staged)
            contents = _verify(f"{staged}/{archive.DATABASE}", path)
            end_runners(home, stop_tasks=stop_tasks)
            return _install(home, staged, manifest, contents)
        except OSError as error:
            raise UnavailableError(
                f"cannot restore into {home.dir}: {error.strerror}.",
                "Mend that, and restore again. Nothing has been deleted.",
            ) from None


def _lock(home: Home) -> HomeLock:
    try:
        return lock_home(home)
    except AlreadyRunningError:
        raise InputError(
            "the server is running.", "Nothing was changed. First: rota server stop"
        ) from None


def _verify(copy: str, path: str) -> Contents:
    try:
        return copies.verify(copy, "in it")
    except DamagedError as error:
        raise archive.damaged(path, error.finding) from None
    except UnavailableError as error:
        raise InputError(error.cause, "Nothing was changed.", Origin(path)) from None


def _install(
    home: Home, staged: str, manifest: archive.Manifest, contents: Contents
) -> RestoreView:
    copy, remote = f"{staged}/{archive.DATABASE}", on_network(home.dir)
    then, since = copies.issued_by(copy, remote), copies.issued_by(home.database, remote)
    assert then
    is_another = bool(since and then.identity and since.identity != then.identity)
    counters = _counters(home, then, since, is_sure=bool(since) and not is_another)
    jobs = copies.adopt(copy, remote, counters)

    _keep_servers_out(home, staged, counters)
    kept = tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=home.dir)
    aside = f"{kept}/{archive.LOGS}"
    for job in set(logged_jobs(home.logs)) - (set() if is_another else jobs):
        _move(f"{home.logs}/{job}", f"{aside}/{job}")
    _fill_in_logs(f"{staged}/{archive.LOGS}", home.logs, jobs)
    with closing(Store(copy, remote)) as store:
        if os.path.exists(home.database):  # Otherwise the server may only be moving house.
            dismiss_callers(store, since.receipts if since else {})
        for name in of_unknown_attempts(home.logs, store, manifest.made):
            _move(f"{home.logs}/{name}", f"{aside}/{name}")
    sync(copy)
    for name in (archive.CERTIFICATE, archive.PORT):
        if os.path.exists(f"{staged}/{name}"):
            _move(f"{home.dir}/{name}", f"{kept}/{name}")
            _move(f"{staged}/{name}", f"{home.dir}/{name}")
    other_config = _install_config(f"{staged}/{archive.CONFIG}", home.config_file, kept)
    _swap_database(home, copy, f"{kept}/{archive.DATABASE}")
    os.unlink(home.half_restored)
    with suppress(OSError):
        os.rmdir(kept)
    return RestoreView(
        home=home.dir,
        made=manifest.made,
        jobs=contents.jobs,
        unfinished=contents.unfinished,
        logs=manifest.logs,
        next_job=counters.job + 1,
        replaced=kept if os.path.exists(kept) else None,
        other_config=other_config,
    )


def _counters(home: Home, then: Issued, since: Issued | None, is_sure: bool) -> Counters:
    """Engines, peers and users' scripts may remember any id that was given out."""
    seen = Counters(max(logged_jobs(home.logs), default=0), last_allocation(home))
    known = map(max, then.counters, since.counters if since else seen, seen, _noted(home))
    return Counters(
        *(last + (0 if is_sure else more) for last, more in zip(known, _SKIPPED, strict=True))
    )


def _keep_servers_out(home: Home, staged: str, counters: Counters) -> None:
    """From here to the end the database may lack its WAL or its logs, and forget some ids."""
    with open(draft := f"{staged}/counters", "wb") as file:
        file.write(json.encode(counters))
    sync(draft)
    os.replace(draft, home.half_restored)
    sync(home.dir)


def _noted(home: Home) -> Counters:
    """By a restore that was interrupted."""
    with suppress(FileNotFoundError, DecodeError), open(home.half_restored, "rb") as file:
        return json.decode(file.read(), type=Counters)
    return Counters(0, 0)


def _fill_in_logs(staged: str, logs: str, jobs: set[int]) -> None:
    """One that is there stays, since it may have grown."""
    for name in each_log(staged):
        if int(name.partition("/")[0]) in jobs and not os.path.exists(f"{logs}/{name}"):
            _move(f"{staged}/{name}", f"{logs}/{name}")


def _install_config(backed_up: str, path: str, kept: str) -> str | None:
    """One that is there stays, as the later. Gives where the backup's is, if it differs."""
    if not os.path.exists(backed_up):
        return None
    if not os.path.lexists(path):
        _move(backed_up, path)
    elif not (os.path.exists(path) and filecmp.cmp(backed_up, path, shallow=False)):
        return shutil.move(backed_up, f"{kept}/config-of-the-backup.toml")
    return None


def _swap_database(home: Home, copy: str, kept: str) -> None:
    """At no moment is there none, which a server would take for a new home."""
    if os.path.exists(home.database):
        try:
            os.link(home.database, kept)
        except OSError:
            shutil.copy(home.database, kept)
    for suffix in filter(None, SUFFIXES):
        _move(home.database + suffix, kept + suffix)
    sync(os.path.dirname(kept))
    sync(home.dir)
    os.replace(copy, home.database)
    sync(home.dir)


def _move(path: str, to: str) -> None:
    if os.path.lexists(path):
        os.makedirs(os.path.dirname(to), 0o700, exist_ok=True)
        shutil.move(path, to)
