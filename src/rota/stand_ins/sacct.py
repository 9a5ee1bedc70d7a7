"""It takes -j, --name, -u, -a, -s, -S, -E, -o, -n, -p, -P and --delimiter. There are no steps."""

import re
import time
from collections.abc import Callable
from datetime import date, datetime
from typing import NamedTuple

from rota.client.api import Client
from rota.model.errors import InputError
from rota.model.views import JobView
from rota.stand_ins import rows
from rota.stand_ins.options import Options
from rota.stand_ins.rows import Row, clock, stamp

_OPTIONS = """j:jobs= name= u:user,uid= a:allusers s:state= S:starttime= E:endtime= o:format,fields=
n:noheader p:parsable P:parsable2 delimiter= b:brief X:allocations array M:clusters,cluster=
L:allclusters r:partition= A:accounts= D:duplicates noconvert"""
_USUAL = ["JobID", "JobName", "Partition", "Account", "AllocCPUS", "State", "ExitCode"]
_BRIEF = ["JobID", "State", "ExitCode"]
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}


class _Field(NamedTuple):
    heading: str
    width: int
    """Negative if it is set to the left."""
    value: Callable[[Row], object]

    def cell(self, value: object) -> str:
        text, room = str(value), abs(self.width)
        text = text if len(text) <= room else f"{text[: room - 1]}+"
        return text.ljust(room) if self.width < 0 else text.rjust(room)


def _peak(row: Row) -> str:
    mib = row.attempt and row.attempt.max_mem_mib
    return f"{round(mib * 1024)}K" if mib else ""


def _cpu_time(row: Row) -> str:
    return clock(round(row.attempt.cpu_s or 0) if row.attempt else 0, short=False)


_FIELDS = (
    _Field("JobID", -12, lambda row: row.id),
    _Field("JobIDRaw", -12, lambda row: row.raw_id),
    _Field("JobName", 10, lambda row: row.job.name),
    _Field("State", 10, lambda row: row.state),
    _Field("ExitCode", 8, lambda row: row.exit_code),
    _Field("DerivedExitCode", 15, lambda row: row.exit_code),
    _Field("Reason", 22, lambda row: row.reason if row.state == "PENDING" else "None"),
    _Field("User", 9, lambda row: row.job.owner),
    _Field("Partition", 10, lambda _: rows.PARTITION),
    _Field("Cluster", 10, lambda _: rows.PARTITION),
    _Field("Account", 10, lambda _: ""),
    _Field("QOS", 10, lambda _: ""),
    _Field("Comment", 14, lambda _: ""),
    _Field("NodeList", 15, lambda row: row.node or "None assigned"),
    _Field("NNodes", 8, lambda _: 1),
    _Field("NTasks", 8, lambda _: ""),
    _Field("AllocCPUS", 10, lambda row: row.task.cpus),
    _Field("NCPUS", 10, lambda row: row.task.cpus),
    _Field("ReqCPUS", 8, lambda row: row.task.cpus),
    _Field("ReqMem", 10, lambda row: rows.size(row.task.mem_mib)),
    _Field("MaxRSS", 10, _peak),
    _Field("Submit", 19, lambda row: stamp(row.job.submitted, "Unknown")),
    _Field("Start", 19, lambda row: stamp(row.started, "Unknown")),
    _Field("End", 19, lambda row: stamp(row.ended, "Unknown")),
    _Field("Elapsed", 10, lambda row: clock(row.elapsed_s, short=False)),
    _Field("ElapsedRaw", 10, lambda row: row.elapsed_s),
    _Field("CPUTime", 10, lambda row: clock(row.elapsed_s * row.task.cpus, short=False)),
    _Field("TotalCPU", 10, _cpu_time),
    _Field("Timelimit", 10, lambda row: clock(row.task.time_s, short=False)),
    _Field("WorkDir", 20, lambda row: row.job.dir),
)


def main(words: list[str]) -> int:
    options = Options(words, _OPTIONS)
    if options.rest:
        raise InputError(f"Unknown arguments: {' '.join(options.rest)}")
    written = options.listed("format") or (_BRIEF if "brief" in options else _USUAL)
    fields = list(map(_field, written))
    lines: list[list[object]] = [] if "noheader" in options else [[one.heading for one in fields]]
    is_table = "parsable" not in options and "parsable2" not in options
    if lines and is_table:
        lines.append(["-" * abs(one.width) for one in fields])
    lines += ([one.value(row) for one in fields] for row in _rows(Client(), options))
    delimiter = options.last("delimiter", "|")
    for line in lines:
        if is_table:
            print("".join(f"{one.cell(value)} " for one, value in zip(fields, line, strict=True)))
        else:
            print(delimiter.join(map(str, line)) + delimiter * ("parsable2" not in options))
    return 0


def _field(written: str) -> _Field:
    """Any start of a name will do."""
    name, _, width = written.lower().partition("%")
    fitting = [one for one in _FIELDS if name and one.heading.lower().startswith(name)]
    if not fitting or not re.fullmatch(r"(-?[1-9][0-9]{0,3})?", width):
        raise InputError(f'Invalid field requested: "{written}"')
    field = next((one for one in fitting if one.heading.lower() == name), fitting[0])
    return field._replace(width=int(width)) if width else field


def _rows(client: Client, options: Options) -> list[Row]:
    ids, states = options.listed("jobs"), rows.states_named(options.listed("state"))
    start = _moment(options.last("starttime", "1970-01-02" if ids else "today"))
    end = _moment(options.last("endtime", "now")) + 1
    is_open = ids or "allusers" in options or "user" in options

    def wanted(job: JobView) -> bool:
        in_time = job.submitted <= end and (job.finished is None or job.finished >= start)
        return in_time and bool(is_open or job.owner == rows.me()) and rows.matches(job, options)

    if ids:
        found = [row for row in rows.named(client, ids) if wanted(row.job)]
    else:
        found = rows.rows_of(client, list(filter(wanted, client.jobs())))
    found = [row for row in found if not states or row.state in states]
    return found if "array" in options else list(rows.folded(found))


def _moment(written: str) -> float:
    text = written.lower()
    if found := re.fullmatch(r"now(?:([-+][0-9]{1,9})([a-z]*))?", text):
        scales = [scale for unit, scale in _UNITS.items() if unit.startswith(found[2] or "s")]
        if scales:
            return time.time() + int(found[1] or 0) * scales[0]
    text = {"today": "00:00", "midnight": "00:00", "noon": "12:00"}.get(text, written)
    try:
        is_clock = re.fullmatch(r"[0-9]{2}(:[0-9]{2}){1,2}", text)
        return datetime.fromisoformat(f"{date.today()}T{text}" if is_clock else text).timestamp()
    except ValueError:
        raise InputError(f"Invalid time specification: {written}") from None
