"""`rota completion`, and the ids that it offers."""

import re

import click
from click.shell_completion import CompletionItem, get_completion_class

from rota.cli.output import harmless
from rota.client.api import Client
from rota.client.connection import Connection
from rota.model.errors import RotaError
from rota.model.ids import LAST

_FINISHED_OFFERED = 30
# Shells put a completion on the command line unquoted.
_SAFE_WORD = re.compile(r"\w[\w./+-]*")


@click.command(
    epilog="""\b
Examples:
  eval "$(rota completion bash)"    in ~/.bashrc
  eval "$(rota completion zsh)"     in ~/.zshrc, after compinit
  rota completion fish | source     in ~/.config/fish/config.fish"""
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, options and job ids in a shell."""
    completer = get_completion_class(shell)
    assert completer is not None
    print(completer(context.find_root().command, {}, "rota", "_ROTA_COMPLETE").source())


def id_completions(typed: str) -> list[CompletionItem]:
    """Jobs, or after a slash a job's steps. A key press never starts a server, or complains."""
    job, slash, _ = typed.partition("/")
    try:
        client = Client(Connection(may_start=False, timeout_s=2))
        if slash:
            steps = (step for found in client.jobs([job], steps=True) for step in found.steps or ())
            offers = {f"{job}/{step.name}": "step" for step in steps}
        else:
            jobs = client.jobs(limit=_FINISHED_OFFERED)
            offers = {str(found.id): f"{found.name} ({found.state})" for found in reversed(jobs)}
            offers |= {found.name: f"job {found.id}" for found in jobs if typed}
            offers[LAST] = "your latest job"
    except RotaError:
        return []
    return [
        CompletionItem(word, help=harmless(meaning))
        for word, meaning in offers.items()
        if word.startswith(typed) and _SAFE_WORD.fullmatch(word)
    ]
