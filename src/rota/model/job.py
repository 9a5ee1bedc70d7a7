"""A resolved job: what a client submits, with every file read and every default applied.

Fields marked *template* are in the form of `rota.model.text`. None means that nobody set a value.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from operator import add
from types import GenericAlias
from typing import Annotated, Any, Literal, overload

from msgspec import Meta, Struct, json
from msgspec.structs import fields, replace

from rota.model.columns import Column, packed
from rota.model.graph import USUAL, Condition, Graph
from rota.model.limits import MAX_EXPRESSION_LENGTH, MAX_NUMBER
from rota.model.ranges import Span
from rota.model.states import When

Positive = Annotated[int, Meta(ge=1, le=MAX_NUMBER)]
Count = Annotated[int, Meta(ge=0, le=MAX_NUMBER)]
Priority = Annotated[int, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Amount = Annotated[float, Meta(ge=0, le=MAX_NUMBER)]
ExpressionText = Annotated[str, Meta(max_length=MAX_EXPRESSION_LENGTH)]
Attribute = bool | int | float | str | list[bool | int | float | str]
Options = dict[str, str | bool | list[str]]
"""For an engine, such as `partition`. The local provider has no use for them."""
Port = Annotated[int, Meta(ge=0, le=65535)]
SkipGround = Literal["unneeded", "times", "adopted"]
"""Nothing needs the outputs that it lacks; or its files' times say so, as they may have before."""

DEFAULT_GRACE_S = 10
MAX_REPLICAS = 16
MAX_PORTS = MAX_SIDECARS = 32


