"""A file's logical lines, and the files that one reading opens."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rota.formats.files import read_text
from rota.model.errors import InputError, Origin

MAX_FILE_MIB = 16
MAX_DEPTH = 20
"""Of files within files."""
MAX_INCLUSIONS = 10_000
"""By files that are themselves included. Only those can multiply."""
MAX_LINES = 5_000_000
"""In all, counting a file as often as it is used."""

_COMMENT = re.compile(r'"(?>(?:\\.|[^"\\])*)"|(?<=\s)(#)')


class Line(NamedTuple):
    text: str
    """Without padding or a line break."""
    origin: Origin
    body: tuple[str, ...] = ()
    """The lines of the value that `name @=tag` opens."""


def split(text: str, file: str) -> list[Line]:
    """Continued lines are joined. Blank lines, and those that are comments, are left out."""
    lines: list[Line] = []
    numbered = enumerate(text.split("\n"), 1)
    for number, written in numbered:
        parts = [written.strip()]
        if not parts[0] or parts[0].startswith("#"):
            continue
        if not parts[0].endswith("\\") and "@=" not in parts[0]:  # As nearly all are.
            lines.append(Line(parts[0], Origin(file, number)))
            continue
        while parts[-1].endswith("\\"):
            parts[-1] = parts[-1][:-1]
            following = (later.strip() for _, later in numbered)
            parts.append(next((part for part in following if not part.startswith("#")), ""))
        line = Line("".join(parts).strip(), Origin(file, number))
        if opened := re.fullmatch(r"(\+?[\w.]+)\s*@=(\w*)(?:\s+#.*)?", line.text):
            body = _body(numbered, f"@{opened[2]}", line.origin)
            line = Line(f"{opened[1]} =", line.origin, body)
        if line.text:
            lines.append(line)
    return lines


def _body(numbered: Iterator[tuple[int, str]], end: str, origin: Origin) -> tuple[str, ...]:
    body: list[str] = []
    for _, written in numbered:
        if uncommented(line := written.strip()) == end:
            return tuple(body)
        if not line.startswith("#"):
            body.append(line)
    raise InputError("this value never ends.", f'End it with a line that says "{end}".', origin)


def uncommented(text: str, keep_words: bool = False) -> str:
    """Without a trailing comment. With `keep_words`, `#1` and `#ff0000` are not comments."""
    for found in _COMMENT.finditer(text) if "#" in text else ():
        if found[1] and not (keep_words and re.match(r"[^\s#]", text[found.end() :][:1])):
            return text[: found.start()].rstrip()
    return text


def block(lines: Iterator[Line], closer: str, opened_at: Origin) -> tuple[list[Line], str]:
    """Take the lines of a list or a description. Gives what follows the `closer` too."""
    taken: list[Line] = []
    for line in lines:
        if line.text.startswith(closer):
            return taken, uncommented(line.text)[len(closer) :].strip()
        taken.append(line)
    mend = f'Add a line that holds only "{closer}".'
    raise InputError("what this line opens is never closed.", mend, opened_at)


class Files:
    """Reads each file once, and refuses those that include themselves or never end."""

    def __init__(self, first: str) -> None:
        self._known: dict[str, tuple[str, list[Line]]] = {}
        self._open = [os.path.realpath(first)]
        self._inclusions = self._lines = 0

    def lines(self, path: str, named_at: Origin) -> Sequence[Line]:
        if path not in self._known:
            label = label_of(path)
            lines = split(read_text(label, MAX_FILE_MIB, named_at), label)
            self._known[path] = os.path.realpath(path), lines
        lines = self._known[path][1]
        self._lines += len(lines)
        if self._lines > MAX_LINES:
            cause = f"with all that it names, the file has over {MAX_LINES:,} lines."
            raise InputError(cause, "Split it into several jobs.", named_at)
        return lines

    @contextmanager
    def included(self, path: str, named_at: Origin) -> Iterator[Sequence[Line]]:
        lines = self.lines(path, named_at)
        real = self._known[path][0]
        self._inclusions += len(self._open) > 1
        if real in self._open:
            loop = " -> ".join(map(os.path.basename, [*self._open[self._open.index(real) :], real]))
            cause = f"files include each other in a loop: {loop}."
            raise InputError(cause, "Remove one of them.", named_at)
        if len(self._open) > MAX_DEPTH or self._inclusions > MAX_INCLUSIONS:
            cause = f"files are included over {MAX_DEPTH} deep, or {MAX_INCLUSIONS:,} times."
            raise InputError(cause, "Include fewer.", named_at)
        self._open.append(real)
        try:
            yield lines
        finally:
            self._open.pop()


def label_of(path: str) -> str:
    """As short as it can be, from the current folder."""
    short = os.path.normpath(path).removeprefix(os.getcwd().rstrip("/") + "/")
    return path if "/../" in path or short == "-" else short
