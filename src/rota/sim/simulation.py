"""One workload, run on one platform from its first submission to its last end."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil

from msgspec.structs import replace

from rota.core import events
from rota.core.job import Job
from rota.core.ledger import Ledger
from rota.model.config import JOINING, Config, ProviderConfig
from rota.model.job import JobSpec
from rota.model.platform import Platform
from rota.model.records import Phase
from rota.model.schedule import Schedule
from rota.model.states import JobState
from rota.model.workload import Arrival, Workload, lone_task
from rota.sim.engine import Engine
from rota.sim.machines import Machines
from rota.sim.nodes import Node, nodes_of
from rota.sim.timeline import Ran, Timeline
from rota.sim.world import Server, World

PATIENCE_S = 8 * 86400
"""Work that has not moved for longer than a week, and any repair, never will."""
_INSTANTS_PER_NEWS = 2000


def simulate(
    workload: Workload,
    config: Config,
    seed: int = 0,
    on_progress: Callable[[int], None] | None = None,
) -> Schedule:
    """Every provider must state its CPUs. `on_progress` hears how many attempts have ended."""
    with rare_collections():
        return _Simulation(workload, config, seed).run(on_progress)


@contextmanager
def rare_collections() -> Iterator[None]:
    """Most of what a run keeps is no garbage, and searching it often would double the time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000, 20, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def with_exact_estimates(workload: Workload) -> Workload:
    """Each step states the run time of its longest task."""

    def exact(arrival: Arrival) -> JobSpec:
        spec, first = arrival.spec, arrival.spec.steps[0].request
        times = [max(ceil(max(s) if isinstance(s, list) else s), 1) for s in arrival.run_s]
        if spec is lone_task(first.cpus, first.time_s):
            return lone_task(first.cpus, times[0])
        steps = [
            replace(step, request=replace(step.request, time_s=time_s))
            for step, time_s in zip(spec.steps, times, strict=True)
        ]
        return replace(spec, steps=steps)

    return replace(workload, arrivals=[replace(a, spec=exact(a)) for a in workload.arrivals])


def as_the_core_sees(provider: ProviderConfig) -> ProviderConfig:
    """Sizes are those of simulated nodes, which the core learns of as it does of real ones."""
    if provider.queues:
        return replace(
            provider, cpus=None, mem_mib=None, disk_mib=None, gpus=None, platform=Platform()
        )
    return replace(provider, engine=JOINING if provider.platform.nodes > 1 else "local")


class _Simulation:
    def __init__(self, workload: Workload, config: Config, seed: int) -> None:
        self._arrivals = workload.arrivals
        self._submitted = 0
        self._ended: dict[int, float] = {}
        self._graphs: dict[int, Job] = {}
        self._ran: dict[int, list[Ran]] = defaultdict(list)
        self._attempts = 0
        self._world = world = World(self._arrivals[0].time, seed)
        providers = {name: as_the_core_sees(one) for name, one in config.providers.items()}
        self._server = server = Server(world, replace(config, providers=providers))
        self._state = server.core.state
        server.on_changes = self._note
        self._nodes: list[Node] = []
        for name, one in config.providers.items():
            provider = server.providers[name] = (
                Engine(server, name, one, self._run_s)
                if one.queues
                else Machines(server, nodes_of(world, name, one), self._run_s)
            )
            if isinstance(provider, Engine):
                provider.keep_described()
            self._nodes += provider.nodes
        self._widest = max(node.detected.cpus for node in self._nodes)
        failures = (one.platform.failures for one in config.providers.values())
        self._patience_s = PATIENCE_S + max((one.repair_s for one in failures if one), default=0)

    def run(self, on_progress: Callable[[int], None] | None) -> Schedule:
        world, state = self._world, self._state
        world.at(world.now, self._arrive)
        instants, total = 0, len(self._arrivals)
        moved: float | None = None
        while len(self._ended) < total and world.advance():
            if state.allocations or state.retries_due or self._submitted < total:
                moved = None
            elif moved is None:
                moved = world.now
            elif world.now - moved > self._patience_s:
                break
            instants += 1
            if on_progress and not instants % _INSTANTS_PER_NEWS:
                on_progress(self._attempts)
        return self._schedule()

    def _arrive(self) -> None:
        arrivals, server = self._arrivals, self._server
        while self._submitted < len(arrivals):
            arrival = arrivals[self._submitted]
            if arrival.time > self._world.now:
                self._world.at(arrival.time, self._arrive)
                return
            self._submitted += 1
            spec = arrival.spec
            ended = {int(on.job): JobState.SUCCEEDED for on in spec.after} if spec.after else {}
            job = server.tell(
                events.Submit(spec=spec, owner=arrival.owner, token="", ended_jobs=ended)
            )
            if len(spec.steps) > 1:
                self._graphs[job] = self._state.jobs[job]
            elif spec.steps[0].request.cpus > self._widest:
                # It would stand in the queue for ever, and slow every pass.
                server.tell(events.Cancel(job, self._state.jobs[job].everything()))

    def _run_s(self, job: int, step: int, position: int) -> float:
        run_s = self._arrivals[job - 1].run_s[step]
        return run_s[position] if isinstance(run_s, list) else run_s

    def _note(self, changes: Ledger) -> None:
        """Keep what a store would of each attempt, and let the rest go."""
        for attempt in changes.attempts.values():
            if attempt.outcome:
                allocation = changes.allocations.get(attempt.allocation)
                allocation = allocation or self._state.allocations[attempt.allocation].record
                request = allocation.request
                if len(allocation.members) > 1:
                    request = self._arrivals[attempt.job - 1].spec.steps[attempt.step].request
                self._ran[attempt.job].append((attempt, allocation.created, request))
                self._attempts += 1
        for job in changes.jobs:
            if job.record.finished is not None:
                self._ended[job.id] = job.record.finished
                if len(job.steps) == 1:
                    # With its cycles cut it is freed at once, and no collector must find it.
                    job.steps.pop().lanes.clear()

    def _schedule(self) -> Schedule:
        timeline = Timeline()
        for job, arrival in enumerate(self._arrivals, 1):
            opened = arrival.time
            for on in arrival.spec.after:
                opened = max(opened, self._ended.get(int(on.job), 0))
            unneeded = self._graphs[job].counts[Phase.UNNEEDED] if job in self._graphs else 0
            timeline.add(
                arrival.number,
                arrival.owner,
                arrival.spec,
                arrival.time,
                opened,
                self._ran.pop(job, ()),
                unneeded,
            )
        for provider in self._server.providers.values():
            if isinstance(provider, Engine):
                provider.site.close()
        schedule = timeline.schedule([node.close() for node in self._nodes])
        policies = (server.core.state.scheduler.policy for server in self._world.servers)
        schedule.problems = [policy.problem for policy in policies if policy.problem]
        return schedule
