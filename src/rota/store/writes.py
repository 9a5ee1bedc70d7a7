"""A commit, as rows for the named queries."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import json

from rota.model.commit import Commit
from rota.model.failures import HARMLESS, Failures
from rota.model.records import AllocationRecord, AttemptRecord
from rota.model.states import Outcome

SAMPLES_KEPT_S = 7 * 86400
_encode = json.Encoder().encode


def writes(c: Commit) -> Iterator[tuple[str, Sequence[Any]]]:
    yield "set_counters", [c.counters] if c.counters else []
    yield "put_spec", [(job, _encode(spec)) for job, spec in c.specs.items()]
    yield "put_job", [(j.id, j.owner, j.name, j.token, j.state.value, _encode(j)) for j in c.jobs]
    yield "mark_job", [(j.id, j.finished, j.blocked_by) for j in c.jobs]
    yield "put_step", [(s.job, s.step, s.name, _encode(s)) for s in c.steps]
    yield "put_chunk", [(k.job, k.step, k.chunk, _encode(k)) for k in c.chunks]
    yield "put_task", [(t.job, t.step, t.position, _encode(t)) for t in c.tasks]
    yield "count_failure", [_failure(a) for a in c.attempts if a.outcome not in HARMLESS]
    yield "put_attempt", [(a.job, a.step, a.position, a.number, _encode(a)) for a in c.attempts]
    yield "put_allocation", [(a.id, a.job, a.finished, _encode(a)) for a in c.allocations]
    yield "drop_allocation", [(number,) for number in c.unused_allocations]
    yield "put_machine", [(m.name, _encode(m)) for m in c.machines]
    yield "drop_machine", [(name,) for name in c.gone_machines]
    yield "add_allocation_link", [*_links(c.allocations)]
    yield "add_history", c.history
    yield "put_version", [(v.job, v.version, _encode(v)) for v in c.versions]
    yield "put_consumer", [(u.name, _encode(u)) for u in c.consumers]
    yield "add_share_sample", c.share_samples
    yield "drop_share_samples_before", [(s.time - SAMPLES_KEPT_S,) for s in c.share_samples[:1]]
    yield "put_mailbox", [(m.name, m.provider, _encode(m)) for m in c.mailboxes]
    yield "drop_mailbox", [(name,) for name in c.gone_mailboxes]
    yield "put_token", [(t.id, _encode(t)) for t in c.tokens]
    yield "drop_token", [(token,) for token in c.revoked_tokens]
    yield "put_runner", [*{r.machine: r for r in c.runners}.values()]
    yield "drop_runner", [(machine,) for machine in c.gone_runners]
    yield "drop_hook_due", [(job,) for job in c.hooks_done]
    yield "add_hook_due", [(job,) for job in c.hooks_due]
    yield "drop_job", [(job,) for job in c.purged_jobs]


def _failure(a: AttemptRecord) -> Failures:
    code = a.exit_code if a.outcome is Outcome.EXIT else a.outcome is Outcome.SIGNAL and a.signal
    ended = a.finished or a.started
    return Failures(a.job, a.step, str(a.outcome), code or 0, 1, ended, a.position, a.number)


def _links(allocations: Iterable[AllocationRecord]) -> Iterator[tuple[int, str, int]]:
    for allocation in allocations:
        if allocation.previous is not None:
            yield allocation.previous, "next", allocation.id
        for victim in allocation.preempted:
            yield victim, "preempted_by", allocation.id
