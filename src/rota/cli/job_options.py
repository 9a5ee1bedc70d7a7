"""The options that describe a job (`run`, `submit`, `plan`) or change one (`edit`, `retry`).

Click only collects their text. `rota.formats` reads it, as it would the same values in a file.
"""

import gc
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import click

from rota.cli.job_words import JobWords, came_after_dashes
from rota.formats.registry import FORMATS, SCRIPT
from rota.model.collector import collector_paused
from rota.model.errors import InputError, Origin

_Command = Callable[..., Any]


class _Option(NamedTuple):
    flags: str
    """The first long one is its name."""
    value: str | None
    help: str
    repeats: bool = False
    bare: str | None = None
    """Its value when it is given none, if it may be."""

    @property
    def name(self) -> str:
        return next(f for f in self.flags.split() if f[1] == "-")[2:].replace("-", "_")


_SECTIONS = {
    "What to run": (
        _Option("--wrap", "TEXT", "Run this shell text."),
        _Option("--format", "NAME", f"One of {', '.join([*FORMATS, SCRIPT])}."),
        _Option("-a --array", "RANGE", "A task for each index, like 1-100, 0-20:5 or 1,3,7-9%2."),
        _Option(
            "--param", "NAME=A,B", "Sweep over values, or replace a parameter's.", repeats=True
        ),
        _Option("--set", "STEP.KEY=VALUE", "Change a step, like train.gpus=1.", repeats=True),
        _Option("--rules", "FILE", "A rules file, in place of the job file's.", repeats=True),
        _Option(
            "--force", "[STEP]", "Run all steps, or this one, though up to date.", True, bare="*"
        ),
    ),
    "What each task needs": (
        _Option("-c --cpus --cpus-per-task", "N", "CPUs for each task."),
        _Option("--mem", "SIZE", "Memory for each task, like 512M or 4G."),
        _Option("-t --time", "TIME", "Time limit, like 90s or 1h30m. A bare number is minutes."),
        _Option("--disk", "SIZE", "Scratch space for each task."),
        _Option("--gpus", "N", "GPUs for each task. 0.5 shares one."),
        _Option("--gpu-mem", "SIZE", "The least memory that a GPU must have."),
        _Option("--gpu-type", "TYPE", "The kind of GPU, like A100."),
        _Option("--resource", "NAME=N", "A named resource, like matlab=1.", repeats=True),
        _Option(
            "--port", "LABEL[=N]", "A port, free or as given, in $ROTA_PORT_LABEL.", repeats=True
        ),
    ),
    "Where": (
        _Option("--provider", "NAME", "Run only there.", repeats=True),
        _Option("--requires", "EXPR", "A ClassAd expression that a machine must meet."),
        _Option(
            "--rank", "EXPR", "A ClassAd expression: machines that score higher are preferred."
        ),
        _Option("--overflow", None, "Let tasks run on peers when the machines here are full."),
        _Option("--pack", "N|TIME", "Run a step's tasks in batches of up to this count or time."),
        _Option("--option", "NAME=VALUE", "An option for the engine, like qos=long.", repeats=True),
        _Option("-p --partition", "NAME", "Short for --option partition=NAME."),
        _Option("-A --account", "NAME", "Short for --option account=NAME."),
        _Option("--gres", "LIST", "Slurm's generic resources. gpu:2 reserves two GPUs."),
    ),
    "When": (
        _Option("--priority", "N", "Higher goes first."),
        _Option("-j --max-parallel --jobs", "N", "Run at most N tasks at once. 0 is no limit."),
        _Option("-d --dependency", "KIND:JOB", "afterok:12, afterany or afternotok.", repeats=True),
        _Option("-H --hold", None, "Start nothing until the job is released."),
        _Option("--preemptible", None, "Let other work stop a task, which then runs again."),
    ),
    "When a task fails or lags": (
        _Option("--retries", "N", "Try a failed task again up to N times."),
        _Option("--max-fails", "N", "Cancel the rest once N tasks have failed."),
        _Option("--restart", "never|always", "With always, keep a task up until it is cancelled."),
        _Option("--replicas", "N", "Once nothing waits, race up to N copies of a slow task."),
        _Option("--grace", "TIME", "How long a task has between TERM and KILL."),
    ),
    "Its surroundings": (
        _Option("-D --chdir", "DIR", "The working directory."),
        _Option(
            "-o --output", "FILE", "Write output here. %j is the id, %a the index, %x the name."
        ),
        _Option("-e --error", "FILE", "Write stderr here, and not with the output."),
        _Option(
            "--export", "all|none|A,B", "Which of your variables tasks get. The default is all."
        ),
        _Option("--env", "NAME=VALUE", "Set a variable.", repeats=True),
        _Option("--conda", "ENV", "Run in this conda environment."),
        _Option("--venv", "DIR", "Run in this Python virtual environment."),
        _Option("--module", "NAME", "Load this environment module.", repeats=True),
        _Option("--container", "IMAGE", "Run in this Apptainer image."),
        _Option("--pty", None, "Run the command on your terminal, like an interactive shell."),
    ),
    "The job": (
        _Option("-J --name --job-name", "NAME", "The job's name."),
        _Option("--namespace", "NAME", "The job's namespace. The default is $ROTA_NAMESPACE."),
    ),
}
_JOB = {option.name: option for section in _SECTIONS.values() for option in section}
_CHANGEABLE = (
    *("cpus", "mem", "time", "disk", "gpus", "gpu_mem", "gpu_type", "resource"),
    *("provider", "requires", "rank", "retries", "priority", "option", "partition", "account"),
)


