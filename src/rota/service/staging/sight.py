"""Finding out whether a provider sees a job's folder. A folder of the same name proves nothing."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import NamedTuple

from rota.engines.shell import Shell
from rota.runner.errands import Size
from rota.service.staging.folder import Owner

_BELIEVED_S = 600


class View(NamedTuple):
    machine: Hashable
    """None where all of a provider's machines see the same."""
    owner: str
    folder: str


class Sight:
    def __init__(self) -> None:
        self._verdicts: dict[View, tuple[bool, float]] = {}
        """Each with when it runs out."""
        self._turns: defaultdict[View, asyncio.Lock] = defaultdict(asyncio.Lock)

    def known(self, view: View) -> bool | None:
        seen, until = self._verdicts.get(view, (None, 0))
        return seen if time.monotonic() < until else None

    async def find_out(self, view: View, look: Callable[[], Awaitable[bool]]) -> bool:
        async with self._turns[view]:
            if (seen := self.known(view)) is None:
                seen = await look()
                for old in [old for old in self._verdicts if self.known(old) is None]:
                    del self._verdicts[old]
                    self._turns.pop(old, None)
                self._verdicts[view] = seen, time.monotonic() + _BELIEVED_S
            return seen


async def through(shell: Shell, owner: Owner, folder: str) -> bool:
    if shell.host:
        return await owner.shows(folder, partial(_has, shell))
    # On this machine, only another account could be kept out.
    return shell.account == owner.shell.account or await _has(shell, f"{folder}/.")


async def _has(shell: Shell, path: str) -> bool:
    return not isinstance((await shell.batch([Size(path)]))[0], OSError)
