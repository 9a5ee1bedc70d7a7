"""The runners that a stopped server has left behind, whose work a backup does not know."""

import os
import signal
import time
from collections.abc import Mapping

from msgspec.structs import replace

from rota.model.commit import Commit
from rota.model.errors import InputError
from rota.model.home import Home
from rota.model.mailbox import Farewell
from rota.runner import procs
from rota.runner.spool import Spool
from rota.store.store import Store

_IDLE_EXIT_S = 4
"""With no work and no server, a runner has gone by then."""


def end_runners(home: Home, *, stop_tasks: bool) -> None:
    """Return once no process of theirs is left. Otherwise a task could run beside its own rerun."""
    spools, give_up = _spools(home), time.monotonic() + _IDLE_EXIT_S
    if stop_tasks:
        for spool in filter(Spool.alive, spools):
            procs.send(_runner_pids(spool), signal.SIGTERM)
    while any(map(Spool.alive, spools)):
        if not stop_tasks and time.monotonic() > give_up:
            raise InputError(
                "tasks are still running on this machine, and the backup may not know of them.",
                "Nothing was changed. Wait for them to end, or add --stop-tasks.",
            )
        time.sleep(0.02)
    for spool in spools:
        spool.end_orphans()


def dismiss_callers(store: Store, receipts: Mapping[str, int]) -> None:
    """A machine that calls forgets what it has a receipt for, so it cannot go back to a backup.

    The next server closes its mailbox, at which it ends its tasks and joins anew.
    """
    farewell = Farewell("broken", "The server was restored from a backup.")
    ahead = [
        replace(one, farewell=one.farewell or farewell)
        for provider in store.providers_with_mailboxes()
        for one in store.mailboxes(provider)
        if one.folder is None and receipts.get(one.name) != one.offset
    ]
    store.commit(Commit(mailboxes=ahead))


def last_allocation(home: Home) -> int:
    """The highest that any journal speaks of."""
    records = (record for spool in _spools(home) for record in spool.read(0)[0])
    numbers = (record.get("allocation") for record in records)
    return max((number for number in numbers if isinstance(number, int)), default=0)


def _spools(home: Home) -> list[Spool]:
    return [Spool(entry.path) for entry in os.scandir(home.runners) if entry.is_dir()]


def _runner_pids(spool: Spool) -> list[int]:
    """Its slots are forks with the same arguments. The home may go by another path there."""
    name = os.fsencode(f"/{os.path.basename(spool.dir)}")
    family = {}
    for one in procs.everyone():
        words = procs.read(f"/proc/{one.pid}/cmdline").split(b"\0")
        if b"rota-runner" in words and any(
            _is(spool, word) for word in words if word.endswith(name)
        ):
            family[one.pid] = one.parent
    return [pid for pid, parent in family.items() if parent not in family]


def _is(spool: Spool, path: bytes) -> bool:
    return os.path.realpath(os.fsdecode(path)) == os.path.realpath(spool.dir)
