"""What stands between the server and an adapter, which may be anybody's."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import TypeVar

from msgspec import json

from rota.engines.interface import Element, Engine, Sighting, Submission
from rota.engines.shell import UnreachableError
from rota.model.description import Description
from rota.model.errors import RotaError

T = TypeVar("T")

log = logging.getLogger("rota")

_SUBMISSIONS_AT_ONCE = 2
"""This spares the controller, and leaves some of a shell's helpers free for polls."""


class Guarded:
    """An answer that the adapter trips over counts as no answer, and stops nothing else."""

    def __init__(self, engine: Engine) -> None:
        self.commands = engine.commands
        self.render = engine.render
        self._engine = engine
        self._turns = asyncio.Semaphore(_SUBMISSIONS_AT_ONCE)
        self._logged = False

    async def submit(self, submission: Submission) -> list[str]:
        async with self._turns:
            return await self._ask(self._engine.submit(submission), partial(_typed, list[str]))

    async def observe(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        return await self._ask(self._engine.observe(elements), _sightings)

    async def explain(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        return await self._ask(self._engine.explain(elements), _sightings)

    async def cancel(self, elements: Collection[Element]) -> None:
        await self._ask(self._engine.cancel(elements))

    async def purge(self, elements: Collection[Element]) -> None:
        await self._ask(self._engine.purge(elements))

    async def describe(self) -> Description:
        return await self._ask(self._engine.describe(), partial(_typed, Description))

    async def _ask(self, call: Awaitable[T], check: Callable[[T], T] = lambda answer: answer) -> T:
        try:
            return check(await call)
        except (RotaError, OSError):
            raise
        except Exception as error:
            if not self._logged:
                log.exception("the adapter %s failed", type(self._engine).__name__)
            self._logged = True
            raise UnreachableError(f"Its adapter failed with {error!r:.200}.") from None


def _typed(kind: type[T], answer: T) -> T:
    """What is stored with a value of the wrong type could not be read back."""
    return json.decode(json.encode(answer), type=kind)


def _sightings(seen: Mapping[Element, Sighting]) -> Mapping[Element, Sighting]:
    return {element: _typed(Sighting, one) for element, one in seen.items()}
