"""Which tasks are up to date, and why the others must run: a pure function of the evidence.

A task runs if it has changed, or if one that it waits for runs. One that merely has nothing to
show, since its outputs are gone or it has none, runs if it is a final result or if a task that
runs needs it. Everything else is skipped.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cache, cached_property, partial
from typing import NamedTuple

from msgspec.structs import replace

from rota.model import text
from rota.model.command import digest_of, signature
from rota.model.job import JobSpec, SkipGround, StepSpec
from rota.model.join import Join
from rota.model.ranges import RangeSet, Span
from rota.model.space import Parameters, Space
from rota.model.states import When
from rota.model.validate import step_order
from rota.planning.freshness_awaited import combined, gathered
from rota.planning.freshness_scripts import find_scripts
from rota.planning.freshness_survey import Evidence, Survey, absence

_Clock = Callable[[int], int]
"""From a task's position to a time."""


class _Link(NamedTuple):
    earlier: "_Node"
    later: "_Node"
    when: When
    down: Join
    up: Join


class _Node:
    survey: Survey

    def __init__(self, spec: StepSpec, space: Space) -> None:
        self.spec = spec
        self.space = space
        self.after: list[_Link] = []
        self.before: list[_Link] = []
        self.judged = bool(spec.outputs)
        """Whether it has outputs, or leads to a step that has."""
        self.conditional = False
        """Whether it runs only after a failure."""
        self.lineage: list[str] = []
        """If it has no outputs: a digest of how it is run, and such steps before it."""
        self.reasons: dict[str, RangeSet] = {}
        self.due = RangeSet()
        """The tasks that run if they can."""
        self.absent = RangeSet()
        self.possible = space.everything()
        """All but those that wait for the failure of a task that will not run."""
        self.run_times: dict[int, int] = {}
        self.file_times: dict[int, int] = {}

    @cached_property
    def inputs(self) -> set[str]:
        return set(self.spec.inputs)

    @property
    def runs(self) -> RangeSet:
        return self.due & self.possible

    def require(self, positions: RangeSet, reason: str) -> None:
        """The first reason stands."""
        if new := positions - self.due:
            self.due = self.due | new
            self.reasons[reason] = self.reasons.get(reason, RangeSet()) | new

    def want(self, positions: RangeSet) -> None:
        self.due = self.due | (positions & self.absent)


def decide(
    job: JobSpec,
    parameters: Parameters,
    evidence: Evidence,
    force: Collection[str],
    exported: Mapping[str, Collection[str]],
) -> JobSpec:
    """The job with what each step skips and why. `exported` is each step's named variables."""
    nodes = _graph(job, parameters)
    gone: dict[str, tuple[str, int]] = {}
    # A first run of millions of tasks need not look for each of their files.
    is_first = not any(_may_exist(step.outputs[0], evidence) for step in job.steps if step.outputs)
    for node in nodes.values():
        if node.judged:
            _describe(node, job, parameters, evidence, exported.get(node.spec.name, ()))
        node.survey = Survey(job, parameters, node.spec, evidence, gone)
        _examine(node, job, force, is_first)
    judged = [node for node in nodes.values() if node.judged]
    if any(node.survey.oldest for node in judged):
        _compare_file_times(judged)
    if any(node.survey.began for node in judged):
        _compare_runs(judged)
        _notice_edits(judged)
    _spread(nodes)
    return replace(job, steps=[_marked(nodes[step.name]) for step in job.steps])


def _graph(job: JobSpec, parameters: Parameters) -> dict[str, _Node]:
    """Each step comes after those that it waits for."""
    nodes: dict[str, _Node] = {}
    join = cache(Join)
    for spec in (job.steps[at] for at in step_order(job)):
        node = nodes[spec.name] = _Node(spec, parameters.of(spec))
        for on in spec.after:
            earlier = nodes[on.step]
            down, up = (
                join(earlier.space, node.space, on.all),
                join(node.space, earlier.space, on.all),
            )
            link = _Link(earlier, node, on.when, down, up)
            node.after.append(link)
            earlier.before.append(link)
            if on.when is When.FAILURE or (on.when is When.SUCCESS and earlier.conditional):
                node.conditional = True
    for node in reversed(nodes.values()):
        node.judged = node.judged or any(link.later.judged for link in node.before)
    return nodes


