"""The one ssh connection to a provider's host, which all sessions share."""

import asyncio
import os
import pwd
import shutil
import time
from collections.abc import Sequence

from rota.engines import dropped
from rota.engines.helpers import Helper
from rota.engines.shell import UnreachableError, local_shell
from rota.model import hosts
from rota.model.config import ProviderConfig
from rota.runner.errands import MakeFolder, Remove

_LOGIN_LIMIT_S = 60
_LONGEST_PAUSE_S = 30
_LONGEST_PAUSE_AFTER_REFUSAL_S = 600
"""Sites ban addresses whose logins keep failing."""
_NO_PROMPTS = ("-o", "BatchMode=yes")
_TETHER = 'exec 3<&0; (read -r _ <&3; kill 0) >&- 2>&- & "$@" </dev/null 3<&-; exit'
"""Ends the master's own process group when its input closes, as it does if the server is killed."""


class Master:
    """Uses a connection that the user's config or `rota login` keeps, or else makes its own."""

    def __init__(self, config: ProviderConfig, account: str | None) -> None:
        self.destination = hosts.destination(config.ssh or "")
        self._ssh = config.ssh_command
        self._account = account
        self._local = local_shell(account)
        self._turn = asyncio.Lock()
        self._own: Helper | None = None
        self._failure: UnreachableError | None = None
        self._pause_s = self._next_try = 0.0

    async def session(self, command: str) -> list[str]:
        """The arguments that run a command over the connection, which is made if need be."""
        async with self._turn:
            control = await self._find() or await self._connect()
        # Should the master have gone, ssh would log in afresh, but for a proxy that fails.
        alone = ("-o", "ControlMaster=no", "-o", "ProxyCommand=false", *_NO_PROMPTS)
        return self._as_account([*self._arguments(*control, *alone, *hosts.PLAIN), command])

    async def close(self) -> None:
        await self._hang_up()
        await self._local.close()

    def _arguments(self, *options: str) -> list[str]:
        return [*self._ssh, *options, *self.destination.arguments]

    def _as_account(self, argv: list[str]) -> list[str]:
        return dropped.command(self._account, "--", *argv) if self._account else argv

    def _path(self, kept_by: str) -> str:
        uid = pwd.getpwnam(self._account).pw_uid if self._account else os.geteuid()
        return hosts.control_path(self._ssh, self.destination, kept_by, uid)

    @property
    def _own_path(self) -> str:
        return self._path(f"{os.getpid()} {id(self)}")

    async def _find(self) -> list[str] | None:
        """The options that lead to a master which is alive."""
        try:
            await self._local.do(MakeFolder(os.path.dirname(self._own_path), strict=True))
        except KeyError:
            raise UnreachableError(f'There is no account named "{self._account}".') from None
        except OSError as error:
            cause = f"Cannot keep ssh's socket in {error.filename}: {error.strerror}."
            raise UnreachableError(cause) from None
        paths = [self._own_path] * bool(self._own) + [self._path("login")]
        for path in paths:
            if await self._answers(["-S", path]):
                return ["-S", path]
        settings = await self._local.run(self._arguments("-G"), timeout_s=20)
        for line in settings.stdout.splitlines():
            key, _, path = line.partition(" ")
            if key == "controlpath" and await self._answers(["-S", path.replace("%", "%%")]):
                return ["-S", path.replace("%", "%%")]
        return None

    async def _answers(self, control: Sequence[str]) -> bool:
        done = await self._local.run(self._arguments(*control, "-O", "check"), timeout_s=20)
        return done.status == 0

    async def _connect(self) -> list[str]:
        if self._failure and time.monotonic() < self._next_try:
            raise UnreachableError(self._failure.cause, self._failure.mend)
        await self._hang_up()
        control = ["-S", self._own_path]
        ours = ("-N", "-o", "ControlMaster=yes", "-o", "ControlPersist=no", *_NO_PROMPTS)
        argv = self._arguments(*control, *ours, *hosts.KEEP_ALIVE, *hosts.PLAIN)
        self._own = own = await Helper.start(self._as_account(["sh", "-c", _TETHER, "sh", *argv]))
        deadline = time.monotonic() + _LOGIN_LIMIT_S
        while own.alive and time.monotonic() < deadline:
            if os.path.lexists(self._own_path):
                self._failure, self._pause_s = None, 0
                return control
            await asyncio.sleep(0.02)
        was_slow, words = own.alive, await self._hang_up()
        raise self._fail("The login took too long." if was_slow else words or "ssh ended.")

    def _fail(self, words: str) -> UnreachableError:
        mend, longest = "", _LONGEST_PAUSE_S
        if any(sign in words for sign in ("Permission denied", "Host key", "authentication")):
            mend = "If it asks for a password, a code or trust in its key, run `rota login`."
            longest = _LONGEST_PAUSE_AFTER_REFUSAL_S
        elif shutil.which(self._ssh[0]) is None:
            mend = 'Install an OpenSSH client, or set the provider\'s "ssh_command".'
        self._pause_s = min(max(2 * self._pause_s, longest / 120), longest)
        self._next_try = time.monotonic() + self._pause_s
        self._failure = UnreachableError(f"Cannot reach {self.destination}: {words}", mend)
        return self._failure

    async def _hang_up(self) -> str:
        own, self._own = self._own, None
        if own is None:
            return ""
        words = await own.end(grace_s=2)
        await self._local.batch([Remove(self._own_path)])
        return words
