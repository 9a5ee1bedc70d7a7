"""Lists of files: what is taken, and that no list can write outside its top."""

import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota.runner import trees
from rota.runner.trees import FILE, FOLDER, LINK

DIGEST = "0" * 64
TOP = ["", FOLDER, 0o755, 0, ""]


def lay(rows, top):
    layer = trees.Layer(lambda _, path: Path(path).write_text("new"), "draft", replace=True)
    layer.lay(trees.load(json.dumps(rows).encode()), str(top))


def test_links_are_kept_only_where_they_would_still_lead_somewhere(tmp_path):
    top = tmp_path / "top"
    (top / "sub").mkdir(parents=True)
    (top / ".rota").mkdir()
    (tmp_path / "far").mkdir()
    (tmp_path / "far/file").write_text("far")
    (tmp_path / "far/up").symlink_to("../nothing")
    (top / "sub/near").symlink_to("../sub")
    (top / "far").symlink_to("../far")
    (top / "circle").symlink_to(top)
    (top / "broken").symlink_to("/no/such/file")
    os.mkfifo(top / "pipe")
    found = {entry.name: entry.kind for entry in trees.scan(str(top))}
    assert found == {"": FOLDER, "far": FOLDER, "far/file": FILE, "sub": FOLDER, "sub/near": LINK}
    with pytest.raises(OSError, match="neither a file nor a folder"):
        trees.scan(str(top / "pipe"))


@pytest.mark.parametrize(
    "rows",
    [
        [],
        {"a": 1},
        [["", LINK, 0, 0, "x"]],
        [["", FILE, 0o4755, 0, DIGEST]],
        [["", FILE, 0o644, 0, "../../secret"]],
        [["", FILE, "644", 0, DIGEST]],
        [TOP, TOP],
        [TOP, ["..", FOLDER, 0o755, 0, ""]],
        [TOP, ["/x", FILE, 0o644, 0, DIGEST]],
        [TOP, ["a/x", FILE, 0o644, 0, DIGEST]],
        [TOP, [".rota", FOLDER, 0o755, 0, ""]],
        [TOP, ["a", LINK, 0, 0, "/x"]],
        [TOP, ["a", LINK, 0, 0, ".."]],
        [TOP, ["a", LINK, 0, 0, "."], ["a/x", FILE, 0o644, 0, DIGEST]],
        [TOP, ["a", FOLDER, 0o755, 0, ""], ["a/b", LINK, 0, 0, "c/.."]],
    ],
)
def test_an_unsound_list_is_refused_whole(rows, tmp_path):
    with pytest.raises(OSError, match="unsound"):
        lay(rows, tmp_path / "top")
    assert not os.listdir(tmp_path)


def test_a_folder_is_merged_and_no_link_in_it_is_followed(tmp_path):
    top, outside = tmp_path / "top", tmp_path / "outside"
    for folder in (top, outside):
        folder.mkdir()
        (folder / "old").write_text("old")
    (top / "file").symlink_to(outside / "old")
    (top / "sub").symlink_to(outside)
    lay([TOP, ["file", FILE, 0o640, 3, DIGEST]], top)
    with pytest.raises(OSError, match="in the way"):
        lay([TOP, ["sub", FOLDER, 0o755, 0, ""], ["sub/old", FILE, 0o644, 3, DIGEST]], top)
    texts = [path.read_text() for path in (top / "file", top / "old", outside / "old")]
    assert texts == ["new", "old", "old"]


def _row(name, kind, target):
    return [name, kind, 0o755, 0, {FILE: DIGEST, LINK: target, FOLDER: ""}[kind]]


_paths = st.lists(st.sampled_from(["a", "a", "b", "..", ".", ""]), min_size=1, max_size=3)
_kinds = st.sampled_from([FILE, FOLDER, LINK])
_rows = st.builds(_row, _paths.map("/".join), _kinds, _paths.map("/".join))


@settings(max_examples=30)
@given(st.lists(st.lists(_rows, max_size=12), max_size=3))
def test_nothing_that_is_laid_out_lies_or_leads_outside(lists):
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch).resolve() / "1/2/3/top"
        for rows in lists:
            sound = [TOP]
            for row in rows:
                try:
                    trees.load(json.dumps([*sound, row]).encode())
                    sound.append(row)
                    lay(sound, top)
                except OSError:
                    continue
        for folder, inner, files in os.walk(scratch):
            for name in inner + files:
                real = Path(os.path.realpath(f"{folder}/{name}"))
                is_above = real in top.parents and not os.path.islink(f"{folder}/{name}")
                assert is_above or real.is_relative_to(top)
