"""The steps of a job that has too many for each to keep all that a `Step` does."""

from __future__ import annotations

from typing import Any, cast

from rota.core.profiles import first_profile
from rota.core.step import Step
from rota.model.job import StepSpec, StepTable
from rota.model.records import Profile, StepRecord

_SPECS_KEPT = 1024


class TabledStep(Step):
    """A step of a large job. What it has no use for yet is made when it is first read."""

    __slots__ = ()

    def _fill(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        shared = self.job.table
        if name == "spec":
            return shared.spec(self.index)
        if name == "tasks":
            self.tasks = {}
        elif name == "record":
            self.record = self._first_record(self.name, shared.profiles(self))
        elif name == "lanes":
            self.lanes = [self._first_lane(shared.profiles(self)[0])]
        return object.__getattribute__(self, name)

    @property
    def name(self) -> str:
        return self.job.table.name(self.index)

    def record_to_read(self) -> StepRecord:
        """One that is made only for this is not kept."""
        try:
            return cast(StepRecord, object.__getattribute__(self, "record"))
        except AttributeError:
            return self._first_record(self.name, self.job.table.profiles(self))

    def respecify(self, spec: StepSpec) -> None:
        self.kind = self.job.table.respecify(self.index, spec)

    @property
    def recent_s(self) -> float | None:
        """Steps of one task can learn it only from those of their kind."""
        return self.job.table.recent_s.get(id(self.kind))

    @recent_s.setter
    def recent_s(self, seconds: float | None) -> None:
        self.job.table.recent_s[id(self.kind)] = seconds


class Shared:
    """What a job's `TabledStep`s keep together."""

    def __init__(self, table: StepTable) -> None:
        self.recent_s: dict[int, float | None] = {}
        self._table = table
        self._specs: dict[int, StepSpec] = {}
        self._profiles: dict[int, list[Profile]] = {}

    def name(self, at: int) -> str:
        return self._table.names[at]

    def spec(self, at: int) -> StepSpec:
        if at not in self._specs:
            if len(self._specs) == _SPECS_KEPT:
                self._specs.clear()
            self._specs[at] = self._table[at]
        return self._specs[at]

    def profiles(self, step: Step) -> list[Profile]:
        if (kind := self._table.kind[step.index]) not in self._profiles:
            self._profiles[kind] = [first_profile(step.job.spec, step.kind)]
        return self._profiles[kind]

    def respecify(self, at: int, spec: StepSpec) -> StepSpec:
        """Gives the step's new kind."""
        self._table[at] = spec
        self._specs.pop(at, None)
        return self._table.kinds[self._table.kind[at]]
