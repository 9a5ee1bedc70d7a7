"""What `simulate` and `report` share: their options, their tables and their files."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

import click

from rota.cli.arguments import positive_amount
from rota.cli.output import harmless, paint, print_table
from rota.model.errors import InputError, Origin

if TYPE_CHECKING:
    from rota.model.statistics import Report
    from rota.sim.wording import Table

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def time_option(flag: str, meaning: str) -> _Decorator:
    """Passed in seconds, under the flag's name with `_s`."""

    def read(_ctx: click.Context, _param: click.Parameter, text: str | None) -> int | None:
        return positive_amount(flag, text, "time")

    name = flag[2:].replace("-", "_") + "_s"
    return click.option(flag, name, metavar="TIME", callback=read, help=meaning)


def file_option(flag: str, meaning: str) -> _Decorator:
    """A file to write. One that cannot be is refused before the long part."""

    def check(ctx: click.Context, _param: click.Parameter, path: str | None) -> str | None:
        if path is not None and not ctx.resilient_parsing:
            folder = os.path.dirname(path) or "."
            if not path or os.path.isdir(path) or not os.path.isdir(folder):
                mend = "Name a file in a folder that exists."
                raise InputError(f'"{path}" cannot be written.', mend, Origin(flag))
        return path

    kind = click.Path(readable=False)
    return click.option(
        flag, f"{flag[2:]}_file", type=kind, metavar="FILE", callback=check, help=meaning
    )


def check_apart(inputs: Iterable[str | None], outputs: Mapping[str, str | None]) -> None:
    """`outputs` are by flag. None may replace an input, or another."""
    taken = {os.path.realpath(path): "is read" for path in inputs if path and os.path.isfile(path)}
    for flag, path in outputs.items():
        if path and (os.path.isfile(path) or not os.path.exists(path)):
            if use := taken.get(real := os.path.realpath(path)):
                raise InputError(f'"{path}" {use} too.', "Name another file.", Origin(flag))
            taken[real] = f"is written by {flag}"


deadline_option = time_option("--deadline", "Count tasks that end later after submission as late.")
csv_option = file_option("--csv", "Write a row for each attempt: where and when it ran.")
html_option = file_option("--html", "Write a page with charts, which needs no other file.")


@contextmanager
def written(path: str) -> Iterator[TextIO]:
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f'"{path}" cannot be written: {(error.strerror or "").lower()}.') from None


def print_reports(reports: "Sequence[Report]") -> None:
    from rota.sim import wording

    print(paint(harmless(reports[0].title), "bold", sys.stdout))
    print()
    if reports[1:]:
        _print(wording.comparison(reports))
        return
    figures = wording.comparison(reports).rows
    width = max(len(name) for name, _ in figures)
    for name, value in figures:
        print(f"  {paint(name.ljust(width), 'dim', sys.stdout)}  {value}")
    for table in wording.details(reports[0]):
        print()
        if table.title not in ("Times", f"{table.headers[0]}s"):
            print(table.title)
        _print(table)


def _print(table: "Table") -> None:
    """All but the first column hold figures, which go to the right."""
    lines = [table.headers, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    headers, *rows = ([line[0], *map(str.rjust, line[1:], widths[1:])] for line in lines)
    print_table(headers, rows, fit=False)
    if table.left_out:
        print(f"and {table.left_out:,} more, which --json has")
