"""Reading the job's folder, so that the planner can tell what is up to date."""

import os
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property

from rota.client.freshness_notes import Note, load_notes, write_notes
from rota.model.command import Recipe
from rota.model.draft import Settled
from rota.model.job import JobSpec
from rota.model.ranges import RangeSet
from rota.model.space import Parameters
from rota.planning.freshness import decide
from rota.planning.freshness_survey import ADOPTED, Stamp
from rota.runner import fingerprints, stamps


def mark_up_to_date(
    job: JobSpec, parameters: Parameters, force: Collection[str], settings: Mapping[str, Settled]
) -> JobSpec:
    """The job with what each step skips, and why the rest runs. `force` names steps."""
    if not any(step.outputs for step in job.steps):
        return job
    exports = {step: layer["export"].value for step, layer in settings.items() if "export" in layer}
    named = {step: [*export.names, *dict(export.values)] for step, export in exports.items()}
    return decide(job, parameters, _Folder(job.dir), frozenset(force), named)


def adopt(job: JobSpec) -> None:
    """Note how the tasks that are skipped on times alone would be run, so that a change shows."""
    parameters, notes, batch = Parameters(job.tables), list[Note](), os.urandom(8).hex()
    for step in job.steps:
        if spans := step.skip_grounds.get("times"):
            recipe, space = Recipe(job, parameters, step), parameters.of(step)
            for position in RangeSet(spans):
                values = space.params(position) | {"ROTA_INDEX": str(space.index(position))}
                outputs = recipe.outputs(values)
                note = Note(
                    v=fingerprints.VERSION,
                    attempt=f"{batch}.{len(notes)}",
                    keys=outputs,
                    event=ADOPTED,
                    time=0,  # Whatever an attempt has noted comes later, and so prevails.
                    digest=".".join(recipe.digest(position, values)),
                    inputs=dict.fromkeys(recipe.inputs(position, values, outputs)),
                )
                notes.append(note)
    folder = os.path.join(job.dir, fingerprints.FOLDER)
    with suppress(OSError):
        fingerprints.create(folder)
        write_notes(folder, notes, replacing=[])


class _Folder:
    """`planning`'s evidence. Each file is looked at once, so all tasks see it alike."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._found: dict[str, os.stat_result | None] = {}
        self._trees: dict[tuple[object, ...], int] = {}
        notes, self._gap = load_notes(os.path.join(folder, fingerprints.FOLDER))
        self._latest = notes.latest
        self._unended: set[str] = set()
        for note in notes.unended():
            self._unended.update(note.keys)
            for key in note.keys:
                if key not in self._latest or self._latest[key].time <= note.time:
                    self._latest[key] = note
        self._spoilt: dict[str, int] = {}
        """Outputs whose last attempt went wrong, with when. They may now be listed otherwise."""
        for key, note in self._latest.items():
            # A folder that is listed beside a file in it is shared with other tasks.
            if note.event in ("started", "failed") and not _within(key, note.keys):
                self._spoilt[key] = note.time
        self._above_spoilt = {parent for key in self._spoilt for parent in stamps.parents(key)}
        self._is_writable = _is_writable(folder)

    def fingerprint(self, key: str) -> Note | None:
        return self._latest.get(key)

    def was_read(self, path: str) -> bool:
        return path in self._inputs

    def doubt(self, output: str) -> str | None:
        if output in self._unended:
            reason = "another attempt at its outputs has not finished"
        elif self._spoilt and self._overlaps_spoilt(output):
            reason = "an attempt that failed or has not finished wrote where its outputs are"
        elif self._gap:
            reason = self._gap
        elif not self._is_writable and os.access(os.path.join(self._folder, output), os.W_OK):
            reason = f"{fingerprints.FOLDER} cannot be written, so a failure would leave no trace"
        else:
            return None
        stamp = note.outputs.get(output) if (note := self._latest.get(output)) else None
        untouched = not self.exists(output) or (stamp and self.matches(output, stamp, ()))
        return None if untouched else reason

    def edited(self, output: str) -> int:
        found, note = self._stat(output), self._latest.get(output)
        if found is None or not stat.S_ISREG(found.st_mode):
            return 0  # Later steps often add to a folder.
        if note is None or note.event == ADOPTED:
            return found.st_mtime_ns
        stamp = note.outputs.get(output)
        return found.st_ctime_ns if stamp and not self.matches(output, stamp, ()) else 0

    def is_empty(self, path: str) -> bool:
        found = self._stat(path)
        return bool(found and stat.S_ISDIR(found.st_mode)) and stamps.is_empty(self._folder, path)

    def exists(self, path: str) -> bool:
        return self._stat(path) is not None

    def time(self, path: str, but: Collection[str] = ()) -> int | None:
        found = self._stat(path)
        if found is None or stat.S_ISREG(found.st_mode):
            return found and found.st_mtime_ns
        if not stat.S_ISDIR(found.st_mode):
            return 0
        if (key := (path, *_within(path, but))) not in self._trees:
            self._trees[key] = stamps.newest(self._folder, path, but) or found.st_mtime_ns
        return self._trees[key]

    def matches(self, path: str, stamp: Stamp, but: Collection[str]) -> bool:
        found = self._stat(path)
        if found is None or not stat.S_ISDIR(found.st_mode):
            return found is not None and stamps.matches(stamp, self._folder, path, found)
        if (key := (path, stamp, *_within(path, but))) not in self._trees:
            self._trees[key] = stamps.matches(stamp, self._folder, path, found, but)
        return bool(self._trees[key])

    def is_script(self, path: str) -> bool:
        if (found := self._stat(path)) and stat.S_ISREG(found.st_mode):
            with suppress(OSError), open(os.path.join(self._folder, path), "rb", 0) as file:
                return file.read(2) == b"#!"
        return False

    @cached_property
    def _inputs(self) -> set[str]:
        notes = {note.attempt: note for note in self._latest.values()}
        return {path for note in notes.values() for path in note.inputs}

    def _overlaps_spoilt(self, output: str) -> bool:
        made = note.time if (note := self._latest.get(output)) else 0
        if not made and output in self._above_spoilt:
            return True
        return any(self._spoilt.get(parent, 0) > made for parent in stamps.parents(output))

    def _stat(self, path: str) -> os.stat_result | None:
        if path not in self._found:
            try:
                self._found[path] = os.stat(path if path[0] == "/" else f"{self._folder}/{path}")
            except (OSError, ValueError):
                self._found[path] = None
        return self._found[path]


def _within(folder: str, paths: Collection[str]) -> list[str]:
    return [path for path in paths if folder == "." or path.startswith(f"{folder}/")]


def _is_writable(job_folder: str) -> bool:
    path = os.path.join(job_folder, fingerprints.FOLDER)
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.path.isdir(path) and os.access(path, os.W_OK | os.X_OK)
