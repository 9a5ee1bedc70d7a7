"""An engine whose queue is a folder of offers, which HTCondor's slots take through `hook.py`.

An offer names a script in its account's private folder. The script takes the offer down as it
starts, and the exit hook leaves a note beside it.
"""

import json
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import msgspec

from rota.engines.interface import (
    INDEX_VARIABLE,
    Element,
    Phase,
    RefusedError,
    Sighting,
    Submission,
    output,
)
from rota.engines.registry import adapter
from rota.engines.shell import Shell
from rota.model.config import ProviderConfig
from rota.model.description import Cause, Description
from rota.runner.errands import Errand, List, Read, Remove, Resolve, Write
from rota.service.clusters.fetch.hook import EXIT, LEASE, OFFER, TAKEN
from rota.service.clusters.layout import offers_folder, output_folder, own_folder

_CAUSES = {"evict": Cause.PREEMPTED, "remove": Cause.REMOVED, "hold": Cause.HELD}


class _Note(msgspec.Struct):
    """What the exit hook leaves."""

    how: str
    reason: str
    exit_code: int | None


class Board:
    commands: ClassVar[tuple[str, ...]] = ("condor_status",)

    def __init__(self, config: ProviderConfig, shell: Shell) -> None:
        self._config = config
        self._shell = shell
        self._pool = adapter(config.engine)(config, shell)

    @staticmethod
    def render(submission: Submission) -> str:
        return _script(submission, Element(submission.tag), "OFFER")

    async def submit(self, submission: Submission) -> list[str]:
        board, _ = await self._folders()
        request, errands = submission.request, []
        for element in submission.elements:
            offer = f"{board}/{_name(element)}{OFFER}"
            script = f"{submission.folder}/{_name(element)}.sh"
            terms = {
                "script": script,
                "cpus": request.cpus,
                "mem_mib": request.mem_mib or 1,
                "gpus": int(request.gpus),
            }
            errands.append(Write(script, _script(submission, element, offer).encode()))
            errands.append(Write(offer, json.dumps(terms).encode(), 0o644))
        try:
            await self._shell.do_all(errands)
        except OSError as error:
            await self.cancel(submission.elements)
            cause = f"cannot leave an offer in {board}: {error.strerror}."
            raise RefusedError(f"{cause} `rota providers --hooks DIR` makes that folder.") from None
        return [_name(element) for element in submission.elements]

    async def observe(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        """One that has started is not listed until it ends, since nothing vouches for its node."""
        board, folder = await self._folders()
        errands: list[Errand[Any]] = [Read(f"{folder}/{_name(e)}.sh{EXIT}") for e in elements]
        posted, *notes = await self._shell.batch([List(board), *errands])
        if isinstance(posted, OSError):
            raise posted
        found = {}
        for element, note in zip(elements, notes, strict=True):
            name = _name(element)
            if isinstance(note, bytes):
                with suppress(ValueError):
                    found[element] = _ended(name, msgspec.json.decode(note, type=_Note))
            elif name + OFFER in posted:
                leased = name + LEASE in posted
                reason = "a slot has fetched it" if leased else "no idle slot has fetched it"
                found[element] = Sighting(native_id=name, phase=Phase.PENDING, reason=reason)
        return found

    async def explain(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        return {}

    async def cancel(self, elements: Collection[Element]) -> None:
        """One that runs ends when its mailbox is closed."""
        board, folder = await self._folders()
        paths: list[str] = []
        for name in map(_name, elements):
            paths += f"{board}/{name}{OFFER}", f"{folder}/{name}.sh", f"{folder}/{name}.sh{EXIT}"
        await self._shell.batch([Remove(path) for path in paths])

    async def purge(self, elements: Collection[Element]) -> None:
        await self.cancel(elements)

    async def describe(self) -> Description:
        return await self._pool.describe()

    async def _folders(self) -> tuple[str, str]:
        paths = (offers_folder(self._config), own_folder(self._config, self._shell.account))
        board, root = await self._shell.do_all([Resolve(path) for path in paths])
        return board, output_folder(root)


def _name(element: Element) -> str:
    return f"{element.tag}.{element.number}"


def _script(submission: Submission, element: Element, offer: str) -> str:
    out, err = map(shlex.quote, output(submission.folder, element))
    variables = submission.env | {INDEX_VARIABLE: str(element.number)}
    lines = (
        "#!/bin/sh",
        # Only one slot can remove it, however many were given it.
        f"/bin/rm {shlex.quote(offer)} || exit {TAKEN}",
        f"exec >{out} 2>{err}",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f"exec {shlex.join(submission.argv)}",
    )
    return "\n".join(lines) + "\n"


def _ended(name: str, note: _Note) -> Sighting:
    return Sighting(
        native_id=name,
        phase=Phase.ENDED,
        reason=note.reason,
        cause=_CAUSES.get(note.how),
        exit_code=note.exit_code,
    )
