"""A resolved job's tasks and batches, spelled out one at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct

from rota.model import command, text
from rota.model.batch import merged
from rota.model.draft import Chain
from rota.model.ids import task_id
from rota.model.job import BatchSpec, JobSpec, Options, Request, StepSpec
from rota.model.join import Join
from rota.model.ranges import RangeSet, Span
from rota.model.space import Parameters
from rota.planning.hubs import Hubs, shared_names
from rota.planning.numbering import Numbering
from rota.planning.order import step_places

_Run = tuple[int, int, int]
"""As in a batch's members."""


class _Link(NamedTuple):
    upstream: int
    hubs: Sequence[int]
    spans_at: Mapping[int, list[Span]] | None
    """None if each task waits for the one in the same position."""


class PlannedTask(Struct, kw_only=True):
    id: str
    step: str
    index: int
    params: dict[str, str]
    argv: list[str]
    dir: str
    env: dict[str, str]
    """The task's own variables. The captured environment may hold secrets, and is left out."""
    cpus: int
    mem_mib: int | None
    gpus: float
    time_s: int | None
    after: list[str]
    inputs: list[str]
    outputs: list[str]
    stdout: str | None
    stderr: str | None
    conda: str | None
    venv: str | None
    modules: list[str]
    container: str | None
    options: Options
    up_to_date: bool


class PlannedBatch(Struct, kw_only=True):
    id: str
    tasks: list[str]
    after: list[str]
    cpus: int
    mem_mib: int | None
    gpus: float
    time_s: int | None
    options: Options
    chain: str | None


class Kind(Struct, kw_only=True):
    """Batches that differ only in which tasks of their steps they hold."""

    count: int
    members: dict[str, int]
    """How many tasks of each step, in run order."""
    request: Request
    time_s: int | None
    """The batch's own, in place of the sum of its members'."""
    options: Options
    chain: str | None


