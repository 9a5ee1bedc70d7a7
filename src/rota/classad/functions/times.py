"""The clock and the calendar."""

import math
import time
from collections.abc import Callable

from rota.classad import calendar
from rota.classad.functions.conversions import to_integer
from rota.classad.registry import builtin
from rota.classad.runtime import Datum, Scope, Term
from rota.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Scalar, Special, lower, wrap

_LONGEST_FORMAT = 1_000


@builtin("time")
def unix_time(scope: Scope) -> int:
    return scope.run.now()


@builtin("currentTime")
def current_time(scope: Scope) -> AbsTime | Special:
    return calendar.instant(scope.run.now()) or ERROR


@builtin("timeZoneOffset")
def time_zone_offset(scope: Scope) -> Datum:
    now = current_time(scope)
    return now if isinstance(now, Special) else RelTime(float(now.offset))


@builtin("dayTime")
def day_time(scope: Scope) -> Datum:
    now = current_time(scope)
    if isinstance(now, Special):
        return now
    return RelTime(float((now.seconds + now.offset) % calendar.DAY))


@builtin("absTime")
def absolute_time(scope: Scope, value: "Datum | None" = None, zone: "Datum | None" = None) -> Datum:
    if value is None:
        return current_time(scope)
    if isinstance(value, Special):
        return value
    offset = None if zone is None else to_integer(zone)
    if isinstance(offset, Special) or isinstance(zone, bool | str):
        return ERROR
    match value:
        case str() if zone is None:
            return calendar.parse_abstime(value) or ERROR
        case AbsTime():
            return value
        case RelTime():
            return calendar.instant(value.seconds, offset) or ERROR
        case int() | float() if not isinstance(value, bool):
            return calendar.instant(value, offset) or ERROR
    return ERROR


@builtin("relTime", passes_undefined=True)
def relative_time(value: Datum) -> Datum:
    match value:
        case str():
            return calendar.parse_reltime(value) or ERROR
        case AbsTime() | RelTime():
            return RelTime(float(value.seconds))
        case int() | float() if not isinstance(value, bool):
            return RelTime(float(value))
    return ERROR


@builtin("interval")
def interval(value: Datum) -> Datum:
    seconds = to_integer(value)
    return ERROR if isinstance(seconds, Special) else calendar.format_interval(wrap(seconds, 32))


def _moment(value: Datum) -> AbsTime | None:
    """A number is an instant in the local zone."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return calendar.instant(value)
    return value if isinstance(value, AbsTime) else None


@builtin("formatTime", object, str)
def format_time(scope: Scope, value: "Datum | None" = None, template: str = "%c") -> Datum:
    if isinstance(value, Scope):
        value = _reassembled(value)
    moment = _moment(scope.run.now() if value is None else value)
    if moment is None or len(template) > _LONGEST_FORMAT:
        return ERROR
    scope.run.spend(len(template))
    local = time.localtime(moment.seconds)  # Unlike the other, it knows its zone's name.
    fields = local if local.tm_gmtoff == moment.offset else calendar.wall_clock(moment)
    try:
        return time.strftime(template, fields)
    except ValueError:
        return ERROR


def _reassembled(parts: Scope) -> Datum:
    """The instant that `splitTime` took apart."""
    keys = ("year", "month", "day", "hours", "minutes", "seconds", "offset")
    values = [parts.own(key) if key in parts.attributes else UNDEFINED for key in keys]
    numbers = [value for value in values if type(value) is int]
    if len(numbers) < len(keys):
        return ERROR
    *fields, offset = numbers
    utc = calendar.parse_abstime("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(*fields))
    return (utc and calendar.instant(utc.seconds - offset, offset)) or ERROR


@builtin("splitTime", passes_undefined=True)
def split_time(scope: Scope, value: Datum) -> Datum:
    parts: dict[str, Scalar]
    if moment := _moment(value):
        names = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
        fields = dict(zip(names, calendar.wall_clock(moment), strict=False))
        parts = {"Type": "AbsoluteTime", **fields, "Offset": moment.offset}
    elif isinstance(value, RelTime) and math.isfinite(value.seconds):
        amounts = list(calendar.breakdown(value.seconds))
        if value.seconds < 0:  # The first amount that is not zero carries the sign.
            amounts[next(index for index, amount in enumerate(amounts) if amount)] *= -1
        units = ("Days", "Hours", "Minutes", "Seconds")
        parts = {"Type": "RelativeTime", **dict(zip(units, amounts, strict=True))}
    else:
        return ERROR
    scope.run.spend(8 * len(parts))
    return Scope({lower(name): (name, Term.constant(v)) for name, v in parts.items()}, scope.run)


def _field(
    name: str, of_date: Callable[[time.struct_time], int] | None, unit: int | None = None
) -> None:
    """`unit` says which of days, hours, minutes and seconds it takes from a length of time."""

    @builtin(name)
    def field(value: Datum) -> Datum:
        if isinstance(value, AbsTime) and of_date:
            return of_date(time.localtime(value.seconds))
        if isinstance(value, RelTime) and unit is not None and math.isfinite(value.seconds):
            amount = int(calendar.breakdown(value.seconds)[unit])
            return wrap(-amount if value.seconds < 0 else amount)
        return ERROR


_field("getYear", lambda date: date.tm_year)
_field("getMonth", lambda date: date.tm_mon)
_field("getDayOfYear", lambda date: date.tm_yday - 1)
_field("getDayOfMonth", lambda date: date.tm_mday)
_field("getDayOfWeek", lambda date: (date.tm_wday + 1) % 7)
_field("getDays", None, 0)
_field("getHours", lambda date: date.tm_hour, 1)
_field("getMinutes", lambda date: date.tm_min, 2)
_field("getSeconds", lambda date: date.tm_sec, 3)
