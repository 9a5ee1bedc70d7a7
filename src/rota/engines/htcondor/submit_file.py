"""A submission as a submit description."""

import re
from math import ceil

from rota.classad import ClassAdSyntaxError, parse
from rota.classad.printer import Printer
from rota.engines import launch
from rota.engines.capacity import gpu_pattern
from rota.engines.interface import INDEX_VARIABLE, RefusedError, Submission
from rota.engines.options import Chosen, Value, choose, one_line
from rota.model.job import Options, Request
from rota.model.limits import MAX_NUMBER

TAG_ATTRIBUTE = "RotaTag"
TIMEOUT_SUBCODE = 124

_COMMANDS = """
accounting_group accounting_group_user allowed_execute_duration allowed_job_duration batch_name
concurrency_limits container_image docker_image getenv gpus_maximum_capability
gpus_minimum_capability gpus_minimum_memory gpus_minimum_runtime initialdir job_lease_duration
job_max_vacate_time kill_sig max_job_retirement_time nice_user notification notify_user
periodic_hold periodic_hold_reason periodic_hold_subcode periodic_release periodic_remove priority
rank request_cpus request_disk request_gpus request_memory require_gpus requirements
should_transfer_files stream_error stream_output transfer_executable universe want_graceful_removal
when_to_transfer_output
"""
_KNOWN = frozenset(_COMMANDS.split())
_ALIASES = {
    "account": "accounting_group",
    "licenses": "concurrency_limits",
    "task_cpus": "request_cpus",
}
_ROTAS_OWN = ("arguments", "environment", "executable", f"my.{TAG_ATTRIBUTE.lower()}")
_KEYWORDS = ("queue", "include", "use", "if", "elif", "else", "endif")
_NAME = re.compile(r"(MY\.)?[A-Za-z_][A-Za-z0-9_]*", re.IGNORECASE)
_LITERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?|true|false")


class _Macros(str):
    """Text of our own, whose `$(...)` is meant for condor_submit."""

    __slots__ = ()


class _SubmitPrinter(Printer):
    """In a submit file's strings, a backslash is itself unless a quote follows it."""

    def string(self, text: str) -> str:
        if one_line("A string", text).endswith("\\"):
            raise RefusedError(f"HTCondor cannot take a string that ends in a backslash: {text}")
        return '"' + text.replace('"', '\\"') + '"'


_PRINTER = _SubmitPrinter()


def submit_file(submission: Submission) -> str:
    options = _chosen(submission.options)
    lines = [_command(name, value) for name, value in _commands(submission, options).items()]
    if options.unused:
        lines.append(f"# Not for HTCondor: {one_line('An option', options.unused)}.")
    return "\n".join([*lines, f"queue {submission.count}", ""])


def _chosen(options: Options) -> Chosen:
    """`MY.Name` adds an attribute to the job's ad."""
    prefixed = {
        f"htcondor.{name}" if name.upper().startswith("MY.") else name: value
        for name, value in options.items()
    }
    chosen = choose(prefixed, "htcondor", _KNOWN, _ALIASES)
    for name in (*chosen.given, *chosen.dropped):
        if name.lower() in (*_ROTAS_OWN, *_KEYWORDS) or not _NAME.fullmatch(name):
            raise RefusedError(f'An option cannot set or drop "{name}".', "Remove it.")
    for name, value in chosen.given.items():
        if "." in name and not _LITERAL.fullmatch(text := one_line(name, value)):
            chosen.given[name] = _PRINTER.string(text)
    return chosen


def _commands(submission: Submission, options: Chosen) -> dict[str, Value]:
    request, tag = submission.request, submission.tag
    # The site's requirements add to the job's own: neither may be lost.
    demands = [request.requires, options.given.pop("requirements", None)]
    clauses = [f"({_expression(str(demand))})" for demand in demands if demand]
    generated: dict[str, Value | None] = {
        "universe": "vanilla",
        "batch_name": tag,
        f"MY.{TAG_ATTRIBUTE}": f'"{tag}"',
        "executable": "/bin/sh",
        "arguments": _arguments(launch.arguments(launch.lines(submission))),
        "environment": _Macros(f'"{INDEX_VARIABLE}=$(Process)"'),
        "transfer_executable": "false",
        "should_transfer_files": "NO",
        "initialdir": submission.folder,
        "output": _Macros(f"{tag}.$(Process).out"),
        "error": _Macros(f"{tag}.$(Process).err"),
        "notification": "never",
        **_requests(request),
        # An evicted job waits, unmatched, for rota to see it and remove it.
        "requirements": " && ".join([*clauses, "(MY.NumJobStarts ?: 0) == 0"]),
        "rank": _expression(request.rank) if request.rank else None,
        **_time_limit(request.time_s),
    }
    return options.over(generated)


def _requests(request: Request) -> dict[str, Value | None]:
    for name, _ in request.resources:
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise RefusedError(f'HTCondor cannot have a resource named "{name}".')
    gpu = []
    if request.gpu_type:
        pattern = _PRINTER.string(gpu_pattern(request.gpu_type))
        gpu.append(f"regexp({pattern}, DeviceName)")
    if request.gpu_mem_mib:
        gpu.append(f"GlobalMemoryMb >= {request.gpu_mem_mib}")
    return {
        **{f"request_{name}": str(count) for name, count in request.resources},
        "request_cpus": str(request.cpus),
        "request_memory": f"{request.mem_mib}M" if request.mem_mib else None,
        "request_disk": f"{request.disk_mib}M" if request.disk_mib else None,
        "request_gpus": str(ceil(request.gpus)) if request.gpus else None,
        "require_gpus": " && ".join(gpu) if gpu and request.gpus else None,
    }


def _time_limit(time_s: int | None) -> dict[str, Value | None]:
    """A hold stays in the queue, where the next poll reads why."""
    if time_s is None or time_s >= MAX_NUMBER:
        return {}
    return {
        "periodic_hold": f"JobStatus == 2 && time() - EnteredCurrentStatus > {time_s}",
        "periodic_hold_reason": f'"It ran past its time limit of {time_s} s."',
        "periodic_hold_subcode": str(TIMEOUT_SUBCODE),
    }


def _expression(text: str) -> str:
    """Printed anew: on one line, without comments, and with its brackets balanced."""
    try:
        parsed = parse(text)
    except ClassAdSyntaxError as error:
        raise RefusedError(f"{text!r} is no ClassAd expression: {error}") from None
    return _PRINTER.show(parsed.tree)


def _arguments(words: list[str]) -> str:
    quoted = ("'" + word.replace("'", "''").replace('"', '""') + "'" for word in words)
    return f'"{" ".join(quoted)}"'


def _command(name: str, value: Value) -> str:
    text = one_line(name, value)
    if text.rstrip().endswith("\\") or "$$(" in text:
        mend = 'It would take "$$(" for a macro, and a last backslash for a line that goes on.'
        raise RefusedError(f"HTCondor cannot take {name} = {text}", mend)
    return f"{name} = {text if isinstance(value, _Macros) else text.replace('$', '$(DOLLAR)')}"
