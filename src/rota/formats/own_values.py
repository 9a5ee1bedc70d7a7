"""The keys in which the steps of a written-out graph differ, read straight from their text.

Only plain ways to write them are known here. Any other is left to the YAML parser.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from rota.model.command import SHELL
from rota.model.job import Dependency

_SAFE = r"[\w/.$=+@%~^-]"
_WORD = rf"(?:[\w/.$=+]|-(?={_SAFE}))(?>(?:{_SAFE}+|:(?=[\w/])| +(?={_SAFE}))*)"
"""Unquoted, inside brackets."""
_LINE = r"(?:[\w/.$=+(]|-(?=\S))(?>(?:[^\s:]+|:(?=\S)| +(?=[^\s#]))*)"
"""Unquoted, outside them."""
_QUOTED = r""""(?>(?:[^"\\\n\t]+|\\["\\/nt])*)"|'(?>(?:[^'\n]+|'')*)'"""
_ITEM = rf"(?:{_WORD}|{_QUOTED})"
_BRACKETS = rf"\[[ \n]*(?>(?:{_ITEM}(?:,[ \n]*{_ITEM})*)?)[ \n]*\]"
_TIGHT = rf"(?:[\w/.$=+]|-{_SAFE}){_SAFE}*"
"""A word with no space, colon or quote."""
_TIGHT_LIST = rf"\[({_TIGHT}(?:, {_TIGHT})*)\]"
_KEYS = ("run", "after", "inputs", "outputs", "stdout", "stderr")
_NULLS = ("null", "Null", "NULL")
_ITEMS = re.compile(_ITEM)


def in_braces() -> re.Pattern[str]:
    """For a step like `{run: a}`. It takes a colon and the value after it, and gives two groups.

    The first is the inside of a list like `[a, b]`, and the second is any other value.
    """
    key = "|".join(rf'(?<=[{{ ]{key}:)|(?<="{key}":)' for key in _KEYS)
    return re.compile(rf":(?:{key})(?: {_TIGHT_LIST}|( (?:{_BRACKETS}|{_ITEM})))(?=[ \n]*[,}}])")


def in_block(margin: str) -> re.Pattern[str]:
    """The same, for a step whose keys start lines."""
    key = "|".join(rf"(?<=\n{margin}{key}:)" for key in _KEYS)
    single = rf" +(?:{_BRACKETS}|{_LINE}|{_QUOTED})"
    listed = rf"(?:\n{margin} *- (?:{_LINE}|{_QUOTED}))+"
    literal = rf" \|-?(?:\n(?:{margin} .*|(?=\n)))+"
    return re.compile(
        rf":(?:{key})(?: {_TIGHT_LIST}|((?>{single}|{listed}|{literal})))(?= #|\n|\Z)"
    )


def key_ending(text: str) -> str:
    """The key at the end of the text before a value."""
    return next(key for key in _KEYS if text.removesuffix('"').endswith(key))


def value(written: str) -> str | list[str] | None:
    """Of a pattern's second group. None if it is not text."""
    if written[0] == "\n":
        return _listed(written)
    text = written.lstrip(" ")
    if text[0] == "[":
        return list(map(_unquoted, _ITEMS.findall(text)))
    if text[0] == "|":
        return _literal(text)
    return None if text in _NULLS else _unquoted(text)


def _unquoted(item: str) -> str:
    if item[0] == '"':
        return json.loads(item) if "\\" in item else item[1:-1]
    return item[1:-1].replace("''", "'") if item[0] == "'" else item


def _listed(written: str) -> list[str] | None:
    items = written.split(written[: written.index("- ") + 2])[1:]
    if len(items) != written.count("\n"):
        return None
    return list(map(_unquoted, items)) if '"' in written or "'" in written else items


def _literal(text: str) -> str | None:
    header, *lines = text.rstrip("\n").split("\n")
    if not (lines and lines[0].strip(" ")[:1].strip()):
        return None
    margin = " " * (len(lines[0]) - len(lines[0].lstrip(" ")))
    if not all(line.startswith(margin) for line in lines if line):
        return None
    body = "\n".join([line[len(margin) :] for line in lines]).rstrip("\n")
    return body if header == "|-" else body + "\n"


# Each of these gives what planning would make of a value, or None to leave it to that.


def _argv(run: str | list[str]) -> list[str] | None:
    if isinstance(run, list):
        return run if run and run[0] else None
    return [*SHELL, run.replace("$", "$$")] if run.strip() else None


def _after(names: str | list[str]) -> list[Dependency] | None:
    listed = names.split(",") if isinstance(names, str) else names
    found = {name: Dependency(step=name) for name in map(str.strip, listed)}
    return None if "" in found else [*found.values()]


def _path(path: str | list[str]) -> str | None:
    return path if isinstance(path, str) and path.strip() and path[0] != "~" else None


def _paths(paths: str | list[str]) -> list[str] | None:
    listed = [paths] if isinstance(paths, str) else paths
    return listed if all(map(_path, listed)) else None


Convert = Callable[[str | list[str]], Any]
FIELDS: dict[str, tuple[str, Convert]] = {
    "run": ("argv", _argv),
    "after": ("after", _after),
    **{key: (key, _paths) for key in ("inputs", "outputs")},
    **{key: (key, _path) for key in ("stdout", "stderr")},
}
"""For each key, the field of a StepSpec that it fills, and how."""
