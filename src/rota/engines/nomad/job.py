"""A submission as Nomad jobs.

Each element is a job of its own. The copies of one group cannot be stopped singly for good, and a
change to a job reruns those that had finished.
"""

import re
import shlex
from math import ceil

from rota.engines import launch
from rota.engines.capacity import gpu_pattern
from rota.engines.interface import INDEX_VARIABLE, Element, RefusedError, Submission, output
from rota.engines.nomad.api import Json
from rota.engines.options import Chosen, Value, choose, entries, one_line
from rota.model.job import Options, Request
from rota.model.limits import MAX_NUMBER

TIMED_OUT = 124
"""The exit code of `timeout`. Nomad has no time limit of its own."""

_KNOWN = (
    *("namespace", "region", "datacenters", "node_pool", "node_class", "priority", "driver"),
    *("user", "mhz_per_cpu", "cpu", "cores", "memory", "memory_max", "disk", "devices"),
    *("kill_timeout", "time_limit"),
)
_MHZ_PER_CPU = "1000"
_LEAST_MIB = 10
_NS = 10**9


def chosen(options: Options) -> Chosen:
    found = choose(options, "nomad", _KNOWN, {})
    if unknown := sorted(found.given.keys() - _KNOWN):
        mend = f"It has {', '.join(_KNOWN)}."
        raise RefusedError(f'Nomad has no option "{unknown[0]}".', mend)
    return found


def mhz_per_cpu(options: Chosen) -> int:
    """Nomad counts processor time in MHz."""
    return _number("mhz_per_cpu", options.given.get("mhz_per_cpu", _MHZ_PER_CPU))


def job_id(element: Element) -> str:
    return f"{element.tag}.{element.number}"


def job(submission: Submission, element: Element, user: str | None = None) -> Json:
    """`user` overrules the options."""
    values = _values(submission.request, chosen(submission.options))
    text = {name: one_line(name, value) for name, value in values.items()}
    for name, written in text.items():
        if "${" in written:
            raise RefusedError(f'Nomad would interpolate the option "{name}": {written}')

    def number(name: str, factor: int = 1) -> int | None:
        return _number(name, values[name]) * factor if name in values else None

    resources = {
        "CPU": number("cpu"),
        "Cores": number("cores"),
        "MemoryMB": number("memory"),
        "MemoryMaxMB": number("memory_max"),
        "Devices": [_device(entry, submission.request) for entry in entries(values.get("devices"))],
    }
    script = _script(submission, element, number("time_limit"), number("kill_timeout") or 5)
    user = user or text.get("user")
    config = {
        "command": "/bin/sh",
        "args": launch.arguments(script),
        # A task starts in a folder of the client's, which is closed to all but root by default.
        "work_dir": "/" if user and text.get("driver") == "raw_exec" else None,
    }
    task = {
        "Name": "runner",
        "Driver": text.get("driver"),
        "User": user,
        "Config": _stated(config),
        "Env": {INDEX_VARIABLE: str(element.number)},
        "Resources": _stated(resources),
        "KillSignal": "SIGTERM",
        "KillTimeout": number("kill_timeout", _NS),
        "LogConfig": {"Disabled": True, "MaxFiles": 1, "MaxFileSizeMB": 1},
    }
    group = {
        "Name": "rota",
        "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": False},
        "Disconnect": {"Replace": False},
        "EphemeralDisk": _stated({"SizeMB": number("disk")}),
        "Tasks": [_stated(task)],
    }
    classes = (
        [_constraint("${node.class}", "=", text["node_class"])] if "node_class" in text else []
    )
    whole = {
        "ID": job_id(element),
        "Type": "batch",
        "Namespace": text.get("namespace"),
        "Region": text.get("region"),
        "Datacenters": entries(values.get("datacenters")),
        "NodePool": text.get("node_pool"),
        "Priority": number("priority"),
        "Constraints": classes,
        "TaskGroups": [_stated(group)],
    }
    return _stated(whole)


def _values(request: Request, options: Chosen) -> dict[str, Value]:
    if options.given.get("cores") is True:
        options.given["cores"] = str(request.cpus)
    gpus = [f"gpu:{ceil(request.gpus)}"] if request.gpus else []
    timed = request.time_s and request.time_s < MAX_NUMBER
    generated: dict[str, Value | None] = {
        "datacenters": "*",
        "driver": "raw_exec",
        "cpu": None if "cores" in options.given else str(request.cpus * mhz_per_cpu(options)),
        "memory": str(max(request.mem_mib, _LEAST_MIB)) if request.mem_mib else None,
        "disk": str(max(request.disk_mib, _LEAST_MIB)) if request.disk_mib else None,
        "devices": [*gpus, *(f"{name}:{count}" for name, count in request.resources)],
        "kill_timeout": "30",
        "time_limit": str(request.time_s) if timed else None,
    }
    return options.over(generated)


def _script(submission: Submission, element: Element, time_s: int | None, kill_s: int) -> list[str]:
    out, err = map(shlex.quote, output(".", element))
    wrapper = ["timeout", "-k", str(kill_s), str(time_s)] if time_s else []
    return [
        # Nomad reruns a preempted allocation whatever the policy. The rerun finds this file there.
        "set -C",
        f"cd {shlex.quote(submission.folder)} && true >{out} || exit {launch.CANNOT_EXECUTE}",
        f"exec >>{out} 2>>{err}",
        *launch.lines(submission, *wrapper),
    ]


def _device(entry: str, request: Request) -> Json:
    name, _, count = entry.partition(":")
    constraints = []
    if name == "gpu" and request.gpu_type:
        constraints.append(_constraint("${device.model}", "regexp", gpu_pattern(request.gpu_type)))
    if name == "gpu" and request.gpu_mem_mib:
        constraints.append(_constraint("${device.attr.memory}", ">=", f"{request.gpu_mem_mib} MiB"))
    return _stated({"Name": name, "Count": _number(name, count or "1"), "Constraints": constraints})


def _constraint(left: str, operator: str, right: str) -> Json:
    return {"LTarget": left, "Operand": operator, "RTarget": right}


def _number(name: str, value: Value) -> int:
    if not isinstance(value, str) or not re.fullmatch("[1-9][0-9]{0,17}", value):
        raise RefusedError(f'The option "{name}" takes a whole number above 0, not {value!r}.')
    return int(value)


def _stated(fields: Json) -> Json:
    """What is left out takes the site's default."""
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
