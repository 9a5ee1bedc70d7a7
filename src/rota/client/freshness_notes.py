"""Reading the notes that runners leave in a job's folder, and merging old ones."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from rota.planning.freshness_survey import Stamp
from rota.runner import fingerprints

_MERGE_FROM_FILES = 16
# The margin is for clocks that disagree.
_MERGE_AFTER_S = 3 * fingerprints.ABANDONED_S


class _Version(msgspec.Struct):
    v: int


class Note(msgspec.Struct, omit_defaults=True, gc=False):
    """One line that `runner.fingerprints` wrote, or a client that adopted outputs."""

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


_decoder = msgspec.json.Decoder(Note)


class Notes:
    """What stands once the notes of many runners are put together, in any order."""

    def __init__(self) -> None:
        self.latest: dict[str, Note] = {}
        self._started: dict[str, Note] = {}
        self._ended: set[str] = set()

    def add(self, notes: Iterable[Note]) -> None:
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

    def unended(self) -> list[Note]:
        """But for those whose every output has since been made afresh."""
        return [
            note
            for attempt, note in self._started.items()
            if attempt not in self._ended
            and not all(
                key in self.latest and self.latest[key].began > note.time for key in note.keys
            )
        ]

    def kept(self) -> list[Note]:
        return [*{note.attempt: note for note in self.latest.values()}.values(), *self.unended()]


def _read(path: str) -> tuple[list[Note], bool]:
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


def load_notes(folder: str) -> tuple[Notes, str | None]:
    """The notes, and why they may not be all that there are."""
    notes, old, old_paths, gap = Notes(), Notes(), [], None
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
        write_notes(folder, old.kept(), replacing=old_paths)
    return notes, gap


def write_notes(folder: str, notes: list[Note], replacing: list[str]) -> None:
    """Two clients may do this at once: a note that is there twice counts once."""
    merged = f"{folder}/{fingerprints.new_name()}"
    try:
        with open(f"{merged}.part", "xb") as file:
            file.write(msgspec.json.Encoder().encode_lines(notes))
            file.flush()
            os.fsync(file.fileno())
        os.rename(f"{merged}.part", merged)
    except OSError:
        replacing = [f"{merged}.part"]
    for path in replacing:
        with suppress(OSError):
            os.unlink(path)
