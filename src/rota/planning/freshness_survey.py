"""Each task held against its own files and its last fingerprint, before the graph has its say."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from rota.model import text
from rota.model.command import ATTEMPT_VARIABLES, Digest, Recipe
from rota.model.job import JobSpec, StepSpec
from rota.model.space import Parameters

Stamp = tuple[int, int, str | None]

_DIGEST_REASONS = (
    "its parameters or env changed",
    "its command changed",
    "its dir, stdin, conda, venv, modules or container changed",
)
ADOPTED = "adopted"
"""The event of a note that a client left, on finding outputs that no attempt is known to have made.

It holds a digest and the names of inputs, with no stamps: their times go on being compared.
"""
_UNFINISHED = "its last attempt failed or has not finished"
_UNKNOWN_AHEAD = ATTEMPT_VARIABLES - {"ROTA_INDEX"}
_MAX_REASONS = 32
"""Of one step. Past it, a gathered input is named by its template."""


class Fingerprint(Protocol):
    """The last that a runner noted about an output. Times are in nanoseconds."""

    event: str
    began: int
    time: int
    digest: str
    inputs: dict[str, Stamp | None]
    scripts: dict[str, Stamp | None]


class Evidence(Protocol):
    """What the client has read in the job's folder. Paths are as `command.relative` gives them."""

    def fingerprint(self, key: str) -> Fingerprint | None: ...

    def was_read(self, path: str) -> bool:
        """Whether any fingerprint lists this among its inputs."""

    def doubt(self, output: str) -> str | None:
        """Why an existing output may be the work of an attempt that left no word of its end."""

    def time(self, path: str, but: Collection[str] = ()) -> int | None:
        """When it last changed, or None if it is missing. `but` is no part of a folder."""

    def edited(self, output: str) -> int:
        """When a file was last touched, if it is no longer as its task left it. Or else 0."""

    def exists(self, path: str) -> bool: ...

    def is_empty(self, path: str) -> bool:
        """Whether it is a folder with no files."""

    def matches(self, path: str, stamp: Stamp, but: Collection[str]) -> bool: ...

    def is_script(self, path: str) -> bool: ...


