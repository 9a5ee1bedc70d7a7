"""A DAG's nodes, and the commands that set something about one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rota.formats.condor.lines import Line, uncommented
from rota.formats.condor.macros import Definition
from rota.formats.condor.reading import Reading
from rota.formats.condor.statements import macro_name
from rota.model.errors import InputError, Origin
from rota.model.limits import MAX_NUMBER

_WORD = re.compile(r'"([^"]+)"(?!\S)|(\S+)')
_VARIABLE = re.compile(r'\s*(\+?[\w.]+)\s*=\s*"((?>(?:[^"\\]+|\\.)*))"')


class Words:
    """What follows a command's keyword, taken from the left. Any flaw is told with its `usage`."""

    __slots__ = ("_usage", "origin", "rest")

    def __init__(self, text: str, origin: Origin, usage: str) -> None:
        self.origin = origin
        self.rest = text
        self._usage = usage

    def error(self, cause: str) -> InputError:
        return InputError(cause, f"Write it like {self._usage}.", self.origin)

    def next(self, what: str) -> str:
        if self.rest[:1] not in ('"', ""):
            word, *rest = self.rest.split(None, 1)
            self.rest = rest[0] if rest else ""
            return word
        if not (found := _WORD.search(self.rest)):
            raise self.error(f"this has no {what}.")
        self.rest = self.rest[found.end() :].lstrip()
        return found[1] or found[2]

    def keyword(self, *known: str) -> str:
        """The next word in capitals if it is one of these, and otherwise nothing."""
        word = self.rest and self.rest.split(None, 1)[0].upper()
        return word if word in known and self.next(word) else ""

    def number(self, what: str, least: int = 0, most: int = MAX_NUMBER) -> int:
        word = self.next(what)
        if not re.fullmatch(r"[-+]?[0-9]{1,10}", word) or not least <= int(word) <= most:
            raise self.error(f'the {what} "{word[:40]}" is not a number from {least} to {most:,}.')
        return int(word)

    def end(self) -> None:
        if extra := self.rest and uncommented(f" {self.rest}").strip():
            raise self.error(f'"{extra[:40]}" is not expected here.')


class Script(NamedTuple):
    words: list[str]
    origin: Origin
    defer: tuple[int, int] | None
    """An exit code, and the seconds to wait after it."""
    stdout: str
    stderr: str


class Stated(NamedTuple):
    value: int
    origin: Origin


@dataclass(eq=False, slots=True)
class Node:
    name: str
    """With those of the splices around it."""
    origin: Origin
    base: str = ""
    """Its folder, as the job's folder sees it."""
    file: str = ""
    inline: Sequence[Line] | None = None
    final: bool = False
    noop: bool = False
    done: bool = False
    before: list[Definition] = field(default_factory=list)
    after: list[Definition] = field(default_factory=list)
    scripts: dict[str, Script] = field(default_factory=dict)
    numbers: dict[str, Stated] = field(default_factory=dict)
    """By keyword, such as RETRY."""
    category: str = ""
    parents: dict[Node, Origin] = field(default_factory=dict)
    finishes: Sequence[Node] = ()
    """Those that must have ended, however they did: for a FINAL node, or one that `judges`."""
    judges: bool = False
    """Whether it is the POST script of a sub-DAG, and is told how those went."""

    def number(self, keyword: str) -> int:
        return self.numbers[keyword].value if keyword in self.numbers else 0

    def description(self, reading: Reading) -> Sequence[Line]:
        if self.inline is not None:
            return self.inline
        return reading.files.lines(os.path.join(reading.folder, self.base, self.file), self.origin)


def read_script(words: Words) -> tuple[str, str, Script]:
    """Its kind and its node's name too."""
    defer, stdout, stderr = None, "", ""
    if words.keyword("DEFER"):
        defer = words.number("exit code", 0, 255), words.number("time")
    if words.keyword("DEBUG"):
        file = words.next("file")
        if not (kind := words.keyword("STDOUT", "STDERR", "ALL")):
            raise words.error("DEBUG needs a file, and then STDOUT, STDERR or ALL.")
        stdout, stderr = file * (kind != "STDERR"), file * (kind != "STDOUT")
    if not (kind := words.keyword("PRE", "POST", "HOLD")):
        raise words.error("this script is none of PRE, POST and HOLD.")
    name, program = words.next("node"), words.next("program")
    return kind, name, Script([program, *words.rest.split()], words.origin, defer, stdout, stderr)


def read_variables(words: Words) -> list[Definition]:
    definitions, at = [], 0
    while found := _VARIABLE.match(words.rest, at):
        if found[1].lower().startswith("queue"):
            raise words.error(f'a name cannot start with "queue", as "{found[1]}" does.')
        value = re.sub(r'\\(["\\])', r"\1", found[2]) if "\\" in found[2] else found[2]
        definitions.append(Definition(macro_name(found[1]), value, words.origin))
        at = found.end()
    if rest := words.rest[at:].strip():
        raise words.error(f"{rest[:40]} is not a name with a value in double quotes.")
    if not definitions:
        raise words.error("this sets nothing.")
    return definitions


def read_numbers(keyword: str, words: Words) -> dict[str, Stated]:
    """For RETRY, PRE_SKIP, PRIORITY and ABORT-DAG-ON."""
    if keyword == "RETRY":
        numbers = {keyword: words.number("count")}
        unless = words.keyword("UNLESS-EXIT")
        numbers["UNLESS-EXIT"] = words.number("exit code", -MAX_NUMBER) if unless else 0
    elif keyword == "PRIORITY":
        numbers = {keyword: words.number("priority", -MAX_NUMBER)}
    else:
        numbers = {keyword: words.number("exit code", int(keyword == "PRE_SKIP"), 255)}
        if keyword == "ABORT-DAG-ON":
            numbers["RETURN"] = words.number("code", 0, 255) if words.keyword("RETURN") else -1
    words.end()
    return {name: Stated(value, words.origin) for name, value in numbers.items()}