def _describe(
    node: _Node, job: JobSpec, parameters: Parameters, evidence: Evidence, exported: Collection[str]
) -> None:
    """Add to the step what its runners are to note, beyond what the user wrote."""
    spec = node.spec
    captured = {} if spec.environment is None else job.environments[spec.environment]
    recipe = signature(job, spec, {name: captured[name] for name in exported if name in captured})
    links = [link for link in node.after if link.when is not When.FAILURE]
    # What a step without outputs left behind is known only by how it was run.
    lineages = [link.earlier.lineage for link in links]
    if not spec.outputs:
        node.lineage = [digest_of([*recipe[:3], *combined(lineages)])]
    whole = {on.step for on in spec.after if on.all}
    groups = [
        gathered(parameters, spec, link.earlier.spec.name in whole, link.up) for link in links
    ]
    scripts = find_scripts(job, spec, evidence.is_script)
    node.spec = replace(spec, recipe=recipe, awaited=combined(lineages + groups), scripts=scripts)


def _may_exist(template: str, evidence: Evidence) -> bool:
    folder = str(text.parse(template)[0]).rpartition("/")[0]
    return not folder or evidence.exists(folder)


def _examine(node: _Node, job: JobSpec, force: Collection[str], is_first: bool) -> None:
    survey, everything = node.survey, node.space.everything()
    if node.spec.name in force:
        node.require(everything, "it was forced to run")
    elif job.after:
        node.require(everything, "its job waits for another, which may change what it reads")
    elif not node.judged:
        node.absent = everything
    elif obstacle := survey.obstacle():
        node.require(everything, obstacle)
    elif is_first:
        node.require(everything, absence(node.spec))
    else:
        survey.examine()
        for reason, positions in survey.changed.items():
            node.require(_ascending(positions), reason)
        node.absent = _ascending(sorted(p for group in survey.absent.values() for p in group))
    is_intermediate = any(
        link.when is When.SUCCESS and (node.conditional or not link.later.conditional)
        for link in node.before
    )
    if not is_intermediate:
        node.want(everything)


def _compare_runs(nodes: Iterable[_Node]) -> None:
    """Catch up with an earlier job that remade a task, and ended before those that follow it."""
    for node in nodes:
        survey = node.survey
        node.run_times = dict(survey.began)
        unnoted = [position for position in node.absent - node.due if position not in survey.began]
        node.run_times.update({position: survey.file_time(position) for position in unnoted})
        for link in node.after:
            if link.when is When.FAILURE:
                continue
            earlier, name = link.earlier, link.earlier.spec.name
            latest = _latest(link, partial(_time_in, earlier.run_times))
            late = [
                position for position, began in survey.began.items() if latest(position) > began
            ]
            node.require(_ascending(late), f'a task of "{name}" has changed since it ran')
            for position in unnoted:
                node.run_times[position] = max(node.run_times.get(position, 0), latest(position))
            if link.when is When.SUCCESS and earlier.survey.unknown:
                # Whatever ran before cannot have used the work of a task that never did.
                earlier.want(
                    _ascending(earlier.survey.unknown) & link.up.image(_ascending(survey.began))
                )


def _notice_edits(nodes: Iterable[_Node]) -> None:
    """The outputs of the tasks that one waits for count even if it does not list them."""
    for node in nodes:
        edit_time = None
        for link in node.before:
            later = link.later
            if link.when is When.FAILURE or later.inputs.issuperset(node.spec.outputs):
                continue
            edit_time = edit_time or cache(node.survey.edit_time)
            latest = _latest(link, edit_time)
            # Up to its end, the later task may itself have been the one to write.
            late = [
                position for position, end in later.survey.ended.items() if latest(position) > end
            ]
            reason = f'an output of "{node.spec.name}" was edited after it ran'
            later.require(_ascending(late), reason)


