"""rota's fetch-work hooks for HTCondor: `hook.py OFFERS POINT [ARGUMENT]`, with ads on stdin.

This file is copied to execute nodes, so it needs only the standard library of Python 3.9.

Anyone may leave an offer, and so an offer can run only as the owner of its file. A slot that
fetches one holds a lease on it. A lease expires, since a slot may accept a job and not start it.
"""

from __future__ import annotations

import json
import os
import pwd
import stat
import sys
import time
from contextlib import suppress
from typing import Any

OFFER, LEASE, EXIT = ".offer", ".lease", ".exit"
LEASE_S = 60
TAKEN = 99
"""The exit status of a job whose offer was withdrawn, or started elsewhere."""

_NEEDS = {"cpus": "Cpus", "mem_mib": "Memory", "gpus": "GPUs"}
_DISK_KIB = 100 * 1024
_LARGEST_OFFER = 8192


def read_ad(text: str) -> dict[str, str]:
    """By names in lower case, with strings unquoted. Of a job's and a slot's ad, the job's."""
    ad = {}
    for line in text.split("\n-----")[0].split("\n"):
        name, _, value = (part.strip() for part in line.partition("="))
        ad[name.lower()] = value[1:-1].replace('\\"', '"') if value[:1] == '"' else value
    return ad


def fetch_work(board: str, slot: dict[str, str]) -> str:
    """The ad of the oldest offer that the slot has room for, or nothing."""
    waiting = _waiting(board)
    # Busy slots ask too. A dynamic one was cut for its last job, and is best given back.
    if (slot.get("state"), slot.get("activity")) != ("Unclaimed", "Idle"):
        return ""
    for name in waiting:
        with suppress(OSError, ValueError, KeyError, TypeError):
            owner, offer = _read_offer(f"{board}/{name}{OFFER}")
            if all(offer[need] <= float(slot.get(has.lower(), 0)) for need, has in _NEEDS.items()):
                ad = _job_ad(name, owner, offer)
                os.close(os.open(f"{board}/{name}{LEASE}", os.O_CREAT | os.O_EXCL, 0o644))
                return ad
    return ""


def _waiting(board: str) -> list[str]:
    """The offers, oldest first. Leases that have expired or served their turn are removed."""
    ages = {}
    for entry in os.scandir(board):
        with suppress(OSError):
            ages[entry.name] = time.time() - entry.stat(follow_symlinks=False).st_mtime
    for file, age_s in ages.items():
        name, kind = os.path.splitext(file)
        if kind == LEASE and (age_s > LEASE_S or name + OFFER not in ages):
            end_lease(board, name)
    offers = sorted((file for file in ages if file.endswith(OFFER)), key=lambda file: -ages[file])
    return [file.removesuffix(OFFER) for file in offers]


def _read_offer(path: str) -> tuple[str, dict[str, Any]]:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
        if not plain or status.st_mode & 0o022 or not _may_run_as(status.st_uid):
            raise ValueError(path)
        return pwd.getpwuid(status.st_uid).pw_name, json.loads(file.read(_LARGEST_OFFER))


def _may_run_as(uid: int) -> bool:
    """A startd that is not root runs every job as itself, whoever its owner."""
    with open(f"/proc/{os.getppid()}/status") as file:
        startd = next(int(line.split()[1]) for line in file if line.startswith("Uid:"))
    return uid != 0 and startd in (0, uid)


def _job_ad(name: str, owner: str, offer: dict[str, Any]) -> str:
    script = offer["script"]
    attributes = {
        "Cmd": _string("/bin/sh"),
        "Arguments": _string("'" + str(script).replace("'", "''") + "'"),
        "Owner": _string(owner),
        "JobUniverse": 5,
        "RequestCpus": int(offer["cpus"]),
        "RequestMemory": int(offer["mem_mib"]),
        "RequestGPUs": int(offer["gpus"]),
        "RequestDisk": _DISK_KIB,
        "RotaOffer": _string(name),
        "RotaScript": _string(script),
    }
    return "".join(f"{key} = {value}\n" for key, value in attributes.items())


def _string(text: object) -> str:
    if not isinstance(text, str) or not text.isprintable() or "\\" in text or '"' in text:
        raise ValueError(text)
    return f'"{text}"'


def end_lease(board: str, name: str) -> None:
    with suppress(OSError):
        os.unlink(f"{board}/{os.path.basename(name)}{LEASE}")


def job_exit(how: str, job: dict[str, str]) -> None:
    """Runs as the job's owner, and so can reach the script's private folder."""
    code, script = job.get("exitcode", ""), job["rotascript"]
    if code == str(TAKEN) or not os.path.exists(script):
        return
    reason = job.get("exitreason", "") if how == "exit" else f"its slot gave the order to {how}"
    with open(script + EXIT, "w") as file:
        json.dump({"how": how, "reason": reason, "exit_code": int(code) if code else None}, file)


def main(board: str, point: str, argument: str = "") -> None:
    ad = read_ad(sys.stdin.buffer.read().decode(errors="replace"))
    if point == "fetch_work":
        sys.stdout.write(fetch_work(board, ad))
    elif "rotaoffer" not in ad:
        return
    elif point == "job_exit":
        job_exit(argument, ad)
    elif point == "evict_claim" or argument == "reject":
        end_lease(board, ad["rotaoffer"])


if __name__ == "__main__":
    main(*sys.argv[1:4])
