"""The table of built-in functions, and the checks that they all share."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import NamedTuple, TypeVar

from rota.classad.limits import MAX_STRING, LimitError
from rota.classad.runtime import Code, Datum, Items, Scope, Term
from rota.classad.values import ERROR, UNDEFINED

_F = TypeVar("_F", bound=Callable[..., object])
_VARIADIC = 0x04  # inspect.CO_VARARGS


class Builtin(NamedTuple):
    body: Callable[..., "Datum | list[Datum]"]
    arity: range
    takes: tuple[type, ...]
    passes_undefined: bool
    strict: bool
    wants_scope: bool
    lazy: bool

    def bind(self, arguments: Sequence[Term]) -> Code:
        """The code for one call."""
        if len(arguments) not in self.arity:
            return lambda _: ERROR
        codes = [argument.code for argument in arguments]

        def call(scope: Scope) -> Datum:
            if self.lazy:
                return _result(scope, self.body(scope, *arguments))
            values = [code(scope) for code in codes]
            if self.strict and ERROR in values:
                return ERROR
            if self.passes_undefined and UNDEFINED in values:
                return UNDEFINED
            for value, kind in zip(values, self.takes, strict=False):
                if type(value) is not kind and kind is not object:
                    return ERROR
            given = (scope, *values) if self.wants_scope else values
            return _result(scope, self.body(*given))

        return call


BUILTINS: dict[str, Builtin] = {}


def builtin(
    name: str,
    *takes: type,
    passes_undefined: bool = False,
    strict: bool = False,
    lazy: bool = False,
) -> Callable[[_F], _F]:
    """Register a function of the language. Its Python signature gives its arity.

    A first parameter called `scope` gets the caller's scope. An argument that is not of its type
    in `takes` gives an error. Before that is checked, a function that `passes_undefined` gives
    undefined for any undefined argument; a `strict` one does too, unless another is an error.
    A `lazy` function gets its arguments as terms, not values.
    """

    def register(body: _F) -> _F:
        assert isinstance(body, FunctionType)
        code = body.__code__
        wants_scope = code.co_varnames[:1] == ("scope",)
        named = code.co_argcount - wants_scope
        least = named - len(body.__defaults__ or ())
        arity = range(least, 1 << 62 if code.co_flags & _VARIADIC else named + 1)
        BUILTINS[name.lower()] = Builtin(
            body, arity, takes, passes_undefined or strict, strict, wants_scope, lazy
        )
        return body

    return register


def _result(scope: Scope, value: "Datum | list[Datum]") -> Datum:
    scope.run.spend(4)  # A call takes about as long as five operators.
    if isinstance(value, list):
        scope.run.spend(len(value))
        return Items(scope, value)
    if isinstance(value, str):
        check_length(len(value))
        scope.run.spend_on(value)
    return value


def check_length(characters: int) -> None:
    if characters > MAX_STRING:
        raise LimitError
