"""Matching and substituting with regular expressions."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rota.classad.functions.stringlists import DELIMITERS, entries
from rota.classad.pcre import Pattern
from rota.classad.registry import builtin, check_length
from rota.classad.runtime import Datum, Items, Scope
from rota.classad.values import ERROR, UNDEFINED

if TYPE_CHECKING:
    import regex

_GROUP_REFERENCE = re.compile(r"\\([0-9])")


@builtin("regexp", str, str, str, strict=True)
def matches(scope: Scope, source: str, text: str, options: str = "") -> Datum:
    pattern = Pattern.of(scope.run, source, options)
    return ERROR if pattern is None else pattern.search(text) is not None


@builtin("regexpMember", str, Items, str, strict=True)
def any_matches(scope: Scope, source: str, texts: Iterable[Datum], options: str = "") -> Datum:
    pattern = Pattern.of(scope.run, source, options)
    answer: Datum = False
    for text in texts:
        if text is UNDEFINED:
            answer = UNDEFINED
        elif not isinstance(text, str):
            return ERROR
        elif pattern and pattern.search(text):
            return True
    return answer


@builtin("stringList_regexpMember", str, str, str, str)
def any_entry_matches(
    scope: Scope, source: str, text: str, delimiters: str = DELIMITERS, options: str = ""
) -> Datum:
    pattern = Pattern.of(scope.run, source, options.lower())
    if pattern is None:
        return ERROR
    found = entries(scope, text, delimiters)
    return any(map(pattern.search, found)) if found else UNDEFINED


@builtin("regexps", str, str, str, str, strict=True)
def substitute(scope: Scope, source: str, text: str, template: str, options: str = "") -> Datum:
    """Option `f` keeps the text around the matches, and `g` goes on after the first."""
    pattern = Pattern.of(scope.run, source, options)
    if pattern is None:
        return ERROR
    pieces = _GROUP_REFERENCE.split(template)
    full, every = "f" in options, "g" in options
    parts: list[str] = []
    position = length = 0
    while found := pattern.search(text, position):
        scope.run.spend(len(pieces) + len(found))
        filled = _fill(pieces, found)
        if filled is None or (every and found.end() == found.start()):
            return ERROR
        length += sum(map(len, filled))
        check_length(length)
        parts += [text[position : found.start()] if full else "", *filled]
        position = found.end()
        if not every:
            break
    return "".join(parts) + (text[position:] if full else "")


def _fill(pieces: list[str], found: "regex.Match[str]") -> list[str] | None:
    """Every second piece is a group's number. None if one is past the last that matched."""
    last = max(group for group in range(len(found)) if found.start(group) >= 0)
    groups = [int(piece) for piece in pieces[1::2]]
    if any(group > last for group in groups):
        return None
    texts = {group: found[group] or "" for group in set(groups)}
    filled = pieces.copy()
    filled[1::2] = [texts[group] for group in groups]
    return filled


@builtin("replace", str, str, str, str, strict=True)
def replace(scope: Scope, source: str, text: str, template: str, options: str = "") -> Datum:
    return substitute(scope, source, text, template, options + "f")


@builtin("replaceAll", str, str, str, str, strict=True)
def replace_all(scope: Scope, source: str, text: str, template: str, options: str = "") -> Datum:
    return substitute(scope, source, text, template, options + "fg")
