"""A DAG, as `condor_submit_dag` takes it."""

import re
from collections.abc import Sequence
from functools import partial

from rota.formats.condor import lines
from rota.formats.condor.alike import FEWEST_NODES, Likeness
from rota.formats.condor.dagman import Dagman
from rota.formats.condor.graph import Dag, Graph
from rota.formats.condor.node_steps import ILL, NodeSteps, Stages, wait
from rota.formats.condor.nodes import Node
from rota.formats.condor.reading import Reading
from rota.formats.source import Source
from rota.model import graph as graphs
from rota.model.draft import JobDraft, Repeat, Setting, StepDraft
from rota.model.errors import InputError
from rota.model.job import Dependency
from rota.model.states import When

_Built = dict[Node, Stages | Repeat]
_Ends = dict[Node, list[Dependency]]
"""What each node's children wait for."""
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
    stages: _Built = {}
    ends: _Ends = {}
    likeness = Likeness(graph) if len(nodes) >= FEWEST_NODES else None
    for node in nodes:
        stages[node] = built = _build(node, builder, likeness, ends)
        ends[node] = _ends(built)
    steps = [step for built in stages.values() for step in _steps(built)]
    for node, built in stages.items():
        if isinstance(built, Repeat):
            built.own["after"] = [on for one in node.parents for on in ends.get(one, ())]
        else:
            _follow(built, node, stages, ends)
        if node.final or node.judges or node.numbers:
            _explain(node, reading)
        if node.final and _reads_status(node, reading):
            steps += _by_status(node, builder, stages, ends)
    for one in graph.dagman.definitions:
        if not one.used:
            reading.ignore(one.name, one.origin, "no node's submit file uses it")
    settings, tables = graph.dagman.settings, builder.sweeps.tables
    return source.draft(steps, folder=reading.folder, settings=settings, tables=tables)


def _build(
    node: Node, builder: NodeSteps, likeness: Likeness | None, ends: _Ends
) -> Stages | Repeat:
    cluster = builder.next_cluster()
    shape, words = likeness.shape(node, cluster) if likeness else (None, [])
    if likeness and (form := likeness.form(shape)):
        for definition, used in zip(node.before + node.after, form.used, strict=True):
            definition.used |= used
        name = builder.take_name(node.name)
        again = partial(_again, likeness, node, cluster, name, ends)
        return Repeat(name, form.example, form.fill(words), again)
    built = builder.build(node, cluster)
    if likeness and shape:
        likeness.note(shape, node, built.steps[0])
    return built


def _again(likeness: Likeness, node: Node, cluster: str, name: str, ends: _Ends) -> StepDraft:
    step, _ = likeness.again(node, cluster)
    assert step is not None
    wait(step, _on_parents(node, ends))
    return step._replace(name=name)


def _steps(built: Stages | Repeat) -> Sequence[StepDraft | Repeat]:
    return (built,) if isinstance(built, Repeat) else built.steps


def _ends(built: Stages | Repeat) -> list[Dependency]:
    if isinstance(built, Repeat):
        return [Dependency(step=built.name)]
    return [_on(step) for step in built.last]


def _on(step: StepDraft | Repeat, when: When = When.SUCCESS) -> Dependency:
    several = isinstance(step, StepDraft) and "each" in step.settings
    return Dependency(step=step.name, when=when, all=several)


def _on_parents(node: Node, ends: _Ends) -> list[Setting]:
    return [Setting(on, origin) for one, origin in node.parents.items() for on in ends.get(one, ())]


def _follow(built: Stages, node: Node, stages: _Built, ends: _Ends) -> None:
    earlier = _on_parents(node, ends)
    finished = [other for other in node.finishes if other in stages]
    steps = [step for one in finished for step in _steps(stages[one])]
    ended = [Setting(_on(step, When.ALWAYS), node.origin) for step in steps]
    succeeded = [Setting(on, node.origin) for one in finished for on in ends[one]]
    for step in built.first:
        if node.judges and step is built.first[0]:
            wait(step, earlier + succeeded)
        else:
            wait(step, earlier + ended)


def _by_status(node: Node, builder: NodeSteps, stages: _Built, ends: _Ends) -> list[StepDraft]:
    """A FINAL node that asks how the DAG went is there twice, and a step between them picks."""
    parents = dict.fromkeys(node.finishes, node.origin) | node.parents
    gate = Node(f"{node.name}.all-succeeded", node.origin, noop=True, parents=parents)
    passed = builder.build(gate, builder.next_cluster())
    ill = builder.build(node, builder.next_cluster(), ILL, ".after-failure")
    _follow(passed, gate, stages, ends)
    _follow(ill, node, stages, ends)
    for built, when in ((stages[node], When.SUCCESS), (ill, When.FAILURE)):
        for step in built.first if isinstance(built, Stages) else ():
            wait(step, [Setting(_on(last, when), node.origin) for last in passed.last])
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
    place = {node: at for at, node in enumerate(nodes)}
    sources = [place[parent] for node in nodes for parent in node.parents]
    order = graphs.Graph([len(node.parents) for node in nodes], sources, {})
    if cycle := [nodes[at] for at in reversed(order.cycle())]:
        names = [node.name for node in cycle]
        shown = names if len(names) <= 12 else [*names[:6], "...", *names[-3:]]
        raise InputError(
            f"nodes wait for each other in a cycle: {' -> '.join(shown)}.",
            "Remove one of them from a PARENT line.",
            cycle[-1].parents[cycle[-2]],
        )
