"""How a task's last attempt is going, or went."""

from rota.core.job import Step
from rota.core.policy.sizing import RAN_OUT_OF, grown
from rota.model.job import Request
from rota.model.records import AttemptRecord, Phase, Profile, telling_attempt
from rota.model.states import Outcome
from rota.model.tail import TAIL_BYTES, last_lines
from rota.model.units import format_duration, format_size, plural
from rota.service.logs import Logs
from rota.service.service import Service
from rota.service.why.explanation import Explanation, is_down
from rota.service.why.fronts import why_frozen


def last_attempt(service: Service, step: Step, position: int) -> AttemptRecord:
    return telling_attempt(service.store.attempts_at(step.job.id, step.index, position))


def why_tried(service: Service, logs: Logs, step: Step, position: int) -> Explanation:
    last, phase, now = (
        last_attempt(service, step, position),
        step.phase_of(position),
        service.clock(),
    )
    member = service.store.member_of(last)
    profile = step.lanes[member.profile].profile
    request, attempt = profile.request, f"Attempt {last.number} on {last.machine}"
    if last.outcome is None:
        limit = f" of its {format_duration(request.time_s)}" if request.time_s else ""
        ran = format_duration(now - last.started)
        lines = [f"{attempt} has been running for {ran}{limit}."]
        lines += why_frozen(service.state, step, position)
        if member.cancelled:
            grace = format_duration(step.spec.grace_s)
            lines.append(f"It is cancelled: it got SIGTERM, and gets SIGKILL after {grace}.")
        if (machine := service.state.machine(last.machine)) and machine.problem:
            lines.append(f"That may be out of date, because {is_down(machine)}")
        return Explanation("running", lines)
    if phase is Phase.IN_REVIEW:
        return Explanation("hook", [f"{attempt} has ended, and the hooks are looking at it."])
    if phase is Phase.SUCCEEDED:
        return Explanation("succeeded", [f"{attempt} succeeded.", _usage(last, request)])

    lines = [
        f"{attempt} failed ({last.outcome}). {last.message or ''}".rstrip(),
        _usage(last, request),
    ]
    if last.outcome is Outcome.TIMEOUT and (rule := step.spec.checkpoint):
        lines.append(f"It did not answer SIG{rule.signal} with exit code {rule.exit_code} in time.")
    log = logs.describe(step, position, "stderr", last.number)
    if log.path:
        lines.append(f"Its stderr is in {log.path}")
    elif log.expired:
        lines.append(log.expired)
    elif tail := last_lines(
        logs.read(step, position, "stderr", last.number, max(0, log.size - TAIL_BYTES))
    ):
        lines += ["The end of its stderr:", *tail]
    files = (log.path,) if log.path else ()
    if phase is Phase.DELAYED:
        due = format_duration((step.tasks[position].due or now) - now)
        return Explanation("retry_delay", [f"The next retry is due in {due}.", *lines], files)
    lines.append(f"It was not tried again: {_verdict(service, step, position)}.")
    options = _more(service, step, profile, last)
    if last.outcome in RAN_OUT_OF and not options:
        lines.append("No provider can give it more.")
    else:
        lines.append(f"Try: rota retry {step.task_id(position)} {options}".rstrip())
    return Explanation(last.outcome, lines, files, options)


def _verdict(service: Service, step: Step, position: int) -> str:
    history = service.store.history(step.job.id, (step.index, step.index + 1), position)
    verdicts = [said for said in history if said.position is not None and said.event == "failed"]
    return verdicts[-1].message


def _usage(attempt: AttemptRecord, request: Request) -> str:
    ran = format_duration(attempt.ran_s)
    parts = [
        f"It ran for {ran}" + (f" of {format_duration(request.time_s)}" if request.time_s else "")
    ]
    if attempt.cpu_s is not None:
        used = format_duration(attempt.cpu_s)
        parts.append(f"used {used} of CPU time on {plural(request.cpus, 'CPU')}")
    if attempt.max_mem_mib is not None:
        limit = f" of {format_size(request.mem_mib)}" if request.mem_mib else ""
        parts.append(f"peaked at {format_size(attempt.max_mem_mib)}{limit} of memory")
    return ", ".join(parts) + "."


def _more(service: Service, step: Step, profile: Profile, last: AttemptRecord) -> str:
    """The option that gives a retry more of what ran out, if some provider has more."""
    before, factor = profile.request, 2.0
    if last.outcome is Outcome.OUT_OF_MEMORY and before.mem_mib:
        factor = max(factor, 1.25 * (last.max_mem_mib or 0) / before.mem_mib)
    after = grown(profile, last.outcome, factor, service.state.could_run(step)).request
    # Exact amounts, since a rounded one may be more than the most on offer.
    if after.mem_mib and after.mem_mib != before.mem_mib:
        return (
            f"--mem {after.mem_mib}M" if after.mem_mib % 1024 else f"--mem {after.mem_mib // 1024}G"
        )
    if after.time_s and after.time_s != before.time_s:
        return f"--time {after.time_s}s" if after.time_s % 60 else f"--time {after.time_s // 60}m"
    return ""
