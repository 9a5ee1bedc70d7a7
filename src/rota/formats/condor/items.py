"""The `queue` statement: how many jobs, for which items."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rota.formats.condor import expressions, marks
from rota.formats.condor.lines import Line, block, label_of, uncommented
from rota.formats.condor.macros import Macros
from rota.formats.files import STDIN, check_utf8, read_text
from rota.model.errors import InputError, Origin
from rota.model.limits import MAX_TASKS

MAX_LIST_MIB = 128

_KEYWORD = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*")
_SLICE = re.compile(r"\[\s*(-?[0-9]{1,9})?\s*:\s*(-?[0-9]{1,9})?\s*(?::\s*(-?[0-9]{1,9})?\s*)?\]")
_KIND = re.compile(r"(files?|dirs?|any)(?![^\s(\[])", re.IGNORECASE)
_BETWEEN_FIELDS = re.compile(r"\s*,\s*|\s+")
_UNIT_SEPARATOR = "\x1f"


class Queue(NamedTuple):
    origin: Origin
    each: int = 1
    """How many jobs there are for an item."""
    names: Sequence[str] = ()
    items: Sequence[str] = ("",)
    indices: Sequence[int] = (0,)
    """Of the items that a slice has left."""

    def values(self, index: int) -> list[str]:
        """One for each name. The last takes the rest of the item."""
        item, wanted = self.items[index], len(self.names)
        if wanted < 2:
            return [item][:wanted]
        if _UNIT_SEPARATOR in item:
            values = [value.strip() for value in item.split(_UNIT_SEPARATOR)][:wanted]
        else:
            values = _BETWEEN_FIELDS.split(item, wanted - 1)
        return values + [""] * (wanted - len(values))


def read_queue(line: Line, following: Iterator[Line], macros: Macros) -> Queue:
    written = marks.known(macros.expand(uncommented(line.text)[len("queue") :])).strip()
    if not (keyword := _KEYWORD.search(written)):
        return Queue(line.origin, _count(written))
    count, names = _head(written[: keyword.start()])
    form, rest = keyword[1].lower(), written[keyword.end() :].strip()
    kind, part = "any", slice(None)
    for _ in range(2):  # They may come in either order.
        if form == "matching" and (found := _KIND.match(rest)):
            kind, rest = found[1].lower(), rest[found.end() :].strip()
        elif found := _SLICE.match(rest):
            part, rest = _slice(found), rest[found.end() :].strip()
    if not rest:
        raise InputError(f'nothing follows "{form}".', "Write it like queue name in (a, b).")
    if rest.startswith("(") and rest.endswith(")"):
        listed = [rest[1:-1]]
    elif rest.startswith("("):
        lines, extra = block(following, ")", line.origin)
        if extra:
            raise InputError(f'"{marks.shown(extra)}" follows the end of this list.', "Remove it.")
        listed = [rest[1:], *(uncommented(one.text, keep_words=True) for one in lines)]
    else:
        listed = _file(rest, macros.folder, line.origin) if form == "from" else [rest]
    if form != "from":
        listed = [word for text in listed for word in re.split(r"[\s,]+", text)]
    items = [item for text in listed if (item := text.strip(" \t\xa0"))]
    if form == "matching":
        items = _matches(items, kind, macros.folder)
    return Queue(line.origin, _count(count), names, items, range(len(items))[part])


def _head(written: str) -> tuple[str, list[str]]:
    """The count, and the names that follow it."""
    words = written.replace(",", " , ").split()
    at = len(words)
    while at and (words[at - 1] == "," or _VARIABLE.fullmatch(words[at - 1])):
        at -= 1
    return " ".join(words[:at]), [word for word in words[at:] if word != ","] or ["Item"]


def _count(written: str) -> int:
    try:
        return expressions.whole(written, 0, MAX_TASKS) if written else 1
    except InputError:
        raise InputError(
            f'"{marks.shown(written)}" is not a count of jobs, from 0 to {MAX_TASKS:,}.',
            "It comes from a variable that is not set."
            if written == "UNDEFINED"
            else "Write it like queue 10, queue name in (a, b) or queue name from list.txt.",
        ) from None


def _slice(found: re.Match[str]) -> slice:
    start, stop, step = (int(part) if part else None for part in found.groups())
    if step is not None and step < 1:
        raise InputError(f"the step of {found[0]} is not positive.", "Write it like [0:10:2].")
    return slice(start, stop, step)


def _file(written: str, folder: str, origin: Origin) -> list[str]:
    if written.endswith("|"):
        raise InputError(
            f'the items come from running "{marks.shown(written[:-1])}", and rota runs nothing '
            "while it reads a file.",
            "Run it yourself, save what it prints, and name that file here.",
        )
    path = written if written == STDIN else label_of(os.path.join(folder, written))
    return read_text(path, MAX_LIST_MIB, origin).split("\n")


def _matches(patterns: list[str], kind: str, folder: str) -> list[str]:
    """As in HTCondor, a folder's name ends in a slash."""
    found: dict[str, None] = {}
    for pattern in patterns:
        if pattern.count("/") > 100:
            raise InputError("this pattern has too many folders.", "Shorten it.")
        for path in sorted(glob.glob(pattern, root_dir=folder)):
            is_folder = os.path.isdir(os.path.join(folder, path))
            if kind == "any" or is_folder == kind.startswith("dir"):
                found[path.rstrip("/") + "/" * is_folder] = None
    check_utf8(found)
    return list(found)
