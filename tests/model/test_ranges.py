from hypothesis import given
from hypothesis import strategies as st

from rota.model.ranges import RangeSet, among_keys

spans = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=8)


def plain(pairs):
    return {number for start, stop in pairs for number in range(start, stop)}


def same(ours, theirs):
    assert list(ours) == sorted(theirs)
    assert len(ours) == len(theirs)
    assert ours == RangeSet.each(theirs), "equal sets must have equal ranges"


@given(spans, spans)
def test_it_behaves_like_a_set(one, two):
    a, b, x, y = RangeSet(one), RangeSet(two), plain(one), plain(two)
    same(a | b, x | y)
    same(a & b, x & y)
    same(a - b, x - y)
    assert [n in a for n in range(42)] == [n in x for n in range(42)]
    assert sorted(among_keys(a, y)) == sorted(x & y)
    grown, shrunk = a.copy(), a.copy()
    grown |= b
    shrunk -= b
    same(grown, x | y)
    same(shrunk, x - y)
    same(a, x)


@given(spans, st.integers(0, 45), st.integers(0, 45))
def test_slices_and_windows(pairs, first, second):
    ours, theirs = RangeSet(pairs), sorted(plain(pairs))
    same(ours.slice(first, second), theirs[first : first + second])
    same(RangeSet(ours.within(first, second)), [n for n in theirs if first <= n < second])


@given(spans, st.integers(0, 41))
def test_flipping_one_number(pairs, number):
    ours = RangeSet(pairs)
    ours.flip(number)
    same(ours, plain(pairs) ^ {number})


def test_size_costs_nothing():
    huge = RangeSet.span(0, 10**15)
    huge.remove(5, 6)
    assert (len(huge), huge.first, huge.last) == (10**15 - 1, 0, 10**15 - 1)
    assert list(huge.spans()) == [(0, 5), (6, 10**15)]
