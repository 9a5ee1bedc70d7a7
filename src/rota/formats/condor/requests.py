"""What a job asks of a machine, in HTCondor's units."""

import math
import re

from rota import classad
from rota.formats.condor import ad, expressions, marks
from rota.formats.condor.commands import Commands
from rota.model.draft import Layer
from rota.model.errors import InputError
from rota.model.limits import MAX_NUMBER

_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)\s*(?:([kmgtp])i?)?(b?)", re.IGNORECASE)
_KIB, _MIB = 2**10, 2**20
_TOKEN_MIB, _SMALLEST_SLOT_MIB = 32, 128
"""Many files ask for a megabyte or so, and count on the pool to round it up."""
_GPU_MEMORY = re.compile(r"GlobalMemoryMb\s*(>=?)\s*([0-9]{1,9})", re.IGNORECASE)
_GPU_TYPE = re.compile(r'DeviceName\s*=\??=\s*"([^"]+)"', re.IGNORECASE)
_FOR_HTCONDOR = (
    "accounting_group",
    "accounting_group_user",
    "concurrency_limits",
    "gpus_maximum_capability",
    "gpus_minimum_capability",
    "gpus_minimum_runtime",
    "nice_user",
)
_OWN = ("cpus", "gpus", "memory", "disk", "virtualmemory")


def read_requests(commands: Commands) -> tuple[Layer, dict[str, object]]:
    """The settings, and the attributes that they give the job's ad."""
    layer: Layer = {}
    stated: dict[str, object] = {"requestcpus": 1, "requestgpus": 0, "numjobstarts": 0}
    for name, key, unit in (
        ("cpus", "cpus", None),
        ("gpus", "gpus", None),
        ("memory", "mem", _MIB),
        ("disk", "disk", _KIB),
    ):
        if amount := _amount(commands, f"request_{name}", unit, stated):
            stated[f"request{name}"] = amount
            amount = math.ceil(amount * unit / _MIB) if unit else amount
            layer[key] = commands.setting(f"request_{name}", amount)
    if "mem" in layer and layer["mem"].value < _TOKEN_MIB:
        layer["mem_floor"] = commands.setting("request_memory", _SMALLEST_SLOT_MIB)
    for definition in commands.starting("request_"):
        command, name = definition.name.lower(), definition.name[len("request_") :]
        if (
            name
            and name.lower() not in _OWN
            and (count := _amount(commands, command, None, stated))
        ):
            layer[f"resources.{name}"] = commands.setting(command, count)
    if "gpus" in layer:
        layer |= _gpu_kind(commands, stated)
    for name in _FOR_HTCONDOR:
        layer |= _passed_on(commands, name)
    return layer | _matching(commands), stated


def _amount(commands: Commands, name: str, unit: int | None, stated: dict[str, object]) -> int:
    """In `unit`s of bytes, if it is a size. 0 if nothing is asked for."""

    def read(text: str) -> int:
        value: classad.Value
        if unit and (size := _SIZE.fullmatch(text)):
            scale = _KIB ** ("kmgtp".index(size[2].lower()) + 1) if size[2] else 1
            value = float(size[1]) * (scale / unit if size[2] or size[3] else 1)
        else:
            value = expressions.value_of(text, ad.own_ad(commands, text, stated))
        if value is classad.UNDEFINED and not re.fullmatch(r"(?i:undefined)|(\w+)", text):
            commands.ignore(name, "it depends on what only HTCondor knows")
            return 0
        if text.lower() == "undefined":
            return 0
        if (
            not isinstance(value, int | float)
            or not 0 <= value * (unit or _MIB) / _MIB < MAX_NUMBER
        ):
            example = "2048, 512MB or 4GB" if unit else "4"
            raise InputError(
                f'"{marks.shown(text)}" is not an amount.', f"Write it like {example}."
            )
        return math.ceil(value)

    return commands.read(name, read) or 0


def _gpu_kind(commands: Commands, stated: dict[str, object]) -> Layer:
    layer: Layer = {}
    if memory := _amount(commands, "gpus_minimum_memory", _MIB, stated):
        layer["gpu_mem"] = commands.setting("gpus_minimum_memory", memory)
    demand = commands.read("require_gpus", lambda text: expressions.parse(text).text) or ""
    understood = not re.search(r"\|\||!|\?[^=]", demand)
    for clause in demand.split("&&") if demand and understood else ():
        if least := _GPU_MEMORY.fullmatch(clause := clause.strip("() \t\n")):
            memory = max(memory, int(least[2]) + (least[1] == ">"), 1)
            layer["gpu_mem"] = commands.setting("require_gpus", memory)
        elif kind := _GPU_TYPE.fullmatch(clause):
            layer["gpu_type"] = commands.setting("require_gpus", kind[1])
        else:
            understood = False
    return layer if understood else layer | _passed_on(commands, "require_gpus")


def _passed_on(commands: Commands, name: str) -> Layer:
    if not (text := commands.read(name, marks.known)):
        return {}
    commands.reading.pass_on(name, commands.where(name))
    return {f"options.htcondor.{name}": commands.setting(name, " ".join(text.split()))}


def _matching(commands: Commands) -> Layer:
    layer: Layer = {}
    needed: frozenset[str] = frozenset()
    for name, key in (("requirements", "requires"), ("rank", "rank")):
        if (expression := commands.read(name, expressions.parse)) is not None:
            layer[key] = commands.setting(name, expression.text)
            needed |= expression.references
    return layer | ad.attributes(commands, needed)
