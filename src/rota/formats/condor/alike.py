"""Nodes that differ only in words of their VARS, read once for all.

The submit description is read with a mark for each such word. That holds if the marks end up only
in the command's arguments and in paths, and give for one node just what a plain reading does.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from rota.formats.condor import marks
from rota.formats.condor.graph import Graph
from rota.formats.condor.macros import Definition
from rota.formats.condor.node_steps import NodeSteps
from rota.formats.condor.nodes import Node
from rota.formats.condor.reading import Reading
from rota.formats.files import STDIN
from rota.formats.source import Source
from rota.model.draft import Command, Setting, StepDraft
from rota.model.errors import InputError

FEWEST_NODES = 50

_WORTH_TRIALS = 10
"""How many nodes must have one description."""
_WORD = re.compile(r"(\w+)")
_PLAIN_NAME = re.compile(r"\w(?:[\w.+-]*\w)?")
_SPECIAL = re.compile(r"""[$"'\\]|\bnull\b""")
"""What may change how a value is read. A stream that is /dev/null is no stream."""
_SLOT = "rota_word_"
_DOUBLED_SLOT = re.compile(rf"\$\$|\$\{{\{{{_SLOT}([0-9]+)\}}\}}")
_LISTS = {"run": "argv", "wrapper": "wrapper", "inputs": "inputs", "outputs": "outputs"}
_PATHS = ("dir", "stdin", "stdout", "stderr")

_Fillers = list[tuple[str, Callable[..., str]]]


class Form(NamedTuple):
    """How to make a node's own fields from its words."""

    example: StepDraft
    used: list[bool]
    """Which of its VARS."""
    lists: _Fillers
    paths: _Fillers

    def fill(self, words: Sequence[str]) -> dict[str, Any]:
        own: dict[str, Any] = {field: fill(*words).split("\0") for field, fill in self.lists}
        for field, fill in self.paths:
            own[field] = fill(*words)
        return own


class Likeness:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._free: dict[Hashable, list[bool]] = {}
        """For a description and the names of some VARS, which of those may differ."""
        self._uses: Counter[Hashable] = Counter()
        self._examples: dict[Hashable, tuple[Node, StepDraft]] = {}
        self._forms: dict[Hashable, Form | None] = {}

    def shape(self, node: Node, cluster: str) -> tuple[Hashable, list[str]]:
        """All of the node but its words, or None if no other can be like it; and the words."""
        if node.final or node.judges or not _PLAIN_NAME.fullmatch(node.name):
            return None, []
        definitions = node.before + node.after
        source = _source(node)
        if (free := self._free.get(source)) is None:
            self._uses[source] += 1
            if self._uses[source] < _WORTH_TRIALS:
                return None, []
            free = self._free[source] = self._find_free(node)
        shape: list[Hashable] = [source, node.category]
        if node.scripts or node.numbers:
            shape += [(key, stated.value) for key, stated in node.numbers.items()]
            shape += [(key, *one.words, *one[2:]) for key, one in node.scripts.items()]
        words = [node.name, cluster]
        for definition, is_free in zip(definitions, free, strict=True):
            if is_free and not _SPECIAL.search(definition.text):
                pieces = _WORD.split(definition.text)
                shape.append(tuple(pieces[::2]))
                words += pieces[1::2]
            else:
                shape.append(definition.text)
        return tuple(shape), words

    def note(self, shape: Hashable, node: Node, step: StepDraft) -> None:
        """A node that was read in full."""
        self._examples.setdefault(shape, (node, step))

    def form(self, shape: Hashable) -> Form | None:
        if shape not in self._forms and shape in self._examples:
            node, step = self._examples[shape]
            used = [one.used for one in node.before + node.after]
            fields = self._try(node, self._free[_source(node)])
            self._forms[shape] = fields and Form(step, used, *fields)
        return self._forms.get(shape)

    def again(self, node: Node, cluster: str) -> tuple[StepDraft | None, list[object]]:
        """Its step if it is one task, and all that reading it says. Nothing else changes."""
        source = Source("", STDIN)
        reading = Reading(source)
        for name in ("folder", "files", "calendar"):
            setattr(reading, name, getattr(self._graph.reading, name))
        builder = NodeSteps(replace(self._graph, reading=reading))
        steps = builder.build(node, cluster=cluster).steps
        draft = source.draft(steps)
        said: list[object] = [draft.warnings, draft.refusals, draft.passed, draft.if_staged]
        return (steps[0] if len(steps) == 1 and not builder.sweeps.tables else None), said

    def _find_free(self, node: Node) -> list[bool]:
        definitions = node.before + node.after
        lines = () if node.noop else node.description(self._graph.reading)
        # Whether a remap applies rests on the words themselves.
        texts = [*(line.text for line in lines), *(one.name for one in definitions)]
        remaps = any("remap" in one.lower() or "include" in one.lower() for one in texts)
        return [
            not remaps and self._try(node, [other is one for other in definitions]) is not None
            for one in definitions
        ]

    def _try(self, node: Node, free: Sequence[bool]) -> tuple[_Fillers, _Fillers] | None:
        words, numbers = [node.name, "0"], count(2)

        def marked(definition: Definition, is_free: bool) -> Definition:
            written = definition.text
            if is_free and not _SPECIAL.search(written):
                words.extend(_WORD.findall(written))
                written = _WORD.sub(lambda _: _mark(next(numbers)), written)
            return replace(definition, text=written)

        definitions = list(map(marked, node.before + node.after, free))
        before, after = definitions[: len(node.before)], definitions[len(node.before) :]
        # No word is given for this parent, so a description that names the parents fails.
        parents = {Node(_mark(len(words)), node.origin): node.origin}
        blank = replace(node, name=_mark(0), before=before, after=after, parents=parents)
        try:
            (real, said), (step, its_said) = self.again(node, "0"), self.again(blank, _mark(1))
            if real is None or step is None or said != its_said:
                return None
            return _fillers(step, real, words)
        except (InputError, marks.VariesError, IndexError):
            return None


def _source(node: Node) -> Hashable:
    names = [one.name for one in node.before + node.after]
    return node.file, id(node.inline), node.base, node.noop, len(node.before), *names


def _mark(number: int) -> str:
    return f"{marks.EDGE}{_SLOT}{number}{marks.EDGE}"


def _fillers(
    step: StepDraft, real: StepDraft, words: list[str]
) -> tuple[_Fillers, _Fillers] | None:
    """For the lists and the paths that have marks, if those are all that differs."""
    lists: _Fillers = []
    paths: _Fillers = []
    if step.settings.keys() != real.settings.keys():
        return None
    for key, setting in step.settings.items():
        if setting.value == real.settings[key].value:
            continue
        if key not in _LISTS and key not in _PATHS:
            return None
        templates = _templates(setting)
        fill = "\0".join(map(_format, templates)).format
        # Whether a program is sent along and may be run rests on the file itself.
        names_program = key == "run" and _SLOT in templates[0]
        if names_program or fill(*words).split("\0") != _templates(real.settings[key]):
            return None
        (lists if key in _LISTS else paths).append((_LISTS.get(key, key), fill))
    return lists, paths


def _templates(setting: Setting) -> list[str]:
    value = setting.value.argv if isinstance(setting.value, Command) else setting.value
    return [value] if isinstance(value, str) else [word.value for word in value]


def _format(template: str) -> str:
    """For `str.format`, with a field for each mark."""
    doubled = template.replace("{", "{{").replace("}", "}}")
    return _DOUBLED_SLOT.sub(lambda found: f"{{{found[1]}}}" if found[1] else found[0], doubled)
