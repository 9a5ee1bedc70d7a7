"""The answer of `why`, which is plain lines, with its ids as links and its quotations set apart."""

import re
from typing import Literal, NamedTuple

from rota.model.requests import Changes
from rota.model.units import parse_duration, parse_size
from rota.model.views import WhyView

_NOTABLE = re.compile(
    r"(?P<command>(?<=: )rota [a-z]+ .*$|`[^`]+`)"
    r"|(?P<id>(?<!\S)[0-9]+/\w[\w.+#@-]*:[0-9]+|(?<=\b[jJ]ob )[0-9]+\b)"
)
_QUOTE = "| "


class Phrase(NamedTuple):
    kind: Literal["text", "command", "id"]
    text: str


class Line(NamedTuple):
    indented: bool
    quoted: bool
    """Whether it is a task's own output, in which nothing is an id or a command."""
    phrases: list[Phrase]


def lines(why: WhyView) -> list[Line]:
    return [_line(text) for text in _reasons(why)]


def gist(why: WhyView) -> str:
    """Its first reason. Where it gives examples, that is indented below a task's name."""
    first, *rest = _reasons(why)
    return (rest[0] if rest and why.message.startswith("Of ") else first).strip(" :")


def changes(why: WhyView) -> Changes:
    """What its `retry_options` ask for."""
    option, _, amount = why.retry_options.partition(" ")
    return Changes(
        mem_mib=parse_size(amount) if option == "--mem" else None,
        time_s=parse_duration(amount) if option == "--time" else None,
    )


def _reasons(why: WhyView) -> list[str]:
    """Without the counts that it may start with, which a page already shows."""
    found = why.message.split("\n")
    return found[len(found) > 1 and found[0].startswith("Of ") :]


def _line(line: str) -> Line:
    text = line.lstrip(" ")
    if text.startswith(_QUOTE.strip()):
        return Line(line.startswith("    "), True, [Phrase("text", text[len(_QUOTE) :])])
    phrases, at = [], 0
    for found in _NOTABLE.finditer(text):
        notable = Phrase("id" if found["id"] else "command", found[0].strip("`"))
        phrases += [Phrase("text", text[at : found.start()]), notable]
        at = found.end()
    return Line(text != line, False, [*phrases, Phrase("text", text[at:])])
