"""What a task waits for, why it was skipped, and why it was not."""

from itertools import islice

from rota.core.job import Step
from rota.core.link import Link
from rota.model import text
from rota.model.ranges import RangeSet
from rota.model.records import WENT_WRONG, Phase
from rota.model.states import When
from rota.service.why.explanation import SHOWN, named

_WANTS = {When.SUCCESS: "succeed", When.FAILURE: "fail", When.ALWAYS: "end"}


def why_waiting(step: Step, position: int) -> list[str]:
    if awaiting := step.job.record.awaiting:
        after = [on for on in step.job.spec.after if int(on.job) in awaiting]
        return [f"It waits for job {on.job} to {_WANTS[on.when]}." for on in after[:SHOWN]]
    links = (link for link in step.links if position in link.unmet)
    return [_waits_for(link, RangeSet.of(position)) for link in islice(links, SHOWN)]


def _waits_for(link: Link, one: RangeSet) -> str:
    upstream = link.upstream
    left = link.needed_by(one) - upstream.ended
    first = f"{named(upstream, left.first)}, which is {upstream.phase_of(left.first).state}"
    if len(left) == 1:
        return f"It waits for {first}."
    return f"It waits for {len(left):,} tasks of {upstream.id}, such as {first}."


def why_blocked(step: Step, position: int) -> list[str]:
    if (blocker := step.job.record.blocked_by) is not None:
        wanted = next(on.when for on in step.job.spec.after if int(on.job) == blocker)
        return [f"It was skipped: job {blocker} had to {_WANTS[wanted]}, and did not."]
    # Follow the skips back to what went wrong.
    one = RangeSet.of(position)
    while link := next((link for link in step.links if link.broken(one)), None):
        step = link.upstream
        one = RangeSet.of(step.among(link.needed_by(one), WENT_WRONG).first)
    ending = "was cancelled" if step.phase_of(one.first) is Phase.CANCELLED else "failed"
    return [
        f"It was skipped: it depends on {named(step, one.first)}, which {ending}.",
        f"See: rota why {step.task_id(one.first)}",
    ]


def why_unneeded(step: Step, position: int) -> list[str]:
    link = next((link for link in step.links if link.needless(RangeSet.of(position))), None)
    if link and link.when is When.SUCCESS:
        return [f"It was skipped: it follows {link.upstream.id}, which was not needed."]
    watched = link.upstream.id if link else "another step"
    return [f"It was skipped: it runs only if {watched} fails, and that did not happen."]


def why_stale(step: Step, position: int) -> list[str]:
    values = {**step.space.params(position), "ROTA_INDEX": str(step.space.index(position))}
    return [
        f"It was not up to date: {text.fill(reason, values)}."
        for reason, spans in step.spec.stale.items()
        if any(start <= position < stop for start, stop in spans)
    ]
