"""Sample sheets and lists of lines, as editors and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, repeat
from operator import itemgetter

from rota.formats.files import label, read_text
from rota.formats.numbers import MAX_LISTED_VALUES
from rota.model.errors import InputError, Origin
from rota.model.job import Table
from rota.model.units import plural

MAX_SHEET_MIB = 128

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*', re.IGNORECASE)
_BEFORE_HEADER = re.compile(r'[\s,;"]*|\s*#(?:[# !].*)?')
_COMMENTED_HEADER = re.compile(r"# +(\w+([,;\t|]) *\w+(?:\2 *\w+)*)")
_END = "\0"  # No text holds one, so it shows whether a quote swallowed the end of the file.
_PADDING = " \t\xa0\u200b\u3000"


def read_lines(path: str, named_at: Origin) -> list[str]:
    """The lines that are not blank, without their padding."""
    lines = map(str.strip, _read(path, named_at).split("\n"), repeat(_PADDING))
    if not (values := list(filter(None, lines))):
        raise InputError(f'"{label(path)}" is empty.', "Put one value on each line.", named_at)
    return values


def read_sheet(path: str, named_at: Origin, usual_delimiter: str) -> Table:
    """A sheet's named columns. The first row has the names."""
    file = label(path)
    body, skipped, delimiter = _skip_preamble(_read(path, named_at))
    delimiter = delimiter or _delimiter(body, usual_delimiter)
    rows = _rows(body, delimiter, file, skipped)
    header_line, header = next(rows, (0, []))
    if not header:
        raise InputError(f'"{file}" is empty.', "Give it a row of names, then values.", named_at)
    header[0] = header[0].removeprefix("#").lstrip(_PADDING)
    _check_header(header, Origin(file, header_line))
    width = max(at for at, name in enumerate(header) if name) + 1
    if all(header) and header_line == skipped + 1 and (plain := _plain(body, delimiter, header)):
        return Table(names=header, columns=plain)
    kept: list[list[str]] = []
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise _ragged(cells, width, Origin(file, line), header_line, first=not kept)
        if cells == header:
            raise InputError("this row repeats the header.", "Remove it.", Origin(file, line))
        kept.append(cells)
    if not kept:
        raise InputError(
            "the sheet has a header but no rows.",
            "The first row names the columns. Add values below it.",
            Origin(file, header_line),
        )
    named = [at for at, name in enumerate(header) if name]
    return Table(
        names=[header[at] for at in named], columns=[[row[at] for row in kept] for at in named]
    )


def _plain(body: str, delimiter: str, header: list[str]) -> list[list[str]] | None:
    """The columns at once, as a million rows need, if every row is bare and full."""
    text = body.partition("\n")[2].rstrip("\n")
    if not text or '"' in body or delimiter == " ":
        return None
    lines, width = text.split("\n"), len(header)
    if max(map(len, lines)) > csv.field_size_limit():
        return None
    if set(map(str.count, lines, repeat(delimiter))) != {width - 1}:
        return None
    cells = text.replace("\n", delimiter).split(delimiter) if width > 1 else lines
    if any(space in text for space in _PADDING if space != delimiter):
        cells = list(map(str.strip, cells, repeat(_PADDING)))
    columns = [cells[at::width] for at in range(width)]
    # An empty row is to be left out, and a second header refused.
    return None if "" in columns[0] or header[0] in columns[0] else columns


def _read(path: str, named_at: Origin) -> str:
    text = read_text(path, MAX_SHEET_MIB, named_at)
    if text.count("\n") > MAX_LISTED_VALUES + 1:
        raise InputError(
            f'"{label(path)}" has more than the limit of {MAX_LISTED_VALUES:,} lines.',
            "Split it, or use a range and let each task find its own line.",
            named_at,
        )
    return text


def _lines(text: str) -> Iterator[str]:
    """With their line breaks, and at no cost for those that are not reached."""
    return map(itemgetter(0), re.finditer(r".*\n|.+", text))


def _skip_preamble(text: str) -> tuple[str, int, str | None]:
    """The text from the header on, how many lines came first, and the `sep=` among them."""
    at, skipped, delimiter, previous = 0, 0, None, ""
    for line in _lines(text):
        if stated := _SEP_LINE.fullmatch(line.rstrip("\n")):
            delimiter = stated[1] if stated[1] != '"' else None
        elif not _BEFORE_HEADER.fullmatch(line.rstrip("\n")):
            if _is_commented_header(previous, line):
                at, skipped = at - len(previous), skipped - 1
            break
        at, skipped, previous = at + len(line), skipped + 1, line
    return text[at:], skipped, delimiter


def _is_commented_header(comment: str, row: str) -> bool:
    """Whether a line like `# sample,fq` names the cells of the row below it, and is no remark."""
    found = _COMMENTED_HEADER.fullmatch(comment.rstrip())
    if not found:
        return False
    names = [name.strip() for name in found[1].split(found[2])]
    cells = [cell.strip() for cell in re.sub(r'"[^"]*"', "x", row).split(found[2])]
    # Prose has spaces after its commas, so then the row must look like data.
    reads_as_prose = " " in found[1] and not any(re.search(r"[./]|^[0-9]", c) for c in cells)
    return len(names) == len(cells) and not set(names) & set(cells) and not reads_as_prose


def _delimiter(body: str, usual: str) -> str:
    """Of those in the header, the one that splits most of the first rows as it does the header."""
    unquoted = re.sub(r'"[^"]*"', "", body[:65536])
    header, *lines = [line for line in islice(io.StringIO(unquoted), 20) if line.strip()] or [""]

    def fit(delimiter: str) -> tuple[int, int, bool]:
        count = header.count(delimiter)
        return sum(line.count(delimiter) == count for line in lines), count, delimiter == usual

    present = [delimiter for delimiter in _DELIMITERS if delimiter in header.strip()]
    if present:
        return max(present, key=fit)
    # One column, or a title. A delimiter that is on every row will show the title up.
    common = (d for d in _DELIMITERS[:3] if len(lines) > 1 and all(d in line for line in lines))
    return next(common, usual)


def _rows(body: str, delimiter: str, file: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    source = _lines(f"{body}\n{_END}")
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=delimiter != " ")
    line = skipped + 1
    try:
        for row in reader:
            if row and row[-1].endswith(_END):
                if row == [_END]:
                    return
                raise InputError("a quote is never closed.", "Close it.", Origin(file, line))
            if any(cells := [cell.strip(_PADDING) for cell in row]):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"a value is longer than the limit of {csv.field_size_limit():,} characters.",
            "Look for a quote that is never closed.",
            Origin(file, line),
        ) from None


def _check_header(header: list[str], origin: Origin) -> None:
    if not any(header):
        raise InputError("the header names no column.", "Name them in the first row.", origin)
    seen = set()
    for name in filter(None, header):
        if name in seen:
            raise InputError(f'two columns are called "{name}".', "Rename one.", origin)
        seen.add(name)


def _ragged(cells: list[str], width: int, at: Origin, header_line: int, first: bool) -> InputError:
    if len(cells) < width:
        count, mend = len(cells), "Give every column a value, even an empty one."
    else:
        count = max(place for place, cell in enumerate(cells) if cell) + 1
        mend = "Name every column, and put quotes around a value that holds the separator."
        if first and width == 1:
            mend = (
                "Put quotes around a value that holds the separator. Or, if line "
                f"{header_line} is a title, remove it or start it with '# '."
            )
    return InputError(
        f"this row has {plural(count, 'value')}, but the header on line {header_line} names "
        f"{plural(width, 'column')}.",
        mend,
        at,
    )
