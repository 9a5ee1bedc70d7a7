"""ClassAd expressions in a submit file, whose strings are in the old syntax."""

import math
import time
from collections.abc import Mapping

from rota import classad
from rota.classad.oldsyntax import to_new_syntax
from rota.formats.condor.marks import known, shown
from rota.model.errors import InputError
from rota.model.limits import MAX_EXPRESSION_LENGTH


def parse(text: str) -> classad.Expression:
    source = to_new_syntax(known(text))
    if len(source) > MAX_EXPRESSION_LENGTH:
        cause = f"this expression is longer than the limit of {MAX_EXPRESSION_LENGTH:,} characters."
        raise InputError(cause, "Shorten it.")
    try:
        return classad.parse(source)
    except classad.ClassAdSyntaxError as error:
        raise InputError(f'in the expression "{shown(text)}": {error.cause}', error.mend) from None


def value_of(text: str, ad: Mapping[str, object] | None = None) -> classad.Value:
    if text.isascii() and text.isdigit() and len(text) < 19:
        return int(text)
    return classad.evaluate(parse(text), classad.Ad.of(ad) if ad else None, now=time.time())


def number(text: str) -> int | float:
    value = value_of(text) if text.strip() else None
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError(f'"{shown(text)}" is not a number.', "Write one, or arithmetic on some.")
    return value


def whole(text: str, least: int, most: int) -> int:
    value = number(text)
    if not least <= value <= most:
        raise InputError(f'"{shown(text)}" is out of range.', f"Use {least:,} to {most:,}.")
    return int(value)


def truth(text: str) -> bool:
    if text.lower() in ("true", "t", "yes", "y"):
        return True
    if text.lower() in ("false", "f", "no", "n", ""):
        return False
    if not isinstance(value := value_of(text), int | float):
        raise InputError(f'"{shown(text)}" is neither true nor false.', "Write true or false.")
    return bool(value)


def text_of(value: classad.Value) -> str:
    return value if isinstance(value, str) else classad.format_value(value)
