"""Instants and lengths of time, to and from text. The local zone is the process's."""

import math
import re
import time

from rota.classad.values import AbsTime, RelTime

DAY = 86_400
_YEARS_1_TO_9999 = range(-62_135_596_800 + DAY, 253_402_300_800 - DAY)
_LONGEST_TEXT = 100

_ABSTIME = re.compile(
    r"\D*(\d{4})"
    + r"(?:\D*?(\d\d))??" * 5
    + r"\s*(?:(?P<utc>[zZ])|(?P<sign>[-+])(\d\d):?(\d\d))?\s*",
    re.ASCII,
)
_RELTIME = re.compile(
    r"(-)?(?:(\d+)[+d])?(?:(\d+)(?:h|:(?=\d+[:m])))?(?:(\d+)[:m])?(?:(\d+\.?\d*|\.\d+)s?)?",
    re.ASCII | re.IGNORECASE,
)


def instant(seconds: float, offset: int | None = None) -> AbsTime | None:
    """In the local zone unless an offset is given. None if no calendar reaches that far."""
    if not math.isfinite(seconds) or int(seconds) not in _YEARS_1_TO_9999:
        return None
    if offset is None:
        offset = time.localtime(int(seconds)).tm_gmtoff
    return AbsTime(int(seconds), offset) if int(seconds) + offset in _YEARS_1_TO_9999 else None


def wall_clock(moment: AbsTime) -> time.struct_time:
    return time.gmtime(moment.seconds + moment.offset)


def breakdown(seconds: float) -> tuple[int, int, int, float]:
    """The days, hours, minutes and seconds in a length of time, without its sign."""
    whole = int(abs(seconds))
    return whole // DAY, whole // 3600 % 24, whole // 60 % 60, abs(seconds) % 60


def format_interval(seconds: int) -> str:
    days, hours, minutes, rest = breakdown(seconds)
    text = f"{days}+{hours:02}:{minutes:02}:{int(rest):02}".lstrip("0+:") or "0"
    return "-" + text if seconds < 0 else text


def format_reltime(length: RelTime) -> str:
    """To the whole second."""
    if not math.isfinite(length.seconds):
        return str(length.seconds)
    days, hours, minutes, seconds = breakdown(length.seconds)
    text = f"{int(seconds):02}"
    if days or hours or minutes:
        text = f"{minutes:02}:{text}"
    if days or hours:
        text = f"{hours:02}:{text}"
    return "-" * (length.seconds <= -1) + (f"{days}+{text}" if days else text)


def format_abstime(moment: AbsTime) -> str:
    hours, minutes = divmod(abs(moment.offset) // 60, 60)
    zone = f"{'+' if moment.offset > 0 else '-'}{hours:02}:{minutes:02}"
    fields = wall_clock(moment)
    return f"{fields.tm_year:04}{time.strftime('-%m-%dT%H:%M:%S', fields)}{zone}"


def parse_abstime(text: str) -> AbsTime | None:
    from datetime import date  # Few expressions need it, and every command imports this module.

    found = _ABSTIME.fullmatch(text) if len(text) <= _LONGEST_TEXT else None
    if found is None:
        return None
    written = [int(digits) for digits in found.groups()[:6] if digits]
    year, month, day, hour, minute, second = written + [0, 1, 1, 0, 0, 0][len(written) :]
    try:
        days = (date(year, month, 1) - date(1970, 1, 1)).days + day - 1
    except ValueError:
        return None
    seconds = days * DAY + hour * 3600 + minute * 60 + second
    if found["utc"]:
        return instant(seconds, 0)
    if found["sign"]:
        offset = int(found["sign"] + "1") * (int(found[9]) * 3600 + int(found[10]) * 60)
        return instant(seconds - offset, offset)
    return instant(time.mktime((year, month, day, hour, minute, second, 0, 0, -1)))


def parse_reltime(text: str) -> RelTime | None:
    found = _RELTIME.fullmatch(text.replace(" ", "")) if len(text) <= _LONGEST_TEXT else None
    if found is None:
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    total = days * DAY + hours * 3600 + minutes * 60 + seconds
    return RelTime(-total if found[1] else total)
