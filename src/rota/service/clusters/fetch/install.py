"""Putting the hooks where HTCondor can run them, and the lines that tell it to."""

import os
import shlex
from importlib.resources import files
from pathlib import Path

from rota.model.config import ProviderConfig
from rota.model.errors import InputError
from rota.service.clusters.layout import base_folder, offers_folder

_POINTS = ("fetch_work", "reply_fetch", "evict_claim", "job_exit")
_KEYWORD = "ROTA"
_DELAY_S = 5


def install_hooks(config: ProviderConfig, folder: Path) -> dict[str, str]:
    """Write the hooks, make the folder of offers, and give the settings for HTCondor."""
    board = Path(offers_folder(config))
    if not board.is_absolute() or "$" in str(board):
        raise InputError(
            f"hooks run as HTCondor's account, and cannot find {base_folder(config)}.",
            "Set the provider's `dir` to a whole path, with no ~ or $ in it.",
        )
    _make_open(folder)
    if not config.ssh and not board.is_dir():
        _make_open(board)
        board.chmod(0o1777)
    program = folder / "hook.py"
    _write(program, files(__package__).joinpath(program.name).read_text(), 0o644)
    settings = {"STARTD_JOB_HOOK_KEYWORD": _KEYWORD, "FetchWorkDelay": str(_DELAY_S)}
    for point in _POINTS:
        command = shlex.join([config.python, "-IS", str(program), str(board), point])
        # Every slot asks every few seconds, mostly in vain, and a shell is cheaper than Python.
        idle = f'set -- {shlex.quote(str(board))}/*; [ -e "$1" ] || {{ cat >/dev/null; exit; }}\n'
        script = f"{idle}exec {command}" if point == "fetch_work" else f'exec {command} "$@"'
        _write(folder / point, f"#!/bin/sh\n{script}\n", 0o755)
        settings[f"{_KEYWORD}_HOOK_{point.upper()}"] = str(folder / point)
    return settings


def _make_open(folder: Path) -> None:
    """HTCondor's account must get in, whatever the umask."""
    if not folder.is_dir():
        _make_open(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)


def _write(path: Path, text: str, mode: int) -> None:
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text)
    draft.chmod(mode)
    os.replace(draft, path)
