"""One answer for a job, step or task in any state."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rota.core.job import Step, shown_counts
from rota.model.ranges import RangeSet
from rota.model.records import Phase
from rota.model.units import plural
from rota.model.views import WhyView
from rota.service import views
from rota.service.logs import Logs
from rota.service.lookup import Picked, Subject
from rota.service.service import Service
from rota.service.why import dependencies
from rota.service.why.attempts import last_attempt, why_tried
from rota.service.why.explanation import SHOWN, Explanation, indented, named
from rota.service.why.queued import why_assigned, why_queued

_FAILURES_SAMPLED = 500
_EXAMPLES = {Phase.FAILED: 3, Phase.HELD: 2, Phase.QUEUED: 2, Phase.DELAYED: 1, Phase.IN_REVIEW: 1}
"""The phases that need attention, and how many kinds of each are explained."""
_OTHERWISE = (
    Phase.RUNNING,
    Phase.ASSIGNED,
    Phase.WAITING,
    Phase.CANCELLED,
    Phase.BLOCKED,
    Phase.SUCCEEDED,
    Phase.UP_TO_DATE,
    Phase.UNNEEDED,
)
_BY_TIMES = "it was up to date by times alone, as nothing that it reads is newer than its outputs"
_BY_RECORD = (
    "it was up to date, and nothing has changed since the recorded run that made its outputs"
)
_SKIPPED = {
    "times": _BY_TIMES,
    "adopted": _BY_TIMES,
    "unneeded": "it has no outputs to show, but all that needs its work is up to date",
}


class _Kind(NamedTuple):
    """Tasks of one step that are in one phase for one cause."""

    step: Step
    first: int
    size: int


class Why:
    def __init__(self, service: Service, logs: Logs) -> None:
        self._service = service
        self._logs = logs

    def explain(self, subject: Subject) -> WhyView:
        pick = Picked(subject.job, subject.tasks, subject.step is None)
        counts = views.phase_counts([pick])
        phases = [phase for phase in _EXAMPLES if counts[phase]]
        phases = phases or [next(phase for phase in _OTHERWISE if counts[phase])]
        if counts.total() == 1:
            [(step, positions)] = pick.by_step()
            found = self._task(step, positions.first)
        else:
            found = self._many(pick, phases, counts)
            tally = ", ".join(f"{n:,} {state}" for state, n in shown_counts(counts).items())
            found.lines.insert(0, f"Of {plural(counts.total(), 'task')}: {tally}.")
        phase = Phase.RUNNING if counts[Phase.RUNNING] else phases[0]
        return WhyView(
            id=subject.id,
            state=phase.state if subject.step else subject.job.record.state,
            reason=found.reason,
            message="\n".join(found.lines),
            stderr_files=list(found.stderr_files),
            retry_options=found.retry_options,
        )

    def _many(self, pick: Picked, phases: list[Phase], counts: Counter[Phase]) -> Explanation:
        if phases == [Phase.SUCCEEDED]:
            stale = (
                f"{named(kind.step, kind.first)}: {line}"
                for kind in self._kinds(pick, Phase.SUCCEEDED)
                for line in dependencies.why_stale(kind.step, kind.first)
            )
            return Explanation("succeeded", list(islice(stale, SHOWN)))
        limit = plural(pick.job.spec.max_fails or 0, "failure")
        lines = [f"It was stopped after {limit} (max_fails)."] if pick.job.halted else []
        if pick.job.record.aborted_by:
            lines = [f"It was aborted by the exit code of {pick.job.record.aborted_by}."]
        examples = []
        for phase in phases:
            kinds = list(islice(self._kinds(pick, phase), _EXAMPLES.get(phase, 1)))
            for step, first, size in kinds:
                examples.append(self._task(step, first))
                others = f", and {size - 1:,} more like it" if size > 1 else ""
                lines += [f"{named(step, first)}{others}:", *indented(examples[-1].lines)]
            if phase in _EXAMPLES and (rest := counts[phase] - sum(kind.size for kind in kinds)):
                listing = f"rota tasks {pick.job.id} --state {phase.state}"
                lines.append(f"And {plural(rest, f'more {phase.state} task')}: {listing}")
        files = tuple(file for example in examples for file in example.stderr_files)
        return examples[0]._replace(lines=lines, stderr_files=files)

    def _kinds(self, pick: Picked, phase: Phase) -> Iterator[_Kind]:
        for step in pick.job.order:
            tasks = step.among(pick.tasks.get(step.index, RangeSet()), (phase,))
            if phase is Phase.FAILED:
                lasts = [
                    last_attempt(self._service, step, at) for at in islice(tasks, _FAILURES_SAMPLED)
                ]
                causes = [(last.outcome, last.exit_code, last.signal) for last in lasts]
                for cause, count in Counter(causes).most_common():
                    yield _Kind(step, lasts[causes.index(cause)].position, count)
            elif tasks:
                yield _Kind(step, tasks.first, len(tasks))

    def _task(self, step: Step, position: int) -> Explanation:
        found = self._in_phase(step, position)
        if step.phase_of(position) is Phase.FAILED:  # It would read as part of the failure.
            return found
        return found._replace(lines=found.lines + dependencies.why_stale(step, position))

    def _in_phase(self, step: Step, position: int) -> Explanation:
        service, task = self._service, step.task_id(position)
        match step.phase_of(position):
            case Phase.WAITING:
                return Explanation("dependency", dependencies.why_waiting(step, position))
            case Phase.BLOCKED:
                return Explanation("dependency", dependencies.why_blocked(step, position))
            case Phase.UNNEEDED:
                return Explanation("dependency", dependencies.why_unneeded(step, position))
            case Phase.QUEUED:
                return why_queued(service.state, step, position, service.clock())
            case Phase.ASSIGNED:
                return why_assigned(service.state, step, position)
            case Phase.HELD if step.lane_of(position).profile.refused:
                lines = f"It is held, because {views.hold_reason(step, position)}".splitlines()
                hint = " -p PARTITION" if "partition" in "".join(lines).lower() else ""
                lines.append(f"Mend the config, or the request: rota edit {step.id}{hint}")
                return Explanation("refused", [*lines, f"Then: rota release {step.id}"])
            case Phase.HELD if reason := views.hold_reason(step, position):
                return Explanation(
                    "hook", [f"It is held: {reason}", f"Once mended: rota release {task}"]
                )
            case Phase.HELD:
                return Explanation(
                    "held", [f"It was put on hold. To let it run: rota release {task}"]
                )
            case Phase.CANCELLED:
                how = "with the rest of its job (max_fails)" if step.job.halted else "on request"
                if step.job.record.aborted_by:
                    how = f"when {step.job.record.aborted_by} aborted its job"
                again = f"To run it after all: rota retry {task}"
                return Explanation("cancelled", [f"It was cancelled {how}.", again])
            case Phase.UP_TO_DATE:
                lines = [f"It was skipped: {_why_skipped(step, position)}."]
                return Explanation("up_to_date", [*lines, "To run it anyway, submit with --force."])
            case _:
                return why_tried(service, self._logs, step, position)


def _why_skipped(step: Step, position: int) -> str:
    for ground, spans in step.spec.skip_grounds.items():
        if any(start <= position < stop for start, stop in spans):
            return _SKIPPED[ground]
    return _BY_RECORD
