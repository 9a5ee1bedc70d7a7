"""Slots that run as another account, under a runner that is root.

Such a slot is a new program rather than a fork, so its memory holds nothing of other users'. It
opens what it needs of the spool, and then gives root up for good before it reads any order.
"""

from __future__ import annotations

import ctypes
import os
import pwd
import sys
from contextlib import suppress
from typing import NamedTuple

from .program import DEFAULT_PATH, LaunchError

ORDERS_FD, LOGS_FD = 3, 4
_PR_SET_DUMPABLE = 4
_BOOT = """\
import os, sys
folder, package = os.path.split(sys.argv[2])
sys.path.append(folder)
__import__(package + ".slot").slot.main(*sys.argv[3:])
"""


class Account(NamedTuple):
    name: str
    uid: int
    gid: int


def _named(name: str) -> Account:
    try:
        user = pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise LaunchError(f'This machine has no account "{name}".') from None
    return Account(user.pw_name, user.pw_uid, user.pw_gid)


def other(name: str | None) -> Account | None:
    """The account to take on, unless it is this process's own."""
    if name is None or (account := _named(name)).uid == os.geteuid():
        return None
    if os.geteuid() != 0:
        raise LaunchError(f'Its runner is not root, so it cannot run as "{name}".')
    return account


def refuse_root(name: str | None) -> None:
    if (os.geteuid() if name is None else _named(name).uid) == 0:
        raise LaunchError("A guest's task never runs as root. Name another account for guests.")


def variables() -> dict[str, str]:
    """For tasks whose environment lacks them."""
    found = {"PATH": DEFAULT_PATH}
    with suppress(KeyError):  # In a container, a uid may have no account.
        user = pwd.getpwuid(os.geteuid())
        found.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    return found


def start_slot(account: Account, spool: str, cgroup: str, orders: int, logs: int) -> int:
    package = os.path.dirname(os.path.abspath(__file__))
    arguments = ["rota-slot", package, spool, cgroup, *map(str, account)]
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT, *arguments],
        {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, orders, spare := max(orders, logs, LOGS_FD) + 1),
            (os.POSIX_SPAWN_DUP2, logs, spare + 1),
            (os.POSIX_SPAWN_DUP2, spare, ORDERS_FD),
            (os.POSIX_SPAWN_DUP2, spare + 1, LOGS_FD),
            (os.POSIX_SPAWN_CLOSE, spare),
            (os.POSIX_SPAWN_CLOSE, spare + 1),
        ],
    )


def become(account: Account) -> None:
    """There is no way back, and the account cannot look into this process or its descriptors."""
    os.initgroups(account.name, account.gid)
    os.setresgid(account.gid, account.gid, account.gid)
    os.setresuid(account.uid, account.uid, account.uid)
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot keep debuggers out")
