"""The command line's options, read into overrides of a draft or into changes to a job."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rota.formats import nodes, slurm
from rota.formats.nodes import Node
from rota.formats.params import declare
from rota.formats.settings import JOB_VALUES, STEP_KEYS, job_layer, step_layer
from rota.model.draft import AUTO, Declaration, Layer, Rules, Setting
from rota.model.errors import InputError, Origin, suggest
from rota.model.requests import Changes

Options = Mapping[str, Any]
"""Each given option's text, or its texts if it may be repeated, by its long name (`gpu_mem`)."""

_STEP_OPTIONS = (
    *("cpus", "mem", "time", "disk", "gpus", "gpu_mem", "gpu_type", "requires", "rank"),
    *("retries", "grace", "export", "conda", "venv", "container", "pack", "replicas", "restart"),
)
_ENGINE_OPTIONS = ("partition", "account", "gres")
EVERY_STEP = "*"
"""What a bare `--force` names."""
_LIST_OPTIONS = {"provider": "provider", "module": "modules", "port": "ports"}
_FLAGS = ("preemptible", "overflow", "pty")
_PAIR_OPTIONS = {"resource": ("resources", "matlab=1"), "env": ("env", "TZ=UTC")}
_CHANGED_FIELDS = {
    **{key: key for key in ("cpus", "gpus", "gpu_type", "requires", "rank")},
    **{key: f"{key}_mib" for key in ("mem", "disk", "gpu_mem")},
    "time": "time_s",
    "provider": "providers",
    "retries.attempts": "retries",
}
_LIMITS = ("mem", "time", "disk")
_NO_LIMIT = re.compile(r"0+ ?[a-z]*|none|unlimited|infinite")


def origin_of(name: str) -> Origin:
    return Origin("--" + name.replace("_", "-"))


def option_node(options: Options, name: str) -> Node:
    return Node(options[name], origin_of(name), quoted=True)


def step_options(options: Options) -> Layer:
    """The options that set something on every step, but for paths, which need the job."""
    entries = {name: option_node(options, name) for name in _STEP_OPTIONS if name in options}
    for name, key in _LIST_OPTIONS.items():
        if name in options:
            entries[key] = Node(",".join(options[name]), origin_of(name), quoted=True)
    for name, (key, example) in _PAIR_OPTIONS.items():
        pairs = _pairs(options, name, example)
        entries[key] = Node(dict(pairs), origin_of(name))
    engine = {k: v._replace(quoted=False) for k, v in _pairs(options, "option", "partition=short")}
    engine |= {name: option_node(options, name) for name in _ENGINE_OPTIONS if name in options}
    entries["options"] = Node(engine, origin_of("option"))
    flags = {name: Setting(True, origin_of(name)) for name in _FLAGS if name in options}
    return step_layer(entries, "a step") | flags


def rules_reader(files: Sequence[Node], folder: str) -> Callable[[], Rules] | None:
    def read() -> Rules:
        from rota.formats.rules import read_rules

        return read_rules(files, folder)

    return read if files else None


def forced_steps(options: Options, steps: Sequence[str]) -> frozenset[str]:
    named = [name.strip() for given in options.get("force", ()) for name in given.split(",")]
    for name in named:
        if name != EVERY_STEP and name not in steps:
            mend = suggest(name, steps, f"The steps are {', '.join(steps[:20])}.")
            raise InputError(f'there is no step called "{name}".', mend, origin_of("force"))
    return frozenset(steps if EVERY_STEP in named else named)


def job_options(options: Options) -> Layer:
    layer = job_layer({name: option_node(options, name) for name in JOB_VALUES if name in options})
    if "dependency" in options:
        joined = Node(",".join(options["dependency"]), origin_of("dependency"))
        layer["after"] = Setting(slurm.read_dependencies(joined), joined.origin)
    if "hold" in options:
        layer["held"] = Setting(True, origin_of("hold"))
    return layer


def param_options(options: Options) -> dict[str, Declaration]:
    """`--param NAME=A,B`, or any form of a job file's, as in `NAME={range: 1-9}`."""
    declared = {}
    for name, node in _pairs(options, "param", "depth=10,30"):
        if name in declared:
            raise node.error(f'"{name}" is given twice.', f"List its values once: {name}=A,B.")
        value = _structured(node)
        if value is node:
            value = Node(nodes.names(node), node.origin)
        declared[name] = declare(name, value, "")
    return declared


def set_options(options: Options, steps: Sequence[str]) -> dict[str | None, Layer]:
    """The layer that `--set` gives each step. Under None is that for every step."""
    layers: dict[str | None, Layer] = {}
    for path, node in _pairs(options, "set", "train.gpus=1"):
        step = max((name for name in steps if path.startswith(f"{name}.")), key=len, default=None)
        key, _, inner = path.removeprefix("" if step is None else f"{step}.").partition(".")
        if step is None and inner and key not in STEP_KEYS:
            mend = suggest(key, steps, f"The steps are {', '.join(steps[:20])}.")
            raise node.error(f'there is no step called "{key}".', mend)
        value = Node(node.value, node.origin)
        if key not in ("run", "setup", "cleanup") and not (key in ("env", "sidecars") and inner):
            value = _structured(value)
        entry = Node({inner: value}, node.origin) if inner else value
        layers.setdefault(step, {}).update(step_layer({key: entry}, "a step"))
    return layers


def read_changes(options: Options) -> Changes:
    """What `edit` and `retry` are asked to change."""
    lifted = [key for key in _LIMITS if _NO_LIMIT.fullmatch(options.get(key, "").strip().lower())]
    layer = step_options({key: value for key, value in options.items() if key not in lifted})
    layer |= {key: Setting(0, origin_of(key)) for key in lifted}
    for key in _LIMITS:
        if key in layer and layer[key].value == AUTO:
            raise InputError(
                f'"{options[key]}" can be asked for only at submission.',
                "Give an amount, or 0 for no limit.",
                layer[key].origin,
            )
    fields = {field: layer[key].value for key, field in _CHANGED_FIELDS.items() if key in layer}
    if "resource" in options:
        counts = {k.partition(".")[2]: v.value for k, v in layer.items() if "resources." in k}
        fields["resources"] = tuple(sorted((name, n) for name, n in counts.items() if n))
    if engine := {k.partition(".")[2]: v for k, v in layer.items() if k.startswith("options.")}:
        if gres := engine.get("gres"):
            cause = '"gres" can be given only at submission.'
            raise InputError(cause, "Use --gpus or --resource.", gres.origin)
        fields["options"] = {name: setting.value for name, setting in engine.items()}
    fields |= {key: setting.value or 0 for key, setting in job_options(options).items()}
    return Changes(**fields)


def _pairs(options: Options, name: str, example: str) -> Iterator[tuple[str, Node]]:
    for pair in options.get(name, ()):
        left, equals, right = pair.partition("=")
        if not (left and equals):
            raise Node(pair, origin_of(name)).unlike("NAME=VALUE", f"Write it like {example}.")
        yield left, Node(right, Origin(f"{origin_of(name)} {left}"), quoted=True)


def _structured(node: Node) -> Node:
    """A value that starts with a bracket is YAML."""
    if not nodes.text(node).startswith(("[", "{")):
        return node
    from rota.formats.yaml_nodes import read_yaml_value

    return read_yaml_value(nodes.text(node), node.origin)
