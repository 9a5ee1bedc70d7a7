"""rota's own job file."""

import os

from rota.formats import nodes, repeats
from rota.formats.nodes import Node
from rota.formats.options import rules_reader
from rota.formats.params import declare
from rota.formats.settings import JOB_VALUES, STEP_KEYS, job_layer, step_layer
from rota.formats.source import Source
from rota.formats.yaml_nodes import read_yaml
from rota.model.draft import JobDraft, Setting, StepDraft
from rota.model.limits import MAX_STEPS
from rota.model.value_checks import check_step_name

_KEYS = ("steps", "params", "defaults", "rules", *JOB_VALUES)
_STEPS_EXAMPLE = "steps: {hello: {run: echo hello}}"


def read(source: Source) -> JobDraft:
    file = source.at().file
    root, earlier = repeats.read(source.text, file, _step) or (read_yaml(source.text, file), [])
    # Keys that start with "x-" are a place for anchors.
    entries = nodes.mapping(root, _STEPS_EXAMPLE)
    entries = {key: node for key, node in entries.items() if not key.startswith("x-")}
    for key, node in entries.items():
        if key in STEP_KEYS and key not in _KEYS:
            raise node.error(
                f'"{key}" is a key of a step, not of the job.',
                'Put it in a step, or in "defaults".',
            )
    nodes.check_keys(entries, "a job file", _KEYS)
    absent = Node("", root.origin)
    folder = "" if source.piped else os.path.dirname(source.path)
    settings = {key: found for key, found in job_layer(entries).items() if found.value is not None}
    params = nodes.mapping(entries.get("params", absent), "depth: [10, 30]")
    defaults = nodes.mapping(entries.get("defaults", absent), "{time: 10m}")
    return JobDraft(
        origin=source.at(),
        dir=source.folder,
        settings={"name": Setting(source.name, root.origin), **settings},
        params={name: declare(name, node, folder) for name, node in params.items()},
        defaults=step_layer(defaults, '"defaults"'),
        steps=[*earlier, *_steps(entries.get("steps", absent))],
        warnings=[],
        rules=rules_reader(nodes.items(entries.get("rules", absent)), folder),
    )


def _steps(node: Node) -> list[StepDraft]:
    entries = nodes.mapping(node, _STEPS_EXAMPLE)
    if not entries:
        raise node.error("the job has no steps.", f"Add one, like {_STEPS_EXAMPLE}.")
    if len(entries) > MAX_STEPS:
        raise node.error(
            f"the job has {len(entries):,} steps, and the limit is {MAX_STEPS:,}.",
            'Use one step with "each" for commands that differ only in a value.',
        )
    return [_step(name, entry) for name, entry in entries.items()]


def _step(name: str, entry: Node) -> StepDraft:
    nodes.checked(Node(name, entry.origin), check_step_name)
    keys = nodes.mapping(entry, f"{name}: {{run: COMMAND}}")
    return StepDraft(name, entry.origin, step_layer(keys, f'step "{name}"'))
