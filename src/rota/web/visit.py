"""One request for a page: who asks, and what the address says."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlencode

from msgspec import Struct

from rota.model.access import Caller
from rota.model.errors import InputError
from rota.service.desk import Desk
from rota.service.privacy import shown_to

E = TypeVar("E", bound=StrEnum)
V = TypeVar("V", bound=Struct)

PAGE = 50
"""Rows of a list."""


class Page(NamedTuple):
    template: str
    values: Mapping[str, object]


class Slice(NamedTuple):
    """A page of a list that can be counted."""

    number: int
    size: int
    total: int

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))


class Visit:
    def __init__(self, desk: Desk, caller: Caller, query: str, refreshing: bool) -> None:
        self.desk = desk
        self.caller = caller
        self.query = dict(parse_qsl(query))
        self.refreshing = refreshing
        """Whether an open page asks for itself again."""
        self.now = desk.service.clock()

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    def number(self, name: str) -> int | None:
        if (text := self.text(name)) and not re.fullmatch("[0-9]{1,18}", text):
            raise InputError(f'"{name}" in the address must be a whole number.')
        return int(text) if text else None

    def choice(self, name: str, kind: type[E]) -> E | None:
        if (text := self.text(name)) and text not in list(kind):
            raise InputError(f'"{text}" is not a {name}.', f"There are: {', '.join(kind)}.")
        return kind(text) if text else None

    def slice(self, total: int, size: int = PAGE, name: str = "page") -> Slice:
        """A list that has shrunk shows its last page."""
        wanted = Slice(self.number(name) or 1, size, total)
        return wanted._replace(number=min(wanted.number, wanted.last))

    def link(self, **changes: object) -> str:
        """To this page, with some of its query changed. None takes a field out."""
        fields = {**self.query, **changes}
        return "?" + urlencode({name: held for name, held in fields.items() if held is not None})

    def shown(self, owner: str, view: V) -> V:
        return shown_to(self.caller, owner, view)
