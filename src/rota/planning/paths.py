"""Checks on the files that a job reads and writes."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from fnmatch import translate
from functools import cache, cached_property
from glob import escape
from operator import attrgetter

from rota.model import text
from rota.model.draft import Settled
from rota.model.errors import InputError, Origin
from rota.model.job import JobSpec, StepSpec
from rota.model.space import Parameters
from rota.planning.scope import spell

MAX_CHECKED_PATHS = 20_000
"""Of one template. Looking for millions of files would take longer than planning them."""

_MAX_LISTED_OUTPUTS = 100_000
_PATHS = attrgetter("inputs", "outputs", "stdin", "stdout", "stderr", "dir", "venv")


def check_paths(
    job: JobSpec,
    parameters: Parameters,
    settled: Mapping[str, Settled],
    elsewhere: Callable[[], bool],
) -> list[str]:
    """Refuse an input that nothing can provide, and give warnings about the rest."""
    steps = [step for step in job.steps if any(_PATHS(step))]
    if not steps:
        return []
    files = _Files(job, parameters, elsewhere)
    warnings: list[str] = []

    for step in steps:
        for key, at, doubts in files.checks(step):
            try:
                warnings += [f"{_origin(settled, step, key, at)}: {doubt}" for doubt in doubts]
            except InputError as error:
                raise error.at(_origin(settled, step, key, at)) from None
        if step.each:
            warnings += _shared_files(step, parameters, settled[step.name])
    return [*warnings, *_shared_outputs(steps, settled)]


def _origin(settled: Mapping[str, Settled], step: StepSpec, key: str, at: int | None) -> Origin:
    """It is looked up only when there is something to say, since that can be slow."""
    setting = settled[step.name][key]
    return (setting if at is None else setting.value[at]).origin


class _Files:
    def __init__(self, job: JobSpec, parameters: Parameters, elsewhere: Callable[[], bool]) -> None:
        self._job = job
        self._elsewhere = cache(elsewhere)
        self._parameters = parameters
        self._steps = {step.name: step for step in job.steps}
        self._makers: dict[str, list[str]] = defaultdict(list)
        for step in job.steps:
            for template in filter(None, (*step.outputs, step.stdout, step.stderr)):
                self._makers[_canonical(template)].append(step.name)
        self._followers: dict[str, set[str]] = {}
        self._outputs: tuple[set[str], re.Pattern[str]] | None = None
        self._missing = cache(self._first_missing)

    def checks(self, step: StepSpec) -> Iterator[tuple[str, int | None, Iterator[str]]]:
        """Each with the key, and the item of it, that it is about."""
        parents = {on.step for on in step.after} if step.inputs else set()
        for at, template in enumerate(step.inputs):
            if parents.isdisjoint(self._makers.get(template, ())):
                yield "inputs", at, self._check_input(step, template)
        if step.stdin:
            yield "stdin", None, self._check_input(step, step.stdin)
        for at, template in enumerate(step.inputs):
            if "\n" in template or "$" in template:
                yield "inputs", at, self._check_line_breaks(step, template)
        for key, folder in (("dir", step.dir), ("venv", step.venv)):
            if folder:
                yield key, None, self._check_folder(step, key, folder)

    def _check_input(self, step: StepSpec, template: str) -> Iterator[str]:
        if makers := self._makers.get(_canonical(template)):
            if not any(self._follows(step.name, maker) for maker in makers):
                yield (
                    f'step "{step.name}" reads an output of "{makers[0]}", but does not '
                    f'wait for it. Add "after: {makers[0]}".'
                )
            return
        if (missing := self._missing(template)) is None:
            return
        cause = (
            f'step "{step.name}" reads "{missing}", which does not exist and is no step\'s output.'
        )
        if self._follows_unknown_work(step):
            yield cause
        elif re.search(r"[*?]", missing):
            raise InputError(cause, "For a pattern, use a parameter with {glob: PATTERN}.")
        else:
            mend = 'Check the path, or list it in the "outputs" of the step that makes it.'
            raise InputError(cause, mend)

    def _check_folder(self, step: StepSpec, key: str, template: str) -> Iterator[str]:
        """Only a warning, since the machine that runs the task may have it."""
        if not self._follows_unknown_work(step) and (missing := self._missing(template)):
            yield (
                f'the {key} "{missing}" does not exist and is no step\'s output. '
                "A task cannot start without it."
            )

    def _check_line_breaks(self, step: StepSpec, template: str) -> Iterator[str]:
        if "\n" in template or not self._multiline.isdisjoint(text.names(template)):
            cause = "an input's path holds a line break, but $ROTA_INPUTS lists one a line."
            if any("ROTA_INPUTS" in word for word in step.argv):
                raise InputError(cause, "Rename the file.")
            yield cause

    @cached_property
    def _multiline(self) -> set[str]:
        """The parameters that have a line break in a value."""
        return {
            name
            for table in self._job.tables
            for name, column in zip(table.names, table.columns, strict=False)
            if "\n" in "".join(column)
        }

    def _follows_unknown_work(self, step: StepSpec) -> bool:
        """Earlier work that does not say what it makes may well make what is missing."""
        earlier = (self._steps[on.step] for on in step.after)
        return bool(self._job.after) or not all(other.outputs or other.stdout for other in earlier)

    def _follows(self, name: str, maker: str) -> bool:
        """Whether a step is the maker, or waits for it through any chain of steps."""
        known = self._followers.setdefault(maker, {maker})
        seen, pending = {name}, [name]
        for current in pending:
            if current in known:
                known.add(name)
                return True
            new = {on.step for on in self._steps[current].after} - seen
            seen |= new
            pending += new
        return False

    def _first_missing(self, template: str) -> str | None:
        for at, written in enumerate(self._expand(template) if self._count(template) else ()):
            if at == MAX_CHECKED_PATHS:
                break
            if not os.path.exists(os.path.join(self._job.dir, written)) and not self._made(written):
                # An absolute path is the provider's own.
                return None if os.path.isabs(written) and self._elsewhere() else written
        return None

    def _count(self, template: str) -> int:
        """How many paths a template gives; 0 if only a run can tell what they are."""
        names = text.names(template)
        known = all(name in self._parameters for name in names)
        return self._parameters.space(names).size if known else 0

    def _expand(self, template: str) -> Iterator[str]:
        space = self._parameters.space(text.names(template))
        return (text.fill(template, space.params(position)) for position in range(space.size))

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._job.dir, path))

    def _made(self, written: str) -> bool:
        """Whether this is an output, lies in one, or is a folder that holds one."""
        self._outputs = self._outputs or self._list_outputs()
        paths, pattern = self._outputs
        path = self._absolute(written)
        return f"{path}/" in paths or any(p in paths or pattern.match(p) for p in _upwards(path))

    def _list_outputs(self) -> tuple[set[str], re.Pattern[str]]:
        """The outputs, their folders with a final slash, and a pattern for the unlisted rest."""
        paths: set[str] = set()
        globs = []
        for template in self._makers:
            if 0 < self._count(template) <= _MAX_LISTED_OUTPUTS - len(paths):
                paths.update(map(self._absolute, self._expand(template)))
            else:
                parts = [escape(p) if isinstance(p, str) else "*" for p in text.parse(template)]
                globs.append(os.path.normpath(os.path.join(escape(self._job.dir), "".join(parts))))
        folders = {os.path.dirname(path) for path in (*paths, *globs)}
        paths.update(f"{above}/" for folder in folders for above in _upwards(folder))
        return paths, re.compile("|".join(map(translate, globs)) or "(?!)")


def _canonical(template: str) -> str:
    """The same for `./a/$x` and `a/${x}`."""
    spelt = "".join(map(spell, text.parse(template))) if "$" in template else template
    return os.path.normpath(spelt)


def _upwards(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = os.path.dirname(path)


def _shared_files(step: StepSpec, parameters: Parameters, settings: Settled) -> Iterator[str]:
    if (tasks := parameters.of(step).size) == 1:
        return
    written = [("stdout", step.stdout), ("stderr", step.stderr)]
    for key, template in (*written, *(("outputs", path) for path in step.outputs)):
        if not template or template.startswith("/dev/"):
            continue
        names = text.names(template)
        if "ROTA_INDEX" in names or "ROTA_TASK" in names:
            continue
        files = parameters.space([name for name in step.each if name in names]).size
        if files < tasks:
            who, write = ("every task", "writes") if files == 1 else ("several tasks", "write")
            yield (
                f'{settings[key].origin}: {who} of "{step.name}" {write} to the same file. '
                "Put $ROTA_INDEX or each of its parameters in the name."
            )


def _shared_outputs(steps: list[StepSpec], settled: Mapping[str, Settled]) -> Iterator[str]:
    makers: dict[str, str] = {}
    for step in steps:
        for template in step.outputs:
            if template.startswith("/dev/") or (
                "$" in template and "ROTA_TASK" in text.names(template)
            ):
                continue
            if (other := makers.setdefault(_canonical(template), step.name)) != step.name:
                yield (
                    f'{settled[step.name]["outputs"].origin}: "{step.name}" and "{other}" both '
                    f'write "{template}". Give each a file of its own.'
                )
