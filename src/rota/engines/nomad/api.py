"""Nomad's HTTP API, reached from wherever the provider's shell is."""

import inspect
import json
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from rota.engines import commands
from rota.engines.nomad import transport
from rota.engines.shell import Shell, UnreachableError, in_thread
from rota.model.config import ProviderConfig
from rota.runner.errands import Resolve

Json = dict[str, Any]


class Call(NamedTuple):
    method: str
    path: str
    query: dict[str, str] = {}
    body: str | None = None


class Reply(NamedTuple):
    status: int
    text: str

    @property
    def words(self) -> str:
        return " ".join(self.text.split())[:2000] or f"Nomad answered with status {self.status}."

    def checked(self) -> "Reply":
        if self.status == HTTPStatus.FORBIDDEN:
            mend = "Give the provider a token_file whose token may submit and read jobs and nodes."
            raise UnreachableError(self.words, mend)
        if self.status != HTTPStatus.OK:
            raise UnreachableError(self.words)
        return self

    def rows(self) -> list[Json]:
        """The objects of a list, or the one object."""
        try:
            found = json.loads(self.checked().text) or []
        except ValueError:
            found = [None]
        rows = found if isinstance(found, list) else [found]
        if not all(isinstance(row, dict) for row in rows):
            raise UnreachableError(f"That is not an answer of Nomad's: {self.text[:200]!r}")
        return rows


class Api:
    def __init__(self, config: ProviderConfig, shell: Shell, scope: Json) -> None:
        self._config = config
        self._shell = shell
        self._scope = scope

    async def get(self, path: str, **query: str) -> list[Json]:
        (reply,) = await self.exchange([Call("GET", path, query)])
        return reply.rows()

    async def exchange(self, calls: Sequence[Call]) -> list[Reply]:
        """One round trip through the shell. The replies stop after one that got no answer."""
        site = {
            "addr": self._config.address,
            "token": _read(self._config.token_file),
            "authority": _read(self._config.ca_file),
            "timeout_s": commands.TIMEOUT_S / 2,
            **self._scope,
        }
        listed = [list(call) for call in calls]
        if self._shell.host is None:
            replies = await in_thread(lambda: transport.exchange(site, listed))
        else:
            python = self._config.python
            if python.startswith("~"):
                python = await self._shell.do(Resolve(python))
            # The token goes by stdin, where `ps` does not show it.
            done = await self._shell.run(
                [python, "-IS", "-c", inspect.getsource(transport)],
                stdin=json.dumps([site, listed]),
                timeout_s=commands.TIMEOUT_S + len(calls),
            )
            replies = json.loads(commands.answer(done))
        return [Reply(*reply) for reply in replies]


def _read(path: str | None) -> str | None:
    """A file of the server's, read for each call so that it can be renewed."""
    if path is None:
        return None
    try:
        text = Path(path).expanduser().read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise UnreachableError(f"{path} cannot be read: {error.strerror}.") from None
    if not text:
        raise UnreachableError(f"{path} is empty.")
    return text