class Survey:
    """Steps are surveyed in order, and share `gone`: missing outputs, with who makes each."""

    def __init__(
        self,
        job: JobSpec,
        parameters: Parameters,
        step: StepSpec,
        evidence: Evidence,
        gone: dict[str, tuple[str, int]],
    ) -> None:
        self.changed: dict[str, list[int]] = defaultdict(list)
        """Tasks that must run, by reason."""
        self.absent: dict[str, list[int]] = defaultdict(list)
        """Tasks that have nothing to show, and run if their work is wanted."""
        self.unknown: list[int] = []
        """Those of `absent` that there is no trace of."""
        self.began: dict[int, int] = {}
        """For the unchanged tasks that have a fingerprint."""
        self.ended: dict[int, int] = {}
        """For the same."""
        self.oldest: dict[int, int] = {}
        """For those that have outputs but no fingerprint: the time of the oldest."""
        self.adopted: set[int] = set()
        """Those of `oldest` that an earlier submission has noted."""
        self._step = step
        self._space = parameters.of(step)
        self._recipe = Recipe(job, parameters, step)
        self._evidence = evidence
        self._gone = gone
        self._reads_the_list = any("ROTA_INPUTS" in t for t in (*step.argv, *step.env.values()))
        self._own = [
            at
            for at, names in enumerate(map(text.names, step.outputs))
            if "ROTA_INDEX" in names
            or parameters.space([n for n in names if n in parameters]).size == self._space.size
        ]
        """The outputs that are one task's alone. Of the others, it matters only that they exist."""

    def obstacle(self) -> str | None:
        """Why none of the step's tasks can ever be up to date."""
        step = self._step
        for template in (*step.outputs, *self._recipe.input_templates, step.container or ""):
            for name in (
                _UNKNOWN_AHEAD.intersection(text.names(template)) if "$" in template else ()
            ):
                return f'"{text.escape(text.fill(template, {}))}" depends on {name}'
        if step.outputs and not self._own:
            return f'other tasks write "{step.outputs[0]}" too'
        return None

    def examine(self) -> None:
        for position in range(self._space.size):
            self._examine(position)

    def needs(self, position: int) -> Iterator[tuple[str, int]]:
        """The tasks whose missing outputs this one reads."""
        for path in self._sources(position, self._values(position), ()):
            if maker := self._maker(path):
                yield maker

    def file_time(self, position: int) -> int:
        """When its outputs changed; or, if it has none to show, what it reads."""
        values, time = self._values(position), self._evidence.time
        outputs = self._recipe.outputs(values)
        times = [time(outputs[at]) for at in self._own]
        if not times or None in times:
            times = [time(path, outputs) for path in self._sources(position, values, outputs)]
        return max(filter(None, times), default=0)

    def edit_time(self, position: int) -> int:
        """When one of its outputs was changed by something other than the task, or 0."""
        outputs = self._recipe.outputs(self._values(position))
        return max([self._evidence.edited(outputs[at]) for at in self._own], default=0)

    def _values(self, position: int) -> dict[str, str]:
        values = self._space.params(position)
        values["ROTA_INDEX"] = str(self._space.index(position))
        return values

    def _sources(
        self, position: int, values: Mapping[str, str], outputs: Collection[str]
    ) -> dict[str, str]:
        recipe = self._recipe
        return recipe.inputs(position, values, outputs) | recipe.scripts(position, values, outputs)

    def _examine(self, position: int) -> None:
        evidence, values = self._evidence, self._values(position)
        outputs = self._recipe.outputs(values)
        absent = None if outputs else absence(self._step)
        for at, path in enumerate(outputs):
            if not evidence.exists(path) or (at in self._own and self._is_hollow(path)):
                self._gone[path] = (self._step.name, position)
                absent = absent or absence(self._step, at)
        own = [outputs[at] for at in self._own]
        if outputs:
            notes = [evidence.fingerprint(path) for path in own]
        else:
            aliases = self._recipe.aliases(values, self._recipe.digest(position, values))
            notes = [evidence.fingerprint(aliases[0]) or evidence.fingerprint(aliases[1])]
        reason, last, attempt = None, None, None
        for note in notes:
            if note is not None and note is not last:
                reason, last = reason or self._against(note, position, values, outputs), note
                attempt = attempt if note.event == ADOPTED else note
        for path in own:
            reason = reason or evidence.doubt(path)
        if not reason and not absent and (attempt is None or len(notes) > 1):
            reason = self._by_times(position, values, outputs, dict(zip(own, notes, strict=True)))
        if reason:
            self.changed[reason].append(position)
            return
        if attempt is not None:
            self.began[position], self.ended[position] = attempt.began, attempt.time
        if absent:
            self.absent[absent].append(position)
            if attempt is None and not any(map(evidence.was_read, own)):
                self.unknown.append(position)

    def _is_hollow(self, output: str) -> bool:
        """An empty folder is a result only if a task is known to have left it so."""
        note = self._evidence.fingerprint(output)
        return (note is None or note.event == ADOPTED) and self._evidence.is_empty(output)

    def _against(
        self, note: Fingerprint, position: int, values: Mapping[str, str], outputs: list[str]
    ) -> str | None:
        is_stamped = note.event == "succeeded"
        if not is_stamped and note.event != ADOPTED:
            return _UNFINISHED
        digest = self._recipe.digest(position, values)
        is_alike = note.digest == ".".join(digest)
        if not is_alike and (difference := _what_differs(digest, note.digest)):
            return difference
        inputs = self._recipe.inputs(position, values, outputs)
        for path, template in inputs.items():
            if path not in note.inputs:
                return f'"{self._name(path, template)}" is a new input'
            if is_stamped and (change := self._change(path, note.inputs[path], outputs)):
                return f'"{self._name(path, template)}" {change}'
        if len(note.inputs) > len(inputs):
            path = next(path for path in note.inputs if path not in inputs)
            if len(self.changed) < _MAX_REASONS:
                return f'"{text.escape(path)}" is no longer an input'
            return "it has fewer inputs"
        if self._reads_the_list and list(inputs) != list(note.inputs):
            return "its inputs are in another order"
        for path, template in self._recipe.scripts(position, values, outputs).items():
            # One that was not there at the start is the task's own work, or no file at all.
            if (stamp := note.scripts.get(path)) and (change := self._change(path, stamp, outputs)):
                return f'"{template}" {change}'
        return None if is_alike else "the tasks that it waits for are not those that it ran after"

    def _change(self, path: str, stamp: Stamp | None, outputs: list[str]) -> str | None:
        if self._evidence.exists(path):
            return None if stamp and self._evidence.matches(path, stamp, outputs) else "changed"
        return None if stamp is None or self._maker(path) else "did not exist"

    def _by_times(
        self,
        position: int,
        values: Mapping[str, str],
        outputs: list[str],
        notes: Mapping[str, Fingerprint | None],
    ) -> str | None:
        """As make does, for the outputs that no attempt is known to have made."""
        evidence = self._evidence
        unnoted = [path for path, note in notes.items() if note is None or note.event == ADOPTED]
        if not unnoted:
            return None
        if None not in notes.values():
            self.adopted.add(position)
        oldest = self.oldest[position] = min(evidence.time(path) or 0 for path in unnoted)
        inputs = self._recipe.inputs(position, values, outputs)
        for path, template in (inputs | self._recipe.scripts(position, values, outputs)).items():
            time = evidence.time(path, outputs)
            if time is None and path in inputs and not self._maker(path):
                return f'"{self._name(path, template)}" did not exist'
            if time is not None and time > oldest:
                return f'"{self._name(path, template)}" was newer than its outputs'
        return None

    def _maker(self, path: str) -> tuple[str, int] | None:
        """Who makes this missing output, or the folder that it lies in."""
        while path and path not in self._gone:
            path = path.rpartition("/")[0]
        return self._gone.get(path)

    def _name(self, path: str, template: str) -> str:
        is_gathered = not {*self._step.each, "ROTA_INDEX"}.issuperset(text.names(template))
        return text.escape(path) if is_gathered and len(self.changed) < _MAX_REASONS else template


def absence(step: StepSpec, output: int = 0) -> str:
    if not step.outputs:
        return "it has no outputs to show for an earlier run"
    return f'"{step.outputs[output]}" did not exist'


def _what_differs(digest: Digest, noted: str) -> str | None:
    pairs = zip(digest, noted.split("."), _DIGEST_REASONS, strict=False)
    return next((reason for now, then, reason in pairs if now != then), None)
