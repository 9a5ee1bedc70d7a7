"""Jobs and steps as tables."""

import sys
from collections.abc import Sequence

from rota.cli import wording
from rota.cli.output import note, print_table
from rota.client.api import Client
from rota.model.states import JobState
from rota.model.units import format_duration
from rota.model.views import JobView, StepView


def print_status(
    ids: Sequence[str], states: Sequence[JobState], limit: int | None, namespace: str | None
) -> None:
    # One more than is shown tells whether there are more.
    jobs = Client().jobs(ids, states, limit and limit + 1, steps=bool(ids), namespace=namespace)
    finished = [job for job in jobs if job.state.ended]
    more = limit is not None and len(finished) > limit
    if more:
        jobs.remove(finished[0])
    if not jobs:
        note(f"Nothing matches in {namespace}." if namespace else _nothing(states, limit))
        return
    _print_jobs(jobs)
    if steps := [step for job in jobs if len(job.steps or ()) > 1 for step in job.steps or ()]:
        print()
        print_steps(steps)
    if more:
        sys.stdout.flush()  # So that the remark follows the table in a pipe too.
        note("Older jobs are left out; `rota status --all` lists them.")


def _nothing(states: Sequence[JobState], limit: int | None) -> str:
    if states:
        return f"No job is {' or '.join(states)}."
    if limit == 0:
        return "No job is unfinished."
    return "There are no jobs yet. Try: rota run -- echo hello"


def _print_jobs(jobs: Sequence[JobView]) -> None:
    columns: dict[str, list[object]] = {
        "JOB": [job.id for job in jobs],
        "NAME": [job.name for job in jobs],
        "OWNER": [job.owner for job in jobs],
        "NAMESPACE": [job.namespace for job in jobs],
        "STATE": [job.state for job in jobs],
        "DONE": [wording.fraction(job.counts) for job in jobs],
        "SUBMITTED": [wording.ago(job.submitted) for job in jobs],
        "TIME": [wording.elapsed(job.started, job.finished) for job in jobs],
        "LEFT": [_time_left(job) for job in jobs],
        "TASKS": [wording.tally(job.counts) for job in jobs],
    }
    for header in ("OWNER", "NAMESPACE"):
        if len(set(columns[header])) == 1:
            del columns[header]
    if not any(columns["LEFT"]):
        del columns["LEFT"]
    print_table(list(columns), zip(*columns.values(), strict=True))


def _time_left(job: JobView) -> str | None:
    return format_duration(job.time_left_s) if job.time_left_s and not job.state.ended else None


def print_steps(steps: Sequence[StepView]) -> None:
    print_table(
        ("STEP", "AFTER", "DONE", "MEAN TIME", "TASKS"),
        (
            (
                step.id,
                ", ".join(step.after) or None,
                wording.fraction(step.counts),
                None if step.mean_run_s is None else format_duration(step.mean_run_s),
                wording.tally(step.counts),
            )
            for step in steps
        ),
    )
