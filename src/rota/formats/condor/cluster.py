"""All the procs that a submit description queues."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rota.formats.condor import marks
from rota.formats.condor.commands import Commands
from rota.formats.condor.items import Queue
from rota.formats.condor.lines import Line
from rota.formats.condor.macros import Definition, Macros
from rota.formats.condor.proc import Proc, ProcReader
from rota.formats.condor.reading import Reading
from rota.formats.condor.statements import queues
from rota.model.errors import InputError, Origin

MAX_ROWS = 1_000_000
"""Of jobs that differ in more than `$(Process)`."""


class Run(NamedTuple):
    """Procs in a row that differ only where their texts are marked with the process."""

    proc: Proc
    processes: range
    item: Mapping[str, str]


class Submission(NamedTuple):
    """How a description is submitted: by itself, or as a node of a DAG."""

    origin: Origin
    base: str = ""
    """The folder that it is submitted from, as the job's folder sees it."""
    cluster: str = marks.JOB
    node: Mapping[str, str] = {}
    """The macros that DAGMan gives."""
    before: Sequence[Definition] = ()
    after: Sequence[Definition] = ()


def read_runs(lines: Sequence[Line], submission: Submission, reading: Reading) -> list[Run]:
    given = {**reading.calendar, "submit_file": lines[0].origin.file if lines else ""}
    macros = Macros(f"{reading.folder}/{submission.base}".rstrip("/") or "/", given)
    for definition in submission.before:
        macros.define(definition)
    expansion = _Expansion(macros, submission, reading)
    last = None
    for last in queues(lines, macros, reading):
        expansion.add(last)
    if last is None and submission.node:
        expansion.add(Queue(submission.origin))
    elif last is None:
        mend = 'End it with a line that says "queue".'
        origin = lines[-1].origin if lines else submission.origin
        raise InputError("the file has no queue statement.", mend, origin)
    elif not expansion.runs:
        mend = f"Check its count and items. Paths start from {macros.folder}."
        raise InputError("this queues no job.", mend, last.origin)
    of_the_dag = {id(one) for one in (*submission.before, *submission.after)}
    for one in macros.definitions.values():
        if not one.used and id(one) not in of_the_dag:
            reading.ignore(one.name, one.origin, "rota has no use for it, and nothing refers to it")
    return expansion.runs


class _Expansion:
    def __init__(self, macros: Macros, submission: Submission, reading: Reading) -> None:
        self.runs: list[Run] = []
        self._macros = macros
        self._submission = submission
        self._reading = reading
        self._next = self._rows = self._clusters = 0
        self._cluster = submission.cluster
        self._executable: str | None = None
        self._rest()

    def _rest(self) -> None:
        """Between statements, conditions may read these."""
        self._macros.enter(dict(self._submission.node))

    def add(self, queue: Queue) -> None:
        for definition in self._submission.after:
            self._macros.define(definition)
        if not queue.indices or not queue.each:
            self._reading.warn("this queues no job.", queue.origin, str(queue.origin))
            return
        self._note_cluster()
        if len(queue.indices) > 1:
            self._count(queue, len(queue.indices) * queue.each)
        self._macros.lone = len(queue.indices) * queue.each == 1
        start = len(self.runs), self._next
        try:
            self.runs += self._read(queue, one_by_one=self._macros.lone)
        except marks.VariesError:
            self._count(queue, queue.each if len(queue.indices) == 1 else 0)
            del self.runs[start[0] :]
            self._next = start[1]
            self.runs += self._read(queue, one_by_one=True)
        self._rest()

    def _note_cluster(self) -> None:
        """Another executable starts another cluster, which counts its processes from 0."""
        definition = self._macros.definitions.get("executable")
        executable = definition.text if definition else ""
        if self._executable not in (None, executable):
            self._clusters, self._next = self._clusters + 1, 0
            self._cluster = f"{self._submission.cluster}{self._clusters:04}"
        self._executable = executable

    def _count(self, queue: Queue, rows: int) -> None:
        self._rows += rows
        if self._rows > MAX_ROWS:
            raise InputError(
                f"over {MAX_ROWS:,} of these jobs differ in more than $(Process).",
                "Queue fewer, or have the program work out the rest from $(Process).",
                queue.origin,
            )

    def _read(self, queue: Queue, one_by_one: bool) -> Iterator[Run]:
        reader = ProcReader(
            Commands(self._macros, self._reading, queue.origin), self._submission.base
        )
        cluster, keys = self._cluster, [name.lower() for name in queue.names]
        for index in queue.indices:
            values, first = queue.values(index), self._next
            self._next += queue.each
            item = dict(zip(queue.names, values, strict=True))
            live = {
                **self._submission.node,
                **dict.fromkeys(("cluster", "clusterid"), cluster),
                **dict.fromkeys(("row", "itemindex"), str(index)),
            }
            for step in range(queue.each if one_by_one else 1):
                process = str(first + step) if one_by_one else marks.PROCESS
                own = {
                    "process": process,
                    "procid": process,
                    "jobid": f"{cluster}.{process}",
                    "step": str(step) if one_by_one or queue.each == 1 else _step(first),
                }
                self._macros.enter(live | own | dict(zip(keys, values, strict=True)))
                stop = first + step + 1 if one_by_one else self._next
                yield Run(reader.read(), range(first + step, stop), item)


def _step(first: int) -> str:
    """`$(Step)` counts within an item, so is `$(Process)` only in the first."""
    return marks.UNTOLD if first else marks.PROCESS
