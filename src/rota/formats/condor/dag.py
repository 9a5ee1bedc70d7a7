"""A DAG, as `condor_submit_dag` takes it."""

import re
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from rota.formats.condor import lines
from rota.formats.condor.dagman import Dagman
from rota.formats.condor.graph import Dag, Graph
from rota.formats.condor.node_steps import ILL, NodeSteps, Stages, wait
from rota.formats.condor.nodes import Node
from rota.formats.condor.reading import Reading
from rota.formats.source import Source
from rota.model.draft import JobDraft, Setting, StepDraft
from rota.model.errors import InputError, Origin
from rota.model.job import Dependency
from rota.model.states import When

_STATUS = re.compile(r"\b(DAG_STATUS|FAILED_COUNT)\b", re.IGNORECASE)


def read(source: Source) -> JobDraft:
    reading = Reading(source)
    graph = Graph(reading, Dagman(reading))
    Dag(graph).read(lines.split(source.text, source.at().file))
    _check_cycles(graph.nodes)
    if not source.piped:
        graph.dagman.rescue(source.path, graph.nodes)
    if not (nodes := [node for node in graph.nodes if not node.done]):
        cause = "every node is DONE." if graph.nodes else "the DAG has no nodes."
        raise InputError(cause, "Add one, like JOB A a.sub.", source.at())
    if done := [node for node in graph.nodes if node.done]:
        names = ", ".join(node.name for node in done[:5]) + ", ..." * (len(done) > 5)
        reading.warn(f"nodes that are DONE are left out: {names}", done[0].origin)
    builder = NodeSteps(graph)
    stages = {node: builder.build(node) for node in nodes}
    steps = [step for built in stages.values() for step in built.steps]
    for node, built in stages.items():
        _follow(built, node, stages)
        _explain(node, reading)
        if node.final and _reads_status(node, reading):
            steps += _by_status(node, builder, stages)
    for one in graph.dagman.definitions:
        if not one.used:
            reading.ignore(one.name, one.origin, "no node's submit file uses it")
    settings, tables = graph.dagman.settings, builder.sweeps.tables
    return source.draft(steps, folder=reading.folder, settings=settings, tables=tables)


def _on(steps: Sequence[StepDraft], origin: Origin, when: When = When.SUCCESS) -> list[Setting]:
    return [
        Setting(Dependency(step=step.name, when=when, all="each" in step.settings), origin)
        for step in steps
    ]


def _follow(built: Stages, node: Node, stages: Mapping[Node, Stages]) -> None:
    earlier: list[Setting] = []
    for parent, origin in node.parents.items():
        earlier += _on(stages[parent].last, origin) if parent in stages else ()
    finished = [stages[other] for other in node.finishes if other in stages]
    ended = _on([step for one in finished for step in one.steps], node.origin, When.ALWAYS)
    for step in built.first:
        if node.judges and step is built.first[0]:
            wait(step, earlier + _on([end for one in finished for end in one.last], node.origin))
        else:
            wait(step, earlier + ended)


def _by_status(node: Node, builder: NodeSteps, stages: Mapping[Node, Stages]) -> list[StepDraft]:
    """A FINAL node that asks how the DAG went is there twice, and a step between them picks."""
    parents = dict.fromkeys(node.finishes, node.origin) | node.parents
    gate = Node(f"{node.name}.all-succeeded", node.origin, noop=True, parents=parents)
    passed, ill = builder.build(gate), builder.build(node, ILL, ".after-failure")
    _follow(passed, gate, stages)
    _follow(ill, node, stages)
    for step in stages[node].first:
        wait(step, _on(passed.last, node.origin))
    for step in ill.first:
        wait(step, _on(passed.last, node.origin, When.FAILURE))
    return [*passed.steps, *ill.steps]


def _reads_status(node: Node, reading: Reading) -> bool:
    texts = [word for script in node.scripts.values() for word in script.words]
    texts += [definition.text for definition in (*node.before, *node.after)]
    if not node.noop:
        texts += [line.text for line in node.description(reading)]
    return any(map(_STATUS.search, texts))


def _explain(node: Node, reading: Reading) -> None:
    """Say where the job will end otherwise than the DAG would."""
    if node.final:
        message = "a job in which a node failed counts as failed, even if its FINAL node succeeds."
        reading.warn(message, node.origin)
    if node.judges:
        message = "a job in which a sub-DAG failed counts as failed, even if this script succeeds."
        reading.warn(message, node.origin)
    if abort := node.numbers.get("ABORT-DAG-ON"):
        if (code := node.number("RETURN")) > 1:
            reading.ignore("RETURN", abort.origin, "rota exits with 1 after an abort")
        elif code == 0 or (code < 0 and abort.value == 0):
            reading.warn("a job that is cut short never counts as succeeded.", abort.origin)


def _check_cycles(nodes: Sequence[Node]) -> None:
    try:
        TopologicalSorter({node: node.parents for node in nodes}).prepare()
    except CycleError as error:
        cycle: list[Node] = error.args[1]
        names = [node.name for node in cycle]
        shown = names if len(names) <= 12 else [*names[:6], "...", *names[-3:]]
        raise InputError(
            f"nodes wait for each other in a cycle: {' -> '.join(shown)}.",
            "Remove one of them from a PARENT line.",
            cycle[-1].parents[cycle[-2]],
        ) from None
