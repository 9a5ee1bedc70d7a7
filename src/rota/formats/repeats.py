"""A job file of many steps, read at the cost of its distinct settings.

The text of `steps` is cut into one piece for each step. Without their own values, most pieces are
the same. The YAML parser reads the first of each kind, and the rest become `Repeat`s of it.
Whatever is in doubt, and every YAML error, is left to a reading of the whole file.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from rota.formats import own_values
from rota.formats.nodes import Node
from rota.formats.yaml_nodes import Anchors, read_yaml_part
from rota.model.draft import Repeat, StepDraft, variables_in
from rota.model.errors import InputError
from rota.model.limits import MAX_NAME_LENGTH, MAX_STEPS

FEWEST_STEPS = 50

_SECTION = re.compile(
    r'^(?:steps:| *"steps":( \{)) *(?:#.*)?\n(?: *(?:#.*)?\n)*( +)["\w]', re.MULTILINE
)
_NAME = rf"\w[\w.+@-]{{0,{MAX_NAME_LENGTH - 1}}}"
_PROBE, _NEXT = "rota-probe", "rota next"

_Parse = Callable[[str, int, Anchors], Node]
_Cut = Callable[[str], list[Any]]
MakeStep = Callable[[str, Node], StepDraft]


class _DoubtError(Exception):
    """The file is not what it seemed."""


class _Kind(NamedTuple):
    example: StepDraft
    aliased: int
    fields: list[tuple[int, str, own_values.Convert]]
    """For each own value: where it is among a piece's parts, and what it becomes."""


def read(text: str, file: str, make: MakeStep) -> tuple[Node, list[StepDraft | Repeat]] | None:
    """The file with only its last step, and all the steps before that. None if it will not do."""
    one_line = text.startswith("{") and "\n" not in text.rstrip()
    if one_line:
        try:
            text = msgspec.json.format(text, indent=1)
        except (msgspec.DecodeError, RecursionError):
            return None
    section = _SECTION.search(text) if text.count("\n") >= FEWEST_STEPS else None
    if section is None or not text.replace("\n", "").replace("\t", "").isprintable():
        return None
    try:
        return _Reader(text, section, partial(read_yaml_part, file, one_line), make).read()
    except (_DoubtError, InputError):
        return None


