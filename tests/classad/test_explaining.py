import pytest

from rota.classad import Ad, Clause, Nearest, explain, parse, parse_ad

MACHINES = {
    "small": Ad.of({"Memory": 8, "Model": "T4", "Cpus": 4}),
    "large": Ad.of({"Memory": 64, "Model": "A100", "Cpus": 32}),
    "bare": Ad.of({"Cpus": 2}),
}


def clauses(text, my="[]", targets=MACHINES):
    return explain(parse(text), parse_ad(my), targets, now=0)


def test_each_clause_says_where_it_fails_and_what_comes_closest():
    assert clauses("(Cpus > 1 && (TARGET.Memory >= Want)) && (Memroy || false)", "[Want = 99]") == [
        Clause("Cpus > 1", (), (), None),
        Clause("TARGET.Memory >= Want", tuple(MACHINES), (), Nearest("Memory", "64", "large")),
        Clause("Memroy || false", tuple(MACHINES), ("Memroy",), None),
    ]


def test_it_splits_through_attributes_of_its_own_ad():
    machine = "[START = Small && MY.Night && Open; Small = Cpus < 3; Night = a && b; Open = false]"
    assert [clause.text for clause in clauses("START", machine)] == ["Cpus < 3", "a", "b", "Open"]


def test_a_cycle_is_followed_once():
    assert [clause.text for clause in clauses("A", "[A = x && A]")] == ["x", "A"]


def test_a_missing_name_is_found_through_references_and_eval():
    [clause] = clauses('Big == eval("Typo")', "[Big = TARGET.Memroy > Memory]")
    assert clause.missing == ("Memroy", "Typo")


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("3 > Memory", ("Memory", "8", "small")),
        ("Cpus == 2 * 15", ("Cpus", "32", "large")),
        ('Model == "h100"', ("Model", '"A100"', "large")),
        ('Cpus == "many"', ("Cpus", "4", "small")),
        ("Memory > Nothing", None),
        ("Disk > 1", None),
        ("MY.Cpus > 99", None),
        ("Cpus + 1 > 99", None),
    ],
)
def test_the_nearest_value_on_offer(text, nearest):
    assert clauses(text)[0].nearest == nearest


def test_with_no_targets_nothing_fails():
    assert clauses("Cpus > 1", targets={}) == [Clause("Cpus > 1", (), (), None)]
