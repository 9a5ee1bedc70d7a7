"""A provider with a queue of its own: rota's direct allocations and pilots become a site's jobs."""

from functools import partial

from rota.core import events
from rota.core.effects import Assign, Order, Recall, StartPilot, StopPilot
from rota.model.config import Gpu, ProviderConfig
from rota.model.description import Cause
from rota.model.job import Request
from rota.model.machine_records import Detected
from rota.model.records import AllocationRecord
from rota.sim.nodes import Node
from rota.sim.runner import Runner
from rota.sim.site import OWNER, Site, SiteJob
from rota.sim.world import RunTimes, Server

_ENDINGS = {
    Cause.NODE_FAILED: "Its node failed.",
    Cause.PREEMPTED: "The site preempted it.",
    Cause.TIMEOUT: "Its time was up.",
    Cause.REFUSED: "No queue or node there takes such a job.",
}

Carried = int | str
"""An allocation's number, or a pilot's name."""


class Engine:
    def __init__(
        self,
        server: Server,
        name: str,
        config: ProviderConfig,
        run_times: RunTimes,
        delay_s: float = 0,
    ) -> None:
        """`delay_s` stands for a queue of which only the usual wait is known."""
        self.site = Site(server.world, name, config)
        self.nodes = list(self.site.nodes.values())
        self._server = server
        self._world = server.world
        self._name = name
        self._config = config
        self._run_times = run_times
        self._delay_s = delay_s
        self._jobs: dict[Carried, SiteJob] = {}
        self._runners: dict[Carried, Runner] = {}
        self._polling = False

    def keep_described(self) -> None:
        self._poll()
        self.site.on_change = self._poll_soon

    def perform(self, order: Order) -> None:
        match order:
            case StartPilot(machine):
                self.request_pilot(machine.name)
            case StopPilot(machine):
                if self._forget(machine.name):
                    self._server.tell(events.MachineGone(machine.name))
            case Assign(record) | Recall(record) if record.machine != self._name:
                if runner := self._runners.get(record.machine):
                    runner.perform(order)
            case Assign(record):
                self.submit(record)
            case Recall(record) if record.id in self._runners:
                self._runners[record.id].recall(record)
            case Recall(record) if self._forget(record.id):
                self._server.tell(events.Released(record.id, self._world.now))

    def submit(self, record: AllocationRecord, waited_s: float = 0) -> None:
        def begin(node: Node) -> None:
            self._server.tell(events.Arrived(record.id, node.name))
            self.direct_runner(record.id, node).assign(record)

        asked = record.request
        step = self._server.core.state.jobs[record.job].steps[record.members[0].step]
        request = Request(
            cpus=asked.cpus, mem_mib=asked.mem_mib, gpus=asked.gpus, time_s=asked.time_s
        )
        drop = partial(self._drop, record.id)
        queue = self.site.queue_for(
            request, (self._config.options | step.spec.options).get("partition")
        )
        self._enqueue(record.id, SiteJob(OWNER, request, queue or "", begin, drop), waited_s)

    def request_pilot(self, name: str, waited_s: float = 0) -> None:
        pilot = self._config.pilot

        def begin(node: Node) -> None:
            share_mib = node.detected.mem_mib * pilot.cpus // node.detected.cpus
            detected = Detected(
                cpus=pilot.cpus,
                mem_mib=pilot.mem_mib or share_mib,
                disk_mib=node.detected.disk_mib,
                gpus=[
                    Gpu(str(at), gpu.type, gpu.mem_mib)
                    for at, gpu in enumerate(node.detected.gpus[: pilot.gpus])
                ],
                attributes=node.detected.attributes,
            )
            ends = self._world.now + pilot.time_s - pilot.margin_s
            self.pilot_runner(name, node, ends)
            self._server.tell(events.MachineUp(name, detected, ends=ends))

        request = Request(
            cpus=pilot.cpus, mem_mib=pilot.mem_mib, gpus=pilot.gpus, time_s=pilot.time_s
        )
        queue = self.site.queue_for(request, self._config.options.get("partition"))
        job = SiteJob(OWNER, request, queue or "", begin, partial(self._drop, name))
        self._enqueue(name, job, waited_s)

    def direct_runner(self, allocation: int, node: Node) -> Runner:
        runner = self._runners[allocation] = Runner(self._server, node, self._run_times)
        runner.on_release = partial(self._forget, allocation)
        return runner

    def pilot_runner(self, name: str, node: Node, ends: float) -> Runner:
        runner = self._runners[name] = Runner(self._server, node, self._run_times)
        # What ends at the same instant has ended in time.
        self._world.at(ends + 1e-3, partial(self._drop, name, Cause.TIMEOUT))
        return runner

    def _enqueue(self, carried: Carried, job: SiteJob, waited_s: float) -> None:
        self._jobs[carried] = job
        if not job.queue:
            self._drop(carried, Cause.REFUSED)
            return
        self._server.mention(events.Enqueued(carried, str(carried)))
        self._world.at(self._world.now + self._delay_s - waited_s, partial(self.site.submit, job))

    def _drop(self, carried: Carried, cause: Cause) -> None:
        if not self._forget(carried):
            return
        if isinstance(carried, int):
            self._server.tell(events.Dropped(carried, cause, _ENDINGS[cause]))
        else:
            self._server.tell(events.MachineGone(carried, cause, _ENDINGS[cause]))

    def _forget(self, carried: Carried) -> bool:
        """End its job and its runner. False if that has happened already."""
        runner, job = self._runners.pop(carried, None), self._jobs.pop(carried, None)
        if runner:
            runner.die()
        if job:
            self.site.end(job)
        return bool(runner or job)

    def _poll_soon(self) -> None:
        """As for a real site, what the broker knows is up to one `poll` old."""
        if not self._polling:
            self._polling = True
            self._world.at(self._world.now + self._config.poll_s, self._poll)

    def _poll(self) -> None:
        self._polling = False
        self._server.tell(events.Described(self._name, self.site.describe()))
