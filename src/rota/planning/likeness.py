"""Finding the repeats among steps that were read or built one by one, as in Python."""

from collections.abc import Hashable, Sequence
from typing import Any

from rota.model.draft import Command, Repeat, Setting, StepDraft, variables_in

FEWEST_STEPS = 50

_LISTS = ("inputs", "outputs")
_PATHS = ("dir", "stdin", "stdout", "stderr")


def with_repeats(steps: Sequence[StepDraft | Repeat]) -> list[StepDraft | Repeat]:
    if len(steps) < FEWEST_STEPS:
        return list(steps)
    firsts: dict[Hashable, StepDraft] = {}

    def found(step: StepDraft) -> StepDraft | Repeat:
        shape, own = _split(step)
        if shape in firsts:
            return Repeat(step.name, firsts[shape], own, lambda: step)
        firsts[shape] = step._replace()  # A copy, since a reader's repeats of it may share more.
        return step

    return [found(step) if isinstance(step, StepDraft) else step for step in steps]


def _split(step: StepDraft) -> tuple[Hashable, dict[str, Any]]:
    """What a step's repeats have too, and its own values."""
    shape: list[Hashable] = [step.indexed]
    own: dict[str, Any] = {}
    for key, (value, _) in step.settings.items():
        if value is None:
            shape += key, None
        elif key == "after":
            own[key] = list(dict.fromkeys([on.value for on in value]))
            shape.append(key)
        elif key == "run":
            own["argv"] = [word.value for word in value.argv]
            shape += key, variables_in(own["argv"]), value.mentions
        elif key in _LISTS:
            own[key] = [path.value for path in value]
            shape += key, variables_in(own[key])
        elif key in _PATHS:
            own[key] = value
            shape += key, variables_in([value])
        else:
            shape += key, repr(_bare(value))
    return tuple(shape), own


def _bare(value: Any) -> Any:
    """Without origins."""
    if isinstance(value, Setting):
        return _bare(value.value)
    return list(map(_bare, value)) if isinstance(value, list | Command) else value
