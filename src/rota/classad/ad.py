"""An ad: named expressions."""

from collections.abc import Iterable, Iterator, Mapping

from rota.classad import syntax
from rota.classad.expression import Expression
from rota.classad.limits import MAX_NESTING
from rota.classad.oldsyntax import OLD
from rota.classad.printer import CANONICAL
from rota.classad.values import INT_MAX, INT_MIN, UNDEFINED, AbsTime, RelTime, Special, lower


class Ad(Mapping[str, Expression]):
    """Immutable and ordered. Names ignore case; a repeated one keeps its first spelling."""

    __slots__ = ("attributes",)

    def __init__(self, pairs: Iterable[tuple[str, Expression]] = ()) -> None:
        self.attributes: dict[str, tuple[str, Expression]] = {}
        self._add(pairs)

    @staticmethod
    def of(values: Mapping[str, object]) -> "Ad":
        """From Python values or expressions. A `str` is a string, and `None` is undefined."""
        return Ad().updated(values)

    def updated(self, values: Mapping[str, object]) -> "Ad":
        """A copy with these attributes added or replaced."""
        ad = Ad()
        ad.attributes.update(self.attributes)
        ad._add((name, _expression(value)) for name, value in values.items())
        return ad

    def to_old_text(self) -> str:
        """One `Name = expression` line for each attribute."""
        pairs = self.attributes.values()
        return "".join(f"{OLD.name(name)} = {OLD.show(value.tree)}\n" for name, value in pairs)

    def _add(self, pairs: Iterable[tuple[str, Expression]]) -> None:
        for name, value in pairs:
            key = lower(name)
            spelling = self.attributes[key][0] if key in self.attributes else name
            self.attributes[key] = (spelling, value)

    def __getitem__(self, name: str) -> Expression:
        try:
            return self.attributes[lower(name)][1]
        except KeyError:
            raise KeyError(name) from None

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and lower(name) in self.attributes

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.attributes.values())

    def __len__(self) -> int:
        return len(self.attributes)

    def __eq__(self, other: object) -> bool:
        return self._content() == other._content() if isinstance(other, Ad) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._content())

    def __str__(self) -> str:
        return CANONICAL.record_of((name, str(value)) for name, value in self.attributes.values())

    def __repr__(self) -> str:
        return f"parse_ad({str(self)!r})"

    def _content(self) -> frozenset[tuple[str, Expression]]:
        return frozenset((key, value) for key, (_, value) in self.attributes.items())


def _expression(value: object) -> Expression:
    return value if isinstance(value, Expression) else Expression(_tree(value, MAX_NESTING))


def _tree(value: object, levels: int) -> syntax.Node:
    if levels < (value.tree.height if isinstance(value, Expression) else 1):
        raise ValueError(f"an attribute cannot nest more than {MAX_NESTING} levels deep")
    match value:
        case None:
            return syntax.Literal(UNDEFINED)
        case bool() | Special() | AbsTime() | RelTime():
            return syntax.Literal(value)
        # Enumerations and other subclasses become the plain type, which operators test for.
        case str():
            return syntax.Literal(str.__str__(value))
        case int() if INT_MIN <= value <= INT_MAX:
            return syntax.Literal(int(value))
        case int() | float():
            return syntax.Literal(float(value))
        case Expression():
            return value.tree
        case list() | tuple():
            return syntax.List(tuple(_tree(member, levels - 1) for member in value))
        case Mapping():
            return syntax.Record(tuple((str(k), _tree(v, levels - 1)) for k, v in value.items()))
    raise TypeError(f"an attribute cannot hold a {type(value).__name__}")
