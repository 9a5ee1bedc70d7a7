"""Building, cutting and comparing strings. Lengths and offsets count UTF-8 bytes."""

from collections.abc import Callable, Iterable

from rota.classad.functions.conversions import to_string
from rota.classad.registry import builtin, check_length
from rota.classad.runtime import Datum, Items, Scope
from rota.classad.values import ERROR, UNDEFINED, Special, lower, upper, utf8, wrap

_BLANKS = " \t\n\r\v\f"


@builtin("size", passes_undefined=True)
def size(value: Datum) -> Datum:
    match value:
        case str():
            return len(utf8(value))
        case Items():
            return len(value.members)
        case Scope():
            return len(value.attributes)
    return ERROR


@builtin("strcat")
def concatenate(*values: Datum) -> Datum:
    return _joined("", values)


@builtin("join")
def join(separator: Datum, *values: Datum) -> Datum:
    members: Iterable[Datum] = values
    if not values and isinstance(separator, Items):
        separator, members = "", separator
    elif len(values) == 1 and isinstance(values[0], Items):
        members = values[0]
    glue = "" if separator is UNDEFINED else to_string(separator)
    if isinstance(glue, Special):
        return glue
    found = list(members)
    defined = [member for member in found if member is not UNDEFINED]
    if not defined and (found or separator is UNDEFINED):
        return UNDEFINED
    return _joined(glue, defined)


def _joined(glue: str, values: Iterable[Datum]) -> Datum:
    parts: list[str] = []
    length = -len(glue)
    for part in map(to_string, values):
        if isinstance(part, Special):
            return part
        length += len(glue) + len(part)
        check_length(length)
        if part or parts:  # HTCondor puts no separator after leading empty strings.
            parts.append(part)
    return glue.join(parts)


@builtin("substr", str, int, int, passes_undefined=True)
def substring(text: str, offset: int, length: int | None = None) -> str:
    rest = utf8(text)[wrap(offset, 32) :]
    return (rest if length is None else rest[: wrap(length, 32)]).decode(errors="replace")


def _recasing(name: str, recase: Callable[[str], str]) -> None:
    @builtin(name)
    def recased(value: Datum) -> Datum:
        text = to_string(value)
        return text if isinstance(text, Special) else recase(text)


def _ordering(name: str, key: Callable[[str], str]) -> None:
    @builtin(name, passes_undefined=True)
    def order(left: Datum, right: Datum) -> Datum:
        one, other = to_string(left), to_string(right)
        if isinstance(one, Special) or isinstance(other, Special):
            return ERROR
        return (key(one) > key(other)) - (key(one) < key(other))


_recasing("toLower", lower)
_recasing("toUpper", upper)
_ordering("strcmp", str)
_ordering("stricmp", lower)


@builtin("split", str, str)
def split(scope: Scope, text: str, separators: str = ", \t") -> list[str]:
    """Separators merge, but one that repeats and is not a blank marks an empty field."""
    scope.run.spend(len(text) // 4)
    marks = set(separators)
    fields: list[str] = []
    start, previous = 0, ""
    for position, character in enumerate(text):
        if character not in marks:
            previous = ""
            continue
        if position > start:
            fields.append(text[start:position])
        start = position + 1
        if character not in _BLANKS:
            if character == previous:
                fields.append("")
            previous = character
    return [*fields, text[start:]] if start < len(text) else fields


@builtin("splitUserName", str)
def split_user_name(name: str) -> list[str]:
    user, _, domain = name.partition("@")
    return [user, domain]


@builtin("splitSlotName", str)
def split_slot_name(name: str) -> list[str]:
    return name.split("@", 1) if "@" in name else ["", name]
