"""Functions that treat expressions as data."""

from collections.abc import Iterator

from rota.classad import syntax
from rota.classad.compiler import compile_term
from rota.classad.errors import ClassAdSyntaxError
from rota.classad.functions.conversions import to_string
from rota.classad.oldsyntax import OLD
from rota.classad.parser import parse_expression
from rota.classad.pcre import Pattern
from rota.classad.printer import CANONICAL
from rota.classad.registry import builtin
from rota.classad.runtime import IMPLICIT, Datum, Items, Scope, Term
from rota.classad.values import ERROR, UNDEFINED, Special, lower, truth

_STEPS_PER_PARSED_CHARACTER = 8


@builtin("debug")
def debug(value: Datum) -> Datum:
    return value


@builtin("eval")
def evaluate_text(scope: Scope, value: Datum) -> Datum:
    text = to_string(value)
    if isinstance(text, Special):
        return ERROR
    scope.run.spend(_STEPS_PER_PARSED_CHARACTER * (1 + len(text)))
    try:
        tree = parse_expression(text)
    except ClassAdSyntaxError:
        return ERROR
    return scope.evaluate(compile_term(tree))


def _definition(scope: Scope, argument: Term) -> Term | None:
    """The expression of the attribute that `argument` names."""
    match syntax.reference(argument.tree):
        case "" | "my", name if holder := scope.holder(lower(name)):
            return holder.attributes[lower(name)][1]
        case "" | "target", name if (target := scope.target()) and target.holder(lower(name)):
            return target.attributes[lower(name)][1]
    return None


@builtin("unparse", lazy=True)
def unparse(scope: Scope, argument: Term) -> Datum:
    if not isinstance(argument.tree, syntax.Name | syntax.Select):
        return ERROR
    key = lower(argument.tree.name)
    if isinstance(argument.tree, syntax.Select) or not (holder := scope.holder(key)):
        return ""
    _, term = holder.attributes[key]
    scope.run.spend_on_printing(term.tree)
    return OLD.show(term.tree)


@builtin("unresolved", lazy=True)
def unresolved(scope: Scope, argument: Term, pattern: Term | None = None) -> Datum:
    if not isinstance(argument.tree, syntax.Name | syntax.Select):
        return ERROR
    term = _definition(scope, argument)
    if term is None:
        return UNDEFINED
    spellings = {lower(name): name for name in _external_names(scope, term)}
    names = [spellings[key] for key in sorted(spellings)]
    if pattern is None:
        return ",".join(names)
    source = pattern.code(scope)
    compiled = Pattern.of(scope.run, source, "i") if isinstance(source, str) else None
    if compiled is None:
        return ERROR
    return any(found and found[0] for found in map(compiled.search, names))


def _external_names(scope: Scope, term: Term) -> Iterator[str]:
    followed = set()
    pending = [term.tree]
    while pending:
        node = pending.pop()
        scope.run.spend(4 + node.characters() // 2)
        match syntax.reference(node), node:
            case ("" | "my", name), _ if holder := scope.holder(key := lower(name)):
                if key not in followed:
                    followed.add(key)
                    pending.append(holder.attributes[key][1].tree)
            case ("target", name), _ if (target := scope.target()) and target.holder(lower(name)):
                continue
            case (_, name), _:
                if lower(name) not in IMPLICIT:
                    yield name
            case _, syntax.Select(syntax.Name(base)) if not scope.holder(lower(base)):
                yield CANONICAL.show(node)
            case _:
                pending.extend(node.children())


def _in_each(scope: Scope, argument: Term, contexts: Items) -> Iterator[Datum]:
    term = _definition(scope, argument) or argument
    for context in contexts:
        if isinstance(context, Scope):
            visit = Scope(context.attributes, scope.run, context.parent)
            visit.other = context.target()
            yield visit.evaluate(term)
        else:
            yield UNDEFINED if context is UNDEFINED else ERROR


@builtin("evalInEachContext", lazy=True)
def evaluate_in_each(scope: Scope, argument: Term, contexts: Term) -> "Datum | list[Datum]":
    ads = contexts.code(scope)
    if isinstance(ads, Items):
        return list(_in_each(scope, argument, ads))
    return UNDEFINED if ads is UNDEFINED else ERROR


@builtin("countMatches", lazy=True)
def count_matches(scope: Scope, argument: Term, contexts: Term) -> Datum:
    ads = contexts.code(scope)
    if isinstance(ads, Items):
        return sum(truth(value) is True for value in _in_each(scope, argument, ads))
    return 0 if ads is UNDEFINED else ERROR
