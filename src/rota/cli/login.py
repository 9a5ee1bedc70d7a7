"""`rota login`."""

import subprocess
from typing import NamedTuple

import click

from rota.cli.output import json_option, note, print_json
from rota.client.ssh import private_control_path
from rota.formats.config import read_config
from rota.model import hosts
from rota.model.errors import InputError, UnavailableError, suggest
from rota.model.home import Home


class _Login(NamedTuple):
    ssh: list[str]
    to: hosts.Destination

    def call(self, *options: str, quiet: bool = True) -> bool:
        control = private_control_path(self.ssh, self.to, "login")
        argv = [*self.ssh, "-S", control, *options, *self.to.arguments]
        nowhere = subprocess.DEVNULL
        return subprocess.call(argv, stdout=nowhere, stderr=nowhere if quiet else None) == 0

    def open(self) -> None:
        if self.call("-O", "check"):
            return
        # With `auto`, ssh clears away the socket of a master that was killed.
        master = ("-f", "-N", "-o", "ControlMaster=auto", "-o", "ControlPersist=no")
        if not self.call(*master, *hosts.KEEP_ALIVE, *hosts.PLAIN, quiet=False):
            raise UnavailableError(f"ssh could not log in to {self.to}.")


@click.command(
    epilog="""\b
Examples:
  rota login hpc
  rota login hpc --close
  rota login ssh://login.example.org    where you cannot read the server's config"""
)
@click.argument("provider", required=False)
@click.option("--close", is_flag=True, help="End the login.")
@json_option
def login(provider: str | None, close: bool, as_json: bool) -> None:
    """Log in to a provider whose ssh asks for a password or a code.

    A server never answers such a prompt. It uses this login until the connection drops. Run it
    on the server's machine. With no PROVIDER, it is for each one that has `ssh`.
    """
    logins = _logins(provider)
    for name, one in logins.items():
        if close:
            one.call("-O", "exit")
        else:
            one.open()
        note(f"Logged {'out of' if close else 'in to'} {name}.")
    if as_json:
        print_json([{"provider": name, "logged_in": not close} for name in logins])


def _logins(named: str | None) -> dict[str, _Login]:
    if named and named.startswith("ssh://"):
        return {named: _Login(["ssh"], hosts.destination(named))}
    file = Home.find().config_file
    known = {
        name: _Login(config.ssh_command, hosts.destination(config.ssh))
        for name, config in read_config(file).providers.items()
        if config.ssh
    }
    if not known:
        raise InputError(f'no provider in {file} has "ssh".')
    if named is None:
        return known
    if named not in known:
        mend = suggest(named, known, f"Those that are: {', '.join(known)}.")
        raise InputError(f'no provider named "{named}" is reached by ssh.', mend)
    return {named: known[named]}
