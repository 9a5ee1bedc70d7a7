"""rbbt's and scout's rules files, with what they import."""

import os
from collections.abc import Sequence

from rota.formats import nodes
from rota.formats.files import read_text, unreadable
from rota.formats.nodes import Node
from rota.formats.rule_blocks import keyed, read_block
from rota.formats.yaml_nodes import read_yaml
from rota.model.draft import Chain, Rule, Rules
from rota.model.errors import Origin

MAX_RULES_MIB = 4
MAX_RULES_FILES = 100

_LIBRARIES = ("etc/batch", "~/.scout/etc/batch", "~/.rbbt/etc/batch")
_ENDINGS = ("", ".yaml", ".yml")
# These steer scout's own executor and its cleaning up.
_IGNORED = ("keep", "default_resources")
_CHAIN_EXAMPLE = 'align: {workflow: Align, tasks: "trim, map"}'


def read_rules(named: Sequence[Node], folder: str) -> Rules:
    """Earlier files beat later ones, and each beats its imports. Paths start from `folder`."""
    reader = _Reader(folder)
    for node in named:
        reader.read(node, folder, {})
    return reader.rules


class _Reader:
    """Takes files from the strongest to the weakest, so that whatever came first holds."""

    def __init__(self, folder: str) -> None:
        self.rules = Rules([], {}, {}, {}, [], [])
        self._folder = folder
        self._seen: set[str] = set()

    def read(self, named: Node, folder: str, importers: dict[str, str]) -> None:
        path = self._find(named, folder)
        real = os.path.realpath(path)
        if real in importers:
            loop = [*importers.values(), path][list(importers).index(real) :]
            raise named.error(
                f"the imports form a loop: {' -> '.join(loop)}.", 'Remove one from an "import".'
            )
        if real in self._seen:
            return
        self._seen.add(real)
        if len(self._seen) > MAX_RULES_FILES:
            raise named.error(
                f"there are more rules files than the limit of {MAX_RULES_FILES}.", "Join some."
            )
        source = read_text(path, MAX_RULES_MIB, named.origin)
        entries = keyed(read_yaml(source, path, self.rules.warnings), "defaults: {time: 1h}")
        if not entries:
            self.rules.warnings.append(f'{named.origin}: "{path}" holds no rules.')
        imports = entries.pop("import", None)
        self._take(entries)
        for node in nodes.names(imports) if imports else ():
            self.read(node, os.path.dirname(path), {**importers, real: path})

    def _find(self, named: Node, folder: str) -> str:
        name = os.path.expanduser(nodes.word(named))
        libraries = (os.path.join(self._folder, os.path.expanduser(at)) for at in _LIBRARIES)
        for place in (folder, self._folder, *libraries):
            for ending in _ENDINGS:
                path = os.path.join(place, name + ending)
                if os.path.exists(path) and not os.path.isdir(path):
                    return path
        path = os.path.join(folder, name)
        if os.path.isdir(path):
            raise named.error(f'"{path}" is a folder.', "Name a rules file.")
        raise unreadable(path, FileNotFoundError()).at(named.origin)

    def _take(self, entries: dict[str, Node]) -> None:
        chains: list[Chain] = []
        for key, node in entries.items():
            if key == "defaults":
                self.rules.defaults.append(read_block(node))
            elif key == "chains":
                chains += _chains(node, None)
            elif key == "skip":
                self._take_skips(node)
            elif key not in _IGNORED and not key.startswith("x-"):
                chains += self._take_workflow(key, node)
        hidden = {chain.name for chain in self.rules.chains}
        self.rules.chains.extend(chain for chain in chains if chain.name not in hidden)

    def _take_skips(self, node: Node) -> None:
        for workflow, tasks in keyed(node, 'Align: "sort, index"').items():
            for rule, origin in _tasks(tasks, workflow).items():
                self.rules.skipped.setdefault(rule, origin)

    def _take_workflow(self, workflow: str, node: Node) -> list[Chain]:
        defaults = self.rules.workflows.setdefault(workflow, [])
        if not isinstance(node.value, dict) and not node.null:
            self.rules.warnings.append(
                f'{node.origin}: "{workflow}" is ignored, since it is not a workflow with a block '
                'for each task. A value for every task goes under "defaults".'
            )
            return []
        chains: list[Chain] = []
        for task, entry in keyed(node, "").items():
            if task == "defaults":
                defaults.append(read_block(entry))
            elif task == "chains":
                chains += _chains(entry, workflow)
            else:
                self.rules.tasks.setdefault(Rule(workflow, task), (read_block(entry), entry.origin))
        return chains


def _chains(node: Node, enclosing: str | None) -> list[Chain]:
    chains = []
    for name, entry in keyed(node, _CHAIN_EXAMPLE).items():
        block = keyed(entry, _CHAIN_EXAMPLE)
        tasks, own = block.pop("tasks", None), block.pop("workflow", None)
        if tasks is None or not nodes.items(tasks):
            raise entry.error(f'chain "{name}" has no "tasks".', f"Write it like {_CHAIN_EXAMPLE}.")
        workflow = nodes.word(own) if own and not own.null else enclosing
        settings = read_block(Node(block, entry.origin))
        chains.append(Chain(name, entry.origin, _tasks(tasks, workflow or ""), settings))
    return chains


def _tasks(node: Node, workflow: str) -> dict[Rule, Origin]:
    names = (name for item in nodes.items(node) for name in nodes.names(item))
    return {Rule.parse(nodes.word(name), workflow): name.origin for name in names}
