"""Names that are one slip of the finger apart."""

import re
from collections.abc import Iterable

_INDEXED_LETTERS = 64


def is_slip(written: str, name: str) -> bool:
    """Whether they differ in case, or by one letter that is added, lost, changed or swapped."""
    one, two = written.lower(), name.lower()
    if one == two:
        return True
    if len(two) < 3 or abs(len(one) - len(two)) > 1:
        return False
    if re.sub("[0-9]", "", one) == re.sub("[0-9]", "", two):  # As pass1 and pass2, or mutect2.
        return False
    at = next((at for at, (a, b) in enumerate(zip(one, two, strict=False)) if a != b), None)
    if at is None:
        return True
    one, two = one[at:], two[at:]
    return one[1:] in (two, two[1:]) or one == two[1:] or one[1::-1] + one[2:] == two


def slip_for(written: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if is_slip(written, name)), None)


class Slips:
    """Many names, among which a slip is found without looking at them all."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_remnant: dict[str, list[str]] = {}
        for name in names:
            for remnant in _remnants(name):
                self._by_remnant.setdefault(remnant, []).append(name)

    def near(self, written: str) -> set[str]:
        found = {name for one in _remnants(written) for name in self._by_remnant.get(one, ())}
        return {name for name in found if is_slip(written, name)}


def _remnants(name: str) -> set[str]:
    """The name, whole and without each letter. Names a slip apart have one of these in common."""
    start = name[:_INDEXED_LETTERS].lower()
    return {start[:at] + start[at + 1 :] for at in range(len(start) + 1)}
