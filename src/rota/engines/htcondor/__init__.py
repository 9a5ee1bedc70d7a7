"""HTCondor, through its commands, on a pool whose nodes share a file system."""

import asyncio
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import ClassVar

from msgspec.structs import replace

from rota.classad import ClassAdSyntaxError, parse_ads
from rota.engines import commands
from rota.engines.commands import answer, liveliest, words
from rota.engines.htcondor import pool, status
from rota.engines.htcondor.submit_file import TAG_ATTRIBUTE, submit_file
from rota.engines.interface import MAX_COUNT, Element, Phase, Sighting, Submission
from rota.engines.shell import Completed, Shell, UnreachableError
from rota.model.config import ProviderConfig
from rota.model.description import Cause, Description

_HISTORY_DEPTH = 50_000
"""A busy schedd's whole history takes minutes to read."""


class HTCondor:
    commands: ClassVar[tuple[str, ...]] = (
        "condor_submit",
        "condor_q",
        "condor_rm",
        "condor_history",
        "condor_status",
        "condor_ping",
        "condor_config_val",
    )

    def __init__(self, config: ProviderConfig, shell: Shell) -> None:
        self._shell = shell

    @staticmethod
    def render(submission: Submission) -> str:
        return submit_file(submission)

    async def submit(self, submission: Submission) -> list[str]:
        argv = ["condor_submit", "-terse", "-"]
        done = await commands.run(self._shell, argv, stdin=self.render(submission))
        if done.status or not (cluster := status.submitted(done.stdout)):
            raise status.failure(done)
        return [f"{cluster}.{process}" for process in range(submission.count)]

    async def observe(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        if not elements:
            return {}
        query = ["-json", "-attributes", status.ATTRIBUTES]
        text = await self._ask("condor_q", *query, "-constraint", f"isString({TAG_ATTRIBUTE})")
        return liveliest(status.sightings(text, elements))

    async def explain(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        seen = dict(await self.observe(elements))
        for gone in _chunks([element for element in elements if element not in seen]):
            query = ["-json", "-attributes", status.ATTRIBUTES, "-match", str(len(gone))]
            query += ["-scanlimit", str(_HISTORY_DEPTH), "-constraint", status.constraint(gone)]
            with suppress(UnreachableError):  # A site may keep none, or too much to read in time.
                text = await self._ask("condor_history", *query)
                seen |= liveliest(status.sightings(text, gone, history=True))
        idle = [key for key, one in seen.items() if one.phase is Phase.PENDING and not one.cause]
        with suppress(ClassAdSyntaxError, UnreachableError):  # Jobs run on without a collector.
            reasons = await self._mismatches(idle)
            for element in (element for element in idle if element.tag in reasons):
                reason = reasons[element.tag]
                seen[element] = replace(seen[element], cause=Cause.REFUSED, reason=reason)
        return seen

    async def _mismatches(self, idle: list[Element]) -> dict[str, str]:
        """By tag. Where jobs flock, this pool's slots are not all that there are."""
        if not idle or (await self._run("condor_config_val", "FLOCK_TO")).stdout.strip():
            return {}
        samples = list({element.tag: element for element in idle}.values())[:MAX_COUNT]
        text = await self._ask("condor_q", "-long", "-constraint", status.constraint(samples))
        jobs = [job for job in parse_ads(text) if "Requirements" in job and TAG_ATTRIBUTE in job]
        if not jobs:
            return {}
        query = ["-long", "-attributes", pool.amounts(pool.asked_of(jobs))]
        slots = await self._ask("condor_status", *query, "-constraint", pool.WHOLE_SLOTS)
        return await asyncio.to_thread(pool.mismatches, jobs, slots, time.time())

    async def cancel(self, elements: Collection[Element]) -> None:
        for chunk in _chunks(list(elements)):
            done = await self._run("condor_rm", "-constraint", status.constraint(chunk))
            if not status.removed(done):
                raise UnreachableError(words(done))

    async def purge(self, elements: Collection[Element]) -> None:
        """An ended job leaves the queue by itself."""

    async def describe(self) -> Description:
        # The collector would describe a pool whose schedd is down, so ask the schedd first.
        ping = await self._ask("condor_ping", "-type", "schedd", "-verbose", "WRITE")
        slots = await self._slots(pool.STANDARD_RESOURCES)
        if len(names := pool.resources(slots)) > len(pool.STANDARD_RESOURCES):
            slots = await self._slots(names)
        query = ["-schedd", "-json", "-attributes", "TotalIdleJobs,TotalRunningJobs"]
        schedds = status.ads(await self._ask("condor_status", *query))
        return pool.description(slots, schedds, pool.account(ping))

    async def _slots(self, resources: Collection[str]) -> list[status.JsonAd]:
        query = ["-json", "-attributes", f"{pool.SLOT_ATTRIBUTES},{pool.amounts(resources)}"]
        return status.ads(await self._ask("condor_status", *query, "-constraint", pool.WHOLE_SLOTS))

    async def _ask(self, *argv: str) -> str:
        return answer(await self._run(*argv))

    async def _run(self, *argv: str) -> Completed:
        return await commands.run(self._shell, argv)


def _chunks(elements: list[Element]) -> Iterator[list[Element]]:
    """As many as one argument can name."""
    for start in range(0, len(elements), MAX_COUNT):
        yield elements[start : start + MAX_COUNT]


ENGINE = HTCondor
