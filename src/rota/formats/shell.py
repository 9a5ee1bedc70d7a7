"""Just enough of bash's syntax to tell what quotes surround each part of a script."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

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


class Stretch(NamedTuple):
    quoting: Quoting
    start: int
    stop: int
    arithmetic: bool = False
    """Inside `(( ))`, where bash evaluates the value of a variable, however it is quoted."""
    document: bool = False


_ARITHMETIC, _DOCUMENT = "((", "<<"
_DEEPEST_DOCUMENT = 100
"""Past this many nests a here-document is not looked into, which bounds the recursion."""
_EVERYWHERE = r"(?P<INERT>\\.|\$\$)|\$\(\(|\$\(|`"
_IN_DOCUMENT = re.compile(_EVERYWHERE, re.DOTALL)
_IN_DOUBLE = re.compile(rf'{_EVERYWHERE}|"', re.DOTALL)
_IN_BARE = re.compile(
    rf"{_EVERYWHERE}|\"|\(\(|(?P<ANSI>\$'(?>(?:[^'\\]|\\.)*)'?)|(?P<SINGLE>'[^']*'?)"
    r"|(?P<comment>(?<![^\s;&|(])#[^\n]*)|<<<|[()\n]|\b(?P<keyword>case|esac)(?![^\s;&|)`])"
    r"|<<-?[ \t]*(?P<quote>['\"\\]?)(?P<delimiter>[\w.-]+)['\"]?",
    re.DOTALL,
)
_TOKENS = {'"': _IN_DOUBLE, _DOCUMENT: _IN_DOCUMENT}
_BEFORE_A_COMMAND = ("!", "{", "if", "then", "elif", "else", "while", "until", "do", "time")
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
        for quoting, start, stop, *_ in stretches(script)
        if quoting in (Quoting.BARE, Quoting.DOUBLE)
        for use in _PLAIN_USE.finditer(script, start, stop)
    }
    for statement in _MAY_ASSIGN.findall(script):
        used.difference_update(text.NAME.findall(_MENTION.sub("", statement)))
    return frozenset(used.difference(_ASSIGNED.findall(script), _GUARDED.findall(script)))


def cannot_take_arguments(script: str) -> str | None:
    """What the script ends with, if a word put after it would not be an argument."""
    parts = [part for part in stretches(script) if part.start < part.stop]
    if parts and parts[-1].document:
        return "a here-document"
    if parts and parts[-1].quoting is Quoting.INERT and script[parts[-1].start] == "#":
        return "a comment"
    bare = "".join(
        script[part.start : part.stop] if part.quoting is Quoting.BARE else "x" for part in parts
    )
    if bare.endswith(("\\", ";", "&", "|", "(")):
        return f'"{bare[-1]}"'
    words = re.split(r"[;&|\n]", re.sub(r"\$\([^()]*\)", "x", bare))[-1].split()
    if all(word in _BEFORE_A_COMMAND or re.match(r"\w+=", word) for word in words):
        return "no command"
    return None


def uncommented(line: str) -> str:
    """One line of shell text, without the comment that ends it."""
    if "#" not in line or "${" in line:  # A space and a hash start no comment in `${a:- #}`.
        return line
    for quoting, start, stop, arithmetic, _ in stretches(line):
        if quoting is Quoting.INERT and line[start:stop].startswith("#") and not arithmetic:
            before = line[:start].rstrip()
            plain = before != line[:start] and not before.endswith("\\") and "`" not in before
            return before if plain else line
    return line


def stretches(script: str) -> Iterator[Stretch]:
    """Cut a script into ranges of one quoting each, in order and with no gaps."""
    return _stretches(script, 0, len(script), [""])


def _stretches(script: str, at: int, stop: int, nests: list[str]) -> Iterator[Stretch]:
    documents: list[re.Match[str]] = []
    while at < stop:
        around = Quoting.DOUBLE if nests[-1] in _TOKENS else Quoting.BARE
        arithmetic = nests[-2 if nests[-1] == '"' else -1] == _ARITHMETIC
        place = arithmetic, nests[0] == _DOCUMENT
        token = _TOKENS.get(nests[-1], _IN_BARE).search(script, at, stop)
        yield Stretch(around, at, token.start() if token else stop, *place)
        if token is None:
            return
        at, kind = token.end(), token.lastgroup or ""
        inner = Quoting.INERT if kind == "comment" else Quoting.__members__.get(kind, around)
        yield Stretch(inner, token.start(), at, *place)
        if kind == "delimiter" and not arithmetic:
            documents.append(token)
        elif token[0] == "\n":
            for document in documents:
                last = re.compile(rf"^\t*{re.escape(document['delimiter'])}$|\Z", re.MULTILINE)
                end = next(last.finditer(script, at, stop)).end()
                if document["quote"] or len(nests) > _DEEPEST_DOCUMENT:
                    yield Stretch(Quoting.VERBATIM, at, end, document=True)
                else:
                    as_deep = [_DOCUMENT] * (len(nests) + 1)
                    yield from _stretches(script, at, end, as_deep)
                at = end
            documents.clear()
        elif kind != "keyword" or _starts_a_command(script, token.start()):
            _nest(nests, token[0])


def _starts_a_command(script: str, at: int) -> bool:
    before = ("\n" + script[max(0, at - 200) : at]).rstrip(" \t")
    return before[-1] in ";&|()`\n" or re.split(r"[\s;&|(]", before)[-1] in _BEFORE_A_COMMAND


def _nest(nests: list[str], token: str) -> None:
    """The `)` after a pattern of a `case` closes nothing."""
    top = nests[-1]
    if (top, token) in (('"', '"'), ("`", "`"), ("(", ")"), (_ARITHMETIC, ")"), ("case", "esac")):
        nests.pop()
    elif token in ("((", "$(("):
        nests += [_ARITHMETIC, _ARITHMETIC]
    elif token == "(" and top == _ARITHMETIC:
        nests.append(_ARITHMETIC)
    elif token in ('"', "`", "(", "$(", "case"):
        nests.append(token.removeprefix("$"))
