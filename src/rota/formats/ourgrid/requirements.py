"""OurGrid's expressions about a worker, as ClassAd expressions about a machine."""

import re
from collections import deque

from rota import classad
from rota.formats import nodes
from rota.formats.nodes import Node
from rota.formats.source import Source
from rota.model.errors import InputError, Origin
from rota.model.units import parse_size

_TOKEN = re.compile(r'&&|\|\||[=!<>]=|[=!<>()]|"[^"]*"|[^\s=!<>()&|"]+|\S')
_MEND = "Write it like os == linux && ram >= 400."
_JOINS = (("||", "or"), ("&&", "and"))
_COMPARISONS = ("=", "==", "!=", "<", "<=", ">", ">=")
_PROBES = {"in_path": 1, "in_classpath": 1, "version": 2}
_DEEPEST = 30
_MEMORY = "TARGET.Memory"
_OURS = {
    **dict.fromkeys(("os", "environment"), "TARGET.OpSys"),
    **dict.fromkeys(("ram", "mem", "glue2ram"), _MEMORY),
    **dict.fromkeys(("cpu_cores", "glue2vcpu"), "TARGET.Cpus"),
    "playpen_size": "(TARGET.Disk / 1024)",
}
"""What rota detects under another name. A provider's own attribute comes first."""


def translate(written: str, origin: Origin, source: Source) -> str:
    return nodes.expression(Node(_Parser(written, origin, source).whole(), origin))


class _Parser:
    def __init__(self, written: str, origin: Origin, source: Source) -> None:
        self._tokens = deque(_TOKEN.findall(written))
        self._origin = origin
        self._source = source

    def whole(self) -> str:
        made = self._joined(0, 0)
        if self._tokens:
            raise self._unexpected('"&&" or "||"')
        return made

    def _joined(self, level: int, depth: int) -> str:
        if level == len(_JOINS):
            return self._term(depth)
        parts = [self._joined(level + 1, depth)]
        while self._accept(*_JOINS[level]):
            parts.append(self._joined(level + 1, depth))
        return f" {_JOINS[level][0]} ".join(parts)

    def _term(self, depth: int) -> str:
        if depth > _DEEPEST:
            cause = f"this expression is nested more than {_DEEPEST} deep."
            raise InputError(cause, "Simplify it.", self._origin)
        if self._accept("!", "not"):
            return f"!({self._term(depth + 1)})"
        if self._accept("("):
            inner = self._joined(0, depth + 1)
            if not self._accept(")"):
                raise self._unexpected('")"')
            return f"({inner})"
        if probe := self._accept(*_PROBES):
            asked = " ".join([probe.upper(), *(self._word() for _ in range(_PROBES[probe]))])
            mend = "Give the providers that have it an attribute, and ask for that."
            self._source.refuse(f"{asked} cannot be tested.", mend, self._origin)
            return "true"
        name = self._word()
        operator = self._accept(*_COMPARISONS)
        return self._comparison(name, operator or "==", self._word() if operator else "true")

    def _comparison(self, name: str, operator: str, value: str) -> str:
        spelled = name if classad.is_name(name) else "'" + re.sub(r"['\\]", r"\\\g<0>", name) + "'"
        ours = _OURS.get(name.lower())
        attribute = f"(TARGET.{spelled} ?: {ours})" if ours else f"TARGET.{spelled}"
        if ours == _MEMORY and re.fullmatch(r"(?i)[0-9]+[mgt]b?", value):
            value = str(nodes.checked(Node(value, self._origin), parse_size))
        if operator in ("=", "==", "!="):
            return f"string({attribute}) {operator.ljust(2, '=')} {classad.format_value(value)}"
        if not re.fullmatch(r"-?[0-9]{1,18}", value):
            cause = f'"{operator}" compares whole numbers, and "{value[:40]}" is none.'
            raise InputError(cause, _MEND, self._origin)
        return f"int({attribute}) {operator} {int(value)}"

    def _accept(self, *wanted: str) -> str | None:
        found = self._tokens and self._tokens[0].lower() in wanted
        return self._tokens.popleft().lower() if found else None

    def _word(self) -> str:
        if not self._tokens or not re.fullmatch(r'"[^"]*"|[^=!<>()&|"]+', self._tokens[0]):
            raise self._unexpected("a name or a value")
        word: str = self._tokens.popleft()
        return word.strip('"')

    def _unexpected(self, wanted: str) -> InputError:
        found = f'"{self._tokens[0][:40]}"' if self._tokens else "its end"
        cause = f"expected {wanted} in the expression, but found {found}."
        return InputError(cause, _MEND, self._origin)
