"""The blocks of a job description file.

Arrebol's dialect is read too: it leaves out `init`, `remote` and `final`, and tells by the line.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from rota.formats import nodes
from rota.formats.files import lookalike
from rota.formats.nodes import Node
from rota.formats.shell import uncommented
from rota.formats.source import Source
from rota.model.errors import InputError, Origin, suggest

_KEYS = ("job", "label", "requirements", "task", "init", "remote", "final", "check")
_KEY = re.compile(r"([A-Za-z]+)[ \t]*:[ \t]*")
_SECTIONS = {"put": "init", "store": "init", "get": "final"}
_NAME = r'(?:"[^"]*"|[^\s"]+)'
_STATEMENT = re.compile(
    rf"(?:(?P<verb>put|store|get)\s+(?P<source>{_NAME})\s+(?P<target>{_NAME})"
    r"|if\b(?P<test>.*?)(?:\bthen|$)|(?P<word>then|else|endif|none))(?:\s+|$)",
    re.IGNORECASE,
)
_COMMENT = re.compile(r'("[^"]*")|(?<!\S)#.*')


class Transfer(NamedTuple):
    verb: str
    source: str
    target: str
    origin: Origin
    test: Node | None = None
    wanted: bool = True
    """What the test must give."""


@dataclass
class Block:
    origin: Origin
    commands: dict[str, Node] = field(default_factory=dict)
    """`remote` and `check`, or the job's `label` and `requirements`."""
    transfers: dict[str, list[Transfer]] = field(default_factory=dict)
    """`init` and `final`. One that says `none` is here, and empty."""


def read_blocks(source: Source) -> list[Block]:
    """The job's, and then each task's."""
    reader = _Reader()
    for number, line in enumerate(source.text.split("\n"), 1):
        try:
            reader.read(line.strip(), source.at(number))
        except InputError as error:
            raise InputError(error.cause, lookalike(line, 1) or error.mend, error.origin) from None
    reader.close_section()
    if len(reader.blocks) < 2:
        raise InputError("the job has no tasks.", 'Start each with "task :".', source.at())
    return reader.blocks


class _Reader:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._section: str | None = None
        self._test: Node | None = None
        self._wanted = True

    def read(self, line: str, origin: Origin) -> None:
        while (key := _KEY.match(line)) and self._section_is_new(key[1], line, origin):
            line = line[key.end() :]
            if self._section not in (None, "init", "final"):
                break
        if not line or line.startswith("#"):
            return
        if not self.blocks:
            raise Node(line, origin).unlike('"job :"', "Start the file with it.")
        verb = line.split()[0].lower()
        if self._section in ("init", "final"):
            self._statements(self._section, _uncommented(line), origin)
        elif self._section in ("label", "requirements"):
            self._add(self._section, " ", _uncommented(line), origin)
        elif self._section is None and verb in _SECTIONS:
            self._statements(_SECTIONS[verb], _uncommented(line), origin)
        else:
            self._add(self._section or "remote", "\n", uncommented(line), origin)

    def close_section(self) -> None:
        if self._test:
            raise self._test.error('this "if" is never ended.', 'Add "endif".')

    def _section_is_new(self, written: str, line: str, origin: Origin) -> bool:
        if (key := written.lower()) not in _KEYS:
            if re.match(r"\w+\s*:(\s|$)", line):
                mend = suggest(key, _KEYS, f"The keys are {', '.join(_KEYS)}.")
                raise InputError(f'"{written}" is not a key of a job description.', mend, origin)
            return False
        self.close_section()
        if (key == "job") == bool(self.blocks):
            raise InputError('a file has one "job :", at its start.', "Put one there.", origin)
        self._section = None if key in ("job", "task") else key
        if self._section is None:
            self.blocks.append(Block(origin))
        elif key in ("label", "requirements") and len(self.blocks) > 1:
            raise InputError(f'a task has no "{key}".', 'Put it under "job :".', origin)
        elif key in self.blocks[-1].commands:
            raise InputError(f'"{key}" is given twice.', 'Start each task with "task :".', origin)
        return True

    def _add(self, key: str, glue: str, line: str, origin: Origin) -> None:
        commands = self.blocks[-1].commands
        earlier = commands.get(key)
        joined = earlier and earlier._replace(value=f"{earlier.value}{glue}{line}")
        commands[key] = joined or Node(line, origin)

    def _statements(self, section: str, line: str, origin: Origin) -> None:
        transfers = self.blocks[-1].transfers.setdefault(section, [])
        verbs = [verb for verb, own in _SECTIONS.items() if own == section]
        at = 0
        while at < len(line):
            found = _STATEMENT.match(line, at)
            if not found or (found["verb"] and found["verb"].lower() not in verbs):
                mend = f"Write it like {verbs[0]} FROM TO, with a name that has spaces in quotes."
                raise Node(line[at:], origin).unlike(f"{' or '.join(verbs)} and two files", mend)
            at, word = found.end(), (found["word"] or "").lower()
            if found["verb"]:
                files = (found[end].strip('"') for end in ("source", "target"))
                source, target = (nodes.word(Node(name, origin)) for name in files)
                verb = found["verb"].lower()
                transfers.append(Transfer(verb, source, target, origin, self._test, self._wanted))
            elif found["test"] is not None:
                self.close_section()
                self._test, self._wanted = Node(found["test"], origin), True
            elif word != "none" and not self._test:
                raise InputError(f'this "{word}" has no "if".', "Add one, or remove it.", origin)
            elif word == "else":
                self._wanted = False
            elif word == "endif":
                self._test = None


def _uncommented(line: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", line).rstrip()
