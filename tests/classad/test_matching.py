import time

import pytest

from rota.classad import (
    ERROR,
    UNDEFINED,
    Ad,
    RelTime,
    describe,
    evaluate,
    format_value,
    match,
    parse,
    parse_ad,
)

NOON_UTC = 1_783_252_800


@pytest.fixture
def ten_hours_east(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "AEST-10")
        time.tzset()
        yield
    time.tzset()


def value(text, **options):
    return evaluate(parse(text), now=NOON_UTC, **options)


def test_both_sides_must_accept():
    job = parse_ad("[Requirements = Memory >= 8; Rank = Memory; RequestCpus = 4]")
    found = match(job, parse_ad("[Memory = 16; Requirements = RequestCpus <= 2]"), now=0)
    assert (found.job_accepts, found.machine_accepts, found.matched) == (True, False, False)
    assert found.rank == 16.0


@pytest.mark.parametrize(
    ("requirements", "accepted"), [("1", True), ("Nothing", False), ('"yes"', False), ("0", False)]
)
def test_only_true_accepts_and_absent_is_true(requirements, accepted):
    assert match(Ad.of({"Requirements": parse(requirements)}), Ad(), now=0).matched is accepted


@pytest.mark.parametrize(
    ("rank", "score"), [("true", 1), ("-2.5", -2.5), ('"9"', 0), ("x", 0), ("0.0 / 0", 0)]
)
def test_a_rank_that_is_not_a_number_is_zero(rank, score):
    assert match(Ad.of({"Rank": parse(rank)}), Ad(), now=0).rank == score


@pytest.mark.parametrize(
    ("start", "used"),
    [
        ("time() > 0", True),
        ("TARGET.Age > 0", True),
        ('eval("ti" "me()") > 0', True),
        ('formatTime() != ""', True),
        ('formatTime(0) != ""', False),
        ("true || time() > 0", False),
    ],
)
def test_a_match_knows_whether_it_read_the_clock(start, used):
    machine = parse_ad(f"[Requirements = START; START = {start}]")
    found = match(parse_ad("[Age = CurrentTime - 1]"), machine, now=NOON_UTC)
    assert (found.matched, found.used_clock) == (True, used)


@pytest.mark.usefixtures("ten_hours_east")
@pytest.mark.parametrize(
    "night",
    [
        'int(formatTime(time(), "%H")) >= 20',
        "splitTime(CurrentTime).Hours >= 20",
        "getHours(currentTime()) >= 20",
        'dayTime() >= relTime("20h")',
    ],
)
def test_only_at_night_means_the_local_night(night):
    machine = Ad.of({"Requirements": parse(night)})
    assert match(Ad(), machine, now=NOON_UTC).matched
    assert not match(Ad(), machine, now=NOON_UTC + 10 * 3600).matched


@pytest.mark.usefixtures("ten_hours_east")
def test_a_date_without_a_zone_is_local():
    assert value('absTime("2026-07-05 22:00") =?= currentTime()') is True
    assert value('formatTime(splitTime(time()), "%H %Z")') == "22 AEST"
    assert value("timeZoneOffset()") == RelTime(36_000)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1+02:03:04", 93784), ("1d 2h 3m 4s", 93784), ("2:03", 123), ("-1:00:00.5", -3600.5)],
)
def test_lengths_of_time_from_text(text, seconds):
    assert value(f'relTime("{text}")') == RelTime(seconds)


@pytest.mark.parametrize(
    "text",
    [
        "20200301T123000Z",
        "2020-03-01 12:30z",
        "2020-03-01T13:30+01:00",
        "2020/03/01 04:30:00 -0800",
    ],
)
def test_dates_from_text(text):
    assert value(f'int(absTime("{text}"))') == 1_583_065_800


def test_times_can_be_shown():
    times = '{absTime("2020-03-01T12:30:45+01:00"), relTime(1.5)}'
    assert format_value(value(times)) == times
    assert describe(parse(times), now=0)["value"] == [
        {"type": "abstime", "value": "2020-03-01T12:30:45+01:00"},
        {"type": "reltime", "value": 1.5},
    ]


def test_chance_follows_the_seed():
    dice = "{random(1000000), random(1000000), random()}"
    first, second, fraction = value(dice, seed=1)
    assert value(dice, seed=1) == [first, second, fraction] != value(dice, seed=2)
    assert first != second and 0 <= fraction < 1
    assert value("random(0)") is ERROR


def test_the_host_is_never_asked():
    assert value('userHome("root")') is UNDEFINED
