"""Macros. Every `name = value` line defines one, and is expanded only when a job needs it."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from rota.formats.condor import functions, marks
from rota.model.errors import InputError, Origin

MAX_LENGTH = 2**20
MAX_DEPTH = 64
MAX_EXPANSIONS = 50_000
"""For one command."""

_MAX_BRACKETS = 500
_OPENING = re.compile(r"\$(\$?)([A-Za-z_]*)\(")
_PARENTHESIS = re.compile(r"[()]")
_NAME = re.compile(r"[\w.\0]*")


@dataclass(slots=True)
class Definition:
    name: str
    """As written, but with `MY.` for `+`."""
    text: str
    origin: Origin
    used: bool = False


class _Use(NamedTuple):
    function: functions.Function | None
    body: str


class Macros:
    def __init__(self, folder: str, given: Mapping[str, str]) -> None:
        """`given` are those that the file may use without defining them, by lower-case name."""
        self.folder = folder
        self.definitions: dict[str, Definition] = {}
        self.live: dict[str, str] = {}
        """Those that tell the job being read from the others."""
        self.varied = 0
        """How often something was read that may differ between jobs."""
        self.lone = False
        """Whether the job is the only one of its statement, and so has none to differ from."""
        self._given = given
        self._settled: dict[str, str] = {}
        self._within: list[str] = []
        self._depth = self._expansions = 0

    def define(self, definition: Definition) -> None:
        """A macro that names itself means its earlier value, which is put in at once."""
        key, text = definition.name.lower(), definition.text
        if "$(" in text and key in text.lower():
            earlier = self.definitions.get(key)
            before = earlier.text if earlier else self._given.get(key, "")
            itself = re.compile(rf"(?<!\$)\$\({re.escape(key)}(?::([^()]*))?\)", re.IGNORECASE)
            if uses := len(itself.findall(text)):
                if len(text) + uses * len(before) > MAX_LENGTH:
                    raise _too_long().at(definition.origin)
                if earlier:
                    earlier.used = True
                text = itself.sub(lambda use: before or use[1] or "", text)
                definition = Definition(definition.name, text, definition.origin, definition.used)
        self.definitions[key] = definition
        self._settled.clear()

    def enter(self, live: dict[str, str]) -> None:
        """Go on to another job."""
        if live.keys() != self.live.keys():
            self._settled.clear()
        self.live = live

    def lookup(self, name: str) -> str | None:
        """A macro's value, expanded, or None if there is no such macro."""
        key = name.lower()
        if key in self._settled:
            return self._settled[key]
        if key in self.live:
            self.varied += 1
            if (text := self.live[key]) == marks.UNTOLD:
                raise marks.VariesError
            return self._expand_macro(name, text) if "$" in text else text
        if (definition := self.definitions.get(key)) is None:
            return self._given.get(key, _built_in().get(key))
        definition.used, varied = True, self.varied
        try:
            value = self._expand_macro(name, definition.text)
        except InputError as error:
            raise error.at(definition.origin) from None
        if varied == self.varied:
            self._settled[key] = value
        return value

    def vary(self) -> None:
        """What is being read differs for each job, by chance."""
        self.varied += 1
        marks.known(self.live.get("process", ""))

    def expand(self, text: str) -> str:
        if "$" not in text:
            return text
        self._expansions = self._expansions + 1 if self._depth else 0
        if self._depth >= MAX_DEPTH or self._expansions > MAX_EXPANSIONS:
            raise InputError(
                f"macros nest over {MAX_DEPTH} deep here, or expand {MAX_EXPANSIONS:,} times.",
                "Simplify them.",
            )
        self._depth += 1
        try:
            pieces, length = [], 0
            for part in _parse(text):
                pieces.append(part if isinstance(part, str) else self._replace(part))
                if (length := length + len(pieces[-1])) > MAX_LENGTH:
                    raise _too_long()
            return "".join(pieces)
        finally:
            self._depth -= 1

    def _expand_macro(self, name: str, text: str) -> str:
        if (key := name.lower()) in self._within:
            loop = " -> ".join([*self._within[self._within.index(key) :], key])
            raise InputError(f"macros use each other in a loop: {loop}.", "Remove one use.")
        self._within.append(key)
        try:
            return self.expand(text)
        finally:
            self._within.pop()

    def _replace(self, use: _Use) -> str:
        if use.function:
            return use.function(self, self.expand(use.body))
        name, colon, default = _split_default(use.body)
        if not _NAME.fullmatch(name := marks.known(self.expand(name))):
            return f"$({name}{colon}{self.expand(default)})"
        return self.lookup(name) or self.expand(default)


def _too_long() -> InputError:
    cause = f"this grows past the limit of {MAX_LENGTH:,} characters."
    return InputError(cause, "Look for macros that repeat each other.")


def _split_default(body: str) -> tuple[str, str, str]:
    at = body.find(":")
    if "(" in body[: max(at, 0)]:
        pairs = _pairs(body)
        at = body.find(":", pairs.get(body.index("("), 0))
    return (body, "", "") if at < 0 else (body[:at], ":", body[at + 1 :])


def _pairs(text: str) -> dict[int, int]:
    """Where each parenthesis is closed."""
    pairs, opened = {}, []
    for found in _PARENTHESIS.finditer(text):
        if found[0] == "(":
            opened.append(found.start())
            if len(opened) > _MAX_BRACKETS:
                raise InputError(f"brackets nest over {_MAX_BRACKETS} deep here.", "Use fewer.")
        elif opened:
            pairs[opened.pop()] = found.start()
    return pairs


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[str | _Use, ...]:
    return tuple(_parts(text))


def _parts(text: str) -> Iterator[str | _Use]:
    """`$$(...)` is for later, but macros within it are for now."""
    pairs, at = _pairs(text), 0
    for found in _OPENING.finditer(text):
        function, end = functions.named(found[2]), pairs.get(found.end() - 1)
        if found.start() >= at and end and not found[1] and (function or not found[2]):
            yield text[at : found.start()]
            yield _Use(function, text[found.end() : end])
            at = end + 1
    yield text[at:]


def architecture() -> str:
    machine = os.uname().machine
    return machine.upper() if machine == "x86_64" else machine


@cache
def _built_in() -> dict[str, str]:
    return {
        "dollar": "$",
        "iswindows": "0",
        "islinux": "1",
        "opsys": "LINUX",
        "arch": architecture(),
    }


def calendar() -> dict[str, str]:
    """The macros that tell when the file was read."""
    now = time.localtime()
    forms = {"year": "%Y", "month": "%m", "day": "%d", "submit_time": "%s"}
    return {name: time.strftime(form, now) for name, form in forms.items()}
