"""A shell on another host, through the user's own `ssh`.

Errands are done by a few helpers there, each in a session of one shared connection. They are sent
their own source, so nothing is installed, and they end with their session.
"""

import asyncio
import json
from importlib.resources import files

from rota.engines.helpers import PATIENCE_S, HelpedShell, Helper
from rota.engines.master import Master
from rota.engines.shell import Shell, UnreachableError, local_shell, other_account
from rota.model import hosts
from rota.model.config import ProviderConfig

_MOST_SESSIONS = 4
"""sshd allows ten by default, and the connection may be the user's own."""
_SHIPPED = ("errands", "cache")
_LOADER = (
    "import json,sys;"
    'sys.version_info<(3,9) and sys.exit("%s is Python %d.%d, and 3.9 or newer is needed."'
    "%((sys.executable,)+sys.version_info[:2]));"
    "exec(json.loads(sys.stdin.buffer.readline()))"
)
_PROGRAM = """
import types
for name, source in {sources!r}:
    module = sys.modules["rota.runner." + name] = types.ModuleType("rota.runner." + name)
    module.__package__ = "rota.runner"
    exec(compile(source, name + ".py", "exec"), vars(module))
sys.modules["rota.runner.errands"].serve(sys.stdin.buffer, sys.stdout.buffer, {patience_s})
"""


def open_shell(config: ProviderConfig, account: str | None = None) -> Shell:
    """The shell that reaches a provider. Nothing connects until it is used."""
    return local_shell(account) if config.ssh is None else SshShell(config, account)


class SshShell(HelpedShell):
    def __init__(self, config: ProviderConfig, account: str | None = None) -> None:
        super().__init__(_MOST_SESSIONS)
        self.account = other_account(account)
        self._master = Master(config, self.account)
        self.host = self._master.destination.host
        self._python = config.python

    async def _command(self) -> list[str]:
        return await self._master.session(hosts.OPENING)

    async def _introduce(self, helper: Helper) -> None:
        await helper.stdout.readuntil(hosts.READY)
        folder = files("rota.runner")
        sources = [(name, (folder / f"{name}.py").read_text("utf-8")) for name in _SHIPPED]
        program = _PROGRAM.format(sources=sources, patience_s=PATIENCE_S)
        helper.stdin.write(hosts.login_line([self._python, "-ISc", _LOADER]))
        helper.stdin.write(json.dumps(program).encode() + b"\n")
        await super()._introduce(helper)

    def _unreachable(self, words: str) -> UnreachableError:
        mend = ""
        if self._python.removeprefix("~") in words or "Python" in words:
            mend = 'Set the provider\'s "python" to a Python 3.9 or newer on that host.'
        return UnreachableError(f"Cannot work on {self.host}: {words}", mend)

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            await asyncio.shield(self._master.close())
