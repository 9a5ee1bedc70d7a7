"""`rota plan --graph`: the plan as a drawing. Users' text is only ever in quoted labels."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rota.cli.output import harmless
from rota.cli.plan_summary import needs
from rota.client.prepare import Prepared
from rota.model.job import Request
from rota.model.ranges import RangeSet
from rota.model.states import When
from rota.model.units import plural
from rota.planning.preview import Preview

LANGUAGES = ("dot", "mermaid")
MAX_DRAWN_TASKS = 200
MAX_DRAWN_EDGES = 500
"""Mermaid refuses more. A larger job is drawn by step."""


class _Node(NamedTuple):
    lines: list[str]
    done: bool


class _Drawing(NamedTuple):
    nodes: list[_Node]
    edges: list[tuple[int, int, str]]
    """From, to, and a label."""
    frames: list[tuple[list[str], list[int]]]
    """Lines of a label, and the nodes inside."""


def draw(prepared: Prepared, preview: Preview, language: str) -> Iterator[str]:
    count = sum(prepared.parameters.of(step).size for step in prepared.job.steps)
    drawing = _by_task(prepared, preview) if count <= MAX_DRAWN_TASKS else None
    if drawing is None or len(drawing.edges) > MAX_DRAWN_EDGES:
        drawing = _by_step(prepared)
    return _dot(drawing) if language == "dot" else _mermaid(drawing)


def _by_task(prepared: Prepared, preview: Preview) -> _Drawing:
    tasks = list(preview.tasks())
    place = {task.id: at for at, task in enumerate(tasks)}
    when = {(on.step, s.name): _label(on.when) for s in prepared.job.steps for on in s.after}
    nodes = [
        _Node([task.id, *(f"{name}={v}" for name, v in task.params.items())], task.up_to_date)
        for task in tasks
    ]
    edges = [
        (place[other], at, when[tasks[place[other]].step, task.step])
        for at, task in enumerate(tasks)
        for other in task.after
    ]
    frames = []
    for batch in preview.batches():
        request = Request(
            cpus=batch.cpus, mem_mib=batch.mem_mib, gpus=batch.gpus, time_s=batch.time_s
        )
        title = f"{batch.id}: {batch.chain}" if batch.chain else batch.id
        inside = [place[task] for task in batch.tasks]
        frames.append(([f"{title} ({', '.join(needs(request))})"], inside))
    return _Drawing(nodes, edges, frames)


def _by_step(prepared: Prepared) -> _Drawing:
    job = prepared.job
    place = {step.name: at for at, step in enumerate(job.steps)}
    nodes = []
    for step in job.steps:
        size, done = prepared.parameters.of(step).size, len(RangeSet(step.up_to_date))
        count = plural(size, "task") + (f", {done:,} up to date" if done else "")
        nodes.append(_Node([step.name, count, ", ".join(needs(step.request))], done == size))
    edges = [
        (place[on.step], at, _label(on.when))
        for at, step in enumerate(job.steps)
        for on in step.after
    ]
    # Steps that share any batch share a frame.
    sharing: dict[int, set[int]] = {}
    for steps in {frozenset(at for at, _, _ in batch.members) for batch in job.batches}:
        together = set(steps).union(*(sharing.get(at, ()) for at in steps))
        sharing |= dict.fromkeys(together, together)
    firsts = {at: min(together) for at, together in sharing.items()}
    counts = dict.fromkeys(sorted(firsts.values()), 0)
    for batch in job.batches:
        counts[firsts[batch.members[0][0]]] += 1
    frames = [([plural(n, "batch", "batches")], sorted(sharing[at])) for at, n in counts.items()]
    return _Drawing(nodes, edges, frames)


def _label(when: When) -> str:
    return "" if when is When.SUCCESS else when.value


def _dot(drawing: _Drawing) -> Iterator[str]:
    def label(lines: list[str]) -> str:
        plain = (re.sub(r'[\\"]', r"\\\g<0>", _line(line)).replace("&", "&amp;") for line in lines)
        return 'label="{}"'.format("\\n".join(plain))

    yield "digraph plan {"
    yield "  node [shape=box];"
    for at, node in enumerate(drawing.nodes):
        yield f"  n{at} [{label(node.lines)}{', style=dashed' * node.done}];"
    for at, (lines, inside) in enumerate(drawing.frames):
        yield f"  subgraph cluster_{at} {{ {label(lines)}; {' '.join(f'n{n};' for n in inside)} }}"
    for source, target, text in drawing.edges:
        yield f"  n{source} -> n{target}" + (f" [{label([text])}];" if text else ";")
    yield "}"


def _mermaid(drawing: _Drawing) -> Iterator[str]:
    def label(lines: list[str]) -> str:
        coded = (re.sub(r"[^\w ,.:=/()-]", lambda c: f"#{ord(c[0])};", _line(x)) for x in lines)
        return f'["{"<br>".join(coded)}"]'

    yield "flowchart TD"
    for at, node in enumerate(drawing.nodes):
        yield f"  n{at}{label(node.lines)}{':::done' * node.done}"
    for at, (lines, inside) in enumerate(drawing.frames):
        yield f"  subgraph c{at}{label(lines)}"
        yield from (f"    n{n}" for n in inside)
        yield "  end"
    for source, target, text in drawing.edges:
        yield f"  n{source} -->{f'|{text}|' if text else ''} n{target}"
    if any(node.done for node in drawing.nodes):
        yield "  classDef done stroke-dasharray: 4"


def _line(text: str) -> str:
    return harmless(text if len(text) <= 80 else f"{text[:77]}...")
