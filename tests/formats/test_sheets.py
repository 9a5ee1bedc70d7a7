import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.formats.sheets import MAX_SHEET_MIB, read_lines, read_sheet
from rota.model.errors import InputError, Origin
from rota.model.job import Table

HERE = Origin("job.yaml", 3)
CLEAN = 'sample,note\nJosé,"a, b"\nb,5 µm\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheets") / "sheet.csv"

    def read(data):
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_sheet(str(path), HERE, ",")

    return read


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "sample;note\nJosé;a, b\nb;5 µm\n",
        "sample\tnote\nJosé\ta, b\nb\t5 µm\n",
        "sep=;\nsample;note\nJosé;a, b\nb;5 µm\n",
        '\n,,\nsample,note,,\n\nJosé,"a, b",,\n,,,\n  \nb,5 µm,,\n,,,\n',
        ' sample , note \n José\xa0, "a, b" \nb ,5 µm \n',
        '"sample","note"\n"José","a, b"\n"b","5 µm"\n',
        ',sample,note\n0,José,"a, b"\n1,b,5 µm\n',
        f"# made by hand, in May\n#{CLEAN}",
        f"# {CLEAN}",
        f"# draft, unchecked\n{CLEAN}",
        f"# sample,old\n{CLEAN}",
    ],
)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(read, data):
    assert read(data) == Table(names=["sample", "note"], columns=[["José", "b"], ["a, b", "5 µm"]])


@pytest.mark.parametrize(
    ("data", "line", "said"),
    [
        ("a,b\n\n1,2\n3\n", 4, "has 1 value, but the header on line 1 names 2"),
        ('a,b\n"1\n1",2\n3,4,5\n', 4, "has 3 values"),
        ('a,b\n1,"2\n3,4\n', 2, "never closed"),
        ("My samples\na;b\n1;2\n", 2, "title"),
        ("name\nSmith, J\n", 2, "column.\n  Put quotes"),
        ("a,b\n1,2\na,b\n", 3, "repeats the header"),
        ("a,a\n1,2\n", 1, "two columns"),
        ("a,b\n", 1, "no rows"),
        ("a\né\n".encode() + b"\xff\n", 3, "not valid UTF-8"),
        (b"PK\x03\x04\x00", None, "workbook"),
        ("\n", 3, "is empty"),
    ],
)
def test_a_broken_sheet_is_refused_with_its_line(read, data, line, said):
    with pytest.raises(InputError) as caught:
        read(data)
    assert caught.value.origin.line == line
    assert said in str(caught.value)


def test_lines_lose_their_padding_and_nothing_else(tmp_path):
    (tmp_path / "list").write_bytes('\ufeff a b \r\n\r\n"c",d\x0ce\r\n'.encode())
    assert read_lines(str(tmp_path / "list"), HERE) == ["a b", '"c",d\x0ce']


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "list").open("wb") as file:
        file.truncate(MAX_SHEET_MIB * 2**20 + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read_lines(str(tmp_path / "list"), HERE)


_CELL = st.text("xé,;\t\"' \n", max_size=5).map(lambda middle: f"x{middle}x")


@given(st.lists(st.tuples(_CELL, _CELL), min_size=1), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(read, rows, delimiter):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([("a", "b"), *rows])
    assert list(zip(*read(written.getvalue()).columns, strict=True)) == rows


@given(st.binary(max_size=20) | st.text('ab,;\t"#\n ', max_size=30))
def test_any_bytes_give_a_table_or_a_clear_error(read, data):
    try:
        assert len({len(column) for column in read(data).columns}) == 1
    except InputError as error:
        assert error.origin
        assert error.mend
