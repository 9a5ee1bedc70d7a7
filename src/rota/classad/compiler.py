"""Syntax trees to closures, so that evaluation never looks at a tree."""

from collections.abc import Sequence

from rota.classad import syntax
from rota.classad.operators import BINARY, UNARY
from rota.classad.registry import BUILTINS
from rota.classad.runtime import Code, Datum, Items, Scope, Term, select, subscript
from rota.classad.syntax import Node
from rota.classad.values import ERROR, UNDEFINED, lower, truth


def compile_term(tree: Node) -> Term:
    return Term(tree, compile_code(tree))


def compile_code(node: Node) -> Code:  # noqa: C901 (one case for each kind of node)
    match node:
        case syntax.Literal(value):
            return lambda _: value
        case syntax.Name(name, absolute):
            key = lower(name)
            if absolute:
                return lambda _: UNDEFINED  # Looked up in `root`, which has no attributes.
            return lambda scope: scope.look_up(key, name, in_other=True)
        case syntax.Select():
            return _select(node)
        case syntax.Subscript():
            base, index = compile_code(node.base), compile_code(node.index)
            return lambda scope: subscript(base(scope), index(scope))
        case syntax.Group(inner):
            return compile_code(inner)
        case syntax.Unary():
            apply, operand = UNARY[node.operator], compile_code(node.operand)
            return lambda scope: apply(operand(scope))
        case syntax.Chain(operands, operators):
            return _chain(list(map(compile_code, operands)), operators)
        case syntax.Conditional(branches, otherwise):
            return _conditional(branches, otherwise)
        case syntax.Call():
            return _call(node)
        case syntax.List(members):
            terms = list(map(compile_term, members))
            return lambda scope: Items(scope, terms)
        case syntax.Record(pairs):
            attributes = {lower(name): (name, compile_term(tree)) for name, tree in pairs}
            return lambda scope: scope.nest(attributes)
    raise TypeError(node)


def _select(node: syntax.Select) -> Code:
    name, key = node.name, lower(node.name)

    def in_target(scope: Scope) -> Datum:
        target = scope.other or scope.target()
        return UNDEFINED if target is None else target.look_up(key, name)

    # Before a dot these two are always the ads, even beside an attribute called TARGET.
    match syntax.reference(node):
        case "my", _:
            return lambda scope: scope.look_up(key, name)
        case "target", _:
            return in_target
    base = compile_code(node.base)
    return lambda scope: select(base(scope), key, name)


def _call(node: syntax.Call) -> Code:
    name = lower(node.name)
    if name == "ifthenelse" and len(node.arguments) == 3:
        test, then, otherwise = node.arguments
        return _conditional([(test, then)], otherwise)
    if name not in BUILTINS:
        return lambda _: ERROR
    return BUILTINS[name].bind(list(map(compile_term, node.arguments)))


def _chain(operands: Sequence[Code], operators: Sequence[str]) -> Code:
    if operators[0] in ("&&", "||"):
        return _logic(operands, decisive=operators[0] == "||")
    if operators[0] == "?:":
        return _first_defined(operands)
    first = operands[0]
    rest = [(BINARY[symbol], code) for symbol, code in zip(operators, operands[1:], strict=True)]

    def fold(scope: Scope) -> Datum:
        value = first(scope)
        for apply, operand in rest:
            value = apply(value, operand(scope))
        return value

    return fold


def _logic(operands: Sequence[Code], *, decisive: bool) -> Code:
    """Stops at the first `decisive` operand or error. Undefined waits for something better."""
    neutral = not decisive

    def decide(scope: Scope) -> Datum:
        answer: Datum = neutral
        for operand in operands:
            value = operand(scope)
            if value is neutral:
                continue
            value = truth(value)
            if value is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                answer = value
        return answer

    return decide


def _first_defined(operands: Sequence[Code]) -> Code:
    def choose(scope: Scope) -> Datum:
        for operand in operands:
            if (value := operand(scope)) is not UNDEFINED:
                return value
        return UNDEFINED

    return choose


def _conditional(branches: Sequence[tuple[Node, Node]], otherwise: Node) -> Code:
    compiled = [(compile_code(test), compile_code(then)) for test, then in branches]
    last = compile_code(otherwise)

    def choose(scope: Scope) -> Datum:
        for test, then in compiled:
            holds = truth(test(scope))
            if holds is not False:
                return then(scope) if holds is True else holds
        return last(scope)

    return choose
