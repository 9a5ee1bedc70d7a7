"""The formats that describe a job, and how each is told from the others.

A format is a module with `read(source: Source) -> JobDraft`, and an entry here. The module is
imported only for a file of its own.
"""

from typing import NamedTuple

SCRIPT = "script"
"""The format of a file that is run as it is."""


class Format(NamedTuple):
    """Signs are patterns, which ignore case, and in which `^` and `$` are the ends of any line."""

    title: str
    module: str
    other_names: tuple[str, ...] = ()
    is_script: bool = False
    """Whether it takes arguments and an array."""
    sign: str | None = None
    """What only such a file holds. If several formats' signs are found, the first here wins."""
    endings: tuple[str, ...] = ()
    """Of a file's name. They count when no sign is found."""
    faint_sign: str | None = None
    """Of a file that is broken or incomplete, whose lines must not be run as commands."""


NOMAD_SIGN = (
    r'\A(?>(?:\s|(?:#|//).*)*)\{(?:\s*"Job"|[\s\S]*?"TaskGroups")\s*:|^job\s+"[^"\n]*"\s*\{'
)
FORMATS = {
    "job": Format("a job file", "job_file", ("rota", "yaml")),
    "sbatch": Format("a Slurm script", "sbatch.script", ("slurm",), is_script=True),
    "nomad": Format("a Nomad job", "nomad.job", sign=NOMAD_SIGN, endings=(".nomad", ".hcl")),
    "jdf": Format(
        "an OurGrid job",
        "ourgrid.jdf",
        ("ourgrid",),
        sign=r"\A(?>(?:\s|#.*\n)*)job[ \t]*:[\s\S]*?^[ \t]*task[ \t]*:",
        endings=(".jdf",),
        faint_sign=r"\A(?>(?:\s|#.*\n)*)(?:job|task)[ \t]*:",
    ),
    "dag": Format(
        "a DAG",
        "condor.dag",
        ("dagman",),
        sign=r"^[ \t]*(?:JOB|(?-i:NODE)|SPLICE|SUBMIT-DESCRIPTION|SUBDAG[ \t]+EXTERNAL)"
        r"[ \t]+[^\s:=]+[ \t]+\S",
        endings=(".dag",),
        faint_sign=r"^[ \t]*(?:(?-i:NODE|FINAL|JOB)|INCLUDE|PARENT[ \t].*[ \t]CHILD)[ \t]",
    ),
    "condor": Format(
        "a submit file",
        "condor.submit",
        ("htcondor", "submit"),
        sign=r"^[ \t]*(?:executable[ \t]*=|queue(?:[ \t]+[^:=\s].*|[ \t]*)$)",
        endings=(".sub", ".submit", ".condor"),
        faint_sign=r"^[ \t]*[+\w.]+[ \t]+=[ \t]",
    ),
    "commands": Format("a list of commands", "commands", ("list", "lines")),
}
