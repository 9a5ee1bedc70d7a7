"""Where each step stands in its job: what it runs after and sweeps over, and its rule."""

from rota.model.draft import JobDraft, Layer, Overrides, StepDraft, in_full
from rota.model.errors import InputError, Origin, suggest
from rota.model.graph import Graph, is_in_order
from rota.model.job import Dependency
from rota.planning.layers import settle_place
from rota.planning.likeness import with_repeats
from rota.planning.steps import listed
from rota.planning.tables import Tables


class Outline:
    def __init__(self, draft: JobDraft, overrides: Overrides) -> None:
        self._draft, self._overrides = draft, overrides
        self.steps = with_repeats(draft.steps)
        """A step that the command line sets apart is no repeat here."""
        if overrides.steps or "after" in overrides.every_step:
            self.steps = [
                in_full(step)
                if step.name in overrides.steps or "after" in overrides.every_step
                else step
                for step in self.steps
            ]
        self.places: dict[str, Layer] = {}
        """A repeat has that of its like, whose `after` and origins are not its own."""
        self.after: dict[str, list[Dependency]] = {}
        likes: dict[int, tuple[Layer, list[Dependency]]] = {}
        for step in self.steps:
            if isinstance(step, StepDraft):
                place, after = self._settle(step)
            else:
                if id(step.like) not in likes:
                    likes[id(step.like)] = self._settle(step.like._replace(name=step.name))
                place, after = likes[id(step.like)]
                after = step.own.get("after", after)
            self.places[step.name], self.after[step.name] = place, after

    def _settle(self, step: StepDraft) -> tuple[Layer, list[Dependency]]:
        place = settle_place(self._draft, step, self._overrides)
        return place, [dependency for dependency, _ in listed(place, "after")]

    def exact_place(self, name: str) -> Layer:
        return self._settle(next(in_full(step) for step in self.steps if step.name == name))[0]

    def each(self, tables: Tables) -> dict[str, list[str]]:
        """The parameters that each step sweeps over."""
        distinct: dict[int, list[str]] = {}
        for place in self.places.values():
            if id(place) not in distinct:
                distinct[id(place)] = tables.each(listed(place, "each"))
        return {name: distinct[id(place)] for name, place in self.places.items()}

    def check_order(self) -> None:
        names = list(self.after)
        at = {name: at for at, name in enumerate(names)}
        try:
            sources = [at[on.step] for earlier in self.after.values() for on in earlier]
        except KeyError as error:
            raise self._unknown(error.args[0]) from None
        waits = list(map(len, self.after.values()))
        if is_in_order(waits, sources):
            return
        if cycle := [names[step] for step in Graph(waits, sources, {}).cycle()]:
            shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-3:]]
            raise InputError(
                f"steps wait for each other in a cycle: {' -> '.join(shown)}.",
                'Remove one of them from an "after".',
                self._origin(cycle[0], cycle[1]),
            )

    def _unknown(self, other: str) -> InputError:
        name = next(n for n, earlier in self.after.items() if any(o.step == other for o in earlier))
        known = [step for step in self.after if step != name]
        return InputError(
            f'step "{name}" runs after "{other}", but no step has that name.',
            suggest(other, known, f"The steps are {', '.join(list(self.after)[:20])}."),
            self._origin(name, other),
        )

    def _origin(self, name: str, other: str) -> Origin:
        origins: dict[str, Origin] = {
            on.step: origin for on, origin in listed(self.exact_place(name), "after")
        }
        return origins[other]
