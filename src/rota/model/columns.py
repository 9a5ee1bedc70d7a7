"""A long column of a parameter's values, at about the size of its text."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from msgspec import Struct

MAX_LISTED_VALUES = 10_000
"""A longer column is sent, stored and held packed."""

_PAGE = 256
"""Values in each page but the last. It is part of the stored format."""
_PAGES_KEPT = 64
_SEPARATORS = "|\n\0"
"""The first that no value holds is used. JSON writes the later ones at more length."""


class PackedColumn(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """It reads like a list of the values."""

    pages: list[str]
    separator: str
    """Between the values of a page."""
    distinct: bool
    """Whether it is known that no value repeats."""

    @cached_property
    def _open(self) -> dict[int, list[str]]:
        return {}

    def __len__(self) -> int:
        return (len(self.pages) - 1) * _PAGE + self.pages[-1].count(self.separator) + 1

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(page.split(self.separator) for page in self.pages)

    def __getitem__(self, row: int) -> str:
        page, at = divmod(row, _PAGE)
        if page not in self._open:
            if len(self._open) == _PAGES_KEPT:
                self._open.clear()
            self._open[page] = self.pages[page].split(self.separator)
        return self._open[page][at]

    @property
    def is_sound(self) -> bool:
        """Whether it can be read, and has no NUL in a value."""
        if not self.pages or len(self.separator) != 1:
            return False
        *full, last = (page.count(self.separator) + 1 for page in self.pages)
        has_nul = self.separator != "\0" and any("\0" in page for page in self.pages)
        return set(full) <= {_PAGE} and last <= _PAGE and not has_nul


Column = list[str] | PackedColumn


def packed(columns: Sequence[Column]) -> list[Column]:
    """A table's columns, packed if they are long. No value may hold a NUL."""
    made: list[Column] = []
    for column in columns:
        if isinstance(column, PackedColumn) or len(column) <= MAX_LISTED_VALUES:
            made.append(column)
        else:
            distinct = not is_known_distinct(made) and len(set(column)) == len(column)
            made.append(_packed(column, distinct))
    return made


def _packed(values: list[str], distinct: bool) -> PackedColumn:
    for separator in _SEPARATORS:
        pages = [separator.join(values[at : at + _PAGE]) for at in range(0, len(values), _PAGE)]
        if sum(page.count(separator) + 1 for page in pages) == len(values):
            break
    return PackedColumn(pages=pages, separator=separator, distinct=distinct)


def is_known_distinct(columns: Sequence[object]) -> bool:
    """Whether these are sure to have no two rows alike, without a look at the rows."""
    return any(isinstance(column, PackedColumn) and column.distinct for column in columns)
