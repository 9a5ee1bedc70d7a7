"""JSON as nodes, which know their lines. Comments and a comma after the last item are let by."""

import json
import re

from rota.formats.files import lookalike
from rota.formats.nodes import Node
from rota.model.errors import InputError, Origin

_DEEPEST = 100
_GAP = re.compile(r"(?>(?:\s+|(?://|#).*|/\*[\s\S]*?\*/)*)")
_STRING = re.compile(r'"(?>(?:[^"\\\n]|\\.)*)"')
_BARE = re.compile(r"true|false|null|-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


def read_json(text: str, file: str) -> Node:
    reader = _Reader(text, file)
    root = reader.value(0)
    if reader.peek():
        raise reader.unexpected("the end of the file")
    return root


class _Reader:
    def __init__(self, text: str, file: str) -> None:
        self._text = text
        self._file = file
        self._at = 0
        self._line = 1

    def peek(self) -> str:
        self._match(_GAP)
        return self._text[self._at : self._at + 1]

    def value(self, depth: int) -> Node:
        first, origin = self.peek(), self._origin
        if depth > _DEEPEST:
            raise InputError(f"this is nested more than {_DEEPEST} deep.", "Flatten it.", origin)
        if self._accept("["):
            items: list[Node] = []
            while self._has_more("]", bool(items)):
                items.append(self.value(depth + 1))
            return Node(items, origin)
        if self._accept("{"):
            entries: dict[str, Node] = {}
            while self._has_more("}", bool(entries)):
                key, at = self._string("a key in double quotes"), self._origin
                if not self._accept(":"):
                    raise self.unexpected('":"')
                entries[key] = self.value(depth + 1)._replace(origin=at)
            return Node(entries, origin)
        if first != '"' and (bare := self._match(_BARE)):
            return Node(bare, origin)
        return Node(self._string("a value"), origin, quoted=True)

    def unexpected(self, wanted: str) -> InputError:
        rest = self._text[self._at : self._at + 20].partition("\n")[0]
        found = f"`{rest}`" if rest else "the end of the file"
        mend = lookalike(self._text, self._line) or "Check the commas, quotes and brackets."
        return InputError(f"expected {wanted}, but found {found}.", mend, self._origin)

    @property
    def _origin(self) -> Origin:
        return Origin(self._file, self._line)

    def _has_more(self, end: str, after_one: bool) -> bool:
        if after_one and self.peek() != end and not self._accept(","):
            raise self.unexpected(f'"," or "{end}"')
        return not self._accept(end)

    def _accept(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def _string(self, wanted: str) -> str:
        if not (written := self._match(_STRING)):
            raise self.unexpected(wanted)
        try:
            found: str = json.loads(written, strict=False)
            found.encode()
        except ValueError:
            cause = "this string has an escape that JSON lacks."
            raise InputError(cause, "Write a backslash as two.", self._origin) from None
        return found

    def _match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at)
        passed = found[0] if found else ""
        self._at += len(passed)
        self._line += passed.count("\n")
        return passed
