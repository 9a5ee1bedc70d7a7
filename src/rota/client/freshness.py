"""Reading the job's folder, so that the planner can tell what is up to date."""

import os
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property

import msgspec

from rota.model.job import JobSpec
from rota.model.space import Parameters
from rota.planning.freshness import decide
from rota.planning.freshness_survey import Stamp
from rota.runner import fingerprints, stamps

_MERGE_FROM_FILES = 16
# The margin is for clocks that disagree.
_MERGE_AFTER_S = 3 * fingerprints.ABANDONED_S


def mark_up_to_date(job: JobSpec, parameters: Parameters, force: Collection[str]) -> JobSpec:
    """Fill each step's `scripts`, `up_to_date` and `stale`. `force` names steps to run anyway."""
    if not any(step.outputs for step in job.steps):
        return job
    return decide(job, parameters, _Folder(job.dir), frozenset(force))


class _Version(msgspec.Struct):
    v: int


class _Note(msgspec.Struct, omit_defaults=True, gc=False):
    """One line that `runner.fingerprints` wrote."""

    v: int
    attempt: str
    keys: list[str]
    event: str
    time: int
    began: int = 0
    digest: str = ""
    inputs: dict[str, Stamp | None] = {}
    scripts: dict[str, Stamp | None] = {}
    outputs: dict[str, Stamp | None] = {}


_decoder = msgspec.json.Decoder(_Note)


class _Notes:
    """What stands once the notes of many runners are put together, in any order."""

    def __init__(self) -> None:
        self.latest: dict[str, _Note] = {}
        self._started: dict[str, _Note] = {}
        self._ended: set[str] = set()

    def add(self, notes: Iterable[_Note]) -> None:
        latest = self.latest
        for note in notes:
            if note.event == "started":
                self._started[note.attempt] = note
                continue
            self._ended.add(note.attempt)
            self._started.pop(note.attempt, None)
            for key in note.keys:
                if key not in latest or latest[key].time <= note.time:
                    latest[key] = note

    def unended(self) -> list[_Note]:
        return [note for attempt, note in self._started.items() if attempt not in self._ended]

    def kept(self) -> list[_Note]:
        return [*{note.attempt: note for note in self.latest.values()}.values(), *self.unended()]


def _read(path: str) -> tuple[list[_Note], bool]:
    """A file's notes, and whether they are all of this version. A torn line is passed over."""
    with open(path, "rb") as file:
        data = file.read()
    understood = True
    try:
        notes = _decoder.decode_lines(data)
    except (ValueError, RecursionError):
        notes = []
        for line in data.split(b"\n"):
            try:
                notes.append(_decoder.decode(line))
            except (ValueError, RecursionError):
                with suppress(ValueError, RecursionError):
                    understood &= msgspec.json.decode(line, type=_Version).v == fingerprints.VERSION
    known = [note for note in notes if note.v == fingerprints.VERSION]
    return known, understood and len(known) == len(notes)


def _load(folder: str) -> tuple[_Notes, str | None]:
    """The notes, and why they may not be all that there are."""
    notes, old, old_paths, gap = _Notes(), _Notes(), [], None
    seen: set[str] = set()
    pending = True
    while pending:
        pending = False
        try:
            names = [name for name in os.listdir(folder) if name.endswith(fingerprints.SUFFIX)]
        except (FileNotFoundError, NotADirectoryError):
            break
        except OSError:
            return notes, f"{fingerprints.FOLDER} cannot be read"
        for path in {f"{folder}/{name}" for name in names} - seen:
            seen.add(path)
            try:
                is_old = time.time() - os.stat(path).st_mtime > _MERGE_AFTER_S
                found, understood = _read(path)
            except OSError:
                # If another client has just merged it, its notes are in a new file.
                pending = True
                if os.path.lexists(path):
                    gap = f"some of {fingerprints.FOLDER} cannot be read"
                continue
            notes.add(found)
            if not understood:
                gap = "a newer rota has worked in its folder"
            elif is_old:
                old.add(found)
                old_paths.append(path)
    if len(old_paths) >= _MERGE_FROM_FILES:
        _merge(folder, old.kept(), old_paths)
    return notes, gap


def _merge(folder: str, notes: list[_Note], paths: list[str]) -> None:
    """Two clients may do this at once: a note that is there twice counts once."""
    merged = f"{folder}/{fingerprints.new_name()}"
    try:
        with open(f"{merged}.part", "xb") as file:
            file.write(msgspec.json.Encoder().encode_lines(notes))
            file.flush()
            os.fsync(file.fileno())
        os.rename(f"{merged}.part", merged)
    except OSError:
        paths = [f"{merged}.part"]
    for path in paths:
        with suppress(OSError):
            os.unlink(path)


class _Folder:
    """`planning`'s evidence. Each file is looked at once, so all tasks see it alike."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._found: dict[str, os.stat_result | None] = {}
        self._trees: dict[tuple[object, ...], int] = {}
        notes, self._gap = _load(os.path.join(folder, fingerprints.FOLDER))
        self._latest = notes.latest
        self._unended: set[str] = set()
        for note in notes.unended():
            self._unended.update(note.keys)
            for key in note.keys:
                if key not in self._latest or self._latest[key].time <= note.time:
                    self._latest[key] = note
        self._is_writable = _is_writable(folder)

    def fingerprint(self, key: str) -> _Note | None:
        return self._latest.get(key)

    def was_read(self, path: str) -> bool:
        return path in self._inputs

    def doubt(self, output: str) -> str | None:
        if output in self._unended:
            reason = "another attempt at its outputs has not finished"
        elif self._gap:
            reason = self._gap
        elif not self._is_writable and os.access(os.path.join(self._folder, output), os.W_OK):
            reason = f"{fingerprints.FOLDER} cannot be written, so a failure would leave no trace"
        else:
            return None
        stamp = note.outputs.get(output) if (note := self._latest.get(output)) else None
        untouched = not self.exists(output) or (stamp and self.matches(output, stamp, ()))
        return None if untouched else reason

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
