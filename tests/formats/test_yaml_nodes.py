import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rota.formats.yaml_nodes import read_yaml
from rota.model.errors import InputError


def plain(node):
    if isinstance(node.value, dict):
        return {key: plain(value) for key, value in node.value.items()}
    return [plain(item) for item in node.value] if isinstance(node.value, list) else node.value


def test_own_keys_beat_merged_ones_and_earlier_sources_beat_later():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n"
    merged = read_yaml(text, "f").value["c"]
    assert plain(merged) == {"x": "3", "y": "1", "z": "2"}
    assert [node.origin.line for node in merged.value.values()] == [4, 1, 2]


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("a:\n\tb: 1", 2, "tabs"),
        ("a: 1\nb: echo x: y", 2, "Quote"),
        ("a: 1\nb: 'open\nc: 2\n", 2, "Close the quote"),
        ("a: [1,\n  x${name}]", 2, '"${name}"'),
        ('a: "\\d"', 1, "single quotes"),
        ("a: 1\nb:\xa02\nc: 3", 2, "no-break space"),
        ("a: 1\n---\nb: 2", 3, "second YAML document"),
        ("a: 1\nb: \x1b[0m", 2, "U+001B"),
        ("a: &a [*a]", 1, "alias"),
        ("a: {<<: 1}", 1, "a mapping"),
        ("a: " + "[" * 200_000, 1, "nested deeper"),
        ("- " * 200_000, 1, "nested deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_refused_with_their_line(text, line, said):
    with pytest.raises(InputError) as caught:
        read_yaml(text, "f")
    assert caught.value.origin.line == line
    assert said in str(caught.value)


def test_aliases_that_multiply_are_refused():
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 30)]
    with pytest.raises(InputError, match="aliases expand"):
        read_yaml("\n".join(["k0: &k0 x", *levels]), "f")


_TEXT = st.text("ab: #'\"\n-[{$é", max_size=6)


@given(st.recursive(_TEXT, lambda v: st.lists(v) | st.dictionaries(_TEXT, v), max_leaves=8))
def test_whatever_pyyaml_writes_is_read_back(value):
    assert plain(read_yaml(yaml.safe_dump(value), "f")) == value


@given(st.lists(st.sampled_from([*"[]{}:,-?|>!'\"\n\t \x85", "a", "&a ", "*a", "<<: ", "---\n"])))
def test_any_text_gives_nodes_or_an_error_with_a_line(parts):
    try:
        assert read_yaml("".join(parts), "f").origin.line
    except InputError as error:
        assert error.origin.line
        assert error.mend
