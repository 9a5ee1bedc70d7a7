"""Ids as users write them: job `12`, step `12/map`, task `12/map:3`, allocation `a57`."""

import re
from typing import NamedTuple

from rota.model.errors import InputError

_INDEX = r"[0-9]{1,18}"
_SHORT_TASK = re.compile(rf"({_INDEX})_({_INDEX})")
_REFERENCE = re.compile(rf"([^/:]+)(?:/([^/:]+))?(?::({_INDEX}))?")
_ALLOCATION = re.compile(rf"a({_INDEX})")
LAST = "last"


class Reference(NamedTuple):
    """A job by number, by name or as `last`, perhaps narrowed to a step or a task."""

    job: int | str
    step: str | None = None
    task_index: int | None = None


def parse_reference(text: str) -> Reference:
    if short := _SHORT_TASK.fullmatch(text):
        return Reference(int(short[1]), None, int(short[2]))
    found = _REFERENCE.fullmatch(text)
    if not found:
        raise InputError(
            f'"{text}" is not an id.',
            "Name a job (12, last, or its name), a step (12/map) or a task (12/map:3).",
        )
    job, step, index = found.groups()
    return Reference(
        int(job) if re.fullmatch(_INDEX, job) else job, step, None if index is None else int(index)
    )


def parse_allocation(text: str) -> int | None:
    """The number in an allocation's id, or None if the text is no such id."""
    found = _ALLOCATION.fullmatch(text)
    return int(found[1]) if found else None


def is_id(text: str) -> bool:
    """Whether it means a job, task or allocation, whatever jobs are called."""
    return re.fullmatch(rf"{LAST}|a?{_INDEX}|{_INDEX}(_{_INDEX}|[/:].*)", text) is not None


def task_id(job: int | None, step: str, index: int) -> str:
    """A plan has no job number yet, and its ids leave that part out."""
    return f"{step}:{index}" if job is None else f"{job}/{step}:{index}"


def allocation_id(number: int) -> str:
    return f"a{number}"


def provider_of(machine: str) -> str:
    """A provider's one machine has its name. One of many is named like `hpc/p3`."""
    return machine.partition("/")[0]
