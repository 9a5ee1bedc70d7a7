"""`rota why`: a few plain lines on a job, step or task in any state."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from rota.core.job import Step, shown_counts
from rota.core.link import Link
from rota.model import text
from rota.model.ids import allocation_id
from rota.model.job import Request
from rota.model.ranges import RangeSet
from rota.model.records import WENT_WRONG, AttemptRecord, Phase
from rota.model.states import Outcome, When
from rota.model.units import format_duration, format_size, plural
from rota.model.views import WhyView
from rota.service import launch, views
from rota.service.logs import Logs
from rota.service.lookup import Picked, Subject
from rota.service.service import Service
from rota.service.why_queued import Explanation, why_queued

_STDERR_LINES = 8
_STDERR_BYTES = 2000
_FAILURES_SAMPLED = 500
_EXAMPLES = 3
_NEEDS_ATTENTION = (Phase.FAILED, Phase.HELD, Phase.QUEUED, Phase.DELAYED, Phase.IN_REVIEW)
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
_WANTS = {When.SUCCESS: "succeed", When.FAILURE: "fail", When.ALWAYS: "end"}


class Why:
    def __init__(self, service: Service, logs: Logs) -> None:
        self._service = service
        self._store = service.store
        self._logs = logs

    def explain(self, subject: Subject) -> WhyView:
        pick = Picked(subject.job, subject.tasks, subject.step is None)
        counts = views.phase_counts([pick])
        phases = [phase for phase in _NEEDS_ATTENTION if counts[phase]]
        phases = phases or [next(phase for phase in _OTHERWISE if counts[phase])]
        state = phases[0].state if subject.step else subject.job.record.state
        if counts.total() == 1:
            step, positions = next(pick.by_step())
            reason, lines = self._task(step, positions.first)
            lines += _stale(step, positions.first)
        else:
            shown = shown_counts(counts).items()
            tally = ", ".join(f"{count:,} {its_state}" for its_state, count in shown)
            reason, lines = self._examples(pick, phases)
            lines.insert(0, f"Of {plural(counts.total(), 'task')}: {tally}.")
            if counts[Phase.RUNNING] and subject.step:
                state = Phase.RUNNING.state
        return WhyView(id=subject.id, state=state, reason=reason, message="\n".join(lines))

    def _examples(self, pick: Picked, phases: list[Phase]) -> Explanation:
        if phases == [Phase.SUCCEEDED]:
            firsts = ((s, s.among(some, phases)) for s, some in pick.by_step())
            stale = (
                f"{_named(step, done.first)}: {line}"
                for step, done in firsts
                if done
                for line in _stale(step, done.first)
            )
            return Explanation("succeeded", list(islice(stale, _EXAMPLES)))
        examples = (example for phase in phases for example in self._kinds(pick, phase))
        reasons, lines = [], []
        for step, position, alike in islice(examples, _EXAMPLES):
            reason, its_lines = self._task(step, position)
            its_lines += _stale(step, position)
            others = f", and {alike - 1:,} more like it" if alike > 1 else ""
            lines.append(f"{_named(step, position)}{others}:")
            lines += (f"  {line}" for line in its_lines)
            reasons.append(reason)
        if pick.job.halted:
            limit = plural(pick.job.spec.max_fails or 0, "failure")
            lines.insert(0, f"It was stopped after {limit} (max_fails).")
        return Explanation(reasons[0], lines)

    def _kinds(self, pick: Picked, phase: Phase) -> Iterator[tuple[Step, int, int]]:
        """For each step, and each cause of failure: a first task and how many are like it."""
        chosen = dict(pick.by_step())
        for step in pick.job.order:
            tasks = step.among(chosen.get(step, RangeSet()), (phase,))
            if not tasks:
                continue
            if phase is not Phase.FAILED:
                yield step, tasks.first, len(tasks)
                if phase not in _NEEDS_ATTENTION:
                    return
                continue
            lasts = [self._attempts(step, at)[-1] for at in islice(tasks, _FAILURES_SAMPLED)]
            causes = [(last.outcome, last.exit_code, last.signal) for last in lasts]
            for cause, count in Counter(causes).most_common():
                yield step, lasts[causes.index(cause)].position, count

    def _task(self, step: Step, position: int) -> Explanation:
        phase, now = step.phase_of(position), self._service.clock()
        match phase:
            case Phase.WAITING | Phase.BLOCKED | Phase.UNNEEDED:
                return Explanation("dependency", _dependencies(step, position, phase))
            case Phase.QUEUED:
                return why_queued(self._service.state, step, position, now)
            case Phase.HELD:
                release = f"rota release {step.task_id(position)}"
                if reason := views.hold_reason(step, position):
                    return Explanation("hook", [f"It is held: {reason}", f"Once mended: {release}"])
                return Explanation("held", [f"It was put on hold. To let it run: {release}"])
            case Phase.ASSIGNED:
                return Explanation("starting", [self._assigned(step, position)])
            case Phase.CANCELLED:
                how = "with the rest of its job (max_fails)" if step.job.halted else "on request"
                again = f"To run it after all: rota retry {step.task_id(position)}"
                return Explanation("cancelled", [f"It was cancelled {how}.", again])
            case Phase.UP_TO_DATE:
                lines = ["It was skipped: it was up to date, or nothing that runs needs it."]
                return Explanation("up_to_date", [*lines, "To run it anyway, submit with --force."])
            case _:
                return self._tried(step, position, phase, now)

    def _assigned(self, step: Step, position: int) -> str:
        for number in step.job.allocations:
            record = self._service.state.allocations[number].record
            to_go = [(m.step, m.position) for m in record.members if not (m.outcome or m.returned)]
            if (step.index, position) in to_go:
                ahead = to_go.index((step.index, position))
                when = f"after {plural(ahead, 'other task')} of its batch" if ahead else "next"
                when = "once the hooks agree" if record.unprepared else when
                return f"It is in {allocation_id(number)} on {record.machine}, and starts {when}."
        raise AssertionError("an assigned task is in no allocation")

    def _tried(self, step: Step, position: int, phase: Phase, now: float) -> Explanation:
        last = self._attempts(step, position)[-1]
        member = launch.past_member(self._store, step, position)
        request = step.lanes[member.profile if member else 0].profile.request
        attempt = f"Attempt {last.number} on {last.machine}"
        if last.outcome is None:
            limit = f" of its {format_duration(request.time_s)}" if request.time_s else ""
            ran = format_duration(now - last.started)
            return Explanation("running", [f"{attempt} has been running for {ran}{limit}."])
        if phase is Phase.IN_REVIEW:
            return Explanation("hook", [f"{attempt} has ended, and the hooks are looking at it."])
        if phase is Phase.SUCCEEDED:
            return Explanation("succeeded", [f"{attempt} succeeded.", _usage(last, request)])
        cause = (last.message or _plain_cause(last)).rstrip(".")
        lines = [f"{attempt} failed ({last.outcome}): {cause}.", _usage(last, request)]
        lines += self._stderr_tail(step, position, last.number)
        verdict = self._verdict(step, position)
        if phase is Phase.DELAYED:
            due = format_duration((step.tasks[position].due or now) - now)
            return Explanation("retry_delay", [f"The next retry is due in {due}.", *lines])
        task = step.task_id(position)
        lines.append(
            f"It was not tried again: {verdict}. Try: rota retry {task}{_more(last, request)}"
        )
        return Explanation(last.outcome, lines)

    def _attempts(self, step: Step, position: int) -> list[AttemptRecord]:
        return self._store.attempts(step.job.id, step.index, (position, position + 1))

    def _verdict(self, step: Step, position: int) -> str:
        history = self._store.history(step.job.id, (step.index, step.index + 1), position)
        verdicts = (
            said.message
            for said in reversed(history)
            if said.position is not None and said.event == "failed"
        )
        return next(verdicts, "it has no retries")

    def _stderr_tail(self, step: Step, position: int, attempt: int) -> list[str]:
        log = self._logs.describe(step, position, "stderr", attempt)
        if log.path:
            return [f"Its stderr is in {log.path}"]
        start = max(0, log.size - _STDERR_BYTES)
        data = self._logs.read(step, position, "stderr", attempt, start, _STDERR_BYTES)
        tail = data.decode(errors="replace").rstrip().splitlines()[-_STDERR_LINES:]
        return ["The end of its stderr:", *(f"  | {line}" for line in tail)] if tail else []


def _named(step: Step, position: int) -> str:
    params = " ".join(f"{name}={value}" for name, value in step.space.params(position).items())
    shown = params if len(params) <= 80 else f"{params[:77]}..."
    return step.task_id(position) + (f" ({shown})" if shown and not step.spec.indexed else "")


def _stale(step: Step, position: int) -> list[str]:
    values = {**step.space.params(position), "ROTA_INDEX": str(step.space.index(position))}
    return [
        f"It was not up to date: {text.fill(reason, values)}."
        for reason, spans in step.spec.stale.items()
        if any(start <= position < stop for start, stop in spans)
    ]


def _dependencies(step: Step, position: int, phase: Phase) -> list[str]:
    record, one = step.job.record, RangeSet.of(position)
    if record.blocked_by is not None:
        wanted = next(on.when for on in step.job.spec.after if int(on.job) == record.blocked_by)
        return [f"It was skipped: job {record.blocked_by} had to {_WANTS[wanted]}, and did not."]
    if record.awaiting:
        after = [on for on in step.job.spec.after if int(on.job) in record.awaiting]
        return [f"It waits for job {on.job} to {_WANTS[on.when]}." for on in after[:_EXAMPLES]]
    if phase is Phase.WAITING:
        links = (link for link in step.links if position in link.unmet)
        return [_waits_for(link, one) for link in islice(links, _EXAMPLES)]
    if phase is Phase.UNNEEDED:
        link = next((link for link in step.links if link.needless(one)), None)
        if link and link.when is When.SUCCESS:
            return [f"It was skipped: it follows {link.upstream.id}, which was not needed."]
        watched = link.upstream.id if link else "another step"
        return [f"It was skipped: it runs only if {watched} fails, and that did not happen."]
    # Follow the skips back to what went wrong.
    while link := next((link for link in step.links if link.broken(one)), None):
        step = link.upstream
        one = RangeSet.of(step.among(link.needed_by(one), WENT_WRONG).first)
    ending = "was cancelled" if step.phase_of(one.first) is Phase.CANCELLED else "failed"
    task = step.task_id(one.first)
    return [
        f"It was skipped: it depends on {_named(step, one.first)}, which {ending}.",
        f"See: rota why {task}",
    ]


def _waits_for(link: Link, one: RangeSet) -> str:
    upstream = link.upstream
    left = link.needed_by(one) - upstream.ended
    first = f"{_named(upstream, left.first)}, which is {upstream.phase_of(left.first).state}"
    if len(left) == 1:
        return f"It waits for {first}."
    return f"It waits for {len(left):,} tasks of {upstream.id}, such as {first}."


def _plain_cause(attempt: AttemptRecord) -> str:
    if attempt.signal is not None:
        return f"it was killed by signal {attempt.signal}"
    return f"it exited with code {attempt.exit_code}"


def _usage(attempt: AttemptRecord, request: Request) -> str:
    ran = format_duration((attempt.finished or attempt.started) - attempt.started)
    parts = [
        f"It ran for {ran}" + (f" of {format_duration(request.time_s)}" if request.time_s else "")
    ]
    if attempt.cpu_s is not None:
        parts.append(f"used {format_duration(attempt.cpu_s)} on {plural(request.cpus, 'CPU')}")
    if attempt.max_mem_mib is not None:
        limit = f" of {format_size(request.mem_mib)}" if request.mem_mib else ""
        parts.append(f"peaked at {format_size(attempt.max_mem_mib)}{limit} of memory")
    return ", ".join(parts) + "."


def _more(attempt: AttemptRecord, request: Request) -> str:
    """The option that gives a retry more of what ran out."""
    if attempt.outcome is Outcome.OUT_OF_MEMORY and request.mem_mib:
        return f" --mem {format_size(2 * max(request.mem_mib, attempt.max_mem_mib or 0))}"
    if attempt.outcome is Outcome.TIMEOUT and request.time_s:
        return f" --time {format_duration(2 * request.time_s)}"
    return ""
