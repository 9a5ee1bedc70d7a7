"""Macro functions, such as `$INT(name)` and `$Fnx(name)`."""

import os
import posixpath
import random
import re
from collections.abc import Callable
from functools import partial
from typing import Protocol

from rota.formats.condor import expressions, marks
from rota.model.errors import InputError
from rota.model.limits import MAX_NUMBER

_FORMAT = re.compile(
    r"((?:[^%]|%%)*%[-+ #0]*[0-9]{0,3}(?:\.[0-9]{1,3})?)l*([a-zA-Z])((?:[^%]|%%)*)"
)
_INDEX = (-MAX_NUMBER, MAX_NUMBER)


class Context(Protocol):
    folder: str

    def lookup(self, name: str) -> str | None: ...

    def vary(self) -> None: ...


Function = Callable[[Context, str], str]
"""It is given the text between its parentheses, with the macros there expanded."""


def named(name: str) -> Function | None:
    if re.fullmatch(r"F[fpduwnxbqaFPDUWNXBQA]*", name):
        return partial(_file_parts, name[1:].lower())
    return _FUNCTIONS.get(name)


def _operand(context: Context, written: str) -> str:
    """The value of the macro that it names, or else itself."""
    value = context.lookup(written := written.strip())
    return written if value is None else value


def _env(context: Context, body: str) -> str:
    name, colon, default = marks.known(body).partition(":")
    return os.environ.get(name.strip(), default if colon else "UNDEFINED")


def _formatted(usual: str, context: Context, body: str) -> str:
    written, _, form = body.partition(",")
    text = _operand(context, written)
    if usual == "%d" and not form and text in (marks.PROCESS, marks.JOB, marks.RETRY):
        return text
    parts = _FORMAT.fullmatch(marks.known(form) or usual)
    if not parts or parts[2] not in ("s" if usual == "%s" else "diouxXeEfFgG"):
        raise InputError(f'"{marks.shown(form)}" is not a format here.', f"Write it like {usual}.")
    value: str | float
    if usual == "%s":
        value = expressions.text_of(expressions.value_of(text)) if text[:1] == '"' else text
        marks.known(value)
    else:
        value = expressions.number(text)
        value = int(value) if usual == "%d" or parts[2] in "diouxX" else value
    return "".join(parts.groups()) % value


def _eval(context: Context, body: str) -> str:
    return expressions.text_of(expressions.value_of(_operand(context, body)))


def _choices(context: Context, written: str) -> list[str]:
    listed = written if "," in written else _operand(context, written)
    return [choice.strip() for choice in listed.split(",")]


def _choice(context: Context, body: str) -> str:
    index, comma, written = body.partition(",")
    if not comma:
        raise InputError("$CHOICE has no list.", "Write it like $CHOICE(index, a, b).")
    choices = _choices(context, written)
    return choices[expressions.whole(_operand(context, index), 0, len(choices) - 1)]


def _random_choice(context: Context, body: str) -> str:
    context.vary()
    return random.choice(_choices(context, body))


def _random_integer(context: Context, body: str) -> str:
    context.vary()
    bounds = [expressions.whole(part, -(2**62), 2**62 - 2) for part in body.split(",")]
    if len(bounds) not in (2, 3) or bounds[0] > bounds[1] or min(bounds[2:], default=1) < 1:
        mend = "Write it like $RANDOM_INTEGER(1, 100), with a step last if you want one."
        raise InputError(f'$RANDOM_INTEGER has no range in "{marks.shown(body)}".', mend)
    return str(random.randrange(bounds[0], bounds[1] + 1, *bounds[2:]))


def _substr(context: Context, body: str) -> str:
    name, *written = body.split(",")
    if len(written) not in (1, 2):
        raise InputError("$SUBSTR needs a start.", "Write it like $SUBSTR(name, 2, 3).")
    start, *length = (expressions.whole(_operand(context, part), *_INDEX) for part in written)
    rest = marks.known(context.lookup(name.strip()) or "")[start:]
    return rest[: length[0]] if length else rest


def _basename(context: Context, body: str) -> str:
    name, _, suffix = body.partition(",")
    return _file_parts("nx", context, name).removesuffix(suffix.strip())


def _file_parts(letters: str, context: Context, body: str) -> str:
    path = _operand(context, body)
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in letters:
        path = posixpath.join(context.folder, path)
    if "u" in letters:
        path = path.replace("\\", "/")
    if not set(letters).isdisjoint("pdnx"):
        path = _parts(letters, path)
    if "w" in letters:
        path = path.replace("/", "\\")
    quote = "" if "q" not in letters else "'" if "a" in letters else '"'
    return f"{quote}{path}{quote}"


def _parts(letters: str, path: str) -> str:
    head, slash, name = path.rpartition("/")
    stem, extension = posixpath.splitext(name)
    if depth := letters.count("d"):
        folder = "/".join(head.split("/")[-depth:]) + slash
    else:
        folder = head + slash if "p" in letters else ""
    if "n" in letters:
        return folder + (name if "x" in letters else stem)
    if "x" not in letters:
        return folder.removesuffix("/") if "b" in letters else folder
    if "p" in letters or depth:
        return folder + name
    return extension[1:] if "b" in letters else extension


_FUNCTIONS: dict[str, Function] = {
    "ENV": _env,
    "INT": partial(_formatted, "%d"),
    "REAL": partial(_formatted, "%.16G"),
    "STRING": partial(_formatted, "%s"),
    "EVAL": _eval,
    "CHOICE": _choice,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "SUBSTR": _substr,
    "BASENAME": _basename,
    "DIRNAME": partial(_file_parts, "p"),
}
