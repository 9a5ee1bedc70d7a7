"""Holding rota's records against the trail that the tasks themselves left."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tests.chaos.workload import AFTER


class Note(NamedTuple):
    """A line of the trail."""

    event: str
    task: str
    attempt: int
    item: str
    runner: str
    slot: str

    @classmethod
    def parse(cls, line):
        event, task, attempt, *rest = line.split()
        return cls(event, task, int(attempt), *rest)

    @property
    def step(self):
        return self.task.partition("/")[2].partition(":")[0]


@dataclass
class Evidence:
    graph: int
    items: int
    visits: list
    struck: set
    trail: list
    jobs: list
    """As `rota status --json` has them."""
    tasks: list
    """As `rota tasks --json` has them."""


def faults(evidence):
    """A sentence for each promise that was broken."""
    for check in (_jobs_survive, _tasks_succeed_once, _runs_are_attempts, _order_is_kept):
        yield from check(evidence)


def _jobs_survive(evidence):
    names = Counter(job["name"] for job in evidence.jobs)
    yield from (f"{name} became {count} jobs" for name, count in names.items() if count > 1)
    found = {job["id"]: (job["name"], job["state"], job["tasks"]) for job in evidence.jobs}
    wanted = [(evidence.graph, ("graph", "succeeded", 4 * evidence.items + 2))]
    for visit in evidence.visits:
        if visit.job is not None:
            wanted.append(
                (visit.job, (visit.name, "cancelled" if visit.cancels else "succeeded", 2))
            )
            if visit.status != int(visit.cancels):
                yield f"waiting for job {visit.job} gave status {visit.status}"
    for job, expected in wanted:
        if found.get(job) != expected:
            yield f"job {job} was acknowledged and should be {expected}, but is {found.get(job)}"


def _tasks_succeed_once(evidence):
    released = {evidence.graph, *(visit.job for visit in evidence.visits if not visit.cancels)}
    ended = {(note.task, note.attempt) for note in evidence.trail if note.event == "ended"}
    for task in evidence.tasks:
        story = [attempt["outcome"] for attempt in task["attempts"]]
        wanted = ["lost"] * (len(story) - 1) + ["succeeded"] if task["job"] in released else []
        if story != wanted:
            yield f"{task['id']} has the attempts {story}"
        elif story and (task["id"], len(story)) not in ended:
            yield f"{task['id']} is said to have succeeded, but never reached its end"


def _runs_are_attempts(evidence):
    outcomes = {
        (task["id"], attempt["number"]): attempt["outcome"]
        for task in evidence.tasks
        for attempt in task["attempts"]
    }
    latest = {}
    for note in evidence.trail:
        run = f"attempt {note.attempt} of {note.task}"
        outcome = outcomes.get((note.task, note.attempt))
        if note.event == "began":
            if outcome is None:
                yield f"{run} ran, but is not recorded"
            if note.attempt <= latest.get(note.task, 0):
                yield f"{run} ran twice, or out of turn"
            if outcome == "lost" and evidence.struck.isdisjoint((note.runner, note.slot)):
                yield f"{run} was lost, though its runner and its slot were left alone"
            latest[note.task] = note.attempt
        elif note.event == "overlapped" or note.attempt != latest.get(note.task):
            yield f"{run} overlapped another"


def _order_is_kept(evidence):
    """No task begins until the last run of each that it waits for has ended."""
    notes = [note for note in evidence.trail if note.task.startswith(f"{evidence.graph}/")]
    last_heard = defaultdict(int)
    for at, note in enumerate(notes):
        last_heard[note.step, note.item] = last_heard[note.step, None] = at
    for at, note in enumerate(notes):
        if note.event == "began" and (before := AFTER.get(note.step)):
            shared = note.item if (before, note.item) in last_heard else None
            if last_heard[before, shared] > at:
                yield f"{note.task} began before {before} had ended"
