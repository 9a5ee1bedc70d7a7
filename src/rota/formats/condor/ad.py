"""The job's own attributes, and `$$(...)`, which HTCondor fills from ads once it has a machine."""

import re
from collections.abc import Mapping

from rota import classad
from rota.formats.condor import expressions, marks
from rota.formats.condor.commands import Commands
from rota.formats.condor.macros import architecture
from rota.formats.condor.quoting import unquoted
from rota.model.draft import Layer, Setting
from rota.model.errors import InputError

HOST = re.compile(r"\$\$\((?:Name|Machine)\)")
"""What is left for a wrapper to fill."""

_LATE = re.compile(r"\$\$\((?:\[(.*?)\]|([\w.]+)(?::([^()]*))?)\)")
_MAX_LATE = 200
_HONOURED = re.compile(
    r"request.*|(pre|post)(cmd|args|arguments)|singularityimage|jobbatchname"
    r"|successcheckpointexitcode|transfer(in|out)put"
)
"""Attributes that rota acts on itself, so that a pool must not."""
_SET_BY_COMMANDS = re.compile(
    r"cmd|args|arguments|env|environment|iwd|in|out|err|requirements|rank|onexitremove"
    r"|transfer(in|out)putremaps|(pre|post)env(ironment)?"
)
_FROM_MACROS = {
    "procid": "process",
    "clusterid": "cluster",
    "dagnodename": "job",
    "dagparentnodenames": "dag_parent_names",
    "dagmannoderetry": "retry",
}


def attributes(commands: Commands, needed: frozenset[str]) -> Layer:
    """`needed` are those that decide where the job runs. No other is worth a step for each job."""
    layer: Layer = {}
    macros = commands.macros
    for definition in commands.starting("my."):
        name, varied = definition.name[3:], macros.varied
        if not classad.is_name(name):
            mend = 'Use letters, digits and "_".'
            raise InputError(f'"{name}" cannot be an attribute\'s name.', mend, definition.origin)
        text = commands.text(definition.name.lower())
        if _SET_BY_COMMANDS.fullmatch(name.lower()):
            cause = f'"+{name}" would change how the job is run.'
            commands.reading.refuse(cause, "Use a command, with no +.", definition.origin)
            continue
        differs = macros.varied > varied and not macros.lone
        if name.lower() not in needed and (marks.EDGE in text or differs):
            macros.varied = varied
            why = "it differs between tasks, so only $$() can use it"
            commands.reading.ignore(f"+{name}", definition.origin, why)
            continue
        value = commands.read(definition.name.lower(), lambda text: _evaluate(commands, text))
        if isinstance(value, bool | int | float | str):
            layer[f"attributes.{name}"] = Setting(value, definition.origin)
            written = expressions.text_of(value)
            if written.isprintable() and not _HONOURED.fullmatch(name.lower()):
                layer[f"options.MY.{name}"] = Setting(written, definition.origin)
        elif name.lower() in needed and text.lower() not in ("", "undefined"):
            cause = f'"+{name}" decides where the job runs, but has no plain value.'
            commands.reading.refuse(cause, "Write it out where it is used.", definition.origin)
        elif text:
            commands.reading.ignore(f"+{name}", definition.origin, "it has no plain value")
    return layer


def own_ad(commands: Commands, text: str, stated: Mapping[str, object]) -> dict[str, object]:
    """As much of the job's ad as an expression reads."""
    ad: dict[str, object] = {}
    pending = set(expressions.parse(text).references)
    while pending:
        name = pending.pop()
        if name in stated:
            ad[name] = stated[name]
        elif (written := _attribute(commands, name)) is not None:
            ad[name] = expression = expressions.parse(written)
            pending |= expression.references - ad.keys()
    return ad


def _evaluate(commands: Commands, text: str) -> classad.Value:
    return expressions.value_of(text, own_ad(commands, text, {}))


def _attribute(commands: Commands, name: str) -> str | None:
    """As an expression."""
    if name in _FROM_MACROS and (value := commands.macros.lookup(_FROM_MACROS[name])) is not None:
        return f'"{value}"' if "name" in name else value
    return commands.text(f"my.{name}") or None


class Late:
    def __init__(self, commands: Commands, requests: Mapping[str, object]) -> None:
        """`requests` are attributes such as `requestcpus`."""
        self._commands = commands
        self._stated = {
            **requests,
            **{name.removeprefix("request"): amount for name, amount in requests.items()},
            "opsys": "LINUX",
            "arch": architecture(),
        }

    def fill(self, command: str, text: str, at_start: bool = False) -> str:
        """With `at_start`, the text may keep what only the task's machine can tell."""
        if "$$(" not in text:
            return text
        if text.count("$$(") > _MAX_LATE:
            raise InputError(f"this has over {_MAX_LATE} uses of $$().", "Use fewer.")
        return _LATE.sub(lambda found: self._value(command, found, at_start), text)

    def _value(self, command: str, found: re.Match[str], at_start: bool) -> str:
        expression, name, default = found.groups()
        text = (name or expression).strip()
        key = re.sub(r"^(my|target)\.", "", text.lower())
        if key in ("dollardollar", "dollar"):
            return "$$"
        if at_start and key in ("name", "machine") and name:
            return f"$$({key.capitalize()})"
        if at_start and key == "condorscratchdir":
            return marks.SCRATCH
        if key in ("cpus", "requestcpus"):
            return marks.CPUS
        own = _attribute(self._commands, key) if classad.is_name(key) else None
        if own and re.fullmatch(r'"[^"]*"|(?>(?:[0-9]|\0[\w:]+\0)+)', own):
            return unquoted(own)
        text = key if classad.is_name(key) else text
        value = expressions.value_of(text, own_ad(self._commands, text, self._stated))
        if value is not classad.UNDEFINED and value is not classad.ERROR:
            return expressions.text_of(value)
        if default is not None:
            return default
        self._commands.refuse(
            command,
            f"{marks.shown(found[0])} needs an attribute that rota cannot fill in here.",
            "Give it a default, like $$(Name:none), or have the program find it out.",
        )
        return found[0]
