"""A server's past as a workload to run again, on the platform that it last saw."""

from collections.abc import Iterable

from msgspec.structs import replace

from rota.core.job import Step
from rota.model.analyses import AskReplay
from rota.model.config import Config, Gpu, ProviderConfig
from rota.model.ids import provider_of
from rota.model.job import Dependency, JobDependency, JobSpec, StepSpec, Table
from rota.model.machine_records import MachineRecord
from rota.model.platform import MAX_NODES
from rota.model.ranges import RangeSet
from rota.model.space import Numbers
from rota.model.states import Outcome, When
from rota.model.workload import Arrival, Replay, Workload
from rota.sim.history import job_records, pasts
from rota.store.store import Store

_TOLD = (
    *("engine", "default", "cpus", "mem_mib", "disk_mib", "gpus", "resources", "attributes"),
    *("start", "max_time_s", "mode", "poll_s", "pilot", "max_jobs", "platform"),
)
"""Of a provider's settings: nothing of how it is reached."""


def replay(store: Store, config: Config, ask: AskReplay) -> Replay:
    """Each task that ran runs again, for as long as its last attempt, and succeeds."""
    arrivals: list[Arrival] = []
    places: dict[int, int] = {}
    for job, attempts in pasts(store, job_records(store, None, ask.since)):
        if not attempts:
            continue
        times: list[dict[int, float]] = [{} for _ in job.steps]
        # A success goes last, since a replica that lost the race may have a later number.
        for one in sorted(attempts, key=lambda one: one.outcome is Outcome.SUCCEEDED):
            times[one.step][one.position] = max((one.finished or 0) - one.started, 0)
        after = [
            JobDependency(job=str(places[int(on.job)]), when=When.ALWAYS)
            for on in job.spec.after
            if int(on.job) in places
        ]
        steps = list(map(_step_again, job.steps, times))
        spec = JobSpec(
            name=job.spec.name,
            dir="/",
            steps=steps if ask.viewer in (None, job.record.owner) else list(map(_discreet, steps)),
            tables=list(map(_numbered, job.spec.tables)),
            batches=[replace(batch, options={}) for batch in job.spec.batches],
            namespace=job.spec.namespace,
            priority=job.record.priority,
            max_parallel=job.record.max_parallel,
            after=after,
        )
        run_s: list[float | list[float]] = [
            [ran.get(position, 0) for position in range(max(ran, default=0) + 1)] for ran in times
        ]
        # The clock may have been set back, and jobs must arrive in the order of their ids.
        time = max(job.record.submitted, arrivals[-1].time if arrivals else 0)
        arrivals.append(Arrival(job.id, time, job.record.owner, spec, run_s))
        places[job.id] = len(arrivals)
    return Replay(Workload(name="history", arrivals=arrivals), _platform(store, config))


def _step_again(step: Step, times: dict[int, float]) -> StepSpec:
    """Its needs and its place in the graph, with nothing of its command or environment."""
    spec = step.spec
    profile = max(step.lanes, key=lambda lane: len(lane.positions)).profile
    return StepSpec(
        name=spec.name,
        argv=["true"],
        each=spec.each,
        after=[Dependency(step=on.step, when=When.ALWAYS, all=on.all) for on in spec.after],
        request=profile.request,
        priority=profile.priority,
        max_parallel=step.record.max_parallel,
        category=spec.category,
        attributes=spec.attributes,
        preemptible=spec.preemptible,
        overflow=spec.overflow,
        up_to_date=list((step.space.everything() - RangeSet.each(times)).spans()),
    )


def _discreet(step: StepSpec) -> StepSpec:
    return replace(step, attributes={}, request=replace(step.request, requires=None, rank=None))


def _numbered(table: Table) -> Table:
    """Dependencies need to know only which values are equal."""

    def numbers(column: Iterable[str]) -> list[str]:
        seen: dict[str, str] = {}
        return [seen.setdefault(value, str(len(seen))) for value in column]

    if table.numbers:
        return replace(table, numbers=[(0, len(Numbers(table.numbers)) - 1, 1)])
    return replace(table, columns=list(map(numbers, table.columns)))


def _platform(store: Store, config: Config) -> Config:
    """What the config leaves unsaid is as it was last seen."""
    seen: dict[str, list[MachineRecord]] = {}
    for record in store.snapshot().machines:
        if not record.pilot:
            seen.setdefault(provider_of(record.name), []).append(record)
    providers = {
        name: _as_seen(provider, seen.get(name, []))
        for name in {**config.providers, **seen}
        if (provider := config.provider(name))
    }
    return Config(providers=providers, broker=config.broker, sharing=config.sharing)


def _as_seen(provider: ProviderConfig, records: list[MachineRecord]) -> ProviderConfig:
    provider = ProviderConfig(**{name: getattr(provider, name) for name in _TOLD})
    shapes = [shape for one in records if one.description for shape in one.description.nodes]
    machines = [record.detected for record in records if record.detected]
    if machines:
        found = max(machines, key=lambda machine: machine.cpus)
        nodes, cpus, mem_mib, gpus = len(machines), found.cpus, found.mem_mib, found.gpus
        provider = replace(provider, attributes=found.attributes | provider.attributes)
    elif shapes:
        shape = max(shapes, key=lambda shape: shape.cpus)
        nodes = min(sum(one.count * one.cpus for one in shapes) // shape.cpus, MAX_NODES)
        cpus, mem_mib = shape.cpus, shape.mem_mib
        gpus = [Gpu(str(at), shape.gpu_type) for at in range(max(one.gpus for one in shapes))]
    else:
        return provider
    platform = provider.platform
    return replace(
        provider,
        cpus=provider.cpus or cpus,
        mem_mib=provider.mem_mib or mem_mib,
        gpus=gpus if provider.gpus is None else provider.gpus,
        platform=replace(platform, nodes=nodes) if platform.nodes == 1 else platform,
    )
