"""YAML as nodes, with scalars as written: `10:30`, `no` and `007` stay text.

The tree is built from the parser's events and without recursion. libyaml's own composer
overflows the C stack on deep nesting, and cannot be stopped at a limit.
"""

import re
from typing import Any

import yaml

from rota.formats.files import lookalike
from rota.formats.nodes import Node
from rota.model.errors import InputError, Origin

MAX_DEPTH = 32
MAX_ALIASED_VALUES = 1_000_000

_CHARACTERS_PER_VALUE = 100
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TEXT_TAG = "tag:yaml.org,2002:str"
_QUOTE = "Put the value in quotes."


class Anchors:
    """Those defined so far, and how much has been copied from them."""

    def __init__(self, nodes: dict[str, tuple[Node, int]] | None = None) -> None:
        self.nodes = {} if nodes is None else nodes
        """Each with its weight: how many values it would have if its aliases were written out."""
        self.definitions = len(self.nodes)
        self.aliased = 0

    def copy(self) -> "Anchors":
        made = Anchors(dict(self.nodes))
        made.aliased = self.aliased
        return made

    def spend(self, weight: int, origin: Origin) -> None:
        self.aliased += weight
        if self.aliased > MAX_ALIASED_VALUES:
            raise InputError(
                f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values.",
                'Put what steps share under "defaults".',
                origin,
            )


def read_yaml(text: str, file: str, repeats: list[str] | None = None) -> Node:
    """With `repeats`, the last of two equal keys holds, as in Ruby, and a warning is added."""
    return _read(text, _Tree(Origin(file, 1), numbered=True, repeats=repeats))


def read_yaml_part(file: str, one_line: bool, text: str, line: int, anchors: Anchors) -> Node:
    """Text that starts on this line of its file, unless that has but one. Errors' lines are off."""
    return _read(text, _Tree(Origin(file, 1 if one_line else line), not one_line, anchors=anchors))


def read_yaml_value(text: str, origin: Origin) -> Node:
    """YAML that was given in an option, which has no lines to name."""
    return _read(text, _Tree(Origin(origin.file), numbered=False))


def _read(text: str, tree: "_Tree") -> Node:
    try:
        for event in yaml.parse(text, _LOADER):
            tree.take(event)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text, tree) from None
    except yaml.reader.ReaderError as error:
        char = error.character if isinstance(error.character, str) else chr(error.character)
        raise InputError(
            f"YAML does not allow the character U+{ord(char):04X}.",
            "Remove it.",
            tree.origin(text.count("\n", 0, max(text.find(char), 0))),
        ) from None
    return tree.root or Node("", tree.origin(0))


class _Open:
    """A list or a mapping whose end has not been read."""

    __slots__ = ("anchor", "key", "merged", "node", "weight")

    def __init__(self, node: Node, anchor: str | None) -> None:
        self.node = node
        self.anchor = anchor
        self.weight = 1
        self.key: Node | None = None
        self.merged: list[Node] = []


