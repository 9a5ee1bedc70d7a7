"""Regular expressions, bounded in the size they compile to and the time they run."""

import re
import time
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from rota.classad.functions.stringlists import DELIMITERS, entries
from rota.classad.limits import MAX_PATTERN, MAX_UNROLLED_PATTERN, LimitError
from rota.classad.registry import builtin, check_length
from rota.classad.runtime import Datum, Items, Run, Scope
from rota.classad.values import ERROR, UNDEFINED

if TYPE_CHECKING:
    import regex

_REPEAT = re.compile(r"(?<=(.))(?:\+|\{((?:[\d\s]|#.*\n)*+))", re.ASCII | re.DOTALL)
_GROUP_REFERENCE = re.compile(r"\\([0-9])")


class Pattern:
    """A compiled pattern that charges its work to one evaluation."""

    def __init__(self, run: Run, compiled: "regex.Pattern[str]") -> None:
        self._run = run
        self._compiled = compiled

    @staticmethod
    def of(run: Run, source: str, options: str) -> "Pattern | None":
        """None if `source` is not a regular expression."""
        if len(source) > MAX_PATTERN or (unrolled := _unrolled(source)) > MAX_UNROLLED_PATTERN:
            raise LimitError
        # Charged even when cached, so that an answer never depends on what ran before.
        run.spend(2 * len(source) + unrolled // 8)
        compiled = _compile(source, "".join(flag for flag in "imsx" if flag in options))
        return None if compiled is None else Pattern(run, compiled)

    def search(self, text: str, start: int = 0) -> "regex.Match[str] | None":
        run = self._run
        run.spend(4)
        if run.pattern_seconds <= 0:
            raise LimitError
        began = time.thread_time()
        try:
            found = self._compiled.search(text, start, timeout=run.pattern_seconds)
        except (TimeoutError, MemoryError):
            run.pattern_seconds = 0
            raise LimitError from None
        run.pattern_seconds -= time.thread_time() - began
        return found


def _unrolled(source: str) -> int:
    """Bounds the compiled size: the library copies a repeat's body, and has no timeout for that.

    Repeats of groups are all taken to nest, which saves parsing the pattern.
    """
    size, copies = len(source), 1
    for before, count in _REPEAT.findall(source):
        least = int("".join(filter(str.isdecimal, count)).lstrip("0")[:9] or 1)
        if before == ")" or before.isspace():
            copies *= least + 1
        else:
            size += least
    return size * copies


@lru_cache(maxsize=128)
def _compile(source: str, flags: str) -> "regex.Pattern[str] | None":
    import regex

    bits = regex.ASCII | regex.VERSION0
    for flag in flags:
        bits |= {"i": regex.I, "m": regex.M, "s": regex.S, "x": regex.X}[flag]
    try:
        return regex.compile(source, bits, cache_pattern=False)
    except RecursionError:
        raise LimitError from None
    except Exception:  # Besides its own error, it raises several others for odd flags and counts.
        return None


@builtin("regexp", str, str, str, on_undefined=UNDEFINED)
def matches(scope: Scope, source: str, text: str, options: str = "") -> Datum:
    return any_matches(scope, source, [text], options)


@builtin("regexpMember", str, Items, str, on_undefined=UNDEFINED)
def any_matches(scope: Scope, source: str, texts: Iterable[Datum], options: str = "") -> Datum:
    pattern = Pattern.of(scope.run, source, options)
    answer: Datum = False
    for text in texts:
        if text is UNDEFINED:
            answer = UNDEFINED
        elif pattern is None or not isinstance(text, str):
            return ERROR
        elif pattern.search(text):
            return True
    return answer


@builtin("stringList_regexpMember", str, str, str, str)
def any_entry_matches(
    scope: Scope, source: str, text: str, delimiters: str = DELIMITERS, options: str = ""
) -> Datum:
    found = entries(scope, text, delimiters)
    return any_matches(scope, source, found, options) if found else UNDEFINED


@builtin("regexps", str, str, str, str, on_undefined=UNDEFINED)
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
        scope.run.spend(len(pieces))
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


@builtin("replace", str, str, str, str, on_undefined=UNDEFINED)
def replace(scope: Scope, source: str, text: str, template: str, options: str = "") -> Datum:
    return substitute(scope, source, text, template, options + "f")


@builtin("replaceAll", str, str, str, str, on_undefined=UNDEFINED)
def replace_all(scope: Scope, source: str, text: str, template: str, options: str = "") -> Datum:
    return substitute(scope, source, text, template, options + "fg")
