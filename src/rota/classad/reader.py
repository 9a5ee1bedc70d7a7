"""Ads from text, in the old syntax (a line for each attribute) or the new (`[a = 1; b = 2]`)."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from rota.classad.ad import Ad
from rota.classad.errors import ClassAdSyntaxError
from rota.classad.expression import Expression, parse
from rota.classad.lexer import tokens
from rota.classad.oldsyntax import to_new_syntax
from rota.classad.parser import parse_records
from rota.classad.values import lower

_NEW_SYNTAX = re.compile(r"(?>(?:\s++|//[^\n]*+|/\*.*?\*/)*)[\[{]", re.DOTALL)
_ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*|'(?>(?:[^'\\]|\\.)*)')\s*=\s*", re.ASCII)


def parse_ad(text: str) -> Ad:
    """One ad. Blank lines do not end it, so that anything appended to an old ad overrides."""
    text = text.removeprefix("\ufeff")
    if not _NEW_SYNTAX.match(text):
        return _old_ad(line for line in _lines(text) if line[1])
    ads = _new_ads(text)
    if len(ads) != 1:
        raise ClassAdSyntaxError(f"the text holds {len(ads)} ads.", "Give exactly one.")
    return ads[0]


def parse_ads(text: str) -> list[Ad]:
    """Any number of ads. In the old syntax, blank lines separate them."""
    text = text.removeprefix("\ufeff")
    if _NEW_SYNTAX.match(text):
        return _new_ads(text)
    paragraphs = groupby(_lines(text), key=lambda line: bool(line[1]))
    return [_old_ad(lines) for filled, lines in paragraphs if filled]


def _new_ads(text: str) -> list[Ad]:
    return [
        Ad((name, Expression(tree, written)) for name, written, tree in record)
        for record in parse_records(text)
    ]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, without comments or trailing blanks."""
    for number, line in enumerate(text.split("\n"), 1):
        if not line.lstrip().startswith("#"):
            yield number, line.rstrip()


def _old_ad(lines: Iterable[tuple[int, str]]) -> Ad:
    pairs = [_assignment(number, line) for number, line in lines]
    last = {lower(name): value for name, value in pairs}
    return Ad((name, value) for name, _ in pairs if (value := last[lower(name)]) is not None)


def _assignment(number: int, line: str) -> tuple[str, Expression | None]:
    found = _ASSIGNMENT.match(line)
    if found is None:
        raise ClassAdSyntaxError("this is not an attribute.", "Write `Name = value`.", number)
    name, written = found[1], line[found.end() :]
    try:
        if name.startswith("'"):
            name = str(next(tokens(name)).value)
        return name, parse(to_new_syntax(written)) if written else None
    except ClassAdSyntaxError as error:
        column = found.end() + min(error.column, len(written) + 1)
        raise ClassAdSyntaxError(error.cause, error.mend, number, column) from None
