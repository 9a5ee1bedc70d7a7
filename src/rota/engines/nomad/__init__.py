"""Nomad, through its HTTP API, with `raw_exec` clients that share a file system."""

import json
from collections.abc import Collection, Mapping
from http import HTTPStatus
from typing import ClassVar

from msgspec.structs import replace

from rota.engines.interface import Element, Phase, Sighting, Submission
from rota.engines.nomad import job, nodes, status
from rota.engines.nomad.api import Api, Call, Json, Reply
from rota.engines.options import one_line, provider_only
from rota.engines.shell import Shell, UnreachableError
from rota.model.config import ProviderConfig
from rota.model.description import Cause, Description

_SCOPE = ("namespace", "region")
_LIVE = 'ClientStatus == "running" or ClientStatus == "pending"'


class Nomad:
    commands: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: ProviderConfig, shell: Shell) -> None:
        namespace = {"namespace": config.namespace} if config.namespace else {}
        self._options = job.chosen({**namespace, **config.options})
        self._user = shell.account or self._option("user")
        self._api = Api(config, shell, {name: self._option(name) for name in _SCOPE})

    @staticmethod
    def render(submission: Submission) -> str:
        jobs = ({"Job": job.job(submission, element)} for element in submission.elements)
        return "".join(json.dumps(one, indent=2) + "\n" for one in jobs)

    async def submit(self, submission: Submission) -> list[str]:
        # Nomad runs a task as whoever the job names, and otherwise as its agent, which is root.
        for name in (*_SCOPE, "user", "driver"):
            provider_only(name, self._options, job.chosen(submission.options))
        first, *rest = (self._post(submission, element) for element in submission.elements)
        (reply,) = await self._api.exchange([first])
        if error := status.failure(reply):
            raise error
        for reply in await self._api.exchange(rest) if rest else []:
            if status.failure(reply):
                raise UnreachableError(f"Only some of the jobs were taken: {reply.words}")
        return list(map(job.job_id, submission.elements))

    def _post(self, submission: Submission, element: Element) -> Call:
        body = job.job(submission, element, self._user)
        # With this index it can only create: an update would rerun what has finished.
        return Call("POST", "jobs", {}, json.dumps({"Job": body, "EnforceIndex": True}))

    async def observe(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        """One query, and a second if some have no allocation, since no list has both kinds."""
        if not elements:
            return {}
        wanted = {job.job_id(element): element for element in elements}
        listed: dict[Element, list[Json]] = {}
        query = status.tagged("JobID", elements)
        for allocation in await self._api.get("allocations", filter=query, resources="true"):
            if element := wanted.get(allocation.get("JobID", "")):
                listed.setdefault(element, []).append(allocation)
        seen = {element: status.placed(allocations) for element, allocations in listed.items()}
        if moved := [e for e, one in seen.items() if one.detail and one.detail.migrating]:
            every = _visible((await self._api.exchange([Call("GET", "nodes")]))[0])
            seen |= {element: status.placed(listed[element], every) for element in moved}
        if rest := {name: element for name, element in wanted.items() if element not in seen}:
            for stub in await self._api.get("jobs", filter=status.tagged("ID", rest.values())):
                if stub.get("ID") in rest and (sighting := status.unplaced(stub)):
                    seen[rest[stub["ID"]]] = sighting
        return seen

    async def explain(self, elements: Collection[Element]) -> Mapping[Element, Sighting]:
        seen = dict(await self.observe(elements))
        waiting = {
            one.native_id: element
            for element, one in seen.items()
            if one.phase is Phase.PENDING and one.detail is None
        }
        if not waiting:
            return seen
        query = f'{status.tagged("JobID", waiting.values())} and Status == "blocked"'
        blocked = {
            waiting[evaluation["JobID"]]: metrics
            for evaluation in await self._api.get("evaluations", filter=query)
            if evaluation.get("JobID") in waiting
            for metrics in (evaluation.get("FailedTGAllocs") or {}).values()
        }
        samples = {element.tag: Call("GET", f"job/{job.job_id(element)}") for element in blocked}
        listing = Call("GET", "nodes", {"resources": "true"})
        replies = await self._api.exchange([listing, *samples.values()])
        every = _visible(replies[0])
        jobs = dict(zip(samples, replies[1:], strict=False))
        for element, metrics in blocked.items():
            never = None
            if (reply := jobs.get(element.tag)) and reply.status == HTTPStatus.OK:
                never = nodes.misfit(reply.rows()[0], metrics, every)
            cause, reason = Cause.REFUSED if never else None, never or status.obstacles(metrics)
            seen[element] = replace(seen[element], cause=cause, reason=reason)
        return seen

    async def cancel(self, elements: Collection[Element]) -> None:
        calls = [Call("DELETE", f"job/{job.job_id(e)}", {"purge": "true"}) for e in elements]
        for reply in await self._api.exchange(calls) if calls else []:
            if reply.status != HTTPStatus.NOT_FOUND:
                reply.checked()

    async def purge(self, elements: Collection[Element]) -> None:
        await self.cancel(elements)

    async def describe(self) -> Description:
        everywhere = {"namespace": "*"}
        live = {"filter": _LIVE, "resources": "true", "task_states": "false"}
        calls = [
            Call("GET", "jobs", {"filter": 'Status == "pending"'} | everywhere),
            Call("GET", "allocations", live | everywhere),
            Call("GET", "nodes", {"resources": "true"}),
        ]
        replies = await self._api.exchange(calls)
        pending, allocations = (reply.rows() for reply in replies[:2])
        every = _visible(replies[2])
        pool = self._option("node_pool") or nodes.DEFAULT_POOL
        found = nodes.description(every, allocations, pending, pool, job.mhz_per_cpu(self._options))
        return replace(found, account=self._user)

    def _option(self, name: str) -> str | None:
        value = self._options.given.get(name)
        return None if value is None else one_line(name, value)


def _visible(listed: Reply) -> list[Json]:
    """A token may be allowed its own jobs, and not the nodes."""
    return [] if listed.status == HTTPStatus.FORBIDDEN else listed.rows()


ENGINE = Nomad
