"""PCRE patterns on the `regex` library, bounded in compiled size and in running time."""

import re
import time
from functools import lru_cache
from typing import TYPE_CHECKING

from rota.classad.limits import MAX_PATTERN, MAX_UNROLLED_PATTERN, LimitError
from rota.classad.runtime import Run

if TYPE_CHECKING:
    import regex

_DIALECT = re.compile(
    r"""
      \\Q (?P<literal>.*?) (?:\\E|\Z)
    | \\x\{ (?P<code>[0-9a-fA-F]{1,6}) \}
    | \\k< (?P<group>\w+) >
    | \\[pP]\{\^?\w+\} | \\.
    | \{ (?!\d+,?\d*+\})
    """,
    re.VERBOSE | re.ASCII | re.DOTALL,
)
# The library would read other braces as a request for fuzzy matching.
_RESPELLED = {"{": r"\{", r"\Z": r"(?=\n?\Z)", r"\z": r"\Z"}
_REPEAT = re.compile(r"(?<=(.))(?:\+|\{0*(\d{1,9}))", re.ASCII | re.DOTALL)


class Pattern:
    """A compiled pattern that charges its work to one evaluation."""

    def __init__(self, run: Run, compiled: "regex.Pattern[str]") -> None:
        self._run = run
        self._compiled = compiled

    @staticmethod
    def of(run: Run, source: str, options: str) -> "Pattern | None":
        """None if `source` is not a regular expression."""
        if len(source) > MAX_PATTERN:
            raise LimitError
        compiled, steps = _compile(source, "".join(flag for flag in "imsx" if flag in options))
        run.spend(steps)  # Even when cached, so that an answer never depends on what ran before.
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


@lru_cache(maxsize=128)
def _compile(source: str, flags: str) -> "tuple[regex.Pattern[str] | None, int]":
    """The pattern, and the steps that compiling it is worth."""
    import regex

    source = _DIALECT.sub(_respell, source)
    if "i" in flags:  # The library does not fold these two in ASCII mode.
        source = source.replace("[:upper:]", "A-Z").replace("[:lower:]", "a-z")
    unrolled = _unrolled(source)
    if unrolled > MAX_UNROLLED_PATTERN:
        raise LimitError
    steps = 8 * len(source) + unrolled // 4
    bits = regex.ASCII | regex.VERSION0
    for flag in flags:
        bits |= {"i": regex.I, "m": regex.M, "s": regex.S, "x": regex.X}[flag]
    try:
        return regex.compile(source, bits, cache_pattern=False), steps
    except RecursionError:
        raise LimitError from None
    except Exception:  # Besides its own error, it raises several others for odd flags and counts.
        return None, steps


def _respell(found: re.Match[str]) -> str:
    match found.lastgroup:
        case "literal":
            return re.escape(found["literal"])
        case "code":
            return rf"\U{found['code']:0>8}"
        case "group":
            return f"(?P={found['group']})"
    return _RESPELLED.get(found[0], found[0])


def _unrolled(source: str) -> int:
    """Bounds the compiled size: the library copies a repeat's body, and has no timeout for that.

    Repeats of groups are all taken to nest, which saves parsing the pattern.
    """
    size, copies = len(source), 1
    for before, count in _REPEAT.findall(source):
        if before == ")" or before.isspace():
            copies *= int(count or 1) + 1
        else:
            size += int(count or 1)
    return size * copies
