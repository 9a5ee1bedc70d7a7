"""What a script finds around it under Slurm: its variables, a copy of itself, and `srun`."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from rota.formats import nodes
from rota.formats.detect import interpreter
from rota.formats.launcher import Launcher, command
from rota.formats.sbatch.directives import Directives
from rota.formats.sbatch.streams import Identity
from rota.formats.source import Source
from rota.model import text
from rota.model.draft import Layer, Setting
from rota.model.errors import InputError
from rota.model.job import Table
from rota.model.units import parse_size

MAX_SCRIPT_KIB = 512
_PIECE = 30_000
"""Linux limits an argument to 128 KiB, and a character may take four bytes."""
_ARRAY = ("JOB_ID", "TASK_ID", "TASK_COUNT", "TASK_MIN", "TASK_MAX", "TASK_STEP")
_STATED = {
    "partition": "SLURM_JOB_PARTITION",
    "account": "SLURM_JOB_ACCOUNT",
    "qos": "SLURM_JOB_QOS",
    "reservation": "SLURM_JOB_RESERVATION",
    **{
        name: f"SLURM_{name.upper().replace('-', '_')}"
        for name in (
            *("ntasks-per-node", "ntasks-per-core", "ntasks-per-gpu", "cpus-per-gpu"),
            *("gpus", "gpus-per-node", "gpus-per-task", "mem-per-cpu", "mem-per-gpu"),
        )
    },
}


def scene(
    source: Source,
    given: Directives,
    identity: Identity,
    indices: Table | None,
    tasks: int,
    opening: list[str],
    arguments: list[str],
) -> Layer:
    """The command and its variables. `opening` is shell text, and `arguments` are templates."""
    script, origin = source.text, source.at()
    if len(script.encode()) > MAX_SCRIPT_KIB * 1024:
        cause = f"the script is larger than the limit of {MAX_SCRIPT_KIB} KiB."
        raise InputError(cause, "Move its data into a file of their own.", origin)
    launcher = Launcher()
    pieces = (text.escape(script[at : at + _PIECE]) for at in range(0, len(script), _PIECE))
    name = "slurm_script" if source.piped else os.path.basename(source.path)
    copy = f"${{ROTA_SCRATCH}}/.slurm/{text.escape(name)}"
    launcher.lines = [
        *opening,
        f"rota_copy={launcher.value(copy)} rota_job_id={identity.job_id} rota_tasks={tasks}",
        f"rota_script={launcher.value(text.escape(os.path.abspath(source.path)))}",
        'mkdir -p "${rota_copy%/*}/.bin" || exit',
        f'printf %s {" ".join(map(launcher.value, pieces))} >"$rota_copy" || exit',
        launcher.shift,
        f"rota_srun={shlex.quote(_shipped('srun.sh'))}",
        f"rota_export_stated() {{ {' '.join(_stated(given))} :; }}",
        # Batches of one shape reach Slurm as an array of rota's own.
        "" if indices else f"unset {' '.join(f'SLURM_ARRAY_{name}' for name in _ARRAY)}",
        _shipped("launch.sh"),
    ]
    program = map(text.escape, interpreter(script.partition("\n")[0], source.path))
    variables = {
        "SLURM_JOB_NAME": text.escape(identity.name),
        "SLURM_SUBMIT_DIR": text.escape(os.getcwd()),
        "SLURM_SUBMIT_HOST": text.escape(os.uname().nodename),
        **(_array_variables(indices) if indices else {}),
    }
    layer = {
        "wrapper": launcher.command(origin),
        "run": command([*program, copy, *arguments], origin),
    }
    return layer | {f"env.{name}": Setting(value, origin) for name, value in variables.items()}


def _array_variables(indices: Table) -> dict[str, str]:
    runs = indices.numbers
    count = sum((last - first) // stride + 1 for first, last, stride in runs)
    stride = runs[0][2] if len(runs) == 1 else 1
    values = ("${ROTA_JOB}", "${ROTA_INDEX}", count, runs[0][0], runs[-1][1], stride)
    return {f"SLURM_ARRAY_{name}": str(value) for name, value in zip(_ARRAY, values, strict=True)}


def _stated(given: Directives) -> Iterator[str]:
    for name, variable in _STATED.items():
        if node := given.get(name):
            value = nodes.checked(node, parse_size) if name.startswith("mem") else node.value
            yield f"export {variable}={shlex.quote(str(value))};"


def _shipped(name: str) -> str:
    """Without its comments and margins, since every task carries it."""
    return re.sub(r"(?m)^ *(?:# .*\n)?", "", Path(__file__).with_name(name).read_text())
