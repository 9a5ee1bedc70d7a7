"""rbbt's and scout's rules files, with what they import."""

import os
from collections.abc import Sequence

from rota.formats import nodes
from rota.formats.files import read_text, unreadable
from rota.formats.nodes import Node
from rota.formats.rule_blocks import keyed, read_block
from rota.formats.yaml_nodes import read_yaml
from rota.model.draft import Block, Chain, Rule, Rules
from rota.model.errors import InputError, Origin
from rota.model.slips import slip_for

MAX_RULES_MIB = 4
MAX_RULES_FILES = 100
MAX_EXPANDED_MIB = 64

_LIBRARIES = ("etc/batch", "~/.scout/etc/batch", "~/.rbbt/etc/batch")
_ENDINGS = ("", ".yaml", ".yml")
# These steer scout's own executor and its cleaning up.
_IGNORED = ("keep", "default_resources")
_KEYS = ("defaults", "chains", "skip", "import")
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
        self._expanded = 0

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
        common: list[Chain] = []
        own: dict[str, list[Chain]] = {}
        for key, node in entries.items():
            if key == "defaults":
                self.rules.defaults.append(self._block(node))
            elif key == "chains":
                common = self._chains(node, "")
            elif key == "skip":
                self._take_skips(node)
            elif key not in _IGNORED and not key.startswith("x-"):
                own[key] = self._take_workflow(key, node)
        # Between chains that are otherwise equal, the earlier in this list wins.
        chains = [chain for workflow in sorted(own) for chain in own[workflow]]
        places = {chain.name: chain.origin for chain in chains}
        self.rules.warnings.extend(
            f'{chain.origin}: there is a chain "{chain.name}" at {places[chain.name]} too, which '
            "wins a tie between them. Rename one."
            for chain in common
            if chain.name in places
        )
        hidden = {chain.name for chain in self.rules.chains}
        self.rules.chains.extend(chain for chain in chains + common if chain.name not in hidden)

    def _block(self, node: Node, ignored: tuple[str, ...] = ()) -> Block:
        block = read_block(node, ignored)
        self._expanded += sum(len(v) for v, _ in block.layer.values() if isinstance(v, str))
        if self._expanded > MAX_EXPANDED_MIB * 2**20:
            raise node.error(
                f"with variables replaced, the rules pass the limit of {MAX_EXPANDED_MIB} MiB.",
                'Put what blocks share under "defaults".',
            )
        return block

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
        if workflow.islower() and (meant := slip_for(workflow, _KEYS)):
            self.rules.warnings.append(
                f'{node.origin}: "{workflow}" is read as a workflow. Did you mean "{meant}"?'
            )
        chains: list[Chain] = []
        for task, entry in keyed(node, "").items():
            if task == "defaults":
                defaults.append(self._block(entry))
            elif task == "chains":
                chains += self._chains(entry, workflow)
            else:
                self.rules.tasks.setdefault(
                    Rule(workflow, task), (self._block(entry), entry.origin)
                )
        return chains

    def _chains(self, node: Node, enclosing: str) -> list[Chain]:
        entries = keyed(node, _CHAIN_EXAMPLE)
        return [self._chain(name, entry, enclosing) for name, entry in entries.items()]

    def _chain(self, name: str, node: Node, workflow: str) -> Chain:
        """Like a block, it keeps what is amiss for the jobs that it concerns."""
        tasks: dict[Rule, Origin] = {}
        block = self._block(node, ignored=("tasks", "workflow"))
        try:
            entries = keyed(node, _CHAIN_EXAMPLE)
            if (own := entries.get("workflow")) and not own.null:
                workflow = nodes.word(own)
            tasks = _tasks(entries["tasks"], workflow) if "tasks" in entries else {}
            if not tasks:
                mend = f"Write it like {_CHAIN_EXAMPLE}."
                raise node.error(f'chain "{name}" has no "tasks".', mend)
            for rule, origin in tasks.items():
                if len(rule.task.split()) > 1:
                    cause = f'chain "{name}" lists "{rule.task[:60]}", a name with a space.'
                    raise InputError(cause, "Put commas between tasks.", origin)
        except InputError as error:
            block = Block({}, [], error)
        return Chain(name, node.origin, tasks, block, workflow)


def _tasks(node: Node, workflow: str) -> dict[Rule, Origin]:
    names = (name for item in nodes.items(node) for name in nodes.names(item))
    return {Rule.parse(nodes.word(name), workflow): name.origin for name in names}
