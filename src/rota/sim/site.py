"""Somebody else's queue in front of nodes. Its scheduler is another real core."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf

from msgspec.structs import replace

from rota.core import events
from rota.core.effects import Assign, Order, Recall
from rota.core.room import CPUS, GPUS, MEM
from rota.model.config import JOINING, Config, ProviderConfig
from rota.model.description import Cause, Description, NodeShape, QueueDescription, Unit
from rota.model.job import JobSpec, Request, StepSpec
from rota.model.platform import SiteQueue
from rota.model.records import AllocationRecord
from rota.model.sharing import ConsumerConfig, SharingConfig
from rota.model.states import Outcome
from rota.model.workload import Arrival
from rota.sim.machines import BROKEN
from rota.sim.nodes import Node, nodes_of
from rota.sim.synthetic import others_work
from rota.sim.world import Server, World

OWNER = "rota"
"""Whom the site takes rota's jobs to be from."""


class SiteJob:
    """It holds its part of a node until it is ended, by whoever submitted it or by the site."""

    def __init__(
        self,
        owner: str,
        request: Request,
        queue: str,
        begin: Callable[[Node], None],
        drop: Callable[[Cause], None],
    ) -> None:
        self.owner = owner
        self.request = request
        self.queue = queue
        self.begin = begin
        self.drop = drop
        self.id = 0
        self.allocation: AllocationRecord | None = None
        self.over = False


class Site:
    def __init__(self, world: World, name: str, config: ProviderConfig) -> None:
        self.nodes = {node.name: node for node in nodes_of(world, name, config)}
        self.on_change: Callable[[], None] = lambda: None
        self._world = world
        self._config = config
        self._queues = config.platform.queues or {"default": SiteQueue()}
        self._jobs: dict[int, SiteJob] = {}
        self._broken: set[str] = set()
        own = ProviderConfig(resources=config.resources)
        # A queue's priority counts against every user's jobs.
        sharing = SharingConfig(
            policy=config.platform.policy, other_users=ConsumerConfig(may_jump=True)
        )
        self._server = Server(
            world,
            Config(
                providers={name: own if name in self.nodes else replace(own, engine=JOINING)},
                sharing=sharing,
            ),
        )
        self._server.providers[name] = self
        for node in self.nodes.values():
            self._come_up(node)
            node.fail_at_times(partial(self._break, node), partial(self._come_up, node))
        if config.platform.load:
            self._await_other(others_work(world.seed, name, config, world.now))

    def queue_for(self, request: Request, named: object = None) -> str | None:
        """The first queue that takes such a job, if a node could run it."""
        node = next(iter(self.nodes.values())).detected
        if (
            request.cpus > node.cpus
            or (request.mem_mib or 0) > node.mem_mib
            or request.gpus > len(node.gpus)
        ):
            return None
        for name, queue in self._queues.items():
            if (
                (named == name or named not in list(self._queues))
                and request.cpus <= (queue.max_cpus or inf)
                and (request.time_s or 0) <= (queue.max_time_s or inf)
            ):
                return name
        return None

    def submit(self, job: SiteJob) -> None:
        if job.over:
            return
        step = StepSpec(name="job", argv=["true"], request=job.request)
        spec = JobSpec(name="job", dir="/", steps=[step], priority=self._queues[job.queue].priority)
        job.id = self._server.tell(events.Submit(spec=spec, owner=job.owner, token=""))
        self._jobs[job.id] = job
        self.on_change()

    def end(self, job: SiteJob) -> None:
        job.over = True
        if self._jobs.pop(job.id, None) is None:
            return
        if record := job.allocation:
            self.nodes[record.machine].vacate()
            self._server.tell(events.Ended(record.id, 0, self._world.now, Outcome.SUCCEEDED))
            self._server.tell(events.Released(record.id, self._world.now))
        else:
            self._server.tell(
                events.Cancel(job.id, self._server.core.state.jobs[job.id].everything())
            )
        self.on_change()

    def perform(self, order: Order) -> None:
        if isinstance(order, Assign):
            job = self._jobs[order.allocation.job]
            job.allocation, node = order.allocation, self.nodes[order.allocation.machine]
            self._server.mention(events.Started(job.allocation.id, 0, self._world.now))
            self._world.at(node.occupy(), lambda: None if job.over else job.begin(node))
            self.on_change()
        elif isinstance(order, Recall) and order.allocation.job in self._jobs:
            self._drop(self._jobs[order.allocation.job], Cause.PREEMPTED)

    def describe(self) -> Description:
        node = next(iter(self.nodes.values())).detected
        shape = NodeShape(
            count=len(self.nodes),
            cpus=node.cpus,
            mem_mib=node.mem_mib,
            gpus=len(node.gpus),
            gpu_type=node.gpus[0].type if node.gpus else None,
        )
        running = [job for job in self._jobs.values() if job.allocation]
        waiting = [job.queue for job in self._jobs.values() if not job.allocation]

        def unit(each: float, used: float) -> Unit:
            free = each * (len(self.nodes) - len(self._broken)) - used
            return Unit(total=each * len(self.nodes), used=used, free=free)

        units = {
            CPUS: unit(shape.cpus, sum(job.request.cpus for job in running)),
            MEM: unit(shape.mem_mib, sum(job.request.mem_mib or 0 for job in running)),
            GPUS: unit(shape.gpus, sum(job.request.gpus for job in running)),
        }
        queues = [
            QueueDescription(
                name=name,
                priority=queue.priority,
                max_time_s=queue.max_time_s,
                waiting=waiting.count(name),
                running=sum(job.queue == name for job in running),
                units=units,
                nodes=[shape],
            )
            for name, queue in self._queues.items()
        ]
        return Description(units=units, queues=queues, nodes=[shape], attributes=node.attributes)

    def close(self) -> None:
        """The other users' jobs that still run have drawn power too."""
        for job in list(self._jobs.values()):
            if job.allocation and job.owner != OWNER:
                job.drop(Cause.REMOVED)

    def _drop(self, job: SiteJob, cause: Cause) -> None:
        job.drop(cause)
        self.end(job)

    def _come_up(self, node: Node) -> None:
        self._broken.discard(node.name)
        self._server.tell(events.MachineUp(node.name, node.detected))
        self.on_change()

    def _break(self, node: Node) -> None:
        self._broken.add(node.name)
        for job in list(self._jobs.values()):
            if job.allocation and job.allocation.machine == node.name:
                self._drop(job, Cause.NODE_FAILED)
        self._server.tell(events.MachineDown(node.name, BROKEN))
        self.on_change()

    def _await_other(self, arrivals: Iterator[tuple[Arrival, float]]) -> None:
        """Submit the next job of the site's other users when its time comes."""
        arrival, run_s = next(arrivals)
        request, world = arrival.spec.steps[0].request, self._world

        def begin(node: Node) -> None:
            since = world.now

            def stop(_: Cause | None = None) -> None:
                if not job.over:
                    node.log.busy.append((since, world.now, request.cpus))
                    self.end(job)

            job.drop = stop
            world.at(since + run_s, stop)

        def arrive() -> None:
            if job.queue:
                self.submit(job)
            self._await_other(arrivals)

        job = SiteJob(arrival.owner, request, self.queue_for(request) or "", begin, lambda _: None)
        world.at(arrival.time, arrive)