class Preview:
    """Values that only a run can give, such as the job's id, are shown as `${ROTA_JOB}`."""

    def __init__(
        self, job: JobSpec, parameters: Parameters, chains: Mapping[str, Chain] | None = None
    ) -> None:
        self._job = job
        self._parameters = parameters
        self._chains = {step: chain.name for step, chain in (chains or {}).items()}
        self._spaces = [parameters.of(step) for step in job.steps]
        self._requests: dict[tuple[object, ...], Request] = {}

    def task_id(self, step: StepSpec, position: int) -> str:
        return task_id(None, step.name, self._parameters.of(step).index(position))

    def command(self, step: StepSpec, position: int) -> tuple[dict[str, str], list[str]]:
        """A task's parameters and arguments, at a cost that does not grow with the job."""
        space = self._parameters.of(step)
        params = space.params(position)
        values = _values(step, space.index(position), params)
        return params, [text.fill(word, values) for word in step.argv]

    def tasks(self) -> Iterator[PlannedTask]:
        job = self._job
        for at, (step, space) in enumerate(zip(job.steps, self._spaces, strict=True)):
            done = RangeSet(step.up_to_date)
            for position in range(space.size):
                params, index = space.params(position), space.index(position)
                values = _values(step, index, params)
                earlier = self._needed_by(at, position, position + 1)
                yield PlannedTask(
                    id=task_id(None, step.name, index),
                    step=step.name,
                    index=index,
                    params=params,
                    argv=[text.fill(word, values) for word in step.argv],
                    dir=command.path(job, step.dir, values) if step.dir else job.dir,
                    env=values | {name: text.fill(v, values) for name, v in step.env.items()},
                    cpus=step.request.cpus,
                    mem_mib=step.request.mem_mib,
                    gpus=step.request.gpus,
                    time_s=step.request.time_s,
                    after=self._task_ids(earlier),
                    inputs=command.inputs(self._parameters, step, position, values),
                    outputs=[text.fill(path, values) for path in step.outputs],
                    stdout=step.stdout and command.path(job, step.stdout, values),
                    stderr=step.stderr and command.path(job, step.stderr, values),
                    conda=step.conda and text.fill(step.conda, values),
                    venv=step.venv and command.path(job, step.venv, values),
                    modules=[text.fill(module, values) for module in step.modules],
                    container=step.container and text.fill(step.container, values),
                    options=step.options,
                    up_to_date=position in done,
                )

    def batches(self) -> Iterator[PlannedBatch]:
        """Every task that is to run is in one. Their ids do not depend on the order of steps."""
        numbers = Numbering(self._job, [space.size for space in self._spaces])
        for number, (at, position) in enumerate(numbers.first_tasks()):
            batch = numbers.starting_at.get((at, position)) or self._single(at, position)
            request = self._request(batch)
            needed = {one for run in batch.members for one in self._needed_by(*run)}
            outside = needed.difference(batch.members)
            earlier = {other for run in outside for other in numbers.holding(*run)}
            yield PlannedBatch(
                id=f"b{number}",
                tasks=self._task_ids(batch.members),
                after=[f"b{other}" for other in sorted(earlier - {number})],
                cpus=request.cpus,
                mem_mib=request.mem_mib,
                gpus=request.gpus,
                time_s=request.time_s,
                options=batch.options,
                chain=batch.chain,
            )

    def kinds(self) -> list[Kind]:
        """All the batches, at a cost that does not grow with the tasks that run alone."""
        job = self._job
        alone = [
            space.size - len(RangeSet(step.up_to_date))
            for step, space in zip(job.steps, self._spaces, strict=True)
        ]
        kinds: dict[tuple[object, ...], Kind] = {}

        def count(batch: BatchSpec, times: int) -> Counter[int]:
            members = _counts(batch)
            key = (batch.time_s, *members.items())
            if key not in kinds:
                kinds[key] = Kind(
                    count=0,
                    members={job.steps[at].name: size for at, size in members.items()},
                    request=self._request(batch),
                    time_s=batch.time_s,
                    options=batch.options,
                    chain=batch.chain,
                )
            kinds[key].count += times
            return members

        for batch in job.batches:
            for at, size in count(batch, 1).items():
                alone[at] -= size
        for at, size in enumerate(alone):
            if size:
                count(self._single(at, 0), size)
        rank = {job.steps[at].name: rank for rank, at in enumerate(step_places(job))}
        return sorted(kinds.values(), key=lambda kind: rank[next(iter(kind.members))])

    def _single(self, at: int, position: int) -> BatchSpec:
        step = self._job.steps[at]
        members = [(at, position, position + 1)]
        return BatchSpec(members=members, chain=self._chains.get(step.name), options=step.options)

    def _request(self, batch: BatchSpec) -> Request:
        steps = self._job.steps
        key = (
            batch.time_s,
            *[(steps[at].request, end - start) for at, start, end in batch.members],
        )
        if key not in self._requests:
            requests: Counter[Request] = Counter()
            for at, size in _counts(batch).items():
                requests[steps[at].request] += size
            request = merged(requests, batch.time_s)
            assert request is not None, "the planner groups only what can share a machine"
            self._requests[key] = request
        return self._requests[key]

    def _task_ids(self, runs: Iterable[_Run]) -> list[str]:
        steps, spaces = self._job.steps, self._spaces
        return [
            task_id(None, steps[at].name, spaces[at].index(position))
            for at, start, stop in runs
            for position in range(start, stop)
        ]

    def _needed_by(self, at: int, start: int, stop: int) -> list[_Run]:
        runs: list[_Run] = []
        for other, hubs, spans_at in self._links[at]:
            if spans_at is None:
                runs.append((other, start, stop))
                continue
            for hub in dict.fromkeys(hubs[start:stop]):
                runs += [(other, first, end) for first, end in spans_at[hub]]
        return runs

    @cached_property
    def _links(self) -> list[list[_Link]]:
        steps, spaces, hubs = self._job.steps, self._spaces, Hubs(self._parameters)
        place = {step.name: at for at, step in enumerate(steps)}
        rank = {at: rank for rank, at in enumerate(step_places(self._job))}
        spans_at = cache(hubs.spans_at)

        def link(at: int, other: int, everything: bool) -> _Link:
            if Join(spaces[at], spaces[other], everything).one_to_one:
                return _Link(other, (), None)
            shared = shared_names(steps[at], steps[other], everything)
            theirs = spans_at(spaces[other], shared) if shared else {0: [(0, spaces[other].size)]}
            return _Link(other, hubs.of(spaces[at], shared), theirs)

        links = []
        for at, step in enumerate(steps):
            # A step that is named twice is waited for once, in the wider of the two ways.
            wholly = {place[on.step] for on in step.after if on.all}
            others = sorted({place[on.step] for on in step.after}, key=rank.__getitem__)
            links.append([link(at, other, other in wholly) for other in others])
        return links


def _values(step: StepSpec, index: int, params: dict[str, str]) -> dict[str, str]:
    return params | command.attempt_variables(None, step.name, index, 1, step.request)


def _counts(batch: BatchSpec) -> Counter[int]:
    counts: Counter[int] = Counter()
    for at, start, stop in batch.members:
        counts[at] += stop - start
    return counts
