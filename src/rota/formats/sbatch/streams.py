"""The files of `--input`, `--output` and `--error`, whose names have patterns such as `%j`."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from rota.formats import nodes
from rota.formats.nodes import Node
from rota.formats.sbatch.directives import Directives
from rota.formats.slurm import user_name
from rota.model import text
from rota.model.draft import Layer, Setting
from rota.model.errors import Origin

_PATTERN = re.compile(r"%([0-9]{0,9})([AabJjNnstux%])")
_NO_INDEX = "4294967294"
_WIDEST = 10


class Identity(NamedTuple):
    """What Slurm would call the job."""

    name: str
    many: bool

    @property
    def job_id(self) -> str:
        """A template. Each task of an array has an id of its own, and scripts do sums with it."""
        return "${ROTA_JOB}0000${ROTA_INDEX}" if self.many else "${ROTA_JOB}"


class _Part(NamedTuple):
    template: str | None
    """None if only the node can tell."""
    shell: str


class Streams:
    """The runner opens the files, unless it cannot name them or they are to be added to."""

    def __init__(self, given: Directives, identity: Identity, folder: str, origin: Origin) -> None:
        """`folder` is where relative names start, from the job's own."""
        self.settings: Layer = {}
        self.shell: list[str] = []
        self._identity = identity
        mode = given.get("open-mode")
        appends = (
            bool(mode) and nodes.choice(given["open-mode"], ("append", "truncate")) == "append"
        )
        usual = Node("slurm-%A_%a.out" if identity.many else "slurm-%j.out", origin)
        output = given.get("output", usual)
        if output is usual:  # Nobody chose a file, so `rota run` shows what goes there.
            self.settings["stdout_shown"] = Setting(True, origin)
        files = {
            "stdin": given.get("input"),
            "stdout": output,
            "stderr": given.get("error", output),
        }
        for number, (key, node) in enumerate(files.items()):
            if node is None:
                continue
            parts = list(self._parts(node))
            templates = [part.template for part in parts if part.template is not None]
            if len(templates) == len(parts) and not (appends and number):
                path = os.path.join(text.escape(folder), "".join(templates))
                self.settings[key] = Setting(path, node.origin)
                continue
            self.shell.append(f"file={''.join(part.shell for part in parts)}")
            if not number:
                self.shell.append('exec <"$file"')
                continue
            self.shell.append('mkdir -p -- "$(dirname -- "$file")"')
            self.shell += [': >"$file"'] * (not appends) + [f'exec {number}>>"$file"']

    def _parts(self, node: Node) -> Iterator[_Part]:
        written = nodes.word(node)
        if written.lower() == "none":
            written = os.devnull
        if "\\" in written:  # It turns the patterns off.
            yield _literal(re.sub(r"\\(.?)", r"\1", written))
            return
        pieces = _PATTERN.split(written)
        yield _literal(pieces[0])
        for width, letter, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            yield self._mark(letter, min(int(width or 0), _WIDEST))
            yield _literal(after)

    def _mark(self, letter: str, width: int) -> _Part:
        name, many = self._identity
        words = {"x": name, "u": user_name(), "s": "batch", "%": "%"}
        if letter in words:
            return _literal(words[letter])
        if letter == "N":
            return _Part(None, '"$(uname -n | cut -d. -f1)"')
        if letter in "nt" or (letter == "a" and not many):
            return _literal((_NO_INDEX if letter == "a" else "0").zfill(width))
        numbers = {"A": "${ROTA_JOB}", "a": "${ROTA_INDEX}", "b": "$((ROTA_INDEX % 10))"}
        number = numbers.get(letter, self._identity.job_id)
        if width > 1 or letter == "b":
            return _Part(None, f'"$(printf %0{width or 1}d {number})"')
        return _Part(number, f'"{number}"')


def _literal(word: str) -> _Part:
    return _Part(text.escape(word), shlex.quote(word) if word else "")