def _compare_file_times(nodes: Iterable[_Node]) -> None:
    """For tasks with no fingerprint, the outputs of those that they wait for are inputs too."""
    for node in nodes:
        survey = node.survey
        if any(link.later.judged for link in node.before):
            settled = node.space.everything() - node.due
            node.file_times = {position: survey.file_time(position) for position in settled}
        for link in node.after:
            if link.when is When.FAILURE:
                continue
            latest = _latest(link, partial(_time_in, link.earlier.file_times))
            late = [position for position, time in survey.oldest.items() if latest(position) > time]
            reason = f'the files of "{link.earlier.spec.name}" were newer than its outputs'
            node.require(_ascending(late), reason)
            for position in node.absent - node.due if node.file_times else ():
                node.file_times[position] = max(node.file_times[position], latest(position))


def _time_in(times: dict[int, int], position: int) -> int:
    return times.get(position, 0)


def _latest(link: _Link, clock: _Clock) -> _Clock:
    """For a later task, the latest time among those that it waits for. Each group is read once."""
    if link.up.one_to_one:
        return clock
    known: dict[Hashable, int] = {}

    def latest(position: int) -> int:
        if (key := link.up.key(position)) not in known:
            known[key] = max(map(clock, link.up.image(RangeSet.of(position))))
        return known[key]

    return latest


def _spread(nodes: dict[str, _Node]) -> None:
    """Down the graph and up again, until nothing more has to run."""
    order = list(nodes.values())
    asked = {name: RangeSet() for name in nodes}
    count = -1
    while count != (count := sum(len(node.due) + len(node.runs) for node in order)):
        for node in order:
            _follow(node)
        for node in reversed(order):
            for link in node.after:
                if link.when is When.SUCCESS and link.earlier.absent:
                    link.earlier.want(link.up.image(node.runs))
        if not any(node.spec.outputs and node.absent - node.due for node in order):
            continue
        # A task may also read the outputs of one that it waits for only through others.
        needed: dict[str, list[int]] = defaultdict(list)
        for name, node in nodes.items():
            if node.spec.inputs or node.spec.stdin or node.spec.scripts:
                for position in node.runs - asked[name]:
                    for maker, its_position in node.survey.needs(position):
                        needed[maker].append(its_position)
                asked[name] = node.runs
        for name, positions in needed.items():
            nodes[name].want(RangeSet.each(positions))


def _follow(node: _Node) -> None:
    possible = node.space.everything()
    for link in node.after:
        earlier = link.earlier
        following = link.down.image(earlier.runs)
        if node.due.size < node.space.size:
            node.want(following)
            reason = f'a task of "{earlier.spec.name}", which it waits for, had to run'
            node.require(following, reason)
        if link.when is When.FAILURE:
            possible = possible & following
        elif link.when is When.SUCCESS and earlier.conditional:
            possible -= link.down.image(earlier.space.everything() - earlier.possible)
    node.possible = possible


def _marked(node: _Node) -> StepSpec:
    # What waits in vain for a failure is left to the server, which skips it for that reason.
    skipped = node.possible - node.due
    stale: dict[str, RangeSet] = {}
    if node.judged:
        unexplained = node.due.copy()
        for reason, positions in node.reasons.items():
            stale[reason] = positions
            unexplained -= positions
        for reason, group in node.survey.absent.items():
            if positions := _ascending(group) & unexplained:
                stale[reason] = stale.get(reason, RangeSet()) | positions
    return replace(
        node.spec,
        up_to_date=list(skipped.spans()),
        skip_grounds=_grounds(node, skipped) if skipped else {},
        stale={reason: list(positions.spans()) for reason, positions in stale.items()},
    )


def _grounds(node: _Node, skipped: RangeSet) -> dict[SkipGround, list[Span]]:
    timed, adopted = _ascending(node.survey.oldest), _ascending(sorted(node.survey.adopted))
    grounds: dict[SkipGround, RangeSet] = {
        "unneeded": node.absent,
        "times": timed - adopted,
        "adopted": timed & adopted,
    }
    found = {ground: list((positions & skipped).spans()) for ground, positions in grounds.items()}
    return {ground: spans for ground, spans in found.items() if spans}


def _ascending(positions: Iterable[int]) -> RangeSet:
    spans: list[tuple[int, int]] = []
    start = stop = 0
    for position in positions:
        if position != stop:
            spans.append((start, stop))
            start = position
        stop = position + 1
    return RangeSet([*spans, (start, stop)])
