"""GNU parallel's argument lists (`:::`) and placeholders (`{}`)."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from rota.formats.shell import Quoting, stretches
from rota.model import text
from rota.model.errors import InputError, Origin
from rota.model.job import Table

SEPARATORS = (":::", ":::+", "::::", "::::+")

_MODIFIERS = {"": "", ".": "stem", "/": "base", "//": "dir", "/.": "basestem"}
_PLACEHOLDER = re.compile(r"(?<!\$)\{([1-9][0-9]{0,3})?(|\.|/|//|/\.)\}")
# What goes before and after a variable, so that it gives its value exactly.
_WRAPPING = {
    Quoting.BARE: ('"', '"'),
    Quoting.DOUBLE: ("", ""),
    Quoting.SINGLE: ("'\"", "\"'"),
    Quoting.ANSI: ("'\"", "\"$'"),
}


def split_arguments(words: Sequence[str], warnings: list[str]) -> tuple[list[str], list[Table]]:
    """The command, and a table for each list after it. Linked lists share one."""
    marks = [at for at, word in enumerate(words) if word in SEPARATORS]
    groups: list[list[list[str]]] = []
    for start, stop in pairwise([*marks, len(words)]):
        origin = Origin(words[start])
        for values in _lists(origin, words[start + 1 : stop]):
            if not origin.file.endswith("+"):
                groups.append([values])
            elif groups:
                groups[-1].append(values)
            else:
                raise InputError("there is no earlier list to link to.", 'Drop the "+".', origin)
    tables, count = [], 0
    for columns in groups:
        shortest = min(map(len, columns))
        if any(len(column) > shortest for column in columns):
            warnings.append(f"linked lists differ in length; only their first {shortest} are used.")
        names = [f"arg{count + at + 1}" for at in range(len(columns))]
        tables.append(Table(names=names, columns=[column[:shortest] for column in columns]))
        count += len(columns)
    return list(words[: marks[0]] if marks else words), tables


def _lists(origin: Origin, words: Sequence[str]) -> list[list[str]]:
    from_files = origin.file.startswith("::::")
    if not words:
        mend = "Name a file, or - for stdin." if from_files else "Give it at least one value."
        raise InputError("nothing follows it.", mend, origin)
    if not from_files:
        return [list(words)]
    from rota.formats.sheets import read_lines

    return [read_lines(path, origin) for path in words]


class Placeholders:
    """Replaces the `{}` family, for arguments with these names. With none, it replaces nothing."""

    def __init__(self, names: Sequence[str], warnings: list[str]) -> None:
        self._names = names
        self._warnings = warnings
        self._used = False

    def argv(self, words: Sequence[str]) -> list[str]:
        """A template for each word. Arguments are appended if there is no placeholder."""
        self._used = False
        argv: list[str] = []
        for word in words:
            whole = _PLACEHOLDER.fullmatch(word)
            slots = self._slots(whole) if whole else []
            argv += map(_slot, slots) if slots else [self.template(word, text.escape)]
        return argv if self._used else [*argv, *(f"${name}" for name in self._names)]

    def template(self, word: str, literal: Callable[[str], str] = str) -> str:
        """`literal` makes a template of the text between placeholders."""
        made, at = "", 0
        for mark in _PLACEHOLDER.finditer(word):
            if slots := self._slots(mark):
                made += literal(word[at : mark.start()]) + " ".join(map(_slot, slots))
                at = mark.end()
        return made + literal(word[at:])

    def script(self, script: str, origin: Origin) -> tuple[str, dict[str, str]]:
        """Shell text that reads variables instead, and templates for those that it adds."""
        made, at = "", 0
        env: dict[str, str] = {}
        for quoting, start, stop in stretches(script):
            for mark in _PLACEHOLDER.finditer(script, start, stop):
                if quoting is Quoting.INERT or not (slots := self._slots(mark)):
                    continue
                if quoting is Quoting.VERBATIM:
                    raise InputError(
                        f"{mark[0]} cannot be replaced in a quoted here-document.",
                        "Take the quotes off its delimiter.",
                        origin,
                    )
                variables = {"_".join(filter(None, slot)): slot for slot in slots}
                env |= {name: _slot(slot) for name, slot in variables.items() if slot.modifier}
                before, after = _WRAPPING[quoting]
                made += script[at : mark.start()]
                made += " ".join(f"{before}${{{name}}}{after}" for name in variables)
                at = mark.end()
        if at or not self._names or re.search(r"\$\{?arg[0-9]", script):
            return made + script[at:], env
        return " ".join([script.rstrip(), *(f'"${name}"' for name in self._names)]), env

    def _slots(self, mark: re.Match[str]) -> list[text.Slot]:
        names = self._names[int(mark[1]) - 1 :][:1] if mark[1] else self._names
        if self._names and not names:
            self._warnings.append(f"{mark[0]} is left as it is, since there are fewer lists.")
        self._used |= bool(names)
        return [text.Slot(name, _MODIFIERS[mark[2]] or None) for name in names]


def _slot(slot: text.Slot) -> str:
    return f"${{{slot.name}:{slot.modifier}}}" if slot.modifier else f"${{{slot.name}}}"
