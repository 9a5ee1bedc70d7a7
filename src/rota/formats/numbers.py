"""Ranges of whole numbers, such as `1-100:2` and `1,5,10-20`."""

import re
from itertools import chain, pairwise

from rota.model.errors import InputError
from rota.model.job import Table
from rota.model.value_checks import check_task_count

MAX_LISTED_VALUES = 5_000_000
"""Values that must be held one by one: a plain range has no such limit."""

_NUMBER = r"-?[0-9]{1,18}"
_RUN = re.compile(rf"({_NUMBER})(?:\s*(?:-|\.\.)\s*({_NUMBER})(?:\s*:\s*([0-9]{{1,18}}))?)?")


def number_table(name: str, written: str, keep_padding: bool = True) -> Table:
    """The distinct numbers, ascending."""
    parts = [_run(part.strip()) for part in written.split(",")]
    runs = sorted((run for run, _ in parts), key=lambda run: run.start)
    check_task_count(count := sum(map(len, runs)))
    width = max(width for _, width in parts) if keep_padding else 0
    if not width and all(one[-1] < two[0] for one, two in pairwise(runs)):
        return Table(names=[name], numbers=[(run[0], run[-1], run.step) for run in runs])
    if count > MAX_LISTED_VALUES:
        raise InputError(
            f"a range with leading zeros or overlapping parts has a limit of "
            f"{MAX_LISTED_VALUES:,} values, and this has {count:,}.",
            "Write it without them.",
        )
    numbers = runs[0] if len(runs) == 1 else sorted(set(chain(*runs)))
    if width:
        return Table(names=[name], columns=[[str(number).zfill(width) for number in numbers]])
    joined: list[tuple[int, int, int]] = []
    for number in numbers:
        first = joined.pop()[0] if joined and joined[-1][1] == number - 1 else number
        joined.append((first, number, 1))
    return Table(names=[name], numbers=joined)


def _run(part: str) -> tuple[range, int]:
    """The numbers, and their width if they have leading zeros."""
    found = _RUN.fullmatch(part)
    if not found:
        raise InputError(
            f'"{part[:60]}" is not a range of whole numbers.',
            "Write it like 1-100, 0-20:5 or 1,3,7-9.",
        )
    first, last, stride = found[1], found[2] or found[1], int(found[3] or 1)
    if int(last) < int(first):
        raise InputError(f'the range "{part}" runs backwards.', "Put the smaller number first.")
    if not stride:
        raise InputError(f'the range "{part}" has a stride of 0.', "Use 1 or more.")
    width = max(len(end) if re.match(r"-?0[0-9]", end) else 0 for end in (first, last))
    return range(int(first), int(last) + 1, stride), width
