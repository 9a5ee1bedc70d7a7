"""An answer, and the phrases that several kinds of answer share."""

from typing import NamedTuple

from rota.core.job import Step
from rota.core.machine import Machine
from rota.core.room import CPUS, DISK, GPUS, MEM, PORT, Shortfall
from rota.model.job import Request
from rota.model.units import format_size, plural

SHOWN = 4


class Explanation(NamedTuple):
    reason: str
    lines: list[str]
    stderr_files: tuple[str, ...] = ()
    retry_options: str = ""


def indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def some(lines: list[str], noun: str) -> list[str]:
    more = len(lines) - SHOWN
    return [*lines[:SHOWN], f"And {plural(more, f'more {noun}')}."] if more > 1 else lines


def named(step: Step, position: int) -> str:
    """A task's id, with its parameters."""
    params = " ".join(f"{name}={value}" for name, value in step.space.params(position).items())
    shown = params if len(params) <= 80 else f"{params[:77]}..."
    return step.task_id(position) + (f" ({shown})" if shown and not step.spec.indexed else "")


def amount(resource: str, count: float) -> str:
    if resource in (MEM, DISK):
        return format_size(count)
    if resource in (CPUS, GPUS):
        return plural(count, resource[:3].upper())
    if resource.startswith(PORT):
        return resource if count else "none"
    return f"{count:g} {resource}"


def wanted(lack: Shortfall, request: Request) -> str:
    text = amount(lack.resource, lack.wanted)
    if lack.resource == GPUS:
        text += f" of type {request.gpu_type}" if request.gpu_type else ""
        text += f" with {format_size(request.gpu_mem_mib)}" if request.gpu_mem_mib else ""
    return text + {MEM: " of memory", DISK: " of disk"}.get(lack.resource, "")


def is_down(machine: Machine) -> str:
    return f"{machine.name} is down: {(machine.problem or '').rstrip('.')}."