class Spec(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Unknown fields are refused: an older server must not run half of what was asked."""


class Table(Spec, frozen=True, kw_only=True):
    """Parameters whose values are linked by row. A plain list is a table of one column."""

    names: list[str]
    columns: Sequence[Column] = []
    numbers: list[tuple[int, int, int]] = []
    """In place of `columns`, for one name: ascending runs of (first, last, stride)."""

    def compact(self) -> "Table":
        return replace(self, columns=packed(self.columns))


class Request(Spec, frozen=True, kw_only=True, cache_hash=True):
    """What one task needs. Tasks with equal requests share a class, so it is hashable."""

    cpus: Positive = 1
    mem_mib: Positive | None = None
    disk_mib: Positive | None = None
    time_s: Positive | None = None
    gpus: Amount = 0
    """A whole number, or a share of one GPU."""
    gpu_mem_mib: Positive | None = None
    gpu_type: str | None = None
    resources: tuple[tuple[str, Positive], ...] = ()
    """Named resources, sorted by name."""
    providers: tuple[str, ...] = ()
    """Where it may run. Empty means every default provider."""
    requires: ExpressionText | None = None
    rank: ExpressionText | None = None
    ports: tuple[tuple[str, Port], ...] = ()
    """Each one's label and number, sorted by label. For 0, the runner picks a free one."""
    spread: bool = False
    """Whether Slurm may find its CPUs, memory and GPUs on several nodes."""


class Retries(Spec, frozen=True, kw_only=True):
    """When a failed task is tried again."""

    attempts: Count = 0
    """How many retries there may be: in all, or within any `window_s`."""
    window_s: Positive | None = None
    delay_s: Count = 0
    backoff: Literal["constant", "exponential", "fibonacci"] = "constant"
    max_delay_s: Positive = 3600
    final_exit_codes: tuple[int, ...] = ()
    elsewhere: bool = True
    """Prefer a machine where the task has not failed."""
    grow: Annotated[float, Meta(ge=1, le=100)] = 2
    """The factor on memory after `out_of_memory`, and on time after `timeout`."""


class Checkpoint(Spec, frozen=True, kw_only=True):
    signal: str = "USR1"
    """The name without SIG, since numbers differ between machines."""
    before_s: Count = 120
    exit_code: Annotated[int, Meta(ge=1, le=255)] = 85
    max: Count = 30


class Dependency(Spec, frozen=True, kw_only=True):
    step: str
    when: When = When.SUCCESS
    all: bool = False
    """Wait for every task of the step, whatever parameters the two share."""


class JobDependency(Spec, frozen=True, kw_only=True):
    job: str
    """A job's id, its name or `last`. The server stores the id."""
    when: When = When.SUCCESS


class StepSpec(Spec, frozen=True, kw_only=True):
    name: str
    argv: list[str]
    """Templates. Shell text is one escaped argument of `bash -c`."""
    wrapper: list[str] = []
    """Templates: a command that is given `argv` to run. It stays outside the `container`."""
    each: list[str] = []
    """Parameter names. Those of one table go together; the last table varies fastest."""
    indexed: bool = False
    """Whether a task's index is the value of its one numeric parameter, as with `--array`."""
    after: list[Dependency] = []
    request: Request = Request()
    mem_floor_mib: Annotated[int, Meta(ge=0, le=128)] = 0
    """A task that uses less memory is not killed for it, however little it asked for."""
    auto: list[Literal["mem", "time"]] = []
    """What the server sizes from earlier runs of this step."""
    retries: Retries | None = None
    checkpoint: Checkpoint | None = None
    grace_s: Count = DEFAULT_GRACE_S
    preemptible: bool = False
    replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)] = 1
    """The most copies of one task that may race. With more than one, each runs in scratch."""
    restart: Literal["never", "always"] = "never"
    """With `always`, a task that ends is started again until it is cancelled."""
    overflow: bool = False
    """Whether it may run on a peer."""
    setup: list[str] = []
    """A command like `argv`, which must succeed before the step's tasks start in an allocation."""
    cleanup: list[str] = []
    """One that runs after them, however they end."""
    sidecars: dict[str, list[str]] = {}
    """Those that are kept running beside them, by name."""
    pty: bool = False
    """Whether the task runs on a terminal, which its submitter attaches to."""
    priority: Priority | None = None
    """In place of the job's."""
    max_parallel: Positive | None = None
    category: tuple[str, Positive] | None = None
    """A name that several steps share, and how many of all their tasks may run at once."""
    abort_on: Annotated[int, Meta(ge=0, le=255)] | None = None
    """An exit code that ends the job: all else is cancelled, but for what deals with failure."""
    attributes: dict[str, Attribute] = {}
    environment: Count | None = None
    """Which of the job's captured `environments` the tasks start from."""
    exported: list[str] = []
    """The variables of that environment which `export` names. Only they go to other sites."""
    env: dict[str, str] = {}
    """Values are templates."""
    dir: str | None = None
    """A template, like the paths below. All are absolute or start from the job's `dir`."""
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    inputs: list[str] = []
    outputs: list[str] = []
    conda: str | None = None
    venv: str | None = None
    modules: list[str] = []
    container: str | None = None
    """An image for Apptainer: a path, or an address such as `docker://debian`."""
    options: Options = {}
    scripts: list[str] = []
    """Files named in the command. Like `inputs`, they make a task stale when they change."""
    recipe: tuple[str, str, str, bool] | None = None
    """`command.signature` as the client saw it, since hooks may go on to change the command."""
    awaited: list[str] = []
    """Digests of the tasks that each waits for: one for all, or one for each task."""
    up_to_date: list[Span] = []
    """The positions of tasks that need not run."""
    skip_grounds: dict[SkipGround, list[Span]] = {}
    """Why, where it is not that the record of an earlier attempt still holds."""
    stale: dict[str, list[Span]] = {}
    """Why tasks that have `outputs` must run: positions by reason, which is a template."""


OwnField = Literal[
    "argv", "wrapper", "env", "dir", "stdin", "stdout", "stderr", "inputs", "outputs", "scripts",
    "recipe", "awaited", "up_to_date", "skip_grounds", "stale",
]  # fmt: skip
"""What may differ between steps of one kind. None of it bears on when or where they run."""


