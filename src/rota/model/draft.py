"""A job as it was written: every value has its place, and what nobody set is absent.

Formats make drafts, and planning resolves them. Settings come in *layers*, whose keys are flat
(`mem`, `retries.delay`, `env.TZ`), so that a stronger layer hides a weaker one value by value.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from rota.model.errors import InputError, Origin
from rota.model.job import Table

AUTO = "auto"
"""The value of `mem` or `time` when the server is to size it."""
UNLIMITED = "unlimited"
"""The value of `time` when it is said to have no limit, which no batch may then put on it."""

_VARIABLE = re.compile(r"\$+(?:\{[^}]*\}?|\w*)")


class Setting(NamedTuple):
    value: Any
    """With units read, and None for "not set, whatever weaker layers say".

    Lists whose items can be wrong one by one (`each`, `after`, `inputs`, `outputs`, `modules`)
    hold a Setting for each. Paths and `env` values are templates.
    """
    origin: Origin


Layer = dict[str, Setting]
Settled = Mapping[str, Setting]
"""The settings that hold for a step."""


class Command(NamedTuple):
    """The value of `run`."""

    argv: list[Setting]
    """Templates."""
    mentions: frozenset[str] = frozenset()
    """The variables that its shell text may read."""
    needs: frozenset[str] = frozenset()
    """Those of them without which it is sure to fail."""


class Export(NamedTuple):
    """The value of `export`: what tasks get of the submitter's environment."""

    everything: bool = True
    names: tuple[str, ...] = ()
    values: tuple[tuple[str, str], ...] = ()
    """Variables that were named with a value, as in Slurm's `--export=ALL,A=1`."""


class Pack(NamedTuple):
    """The value of `pack`: the most that one batch takes of a step."""

    tasks: int | None = None
    time_s: int | None = None


class Rule(NamedTuple):
    """What a rules file calls a step."""

    workflow: str
    task: str

    @classmethod
    def parse(cls, written: str, workflow: str) -> "Rule":
        """`Workflow#task`, or a task of this workflow."""
        own, _, task = written.rpartition("#")
        return cls(own.strip() or workflow, task.strip())

    def __str__(self) -> str:
        return f"{self.workflow}#{self.task}"


class Block(NamedTuple):
    """Settings in a rules file. What is amiss is kept for the jobs that it concerns."""

    layer: Layer
    warnings: list[str]
    error: InputError | None = None


class Chain(NamedTuple):
    name: str
    origin: Origin
    tasks: dict[Rule, Origin]
    """An empty workflow is the job's own."""
    block: Block
    workflow: str = ""
    """That of its bare names."""


class Rules(NamedTuple):
    """Rules files with their imports. Lists of blocks have the strongest first."""

    defaults: list[Block]
    workflows: dict[str, list[Block]]
    """Each one's defaults."""
    tasks: dict[Rule, tuple[Block, Origin]]
    skipped: dict[Rule, Origin]
    chains: list[Chain]
    warnings: list[str]


class Declaration(NamedTuple):
    """An entry of `params`. It is read late, since the command line may replace it."""

    origin: Origin
    read: Callable[[], Table]
    linked: bool = False
    """Whether it gives parameters of other names than its own, as a sheet does."""


class StepDraft(NamedTuple):
    name: str
    origin: Origin
    settings: Layer
    indexed: bool = False


class Repeat(Struct, frozen=True):
    """A step that is written like an earlier one but for a few values. It is cheap to plan."""

    name: str
    like: StepDraft
    """Repeats of one and the same object have the same fields of their own."""
    own: dict[str, Any]
    """Fields of a StepSpec. Their templates use the same variables as those of `like`."""
    read: Callable[[], StepDraft]
    """The step in full, for what needs its lines."""


class Refusal(NamedTuple):
    """Something in a file that would change the result, and that rota cannot honour."""

    cause: str
    mend: str
    origin: Origin
    engine: str | None = None
    """One that can. If there are providers with it, the job is confined to them instead."""

    def __str__(self) -> str:
        return str(InputError(self.cause, self.mend, self.origin))


class Passed(NamedTuple):
    """Something in a file that one engine alone acts on, and that the others can do without."""

    what: str
    origin: Origin
    engine: str


class JobDraft(NamedTuple):
    origin: Origin
    dir: str
    settings: Layer
    """The job's own, under the names of JobSpec's fields."""
    params: dict[str, Declaration]
    defaults: Layer
    steps: Sequence[StepDraft | Repeat]
    warnings: list[str]
    rules: Callable[[], Rules] | None = None
    """They are read late, since the command line may replace them."""
    refusals: Sequence[Refusal] = ()
    passed: Sequence[Passed] = ()
    if_staged: Sequence[str] = ()
    """Warnings, for when tasks may run on a machine that has other files."""
    imported: bool = False
    """Whether it was written for another tool."""


class Overrides(NamedTuple):
    """What the command line says about a job."""

    job: Layer
    params: dict[str, Declaration]
    every_step: Layer
    steps: dict[str, Layer]
    force: frozenset[str] = frozenset()
    """The steps that run even if they are up to date."""


def in_full(step: StepDraft | Repeat) -> StepDraft:
    return step.read() if isinstance(step, Repeat) else step


def variables_in(words: Iterable[str]) -> tuple[str, ...]:
    """All that templates or shell text may mean by their dollar signs. Repeats agree on it."""
    return tuple([found for word in words if "$" in word for found in _VARIABLE.findall(word)])
