"""Tokens to a syntax tree, by precedence climbing."""

from collections.abc import Iterator

from rota.classad import syntax
from rota.classad.errors import ClassAdSyntaxError
from rota.classad.lexer import Token, tokens
from rota.classad.limits import MAX_NESTING, MAX_TOKENS
from rota.classad.syntax import Node
from rota.classad.values import INT_MAX, INT_MIN

_LOOSEST_FIRST = (
    "||",
    "&&",
    "|",
    "^",
    "&",
    "== != =?= =!=",
    "< <= > >=",
    "<< >> >>>",
    "+ -",
    "* / %",
)
_PRECEDENCE = {
    operator: level for level, row in enumerate(_LOOSEST_FIRST, 1) for operator in row.split()
}
_PREFIXES = frozenset("-+!~")
_MISTAKES = {
    "=": "Write `==` to compare, and `>=` or `<=` with the `=` last.",
    "and": "Write `&&` for `and`.",
    "or": "Write `||` for `or`.",
    "not": "Write `!` for `not`.",
    "in": "Write `member(x, {1, 2})` for `in`.",
}


def parse_expression(text: str) -> Node:
    parser = _Parser(text)
    tree = parser.expression()
    parser.expect("end", "an operator")
    return tree


def parse_records(text: str) -> Iterator[list[tuple[str, str, Node]]]:
    """Each `[...]` of `text`, as the name, text and tree of its attributes."""
    parser = _Parser(text)
    listed = parser.accept("{")
    while parser.accept("["):
        yield parser.attributes(outermost=True)
        parser.accept(",")
    if listed:
        parser.expect("}", "`[` or `}`")
    parser.expect("end", "`[`")


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = tokens(text)
        self._last = Token("start", "", 0, 0)
        self._token = next(self._tokens)
        self._next = next(self._tokens)
        self._count = 0
        self._depth = 0

    def accept(self, kind: str) -> bool:
        found = self._token.kind == kind
        if found:
            self._advance()
        return found

    def expect(self, kind: str, wanted: str = "") -> Token:
        if self._token.kind != kind:
            raise self._unexpected(wanted or f"`{kind}`")
        return self._advance()

    def expression(self) -> Node:
        self._descend()
        node = self._binary(1)
        branches = []
        while self.accept("?"):
            branches.append((node, self.expression()))
            self.expect(":")
            node = self._binary(1)
        return self._ascend(syntax.Conditional(tuple(branches), node) if branches else node)

    def attributes(self, *, outermost: bool = False) -> list[tuple[str, str, Node]]:
        """What follows a `[`, up to and including its `]`."""
        found = []
        while not self.accept("]"):
            if outermost:
                self._count = 0
            if self.accept(";"):
                continue
            name = self._name()
            self.expect("=")
            start = self._token.start
            tree = self.expression()
            found.append((name, self._text[start : self._last.end], tree))
            if self._token.kind != "]":
                self.expect(";", "`;` or `]`")
        return found

    def _binary(self, loosest: int) -> Node:
        node = self._operand()
        while (level := _PRECEDENCE.get(self._token.kind, 0)) >= loosest:
            self._descend()
            operands, operators = [node], []
            while _PRECEDENCE.get(self._token.kind) == level:
                operators.append(self._advance().kind)
                operands.append(self._binary(level + 1))
            node = self._ascend(syntax.Chain(tuple(operands), tuple(operators)))
        return node

    def _operand(self) -> Node:
        """Prefixes, then `?:`, which binds tighter than they do."""
        if self._at_prefix():
            self._descend()
            operator = self._advance().kind
            return self._ascend(syntax.Unary(operator, self._operand()))
        choices = [self._suffixed(self._primary())]
        while self._token.kind == "?" and self._next.kind == ":":
            self._advance()
            self._advance()
            self._descend()
            choice = self._operand() if self._at_prefix() else self._suffixed(self._primary())
            choices.append(self._ascend(choice))
        if len(choices) == 1:
            return choices[0]
        return syntax.Chain(tuple(choices), ("?:",) * (len(choices) - 1))

    def _at_prefix(self) -> bool:
        # The least integer exists only with its sign, so a sign is part of its number.
        number = self._next.kind == "number" and self._next.start == self._token.end
        signed = self._token.kind == "-" and number
        return self._token.kind in _PREFIXES and not signed

    def _suffixed(self, node: Node) -> Node:
        while True:
            if self.accept("."):
                node = syntax.Select(node, self._name())
            elif self.accept("["):
                node = syntax.Subscript(node, self.expression())
                self.expect("]")
            else:
                return node

    def _primary(self) -> Node:
        if self._token.kind in ("number", "-"):
            return self._number()
        if self._token.kind == "string":
            parts = []
            while self._token.kind == "string":
                parts.append(str(self._advance().value))
            return syntax.Literal("".join(parts))
        if self._token.kind == "name":
            name = self._name()
            return syntax.Call(name, self._members(")")) if self.accept("(") else syntax.Name(name)
        if self.accept("constant"):
            return syntax.Literal(self._last.value)
        if self.accept("."):
            return syntax.Name(self._name(), absolute=True)
        if self.accept("{"):
            return syntax.List(self._members("}"))
        if self.accept("["):
            return syntax.Record(tuple((name, tree) for name, _, tree in self.attributes()))
        self.expect("(", "a value")
        inner = self.expression()
        self.expect(")")
        return syntax.Group(inner)

    def _number(self) -> Node:
        sign = -1 if self.accept("-") else 1
        token = self._advance()
        assert isinstance(token.value, int | float)
        number = sign * token.value
        if isinstance(number, int) and not INT_MIN <= number <= INT_MAX:
            mend = "Write it as a real, such as `1e20`."
            raise self._error("this integer does not fit in 64 bits.", mend, token)
        return syntax.Literal(number)

    def _members(self, closer: str) -> tuple[Node, ...]:
        if self.accept(closer):
            return ()
        members = [self.expression()]
        while self.accept(",") or (closer == ")" and self.accept(";")):
            members.append(self.expression())
        self.expect(closer, f"`,` or `{closer}`")
        return tuple(members)

    def _name(self) -> str:
        return str(self.expect("name", "a name").value)

    def _advance(self) -> Token:
        self._count += 1
        if self._count > MAX_TOKENS:
            raise self._error(f"the expression has over {MAX_TOKENS:,} tokens.", "Shorten it.")
        self._last, self._token, self._next = self._token, self._next, next(self._tokens)
        return self._last

    def _descend(self) -> None:
        self._depth += 1
        self._check_nesting(self._depth)

    def _ascend(self, node: Node) -> Node:
        self._depth -= 1
        self._check_nesting(node.height)
        return node

    def _check_nesting(self, levels: int) -> None:
        if levels > MAX_NESTING:
            cause = f"the expression nests more than {MAX_NESTING} levels deep."
            raise self._error(cause, "Remove needless parentheses, or name its parts.")

    def _unexpected(self, wanted: str) -> ClassAdSyntaxError:
        if self._token.kind == "end":
            return self._error(f"the text ends where {wanted} should follow.", f"Add {wanted}.")
        written = self._text[self._token.start : self._token.end][:40]
        mend = _MISTAKES.get(written.lower(), f"Put {wanted} before it, or remove it.")
        if self._last.kind == "name" and str(self._last.value).lower() == "not":
            mend = _MISTAKES["not"]
        return self._error(f"found `{written}` where {wanted} should be.", mend)

    def _error(self, cause: str, mend: str, token: Token | None = None) -> ClassAdSyntaxError:
        return ClassAdSyntaxError.at(self._text, (token or self._token).start, cause, mend)