class StepTable(Spec, frozen=True, kw_only=True, dict=True):
    """The steps of a large job, at a tenth of their size. It reads like a list of them."""

    kinds: list[StepSpec]
    """What steps share. Their `name` and `after` mean nothing, nor do the `fields`."""
    fields: list[OwnField]
    names: list[str]
    kind: list[Count]
    rows: list[str]
    """For each step, its values of the `fields`, as a JSON array, less its kind's head."""
    heads: dict[int, str] = {}
    """By kind: how all its rows begin, as commands mostly do alike."""
    waits: list[Count]
    """How many steps each waits for."""
    after: list[Count]
    """The places of those, step after step."""
    conditions: dict[int, Condition] = {}
    """By place in `after`: its `when` and `all`, unless both are the defaults."""

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.waits, self.after, self.conditions)

    @cached_property
    def decoder(self) -> "json.Decoder[tuple[Any, ...]]":
        types = {field.name: field.type for field in fields(StepSpec)}
        return json.Decoder(GenericAlias(tuple, tuple(types[name] for name in self.fields)))

    @cached_property
    def _kind_places(self) -> dict[tuple[bytes, str], int]:
        return {}

    def whole_rows(self) -> Iterator[str]:
        return map(add, map(self.heads.get, self.kind, repeat("")), self.rows)

    def own(self, at: int) -> dict[str, Any]:
        row = self.heads.get(self.kind[at], "") + self.rows[at]
        return dict(zip(self.fields, self.decoder.decode(row), strict=True))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[StepSpec]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, at: int) -> StepSpec: ...
    @overload
    def __getitem__(self, at: slice) -> list[StepSpec]: ...
    def __getitem__(self, at: int | slice) -> StepSpec | list[StepSpec]:
        if isinstance(at, slice):
            return [self[one] for one in range(len(self))[at]]
        after = []
        for edge in self.graph.into(range(len(self))[at]):
            when, every = self.conditions.get(edge, USUAL)
            after.append(Dependency(step=self.names[self.after[edge]], when=when, all=every))
        return replace(self.kinds[self.kind[at]], name=self.names[at], after=after, **self.own(at))

    def __setitem__(self, at: int, step: StepSpec) -> None:
        """Its name and dependencies stay."""
        row = json.encode([getattr(step, name) for name in self.fields]).decode()
        head = self.heads.get(self.kind[at], "")
        head = head if row.startswith(head) else ""
        self.rows[at] = row.removeprefix(head)
        first = self.kinds[0]
        unread = {name: getattr(first, name) for name in ("name", "after", *self.fields)}
        kind = replace(step, **unread)
        self.kind[at] = self._kind_places.setdefault((json.encode(kind), head), len(self.kinds))
        if self.kind[at] == len(self.kinds):
            self.kinds.append(kind)
            self.heads[self.kind[at]] = head


class BatchSpec(Spec, frozen=True, kw_only=True):
    """Tasks that share one allocation. A task in no batch is a batch of its own."""

    members: list[tuple[Count, Count, Count]]
    """In run order: a step's place in the job, and the start and stop of a range of its tasks."""
    chain: str | None = None
    time_s: Positive | None = None
    """In place of the sum of the members' times."""
    options: Options = {}


class JobSpec(Spec, frozen=True, kw_only=True):
    name: str
    dir: str
    """Absolute."""
    steps: list[StepSpec] | StepTable
    tables: list[Table] = []
    batches: list[BatchSpec] = []
    environments: list[dict[str, str]] = []
    namespace: str = "default"
    priority: Priority = 0
    max_parallel: Positive | None = None
    max_fails: Positive | None = None
    """Once this many tasks have failed, the rest are cancelled."""
    after: list[JobDependency] = []
    held: bool = False
    submit_host: str = ""
    umask: Annotated[int, Meta(ge=0, le=0o777)] | None = None
    """The submitter's, which tasks start with."""
