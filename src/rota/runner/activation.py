"""Entering a task's modules, conda environment and venv, in that order."""

from __future__ import annotations

import os
import re

from . import program
from .program import LaunchError
from .protocol import Launch

# Arguments: conda, venv, the number of modules, the modules, the command. Descriptor 3 is the
# report: what the tools said, and a NUL before the name of each stage that is reached. The shell
# becomes the command, so signals and the exit status need no forwarding.
_SCRIPT = r"""
_rota_conda=$1 _rota_venv=$2 _rota_modules=("${@:4:$3}") _rota_argv=("${@:4+$3}")
set --

_rota_load_modules() {
    local init
    for init in "${MODULESHOME:-/nonexistent}/init/bash" /etc/profile.d/{z00_,}lmod.sh \
            /etc/profile.d/modules.sh /usr/share/{lmod/lmod,modules,Modules}/init/bash; do
        declare -F module >/dev/null && break
        [[ -r $init ]] && . "$init"
    done
    declare -F module >/dev/null || { echo "Found neither Lmod nor Environment Modules"; return 1; }
    module load "${_rota_modules[@]}"
}

_rota_enter_conda() {
    local tool code found=
    for tool in "${CONDA_EXE-}" "${MAMBA_EXE-}" conda micromamba mamba; do
        tool=$(type -P -- "$tool") || continue
        [[ $found == *"<$tool>"* ]] && continue
        found+="<$tool>"
        if [[ ${tool##*/} == *mamba* ]]; then
            code=$("$tool" shell activate --shell bash "$_rota_conda") || continue
        else
            code=$("$tool" shell.posix activate "$_rota_conda") || continue
        fi
        eval "$code"
        return 0
    done
    [[ $found ]] || echo "None of conda, mamba and micromamba is on the task's PATH"
    return 1
}

if ((${#_rota_modules[@]})); then
    printf '\0modules\n' >&3
    _rota_load_modules </dev/null >&3 2>&3 3>&- || exit
fi
if [[ $_rota_conda ]]; then
    printf '\0conda\n' >&3
    _rota_enter_conda </dev/null >&3 2>&3 3>&- || exit
fi
if [[ $_rota_venv ]]; then
    export PATH=$_rota_venv/bin:$PATH
    unset PYTHONHOME
fi
printf '\0lookup\n' >&3
_rota_file=$(type -P -- "${_rota_argv[0]}") && [[ -x $_rota_file ]] || exit
printf '\0ready\n' >&3
exec -- "${_rota_argv[@]}" """


def enter_venv(venv: str, env: dict[str, str]) -> None:
    """All that a venv's `activate` does for a program."""
    if not os.path.isdir(f"{venv}/bin"):
        raise LaunchError(f'Cannot activate the venv "{venv}": there is no {venv}/bin.')
    python = f"{venv}/bin/python"
    if os.path.islink(python) and not os.path.exists(python):
        raise LaunchError(f'Cannot activate the venv "{venv}": its Python is not on this machine.')
    env["VIRTUAL_ENV"] = venv
    env["PATH"] = f"{venv}/bin:{env['PATH']}"
    env.pop("PYTHONHOME", None)


def needs_shell(launch: Launch) -> bool:
    return bool(launch.get("conda") or launch.get("modules"))


def wrap(launch: Launch, argv: list[str], nested: bool = False) -> list[str]:
    """With `nested`, the command leads to another such shell, which goes on with the report."""
    conda, venv, modules = (
        launch.get("conda", ""),
        launch.get("venv", ""),
        launch.get("modules", []),
    )
    for name in (conda, *modules):
        if name.startswith("-"):
            raise LaunchError(f'"{name}" cannot name a module or a conda environment.')
    values = [conda, venv, str(len(modules)), *modules]
    return ["bash", "--norc", "-c", _SCRIPT + ("" if nested else " 3>&-"), "rota", *values, *argv]


def failure(launch: Launch, command: str, report: bytes) -> str | None:
    """Why the shell never reached the command, if it did not."""
    stage, _, said = report.rpartition(b"\0")[2].decode(errors="replace").partition("\n")
    if stage == "ready":
        return None
    if stage == "lookup":
        return ("/" in command and program.flaw(command)) or program.not_found(command)
    reason = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", said).split())[:500] or "no reason was given"
    if stage == "conda" or not launch.get("modules"):
        what = f'activate the conda environment "{launch.get("conda")}"'
    else:
        what = f"load the modules {', '.join(launch['modules'])}"
    return f"Cannot {what}: {reason.rstrip('.')}."
