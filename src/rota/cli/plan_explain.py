"""`rota plan --explain`: where each of a step's values was set."""

from collections.abc import Iterator

from msgspec import Struct

from rota.cli.output import print_table
from rota.cli.plan_summary import shell_text
from rota.client.prepare import Prepared
from rota.model.draft import Command, Export, Pack, Setting
from rota.model.errors import Origin
from rota.model.job import Dependency
from rota.model.units import format_duration, format_size

_SIZES = ("mem", "disk", "gpu_mem")
_TIMES = ("time", "grace", "window", "delay", "max_delay", "before")
_LONGEST_VALUE = 60
_DEFAULT_CPUS = Setting(1, Origin("default"))


class Explained(Struct):
    step: str
    key: str
    value: str
    file: str
    """Or an option, such as `--mem`."""
    line: int | None


def explained(prepared: Prepared) -> Iterator[Explained]:
    for step, settings in prepared.settings.items():
        if chain := prepared.chains.get(step):
            yield Explained(step, "chain", chain.name, *chain.origin)
        for key, setting in sorted({"cpus": _DEFAULT_CPUS, **settings}.items()):
            # Only these entries add up across layers, so that each has a place of its own.
            for value, origin in setting.value if key == "config_keys" else [setting]:
                if shown := _shown(key, value):
                    yield Explained(step, key, shown, *origin)


def print_explanation(prepared: Prepared) -> None:
    print()
    print_table(
        ("STEP", "KEY", "VALUE", "SET AT"),
        (
            (one.step, one.key, _shortened(one.value), Origin(one.file, one.line))
            for one in explained(prepared)
        ),
        fit=False,
    )


def _shortened(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE else f"{value[: _LONGEST_VALUE - 3]}..."


def _shown(key: str, value: object) -> str:
    match value:
        case Setting():
            return _shown(key, value.value)
        case Command():
            return shell_text([word.replace("$$", "$") for word, _ in value.argv])
        case Dependency():
            return value.step
        case Export():
            named = [*value.names, *(name for name, _ in value.values)]
            return ", ".join(["all"] * value.everything + named) or "none"
        case Pack():
            limits = (value.tasks, value.time_s and format_duration(value.time_s))
            return " or ".join(map(str, filter(None, limits)))
        case list() | tuple():
            return ", ".join(_shown(key, item) for item in value)
        case bool():
            return str(value).lower()
        case int() if key in _SIZES:
            return format_size(value)
        case int() if key.removeprefix("retries.").removeprefix("checkpoint.") in _TIMES:
            return format_duration(value)
    return str(value) or '""'
