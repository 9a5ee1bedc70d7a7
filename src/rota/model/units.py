"""Sizes and durations: one reader for flags, files and the API, and one way to print them."""

import math
import re
from fractions import Fraction

from rota.model.errors import InputError
from rota.model.limits import MAX_NUMBER

_NUMBER = r"([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgtp])(?:i?b?)|(b))?", re.IGNORECASE)
_BYTES = {prefix: 2 ** (10 * power) for power, prefix in enumerate("bkmgtp")}

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_TERM = re.compile(rf"{_NUMBER}\s*([a-z]+)\s*")
_CLOCK = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")


def parse_size(text: str) -> int:
    """Read `4G`, `4GB`, `4GiB` or a bare number of MiB, rounding up to whole MiB."""
    found = _SIZE.fullmatch(text.strip())
    if not found:
        raise InputError(f'"{text}" is not a size.', "Write it like 512M or 4G.")
    number, prefix, plain_bytes = found.groups()
    mib: int = math.ceil(Fraction(number) * _BYTES[(prefix or plain_bytes or "m").lower()] / 2**20)
    if mib > MAX_NUMBER:
        raise InputError(f'"{text}" is too large a size.', "Check the unit: G is 1024 M.")
    return mib


def parse_duration(text: str) -> int:
    """Read `90s`, `1h30m`, `1.5h` or one of Slurm's forms, rounding up to whole seconds."""
    plain = text.strip().lower()
    seconds = _read_slurm_time(plain)
    if seconds is None:
        seconds = _read_terms(plain)
    if seconds is None:
        raise InputError(
            f'"{text}" is not a time.',
            "Write it like 90s, 1h30m or 2-12:00:00. A bare number is minutes.",
        )
    if seconds > MAX_NUMBER:
        raise InputError(f'"{text}" is too long a time.', "A bare number is minutes.")
    return math.ceil(seconds)


def _read_slurm_time(text: str) -> Fraction | None:
    if re.fullmatch(_NUMBER, text):
        return Fraction(text) * 60
    found = _CLOCK.fullmatch(text)
    if not found:
        return None
    days, fields = found[1], [int(field) for field in found[2].split(":")]
    # After a day count the fields start at hours; without one, two fields are minutes:seconds.
    scales = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    return Fraction(int(days or 0) * 86400 + sum(map(int.__mul__, fields, scales)))


def _read_terms(text: str) -> Fraction | None:
    total, at = Fraction(0), 0
    while (term := _TERM.match(text, at)) and term[2] in _SECONDS:
        total += Fraction(term[1]) * _SECONDS[term[2]]
        at = term.end()
    return total if text and at == len(text) else None


def format_size(mib: float) -> str:
    for scale, unit in ((2**20, "T"), (1024, "G")):
        if mib >= scale:
            return f"{mib / scale:.1f}".removesuffix(".0") + unit
    return f"{mib:.0f}M"


def format_duration(seconds: float) -> str:
    """The two largest units, as in `1h30m`; tenths below ten seconds."""
    if seconds < 10:
        return f"{max(seconds, 0):.1f}".removesuffix(".0") + "s"
    rest = round(seconds)
    parts: list[str] = []
    for scale, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")):
        count, rest = divmod(rest, scale)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])


def plural(count: float, noun: str, nouns: str = "") -> str:
    """A count with its noun, as in `1 task` and `5,000 tasks`."""
    if count == 1:
        return f"1 {noun}"
    number = f"{int(count):,}" if count == int(count) else f"{count:g}"
    return f"{number} {nouns or noun + 's'}"
