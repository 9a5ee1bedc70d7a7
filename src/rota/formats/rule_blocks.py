"""One block of a rules file, read into a layer of a step's settings."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from itertools import pairwise

from rota.formats import nodes
from rota.formats.nodes import Node
from rota.formats.settings import step_layer
from rota.model import text, units
from rota.model.command import ATTEMPT_VARIABLES
from rota.model.draft import AUTO, UNLIMITED, Block, Layer, Setting
from rota.model.errors import InputError
from rota.model.slips import slip_for

MAX_EXPANDED_KIB = 128
"""Of one value, which is the most that Linux passes to a program, and of a block's `env`."""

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
_ENGINE_KEYS = ("queue", "partition", "account", "constraint", "licenses", "mem_per_cpu")
_OTHER_WORDS = {"memory": "mem", "ram": "mem", "walltime": "time", "cores": "cpus"}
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


def read_block(node: Node, ignored: tuple[str, ...] = ()) -> Block:
    layer: Layer = {}
    try:
        entries = keyed(node, "{time: 1h, cpus: 4}")
        warnings = list(_cut_at_commas(entries))
        for key, entry in entries.items():
            if key not in ignored:
                layer |= _entry(key, entry, warnings)
    except InputError as error:
        return Block({}, [], error)
    return Block(layer, warnings)


def _cut_at_commas(entries: dict[str, Node]) -> Iterator[str]:
    """To YAML, `{tasks: a, b}` gives the key `b` no value."""
    for (_, before), (key, node) in pairwise(entries.items()):
        if node.value == "" and not node.quoted and node.origin == before.origin:
            yield (
                f'{node.origin}: "{key}" is read as a key with no value, since in braces a comma '
                "ends a value. Put the whole list in quotes."
            )


def _entry(key: str, node: Node, warnings: list[str]) -> Layer:
    if _is_false(node) and key != "checkpoint":
        node = Node("", node.origin)
    elif not node.quoted and re.fullmatch(r":\w+", str(node.value)):  # One of Ruby's symbols.
        node = node._replace(value=str(node.value)[1:])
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
    known = (*_OWN_KEYS, *_STEP_KEYS, *_SHELL_KEYS, "env", *_ENGINE_KEYS)
    meant = _OTHER_WORDS.get(key) or slip_for(key, known)
    if meant and key.replace("-", "_") not in _ENGINE_KEYS:
        warnings.append(
            f'{node.origin}: "{key}" is only carried along as an option. Did you mean "{meant}"?'
        )
    return step_layer({"options": Node(_flat(key, node), node.origin)}, "a block")


def _is_false(node: Node) -> bool:
    return not node.quoted and str(node.value).lower() in ("false", "no", "off")


def _flat(key: str, node: Node) -> dict[str, Node]:
    """scout's `resources: {IO: 1}` is carried as `resources.IO`."""
    if not isinstance(node.value, dict):
        return {key: node}
    parts = (_flat(f"{key}.{name}", entry) for name, entry in keyed(node, "").items())
    return {name: entry for part in parts for name, entry in part.items()}


def _time(node: Node, warnings: list[str]) -> int | str:
    written = nodes.word(node).lower()
    if written in ("0", "unlimited", "infinite"):
        return UNLIMITED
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
    entries, size = nodes.mapping(node), 0
    warnings += _cut_at_commas(entries)
    for name, entry in entries.items():
        if entry.null and entry.value:
            layer[f"env.{name}"] = Setting(None, entry.origin)
            continue
        earlier[name] = _template(entry, earlier, warnings)
        _check_expanded(entry, size := size + len(earlier[name]))
        layer[f"env.{name}"] = Setting(earlier[name], entry.origin)
    return layer


def _check_expanded(node: Node, size: int) -> None:
    if size > MAX_EXPANDED_KIB * 1024:
        raise node.error(
            f"with its variables replaced, this passes the limit of {MAX_EXPANDED_KIB} KiB.",
            "Keep long values in a file.",
        )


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

    size = 0

    def measured(found: re.Match[str]) -> str:
        nonlocal size
        value = replace(found)
        _check_expanded(node, size := size + len(value))
        return value

    return _VARIABLE.sub(measured, nodes.text(node))


_OWN_KEYS: Mapping[str, Callable[[Node, list[str]], object]] = {
    "time": _time,
    "task_cpus": lambda node, _: nodes.positive(node),
    "skip": lambda node, _: nodes.flag(node),
    "config_keys": _config_keys,
}
