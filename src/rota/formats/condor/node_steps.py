"""A node as steps.

A node of one job is one task, scripts and all, so that a retry runs the whole of it again. A node
of several jobs has a step for its PRE script, and one for its POST script.
"""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from rota.formats.condor import marks, wrappers
from rota.formats.condor.cluster import Run, Submission, read_runs
from rota.formats.condor.graph import Graph
from rota.formats.condor.nodes import Node, Script
from rota.formats.condor.policy import Tries
from rota.formats.condor.proc import STREAMS, Proc, Shared
from rota.formats.condor.sweep import Names, Sweeps, retry_settings
from rota.model.draft import Export, Layer, Setting, StepDraft
from rota.model.errors import InputError
from rota.model.job import Dependency
from rota.model.limits import MAX_NUMBER
from rota.model.states import When

WELL = {"dag_status": "0", "failed_count": "0"}
ILL = {"dag_status": "2", "failed_count": "1"}
"""What a FINAL node is told after a failure."""

_UNTOLD = re.compile(
    r"\$(NODE_COUNT|(QUEUED|DONE|FUTILE|JOB_ABORT)_COUNT|EXIT_CODES|EXIT_CODE_COUNTS)",
    re.IGNORECASE,
)
_MOST_PARENT_NAMES = 100


class Stages(NamedTuple):
    """A node's steps. Those of `first` have yet to be told what they wait for."""

    steps: list[StepDraft]
    first: Sequence[StepDraft]
    last: Sequence[StepDraft]


def wait(step: StepDraft, on: Sequence[Setting]) -> None:
    if on:
        step.settings.setdefault("after", Setting([], on[0].origin)).value.extend(on)


class NodeSteps:
    def __init__(self, graph: Graph) -> None:
        self.sweeps = Sweeps()
        self._graph = graph
        self._reading = graph.reading
        self._names = Names()
        self._clusters = 0
        self._token = os.urandom(4).hex()

    def next_cluster(self) -> str:
        self._clusters += 1
        return f"{self._clusters:06}"

    def take_name(self, wanted: str) -> str:
        return self._names.take(wanted)

    def build(
        self, node: Node, cluster: str, status: Mapping[str, str] = WELL, suffix: str = ""
    ) -> Stages:
        """`cluster` is from `next_cluster`, and `status` is what the node is told of the DAG."""
        retried = node.number("RETRY") > 0
        # Files are often named by the cluster, which each node and each of its tries has anew.
        cluster = f"{marks.JOB}{cluster}{marks.ATTEMPT * retried}"
        parents = [parent.name for parent in node.parents][:_MOST_PARENT_NAMES]
        macros = {
            **dict.fromkeys(("job", "node_name"), node.name),
            "retry": marks.RETRY if retried else "0",
            "dag_parent_names": ",".join(parents),
            "dagmanjobid": marks.JOB,
            **status,
        }
        runs = [_command(node, ["true"])] if node.noop else self._runs(node, cluster, macros)
        count = sum(len(run.processes) for run in runs)
        told = {
            **{f"${name.upper()}": value for name, value in status.items()},
            **dict.fromkeys(("$JOB", "$NODE"), node.name),
            "$RETRY": macros["retry"],
            "$MAX_RETRIES": str(node.number("RETRY")),
            "$DAGID": marks.JOB,
        }
        after_job = {
            "$JOBID": f"{cluster}.{runs[-1].processes[-1]}",
            "$CLUSTERID": cluster,
            "$JOB_COUNT": str(count),
            "$PRE_SCRIPT_RETURN": "0" if "PRE" in node.scripts else "-1",
            **{word: word for word in (wrappers.RETURN, wrappers.SUCCESS)},
        }
        pre = self._script(node.scripts.get("PRE"), told)
        post = self._script(node.scripts.get("POST"), told | after_job)
        name = re.sub(r"[^\w.+@-]+", "-", node.name + suffix).lstrip(".+@-") or "node"
        if node.judges:
            return self._verdict(node, name, post)
        if count > 1:
            return self._several(node, name, runs, pre, post)
        around = wrappers.node(pre, post, node.number("PRE_SKIP")) if pre or post else []
        steps = self._steps(node, name, [_wrapped(node, runs[0], around)], decides=True)
        return Stages(steps, steps, steps)

    def _runs(self, node: Node, cluster: str, macros: Mapping[str, str]) -> list[Run]:
        reading, lines = self._reading, node.description(self._reading)
        submission = Submission(node.origin, node.base, cluster, macros, node.before, node.after)
        try:
            runs = read_runs(lines, submission, reading)
        except InputError as error:
            mend = f'{error.mend} It is for the node "{node.name}" ({node.origin}).'.lstrip()
            raise InputError(error.cause, mend, error.origin or node.origin) from None
        if held := next((r.proc.shared.whole_job.get("held") for r in runs), None):
            cause = "one node cannot start on hold."
            reading.refuse(cause, 'Remove "hold", and use rota hold on its step.', held.origin)
        return runs

    def _script(self, script: Script | None, told: Mapping[str, str]) -> list[str]:
        if script is None:
            return []
        program, *arguments = script.words
        for word in filter(_UNTOLD.fullmatch, arguments):
            cause = f"{word} is not something that rota can tell a script."
            self._reading.refuse(cause, "Use $RETURN, or rota tasks --json.", script.origin)
        words = [f"{name}={value}" for name, value in self._graph.dagman.environment.items()]
        if script.defer or script.stdout or script.stderr or "=" in program:
            words += wrappers.script(script.defer, script.stdout, script.stderr)
        words.append(program if program.startswith(("/", "./")) else f"./{program}")
        return ["/usr/bin/env", *words, *(told.get(word.upper(), word) for word in arguments)]

    def _several(
        self, node: Node, name: str, runs: list[Run], pre: list[str], post: list[str]
    ) -> Stages:
        for key in ("PRE_SKIP",) * bool(pre) + ("RETRY",) * bool(pre or post):
            if node.number(key):
                cause = (
                    f'{key} cannot be honoured for "{node.name}", with scripts and several jobs.'
                )
                self._reading.refuse(cause, "Give each job a node.", node.numbers[key].origin)
        if node.number("RETRY"):
            message = "of a node's several jobs, only those that fail are retried."
            self._reading.warn(message, node.numbers["RETRY"].origin)
        around = wrappers.recording(self._record) if post else []
        jobs = self._steps(node, name, [_wrapped(node, run, around) for run in runs], not post)
        stages = [jobs]
        if pre:
            stages.insert(0, self._steps(node, f"{name}.pre", [_command(node, pre)], True))
        if post:
            run = _command(node, post, wrappers.recorded(self._record))
            stages.append(self._steps(node, f"{name}.post", [run], True))
        for earlier, later in pairwise(stages):
            for step in later:
                wait(step, [Setting(Dependency(step=s.name, all=True), s.origin) for s in earlier])
        return Stages([step for stage in stages for step in stage], stages[0], stages[-1])

    def _verdict(self, node: Node, name: str, post: list[str]) -> Stages:
        """The first step is to follow the sub-DAG's success. If it cannot, the second notes so."""
        runs = {
            "all-succeeded": _command(node, ["rm", "-f", self._record]),
            "after-failure": _command(node, ["false"], wrappers.recording(self._record)),
            "post": _command(node, post, wrappers.recorded(self._record)),
        }
        steps = [self._steps(node, f"{name}.{part}", [runs[part]], False)[0] for part in runs]
        well, ill, script = steps
        for step, on, when in (
            (ill, well, When.FAILURE),
            (script, well, When.ALWAYS),
            (script, ill, When.ALWAYS),
        ):
            wait(step, [Setting(Dependency(step=on.name, when=when), node.origin)])
        return Stages(steps, steps, [script])

    @property
    def _record(self) -> str:
        """The file that tells the POST script of the node being built about a failure."""
        return f".rota/returns/{marks.JOB}.{self._clusters}.{self._token}"

    def _steps(self, node: Node, name: str, runs: list[Run], decides: bool) -> list[StepDraft]:
        """`decides` is whether their exit code can be the node's."""
        steps = []
        for layer, shared in self.sweeps.layers(runs):
            tries = shared.tries
            if node.number("RETRY"):
                unless = node.number("UNLESS-EXIT")
                tries = Tries(node.number("RETRY"), (unless,) * (0 < unless < 256))
            layer.update(retry_settings(tries.retries, tries.final_codes, node.origin))
            if stated := node.numbers.get("PRIORITY"):
                priority = max(-MAX_NUMBER, min(stated.value, MAX_NUMBER))
                layer["priority"] = Setting(priority, stated.origin)
            if limit := self._graph.limits.get(node.category):
                layer["category"] = Setting((node.category, limit), node.origin)
            if decides and (stated := node.numbers.get("ABORT-DAG-ON")):
                layer["abort_on"] = Setting(*stated)
            steps.append(StepDraft(self._names.take(name), node.origin, layer))
        return steps


