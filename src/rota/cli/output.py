"""Printing: data to stdout, the rest to stderr, and users' text always as harmless text."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from itertools import chain, islice
from typing import TextIO

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

COLOURS = {
    **dict.fromkeys(("succeeded", "complete", "ready"), "green"),
    **dict.fromkeys(("running", "starting"), "cyan"),
    **dict.fromkeys(("failed", "lost", "down"), "red"),
    **dict.fromkeys(("held", "cancelled", "benched"), "yellow"),
}
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_GAP = "  "
_MEASURED_ROWS = 2000
_NARROWEST = 12


class Painted(str):
    """A table cell with a colour."""

    colour: str | None = None

    @classmethod
    def state(cls, state: str) -> "Painted":
        cell = cls(state)
        cell.colour = COLOURS.get(state)
        return cell


def paint(text: str, colour: str | None, stream: TextIO) -> str:
    if colour is None or not is_terminal(stream) or os.environ.get("NO_COLOR"):
        return text
    return f"\x1b[{_CODES[colour]}m{text}\x1b[0m"


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def harmless(text: str) -> str:
    """One line, with whatever a terminal would act on spelled out, as in `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def harmless_lines(text: str) -> str:
    return "\n".join(harmless(line.expandtabs()) for line in text.split("\n"))


def note(text: str) -> None:
    """Tell the user something that is not data."""
    print(harmless_lines(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    print(paint("warning:", "yellow", sys.stderr), harmless_lines(text), file=sys.stderr)


def print_error(text: str) -> None:
    print(paint("error:", "red", sys.stderr), harmless_lines(text), file=sys.stderr)


def write_bytes(stream: TextIO, data: bytes) -> None:
    """A task's own output, which alone is passed on untouched."""
    stream.buffer.write(data)
    stream.buffer.flush()


def print_json(value: object) -> None:
    """Print structs or plain values: indented for a person, on one line for a program."""
    import msgspec

    try:
        data = msgspec.json.encode(value)
    except UnicodeEncodeError:  # Bytes that are not UTF-8 can only be written as escapes.
        import json

        data = json.dumps(msgspec.to_builtins(value)).encode()
    print_encoded_json(data)


def print_encoded_json(data: bytes) -> None:
    if sys.stdout.isatty():
        import json

        data = json.dumps(json.loads(data), indent=2).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(data + b"\n")


def print_json_list(values: Iterable[object]) -> None:
    """Print a list of any length as it arrives, an item a line."""
    import msgspec

    write, before = sys.stdout.buffer.write, b"["
    for value in values:
        write(before + msgspec.json.encode(value))
        before = b",\n "
    write(b"[]\n" if before == b"[" else b"]\n")


def print_heading(text: str, state: str = "") -> None:
    painted = paint(harmless(state), COLOURS.get(state), sys.stdout)
    print(f"{paint(harmless(text), 'bold', sys.stdout)}  {painted}".rstrip())


def print_section(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, fit: bool = True
) -> None:
    """A further table after a blank line, or nothing if it has no rows."""
    if listed := list(rows):
        print()
        print_table(headers, listed, fit=fit)


def print_fields(fields: Mapping[str, object]) -> None:
    """Print labelled values, leaving out the empty ones. A list takes a line for each item."""
    shown = {label: value for label, value in fields.items() if value not in (None, "", [])}
    width = max(map(len, shown))
    for label, value in shown.items():
        for at, item in enumerate(value if isinstance(value, list) else [value]):
            margin = paint(("" if at else label).ljust(width), "dim", sys.stdout)
            print(f"  {margin}{_GAP}{_text(item)}")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, fit: bool = True
) -> None:
    """Print rows as they arrive, in columns as wide as the first rows need.

    Numbers go to the right, None is a dash, and states have their colour. On a terminal the widest
    cells are cut to `fit`, but never in the first column, which holds ids.
    """
    rows = iter(rows)
    first = list(islice(rows, _MEASURED_ROWS))
    columns = list(zip(headers, *first, strict=True))
    widths = [max(_width(_text(cell)) for cell in column) for column in columns]
    right = [any(isinstance(cell, int | float) for cell in column) for column in columns]
    terminal = is_terminal(sys.stdout)
    cut = _narrow(widths, os.get_terminal_size().columns) if terminal and fit else set()

    def line(row: Sequence[object]) -> str:
        cells = []
        for at, cell in enumerate(row):
            text = _shorten(_text(cell), widths[at]) if at in cut else _text(cell)
            padding = " " * (widths[at] - _width(text))
            if terminal:
                text = paint(text, _colour(cell), sys.stdout)
            cells.append(padding + text if right[at] else text + padding)
        return _GAP.join(cells).rstrip()

    print(paint(line(headers), "bold", sys.stdout))
    sys.stdout.writelines(line(row) + "\n" for row in chain(first, rows))


def _text(cell: object) -> str:
    return "-" if cell is None else harmless(str(cell))


def _colour(cell: object) -> str | None:
    if isinstance(cell, Painted):
        return cell.colour
    return COLOURS.get(cell.value) if isinstance(cell, Enum) else None


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(1 + (east_asian_width(char) in "WF") for char in text if not combining(char))


def _narrow(widths: list[int], room: int) -> set[int]:
    """Narrow the widest columns until the table fits, and say which they were."""
    cut = set()
    while room and len(widths) > 1 and sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        widest = max(range(1, len(widths)), key=widths.__getitem__)
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] = min(widths[widest] - 1, room)
        cut.add(widest)
    return cut


def _shorten(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    text = text[:width]
    while _width(text) >= width:
        text = text[:-1]
    return text + "…"
