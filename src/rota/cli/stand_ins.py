"""`rota stand-ins`."""

import os
import shlex

import click

from rota.cli.output import json_option, note, print_json
from rota.stand_ins.folder import NAMES, write


@click.command(
    "stand-ins",
    epilog="""\b
Examples:
  rota stand-ins ~/rota-slurm
  PATH=~/rota-slurm:$PATH python sweep_with_submitit.py""",
)
@click.argument("folder", type=click.Path(file_okay=False))
@json_option
def stand_ins(folder: str, as_json: bool) -> None:
    """Write sbatch, squeue, scancel, sacct and srun to FOLDER, for tools that speak only Slurm.

    They pass the work to rota. No other program is ever replaced, and rota's own Slurm providers
    never use them.
    """
    folder = os.path.abspath(os.path.expanduser(folder))
    paths = write(folder)
    if as_json:
        print_json({"folder": folder, "programs": paths})
    else:
        note(f"Wrote {', '.join(NAMES)}. To use them:")
        print(f'export PATH={shlex.quote(folder)}:"$PATH"')
