"""A resolved job's tasks and batches, spelled out one at a time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from operator import itemgetter

from msgspec import Struct

from rota.model import command, text
from rota.model.batch import merged
from rota.model.draft import Chain
from rota.model.ids import task_id
from rota.model.job import BatchSpec, JobSpec, Options, Request, StepSpec
from rota.model.join import Join
from rota.model.ranges import RangeSet, Span
from rota.model.space import Parameters
from rota.planning.order import step_places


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
        numbers = _Numbers(self._job, [space.size for space in self._spaces])
        for number, (at, position) in enumerate(numbers.first_tasks()):
            batch = numbers.starting_at.get((at, position)) or self._single(at, position)
            request = self._request(batch)
            earlier = {
                other
                for run in batch.members
                for needed in self._needed_by(*run)
                for other in numbers.holding(*needed)
            }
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
        key = (batch.time_s, *[(at, stop - start) for at, start, stop in batch.members])
        if key not in self._requests:
            requests: Counter[Request] = Counter()
            for at, size in _counts(batch).items():
                requests[self._job.steps[at].request] += size
            request = merged(requests, batch.time_s)
            assert request is not None, "the planner groups only what can share a machine"
            self._requests[key] = request
        return self._requests[key]

    def _task_ids(self, runs: Iterable[tuple[int, int, int]]) -> list[str]:
        return [
            task_id(None, self._job.steps[at].name, self._spaces[at].index(position))
            for at, start, stop in runs
            for position in range(start, stop)
        ]

    def _needed_by(self, at: int, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        for other, join in self._joins[at]:
            if join.one_to_one:
                yield other, start, stop
            else:
                yield from ((other, *s) for s in join.image(RangeSet.span(start, stop)).spans())

    @cached_property
    def _joins(self) -> list[list[tuple[int, Join]]]:
        place = {step.name: at for at, step in enumerate(self._job.steps)}
        rank = {at: rank for rank, at in enumerate(step_places(self._job))}
        joins = []
        for step, space in zip(self._job.steps, self._spaces, strict=True):
            # A step that is named twice is waited for once, in the wider of the two ways.
            wholly = {place[on.step] for on in step.after if on.all}
            others = sorted({place[on.step] for on in step.after}, key=rank.__getitem__)
            joins.append([(at, Join(space, self._spaces[at], at in wholly)) for at in others])
        return joins


def _values(step: StepSpec, index: int, params: dict[str, str]) -> dict[str, str]:
    return params | command.attempt_variables(None, step.name, index, 1, step.request)


def _counts(batch: BatchSpec) -> Counter[int]:
    counts: Counter[int] = Counter()
    for at, start, stop in batch.members:
        counts[at] += stop - start
    return counts


class _Numbers:
    """Batches are numbered in the order of their first tasks. Those of one task are not listed."""

    def __init__(self, job: JobSpec, sizes: list[int]) -> None:
        self.starting_at = {batch.members[0][:2]: batch for batch in job.batches}
        following: list[list[Span]] = [[] for _ in job.steps]
        for batch in job.batches:
            (at, start, stop), *rest = batch.members
            following[at].append((start + 1, stop))
            for at, start, stop in rest:
                following[at].append((start, stop))
        self._firsts: dict[int, list[Span]] = {}
        self._offsets: dict[int, list[int]] = {}
        total = 0
        for at in step_places(job):
            others = RangeSet([*following[at], *job.steps[at].up_to_date])
            spans = self._firsts[at] = list((RangeSet.span(0, sizes[at]) - others).spans())
            lengths = (stop - start for start, stop in spans)
            *self._offsets[at], total = accumulate(lengths, initial=total)
        self._held: list[list[tuple[int, int, int]]] = [[] for _ in job.steps]
        for (at, position), batch in self.starting_at.items():
            (number,) = self._starting_in(at, position, position + 1)
            for member, start, stop in batch.members:
                self._held[member].append((start, stop, number))
        for held in self._held:
            held.sort()

    def first_tasks(self) -> Iterator[tuple[int, int]]:
        for at, spans in self._firsts.items():
            yield from ((at, position) for span in spans for position in range(*span))

    def holding(self, at: int, start: int, stop: int) -> list[int]:
        """The batches that have any of these tasks, perhaps more than once."""
        held, found = self._held[at], self._starting_in(at, start, stop)
        place = bisect_right(held, start, key=itemgetter(1))
        while place < len(held) and held[place][0] < stop:
            found.append(held[place][2])
            place += 1
        return found

    def _starting_in(self, at: int, start: int, stop: int) -> list[int]:
        spans = self._firsts[at]
        found: list[int] = []
        place = bisect_right(spans, start, key=itemgetter(1))
        while place < len(spans) and spans[place][0] < stop:
            first, end = spans[place]
            shift = self._offsets[at][place] - first
            found += range(max(first, start) + shift, min(end, stop) + shift)
            place += 1
        return found
