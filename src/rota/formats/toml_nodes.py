"""TOML as nodes. tomllib keeps no line numbers, so a second, rougher pass finds them."""

import re
import tomllib

from rota.formats.files import lookalike
from rota.formats.nodes import Node
from rota.model.errors import InputError, Origin

Path = tuple[str, ...]

_PART = r"""(?:[A-Za-z0-9_-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_KEY = rf"{_PART}(?:[ \t]*\.[ \t]*{_PART})*"
_TOKEN = re.compile(
    rf"^[ \t]*\[\[?[ \t]*(?P<table>{_KEY})[ \t]*\]\]?[ \t]*(?:#.*)?$"
    rf"|^[ \t]*(?P<key>{_KEY})[ \t]*="
    r'''|"""(?:[^\\]|\\[\s\S])*?"{3,5}|'{3}[\s\S]*?'{3,5}|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*''',
    re.MULTILINE,
)


def read_toml(text: str, file: str) -> Node:
    try:
        return _node(tomllib.loads(text), (), _lines(text), Origin(file, 1))
    except RecursionError:
        raise InputError("values are nested too deeply.", "Flatten them.", Origin(file)) from None
    except ValueError as error:
        cause, _, place = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", place)
        line = int(found[1]) if found else text.rstrip("\n").count("\n") + 1
        twice = cause.startswith(("Cannot overwrite", "Cannot declare"))
        raise InputError(
            f"this is not valid TOML: {cause[:1].lower()}{cause[1:]}.",
            "Give each key and table once."
            if twice
            else lookalike(text, line)
            or 'Write key = value, with text in straight quotes, like mem = "32G".',
            Origin(file, line),
        ) from None


def _lines(text: str) -> dict[Path, int]:
    """The line on which each table and key is first named."""
    lines: dict[Path, int] = {}
    table: Path = ()
    line, at = 1, 0
    for token in _TOKEN.finditer(text):
        if written := token["table"] or token["key"]:
            line += text.count("\n", at, token.start())
            at = token.start()
            parts = tuple(part.strip("\"'") for part in re.findall(_PART, written))
            table, path = (parts, parts) if token["table"] else (table, table + parts)
            for length in range(1, len(path) + 1):
                lines.setdefault(path[:length], line)
    return lines


def _node(value: object, path: Path, lines: dict[Path, int], outer: Origin) -> Node:
    origin = Origin(outer.file, lines.get(path, outer.line))
    if isinstance(value, dict):
        return Node({k: _node(v, (*path, k), lines, origin) for k, v in value.items()}, origin)
    if isinstance(value, list):
        return Node([_node(item, path, lines, origin) for item in value], origin)
    if isinstance(value, str):
        return Node(value, origin, quoted=True)
    return Node(str(value).lower(), origin)
