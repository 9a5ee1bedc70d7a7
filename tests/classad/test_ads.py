import enum

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.classad import (
    UNDEFINED,
    Ad,
    ClassAdSyntaxError,
    evaluate,
    format_value,
    parse,
    parse_ad,
    parse_ads,
)

awkward = st.lists(st.sampled_from([*"\\\"'\n\r\0 n\u2028", "012", "134"])).map("".join)
strings = st.text() | awkward
values = st.recursive(
    strings | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False),
    lambda inner: st.lists(inner) | st.dictionaries(strings.map(str.lower), inner),
    max_leaves=6,
)


def value(text, ad, target=None):
    return evaluate(parse(text), ad, target, now=0)


def test_names_ignore_case_and_keep_their_first_spelling_and_place():
    ad = Ad.of({"RetryCount": 0, "Cmd": "x"})
    newer = ad.updated({"retrycount": 1, "Extra": None})
    assert list(newer) == ["RetryCount", "Cmd", "Extra"]
    assert (value("RETRYCOUNT", ad), value("RETRYCOUNT", newer)) == (0, 1)
    assert "extra" in newer and "extra" not in ad
    assert value("Extra", newer) is UNDEFINED
    assert {ad: "found"}[parse_ad('[cmd = "x"; retrycount = 0]')] == "found"


def test_a_string_is_never_parsed_but_an_expression_is_evaluated():
    ad = Ad.of({"Text": "1 + 1", "Sums": [parse("1 + 1")]})
    assert value("{Text, Sums}", ad) == ["1 + 1", [2]]


def test_an_enumeration_is_its_plain_value():
    colour = enum.StrEnum("Colour", ["RED"])
    assert value('Colour =?= "red"', Ad.of({"Colour": colour.RED})) is True


def test_what_an_ad_cannot_hold_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nest"):
        Ad.of({"A": endless})
    with pytest.raises(TypeError, match="bytes"):
        Ad.of({"A": b""})


@given(values, strings)
def test_any_value_and_name_survive_as_text(original, name):
    ad = Ad.of({"A": original, f"B{name}": 1})
    old = ad.to_old_text()
    assert old.count("\n") == 2 and "\r" not in old and " \n" not in old
    assert parse_ad(old) == parse_ad(str(ad)) == ad
    assert value("A", parse_ad(old)) == value(format_value(original), None) == original


def test_old_text_is_plain():
    ad = Ad.of({"Cmd": r'C:\new "x"', "ExitCode": -1, "Requirements": parse("a&&\nb")})
    assert ad.to_old_text() == 'Cmd = "C:\\new \\"x\\""\nExitCode = -1\nRequirements = a && b\n'


def test_a_backslash_is_ordinary_in_the_old_syntax():
    ad = parse_ad('Digits = regexp("^\\d+$", "42")\nDrive = "C:\\"\n')
    assert value("{Digits, Drive}", ad) == [True, "C:\\"]


def test_a_later_line_wins_and_an_empty_one_removes():
    ad = parse_ad(
        "\ufeffA = 1\r\nRequirements = false\r\n# note\r\n\r\n a=2\r\nRequirements = \r\n"
    )
    assert ad.to_old_text() == "A = 2\n"


def test_an_attribute_called_target_does_not_hide_the_other_ad():
    job = parse_ad('TARGET = "linux"\n')
    assert value("{TARGET, MY.TARGET, TARGET.Cpus}", job, Ad.of({"Cpus": 8})) == ["linux"] * 2 + [8]


@pytest.mark.parametrize(
    "text", ["A = 1\n\n \nA = 2", "// two\n[A = 1]\n[A = 2;]", "{[A = 1], [A = 2]}"]
)
def test_several_ads(text):
    assert parse_ads(text) == [Ad.of({"A": 1}), Ad.of({"A": 2})]


def test_empty_text_is_an_empty_ad_or_no_ads():
    assert (parse_ad("\n"), parse_ads("\n")) == (Ad(), [])


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("A = 1\nB = 1 and 2\n", (2, 7)),
        ("A = 1\nnonsense\n", (2, 1)),
        ("[A = 1\n B = 2]", (2, 2)),
        ("[] []", (1, 1)),
    ],
)
def test_a_mistake_in_an_ad_has_its_place(text, place):
    with pytest.raises(ClassAdSyntaxError) as raised:
        parse_ad(text)
    assert (raised.value.line, raised.value.column) == place
