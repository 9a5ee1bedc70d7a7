"""A provider that is one machine or several, each with a runner that the server talks to."""

from functools import partial

from rota.core.effects import Assign, Order, Recall
from rota.core.events import MachineDown, MachineUp, RunnerGone
from rota.sim.nodes import Node
from rota.sim.runner import Runner
from rota.sim.world import RunTimes, Server

BROKEN = "it has failed"


class Machines:
    def __init__(self, server: Server, nodes: list[Node], run_times: RunTimes) -> None:
        self.nodes = nodes
        self.runners = {node.name: Runner(server, node, run_times) for node in nodes}
        self._server = server
        for node in nodes:
            self._come_up(node)
            node.fail_at_times(partial(self._break, node), partial(self._come_up, node))

    def perform(self, order: Order) -> None:
        if isinstance(order, Assign):
            self.runners[order.allocation.machine].assign(order.allocation)
        elif isinstance(order, Recall):
            self.runners[order.allocation.machine].recall(order.allocation)

    def _come_up(self, node: Node) -> None:
        self._server.tell(MachineUp(node.name, node.detected))

    def _break(self, node: Node) -> None:
        self.runners[node.name].die()
        self._server.tell(RunnerGone(node.name))
        self._server.tell(MachineDown(node.name, BROKEN))