class JobCommand(click.Command):
    """A command that takes `job_options`."""

    # Options end at the first word, since what follows a script or a command is its own.
    allow_interspersed_args = False

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        lines = {flag.name: flag.get_help_record(ctx) for flag in flags}
        sections = {
            title: [lines.pop(f"job_{option.name}") for option in options]
            for title, options in _SECTIONS.items()
        }
        sections["This command"] = list(lines.values())
        for title, section in sections.items():
            with formatter.section(title):
                formatter.write_dl([line for line in section if line])


def job_options(command: _Command) -> _Command:
    """Add a job's arguments and options. The command gets them as `prepared`."""

    @wraps(command)
    def with_job(*args: Any, job_words: tuple[str, ...], **rest: Any) -> Any:
        from rota.client.prepare import prepare

        options = _take(_JOB.values(), rest)
        if "pty" in options and click.get_current_context().command.name == "submit":
            raise InputError(
                "a terminal needs a client that stays.", "Use `rota run`.", Origin("--pty")
            )
        with collector_paused():
            prepared = prepare(job_words, options, came_after_dashes())
            gc.freeze()  # A command plans once, so what that made need never be searched.
        return command(*args, prepared=prepared, **rest)

    return click.argument(
        "job_words", cls=JobWords, nargs=-1, type=click.Path(), metavar="FILE | -- COMMAND [ARG]..."
    )(_add(list(_JOB.values()), with_job))


def change_options(*, max_parallel: bool) -> Callable[[_Command], _Command]:
    """Add the options that change submitted work. The command gets them as `changes`."""
    names = (*_CHANGEABLE, "max_parallel") if max_parallel else _CHANGEABLE
    options = [_JOB[name] for name in names]

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def with_changes(*args: Any, **rest: Any) -> Any:
            from rota.formats.options import read_changes

            changes = read_changes(_take(options, rest))
            return command(*args, changes=changes, **rest)

        return _add(options, with_changes)

    return decorate


def _add(options: Sequence[_Option], command: _Command) -> _Command:
    for option in reversed(options):
        kind: dict[str, Any] = {}
        if option.value is None:
            kind = {"is_flag": True}
        elif option.bare:
            # To Click, False makes the value optional, and so it cannot start with a dash.
            kind = {"is_flag": False, "flag_value": option.bare}
        elif option.value in ("FILE", "DIR", "IMAGE"):
            kind = {"shell_complete": click.Path(file_okay=option.value != "DIR").shell_complete}
        command = click.option(
            *option.flags.split(),
            f"job_{option.name}",
            metavar=option.value,
            multiple=option.repeats,
            help=option.help,
            **kind,
        )(command)
    return command


def _take(options: Iterable[_Option], values: dict[str, Any]) -> dict[str, Any]:
    """Remove these options from a command's values, and keep those that were given."""
    from rota.formats.files import check_utf8

    taken = {option.name: values.pop(f"job_{option.name}") for option in options}
    given = {name: value for name, value in taken.items() if value not in (None, False, ())}
    for value in given.values():
        check_utf8(value if isinstance(value, tuple) else [str(value)])
    return given
