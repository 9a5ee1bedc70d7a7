"""Where a parameter's values come from: a list, a range, files' names, or a file."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial

from rota.formats import nodes
from rota.formats.files import STDIN, check_utf8
from rota.formats.nodes import Node
from rota.formats.numbers import number_table
from rota.model import text
from rota.model.draft import Declaration
from rota.model.errors import InputError
from rota.model.job import Table
from rota.model.value_checks import check_parameter_name

_FIELD = re.compile(rf"\{{({text.NAME.pattern})\}}")
_PATTERN_PART = re.compile(rf"{_FIELD.pattern}|(?<![^/])\*\*/|\*+|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "?": "[^/]"}


def declare(name: str, node: Node, folder: str) -> Declaration:
    """One entry of `params`. Its paths start from `folder`."""
    nodes.checked(Node(name, node.origin), check_parameter_name)
    if not isinstance(node.value, dict):
        return Declaration(node.origin, partial(_listed, name, node))
    nodes.check_keys(node.value, "a parameter", _SOURCES)
    if len(node.value) != 1:
        raise node.error(
            f'the parameter "{name}" needs exactly one source of values.',
            f"Give it one of {', '.join(_SOURCES)}.",
        )
    ((kind, source),) = node.value.items()
    linked = kind in ("csv", "tsv") or (
        kind == "match" and set(_FIELD.findall(nodes.text(source))) != {name}
    )
    return Declaration(node.origin, partial(_SOURCES[kind], name, source, folder), linked)


def _listed(name: str, node: Node) -> Table:
    if node.value == [] or (node.value == "" and not node.quoted):
        raise node.error(f'the parameter "{name}" has no values.', "Give it at least one.")
    items = node.value if isinstance(node.value, list) else [node]
    return Table(names=[name], columns=[[nodes.text(item) for item in items]])


def _range(name: str, node: Node, folder: str) -> Table:
    if not isinstance(node.value, str) or re.fullmatch(r"\s*[0-9]+\s*", node.value):
        raise node.unlike("a range with both its ends", "Write it like 1-100, or 0-20:5.")
    return nodes.checked(node, partial(number_table, name))


def _glob(name: str, node: Node, folder: str) -> Table:
    paths = {
        path
        for pattern in nodes.items(node) or [node]
        for path in _find(os.path.expanduser(nodes.word(pattern)), pattern, folder)
    }
    return Table(names=[name], columns=[sorted(paths)])


def _match(name: str, node: Node, folder: str) -> Table:
    pattern = re.sub("/+", "/", os.path.expanduser(nodes.word(node)))
    names: list[str] = []
    wildcard, regex = "", ""
    for part in _PATTERN_PART.finditer(pattern):
        if field := part[1]:
            nodes.checked(Node(field, node.origin), check_parameter_name)
            regex += f"(?P={field})" if field in names else f"(?P<{field}>[^/]+)"
            names += [] if field in names else [field]
        elif part[0] in _WILDCARDS:
            regex += _WILDCARDS[part[0]]
        else:
            regex += "[^/]*" if part[0][0] == "*" else re.escape(part[0])
        if field or set(part[0]) == {"*"}:
            wildcard += "" if wildcard.endswith("*") else "*"
        else:
            wildcard += part[0].replace("[", "[[]")
    if not names:
        raise node.error(
            f'"{pattern}" has no name in braces.', f'Write it like "reads/{{{name}}}.fq".'
        )
    matches = map(re.compile(regex, re.DOTALL).fullmatch, _find(wildcard, node, folder))
    if not (rows := sorted({found.groups() for found in matches if found})):
        raise _no_match(node, folder)
    return Table(names=names, columns=[list(column) for column in zip(*rows, strict=True)])


def _find(pattern: str, node: Node, folder: str) -> list[str]:
    import glob

    try:
        paths = glob.glob(pattern, root_dir=folder or None, recursive=True)
    except RecursionError:
        raise node.error("this pattern has too many folders.", "Shorten it.") from None
    if not paths:
        raise _no_match(node, folder)
    check_utf8(paths, node.origin)
    return paths


def _no_match(node: Node, folder: str) -> InputError:
    return node.error(
        f'no file matches "{node.value}".',
        f"Check the pattern. Relative paths start from {os.path.abspath(folder)}.",
    )


def _file(node: Node, folder: str) -> str:
    path = nodes.word(node)
    return path if path == STDIN else os.path.join(folder, os.path.expanduser(path))


def _lines(name: str, node: Node, folder: str) -> Table:
    from rota.formats.sheets import read_lines

    return Table(names=[name], columns=[read_lines(_file(node, folder), node.origin)])


def _sheet(delimiter: str, name: str, node: Node, folder: str) -> Table:
    from rota.formats.sheets import read_sheet

    path = _file(node, folder)
    return read_sheet(path, node.origin, "\t" if path.lower().endswith(".tsv") else delimiter)


_SOURCES: Mapping[str, Callable[[str, Node, str], Table]] = {
    "range": _range,
    "glob": _glob,
    "match": _match,
    "lines": _lines,
    "csv": partial(_sheet, ","),
    "tsv": partial(_sheet, "\t"),
}
