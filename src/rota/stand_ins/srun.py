"""It runs one task, as `rota run` does, with -c, --mem, -t, -G, --gres, -J, -D, -o, -e or --pty."""

import os
import shutil
import sys

from rota.engines.commands import STAND_INS
from rota.model.errors import InputError
from rota.stand_ins.sbatch import read_words

_SAME = (
    *("cpus-per-task", "mem", "time", "gpus", "gres", "job-name", "chdir", "output", "error"),
    *("partition", "account", "export", "dependency", "pty"),
)
_IGNORED = ("unbuffered", "quiet", "verbose")


def main(words: list[str]) -> int:
    # In a job of a real Slurm, which was given our PATH, the real one starts the job's steps.
    if "SLURM_JOB_ID" in os.environ and (real := _other_srun()):
        os.execv(real, [real, *words])
    given, command = read_words(words)
    options = []
    for name, node in given.items():
        if name in _SAME:
            options.append(f"--{name}={node.value}" if node.value else f"--{name}")
        elif name not in _IGNORED and (name not in ("nodes", "ntasks") or node.value != "1"):
            mend = "Put the command in a script, and give that to sbatch."
            raise InputError(f"outside a job, rota's srun does not take this --{name}.", mend)
    os.execv(sys.executable, [sys.executable, "-P", "-m", "rota", "run", *options, "--", *command])


def _other_srun() -> str | None:
    folders = (one for one in os.get_exec_path() if not os.path.exists(f"{one}/{STAND_INS}"))
    return shutil.which("srun", path=os.pathsep.join(folders))
