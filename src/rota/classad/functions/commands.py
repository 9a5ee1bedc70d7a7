"""A command's arguments, environment and user, in HTCondor's two quoting styles."""

import re
from collections.abc import Iterable

from rota.classad.registry import builtin
from rota.classad.runtime import Datum, Items, Scope
from rota.classad.values import ERROR, UNDEFINED

_BARE_WORD = re.compile(r"[^ \t\n\r]+")
_WORD = re.compile(r"(?>(?:'[^']*+'|[^ \t\n\r']++)+)")
_QUOTED = re.compile(r"'((?>(?:[^']|'')*))'")
_NEEDS_QUOTES = re.compile(r"[ \t\n\r']+")


def _words(scope: Scope, text: str) -> list[str] | None:
    """Version 2 quoting: single quotes group, and a doubled one stands for itself."""
    scope.run.spend(len(text) // 2)
    if text.count("'") % 2:
        return None
    return [_QUOTED.sub(lambda q: q[1].replace("''", "'"), word) for word in _WORD.findall(text)]


def _quoted(word: str) -> str:
    return _NEEDS_QUOTES.sub(lambda run: "'" + run[0].replace("'", "''") + "'", word) or "''"


@builtin("argsToList", str, int)
def split_arguments(scope: Scope, text: str, version: int = 2) -> "Datum | list[str]":
    if version == 1:
        return _BARE_WORD.findall(text)
    words = _words(scope, text)
    return ERROR if words is None or version != 2 else words


@builtin("listToArgs", Items, int)
def join_arguments(items: Items, version: int = 2) -> Datum:
    words = [item for item in items if isinstance(item, str)]
    if len(words) < len(items.members) or version not in (1, 2):
        return ERROR
    items.scope.run.spend(sum(map(len, words)) // 2)
    if version == 2:
        return " ".join(map(_quoted, words))
    if any(word and not _BARE_WORD.fullmatch(word) for word in words):
        return ERROR
    return " ".join(words).lstrip(" ")


def _environment(assignments: Iterable[str]) -> Datum:
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not name or not equals:
            return ERROR
        variables[name] = value
    return " ".join(_quoted(f"{name}={variables[name]}") for name in sorted(variables))


@builtin("envV1ToV2", str, passes_undefined=True)
def convert_environment(scope: Scope, text: str) -> Datum:
    scope.run.spend(len(text) // 2)
    fields = (field.lstrip(" \t\r") for field in re.split(r"[;\n]", text))
    return _environment(filter(None, fields))


@builtin("mergeEnvironment")
def merge_environments(scope: Scope, *texts: Datum) -> Datum:
    assignments = []
    for text in texts:
        if text is not UNDEFINED:
            words = _words(scope, text) if isinstance(text, str) else None
            if words is None:
                return ERROR
            assignments += words
    return _environment(assignments)


@builtin("userHome")
def user_home(user: Datum, default: Datum = UNDEFINED) -> Datum:
    """Evaluation never asks the host, so every user is unknown."""
    if isinstance(default, str) and default:
        return default
    return UNDEFINED if isinstance(user, str) or user is UNDEFINED else ERROR


@builtin("userMap")
def user_map(name: Datum, user: Datum, _preferred: Datum = "", default: Datum = UNDEFINED) -> Datum:
    """There are no map files, so every user is unmapped."""
    return ERROR if name is ERROR or user is ERROR else default
