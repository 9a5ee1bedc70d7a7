from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.model import text
from rota.model.errors import InputError
from rota.model.ids import Reference, parse_reference
from rota.model.units import format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("written", "mib"),
    [("4G", 4096), ("4GB", 4096), ("4 gib", 4096), ("512", 512), ("1.5G", 1536), ("1K", 1)],
)
def test_sizes(written, mib):
    assert parse_size(written) == mib


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("2 Hours", 7200),
        ("60", 3600),
        ("1:30", 90),
        ("1:02:03", 3723),
        ("2-12", 216000),
        ("1-0:30", 88200),
        ("0.1s", 1),
    ],
)
def test_times(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize("written", ["", "lots", "-1", "4X", "1,5G", "9" * 17, "1:2:3:4", "1h30"])
def test_nonsense_is_refused(written):
    for parse in (parse_size, parse_duration):
        with pytest.raises(InputError):
            parse(written)


@given(st.text("0123456789.:- hmsGB"))
def test_any_text_gives_a_number_or_a_clear_error(written):
    for parse in (parse_size, parse_duration):
        with suppress(InputError):
            assert parse(written) >= 0


def test_amounts_are_printed_as_they_can_be_typed():
    assert [format_size(n) for n in (512, 1536, 4096)] == ["512M", "1.5G", "4G"]
    assert [format_duration(n) for n in (0.26, 90, 3600, 90061)] == ["0.3s", "1m30s", "1h", "1d1h"]


def test_a_value_is_put_in_once_and_stays_text():
    filled = text.fill("$a ${b:basestem}.gz $$a 5$ $open", {"a": "$b", "b": "x/y.txt"})
    assert filled == "$b y.gz $a 5$ ${open}"


@given(st.text("$a{}:x "))
def test_escaped_text_fills_to_itself(written):
    assert text.fill(text.escape(written), {"a": "!"}) == written


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("12", Reference(12)),
        ("12/map", Reference(12, "map")),
        ("12/map:3", Reference(12, "map", 3)),
        ("12:3", Reference(12, None, 3)),
        ("12_3", Reference(12, None, 3)),
        ("last/map:0", Reference("last", "map", 0)),
    ],
)
def test_ids(written, meant):
    assert parse_reference(written) == meant
