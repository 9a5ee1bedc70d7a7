"""It takes -j, -n, -u, --me, -t, -o, -O, -h, -l and -r. It ignores -p, -A, -q, -M, -a and -S."""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

from rota.client.api import Client
from rota.model.errors import InputError
from rota.stand_ins import rows
from rota.stand_ins.options import Options
from rota.stand_ins.rows import Row, clock, stamp

_OPTIONS = """j:jobs= n:name= u:user,users= me t:states= o:format= O:Format= h:noheader l:long
r:array p:partition= A:account= q:qos= M:clusters,cluster= S:sort= a:all local noconvert"""
_USUAL = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_LISTED_FOR_S = 300
"""After a job's end, as with Slurm's MinJobAge."""
_NAMED_WIDTH = 20


class _Field(NamedTuple):
    letter: str
    name: str
    heading: str
    value: Callable[[Row], object]


def _node_or_reason(row: Row) -> str:
    return row.node if row.reason == "None" else f"({row.reason})"


def _time_left(row: Row) -> str:
    return clock(row.task.time_s and max(row.task.time_s - row.elapsed_s, 0), short=True)


def _end(row: Row) -> str:
    due = row.started + row.task.time_s if row.started and row.task.time_s else None
    return stamp(row.ended or due, "N/A")


_FIELDS = (
    _Field("i", "jobarrayid", "JOBID", lambda row: row.id),
    _Field("A", "jobid", "JOBID", lambda row: row.raw_id),
    _Field("F", "arrayjobid", "ARRAY_JOB_ID", lambda row: row.job.id),
    _Field("K", "arraytaskid", "ARRAY_TASK_ID", lambda row: (row.indices or "N/A").strip("[]")),
    _Field("j", "name", "NAME", lambda row: row.job.name),
    _Field("u", "username", "USER", lambda row: row.job.owner),
    _Field("t", "statecompact", "ST", lambda row: rows.CODES[row.state]),
    _Field("T", "state", "STATE", lambda row: row.state),
    _Field("r", "reason", "REASON", lambda row: row.reason),
    _Field("R", "reasonlist", "NODELIST(REASON)", _node_or_reason),
    _Field("N", "nodelist", "NODELIST", lambda row: row.node),
    _Field("B", "batchhost", "EXEC_HOST", lambda row: row.node or "n/a"),
    _Field("P", "partition", "PARTITION", lambda _: rows.PARTITION),
    _Field("D", "numnodes", "NODES", lambda _: 1),
    _Field("C", "numcpus", "CPUS", lambda row: row.task.cpus),
    _Field("m", "minmemory", "MIN_MEMORY", lambda row: rows.size(row.task.mem_mib)),
    _Field("M", "timeused", "TIME", lambda row: clock(row.elapsed_s, short=True)),
    _Field("l", "timelimit", "TIME_LIMIT", lambda row: clock(row.task.time_s, short=True)),
    _Field("L", "timeleft", "TIME_LEFT", _time_left),
    _Field("V", "submittime", "SUBMIT_TIME", lambda row: stamp(row.job.submitted, "N/A")),
    _Field("S", "starttime", "START_TIME", lambda row: stamp(row.started, "N/A")),
    _Field("e", "endtime", "END_TIME", _end),
    _Field("Q", "prioritylong", "PRIORITY", lambda row: row.task.priority),
    _Field("Z", "workdir", "WORK_DIR", lambda row: row.job.dir),
    _Field("a", "account", "ACCOUNT", lambda _: "(null)"),
    _Field("q", "qos", "QOS", lambda _: "(null)"),
    _Field("k", "comment", "COMMENT", lambda _: "(null)"),
)


class _Column(NamedTuple):
    field: _Field
    right: bool
    width: int
    suffix: str

    def cell(self, value: object) -> str:
        text = str(value)[: self.width or None]
        return (text.rjust if self.right else text.ljust)(self.width) + self.suffix


def main(words: list[str]) -> int:
    options = Options(words, _OPTIONS)
    prefix, columns = _columns(options)
    found = _rows(Client(), options)
    if "noheader" not in options:
        if "long" in options:
            print(time.asctime())
        print(prefix + "".join(column.cell(column.field.heading) for column in columns))
    for row in found:
        print(prefix + "".join(column.cell(column.field.value(row)) for column in columns))
    return 0


def _rows(client: Client, options: Options) -> list[Row]:
    states = rows.states_named(options.listed("states")) or set(rows.UNENDED)
    if ids := options.listed("jobs") + [one for word in options.rest for one in word.split(",")]:
        found = rows.named(client, ids)
        if not found and len(ids) == 1:
            raise InputError("Invalid job id specified")
    else:
        since = time.time() - _LISTED_FOR_S
        jobs = client.jobs(limit=0 if states <= set(rows.UNENDED) else None)
        recent = (job for job in jobs if job.finished is None or job.finished > since)
        found = rows.rows_of(client, [job for job in recent if rows.matches(job, options)])
    found = [row for row in found if row.state in states and rows.matches(row.job, options)]
    found = found if "array" in options else list(rows.folded(found))
    return sorted(found, key=lambda row: rows.CODES[row.state])


def _columns(options: Options) -> tuple[str, list[_Column]]:
    if "Format" in options:
        return "", list(map(_named_column, options.listed("Format")))
    prefix, *marks = options.last("format", _LONG if "long" in options else _USUAL).split("%")
    columns = []
    for mark in filter(None, marks):
        found = re.fullmatch(r"(\.?)([0-9]{0,4})(.)(.*)", mark, re.DOTALL)
        field = next((one for one in _FIELDS if found and one.letter == found[3]), None)
        if not (found and field):
            raise InputError(f"Invalid job format specification: %{mark}")
        columns.append(_Column(field, bool(found[1]), int(found[2] or 0), found[4]))
    return prefix, columns


def _named_column(written: str) -> _Column:
    name, colon, shape = written.partition(":")
    field = next((one for one in _FIELDS if one.name == name.lower()), None)
    found = re.fullmatch(r"(\.?)([0-9]{0,4})(.*)", shape, re.DOTALL)
    if not (found and field):
        raise InputError(f"Invalid job format specification: {name}")
    return _Column(field, bool(found[1]), int(found[2] or 0) if colon else _NAMED_WIDTH, found[3])
