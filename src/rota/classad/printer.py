"""Syntax trees and scalars as one line of text."""

import math
import re
from collections.abc import Iterable

from rota.classad import syntax
from rota.classad.calendar import format_abstime
from rota.classad.lexer import is_name
from rota.classad.syntax import Node
from rota.classad.values import AbsTime, RelTime, Scalar, Special, lower, utf8

_ESCAPES = {"\a": "a", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t", "\v": "v"}


class Printer:
    """The canonical form, which parses back to the same tree. Subclasses are its dialects."""

    comma = ", "
    padding = ""
    unprintable = re.compile(r"""[\\"'\x00-\x1f\x7f-\x9f\u2028\u2029]""")

    def show(self, node: Node) -> str:
        match node:
            case syntax.Literal(value):
                return self.scalar(value)
            case syntax.Name(name, absolute):
                return "." * absolute + self.name(name)
            case syntax.Select(base, name):
                return f"{self.show(base)}.{self.name(name)}"
            case syntax.Subscript(base, index):
                return f"{self.show(base)}[{self.show(index)}]"
            case syntax.Group(inner):
                return f"({self.show(inner)})"
            case syntax.Unary(operator, operand):
                return self.prefixed(operator, self.show(operand))
            case syntax.Chain(operands, operators):
                rest = zip(map(self.infix, operators), map(self.show, operands[1:]), strict=True)
                return " ".join([self.show(operands[0]), *map(" ".join, rest)])
            case syntax.Conditional(branches, otherwise):
                shown = [f"{self.show(test)} ? {self.show(then)}" for test, then in branches]
                return " : ".join([*shown, self.show(otherwise)])
            case syntax.Call(name, arguments):
                return f"{self.name(name)}({self.comma.join(map(self.show, arguments))})"
            case syntax.List(members):
                return self.list_of(map(self.show, members))
            case syntax.Record(attributes):
                return self.record_of([(name, self.show(value)) for name, value in attributes])
        raise TypeError(node)

    def list_of(self, members: Iterable[str]) -> str:
        return f"{{{self.padding}{self.comma.join(members)}{self.padding}}}"

    def record_of(self, attributes: Iterable[tuple[str, str]]) -> str:
        body = "; ".join(f"{self.name(name)} = {value}" for name, value in attributes)
        return f"[{self.padding}{body}{self.padding}]"

    def scalar(self, value: Scalar) -> str:
        match value:
            case bool():
                return "true" if value else "false"
            case int():
                return str(value)
            case float():
                return self.real(value) if math.isfinite(value) else f'real("{non_finite(value)}")'
            case str():
                return self.string(value)
            case Special():
                return value.value
            case AbsTime():
                return f'absTime("{format_abstime(value)}")'
            case RelTime():
                return f"relTime({self.scalar(value.seconds)})"

    def real(self, value: float) -> str:
        return repr(value)

    def string(self, text: str) -> str:
        return self._quote(text, '"')

    def name(self, name: str) -> str:
        return name if is_name(name) else self._quote(name, "'")

    def prefixed(self, operator: str, operand: str) -> str:
        # Without the space, a minus would become part of the number.
        return f"- {operand}" if operator == "-" and operand[0].isdigit() else operator + operand

    def infix(self, operator: str) -> str:
        return operator

    def _quote(self, text: str, mark: str) -> str:
        def escape(found: re.Match[str]) -> str:
            character = found[0]
            if character in "\\\"'":
                return "\\" + character if character in ("\\", mark) else character
            if character in _ESCAPES:
                return "\\" + _ESCAPES[character]
            return "".join(f"\\{octet:03o}" for octet in utf8(character))

        return mark + self.unprintable.sub(escape, text) + mark


class _CondorPrinter(Printer):
    """What `string()` and `strcat()` give in HTCondor, to the byte."""

    comma = ","
    padding = " "
    unprintable = re.compile(r"""[\\"']|[^ -~]""")

    def record_of(self, attributes: Iterable[tuple[str, str]]) -> str:
        last = {lower(name): (name, value) for name, value in attributes}
        return super().record_of(last[key] for key in sorted(last, key=lambda k: (len(k), k)))

    def real(self, value: float) -> str:
        return f"{value:.15E}" if value else repr(value)

    def prefixed(self, operator: str, operand: str) -> str:
        return f" {operator}{operand}"

    def infix(self, operator: str) -> str:
        return {"=?=": "is", "=!=": "isnt"}.get(operator, operator)


CANONICAL = Printer()
CONDOR = _CondorPrinter()


def non_finite(value: float) -> str:
    return "NaN" if math.isnan(value) else "INF" if value > 0 else "-INF"
