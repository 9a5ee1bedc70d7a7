"""Parse, evaluate and explain ClassAd expressions. `docs/classads.md` describes the language."""

from rota.classad.ad import Ad
from rota.classad.analysis import Clause, Nearest, explain
from rota.classad.display import describe, format_value
from rota.classad.errors import ClassAdSyntaxError
from rota.classad.evaluation import Match, evaluate, match
from rota.classad.expression import Expression, parse
from rota.classad.lexer import is_name
from rota.classad.limits import DEFAULT_BUDGET
from rota.classad.reader import parse_ad, parse_ads
from rota.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Value

__all__ = [
    "DEFAULT_BUDGET",
    "ERROR",
    "UNDEFINED",
    "AbsTime",
    "Ad",
    "ClassAdSyntaxError",
    "Clause",
    "Expression",
    "Match",
    "Nearest",
    "RelTime",
    "Value",
    "describe",
    "evaluate",
    "explain",
    "format_value",
    "is_name",
    "match",
    "parse",
    "parse_ad",
    "parse_ads",
]
