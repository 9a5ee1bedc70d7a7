"""GNU parallel's argument lists (`:::`) and placeholders (`{}`)."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from rota.formats.shell import Quoting, cannot_take_arguments, stretches
from rota.model import text
from rota.model.errors import InputError, Origin
from rota.model.job import Table

SEPARATORS = (":::", ":::+", "::::", "::::+")
MAX_PLACEHOLDERS = 1000
"""In shell text, where each is judged by all that comes before it."""

_COMMAND_LINE = Origin("command line")
_MODIFIERS = {"": "", ".": "stem", "/": "base", "//": "dir", "/.": "basestem"}
_PLACEHOLDER = re.compile(r"(?<!\$)\{([1-9][0-9]{0,3})?(|\.|/|//|/\.)\}")
_COUNTER = re.compile(r"(?<![$\\])\{[#%]\}")
_FILE_PATTERN = re.compile(r"\*\.[\w.]+\Z|\A[\w./-]*/[\w.-]*\*[\w./*-]*\Z")
_INTEGER = re.compile(r"[-+]?[0-9]+")
# Besides `(( ))`, bash evaluates comparisons of numbers in `[[ ]]`, `$[ ]`, offsets and `let`.
_COMPARES = r"-(?:eq|ne|[lg][te])"
_IN_TEST = re.compile(r"\[\[\s(?:(?!\]\]).)*\Z", re.DOTALL)
_COMPARED = re.compile(rf"[^\s]*\s+{_COMPARES}\s")
_COMPARED_WITH = re.compile(rf"\s{_COMPARES}\s+\S*\Z")
_EVALUATED = re.compile(r"(?:\$\[[^]]*|\$\{\w+:(?![-+=?])[^}]*|(?:^|[;&|(\n])\s*let\s[^;&|\n]*)\Z")
_SHELL = r"\b(?:ba|da|k|z)?sh\s+(?:-\S+\s+)*-\w*c"
_IN_INNER_SHELL = re.compile(rf"""(?:{_SHELL}|\beval)\s+(?:'[^']*|"[^"]*|[^\s'"]*)\Z""")
_INNER_SHELL_WARNING = (
    "a second shell will read {} as code, so a value with spaces, quotes or $ will misbehave. "
    "Pass it as an argument: sh -c 'echo \"$1\"' sh {}"
)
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
        separator = words[start]
        for values in _lists(separator, words[start + 1 : stop], warnings):
            if not separator.endswith("+"):
                groups.append([values])
            elif groups:
                groups[-1].append(values)
            else:
                cause = f'there is no earlier list for "{separator}" to link to.'
                raise InputError(cause, 'Drop the "+".', _COMMAND_LINE)
    tables, count = [], 0
    for columns in groups:
        shortest = min(map(len, columns))
        if any(len(column) > shortest for column in columns):
            warnings.append(f"linked lists differ in length; only their first {shortest} are used.")
        names = [f"arg{count + at + 1}" for at in range(len(columns))]
        tables.append(Table(names=names, columns=[column[:shortest] for column in columns]))
        count += len(columns)
    return list(words[: marks[0]] if marks else words), tables


def _lists(separator: str, words: Sequence[str], warnings: list[str]) -> list[list[str]]:
    from_files = separator.startswith("::::")
    if not words:
        mend = "Name a file, or - for stdin." if from_files else "Give it at least one value."
        raise InputError(f'nothing follows "{separator}".', mend, _COMMAND_LINE)
    if not from_files:
        patterns = (word for word in words if "*" in word and _FILE_PATTERN.search(word))
        if pattern := next((word for word in patterns if not os.path.lexists(word)), None):
            warnings.append(
                f'"{pattern}" is passed as it is: it was in quotes, or it matches no file.'
            )
        return [list(words)]
    from rota.formats.sheets import read_lines

    return [read_lines(path, _COMMAND_LINE) for path in words]


class Placeholders:
    """Replaces the `{}` family, for these arguments. With none, it replaces nothing."""

    def __init__(self, values: Mapping[str, Sequence[str]], warnings: list[str]) -> None:
        self._names = list(values)
        self._values = values
        self._warnings = warnings
        self._used = False

    def argv(self, words: Sequence[str]) -> list[str]:
        """A template for each word. Arguments are appended if there is no placeholder."""
        self._used = False
        argv: list[str] = []
        for at, word in enumerate(words):
            if (
                self._names
                and words[at - 1].endswith("c")
                and _PLACEHOLDER.search(word)
                and re.search(rf"{_SHELL}\Z", " ".join(words[:at]))
            ):
                self._warn(_INNER_SHELL_WARNING)
            whole = _PLACEHOLDER.fullmatch(word)
            slots = self._slots(whole) if whole else []
            argv += map(_slot, slots) if slots else [self.template(word, text.escape)]
        return argv if self._used else [*argv, *(f"${name}" for name in self._names)]

    def template(self, word: str, literal: Callable[[str], str] = str) -> str:
        """`literal` makes a template of the text between placeholders."""
        self._refuse_counters(word)
        made, at = "", 0
        for mark in _PLACEHOLDER.finditer(word):
            if slots := self._slots(mark):
                made += literal(word[at : mark.start()]) + " ".join(map(_slot, slots))
                at = mark.end()
        return made + literal(word[at:])

    def script(self, script: str, origin: Origin) -> tuple[str, dict[str, str]]:
        """Shell text that reads variables instead, and templates for those that it adds."""
        if self._names and len(_PLACEHOLDER.findall(script)) > MAX_PLACEHOLDERS:
            cause = f"the text has more than the limit of {MAX_PLACEHOLDERS:,} placeholders."
            raise InputError(cause, "Put the value in a variable once: x={}; ...", origin)
        made, at = "", 0
        env: dict[str, str] = {}
        for quoting, start, stop, arithmetic, _ in stretches(script):
            if quoting is not Quoting.INERT:
                self._refuse_counters(script[max(start - 1, 0) : stop])
            for mark in _PLACEHOLDER.finditer(script, start, stop):
                if quoting is Quoting.INERT or not (slots := self._slots(mark)):
                    continue
                if quoting is Quoting.VERBATIM:
                    raise InputError(
                        f"{mark[0]} cannot be replaced in a quoted here-document.",
                        "Take the quotes off its delimiter.",
                        origin,
                    )
                if arithmetic or _is_evaluated(script, mark):
                    self._require_integers(mark, slots, origin)
                if _IN_INNER_SHELL.search(script, 0, mark.start()):
                    self._warn(_INNER_SHELL_WARNING)
                variables = {"_".join(filter(None, slot)): slot for slot in slots}
                env |= {name: _slot(slot) for name, slot in variables.items() if slot.modifier}
                before, after = _WRAPPING[quoting]
                made += script[at : mark.start()]
                made += " ".join(f"{before}${{{name}}}{after}" for name in variables)
                at = mark.end()
        if at or not self._names or re.search(r"\$\{?arg[0-9]", script):
            return made + script[at:], env
        if ending := cannot_take_arguments(script.rstrip()):
            raise InputError(
                f"the text ends with {ending}, so the values cannot be added as arguments.",
                "Write {} where they belong.",
                origin,
            )
        return " ".join([script.rstrip(), *(f'"${name}"' for name in self._names)]), env

    def _require_integers(
        self, mark: re.Match[str], slots: list[text.Slot], origin: Origin
    ) -> None:
        for name, modifier in slots:
            for value in map(text.MODIFIERS[modifier] if modifier else str, self._values[name]):
                if not _INTEGER.fullmatch(value):
                    raise InputError(
                        f'{mark[0]} is in arithmetic, and "{value[:60]}" is not a whole number.',
                        "The shell would evaluate it as code. Give whole numbers only.",
                        origin,
                    )

    def _refuse_counters(self, written: str) -> None:
        if self._names and (counter := _COUNTER.search(written)):
            raise InputError(
                f"GNU parallel's {counter[0]} is not supported.",
                "Tasks have $ROTA_INDEX, which counts from 0 (%a in -o), and their own GPUs in "
                "$CUDA_VISIBLE_DEVICES. Use --wrap to read them.",
                _COMMAND_LINE,
            )

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)

    def _slots(self, mark: re.Match[str]) -> list[text.Slot]:
        names = self._names[int(mark[1]) - 1 :][:1] if mark[1] else self._names
        if self._names and not names:
            self._warn(f"{mark[0]} is left as it is, since there are fewer lists.")
        self._used |= bool(names)
        return [text.Slot(name, _MODIFIERS[mark[2]] or None) for name in names]


def _is_evaluated(script: str, mark: re.Match[str]) -> bool:
    before = script[: mark.start()]
    compared = _COMPARED_WITH.search(before) or _COMPARED.match(script, mark.end())
    return bool((compared and _IN_TEST.search(before)) or _EVALUATED.search(before))


def _slot(slot: text.Slot) -> str:
    return f"${{{slot.name}:{slot.modifier}}}" if slot.modifier else f"${{{slot.name}}}"
