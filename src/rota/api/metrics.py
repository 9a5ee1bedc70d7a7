"""`/metrics`, in Prometheus's text format. No label names a job, a task or a pilot."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from litestar import get

from rota.api.context import Context, Ctx, Who
from rota.model.access import Caller
from rota.model.states import JobState, TaskState
from rota.service.clusters.views import providers
from rota.service.shares import share_views

_CONSUMERS = 100
"""The busiest are given."""
_PROVIDER_STATES = ("ready", "starting", "benched", "draining", "drained", "down")
_BASE_UNITS = {"mem_mib": "memory_bytes", "disk_mib": "disk_bytes"}


class _Metric(NamedTuple):
    name: str
    meaning: str
    samples: Iterable[tuple[Mapping[str, str], float]]


@get("/metrics", media_type="text/plain; version=0.0.4")
async def metrics(ctx: Ctx, caller: Who) -> str:
    """Give the queue's figures to Prometheus."""
    found = (*_of_queue(ctx), *_of_providers(ctx, caller), *_of_consumers(ctx))
    return "".join(line for metric in found for line in _lines(metric))


def _of_queue(ctx: Context) -> Iterator[_Metric]:
    service, server = ctx.desk.service, ctx.describe()
    records, counters = [job.record for job in service.state.jobs.values()], service.state.counters
    jobs = Counter(record.state for record in records)
    tasks: Counter[TaskState] = Counter()
    for record in records:
        tasks.update(record.counts)
    oldest = min((one.submitted for one in records if one.started is None), default=None)
    yield _Metric("build_info", "The server's version.", [({"version": server.version or ""}, 1)])
    yield _Metric("start_time_seconds", "When the server started.", [({}, server.started or 0)])
    yield _Metric("store_ok", "Whether the last commit succeeded.", [({}, not service.problem)])
    yield _Metric("jobs_submitted_total", "Jobs ever submitted.", [({}, counters.job)])
    yield _Metric("allocations_total", "Allocations ever made.", [({}, counters.allocation)])
    yield _Metric(
        "jobs", "Unfinished jobs.", [({"state": s}, jobs[s]) for s in JobState if not s.ended]
    )
    yield _Metric(
        "tasks", "Tasks of unfinished jobs.", [({"state": s}, tasks[s]) for s in TaskState]
    )
    yield _Metric(
        "longest_wait_seconds",
        "The age of the oldest job that has not started.",
        [({}, 0 if oldest is None else service.clock() - oldest)],
    )


def _of_providers(ctx: Context, caller: Caller) -> Iterator[_Metric]:
    views = providers(ctx.desk.service, caller)
    yield _Metric(
        "provider_state",
        "1 for the state that a provider is in.",
        [({"provider": p.name, "state": s}, p.state == s) for p in views for s in _PROVIDER_STATES],
    )
    for field, meaning in (
        ("running", "Allocations that run."),
        ("pending", "Queued engine jobs."),
    ):
        samples = [({"provider": p.name}, getattr(p, field)) for p in views]
        yield _Metric(f"provider_{field}", meaning, samples)
    for name, field, meaning in (("capacity", "total", "has"), ("used", "used", "has given out")):
        samples = [
            (
                {"provider": p.name, "resource": _BASE_UNITS.get(resource, resource)},
                getattr(unit, field) * (2**20 if resource in _BASE_UNITS else 1),
            )
            for p in views
            for resource, unit in p.units.items()
        ]
        yield _Metric(f"provider_{name}", f"How much of a resource a provider {meaning}.", samples)


def _of_consumers(ctx: Context) -> Iterator[_Metric]:
    service = ctx.desk.service
    views = share_views(service.state, service.clock())
    busiest = sorted(views, key=lambda one: (-one.used, -one.past_use))[:_CONSUMERS]
    for name, field, meaning in (
        ("share_deserved_ratio", "deserved", "The share that a consumer deserves now."),
        ("share_used_ratio", "used", "The dominant share that a consumer holds."),
        ("consumer_queued_tasks", "queued", "A consumer's tasks that have not started."),
        ("peer_balance_cpu_seconds", "balance_s", "What a peer has given and not had back."),
    ):
        values = (({"consumer": v.name, "kind": v.kind}, getattr(v, field)) for v in busiest)
        yield _Metric(name, meaning, [sample for sample in values if sample[1] is not None])


def _lines(metric: _Metric) -> Iterator[str]:
    name = f"rota_{metric.name}"
    yield f"# HELP {name} {metric.meaning}\n"
    yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for labels, value in metric.samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        yield f"{name}{pairs and f'{{{pairs}}}'} {value:.15g}\n"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
