"""Reports as a page: no script, no style attribute, no other file, and a size that is bounded."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

from rota.model.schedule import Schedule
from rota.model.statistics import Report
from rota.sim import wording
from rota.sim.page import charts
from rota.sim.page.gantt import gantt
from rota.sim.page.svg import text

Run = tuple[Report, Schedule]

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def stylesheet() -> str:
    """All of its rules are below `.report`, so another page can include it."""
    return files(__name__).joinpath("report.css").read_text()


def page(runs: Sequence[Run]) -> str:
    title = text(runs[0][0].title)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{title} - rota</title>\n'
        f"<style>\n{stylesheet()}</style></head>\n"
        f'<body class="report alone"><main><h1>{title}</h1>\n{body(runs)}</main></body></html>\n'
    )


def body(runs: Sequence[Run]) -> str:
    """Several runs of one workload share their charts, and each has its own schedule."""
    return '<div class="report">\n' + "\n".join(_parts(runs)) + "\n</div>\n"


def _parts(runs: Sequence[Run]) -> Iterator[str]:
    reports = [report for report, _ in runs]
    for note in dict.fromkeys(note for report in reports for note in report.notes):
        yield f'<p class="note">{text(note)}</p>'
    if not any(report.attempts for report in reports):
        yield "<p>No task has ended yet.</p>"
        return
    summary = wording.comparison(reports)
    if runs[1:]:
        yield _table(summary)
    else:
        tiles = (
            f"<div><dt>{name}</dt><dd>{text(value)}</dd></div>" for name, value in summary.rows
        )
        yield f'<dl class="tiles">{"".join(tiles)}</dl>'
        yield gantt(runs[0][1], runs[0][1].end)
    named = [(wording.label(report), schedule) for report, schedule in runs]
    yield f'<div class="charts">{"".join(charts.all_of(named))}</div>'
    end = max(schedule.end for _, schedule in runs)
    for report, schedule in runs:
        if runs[1:]:
            yield f"<h2>{text(wording.label(report))}</h2>"
            yield gantt(schedule, end)
        yield from map(_table, wording.details(report))


def _table(table: wording.Table) -> str:
    heads = "".join(f'<th scope="col">{text(header)}</th>' for header in table.headers)
    rows = "".join(
        f'<tr><th scope="row">{text(name)}</th>{"".join(f"<td>{text(c)}</td>" for c in cells)}</tr>'
        for name, *cells in table.rows
    )
    caption = f"<caption>{text(table.title)}</caption>" if table.title else ""
    more = f'<p class="note">And {table.left_out:,} more.</p>' if table.left_out else ""
    return (
        f'<div class="card"><table>{caption}<thead><tr>{heads}</tr></thead>'
        f"<tbody>{rows}</tbody></table>{more}</div>"
    )
