"""A provider as each account reaches it: a shell, an adapter and a private folder."""

import asyncio
import os
import pwd
import stat
from contextlib import suppress
from functools import cached_property

from msgspec import json

from rota.engines.guard import Guarded
from rota.engines.interface import Element, Engine, output
from rota.engines.registry import adapter
from rota.engines.shell import Shell, other_account
from rota.engines.ssh import open_shell
from rota.model.config import ProviderConfig
from rota.model.description import Description
from rota.runner.errands import MakeFolder, Read, Remove, Resolve, Size
from rota.service.clusters.fetch.board import Board
from rota.service.clusters.layout import base_folder, output_folder, own_folder

_STDERR_BYTES = 2000
_STDERR_LINES = 12
REACH = "reach"
"""The note in a mailbox that holds `reach_of` its provider."""
_REACH = (
    *("engine", "mode", "ssh", "ssh_command", "dir", "stage", "python", "poll_s"),
    *("address", "namespace", "token_file", "ca_file", "options"),
)


def reach_of(config: ProviderConfig) -> str:
    """Kept with each job, which can then be followed though its provider leaves the config."""
    return json.encode({name: getattr(config, name) for name in _REACH}).decode()


def reached_by(reach: str) -> ProviderConfig:
    return json.decode(reach, type=ProviderConfig)


def engine_of(config: ProviderConfig) -> type[Engine]:
    return Board if config.mode == "fetch" else adapter(config.engine)


class Site:
    def __init__(self, config: ProviderConfig, account: str | None) -> None:
        self.account = account
        self.shell: Shell = open_shell(config, account)
        self._config = config

    @cached_property
    def engine(self) -> Guarded:
        """An adapter may refuse the provider's options, and the shell is of use even so."""
        return Guarded(engine_of(self._config)(self._config, self.shell))

    async def prepare(self) -> str:
        """Make the account's folder, which scratch space may have lost, and give its path."""
        root = await self.shell.do(Resolve(own_folder(self._config, self.account)))
        base = base_folder(self._config)
        if self.account and not self._config.ssh and root == f"{base}/{self.account}":
            with suppress(OSError, KeyError):  # On NFS, root may have less right than the account.
                await asyncio.to_thread(_make_for, self.account, base)
        await self.shell.do_all([MakeFolder(root), MakeFolder(output_folder(root))])
        return root

    async def stderr(self, folder: str, element: Element) -> str | None:
        """The end of an engine job's own stderr. None if it has no such file."""
        _, path = output(folder, element)
        try:
            size = await self.shell.do(Size(path))
            data = await self.shell.do(Read(path, max(0, size - _STDERR_BYTES), _STDERR_BYTES))
        except OSError:
            return None
        return "\n".join(data.decode(errors="replace").strip().splitlines()[-_STDERR_LINES:])

    async def remove_output(self, jobs: list[tuple[str, Element]]) -> None:
        await self.shell.batch([Remove(path) for job in jobs for path in output(*job)])


def _make_for(account: str, base: str) -> None:
    """Root gives an account its folder, but only in one that nobody else can rearrange."""
    with suppress(FileExistsError):
        os.makedirs(base)
        os.chmod(base, 0o755)
    folder = os.open(base, os.O_RDONLY | os.O_DIRECTORY)
    try:
        status, user = os.fstat(folder), pwd.getpwnam(account)
        safe = status.st_uid == 0 and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if safe and os.readlink(f"/proc/self/fd/{folder}") == base:
            os.mkdir(account, 0o700, dir_fd=folder)
            os.chown(account, user.pw_uid, user.pw_gid, dir_fd=folder, follow_symlinks=False)
    finally:
        os.close(folder)


class Sites:
    def __init__(self, config: ProviderConfig) -> None:
        self._config = config
        self._open: dict[str | None, Site] = {}

    def __getitem__(self, account: str | None) -> Site:
        if account not in self._open:
            self._open[account] = Site(self._config, account)
        return self._open[account]

    def shell(self, account: str | None) -> Shell:
        return self[account].shell

    def account_for(self, owner: str | None, description: Description | None) -> str | None:
        """Whom to act as, to run this owner's work. None is the server's own account."""
        if os.geteuid() != 0:
            return None
        if account := other_account(owner):
            return account
        # An engine that runs nothing as root runs it as another, who must reach the mailbox.
        return other_account(description.account) if description and not self._config.ssh else None

    async def close(self) -> None:
        sites, self._open = self._open, {}
        await asyncio.gather(*(site.shell.close() for site in sites.values()))
