"""What an engine is asked for, so that it can run a batch or a pilot. Pure."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from rota.core.front import queue_for
from rota.model.batch import UNLIMITED_S
from rota.model.config import ProviderConfig
from rota.model.description import Description, NodeShape
from rota.model.job import Options, Request, StepSpec
from rota.model.units import format_duration
from rota.runner.relay.messages import Terms

RUNNER_MIB = 64
RUNNER_S = 30
"""For the runner to start, and to send the last logs."""
_UNSTATED_MIB_PER_CPU = 2048
_FETCHED_MIB_PER_CPU = 512
_LEAST_PATIENCE_S = 60


class Need(NamedTuple):
    """Some of a batch's members."""

    request: Request
    grace_s: int
    tasks: int = 1
    companions: int = 0
    """A `setup` and a `cleanup` each have the task's `time` to themselves."""

    @classmethod
    def of(cls, step: StepSpec, request: Request, tasks: int) -> "Need":
        return cls(request, step.grace_s, tasks, bool(step.setup) + bool(step.cleanup))


class Shape(NamedTuple):
    """Engine jobs of equal shapes can go as one submission."""

    request: Request
    options: Options
    terms: Terms
    bare: Request
    """The request with no room for the runner, for a site whose limit lies between the two."""


def batch_shape(
    config: ProviderConfig,
    description: Description | None,
    merged: Request,
    needs: Sequence[Need],
    options: Options,
    own_time_s: int | None = None,
) -> Shape:
    """The runner holds each member to its limits, so the engine's own must never come first."""
    options = config.options | options
    queue = queue_for(description, options) if description else None
    limits = (config.max_time_s, queue.max_time_s if queue else None)
    longest_s = min(filter(None, limits), default=None)
    nodes = _nodes(description, options)

    time_s = bare_s = merged.time_s
    has_own_time = own_time_s not in (None, UNLIMITED_S)
    if time_s and (has_own_time or all(need.request.time_s for need in needs)):
        stopping_s = max(need.grace_s for need in needs)
        around_s = sum(need.tasks + need.companions * (need.request.time_s or 0) for need in needs)
        time_s = _within(time_s, time_s + stopping_s + around_s + RUNNER_S, longest_s)
    elif time_s:  # The stated times say nothing of the whole.
        time_s = bare_s = longest_s and max(time_s, longest_s)

    mem_mib = merged.mem_mib
    if mem_mib:
        wanted_mib = mem_mib + RUNNER_MIB + mem_mib // 20  # Its samples lag behind a task's growth.
        if not all(need.request.mem_mib for need in needs):
            wanted_mib = max(wanted_mib, merged.cpus * _mib_per_cpu(nodes))
        mem_mib = _within(mem_mib, wanted_mib, max((node.mem_mib for node in nodes), default=None))

    # Those that the config counts are rota's own, and mean nothing to the engine.
    resources = tuple(one for one in merged.resources if one[0] not in config.resources)
    bare = replace(merged, time_s=bare_s, resources=resources, providers=())
    terms = Terms(cpus=merged.cpus)
    return Shape(replace(bare, time_s=time_s, mem_mib=mem_mib), options, terms, bare)


def pilot_shape(
    config: ProviderConfig,
    description: Description | None = None,
    wanted_mib: tuple[int, int] = (0, 0),
) -> Shape:
    """`wanted_mib` is what the largest ready task states, and what a pilot full of such would."""
    pilot, (one_mib, full_mib) = config.pilot, wanted_mib
    mem_mib = pilot.mem_mib
    if mem_mib is None and one_mib:  # The site's default may be too little.
        nodes = _nodes(description, config.options)
        wanted = max(full_mib, pilot.cpus * _mib_per_cpu(nodes))
        mem_mib = _within(one_mib, wanted, max((node.mem_mib for node in nodes), default=None))
    elif mem_mib is None and config.mode == "fetch":  # No submit command gives it a default.
        mem_mib = pilot.cpus * _FETCHED_MIB_PER_CPU
    request = Request(
        cpus=pilot.cpus,
        mem_mib=mem_mib,
        time_s=pilot.time_s,
        gpus=pilot.gpus,
        gpu_type=pilot.gpu_type,
    )
    terms = Terms(
        cpus=pilot.cpus,
        gpus=pilot.gpus,
        # The relay stops tasks a margin before this, and must still have `usable_s` to offer.
        time_s=pilot.time_s - pilot.margin_s / 2,
        patience_s=max(pilot.idle_s, _LEAST_PATIENCE_S),
    )
    if mem_mib:
        terms["mem_mib"] = mem_mib
    return Shape(request, config.options, terms, request)


def time_advice(description: Description, options: Options, time_s: int, tasks: int) -> str:
    """The figures that a refusal of too long a job lacks, as a sentence to follow it."""
    queue = queue_for(description, options)
    if queue is None or not queue.max_time_s or time_s <= queue.max_time_s:
        return ""
    others = (q for q in description.queues if q.open and time_s <= (q.max_time_s or time_s))
    mend = "".join(f". Use --partition {other.name}" for other in islice(others, 1))
    it, limit = "It" if tasks == 1 else f"Its batch of {tasks} tasks", queue.max_time_s
    needs = f"{it} needs {format_duration(time_s)}"
    return f". {needs}, and {queue.name} allows {format_duration(limit)}{mend}"


def _within(stated: int, wanted: int, limit: int | None) -> int:
    """Room for the runner must not turn a request that fits into one that does not."""
    return min(wanted, max(stated, limit)) if limit else wanted


def _nodes(description: Description | None, options: Options) -> Sequence[NodeShape]:
    if description is None:
        return []
    queue = queue_for(description, options)
    return (queue and queue.nodes) or description.nodes


def _mib_per_cpu(nodes: Sequence[NodeShape]) -> int:
    shares = (node.mem_mib // node.cpus for node in nodes if node.cpus)
    return min(shares, default=_UNSTATED_MIB_PER_CPU)
