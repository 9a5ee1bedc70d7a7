"""Without its limit, each of these would overflow the stack or run for hours."""

import subprocess
import sys

import pytest

from rota.classad import ERROR, UNDEFINED, Ad, ClassAdSyntaxError, evaluate, explain, parse
from rota.classad.limits import MAX_NESTING

NESTINGS = ["({})", "-{}", "{{{}}}", "[a = {}]", "{}.a", "x[{}]", "int({})", "1 ? {} : 0", "(1+{})"]


def value(text, **attributes):
    return evaluate(parse(text), Ad.of(attributes), now=0)


def nested(form, levels):
    before, after = form.format("@").split("@")
    return before * levels + "x" + after * levels


def ladder(form, rungs, foot):
    """A0 is `foot`, and each later rung is `form` of the one below."""
    return {"A0": foot} | {f"A{n + 1}": parse(form.replace("@", f"A{n}")) for n in range(rungs)}


@pytest.mark.parametrize("form", NESTINGS)
def test_deep_nesting_is_a_syntax_error(form):
    with pytest.raises(ClassAdSyntaxError, match="nests"):
        parse(nested(form, 5000))


@pytest.mark.parametrize("form", NESTINGS[:-1])
def test_nesting_up_to_the_limit_works(form):
    expression = parse(nested(form, MAX_NESTING - 1))
    assert parse(str(expression)) == expression
    assert evaluate(expression, now=0) is not ERROR


@pytest.mark.parametrize(
    ("link", "end", "expected"),
    [("x == 1 || ", "x == 2", True), ("1 + ", "0", 5000), ("y ?: ", "x", 2), ("0 ? 1 : ", "x", 2)],
)
def test_long_chains_work(link, end, expected):
    assert value(str(parse(link * 5000 + end)), x=2) == expected


@pytest.mark.parametrize(
    "text",
    ["1+" * 60_000 + "1", f'"{"x" * 2**21}"', "9" * 5000],
    ids=["tokens", "string", "digits"],
)
def test_huge_text_is_a_syntax_error(text):
    with pytest.raises(ClassAdSyntaxError):
        parse(text)


def test_references_go_deep_but_not_for_ever():
    attributes = ladder("@ + 1", 2000, 0)
    assert value("A120", **attributes) == 120
    assert value("A2000", **attributes) is ERROR


@pytest.mark.parametrize(
    ("form", "foot"),
    [
        ("@ + @", 1),
        ("{@, @}", 1),
        ("[a = @; b = @]", 1),
        ("strcat(@, @)", "x" * 1000),
        ("isError(@) || isError(@)", 1),
        ('eval("@") + eval("@")', 1),
        ('replaceAll(".", @, "xxxxxxxx")', "x"),
    ],
)
def test_exponential_growth_is_an_error(form, foot):
    assert value("A40", **ladder(form, 40, foot)) is ERROR


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("A", UNDEFINED),
        ("[x = A.x].x", UNDEFINED),
        ("{A}", ERROR),
        ("[x = A]", ERROR),
        ("MY", ERROR),
        ("evalInEachContext(A, {[]})", ERROR),
    ],
)
def test_cycles_end(definition, expected):
    assert value("A", A=parse(definition)) is expected


def test_eval_of_itself_ends():
    assert value("eval(Text)", Text="eval(Text)") is ERROR


@pytest.mark.parametrize(
    "text",
    [
        'join(Big, split(Words, " "))',
        "member(Big, split(Words))",
        " || ".join(["Big < Big"] * 1000),
    ],
    ids=["join", "member", "compare"],
)
def test_work_on_huge_strings_is_counted(text):
    assert value(text, Big="x" * 500_000, Words="a " * 10_000) is ERROR


@pytest.mark.parametrize(
    "pattern",
    [
        "^(a|aa)+$",
        "((a{1000}){1000}){1000}",
        "a{999999999}",
        "(" * 40 + "a" + ")+" * 40,
        "(" * 4000 + ")" * 4000,
        "(?R)",
        "a" * 20_000,
    ],
    ids=lambda pattern: pattern[:24],
)
def test_a_runaway_pattern_is_an_error(pattern):
    assert value("regexp(Pattern, Text)", Pattern=pattern, Text="a" * 80 + "!") is ERROR


def test_the_budget_is_the_callers_to_set():
    expression = parse("1 + 2 + 3")
    assert evaluate(expression, now=0, budget=10) == 6
    assert evaluate(expression, now=0, budget=2) is ERROR


def test_clauses_share_one_budget():
    job = Ad.of(ladder("@ + @", 40, 1))
    found = explain(parse(" && ".join(["A40 > 0"] * 3000)), job, {"node": Ad()}, now=0)
    assert [clause.failing for clause in found] == [("node",)] * 3000


def test_a_caller_deep_in_its_own_stack_gets_an_error_value():
    ad, expression = Ad.of(ladder("@ + 1", 120, 0)), parse("A120")

    def descend(levels):
        return descend(levels - 1) if levels else evaluate(expression, ad, now=0)

    assert descend(sys.getrecursionlimit() - 200) is ERROR


def test_importing_loads_neither_regex_nor_the_rest_of_rota():
    code = "import sys, rota.classad; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "regex" not in loaded
    assert {name.split(".")[1] for name in loaded if name.startswith("rota.")} == {"classad"}
