"""Just enough of bash's syntax to tell what quotes surround each part of a script."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from rota.model import text
from rota.model.command import SHELL
from rota.model.draft import Command, Setting
from rota.model.errors import Origin


class Quoting(Enum):
    BARE = auto()
    DOUBLE = auto()
    """Also a here-document in which variables are replaced."""
    SINGLE = auto()
    ANSI = auto()
    """Inside `$'...'`."""
    VERBATIM = auto()
    """A here-document with a quoted delimiter."""
    INERT = auto()
    """A comment, or a character after a backslash."""


_EVERYWHERE = r"(?P<INERT>\\.|\$\$)|(?P<nest>\$?\(\(|\$\(|[\"`])"
_IN_DOUBLE = re.compile(_EVERYWHERE, re.DOTALL)
_IN_BARE = re.compile(
    rf"{_EVERYWHERE}|(?P<ANSI>\$'(?:[^'\\]|\\.)*+'?)|(?P<SINGLE>'[^']*'?)"
    r"|(?P<comment>(?<![^\s;&|(])#[^\n]*)|<<<|[()\n]"
    r"|<<-?[ \t]*(?P<quote>['\"\\]?)(?P<delimiter>[\w.-]+)['\"]?",
    re.DOTALL,
)
_MENTION = re.compile(rf"\$\{{?[#!]?({text.NAME.pattern})")
_PLAIN_USE = re.compile(rf"\$(?:({text.NAME.pattern})|\{{({text.NAME.pattern})[}}%#/^,])")
_GUARDED = re.compile(rf"\$\{{({text.NAME.pattern}):?[-+=]")
_ASSIGNED = re.compile(rf"(?<![\w-])({text.NAME.pattern})(?:\[|\+?=(?!\"?\$\{{?\1\b))")
_MAY_ASSIGN = re.compile(
    r"(?:\(\(|\b(?:for|select|read|readarray|mapfile|getopts|let|declare|typeset|local)\s|-v\s)"
    r"(?:\\\n|'[^'\n]*'|\"[^\"\n]*\"|[^;\n])*"
)
_MAY_DEFINE_ANYTHING = re.compile(
    r"\b(?:source|eval|activate|module|set\s+\+\w+)\b|(?:^|[;&|(\s])\.\s", re.MULTILINE
)


def shell_command(script: str, origin: Origin) -> Command:
    """The command for a string `run`."""
    argv = [Setting(word, origin) for word in (*SHELL, text.escape(script))]
    mentioned = mentions(script)
    return Command(argv, mentioned, _needs(script) if mentioned else frozenset())


def mentions(script: str) -> frozenset[str]:
    return frozenset(_MENTION.findall(script))


def _needs(script: str) -> frozenset[str]:
    """The variables that the script expands with no fallback, and cannot have set itself."""
    if _MAY_DEFINE_ANYTHING.search(script):
        return frozenset()
    used = {
        use[1] or use[2]
        for quoting, start, stop in stretches(script)
        if quoting in (Quoting.BARE, Quoting.DOUBLE)
        for use in _PLAIN_USE.finditer(script, start, stop)
    }
    for statement in _MAY_ASSIGN.findall(script):
        used.difference_update(text.NAME.findall(_MENTION.sub("", statement)))
    return frozenset(used.difference(_ASSIGNED.findall(script), _GUARDED.findall(script)))


def stretches(script: str) -> Iterator[tuple[Quoting, int, int]]:
    """Cut a script into ranges of one quoting each, in order and with no gaps."""
    nests: list[str] = []
    documents: list[re.Match[str]] = []
    at = 0
    while at < len(script):
        double = nests[-1:] == ['"']
        around = Quoting.DOUBLE if double else Quoting.BARE
        token = (_IN_DOUBLE if double else _IN_BARE).search(script, at)
        if token is None:
            yield around, at, len(script)
            return
        yield around, at, token.start()
        at, kind = token.end(), token.lastgroup or ""
        inner = Quoting.INERT if kind == "comment" else Quoting.__members__.get(kind, around)
        yield inner, token.start(), at
        if kind == "delimiter" and "((" not in nests:
            documents.append(token)
        elif token[0] == "\n":
            for document in documents:
                end = re.compile(rf"^\t*{re.escape(document['delimiter'])}$|\Z", re.MULTILINE)
                stop = next(end.finditer(script, at)).end()
                yield from _document(script, at, stop, quoted=bool(document["quote"]))
                at = stop
            documents.clear()
        else:
            _nest(nests, token[0])


def _nest(nests: list[str], token: str) -> None:
    if token in ('"', "`"):
        if nests[-1:] == [token]:
            nests.pop()
        else:
            nests.append(token)
    elif token in ("(", "$(", "((", "$(("):
        nests += ["(", "(("] if token.endswith("((") else ["("]
    elif token == ")" and nests[-1:] in (["("], ["(("]):
        nests.pop()


def _document(script: str, at: int, stop: int, quoted: bool) -> Iterator[tuple[Quoting, int, int]]:
    if quoted:
        yield Quoting.VERBATIM, at, stop
        return
    for escape in re.compile(r"\\.").finditer(script, at, stop):
        yield Quoting.DOUBLE, at, escape.start()
        yield Quoting.INERT, *escape.span()
        at = escape.end()
    yield Quoting.DOUBLE, at, stop
