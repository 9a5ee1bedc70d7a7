"""Which parameters a step may use, and the errors for those that it may not."""

import re
from collections.abc import Collection, Iterable, Mapping

from rota.model import text
from rota.model.command import ATTEMPT_VARIABLES, RUNNER_VARIABLES, port_variable
from rota.model.draft import Command, Setting
from rota.model.errors import InputError, Origin, suggest
from rota.planning.tables import Tables


class Scope:
    """One step's parameters: those of its `each`, and any other that has one value for a task."""

    def __init__(
        self, step: str, each: list[str], tables: Tables, constants: Mapping[str, str]
    ) -> None:
        self.each = each
        self.constants = dict(constants)
        """Single-valued parameters. They are filled in here, and never reach the server."""
        self.gathered: set[str] = set()
        self._step = step
        self._tables = tables

    def command(self, setting: Setting, ports: Iterable[str]) -> list[str]:
        """The words of a `run`, or of a command like it. `ports` are the step's labels."""
        variables = ATTEMPT_VARIABLES.union(RUNNER_VARIABLES, map(port_variable, ports))
        return [self._template(word, variables) for word in setting.value.argv]

    def path(self, setting: Setting) -> str:
        return self._template(setting, ATTEMPT_VARIABLES)

    def input(self, setting: Setting) -> str:
        return self._template(setting, ATTEMPT_VARIABLES, gathers=True)

    def has(self, name: str) -> bool:
        return name in self.each or name in self.constants

    def filled(self, template: str) -> str:
        """With the constants put in."""
        if "$" in template and not self.constants.keys().isdisjoint(text.names(template)):
            return "".join(map(self._fill, text.parse(template)))
        return template

    def check_shell(
        self, run: Setting, own: Collection[str], inherited: Collection[str]
    ) -> list[str]:
        """Admit what shell text reads. Refuse what is sure to fail, and warn of what may."""
        command: Command = run.value
        warnings = []
        for name in sorted(command.mentions.difference(own)):
            if name in self._tables and not self._admit(name):
                error = self._outside(name, run.origin)
                if name in command.needs and name not in inherited:
                    raise error
                if name in command.needs:
                    warnings.append(f"{run.origin}: {error.cause} It is your environment's here.")
            elif (unusable := self._tables.unusable(name)) is not None:
                warnings.append(f"{run.origin}: ${name} is not the column: {unusable.cause}")
        return warnings

    def check_literal(self, name: str, setting: Setting, inherited: Collection[str]) -> list[str]:
        """Warn of an `env` value that seems to expect a variable to be replaced."""
        for meant in re.findall(rf"\$\$\{{?({text.NAME.pattern})", setting.value):
            if meant in self._tables or meant in inherited or meant.startswith(("ROTA_", name)):
                return [
                    f'{setting.origin}: "env" values are plain text, so ${meant} in {name} is not '
                    'replaced. To build a value, export it in "run".'
                ]
        return []

    def _admit(self, name: str) -> bool:
        if self.has(name):
            return True
        if self._tables.follows([name], self.each):
            self.each.append(name)
        elif (value := self._tables.only_value(name)) is not None:
            self.constants[name] = value
        else:
            return False
        return True

    def _outside(self, name: str, origin: Origin) -> InputError:
        return InputError(
            f'step "{self._step}" uses ${name}, a parameter that is not in its "each".',
            f'Add {name} to "each", or gather files with "inputs" and read $ROTA_INPUTS.',
            origin,
        )

    def _template(self, setting: Setting, variables: frozenset[str], gathers: bool = False) -> str:
        template: str = setting.value
        if "$" not in template:
            return template
        try:
            for name in text.names(template):
                if name not in self._tables:
                    self._check_variable(name, variables)
                elif gathers and name not in self.constants:
                    self.gathered.add(name)
                elif not self._admit(name):
                    raise self._outside(name, setting.origin)
        except InputError as error:
            raise error.at(setting.origin) from None
        return self.filled(template)

    def _check_variable(self, name: str, variables: frozenset[str]) -> None:
        if name in variables or name in self.constants:
            return
        if unusable := self._tables.unusable(name):
            raise unusable
        if name in RUNNER_VARIABLES:
            raise InputError(f"${name} is known only once a task has started.", 'Use it in "run".')
        if (label := name.removeprefix(port_variable(""))) != name:
            raise InputError(
                f"${name} is not known here.", f'List {label} in "ports", and use it in a command.'
            )
        # `$sample_1.fq` reads as the name `sample_1`.
        start = max((n for n in self._tables.names if name.startswith(f"{n}_")), default=None)
        raise InputError(
            f'"${name}" is not a parameter or one of rota\'s variables.',
            f"Write ${{{start}}}{name[len(start) :]} to show where the name ends."
            if start
            else suggest(
                name,
                [*self._tables.names, *variables],
                'For a dollar sign write $$. For other variables, write "run" as a string.',
            ),
        )

    def _fill(self, part: str | text.Slot) -> str:
        if isinstance(part, text.Slot) and part.name in self.constants:
            return text.escape(text.fill(spell(part), self.constants))
        return spell(part)


def spell(part: str | text.Slot) -> str:
    """One part of a parsed template, as a template again."""
    return text.escape(part) if isinstance(part, str) else f"${{{':'.join(filter(None, part))}}}"
