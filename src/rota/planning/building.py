"""A job's steps, each distinct set of settings being settled and built once."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from rota.model.draft import JobDraft, Layer, Overrides, Repeat, Setting, Settled, StepDraft
from rota.model.job import StepSpec
from rota.planning.environments import Environments
from rota.planning.layers import settle_step
from rota.planning.scope import Scope
from rota.planning.steps import build_step, listed
from rota.planning.tables import Tables

Ruling = Sequence[Sequence[Layer]]
"""A step's layers from the rules: those that beat the job file, and the rest."""
_NONE: Mapping[str, Any] = {}


class _Model(NamedTuple):
    """A step that was built in full, for its repeats."""

    spec: StepSpec
    scope: Scope
    settings: Layer
    borrowed: Layer
    """Those of the settings that were not written in the step, and so have one origin for all."""
    fills: bool
    """Whether its repeats' own values use constants."""


class Builder(Mapping[str, Settled]):
    """It maps the name of each step that it has built to the settings that held."""

    def __init__(
        self,
        draft: JobDraft,
        overrides: Overrides,
        rulings: Mapping[str, Ruling],
        tables: Tables,
        constants: Mapping[str, str],
        environments: Environments,
        warnings: list[str],
    ) -> None:
        self.in_full: list[StepSpec] = []
        """The steps that are no repeats. They have every setting's value that any step has."""
        self.swept: set[str] = set()
        """The parameters whose values the server needs."""
        self._draft, self._overrides, self._rulings = draft, overrides, rulings
        self._tables, self._constants = tables, constants
        self._environments, self._warnings = environments, warnings
        self._said: set[str] = set()
        self._settled: dict[str, Layer | tuple[Repeat, _Model]] = {}
        self._models: dict[tuple[int, int], _Model] = {}

    def build(self, step: StepDraft | Repeat) -> StepSpec:
        name = step.name
        if isinstance(step, StepDraft):
            return self._build(step)
        key = id(step.like), id(self._rulings.get(name))
        if (model := self._models.get(key)) is None:
            return self._build(step.read(), key, step.own)
        self._settled[name] = step, model
        own = step.own
        if model.fills:
            own = {field: _filled(model.scope, value) for field, value in own.items()}
        return replace(model.spec, name=name, **own)

    def _build(
        self, step: StepDraft, key: tuple[int, int] | None = None, own: Mapping[str, Any] = _NONE
    ) -> StepSpec:
        settings = self._settled[step.name] = self._settle(step)
        each = self._tables.each(listed(settings, "each"))
        scope = Scope(step.name, each, self._tables, self._constants)
        if step.name in self._rulings:
            entries = listed(settings, "config_keys")
            scope.constants["ROTA_CONFIG_KEYS"] = ",".join(entry for entry, _ in entries)
        before = len(self._warnings)
        spec = build_step(
            step, settings, scope, self._environments, self._warnings, self._draft.imported
        )
        self.in_full.append(spec)
        self.swept.update(scope.each, scope.gathered)
        # A warning that is new may be about this step, so the next of its kind is built too.
        said = self._warnings[before:]
        if key and self._said.issuperset(said) and self._can_share(step, settings, scope, own):
            places = {setting.origin for setting in step.settings.values()}
            borrowed = {k: found for k, found in settings.items() if found.origin not in places}
            fills = any(_filled(scope, value) != value for value in own.values())
            self._models[key] = _Model(spec, scope, settings, borrowed, fills)
        self._said.update(said)
        return spec

    def _can_share(
        self, step: StepDraft, settings: Layer, scope: Scope, own: Collection[str]
    ) -> bool:
        """Not if a stronger layer hides what differs, nor if quoting decides what is an error."""
        if "outputs" in own and "replicas" in settings:
            return False  # Each path must be checked.
        keys = ["run" if field == "argv" else field for field in own]
        return all(settings.get(key) is step.settings.get(key) for key in keys) and all(
            scope.has(name) or not (name in self._tables or self._tables.unusable(name))
            for name in settings["run"].value.mentions
        )

    def _settle(self, step: StepDraft) -> Layer:
        return settle_step(self._draft, step, self._overrides, *self._rulings.get(step.name, ()))

    def any_has(self, *keys: str) -> bool:
        return any(key in self._settled[step.name] for step in self.in_full for key in keys)

    def __getitem__(self, name: str) -> Settled:
        found = self._settled[name]
        if isinstance(found, dict):
            return found
        return _RepeatSettings(*found, self._settle)

    def __iter__(self) -> Iterator[str]:
        return iter(self._settled)

    def __len__(self) -> int:
        return len(self._settled)


def _filled(scope: Scope, value: Any) -> Any:
    if isinstance(value, list):
        return [scope.filled(word) if isinstance(word, str) else word for word in value]
    return scope.filled(value) if isinstance(value, str) else value


class _RepeatSettings(Mapping[str, Setting]):
    """The step is read in full only for what was written in it, which has lines of its own."""

    __slots__ = ("_model", "_read", "_repeat", "_settle")

    def __init__(self, repeat: Repeat, model: _Model, settle: Callable[[StepDraft], Layer]) -> None:
        self._repeat, self._model, self._settle = repeat, model, settle
        self._read: Layer | None = None

    @property
    def _exact(self) -> Layer:
        if self._read is None:
            self._read = self._settle(self._repeat.read())
        return self._read

    def __contains__(self, key: object) -> bool:
        return key in (self._exact if key == "after" else self._model.settings)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __getitem__(self, key: str) -> Setting:
        if key not in self:
            raise KeyError(key)
        return self._model.borrowed.get(key) or self._exact[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._exact)

    def __len__(self) -> int:
        return len(self._exact)
