"""Making a home's logs agree with a database that is being restored."""

import os
import re
from collections.abc import Iterator

from rota.service.logs import logged_jobs
from rota.store.store import Store

_OF_AN_ATTEMPT = re.compile(r"(\d+)/(\d+)/\d+/(\d+)\.(\d+)\.\w+")
_CLOCK_SLACK_S = 600


def each_log(folder: str) -> Iterator[str]:
    """By its path from the folder."""
    for job in sorted(logged_jobs(folder)) if os.path.isdir(folder) else ():
        for parent, folders, names in os.walk(f"{folder}/{job}"):
            # An editor or a file server may leave hidden ones, which a restore would refuse.
            folders[:] = (name for name in folders if not name.startswith("."))
            for path in (f"{parent}/{name}" for name in names if not name.startswith(".")):
                if os.path.isfile(path) and not os.path.islink(path):
                    yield path.removeprefix(f"{folder}/")


def of_unknown_attempts(folder: str, store: Store, since: float) -> Iterator[str]:
    """Those that came after a backup. Their numbers will be given to other attempts."""
    assigned = {
        (allocation.job, member.step, member.position, member.attempt)
        for allocation in store.snapshot().allocations
        for member in allocation.members
    }
    for name in each_log(folder):
        found = _OF_AN_ATTEMPT.fullmatch(name)
        if found and os.path.getmtime(f"{folder}/{name}") >= since - _CLOCK_SLACK_S:
            job, step, position, number = map(int, found.groups())
            known = (attempt.number for attempt in store.attempts_at(job, step, position))
            if number not in known and (job, step, position, number) not in assigned:
                yield name
