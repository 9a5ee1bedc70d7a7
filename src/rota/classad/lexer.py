"""Text to tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rota.classad.errors import ClassAdSyntaxError
from rota.classad.limits import MAX_STRING
from rota.classad.values import ERROR, UNDEFINED, Scalar

_CONSTANTS: dict[str, Scalar] = {
    "true": True,
    "false": False,
    "undefined": UNDEFINED,
    "error": ERROR,
}
_WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}
_ESCAPED = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TOKEN = re.compile(
    r"""
      (?P<blank>  \s+ | //[^\n]* | /\*.*?\*/ )
    | (?P<word>   [A-Za-z_]\w* )
    | (?P<number> (?:\d*\.\d+|\d+) (?:[eE][-+]?\d+)? ) (?P<unit> \w+ )?
    | (?P<string> "(?>(?:[^"\\]++|\\.)*)" )
    | (?P<quoted> '(?>(?:[^'\\]++|\\.)*)' )
    | (?P<symbol> =\?= | =!= | >>> | << | >> | [<>=!]= | && | \|\| | /(?!\*)
                | [-+*%<>=!~&|^?:;,.(){}\[\]] )
    """,
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_ESCAPE = re.compile(r"((?>(?:\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?))+))|\\(.)", re.DOTALL)


class Token(NamedTuple):
    kind: str
    """One of "name", "number", "string", "constant" and "end", or the symbol itself."""
    value: Scalar
    start: int
    end: int


def is_name(text: str) -> bool:
    """Whether `text` can name an attribute without quotes."""
    word = text.lower()
    return bool(_WORD.fullmatch(text)) and word not in _CONSTANTS and word not in _WORD_OPERATORS


def tokens(text: str) -> Iterator[Token]:
    """The tokens of `text`, then "end" for ever."""
    position = 0
    while position < len(text):
        found = _TOKEN.match(text, position)
        if found is None:
            raise ClassAdSyntaxError.at(text, position, *_stray(text[position]))
        if found.lastgroup != "blank":
            yield Token(*_read(found), position, found.end())
        position = found.end()
    while True:
        yield Token("end", "", position, position)


def _read(found: re.Match[str]) -> tuple[str, Scalar]:
    written = found[0]
    if len(written) > MAX_STRING:
        raise _error(found, f"this is longer than {MAX_STRING:,} characters.", "Shorten it.")
    match found.lastgroup:
        case "symbol":
            return written, written
        case "word":
            word = written.lower()
            if word in _CONSTANTS:
                return "constant", _CONSTANTS[word]
            return _WORD_OPERATORS.get(word, "name"), written
        case "string":
            return "string", _ESCAPE.sub(_unescape, written[1:-1])
        case "quoted":
            return "name", _ESCAPE.sub(_unescape, written[1:-1])
    return "number", _number(found)


def _number(found: re.Match[str]) -> int | float:
    digits = found["number"]
    if found["unit"]:
        raise _error(found, f"`{found[0][:40]}` is not a number.", _without_unit(found))
    if not digits.isdigit():
        return float(digits)
    if digits != "0" and digits.startswith("0"):
        raise _error(found, "an integer cannot start with 0.", "Remove the leading zeros.")
    # Twenty digits are enough for the parser to see that it does not fit.
    return int(digits[:20])


def _without_unit(found: re.Match[str]) -> str:
    unit = found["unit"].upper().removesuffix("B").removesuffix("I")
    in_mib = {"K": " / 1024.0", "M": "", "G": " * 1024", "T": " * 1024 * 1024"}
    if unit in in_mib:
        amount = found["number"][:40] + in_mib[unit]
        return f"Numbers have no units. Memory is counted in MiB, so write `{amount}`."
    return "Numbers are decimal and have no units. Put text in double quotes."


def _unescape(found: re.Match[str]) -> str:
    if found[2]:
        return _ESCAPED.get(found[2], found[2])
    octets = bytes(int(digits, 8) for digits in found[1].split("\\")[1:])
    try:
        return octets.decode()
    except UnicodeDecodeError:
        return octets.decode("latin-1")


def _stray(character: str) -> tuple[str, str]:
    if character in "\"'":
        return "this quote is never closed.", f"Add the closing {character}."
    if character == "/":
        return "this comment is never closed.", "Add the closing `*/`."
    if character == "$":
        return "`$` has no meaning here.", "Refer to an attribute by its bare name."
    return f"{character!r} has no meaning here.", 'Remove it, or put text in plain "quotes".'


def _error(found: re.Match[str], cause: str, mend: str) -> ClassAdSyntaxError:
    return ClassAdSyntaxError.at(found.string, found.start(), cause, mend)
