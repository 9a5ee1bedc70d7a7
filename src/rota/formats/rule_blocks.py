"""One block of a rules file, read into a layer of a step's settings."""

import os
import re
from collections.abc import Callable, Mapping
from fractions import Fraction

from rota.formats import nodes
from rota.formats.nodes import Node
from rota.formats.settings import step_layer
from rota.model import text, units
from rota.model.command import ATTEMPT_VARIABLES
from rota.model.draft import AUTO, Block, Layer, Setting
from rota.model.errors import InputError

_STEP_KEYS = (
    *("cpus", "mem", "disk", "gpus", "gpu_mem", "gpu_type", "provider", "requires", "rank"),
    *("attributes", "priority", "max_parallel", "retries", "checkpoint", "grace", "pack"),
    "options",
)
# rbbt puts these into a shell script, so they may name variables.
_SHELL_KEYS = {
    **dict.fromkeys(("lua_modules", "modules"), "modules"),
    **dict.fromkeys(("singularity_img", "container"), "container"),
    "conda": "conda",
    "venv": "venv",
}
_BATCH_VARIABLES = {
    "MAX_MEMORY": "ROTA_MEM_MIB",
    "SLURM_CPUS_PER_TASK": "ROTA_CPUS",
    **{name: name for name in ATTEMPT_VARIABLES},
}
_VARIABLE = re.compile(
    rf"\\([$`\"\\])|\$({text.NAME.pattern})|\$\{{({text.NAME.pattern})(?::-([^}}$]*))?\}}|[$`]"
)
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,12})?"
_RBBT_UNITS = {"mo": 31 * 86400, "y": 365 * 86400, "''": 1, "'": 60}
_RBBT_TERM = re.compile(rf"(?<![0-9.])({_NUMBER}) *({'|'.join(_RBBT_UNITS)})(?![a-z'])")


def keyed(node: Node, example: str) -> dict[str, Node]:
    """A mapping, whose keys may be Ruby's symbols, as in `:time: 1h`."""
    return {key.removeprefix(":"): entry for key, entry in nodes.mapping(node, example).items()}


def read_block(node: Node) -> Block:
    layer: Layer = {}
    warnings: list[str] = []
    try:
        for key, entry in keyed(node, "{time: 1h, cpus: 4}").items():
            layer |= _entry(key, entry, warnings)
    except InputError as error:
        return Block({}, [], error)
    return Block(layer, warnings)


def _entry(key: str, node: Node, warnings: list[str]) -> Layer:
    if _is_false(node) and key not in ("checkpoint", "retries"):
        node = Node("", node.origin)
    if read := _OWN_KEYS.get(key):
        return {key: Setting(None if node.null else read(node, warnings), node.origin)}
    if key == "mem" and node.value == "0":  # To Slurm, all of a node's memory.
        return {"mem": Setting(None, node.origin), "options.mem": Setting("0", node.origin)}
    if key in _STEP_KEYS:
        return step_layer({key: node}, "a block")
    if key in _SHELL_KEYS:
        return step_layer({_SHELL_KEYS[key]: _expanded(node, warnings)}, "a block")
    if key == "env":
        return _env(node, warnings)
    return step_layer({"options": Node(_flat(key, node), node.origin)}, "a block")


def _is_false(node: Node) -> bool:
    return not node.quoted and str(node.value).lower() in ("false", "no", "off")


def _flat(key: str, node: Node) -> dict[str, Node]:
    """scout's `resources: {IO: 1}` is carried as `resources.IO`."""
    if not isinstance(node.value, dict):
        return {key: node}
    parts = (_flat(f"{key}.{name}", entry) for name, entry in keyed(node, "").items())
    return {name: entry for part in parts for name, entry in part.items()}


def _time(node: Node, warnings: list[str]) -> int | str | None:
    written = nodes.word(node).lower()
    if written in ("0", "unlimited", "infinite"):
        return None
    if written == AUTO:
        return AUTO
    if re.fullmatch(_NUMBER, written):
        warnings.append(
            f"{node.origin}: in a rules file a bare number is seconds, though to Slurm it is "
            f"minutes. Write {written}s or {written}m."
        )
    plain = re.sub(rf"(?<!\S)({_NUMBER})$", r"\1s", written)
    plain = _RBBT_TERM.sub(lambda term: f"{int(Fraction(term[1]) * _RBBT_UNITS[term[2]])}s", plain)
    try:
        seconds = units.parse_duration(plain)
    except InputError:
        seconds = 0
    if not seconds:
        raise node.unlike("a time", "Write it like 90s, 1h30m, 10:30:00 or 2-12:00:00.")
    return seconds


def _config_keys(node: Node, warnings: list[str]) -> list[Setting]:
    entries = (part for item in nodes.items(node) for part in nodes.names(item))
    return [Setting(nodes.word(entry), entry.origin) for entry in entries]


def _env(node: Node, warnings: list[str]) -> Layer:
    layer = step_layer({"env": node}, "a block")
    earlier: dict[str, str] = {}
    for name, entry in nodes.mapping(node).items():
        earlier[name] = _template(entry, earlier, warnings)
        layer[f"env.{name}"] = Setting(earlier[name], entry.origin)
    return layer


def _expanded(node: Node, warnings: list[str]) -> Node:
    if isinstance(node.value, list):
        return node._replace(value=[_expanded(item, warnings) for item in node.value])
    return node._replace(value=_template(node, {}, warnings))


def _template(node: Node, earlier: Mapping[str, str], warnings: list[str]) -> str:
    """What a shell would make of the text in double quotes, but that no command is run."""

    def replace(found: re.Match[str]) -> str:
        escaped, bare, braced, otherwise = found.groups()
        name = bare or braced
        if name is None:
            if not escaped and re.match(r"`|\$[({]", found.string[found.start() :]):
                warnings.append(f"{node.origin}: only $NAME is replaced here; the rest is text.")
            return text.escape(escaped or found[0])
        if name in earlier:
            return earlier[name]
        if name in _BATCH_VARIABLES:
            return f"${{{_BATCH_VARIABLES[name]}}}"
        if name not in os.environ and otherwise is None:
            warnings.append(f"{node.origin}: ${name} is not set, so it is empty here.")
        return text.escape(os.environ.get(name) or otherwise or "")

    return _VARIABLE.sub(replace, nodes.text(node))


_OWN_KEYS: Mapping[str, Callable[[Node, list[str]], object]] = {
    "time": _time,
    "task_cpus": lambda node, _: nodes.positive(node),
    "skip": lambda node, _: nodes.flag(node),
    "config_keys": _config_keys,
}
