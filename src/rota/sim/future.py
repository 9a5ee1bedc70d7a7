"""One possible future: a copy of a server's state, run on with one draw of run times."""

import time
from collections.abc import Collection
from math import inf
from random import Random

from msgspec.structs import replace

from rota.core import events
from rota.core.effects import Prepare, Review, StopPilot
from rota.core.front import Front
from rota.core.machine import Machine
from rota.core.room import CPUS, GPUS
from rota.model.analyses import AskForecasts
from rota.model.commit import Snapshot
from rota.model.config import Config, Gpu, ProviderConfig
from rota.model.hooks import Answer
from rota.model.limits import MAX_NUMBER
from rota.model.platform import Platform
from rota.model.records import AllocationRecord
from rota.sim.engine import Engine
from rota.sim.learning import Learner
from rota.sim.machines import Machines
from rota.sim.nodes import Node
from rota.sim.simulation import PATIENCE_S
from rota.sim.world import Server, World

_LAUNCH_S = 0.0005
_MOST_GPUS = 256


class Future:
    def __init__(
        self,
        config: Config,
        snapshot: Snapshot,
        now: float,
        ask: AskForecasts,
        learner: Learner,
        luck: float,
        seed: int,
    ) -> None:
        self.world = World(now, seed)
        self._server = server = Server(self.world, config, snapshot)
        self.state = state = server.core.state
        self.jobs = {job: state.jobs[job] for job in ask.jobs if job in state.jobs}
        self.out_of_time = False
        self._learner, self._luck, self._dice = learner, luck, Random(seed)
        self._last_end = now
        self._ran_s = {
            (record.job, member.step, member.position): max(now - member.started, 1e-3)
            for record in snapshot.allocations
            for member in record.members
            if member.started is not None and member.outcome is None
        }
        self._stand_in_for_machines()
        for front in state.fronts.values():
            self._stand_in_for_front(front, now)
        for name, gpus in ask.foreign_gpus.items():
            if name in state.machines:
                state.machines[name].foreign_gpus = gpus
        for name, problem in ask.problems.items():
            server.tell(events.MachineDown(name, problem))
        self._answer_for_hooks()

    def run(self, deadline: float) -> None:
        """Until the jobs have finished, nothing more can happen, or real time is up."""
        world, unfinished = self.world, list(self.jobs.values())
        while unfinished and world.advance() and world.now < self._last_end + PATIENCE_S:
            while unfinished and unfinished[-1].record.finished is not None:
                unfinished.pop()
            if unfinished and time.monotonic() > deadline:
                self.out_of_time = True
                return

    def _run_s(self, job: int, at: int, position: int) -> float:
        step = self.state.jobs[job].steps[at]
        if step.spec.restart == "always":
            return inf
        limit_s = step.lane_of(position).profile.request.time_s
        ran_s = self._ran_s.pop((job, at, position), 0)
        run_s = self._learner.of(step).draw(position, limit_s, ran_s, self._luck, self._dice)
        if run_s < inf:
            self._last_end = max(self._last_end, self.world.now + run_s)
        return run_s + _LAUNCH_S

    def _stand_in_for_machines(self) -> None:
        nodes: dict[str, list[Node]] = {}
        for machine in self.state.machines.values():
            if machine.record.detected and machine.provider not in self.state.fronts:
                node = Node(self.world, machine.name, ProviderConfig())
                node.detected = machine.record.detected
                nodes.setdefault(machine.provider, []).append(node)
        for name, its in nodes.items():
            provider = self._server.providers[name] = Machines(self._server, its, self._run_s)
            for machine_name, runner in provider.runners.items():
                for record in _held(self.state.machines[machine_name]):
                    runner.adopt(record)

    def _stand_in_for_front(self, front: Front, now: float) -> None:
        """Of its other users nothing is known but how long rota's jobs have lately waited."""
        server, wait_s = self._server, (front.record.wait_s or 0) * 2**self._luck
        engine = Engine(server, front.name, _one_big_node(front), self._run_s, wait_s)
        server.providers[front.name], node = engine, engine.nodes[0]
        server.tell(events.Reachable(front.name))
        for record in _held(front):
            if record.arrived is not None or record.members[0].started is not None:
                engine.direct_runner(record.id, node).adopt(record)
            elif record.recalled:
                server.tell(events.Released(record.id, now))
            else:
                engine.submit(record, now - record.created)
        for name, machine in list(front.pilots.items()):
            pilot, detected = machine.record.pilot, machine.record.detected
            if detected:
                runner = engine.pilot_runner(name, node, machine.record.ends or inf)
                server.tell(events.MachineUp(name, detected))
                for record in _held(machine):
                    runner.adopt(record)
            elif pilot:
                engine.request_pilot(name, now - pilot.requested)
            if pilot and pilot.stopping:
                engine.perform(StopPilot(machine.record))

    def _answer_for_hooks(self) -> None:
        """They are taken to have no objection."""
        for question in list(self._server.core.open_questions()):
            if isinstance(question, Prepare):
                answers = [Answer() for _ in question.allocation.members]
                self._server.tell(events.Prepared(question.allocation.id, answers))
            elif isinstance(question, Review):
                one = question.attempt
                self._server.tell(
                    events.Reviewed(one.job, one.step, one.position, one.number, Answer())
                )


def _held(machine: Machine) -> Collection[AllocationRecord]:
    """The lead last, since it follows those that hold resources."""
    allocations = (*machine.holders.values(), *machine.lead.values())
    return [one.record for one in allocations if not one.record.unprepared]


def _one_big_node(front: Front) -> ProviderConfig:
    units, kind = front.description.units, front.settings.pilot.gpu_type
    gpus = int(units[GPUS].total) if GPUS in units else _MOST_GPUS
    return replace(
        front.settings,
        cpus=max(int(units[CPUS].total), 1) if CPUS in units else 10**6,
        mem_mib=MAX_NUMBER,
        gpus=[Gpu(str(at), kind, MAX_NUMBER) for at in range(min(gpus, _MOST_GPUS))],
        attributes={**front.record.seen, **front.description.attributes},
        platform=Platform(),
    )
