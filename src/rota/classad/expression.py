"""A compiled expression, and the cache that compiles each text once."""

from collections.abc import Callable
from functools import lru_cache

from rota.classad import functions, syntax  # noqa: F401  Importing `functions` registers them.
from rota.classad.compiler import compile_code
from rota.classad.parser import parse_expression
from rota.classad.printer import CANONICAL
from rota.classad.registry import BUILTINS
from rota.classad.runtime import Term
from rota.classad.syntax import Node
from rota.classad.values import lower

_SHORT_TEXT = 1_000


class Expression(Term):
    """Immutable. Two are equal when their canonical texts are."""

    __slots__ = ("_canonical", "_references", "_text")

    def __init__(self, tree: Node, text: str | None = None) -> None:
        super().__init__(tree, compile_code(tree))
        self._text = text
        self._canonical: str | None = None
        self._references: frozenset[str] | None = None

    @property
    def text(self) -> str:
        """As it was written."""
        return str(self) if self._text is None else self._text

    @property
    def references(self) -> frozenset[str]:
        """The lower-cased names of the attributes that it mentions, in either ad."""
        if self._references is None:
            self._references = _references(self.tree)
        return self._references

    @property
    def unknown_functions(self) -> list[str]:
        """Those that it calls and that do not exist. Such a call is an error when evaluated."""
        names = (node.name for node in syntax.walk(self.tree) if isinstance(node, syntax.Call))
        return [name for name in names if lower(name) not in BUILTINS.keys() | {"ifthenelse"}]

    def __str__(self) -> str:
        if self._canonical is None:
            self._canonical = CANONICAL.show(self.tree)
        return self._canonical

    def __repr__(self) -> str:
        return f"parse({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, Expression) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Callable[[str], "Expression"], tuple[str]]:
        return parse, (self.text,)


def parse(text: str) -> Expression:
    """Compile `text`, or raise `ClassAdSyntaxError`."""
    return _parse_short(text) if len(text) <= _SHORT_TEXT else _parse_long(text)


def _parse(text: str) -> Expression:
    return Expression(parse_expression(text), text)


# Two caches bound the memory held, and not only the number of entries.
_parse_short = lru_cache(maxsize=2048)(_parse)
_parse_long = lru_cache(maxsize=16)(_parse)


def _references(tree: Node) -> frozenset[str]:
    names = set()
    pending = [tree]
    while pending:
        match node := pending.pop():
            case syntax.Subscript(syntax.Name(side), syntax.Literal(str(name))) if _is_side(side):
                names.add(name)
            case syntax.Select(syntax.Name(side), name) if _is_side(side):
                names.add(name)
            case syntax.Name(name):
                names.add(name)
            case _:
                pending.extend(node.children())
    return frozenset(map(lower, names))


def _is_side(name: str) -> bool:
    return lower(name) in ("my", "target", "self", "other")
