"""A submit description's statements, carried out in order: definitions, conditions and includes."""

import operator
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rota.formats.condor import expressions, marks
from rota.formats.condor.items import Queue, read_queue
from rota.formats.condor.lines import Line, uncommented
from rota.formats.condor.macros import Definition, Macros
from rota.formats.condor.reading import Reading
from rota.formats.files import lookalike
from rota.model.errors import InputError, Origin

VERSION = (24, 0, 24)
"""The HTCondor that `if version` takes rota for."""

_DEFINITION = re.compile(r"(\+?[\w.-]+)\s*=(.*)", re.DOTALL)
_DIRECTIVE = re.compile(r"(include|use|error|warning)\b([^:=]*):(.*)", re.IGNORECASE)
_KEYWORD = re.compile(r"(if|elif|else|endif|queue)(?![\w.=])\s*(?![\s=])(.*)", re.IGNORECASE)
_VERSION = re.compile(r"version\s*([<>=!]=|[<>])\s*([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})")
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# A `#` before anything but a space is likelier to be meant for the program in these.
_FREE_TEXT = ("arguments", "args", "environment", "env", "shell")


@dataclass(slots=True)
class _Condition:
    origin: Origin
    holds: bool
    decided: bool
    """Whether no later branch can hold."""
    had_else: bool = False


def queues(lines: Sequence[Line], macros: Macros, reading: Reading) -> Iterator[Queue]:
    """Each `queue` statement, at a moment when the macros are as it finds them."""
    conditions: list[_Condition] = []
    following = iter(lines)
    for line in following:
        active = not conditions or conditions[-1].holds
        try:
            keyword = _KEYWORD.match(line.text)
            if keyword and keyword[1].lower() != "queue":
                _branch(keyword[1].lower(), uncommented(f" {keyword[2]}"), line, conditions, macros)
            elif not active:
                continue
            elif keyword:
                yield read_queue(line, following, macros)
            elif defined := _DEFINITION.match(line.text):
                macros.define(_definition(defined[1], defined[2], line))
            elif directive := _DIRECTIVE.match(uncommented(line.text)):
                yield from _direct(directive, line.origin, macros, reading)
            else:
                raise InputError(
                    f'"{marks.shown(line.text)}" is neither a command nor a queue statement.',
                    lookalike(line.text, 1) or "Write it like name = value.",
                )
        except InputError as error:
            raise error.at(line.origin) from None
    if conditions:
        raise InputError('this "if" has no "endif".', "Add one.", conditions[-1].origin)


def _definition(name: str, written: str, line: Line) -> Definition:
    keep_words = name.lower() in _FREE_TEXT or written.lstrip().startswith("#")
    text = "\n".join(line.body) if line.body else uncommented(written, keep_words).strip()
    return Definition(macro_name(name), text, line.origin)


def macro_name(written: str) -> str:
    return f"MY.{written[1:]}" if written.startswith("+") else written


def _branch(word: str, test: str, line: Line, conditions: list[_Condition], macros: Macros) -> None:
    if word == "if":
        skipped = bool(conditions) and not conditions[-1].holds
        holds = not skipped and _holds(test, macros)
        conditions.append(_Condition(line.origin, holds, skipped or holds))
        return
    if not conditions or (conditions[-1].had_else and word != "endif"):
        raise InputError(f'this "{word}" belongs to no "if".', "Remove it, or add one.")
    if word != "elif" and test.strip():
        raise InputError(f'text follows "{word}".', 'For another condition, write "elif".')
    if word == "endif":
        conditions.pop()
        return
    last = conditions[-1]
    last.had_else = word == "else"
    last.holds = not last.decided and (last.had_else or _holds(test, macros))
    last.decided |= last.holds


def _holds(written: str, macros: Macros) -> bool:
    if not written.strip():
        raise InputError("this condition is empty.", "Write it like if defined name.")
    text = macros.expand(written).strip()
    test = text.lstrip("! \t")
    negated = text.count("!", 0, len(text) - len(test)) % 2 == 1
    if defined := re.fullmatch(r"defined(?:\s+(.*))?", test, re.IGNORECASE | re.DOTALL):
        # `defined $(name)` asks whether that left anything.
        name = defined[1] or ""
        return negated != bool(name if "$(" in written else macros.lookup(name))
    if version := _VERSION.fullmatch(test.lower()):
        parts = tuple(map(int, version[2].split(".")))
        return negated != bool(_COMPARISONS[version[1]](VERSION[: len(parts)], parts))
    if re.fullmatch(r"[\w.]*", test):
        return negated != expressions.truth(test)
    return expressions.truth(marks.known(text))


def _direct(
    directive: re.Match[str], origin: Origin, macros: Macros, reading: Reading
) -> Iterator[Queue]:
    word, options = directive[1].lower(), directive[2].lower().split()
    text = marks.known(macros.expand(directive[3])).strip()
    if word == "error":
        raise InputError(f"the file says to stop: {text}")
    if word == "warning":
        reading.warn(text, origin)
    elif word == "use":
        cause = f'"{marks.shown(text)}" is a template that only an HTCondor site has.'
        reading.refuse(cause, "Write its commands out here.", origin)
    elif "command" in options or text.endswith("|"):
        raise InputError(
            f'this includes what "{marks.shown(text.rstrip("|"))}" prints, and rota runs nothing '
            "while it reads a file.",
            "Run it yourself, save what it prints, and include that file.",
        )
    elif not text or options not in ([], ["ifexist"]):
        raise InputError("this include is malformed.", "Write it like include : common.sub.")
    else:
        path = os.path.join(macros.folder, text)
        beside = os.path.join(os.path.dirname(os.path.abspath(origin.file)), text)
        found = next(filter(os.path.exists, (path, beside)), None)
        if found or not options:
            with reading.files.included(found or path, origin) as lines:
                yield from queues(lines, macros, reading)
