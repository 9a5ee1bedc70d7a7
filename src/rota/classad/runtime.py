"""What exists while an expression is evaluated: scopes, lazy lists and the step budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from rota.classad.limits import (
    CHARACTERS_PER_STEP,
    DEFAULT_BUDGET,
    MAX_FRAMES,
    PATTERN_SECONDS,
    LimitError,
)
from rota.classad.syntax import Literal, Node, walk
from rota.classad.values import ERROR, UNDEFINED, Scalar, lower

if TYPE_CHECKING:
    from random import Random

Datum: TypeAlias = "Scalar | Items | Scope"
"""A value in mid-evaluation. Unlike a `Value`, its members are not evaluated until asked for."""

Code: TypeAlias = Callable[["Scope"], Datum]
Attributes: TypeAlias = Mapping[str, tuple[str, "Term"]]
"""From each lower-cased name to its spelling and its term."""


class Term:
    """A syntax tree with its compiled code."""

    __slots__ = ("code", "tree")

    def __init__(self, tree: Node, code: Code) -> None:
        self.tree = tree
        self.code = code

    @staticmethod
    def constant(value: Scalar) -> "Term":
        return Term(Literal(value), lambda _: value)


class Run:
    """One evaluation's inputs, what it has left to spend, and what it has noticed."""

    __slots__ = (
        "_now",
        "_random",
        "_seed",
        "exhausted",
        "frames",
        "pattern_seconds",
        "steps",
        "unresolved",
        "used_clock",
    )

    def __init__(self, now: float, seed: int, budget: int) -> None:
        self._now = now
        self._seed = seed
        self._random: Random | None = None
        self.steps = budget
        self.frames = MAX_FRAMES
        self.pattern_seconds = PATTERN_SECONDS
        self.used_clock = False
        self.exhausted = False
        self.unresolved: dict[str, str] = {}

    def continued(self) -> "Run":
        """A fresh evaluation that may spend only what this one has left."""
        run = Run(self._now, self._seed, self.steps)
        run.pattern_seconds = self.pattern_seconds
        return run

    def cost(self, budget: int) -> int:
        """The steps spent of `budget`. All the time for patterns counts as a default budget."""
        patterns = (1 - self.pattern_seconds / PATTERN_SECONDS) * DEFAULT_BUDGET
        return budget - self.steps + int(patterns)

    def now(self) -> int:
        self.used_clock = True
        return int(self._now)

    def random(self) -> "Random":
        if self._random is None:
            from random import Random

            self._random = Random(self._seed)
        return self._random

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitError

    def spend_on_printing(self, tree: Node) -> None:
        self.spend(sum(4 + node.characters() // 2 for node in walk(tree)))

    def spend_on(self, value: Datum) -> None:
        """Strings are paid for where they appear, so that operators need not count."""
        self.spend(1 + len(value) // CHARACTERS_PER_STEP if isinstance(value, str) else 1)


class Scope:
    """An ad in its place: inside `parent`, or outermost and matched against `other`."""

    __slots__ = ("_active", "_nested", "attributes", "other", "parent", "run")

    def __init__(self, attributes: Attributes, run: Run, parent: "Scope | None" = None) -> None:
        self.attributes = attributes
        self.run = run
        self.parent = parent
        self.other: Scope | None = None
        self._active: set[str] = set()
        self._nested: dict[int, Scope] = {}

    def evaluate(self, term: Term) -> Datum:
        run, tree = self.run, term.tree
        frames = tree.frames + 3
        run.steps -= tree.steps
        run.frames -= frames
        if run.steps < 0 or run.frames < 0:
            raise LimitError
        value = term.code(self)
        run.frames += frames
        return value

    def own(self, key: str) -> Datum:
        """The value of an attribute that this ad has. One that needs itself is undefined."""
        if key in self._active:
            return UNDEFINED
        self._active.add(key)
        value = self.evaluate(self.attributes[key][1])
        self._active.remove(key)
        return value

    def holder(self, key: str) -> "Scope | None":
        """This ad or the nearest one around it that has the attribute."""
        scope: Scope | None = self
        while scope is not None and key not in scope.attributes:
            scope = scope.parent
        return scope

    def look_up(self, key: str, name: str, *, in_other: bool = False) -> Datum:
        if key in self.attributes:
            return self.own(key)
        if holder := self.holder(key):
            return holder.own(key)
        if key in IMPLICIT:
            return IMPLICIT[key](self)
        if in_other and self.other and (holder := self.other.holder(key)):
            return holder.own(key)
        self.run.unresolved[key] = name
        return UNDEFINED

    def target(self) -> "Scope | None":
        scope = self
        while scope.other is None and scope.parent is not None:
            scope = scope.parent
        return scope.other

    def nest(self, attributes: Attributes) -> "Scope":
        """The same scope each time, so that a cycle through a nested ad is seen as one."""
        if id(attributes) not in self._nested:
            self._nested[id(attributes)] = Scope(attributes, self.run, self)
        return self._nested[id(attributes)]


IMPLICIT: dict[str, Code] = {
    "my": lambda scope: scope,
    "self": lambda scope: scope,
    "target": lambda scope: scope.target() or UNDEFINED,
    "other": lambda scope: scope.target() or UNDEFINED,
    "parent": lambda scope: scope.parent or Scope({}, scope.run),
    # In a match HTCondor's root is the ad that pairs the two, which has none of their attributes.
    "root": lambda scope: Scope({}, scope.run),
    "toplevel": lambda scope: Scope({}, scope.run),
    "currenttime": lambda scope: scope.run.now(),
}
"""Names that have a meaning where no attribute gives them one."""


class Items:
    """A list. Members that are terms are evaluated in `scope` each time they are read."""

    __slots__ = ("members", "scope")

    def __init__(self, scope: Scope, members: Sequence["Term | Datum"]) -> None:
        self.scope = scope
        self.members = members

    def __iter__(self) -> Iterator[Datum]:
        return map(self.read, self.members)

    def read(self, member: "Term | Datum") -> Datum:
        if isinstance(member, Term):
            return self.scope.evaluate(member)
        self.scope.run.spend_on(member)
        return member


def select(base: Datum, key: str, name: str) -> Datum:
    """`base.name`. On a list, it selects from each member."""
    if isinstance(base, Scope):
        return base.look_up(key, name)
    if isinstance(base, Items):
        base.scope.run.spend(len(base.members) * len(key) // CHARACTERS_PER_STEP)
        return Items(base.scope, [select(member, key, name) for member in base])
    return UNDEFINED if base is UNDEFINED else ERROR


def subscript(base: Datum, index: Datum) -> Datum:
    if base is ERROR or index is ERROR:
        return ERROR
    if base is UNDEFINED or index is UNDEFINED:
        return UNDEFINED
    if isinstance(base, Scope) and isinstance(index, str):
        key = lower(index)
        return base.own(key) if key in base.attributes else UNDEFINED
    if isinstance(base, Items) and type(index) is int and 0 <= index < len(base.members):
        return base.read(base.members[index])
    return ERROR