class _Tree:
    def __init__(
        self,
        start: Origin,
        numbered: bool,
        repeats: list[str] | None = None,
        anchors: Anchors | None = None,
    ) -> None:
        """Unless it is `numbered`, all of it is at `start`."""
        self.root: Node | None = None
        self._file, self._first_line = start.file, start.line or 0
        self._only = None if numbered else start
        self._repeats = repeats
        self._latest = self.origin(0)  # The values of one line share it.
        self._open: list[_Open] = []
        self._anchors = anchors or Anchors()

    def origin(self, line: int) -> Origin:
        return self._only or Origin(self._file, line + self._first_line)

    def take(self, event: Any) -> None:
        if isinstance(event, yaml.ScalarEvent):
            quoted = bool(event.style) or event.tag == _TEXT_TAG
            node = Node(event.value, self._start(event), quoted)
            self._add(node, 1 + len(event.value) // _CHARACTERS_PER_VALUE, event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            node = Node({} if isinstance(event, yaml.MappingStartEvent) else [], self._start(event))
            if len(self._open) == MAX_DEPTH:
                raise _too_deep(node.origin)
            self._open.append(_Open(node, event.anchor))
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = self._open.pop()
            self._add(_merge(ended.node, ended.merged), ended.weight, ended.anchor)
        elif isinstance(event, yaml.AliasEvent):
            self._alias(event)

    def _start(self, event: Any) -> Origin:
        if self._latest.line != event.start_mark.line + self._first_line:
            self._latest = self.origin(event.start_mark.line)
        origin = self._latest
        if event.tag is not None and not event.tag.startswith("tag:yaml.org,2002:"):
            raise InputError('YAML reads a value that starts with "!" as a tag.', _QUOTE, origin)
        return origin

    def _alias(self, event: Any) -> None:
        origin = self.origin(event.start_mark.line)
        if event.anchor not in self._anchors.nodes:
            raise InputError(
                f'"*{event.anchor}" is an alias, but no "&{event.anchor}" ends before it.',
                "Define the anchor first. For text that starts with *, use quotes.",
                origin,
            )
        node, weight = self._anchors.nodes[event.anchor]
        self._anchors.spend(weight, origin)
        self._add(node._replace(origin=origin), weight, None)

    def _add(self, node: Node, weight: int, anchor: str | None) -> None:
        if anchor is not None:
            self._anchors.nodes[anchor] = node, weight
            self._anchors.definitions += 1
        if not self._open:
            self._set_root(node)
            return
        parent = self._open[-1]
        parent.weight += weight
        holder = parent.node.value
        if isinstance(holder, list):
            holder.append(node)
        elif parent.key is None:
            parent.key = node
        elif isinstance(holder, dict):
            key, parent.key = parent.key, None
            if key.value == "<<" and not key.quoted:
                parent.merged += node.value if isinstance(node.value, list) else [node]
            else:
                _put(holder, key, node, self._repeats)

    def _set_root(self, node: Node) -> None:
        if self.root is None or self.root.null:
            self.root = node
        elif not node.null:
            raise node.error("a second YAML document starts here.", 'Remove the "---" above it.')


def _put(entries: dict[str, Node], key: Node, value: Node, repeats: list[str] | None) -> None:
    if not isinstance(key.value, str):
        raise key.error("YAML reads the brackets here as a key.", _QUOTE)
    if (first := entries.get(key.value)) is not None:
        where = f", first on line {first.origin.line}" if first.origin.line else ""
        cause = f'"{key.value}" is given twice{where}.'
        if repeats is None:
            raise key.error(cause, "Rename or remove one.")
        repeats.append(f"{key.origin}: {cause} Only the last counts.")
    entries[key.value] = Node(value.value, key.origin, value.quoted)


def _merge(node: Node, sources: list[Node]) -> Node:
    """Apply `<<`: the mapping's own keys win, then the earlier sources."""
    for source in sources:
        if not isinstance(source.value, dict) or not isinstance(node.value, dict):
            raise source.unlike('a mapping after "<<"', "Write it like <<: *name.")
        for key, value in source.value.items():
            node.value.setdefault(key, value)
    return node


def _too_deep(origin: Origin) -> InputError:
    cause = f"values are nested deeper than the limit of {MAX_DEPTH}."
    return InputError(cause, "Flatten them.", origin)


def _explain(error: yaml.MarkedYAMLError, text: str, tree: _Tree) -> InputError:
    problem, context = error.problem or "", error.context or ""
    # An unclosed quote or bracket is noticed far from where it was opened.
    opened = "quoted scalar" in context or "simple key" in context or "flow" in context
    here = error.problem_mark.line if error.problem_mark else 0
    start = error.context_mark.line if opened and error.context_mark else here
    if "nesting depth" in problem:  # libyaml looks ahead, and may reach its own limit first.
        return _too_deep(tree.origin(here))
    lines = re.split("[\n\x85\u2028\u2029]", text)
    line = lines[min(here, len(lines) - 1)]
    column = error.problem_mark.column if error.problem_mark else 0
    if slot := re.match(r"\$\{\w*\}?", line[max(column - 1, 0) :]):
        return InputError(
            f"YAML cannot read {slot[0]} inside brackets without quotes.",
            f'Quote the whole value, like "{slot[0]}".',
            tree.origin(here),
        )
    return InputError(
        f"this is not valid YAML: {problem}{f' ({context})' if context else ''}.",
        lookalike(text, here + 1) or _mend(f"{problem} {context}", line),
        tree.origin(min(start, len(text.rstrip("\n").split("\n")) - 1)),
    )


def _mend(problem: str, line: str) -> str:
    if re.match(r" *\t", line):
        return "Indent with spaces, not tabs."
    if "escape" in problem or "hexdecimal" in problem:
        return "Use single quotes, in which a backslash is itself."
    if "quoted scalar" in problem:
        return "Close the quote."
    if "flow" in problem:
        return 'Close the bracket, and quote any item that holds "{", "[", "," or ": ".'
    if "simple key" in problem:
        return 'Write "key: value", with a space after the colon.'
    return (
        'Check the indentation. Quote the whole of a value that holds ": ", or that starts with '
        "a quote, a bracket or one of ! & * % @ `."
    )