def _command(node: Node, argv: list[str], wrapper: Sequence[str] = ()) -> Run:
    """One that no submit file describes."""
    words = {"run": argv, "wrapper": [*wrapper], "dir": [node.base] * bool(node.base)}
    if argv == ["true"] and not node.scripts:
        del words["dir"]  # It need not exist.
    texts: Layer = {key: Setting(value, node.origin) for key, value in words.items() if value}
    settings = {"export": Setting(Export(everything=False), node.origin)}
    return Run(Proc(Shared(settings, Tries(), {}, {}, {}), texts), range(1), {})


def _wrapped(node: Node, run: Run, around: list[str]) -> Run:
    """Within scripts or a node's RETRY, a job has its own retries and files inside one attempt."""
    shared, texts = run.proc
    repeats = shared.tries.retries and (around or node.number("RETRY"))
    if not around and not repeats:
        return run
    texts = dict(texts)
    words = [*around]
    if repeats:
        words += wrappers.repeating(shared.tries.retries, shared.tries.final_codes)
    start, *streams = (texts.pop(k).value[0] if k in texts else "" for k in ("dir", *STREAMS))
    if start != node.base or any(streams):
        files = [path and _seen_from(start, path) for path in streams]
        words += wrappers.entering(_seen_from(node.base, start), *files)
    if around:  # A script may excuse the job from making them.
        texts.pop("outputs", None)
    if node.base:
        texts["dir"] = Setting([node.base], node.origin)
    inner = texts["wrapper"].value if "wrapper" in texts else ()
    texts["wrapper"] = Setting([*words, *inner], node.origin)
    return run._replace(proc=Proc(shared._replace(tries=Tries()), texts))


def _seen_from(folder: str, path: str) -> str:
    """Each path of a proc is absolute, or starts with the folder that it was given from."""
    if path == folder:
        return "."
    return path.removeprefix(f"{folder}/") if folder else path
