"""The `rota` command. Each subcommand is imported only when it is used, to start quickly."""

import gc
import io
import os
import sys
from importlib import import_module

import click

from rota import __version__
from rota.cli.output import print_error
from rota.model.errors import InputError, RotaError, suggest

# Each command's module in this package, and its line in the help.
_SECTIONS = {
    "Run work": {
        "run": ("run", "Submit a job, show its progress and wait for it."),
        "submit": ("submit", "Submit a job and print its id."),
        "plan": ("plan", "Show what a job would run, and run nothing."),
    },
    "Look": {
        "status": ("status", "List jobs."),
        "tasks": ("tasks", "List a job's tasks."),
        "allocs": ("tasks", "List a job's allocations."),
        "show": ("show", "Show one thing in detail, with its history."),
        "logs": ("logs", "Print the output of tasks."),
        "why": ("why", "Say why work waits, failed or was skipped."),
        "ui": ("ui", "Print the address of the web pages."),
        "wait": ("wait", "Wait for work to end."),
    },
    "Change": {
        "cancel": ("actions", "Stop work for good."),
        "hold": ("actions", "Keep tasks from starting."),
        "release": ("actions", "Let held tasks start."),
        "retry": ("retry", "Run again what failed, and what it blocked."),
        "edit": ("retry", "Change the requests or priority of waiting work."),
        "purge": ("actions", "Forget finished jobs and delete their logs."),
    },
    "Look back and ahead": {
        "report": ("report", "Give statistics of what has run."),
        "forecast": ("forecast", "Say when a job will start and finish."),
        "simulate": ("simulate", "Replay a workload under another policy or platform."),
    },
    "Machines and people": {
        "providers": ("providers", "Show capacity, load and health."),
        "shares": ("shares", "Show what each consumer deserves and has had."),
        "drain": ("drain", "Empty a provider or a machine for maintenance."),
        "resume": ("drain", "Let a drained or benched one take work again."),
        "runner": ("runner", "Lend this machine to a server."),
    },
    "Set up": {
        "doctor": ("doctor", "Check the config, and send a probe through each provider."),
        "login": ("login", "Log in to a provider whose ssh asks for a password or a code."),
        "stand-ins": ("stand_ins", "Write sbatch and its kin for tools that speak only Slurm."),
        "token": ("token", "Make, list or revoke tokens for reaching a server."),
        "server": ("server", "Start, stop, back up or ask after the server."),
        "eval": ("evaluate", "Evaluate a ClassAd expression."),
        "completion": ("completion", "Print a script that completes commands in a shell."),
    },
}
_COMMANDS = {name: entry for section in _SECTIONS.values() for name, entry in section.items()}
_HIDDEN = {"tunnel": ("tunnel", "The far end of ROTA_SERVER=ssh://HOST.")}
# What other tools call them.
_OTHER_WORDS = {
    **dict.fromkeys(("ls", "list", "ps", "jobs", "queue", "squeue", "qstat"), "status"),
    **dict.fromkeys(("kill", "stop", "scancel", "qdel"), "cancel"),
    **dict.fromkeys(("sbatch", "qsub", "add"), "submit"),
    **dict.fromkeys(("nodes", "machines", "sinfo"), "providers"),
    **dict.fromkeys(("rm", "delete", "clean"), "purge"),
    **{word: f"--{word}" for word in ("help", "version")},
}
_INTERRUPTED, _CLOSED_PIPE = 130, 141  # As a shell reports SIGINT and SIGPIPE.


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if entry := _COMMANDS.get(cmd_name) or _HIDDEN.get(cmd_name):
            module, summary = entry
            members = vars(import_module(f"rota.cli.{module}")).values()
            command = next(
                m for m in members if isinstance(m, click.Command) and m.name == cmd_name
            )
            command.short_help = summary
            return command
        if ctx.resilient_parsing:
            return None
        if meant := _OTHER_WORDS.get(cmd_name):
            mend = f'Did you mean "{meant}"?'
        else:
            mend = suggest(cmd_name, _COMMANDS, "`rota --help` lists the commands.")
        raise InputError(f'"{cmd_name}" is not a rota command.', mend)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), line) for n, (_, line) in section.items()])

    def invoke(self, ctx: click.Context) -> object:
        # Left to Click, both of these would exit 1, which means that the work failed.
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            sys.exit(_CLOSED_PIPE)
        return result


@click.group(
    "rota",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  rota run -- gzip {} ::: *.txt     one task for each file
  rota submit pipeline.yaml         queue a job and return
  rota why last                     why it waits, or why it failed

`rota COMMAND --help` has more.""",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def rota() -> None:
    """One fair queue for all of a lab's machines and clusters."""


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed, as by `>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        rota(prog_name="rota")
    except RotaError as error:
        print_error(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
        _discard_output()
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        gc.freeze()  # Spares the collections on the way out, a tenth of a quick command's time.


def _discard_output() -> None:
    """Python flushes both streams as it exits, and would complain once more."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(nowhere, stream.fileno())
