"""The progress display for a terminal: a bar for each step, or for each of several jobs."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rota.cli import wording
from rota.cli.output import COLOURS, harmless, harmless_lines
from rota.model.states import TaskState
from rota.model.units import format_duration
from rota.model.views import Counts, Progress

_MOST_ROWS = 15
_WHY_LINES = 4
_NAME_WIDTH = 24
_BAR_STYLES = {
    TaskState.SUCCEEDED: "green",
    TaskState.SKIPPED: "blue",
    TaskState.FAILED: "red",
    TaskState.CANCELLED: "yellow",
    TaskState.RUNNING: "cyan",
}


class _Row(NamedTuple):
    name: str
    counts: Counts


class LiveDisplay:
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False)
        self._live.start()
        # A signal can end this process at any time, and the cursor must not stay hidden.
        self._console.show_cursor(True)

    def show(self, progress: Progress, why: str) -> None:
        self._live.update(frame(progress, why, *self._console.size), refresh=True)

    def close(self) -> None:
        self._live.stop()


def frame(progress: Progress, why: str, width: int, height: int) -> RenderableType:
    reasons = harmless_lines(why).splitlines()[:_WHY_LINES]
    rows = _bounded(_rows(progress), max(min(_MOST_ROWS, height - len(reasons) - 3), 2))
    name_width = min(max(Text(row.name).cell_len for row in rows), _NAME_WIDTH, width // 3)
    done_width = max(2 * len(f"{sum(row.counts.values()):,}") + 1 for row in rows)
    bar_width = max(min((width - name_width - done_width) // 3, 30), 4)
    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True, justify="right")
    table.add_column(no_wrap=True)
    for row in rows:
        name, tally = Text(row.name), _tally(row.counts)
        name.truncate(name_width, overflow="ellipsis")
        tally.truncate(max(width - name_width - bar_width - done_width - 8, 1), overflow="ellipsis")
        table.add_row(name, _bar(row.counts, bar_width), wording.fraction(row.counts), tally)
    lines = (Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in reasons)
    return Group(_heading(progress), table, *lines)


def _heading(progress: Progress) -> Text:
    jobs = progress.jobs
    subject = wording.subject(jobs)
    started = min((job.started for job in jobs if job.started is not None), default=None)
    left_s = max(job.time_left_s or 0 for job in jobs)
    parts = [f"{wording.fraction(progress.counts)} done"]
    if started is not None and not progress.done:
        parts.append(f"{wording.elapsed(started, None)} so far")
        if left_s >= 1:
            parts.append(f"about {format_duration(round(left_s))} left")
    return Text.assemble(
        (subject, "bold"), "  ", ", ".join(parts), no_wrap=True, overflow="ellipsis"
    )


def _rows(progress: Progress) -> list[_Row]:
    if len(progress.jobs) > 1:
        return [_Row(f"{job.id} {harmless(job.name)}", job.counts) for job in progress.jobs]
    return [_Row(harmless(step.name), step.counts) for step in progress.jobs[0].steps or ()]


def _bounded(rows: Sequence[_Row], room: int) -> Sequence[_Row]:
    """Keep the rows that say most, in their order, and add up the rest in one."""
    if len(rows) <= room:
        return rows
    telling = (TaskState.RUNNING, TaskState.FAILED, TaskState.QUEUED, TaskState.HELD)

    def dullness(at: int) -> list[bool]:
        return [not rows[at].counts.get(state) for state in (*telling, TaskState.WAITING)]

    ranked = sorted(range(len(rows)), key=dullness)
    rest: Counter[TaskState] = Counter()
    for at in ranked[room - 1 :]:
        rest.update(rows[at].counts)
    kept = [rows[at] for at in sorted(ranked[: room - 1])]
    return [*kept, _Row(f"{len(rows) - len(kept):,} more", dict(rest))]


def _bar(counts: Counts, width: int) -> Text:
    bar, total, so_far = Text(), sum(counts.values()) or 1, 0
    for state, style in _BAR_STYLES.items():
        so_far += counts.get(state, 0)
        glyph = "╍" if state is TaskState.RUNNING else "━"
        bar.append(glyph * (so_far * width // total - len(bar)), style)
    return bar.append("─" * (width - len(bar)), "dim")


def _tally(counts: Counts) -> Text:
    """Successes are left to the bar, so that there is room for the rest."""
    states = (*wording.ENDED[1:], *wording.UNFINISHED)
    return Text(", ").join(
        Text(f"{counts[state]:,} {state}", COLOURS.get(state, "dim"))
        for state in states
        if counts.get(state)
    )
