"""The syntax tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rota.classad.limits import CHARACTERS_PER_STEP
from rota.classad.values import Scalar, lower


@dataclass(slots=True)
class Node:
    """Knows its own measures, so that limits are checked per attribute and not per operator."""

    steps: int = field(init=False, repr=False, compare=False)
    height: int = field(init=False, repr=False, compare=False)
    frames: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        steps = height = frames = 0
        for child in self.children():
            steps += child.steps
            height = max(height, child.height)
            frames = max(frames, child.frames)
        self.steps = steps + 1 + self.characters() // CHARACTERS_PER_STEP
        self.height = height + 1
        self.frames = frames + (4 if isinstance(self, Call) else 1)

    def children(self) -> Iterable["Node"]:
        return ()

    def characters(self) -> int:
        """How much text the node holds itself."""
        return 0


@dataclass(slots=True)
class Literal(Node):
    value: Scalar

    def characters(self) -> int:
        return len(self.value) if isinstance(self.value, str) else 0


@dataclass(slots=True)
class Name(Node):
    """`name`, or `.name` when absolute."""

    name: str
    absolute: bool = False

    def characters(self) -> int:
        return len(self.name)


@dataclass(slots=True)
class Select(Node):
    """`base.name`"""

    base: Node
    name: str

    def children(self) -> Iterable[Node]:
        return (self.base,)

    def characters(self) -> int:
        return len(self.name)


@dataclass(slots=True)
class Subscript(Node):
    base: Node
    index: Node

    def children(self) -> Iterable[Node]:
        return (self.base, self.index)


@dataclass(slots=True)
class Group(Node):
    """Parentheses. The tree keeps them, so printing needs no rules of precedence."""

    inner: Node

    def children(self) -> Iterable[Node]:
        return (self.inner,)


@dataclass(slots=True)
class Unary(Node):
    operator: str
    operand: Node

    def children(self) -> Iterable[Node]:
        return (self.operand,)


@dataclass(slots=True)
class Chain(Node):
    """Operands joined by operators of one precedence: flat, so that length costs no stack."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    def children(self) -> Iterable[Node]:
        return self.operands


@dataclass(slots=True)
class Conditional(Node):
    """`a ? b : c ? d : otherwise`, flat for the same reason."""

    branches: tuple[tuple[Node, Node], ...]
    otherwise: Node

    def children(self) -> Iterable[Node]:
        return (*(node for branch in self.branches for node in branch), self.otherwise)


@dataclass(slots=True)
class Call(Node):
    name: str
    arguments: tuple[Node, ...]

    def children(self) -> Iterable[Node]:
        return self.arguments

    def characters(self) -> int:
        return len(self.name)


@dataclass(slots=True)
class List(Node):
    members: tuple[Node, ...]

    def children(self) -> Iterable[Node]:
        return self.members


@dataclass(slots=True)
class Record(Node):
    """`[name = value; ...]`"""

    attributes: tuple[tuple[str, Node], ...]

    def children(self) -> Iterable[Node]:
        return (value for _, value in self.attributes)

    def characters(self) -> int:
        return sum(len(name) for name, _ in self.attributes)


def walk(root: Node) -> Iterator[Node]:
    """Every node, parents first."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(node.children())


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node


def reference(node: Node) -> tuple[str, str] | None:
    """For `x`, `MY.x` or `TARGET.x`: the side ("", "my" or "target") and the name as written."""
    match node:
        case Name(name, absolute=False):
            return "", name
        case Select(Name(side, absolute=False), name) if lower(side) in ("my", "target"):
            return lower(side), name
    return None
