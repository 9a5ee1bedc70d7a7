import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.classad import ClassAdSyntaxError, describe, is_name, parse, parse_ads
from rota.classad.registry import BUILTINS
from tests.classad.grammar import Grammar

PIECES = r"""( ) [ ] { } , ; . ? : ?: = == =?= is ! - + * / /* */ // < >>> && || a b MY 'x' '' "s"
    "\n" "\0" "\303" \ " ' 0 0.0 1 1.5 .5 1e999 9223372036854775808 true undefined size é"""
EXTREMES = r"""0 -1 1e308 1e999 -1e999 0.0/0 9223372036854775807 -9223372036854775808 true error
    undefined "" "\0" "é" "%" "0001" "9999-99" "0x1p9999" "(?L)" "\\1" {} {1e999,{}} [] MY
    relTime(1e999) relTime(0.0/0) relTime(-1e308) absTime(0,86400) absTime(253402214399)"""
near_expressions = st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]), max_size=8).map("".join)


@given(st.text() | near_expressions)
def test_any_text_is_an_expression_or_a_syntax_error(text):
    try:
        expression = parse(text)
    except ClassAdSyntaxError as error:
        assert error.cause and error.mend
        assert 1 <= error.line <= text.count("\n") + 1
        assert 1 <= error.column <= len(text) + 1
    else:
        assert expression.text == text
        assert parse(str(expression)) == expression


@given(st.text() | near_expressions, st.sampled_from(["", "A = ", "[A = "]))
def test_any_text_is_some_ads_or_a_syntax_error(text, opening):
    try:
        ads = parse_ads(opening + text)
    except ClassAdSyntaxError as error:
        assert error.cause and error.mend
    else:
        assert all(parse_ads(str(ad)) == [ad] for ad in ads)


@given(st.integers(0, 10**9))
def test_the_canonical_form_is_one_line_with_the_same_tree(seed):
    expression = parse(Grammar(seed).any(4))
    again = parse(str(expression))
    assert "\n" not in str(expression)
    assert again.tree == expression.tree
    assert describe(again, now=0) == describe(expression, now=0)


@given(st.sampled_from(sorted(BUILTINS)), st.lists(st.sampled_from(EXTREMES.split()), max_size=3))
def test_no_arguments_make_a_function_raise(name, arguments):
    answer = describe(parse(f"{name}({', '.join(arguments)})"), now=0)
    assert json.loads(json.dumps(answer, allow_nan=False)) == answer


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("a&&(b ||\n c) // why", "a && (b || c)"),
        ("x IS Undefined", "x =?= undefined"),
        ("x ? : -1", "x ?: -1"),
        ("f( 1;2 )[0] . 'a b'", "f(1, 2)[0].'a b'"),
        ("[;a=1;b={ };]", "[a = 1; b = {}]"),
        (r'"caf\303\251" "\t"', r'"café\t"'),
        ("-9223372036854775808", "-9223372036854775808"),
        ("--0", "- 0"),
    ],
)
def test_canonical_form(text, canonical):
    assert str(parse(text)) == canonical


@pytest.mark.parametrize(
    ("text", "line", "column", "advice"),
    [
        ('OpSys = "LINUX"', 1, 7, "`==`"),
        ("Cpus => 2", 1, 6, "`>=`"),
        ("a\n  and b", 2, 3, "`&&`"),
        ("(a OR b)", 1, 4, "`||`"),
        ("not Busy", 1, 5, "`!`"),
        ("a in {1}", 1, 3, "member"),
        ("Memory >= 16G", 1, 11, "16 * 1024"),
        ("Memory >= 1.5TiB", 1, 11, "1.5 * 1024 * 1024"),
        ('Name == "gpu', 1, 9, 'closing "'),
        ("1 /* why", 1, 3, "`*/`"),
        ("(1 + 2", 1, 7, "`)`"),
        ("", 1, 1, "a value"),
        ("007", 1, 1, "zeros"),
        ("$(Memory)", 1, 1, "bare name"),
        ("9223372036854775808", 1, 1, "real"),
    ],
)
def test_a_mistake_says_where_and_how_to_mend_it(text, line, column, advice):
    with pytest.raises(ClassAdSyntaxError) as raised:
        parse(text)
    assert (raised.value.line, raised.value.column) == (line, column)
    assert advice in raised.value.mend


def test_references_are_attributes_and_not_scopes_or_functions():
    expression = parse('TARGET.Memory > size(my.Tags) && Gpu.Mem > CPUS && TARGET["Disk"]')
    assert expression.references == {"memory", "tags", "gpu", "cpus", "disk"}


def test_names():
    assert all(map(is_name, ["Cpus", "_x1", "TARGET"]))
    assert not any(map(is_name, ["", "1x", "a b", "a.b", "a\n", "True", "isnt", "é"]))


def test_an_expression_is_compiled_once_and_can_be_pickled():
    expression = parse("a  + 1")
    assert pickle.loads(pickle.dumps(expression)) is expression