class _Reader:
    def __init__(self, text: str, section: re.Match[str], parse: _Parse, make: MakeStep) -> None:
        self._read, self._make = parse, make
        self._in_braces, self._indent = bool(section[1]), section[2]
        start = section.start(2) - 1
        outdent = re.compile(rf"\n {{0,{len(self._indent) - 1}}}[^ \n#]").search(text, start)
        stop = outdent.start() if outdent else len(text)
        self._head, self._tail = text[:start], text[stop:]
        self._heading = re.compile(rf'\n{self._indent}("{_NAME}"|{_NAME}):(?=[ \n])')
        before, *pieces = self._heading.split(text[start:stop])
        self._keys, self._bodies = pieces[::2], pieces[1::2]
        if before or not FEWEST_STEPS <= len(self._keys) <= MAX_STEPS:
            raise _DoubtError
        self._anchors = Anchors()

    def read(self) -> tuple[Node, list[StepDraft | Repeat]]:
        if not self._in_braces:
            self._read(self._head, 1, self._anchors)
        steps, line = self._steps(self._head.count("\n") + 2)
        gap = "\n" * (line - self._head.count("\n") - 1)
        # The last step stands for all, under a name that shows where they belong.
        frame = f"{self._head}{gap}{self._indent}{_NEXT}:{self._bodies[-1]}{self._tail}"
        if self._in_braces and self._anchors.nodes:
            raise _DoubtError
        root = self._read(frame, 1, self._anchors.copy())
        section = root.value.get("steps") if isinstance(root.value, dict) else None
        rest = section.value if section else None
        if not isinstance(rest, dict) or list(rest) != [_NEXT] or _NEXT in self._head + self._tail:
            raise _DoubtError
        name = self._keys[-1].strip('"')
        rest[name] = rest.pop(_NEXT)
        if len({name, *(step.name for step in steps)}) < len(self._keys):
            raise _DoubtError
        return root, steps

    def _steps(self, line: int) -> tuple[list[StepDraft | Repeat], int]:
        """All but the last, and the line of that."""
        steps: list[StepDraft | Repeat] = []
        kinds: dict[Hashable, _Kind | None] = {}
        firsts: dict[Hashable, tuple[StepDraft, int]] = {}
        cut_braces, cut_block = self._cutters()
        for key, body in zip(self._keys[:-1], self._bodies, strict=False):
            name = key.strip('"')
            # By turns: other text, and the two groups of an own value.
            parts = cut_braces(body) if body[:2] == " {" else cut_block(body)
            shape = (*parts[::3], *_variables(parts)) if "$" in body else tuple(parts[::3])
            if (kind := kinds.get(shape)) is None and shape in firsts and shape not in kinds:
                kind = kinds[shape] = self._kind(key, parts, *firsts[shape])
            if kind and (own := _own(kind, parts)) is not None:
                if kind.aliased:
                    self._anchors.spend(kind.aliased, kind.example.origin)
                steps.append(Repeat(name, kind.example, own, partial(self._again, key, body, line)))
            else:
                spent = self._anchors.aliased
                steps.append(step := self._make(name, self._parse(key, body, line, self._anchors)))
                firsts.setdefault(shape, (step, self._anchors.aliased - spent))
            line += body.count("\n") + 1
        return steps, line

    def _cutters(self) -> tuple[_Cut, _Cut]:
        """For steps in braces, and in blocks. One that is not needed is not compiled."""
        block = next((body for body in self._bodies if body[:2] != " {"), "")
        margin = re.search(r"\n( +)\w", block)
        if margin and not any(body[:2] == " {" for body in self._bodies):
            return (cut := own_values.in_block(margin[1]).split), cut
        cut = own_values.in_braces().split
        return cut, own_values.in_block(margin[1]).split if margin else cut

    def _parse(self, key: str, body: str, line: int, anchors: Anchors) -> Node:
        """One piece. An entry after it shows that it ends where it was cut."""
        text = f"{self._indent}{key}:{body}\n{self._indent}{_NEXT}: x\n"
        defined = anchors.definitions - len(anchors.nodes)
        root = self._read(f"{{{text}}}" if self._in_braces else text, line, anchors)
        redefines = anchors.definitions - len(anchors.nodes) > defined
        name = key.strip('"')
        if redefines or not isinstance(root.value, dict) or list(root.value) != [name, _NEXT]:
            raise _DoubtError
        entries: dict[str, Node] = root.value
        return entries[name]

    def _again(self, key: str, body: str, line: int) -> StepDraft:
        anchors = Anchors(self._anchors.nodes)
        return self._make(key.strip('"'), self._parse(key, body, line, anchors))

    def _kind(self, key: str, parts: list[Any], example: StepDraft, aliased: int) -> _Kind | None:
        """Only if what was cut out is the whole value of a key of the step's, as a probe shows."""
        *before, end = parts[::3]
        keys = list(map(own_values.key_ending, before))
        probe = "".join(f"{text}: {_PROBE}" for text in before) + end
        try:
            entries = self._parse(key, probe, 1, Anchors(dict(self._anchors.nodes))).value
        except (_DoubtError, InputError):
            return None
        if not isinstance(entries, dict) or len(set(keys)) < len(keys):
            return None
        if not all(key in entries and entries[key].value == _PROBE for key in keys):
            return None
        fields = [(3 * at + 1, *own_values.FIELDS[key]) for at, key in enumerate(keys)]
        return _Kind(example, aliased, fields)


def _own(kind: _Kind, parts: list[Any]) -> dict[str, Any] | None:
    """None unless all of them are plain."""
    own = {}
    for at, field, convert in kind.fields:
        value = parts[at].split(", ") if parts[at] else own_values.value(parts[at + 1])
        if value is None or (converted := convert(value)) is None:
            return None
        own[field] = converted
    return own


def _variables(parts: list[Any]) -> Iterator[Hashable]:
    """Which variables each own value uses, and how. Steps that differ in that are not alike."""
    for tight, other in zip(parts[1::3], parts[2::3], strict=True):
        value = (tight.split(", ") if tight else own_values.value(other)) or []
        if "$" not in (tight or other):
            yield None
        elif isinstance(value, str):
            yield str, variables_in([value])
        else:
            yield list, variables_in(value)
