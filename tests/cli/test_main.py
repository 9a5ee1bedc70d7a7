import subprocess
import sys
from importlib.metadata import version

import click
import pytest

from rota.cli.main import rota as group

COMMANDS = group.list_commands(click.Context(group))


@pytest.mark.unforked
def test_version(rota):
    assert rota("--version").stdout == f"rota {version('rota')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_examples(name):
    context = click.Context(group)
    command = group.get_command(context, name)
    assert (
        f"rota {name} "
        in command.get_help(click.Context(command, context, name)).partition("Examples:")[2]
    )


def test_a_mistyped_command_gets_a_suggestion(rota):
    assert 'Did you mean "status"?' in rota("stauts", expect=2).stderr


@pytest.mark.unforked
def test_a_closed_pipe_ends_a_listing_quietly(rota):
    job = rota.submit("--hold", "--array", "1-50000", "--", "true")
    listing = rota.popen("tasks", job)
    assert listing.stdout.readline().startswith("TASK")
    listing.stdout.close()
    assert listing.wait() == 141
    assert listing.stderr.read() == ""


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [
        (["status", "--json"], {"msgspec", "subprocess", "yaml"}),
        (["submit", "--", "true"], {"subprocess", "yaml", "rota.classad"}),
    ],
)
def test_the_commands_that_scripts_repeat_import_little(rota, args, unwanted):
    rota("server", "start")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rota", *args],
        env=rota.env,
        cwd=rota.work,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"rich", "litestar", "http.client", "sqlite3", *unwanted}
