"""What really ran, and the promises that hold the server's records to it.

It learns of processes from the runners and of records from each commit. It never asks the core.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from rota.core.invariants import InvariantError, check_invariants, check_stored
from rota.model.space import Parameters
from rota.model.states import When

_LOG = re.compile(r"(\d+)/(\d+)/\d+/(\d+)\.(\d+)")
_FAILURES = ("exit", "out_of_memory", "timeout")
_OWN_ENDINGS = ("succeeded", *_FAILURES)
SITUATIONS = {
    "holds a batch": lambda record: len(record.members) > 1,
    "is in a lead": lambda record: record.lead,
    "is a spare copy": lambda record: (
        record.members[0].round not in (None, record.members[0].attempt)
    ),
    "is recalled": lambda record: record.recalled,
    "is preempted for another task": lambda record: record.evicted_for,
    "is moved by a drain": lambda record: record.migrating,
    "goes with its machine or its engine's job": lambda record: record.cause,
}
"""What the workloads must bring an allocation to, for the faults to have something to spoil."""


class Task(NamedTuple):
    job: int
    step: int
    position: int

    def __str__(self):
        return f"{self.job}/s{self.step}:{self.position}"


@dataclass(eq=False)
class Run:
    """One process."""

    task: Task
    attempt: int
    allocation: int
    runner: object
    launch: dict
    outcome: str | None = None

    def __str__(self):
        where = f"a{self.allocation} on {self.runner.host.name}"
        return f"{self.task} (attempt {self.attempt}, {where})"


class Truth:
    def __init__(self, world):
        self.runners = []
        self.runs = defaultdict(list)
        self.specs = {}
        self.acknowledged = {}
        """The token of each job that its owner has been told of."""
        self.barred = {}
        """Tasks that are to be given no allocation, each with what its owner was told."""
        self.service = None
        self._reached = defaultdict(set)
        self.started_at = 0.0
        self._world, self._require = world, world.require
        self._live = []
        self._claims = set()
        self._tokens = {}
        self._job_states = defaultdict(set)
        self._placed = set()
        self._freed = {}
        """For an allocation that is over, the runners that the server had a right to give up."""
        self._attempts = defaultdict(dict)
        self._noted = set()

    @property
    def reached(self):
        """How many allocations have been in each of `SITUATIONS`."""
        return Counter({situation: len(numbers) for situation, numbers in self._reached.items()})

    # What the runners say.

    def claim(self, name):
        """Whether this copy of a task is the first to succeed."""
        first = name not in self._claims
        self._claims.add(name)
        return first

    def started(self, runner, order, launch):
        *task, attempt = map(int, _LOG.fullmatch(launch["log"]).groups())
        run = Run(Task(*task), attempt, order["allocation"], runner, launch)
        self._world.tell(f"{run} starts")
        self._require(run.allocation in self._placed, f"{run} starts before it is stored")
        if run.allocation in self._freed:
            self._require(self._is_given_up(run), f"{run} starts in an allocation that is over")
        else:
            self._check_rerun(run)
            self._check_dependencies(run)
        self.runs[run.task].append(run)
        self._live.append(run)
        self._check_room(runner.host)
        return run

    def ended(self, run, outcome):
        if run.outcome is None:
            self._world.tell(f"{run} ends: {outcome}")
            run.outcome = outcome
            self._live.remove(run)

    def _is_given_up(self, run):
        return run.runner in self._freed.get(run.allocation, ())

    def _check_rerun(self, run):
        recorded = self._attempts[run.task]
        for earlier in self.runs[run.task]:
            self._require(earlier.allocation != run.allocation, f"{run} starts twice")
        if "apart" in run.launch:  # Its copies race.
            return
        succeeded = any(attempt.outcome == "succeeded" for attempt in recorded.values())
        self._require(not succeeded, f"{run} starts, though the task has succeeded")
        for earlier in self.runs[run.task]:
            attempt = recorded.get(earlier.attempt)
            closed = earlier.allocation in self._freed or (attempt and attempt.outcome)
            self._require(closed, f"{run} starts, though no end of {earlier} is recorded")
            overlap = earlier.outcome is None and not self._is_given_up(earlier)
            self._require(not overlap, f"{run} starts while {earlier} runs")

    def _check_dependencies(self, run):
        spec = self.specs[run.task.job]
        for other in spec.after:
            met = other.when is not When.SUCCESS or "succeeded" in self._job_states[int(other.job)]
            self._require(met, f"{run} starts before job {other.job} has succeeded")
        for upstream in self.needs(run.task):
            done = any(one.outcome == "succeeded" for one in self.runs[upstream])
            self._require(done, f"{run} starts before {upstream} has succeeded")

    def needs(self, task):
        """The tasks that must succeed first: those that agree with it on shared parameters."""
        spec = self.specs[task.job]
        parameters, step = Parameters(spec.tables), spec.steps[task.step]
        own = parameters.of(step).params(task.position)
        for link in (link for link in step.after if link.when is When.SUCCESS):
            space = parameters.of(spec.steps[at := int(link.step[1:])])
            for position in range(space.size):
                theirs = space.params(position).items()
                if link.all or all(own.get(name, value) == value for name, value in theirs):
                    yield Task(task.job, at, position)

    def _check_room(self, host):
        here = [run for run in self._live if run.runner.host is host]
        for resource, used in {
            "cpus": sum(run.launch["cpus"] for run in here),
            "mem_mib": sum(run.launch.get("mem_mib", 0) for run in here),
            "gpus": sum(self.specs[run.task.job].steps[run.task.step].request.gpus for run in here),
        }.items():
            self._require(used <= getattr(host, resource), f"{host.name} has too few {resource}")

    # What the server stores.

    def server_is_up(self, service):
        self.service = service
        for job, token in self.acknowledged.items():
            record = service.store.job(job)
            self._require(record and record.token == token, f"job {job} was lost in a crash")

    def committed(self, commit, store):
        self.specs |= commit.specs
        for job in commit.jobs:
            first = self._tokens.setdefault(job.token, job.id)
            self._require(first == job.id, f"one submission gave jobs {first} and {job.id}")
            self._job_states[job.id].add(job.state)
        for attempt in commit.attempts:
            self._check_attempt(attempt)
        for record in commit.tasks:
            task = Task(record.job, record.step, record.position)
            spent = len(record.failures) <= self.failures(task)
            self._require(spent, f"{task} has spent a retry without having failed")
        self._noted = {Task(*entry[:3]) for entry in commit.history}
        for record in commit.allocations:
            self._check_placement(record)
            if record.finished is not None:
                self._check_release(record.id)
        for number in commit.unused_allocations:
            self._check_release(number)
        if self.service and not self.service.stopped and commit.jobs:
            self._check_core(store)

    def failures(self, task):
        return sum(run.outcome in _FAILURES for run in self.runs[task])

    def _check_attempt(self, attempt):
        task = Task(attempt.job, attempt.step, attempt.position)
        name = f"{task} (attempt {attempt.number}, a{attempt.allocation})"
        before = self._attempts[task].get(attempt.number)
        if before:
            same = before.allocation == attempt.allocation
            self._require(same and not before.outcome, f"{name} is recorded twice")
        self._attempts[task][attempt.number] = _Recorded(attempt.allocation, attempt.outcome)
        if attempt.outcome is None:
            return
        self._world.tell(f"{name} is recorded as {attempt.outcome}")
        run = next((one for one in self.runs[task] if one.allocation == attempt.allocation), None)
        if attempt.outcome in _OWN_ENDINGS:
            true = run and run.outcome == attempt.outcome
            self._require(true, f"{name} is recorded as {attempt.outcome}, which is untrue")
        elif attempt.outcome == "lost" and run and "apart" not in run.launch:
            harmed = not run.runner.alive or run.runner.may_be_lost()
            self._require(harmed, f"{name} is given up, though its runner is well")
        successes = sum(one.outcome == "succeeded" for one in self._attempts[task].values())
        self._require(successes <= 1, f"{task} has succeeded twice")

    def _check_placement(self, record):
        for situation, holds in SITUATIONS.items():
            if holds(record):
                self._reached[situation].add(record.id)
        if record.id not in self._placed:
            self._placed.add(record.id)
            tasks = [Task(record.job, member.step, member.position) for member in record.members]
            self._world.tell(f"a{record.id} on {record.machine}: {', '.join(map(str, tasks))}")
            for task in tasks:
                barred = self.barred.get(task)
                self._require(not barred, f"{task} is placed, though it was {barred}")

    def _check_release(self, number):
        if number in self._freed:
            return
        self._world.tell(f"a{number} is over")
        self._freed[number] = [runner for runner in self.runners if runner.may_be_lost()]
        for run in (run for runs in self.runs.values() for run in runs if run.allocation == number):
            gone = run.outcome or self._is_given_up(run)
            self._require(gone, f"a{number} is freed while {run} runs")
            shown = run.attempt in self._attempts[run.task] or run.task in self._noted
            self._require(shown, f"{run} ran, and its history shows nothing of that")

    def _check_core(self, store):
        try:
            check_invariants(self.service.state)
            if self._world.sometimes(0.1):
                check_stored(self.service.state, store.snapshot())
        except InvariantError as error:
            self._require(False, str(error))

    # When all is over.

    def check_results(self, job, meddled):
        """`meddled` says whether its owner ever cancelled a part of it."""
        for step in job.steps:
            for position in range(step.space.size):
                task, phase = Task(job.id, step.index, position), step.phase_of(position)
                outcomes = [attempt.outcome for attempt in self._attempts[task].values()]
                self._require(None not in outcomes, f"an attempt of {task} has no outcome")
                retries = step.spec.retries.attempts
                deserved = {
                    "succeeded": "succeeded" in outcomes,
                    "failed": self.failures(task) > (0 if job.spec.max_fails else retries),
                    "cancelled": meddled or job.spec.max_fails,
                    "blocked": step.spec.after or job.spec.after,
                    "unneeded": step.spec.after or job.spec.after,
                }
                kept = phase == "succeeded" or "succeeded" not in outcomes
                self._require(deserved.get(phase) and kept, f"{task} is {phase} after {outcomes}")


class _Recorded(NamedTuple):
    allocation: int
    outcome: str | None
