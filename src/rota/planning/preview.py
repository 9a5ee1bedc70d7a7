"""A resolved job's tasks and batches, spelled out one at a time."""

from collections.abc import Iterator

from msgspec import Struct

from rota.model import command, text
from rota.model.ids import task_id
from rota.model.job import JobSpec, StepSpec
from rota.model.join import Join
from rota.model.ranges import RangeSet
from rota.model.space import Parameters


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
    up_to_date: bool = False


class PlannedBatch(Struct, kw_only=True):
    id: str
    tasks: list[str]
    after: list[str]
    cpus: int
    mem_mib: int | None
    gpus: float
    time_s: int | None
    options: dict[str, str] = {}


class Preview:
    """Values that only a run can give, such as the job's id, are shown as `${ROTA_JOB}`."""

    def __init__(self, job: JobSpec, parameters: Parameters) -> None:
        self._job = job
        self._parameters = parameters
        self._steps = {step.name: step for step in job.steps}

    def task_id(self, step: StepSpec, position: int) -> str:
        return task_id(None, step.name, self._parameters.of(step).index(position))

    def command(self, step: StepSpec, position: int) -> tuple[dict[str, str], list[str]]:
        """A task's parameters and arguments, at a cost that does not grow with the job."""
        params, values = self._values(step, position)
        return params, [text.fill(word, values) for word in step.argv]

    def tasks(self) -> Iterator[PlannedTask]:
        job = self._job
        for step, position, earlier in self._walk():
            params, values = self._values(step, position)
            yield PlannedTask(
                id=self.task_id(step, position),
                step=step.name,
                index=self._parameters.of(step).index(position),
                params=params,
                argv=[text.fill(word, values) for word in step.argv],
                dir=command.path(job, step.dir, values) if step.dir else job.dir,
                env=values | {name: text.fill(value, values) for name, value in step.env.items()},
                cpus=step.request.cpus,
                mem_mib=step.request.mem_mib,
                gpus=step.request.gpus,
                time_s=step.request.time_s,
                after=[self.task_id(*task) for task in earlier],
                inputs=command.inputs(self._parameters, step, position, values),
                outputs=[text.fill(path, values) for path in step.outputs],
                stdout=step.stdout and command.path(job, step.stdout, values),
                stderr=step.stderr and command.path(job, step.stderr, values),
            )

    def batches(self) -> Iterator[PlannedBatch]:
        """Every task is a batch of its own."""
        firsts, count = {}, 0
        for step in self._job.steps:
            firsts[step.name] = count
            count += self._parameters.of(step).size
        for step, position, earlier in self._walk():
            yield PlannedBatch(
                id=f"b{firsts[step.name] + position}",
                tasks=[self.task_id(step, position)],
                after=[f"b{firsts[other.name] + at}" for other, at in earlier],
                cpus=step.request.cpus,
                mem_mib=step.request.mem_mib,
                gpus=step.request.gpus,
                time_s=step.request.time_s,
            )

    def _values(self, step: StepSpec, position: int) -> tuple[dict[str, str], dict[str, str]]:
        space = self._parameters.of(step)
        params, index = space.params(position), space.index(position)
        return params, params | command.attempt_variables(None, step.name, index, 1, step.request)

    def _walk(self) -> Iterator[tuple[StepSpec, int, list[tuple[StepSpec, int]]]]:
        """Each task, with those that it waits for."""
        for step in self._job.steps:
            space = self._parameters.of(step)
            # A step that is named twice is waited for once, in the wider of the two ways.
            wholly = {on.step for on in step.after if on.all}
            joins = [
                (other, Join(space, self._parameters.of(other), other.name in wholly))
                for other in map(
                    self._steps.__getitem__, dict.fromkeys(on.step for on in step.after)
                )
            ]
            for position in range(space.size):
                task = RangeSet.of(position)
                yield step, position, [(on, at) for on, join in joins for at in join.image(task)]
