from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from rota.model import command
from rota.model.job import StepSpec, Table
from rota.model.join import Join
from rota.model.ranges import RangeSet
from rota.model.space import Parameters

UNITS = Table(names=["sample", "lane"], columns=[["b", "a", "b", "b"], ["1", "1", "2", "2"]])
DEPTH = Table(names=["depth"], columns=[["10", "30"]])
SEED = Table(names=["seed"], numbers=[(1, 5, 2), (9, 9, 1)])
PARAMETERS = Parameters([UNITS, DEPTH, SEED])
eaches = st.lists(st.sampled_from(list(PARAMETERS)), unique=True)


def tasks(space):
    return [space.params(position) for position in range(space.size)]


def test_the_last_parameter_varies_fastest():
    expected = [{"depth": d, "seed": s} for d, s in product(["10", "30"], ["1", "3", "5", "9"])]
    assert tasks(PARAMETERS.space(["depth", "seed"])) == expected


def test_a_column_gives_its_distinct_values_and_a_table_its_rows():
    assert tasks(PARAMETERS.space(["sample"])) == [{"sample": "b"}, {"sample": "a"}]
    assert PARAMETERS.space(["lane", "sample"]).size == 4


def test_an_array_task_is_known_by_its_value():
    space = PARAMETERS.space(["seed"], indexed=True)
    assert [space.index(position) for position in range(4)] == [1, 3, 5, 9]
    assert [space.position(index) for index in (0, 1, 2, 9, 10)] == [None, 0, None, 3, None]


@given(eaches, eaches, st.sets(st.integers(0, 31)), st.booleans())
def test_a_join_finds_exactly_the_tasks_that_agree(ours, theirs, chosen, everything):
    source, target = PARAMETERS.space(ours), PARAMETERS.space(theirs)
    chosen = {position for position in chosen if position < source.size}
    shared = set() if everything else set(ours) & set(theirs)
    expected = [
        at
        for at, params in enumerate(tasks(target))
        if any(all(source.params(p)[name] == params[name] for name in shared) for p in chosen)
    ]
    assert list(Join(source, target, everything).image(RangeSet.each(chosen))) == expected


@given(eaches, st.sampled_from(list(PARAMETERS)), st.sets(st.sampled_from(["a", "1", "3", "30"])))
def test_where_finds_tasks_by_value(names, name, values):
    space = PARAMETERS.space(names)
    expected = [at for at, params in enumerate(tasks(space)) if params.get(name) in values]
    assert list(space.where(name, values)) == expected


def test_inputs_gather_the_values_that_agree_with_the_task():
    step = StepSpec(name="merge", argv=["x"], each=["sample"], inputs=["$sample.$lane", "ref"])
    gathered = [command.inputs(PARAMETERS, step, p, {"sample": s}) for p, s in enumerate("ba")]
    assert gathered == [["b.1", "b.2", "ref"], ["a.1", "ref"]]
