"""The values of Slurm's options that have a syntax of their own."""

import os
import re

from rota.formats import nodes
from rota.formats.nodes import Node
from rota.formats.numbers import number_table
from rota.model import text
from rota.model.errors import suggest
from rota.model.ids import parse_reference
from rota.model.job import JobDependency, Table
from rota.model.states import When

INDEX = "index"

_DEPENDENCIES = {"afterok": When.SUCCESS, "afterany": When.ALWAYS, "afternotok": When.FAILURE}
_OTHER_DEPENDENCIES = ("after", "aftercorr", "afterburstbuffer", "singleton")


def read_array(node: Node) -> tuple[Table, int | None]:
    """The indices in `1-100:2%10`, and how many may run at once."""
    indices, percent, most = nodes.text(node).partition("%")
    table = nodes.checked(
        Node(indices.strip("[]"), node.origin),
        lambda written: number_table(INDEX, written, keep_padding=False),
    )
    if table.numbers[0][0] < 0:
        raise node.error("an array's indices cannot be negative.", "Start from 0 or more.")
    return table, (nodes.whole(Node(most, node.origin)) or None) if percent else None


def read_dependencies(node: Node) -> list[JobDependency]:
    """`afterok:12:13,afterany:14`."""
    if "?" in nodes.word(node):
        raise node.error('"?", for any one of several, is not supported.', 'Join them with ",".')
    found = []
    for part in nodes.word(node).split(","):
        kind, *jobs = part.strip().split(":")
        if kind not in _DEPENDENCIES:
            mend = "Write it like afterok:12, afterany:12:13 or afternotok:last."
            if kind in _OTHER_DEPENDENCIES:
                raise node.error(f'a dependency of the kind "{kind}" is not supported.', mend)
            raise node.unlike("a dependency", suggest(kind, _DEPENDENCIES, mend))
        if not jobs or not all(jobs):
            raise node.error(f'"{part}" lacks a job.', f"Write it like {kind}:12.")
        for job in jobs:
            if nodes.checked(Node(job, node.origin), parse_reference)[1:] != (None, None):
                raise node.error(f'"{job}" is part of a job.', "Name a whole job.")
            found.append(JobDependency(job=job, when=_DEPENDENCIES[kind]))
    return list(dict.fromkeys(found))


def user_name() -> str:
    return os.environ.get("USER") or os.environ.get("LOGNAME") or str(os.getuid())


def output_template(node: Node, job_name: str, many: bool) -> str:
    """Turn `%j` and its kin into a template's slots. `many` says that there are several tasks."""
    slots = {
        # Under Slurm each task of an array has a job id of its own, and so a file of its own.
        "j": "${ROTA_JOB}_${ROTA_INDEX}" if many else "${ROTA_JOB}",
        "A": "${ROTA_JOB}",
        "a": "${ROTA_INDEX}",
        "x": text.escape(job_name),
        "u": text.escape(user_name()),
        "%": "%",
    }

    def slot(mark: re.Match[str]) -> str:
        if mark[1] not in slots:
            raise node.error(
                f'"{mark[0]}" is not supported in a file\'s name.',
                "Use %j, %A, %a, %x or %u, and %% for a percent sign.",
            )
        return slots[mark[1]]

    return re.sub(r"%([0-9]*[A-Za-z]|%)", slot, nodes.text(node))
