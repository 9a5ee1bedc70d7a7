"""Naming an attempt's outcome, and saying its cause in a sentence."""

from __future__ import annotations

import os
import signal
from functools import partial
from typing import Any, NamedTuple

from . import sandbox
from .protocol import Launch
from .watch import Watch

Result = dict[str, Any]
"""The keys of an `Ended` that a slot knows."""


class Halt(NamedTuple):
    """Why an attempt is to be ended, and how soon if not after its grace."""

    outcome: str
    message: str | None = None
    within_s: float | None = None


_STOPPED = {
    "preempted": "It was stopped to make room.",
    "cancelled": "It was stopped on request.",
    "lost": "Its runner was told to shut down.",
}
_SHELL_CODES = {
    126: "a command could not be executed",
    127: "a command was not found",
}


def unstarted(outcome: str, message: str | None = None) -> Result:
    return {"outcome": outcome, "message": message or _STOPPED[outcome]}


def remark(result: Result, sentence: str | None) -> Result:
    if sentence:
        before = result.get("message")
        result["message"] = f"{before.rstrip('.')}. {sentence}" if before else sentence
    return result


def saved(launch: Launch, result: Result) -> bool:
    """Whether what it left is a checkpoint to carry on from."""
    return (
        result["outcome"] in ("checkpointed", "preempted")
        and "checkpoint" in launch
        and result.get("exit_code") == launch["checkpoint"]["exit_code"]
    )


def judge(launch: Launch, watch: Watch, launch_failure: str | None) -> Result:
    status, usage = watch.status, watch.usage
    assert status is not None
    if launch_failure and not watch.cause:
        return unstarted("launch_error", launch_failure)
    outcome, message = _explain(launch, watch, status)
    result: Result = {"outcome": outcome, "cpu_s": round(usage.cpu_s, 4)}
    result["signal" if status < 0 else "exit_code"] = abs(status)
    if usage.peak_kib:
        result["max_mem_mib"] = round(usage.peak_kib / 1024, 1)
    if message:
        result["message"] = message
    if outcome == "preempted" and saved(launch, result):
        remark(result, "It saved its state.")
    return result


def _explain(launch: Launch, watch: Watch, status: int) -> tuple[str, str | None]:
    if watch.cause in _STOPPED:
        return watch.cause, watch.message or _STOPPED[watch.cause]
    if watch.cause == "out_of_memory":
        used, limit = _size(watch.usage.peak_kib / 1024), _size(launch["mem_mib"])
        if watch.usage.peak_kib > launch["mem_mib"] * 1024 and used != limit:
            return watch.cause, f"It used {used} of {limit} of memory."
        return watch.cause, f"It needed more than its {limit} of memory."
    if "checkpoint" in launch and status == launch["checkpoint"]["exit_code"]:
        return "checkpointed", f"It saved its state and exited with code {status}."
    if watch.cause == "timeout":
        message = f"It reached its time limit of {_duration(launch['time_s'])}."
        if watch.unwarned:
            message += f" No process of it handled the signal {launch['checkpoint']['signal']}."
        return watch.cause, message
    if status < 0:
        hint = ", perhaps because the machine ran out of memory" * (status == -signal.SIGKILL)
        return "signal", f"It was killed by {_signal_name(-status)}{hint}."
    if status:
        return "exit", _exit_message(status)
    exists = partial(sandbox.holds, launch) if "sandbox" in launch else os.path.exists
    if missing := [path for path in launch.get("outputs", ()) if not exists(path)]:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        return "missing_output", f'It exited with code 0 without writing "{missing[0]}"{more}.'
    return "succeeded", None


def _exit_message(code: int) -> str:
    meaning = _SHELL_CODES.get(code)
    if 128 < code < 128 + 32:
        meaning = f"a command was killed by {_signal_name(code - 128)}"
    gloss = f", which from a shell means that {meaning}" if meaning else ""
    return f"It exited with code {code}{gloss}."


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _size(mib: float) -> str:
    return f"{mib:.0f}M" if mib < 1024 else f"{round(mib / 1024, 2):g}G"


def _duration(seconds: float) -> str:
    parts = {"h": seconds // 3600, "m": seconds % 3600 // 60, "s": seconds % 60}
    return "".join(f"{count:g}{unit}" for unit, count in parts.items() if count) or "0s"
