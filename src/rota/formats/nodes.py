"""Values as they were written, each with its place, and the readers that give them a meaning.

YAML, TOML and options all become nodes, so that a value means the same wherever it is written.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar

from rota.model import units
from rota.model.errors import InputError, Origin, suggest
from rota.model.job import Attribute
from rota.model.limits import MAX_EXPRESSION_LENGTH, MAX_NUMBER

T = TypeVar("T")

_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_REAL = re.compile(r"[-+]?(?:[0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_NULLS = ("", "~", "null", "Null", "NULL")
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Node(NamedTuple):
    value: "str | list[Node] | dict[str, Node]"
    origin: Origin
    """In a mapping, the line of the key."""
    quoted: bool = False
    """Whether it is text whatever it looks like."""

    @property
    def null(self) -> bool:
        return not self.quoted and self.value in _NULLS

    def error(self, cause: str, mend: str) -> InputError:
        return InputError(cause, mend, self.origin)

    def unlike(self, expected: str, mend: str) -> InputError:
        if isinstance(self.value, str):
            found = f'"{self.value[:60]}"' if self.value else "nothing"
        else:
            found = "a list" if isinstance(self.value, list) else "a mapping"
        return self.error(f"expected {expected}, but found {found}.", mend)


def checked(node: Node, read: Callable[[str], T]) -> T:
    """Apply one of the model's parsers to a node's text, and place its error."""
    try:
        return read(text(node))
    except InputError as error:
        raise error.at(node.origin) from None


def text(node: Node) -> str:
    if not isinstance(node.value, str):
        raise node.unlike("one value", 'Give one, in quotes if it holds ": ", "[" or "{".')
    if "\0" in node.value:
        raise node.error("this value holds a NUL character.", "Remove it.")
    return node.value


def word(node: Node) -> str:
    """Text that may not be empty."""
    if not (found := text(node).strip()):
        raise node.unlike("a value", "Give one, or leave the setting out.")
    return found


def items(node: Node) -> list[Node]:
    """A list, where one value stands for a list of one."""
    if isinstance(node.value, list):
        return node.value
    return [] if node.null else [node]


def names(node: Node) -> list[Node]:
    """Like `items`, for words that hold no commas, so that `a, b` is a list too."""
    if isinstance(node.value, str) and not node.null:
        return [Node(part.strip(), node.origin) for part in node.value.split(",") if part.strip()]
    return items(node)


def mapping(node: Node, example: str = "key: value") -> dict[str, Node]:
    if isinstance(node.value, dict):
        return node.value
    if node.null:
        return {}
    raise node.unlike("a mapping", f"Write it like {example}.")


def check_keys(entries: dict[str, Node], where: str, known: Collection[str]) -> None:
    for key, node in entries.items():
        if key not in known:
            raise node.error(
                f'"{key}" is not a key of {where}.',
                suggest(key, known, f"The keys are {', '.join(known)}."),
            )


def choice(node: Node, choices: Collection[str]) -> str:
    found = text(node).strip().lower()
    if found not in choices:
        raise node.unlike(
            f"one of {', '.join(choices)}", suggest(found, choices, "Choose one of them.")
        )
    return found


def flag(node: Node) -> bool:
    found = FLAGS.get(text(node).strip().lower())
    if found is None:
        raise node.unlike("true or false", "Write one of those.")
    return found


def whole(node: Node, least: int = 0, most: int = MAX_NUMBER) -> int:
    found = re.sub(r"\.0+$", "", text(node).strip())
    if not _WHOLE.fullmatch(found):
        raise node.unlike("a whole number", f"Write it in digits, like {max(least, 2)}.")
    return int(_within(node, int(found), least, most))


def number(node: Node, least: int = 0, most: int = MAX_NUMBER) -> float:
    found = text(node).strip()
    if not _REAL.fullmatch(found):
        raise node.unlike("a number", "Write it in digits, like 2 or 1.5.")
    value = _within(node, float(found), least, most)
    return int(value) if value == int(value) else value


def _within(node: Node, value: float, least: int, most: int) -> float:
    if value < least:
        raise node.error(f"{node.value} is too small.", f"The least is {least:,}.")
    if value > most:
        raise node.error(f"{node.value} is too large.", f"The most is {most:,}.")
    return value


def positive(node: Node) -> int:
    return whole(node, least=1)


def size(node: Node) -> int:
    if not (mib := checked(node, units.parse_size)):
        raise node.error("this size cannot be zero.", "Write it like 512M or 4G, or leave it out.")
    return mib


def duration(node: Node) -> int:
    return checked(node, units.parse_duration)


def positive_duration(node: Node) -> int:
    if not (seconds := duration(node)):
        raise node.error("this time cannot be zero.", "Write it like 90s or 1h30m.")
    return seconds


def expression(node: Node) -> str:
    """The text of a ClassAd expression, once it is known to parse."""
    from rota import classad

    source = word(node)
    if len(source) > MAX_EXPRESSION_LENGTH:
        raise node.error(
            f"this expression is longer than the limit of {MAX_EXPRESSION_LENGTH:,} characters.",
            "Shorten it.",
        )
    try:
        classad.parse(source)
    except classad.ClassAdSyntaxError as error:
        line = source.split("\n")[error.line - 1 :][:1] or [source]
        raise node.error(
            f'in the expression "{line[0][:80]}", at column {error.column}: {error.cause}',
            error.mend or "Write it like Memory >= 16384 && HasAVX2.",
        ) from None
    return source


def attributes(node: Node) -> dict[str, Attribute]:
    """Attributes of an ad. Unquoted numbers, true and false have their types."""
    from rota import classad

    found: dict[str, Attribute] = {}
    spelled: dict[str, str] = {}
    for name, entry in mapping(node, "a name with a value for each attribute").items():
        if not classad.is_name(name):
            raise entry.error(
                f'"{name}" cannot be an attribute\'s name.',
                'Use letters, digits and "_", and no word of the ClassAd language.',
            )
        if (other := spelled.setdefault(name.lower(), name)) != name:
            raise entry.error(
                f'"{name}" and "{other}" are the same attribute: case is ignored.', "Remove one."
            )
        many = isinstance(entry.value, list)
        found[name] = [_typed(item) for item in items(entry)] if many else _typed(entry)
    return found


def _typed(node: Node) -> bool | int | float | str:
    written = text(node)
    if node.quoted:
        return written
    if written.lower() in ("true", "false"):
        return written.lower() == "true"
    if re.match(r"0[0-9]", written) or not _REAL.fullmatch(written):
        return written
    return int(written) if _WHOLE.fullmatch(written) else float(written)


def resources(node: Node) -> dict[str, int]:
    """Counts of named resources."""
    entries = mapping(node, "a name with a count for each resource")
    for name, entry in entries.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}", name):
            raise entry.error(
                f'"{name}" cannot be a resource\'s name.', 'Use letters, digits, "_", "." and "-".'
            )
        if name.lower() in ("cpus", "mem", "disk", "gpus"):
            raise entry.error(
                f'"{name}" is not a named resource.',
                f'It has a setting of its own, "{name.lower()}".',
            )
    return {name: whole(entry) for name, entry in entries.items()}
