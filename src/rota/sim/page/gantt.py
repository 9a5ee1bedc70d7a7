"""Which CPU ran what, and when. A long schedule is sampled, so that the drawing stays small."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import groupby
from math import ceil
from typing import NamedTuple

from rota.model.ranges import RangeSet
from rota.model.schedule import Attempt, Schedule
from rota.model.states import Outcome
from rota.sim.page.svg import COLOURS, Frame, legend, short, text
from rota.sim.wording import duration

_MOST_BARS = 3000
_COLUMNS, _ROWS = 480, 90
_MOST_BANDS = 16
_LEFT, _WIDTH, _GAP = 96, 960, 6
_OTHER, _FAILED = "other", "failed"
_NUMBERING = re.compile(r"(?<=.)[_-][^_-]*[0-9].*")


class _Bar(NamedTuple):
    attempt: Attempt
    band: str
    first: int
    stop: int
    """The CPUs that it is drawn on. Which ones a task really had is not known."""


class _Layout(NamedTuple):
    frame: Frame
    tops: dict[str, float]
    cpu_height: float


def gantt(schedule: Schedule, end: float) -> str:
    if not schedule.attempts:
        return ""
    start, length_s = schedule.start, max(end - schedule.start, 0.01)
    colour, key = _palette(schedule.attempts)

    def column(time: float) -> int:
        return ceil((time - start) / length_s * _COLUMNS - 0.5)

    drawn = schedule.attempts
    if len(drawn) > _MOST_BARS:
        drawn = [one for one in drawn if column(one.started) < column(one.finished)] or drawn[:1]
    bars = list(_stacked(drawn, _band_names(schedule)))
    layout, marks = _layout(bars, schedule)
    marks += layout.frame.time_axis(length_s, 12)
    if len(schedule.attempts) <= _MOST_BARS and len(bars) <= 2 * _MOST_BARS:
        marks += (_bar(bar, layout, start, length_s, colour(bar.attempt)) for bar in bars)
        hint = "a row for each CPU; point at a task for its name"
    else:
        marks += _raster(bars, layout, column, colour)
        hint = f"what held the CPUs, sampled every {duration(length_s / _COLUMNS)}"
    return layout.frame.figure("Schedule", hint, marks, key)


def _palette(attempts: Sequence[Attempt]) -> tuple[Callable[[Attempt], str], str]:
    """By user if there are several, and otherwise by step, of which many count by their stem."""
    several = any(one.owner != attempts[0].owner for one in attempts)
    steps = {one.step for one in attempts}
    family = {step: _NUMBERING.sub("", step) if len(steps) > COLOURS else step for step in steps}

    def group(attempt: Attempt) -> str:
        return attempt.owner if several else family[attempt.step]

    held: Counter[str] = Counter()
    for one in attempts:
        held[group(one)] += int((one.finished - one.started) * one.request.cpus * 1000)
    classes = {name: f"c{at}" for at, (name, _) in enumerate(held.most_common(COLOURS))}

    def colour(attempt: Attempt) -> str:
        good = attempt.outcome is Outcome.SUCCEEDED
        return classes.get(group(attempt), _OTHER) if good else _FAILED

    entries = [(its, name) for name, its in classes.items()]
    entries += [(_OTHER, f"{len(held) - COLOURS:,} more")] * (len(held) > COLOURS)
    if any(one.outcome is not Outcome.SUCCEEDED for one in attempts):
        entries.append((_FAILED, "did not succeed"))
    return colour, legend(entries)


def _band_names(schedule: Schedule) -> Callable[[Attempt], str]:
    machines = {log.name for log in schedule.machines}
    if len(machines) > _MOST_BANDS:
        machines = set()
    return lambda attempt: attempt.machine if attempt.machine in machines else attempt.provider


def _stacked(attempts: Sequence[Attempt], band_of: Callable[[Attempt], str]) -> Iterator[_Bar]:
    """Give each attempt the lowest CPUs of its band that are free when it starts."""
    free: dict[str, RangeSet] = {}
    running: list[tuple[float, int, str, RangeSet]] = []
    for at, attempt in enumerate(attempts):
        while running and running[0][0] <= attempt.started:
            _, _, band, cpus = heappop(running)
            free[band] |= cpus
        band = band_of(attempt)
        if band not in free:
            free[band] = RangeSet.span(0, 2**62)
        cpus = free[band].slice(0, attempt.request.cpus)
        free[band] -= cpus
        heappush(running, (attempt.finished, at, band, cpus))
        yield from (_Bar(attempt, band, *span) for span in cpus.spans())


def _layout(bars: Sequence[_Bar], schedule: Schedule) -> tuple[_Layout, list[str]]:
    """A band is as high as the most CPUs that were in use there at once."""
    sizes = {name: 0 for log in schedule.machines for name in (log.name, log.provider)}
    for bar in bars:
        sizes[bar.band] = max(sizes.get(bar.band, 0), bar.stop)
    sizes = {name: size for name, size in sizes.items() if size}
    cpus = sum(sizes.values())
    cpu_height = min(26, 360 / cpus)
    frame = Frame(_LEFT, _WIDTH, cpus * cpu_height + _GAP * (len(sizes) - 1))
    tops, marks, y, named_at = {}, [], frame.top, -100.0
    for name, size in sizes.items():
        tops[name], height = y, size * cpu_height
        marks.append(
            f'<rect class="band" x="{_LEFT}" y="{y:.1f}" width="{_WIDTH}" height="{height:.1f}"/>'
        )
        if y + height / 2 >= named_at + 12:
            marks.append(frame.beside(named_at := y + height / 2, short(name, 13)))
        y += height + _GAP
    return _Layout(frame, tops, cpu_height), marks


def _bar(bar: _Bar, layout: _Layout, start: float, length_s: float, colour: str) -> str:
    one, per_s = bar.attempt, _WIDTH / length_s
    run_s, height = one.finished - one.started, (bar.stop - bar.first) * layout.cpu_height
    x, width = _LEFT + (one.started - start) * per_s, run_s * per_s
    y = layout.tops[bar.band] + bar.first * layout.cpu_height
    story = (
        f"{short(one.task, 60)}: waited {duration(one.started - one.ready)}, ran {duration(run_s)}"
    )
    story += "" if one.outcome is Outcome.SUCCEEDED else f", {one.outcome}"
    return (
        f'<rect class="{colour}" x="{x:.1f}" y="{y:.2f}" width="{max(_less_gap(width), 0.6):.1f}" '
        f'height="{_less_gap(height):.2f}"><title>{text(story)}</title></rect>'
    )


def _less_gap(length: float) -> float:
    return length - min(length / 6, 1)


def _raster(
    bars: Sequence[_Bar],
    layout: _Layout,
    column: Callable[[float], int],
    colour: Callable[[Attempt], str],
) -> Iterator[str]:
    """One path for each colour, in cells: a CPU high, or a sample of several."""
    frame = layout.frame
    per_row = ceil(frame.height / layout.cpu_height / _ROWS)
    rows: dict[tuple[str, int], list[str]] = {}
    for bar in bars:
        first, stop = column(bar.attempt.started), column(bar.attempt.finished)
        cells = [colour(bar.attempt)] * (stop - first)
        for row in range(ceil(bar.first / per_row), ceil(bar.stop / per_row)):
            if (bar.band, row) not in rows:
                rows[bar.band, row] = [""] * _COLUMNS
            rows[bar.band, row][first:stop] = cells
    height = per_row * layout.cpu_height
    strokes: dict[tuple[str, str], list[str]] = {}
    for (band, row), cells in rows.items():
        x = 0
        for shade, run in groupby(cells):
            length = len(list(run))
            if shade:
                strokes.setdefault((band, shade), []).append(f"M{x} {row}h{length}")
            x += length
    for (band, shade), path in strokes.items():
        place = f"translate({_LEFT} {layout.tops[band] + height / 2:.2f})"
        scale = f"scale({_WIDTH / _COLUMNS:g} {height:.4f})"
        yield f'<path class="cells {shade}" transform="{place} {scale}" d="{"".join(path)}"/>'
