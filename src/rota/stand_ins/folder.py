"""Writing the stand-ins to a folder."""

import os
import shlex
import sys

from rota.engines.commands import STAND_INS
from rota.model.errors import InputError

NAMES = ("sbatch", "squeue", "scancel", "sacct", "srun")
_ENGINES_OWN = ("scontrol", "sinfo", "condor_submit", "nomad")
_HEAD = "#!/bin/sh\n# A stand-in, written by `rota stand-ins`.\n"


def write(folder: str) -> list[str]:
    """Give their paths. It writes nothing if that would replace or hide another program."""
    for name in (*NAMES, *_ENGINES_OWN):
        path = os.path.join(folder, name)
        if os.path.lexists(path) and not _is_ours(path):
            raise InputError(
                f"{path} is there already, and is not one of rota's stand-ins.",
                "Name a folder of their own, such as ~/rota-slurm.",
            )
    os.makedirs(folder, exist_ok=True)
    # First, so that rota's Slurm adapter never finds one in an unmarked folder.
    _replace(os.path.join(folder, STAND_INS), "rota does not look for engines here.\n", 0o666)
    paths = [os.path.join(folder, name) for name in NAMES]
    for name, path in zip(NAMES, paths, strict=True):
        command = shlex.join([sys.executable, "-P", "-m", "rota.stand_ins", name])
        _replace(path, f'{_HEAD}exec {command} "$@"\n', 0o777)
    return paths


def _is_ours(path: str) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_HEAD)) == _HEAD.encode()


def _replace(path: str, text: str, mode: int) -> None:
    """In one step, since a tool may be running it."""
    partial = f"{path}.{os.urandom(4).hex()}"
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(os.fsencode(text))
    os.replace(partial, path)
