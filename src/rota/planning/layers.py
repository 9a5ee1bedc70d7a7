"""Which of several values for a setting holds."""

from collections.abc import Sequence
from typing import Any

from rota.model.draft import JobDraft, Layer, Overrides, StepDraft


def step_layers(draft: JobDraft, step: StepDraft, overrides: Overrides) -> list[Layer]:
    """Everything that may set a value for this step, strongest first."""
    return [overrides.steps.get(step.name, {}), overrides.every_step, step.settings, draft.defaults]


def settle(layers: Sequence[Layer]) -> Layer:
    """The strongest setting for each key, with its origin. Those that end up unset are absent."""
    settled: Layer = {}
    for layer in reversed(layers):
        settled |= layer
    return {key: setting for key, setting in settled.items() if setting.value is not None}


def values(layer: Layer, fields: dict[str, str]) -> dict[str, Any]:
    """The values of these keys, under the names of the fields that they fill."""
    return {fields[key]: setting.value for key, setting in layer.items() if key in fields}


def group(layer: Layer, name: str) -> Layer:
    """The settings below a key such as `env`, by the rest of their keys."""
    prefix = f"{name}."
    return {key[len(prefix) :]: found for key, found in layer.items() if key.startswith(prefix)}
