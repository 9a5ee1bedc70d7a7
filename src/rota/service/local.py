"""The provider for this machine: starts a runner, keeps in touch with it, and replaces it."""

import asyncio
import logging
import os
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import json

from rota.core import events
from rota.core.effects import Assign, Recall
from rota.core.job import Job
from rota.model.config import Gpu, ProviderConfig
from rota.model.errors import UnavailableError
from rota.model.home import Home
from rota.model.records import AllocationRecord, Detected, RunnerRecord
from rota.model.states import Outcome
from rota.runner import protocol
from rota.runner.spool import Spool
from rota.service.launch import environment_id, launch
from rota.service.service import Service

log = logging.getLogger("rota")

_MAX_LINE = 64 * 2**20
_ACKNOWLEDGE_EVERY = 64 * 2**10
_MAX_ENVIRONMENTS = 256
_SETTLED_S = 5
_RETIRED = ProviderConfig()
_encoder = json.Encoder()


class LocalProvider:
    def __init__(self, name: str, home: Home, retired: bool = False) -> None:
        """A retired provider is no longer in the config, and gets no new runner."""
        self._name = name
        self._home = home
        self._retired = retired
        self._service: Service
        self._spool: Spool | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._environments: dict[str, None] = {}
        """Those that the runner has been sent on this connection, oldest first."""
        self.runner_pid: int | None = None

    async def run(self, service: Service) -> None:
        self._service = service
        pause = 0.0
        while True:
            began = service.clock()
            record = service.store.runners().get(self._name)
            if record is None and self._retired:
                return
            try:
                await self._attend(record or await self._start_runner())
            except OSError as error:
                log.error("provider %s: %s", self._name, error)
                await service.request([events.MachineDown(self._name, f"its runner: {error}")])
            # A runner that cannot stay up must not be restarted in a tight loop.
            pause = (
                0 if service.clock() - began > _SETTLED_S or record else min(2 * pause + 0.01, 2)
            )
            await asyncio.sleep(pause)

    def _spool_of(self, record: RunnerRecord) -> Spool:
        return Spool(os.path.join(self._home.runners, record.spool))

    async def _start_runner(self) -> RunnerRecord:
        record = RunnerRecord(self._name, secrets.token_hex(8), 0)
        await self._service.request([], lambda commit: commit.runners.append(record))
        self._spool_of(record).start(self._home.logs)
        return record

    async def _attend(self, record: RunnerRecord) -> None:
        """Follow one runner until it is dead and buried."""
        spool = self._spool = self._spool_of(record)
        while spool.alive():
            with suppress(ConnectionError, FileNotFoundError):
                await self._converse(spool, record)
            await self._service.request([events.MachineDown(self._name, "its runner is silent")])
            record = self._service.store.runners()[self._name]
            if spool.alive():
                await asyncio.sleep(0.1)
        await asyncio.to_thread(spool.end_orphans)
        records, _ = spool.read(record.offset)
        gone = events.RunnerGone(self._name, rebooted=spool.rebooted())
        await self._service.request(
            [*_events(records), gone], lambda commit: commit.gone_runners.append(self._name)
        )
        spool.remove()

    async def _converse(self, spool: Spool, record: RunnerRecord) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=spool.connect(), limit=_MAX_LINE)
        try:
            self._writer, self._environments = writer, {}
            acknowledged = record.offset
            self._send([{"type": "hello", "version": protocol.VERSION, "offset": record.offset}])
            self.perform(list(self._service.core.orders_for(self._name)))
            if self._retired:
                self._send([{"type": "exit"}])
            while (line := await reader.readline()).endswith(b"\n"):
                notice: protocol.Notice = json.decode(line)
                if notice["type"] == "facts":
                    self.runner_pid = notice["pid"]
                    self._service.post([_machine_up(self._name, notice)])
                elif notice["type"] == "records":
                    self._deliver(notice, record)
                    if notice["offset"] - acknowledged >= _ACKNOWLEDGE_EVERY:
                        acknowledged = notice["offset"]
                        committed = self._service.store.runners()[self._name].offset
                        self._send([{"type": "committed", "offset": committed}])
        finally:
            self._writer = self.runner_pid = None
            writer.close()

    def _deliver(self, notice: protocol.Records, record: RunnerRecord) -> None:
        reached = record._replace(offset=notice["offset"])
        self._service.post(_events(notice["records"]), lambda c: c.runners.append(reached))

    def perform(self, effects: Sequence[Assign | Recall]) -> None:
        if self._writer is None:
            return
        orders: list[protocol.Order] = []
        for effect in effects:
            record = effect.allocation
            if isinstance(effect, Recall):
                orders += _recall(record)
            else:
                orders += self._assign(self._service.state.jobs[record.job], record)
        self._send(orders)

    def _assign(self, job: Job, record: AllocationRecord) -> Iterable[protocol.Order]:
        config = self._service.config
        limit, provider = config.output_limit_mib, config.providers.get(self._name, _RETIRED)
        for member in record.members:
            step = job.steps[member.step]
            name, which = environment_id(step), step.spec.environment
            if name and which is not None and name not in self._environments:
                self._environments[name] = None
                yield {"type": "environment", "id": name, "variables": job.spec.environments[which]}
        yield {
            "type": "assign",
            "allocation": record.id,
            "shape": record.shape,
            "members": [
                launch(job.steps[member.step], member, limit, provider) for member in record.members
            ],
            "gpus": list(record.gpus),
            "lead": record.lead,
        }
        while len(self._environments) > _MAX_ENVIRONMENTS:
            oldest = next(iter(self._environments))
            del self._environments[oldest]
            yield {"type": "environment", "id": oldest, "variables": None}

    def _send(self, orders: list[protocol.Order]) -> None:
        if self._writer is not None and not self._writer.is_closing():
            self._writer.write(_encoder.encode_lines(orders))

    async def close(self) -> None:
        machine = self._service.state.machines.get(self._name)
        spool = self._spool
        if spool is None or (machine and (machine.holders or machine.lead)):
            return
        # It is idle, so leave no process behind.
        with suppress(OSError, UnavailableError), spool.connect() as connection:
            offset = self._service.store.runners()[self._name].offset
            hello = {"type": "hello", "version": protocol.VERSION, "offset": offset}
            connection.sendall(_encoder.encode_lines([hello, {"type": "exit"}]))
            for _ in range(500):
                if not spool.alive():
                    break
                await asyncio.sleep(0.005)


def remove_forgotten_spools(home: Home, known: Iterable[RunnerRecord]) -> None:
    """A crash can come between recording a runner's end and removing its folder."""
    for name in set(os.listdir(home.runners)) - {record.spool for record in known}:
        spool = Spool(os.path.join(home.runners, name))
        if not spool.alive():
            spool.remove()


def _recall(record: AllocationRecord) -> list[protocol.Order]:
    stops: list[protocol.Order] = [
        {"type": "stop", "allocation": record.id, "member": at}
        for at, member in enumerate(record.members)
        if member.cancelled and member.outcome is None and not member.returned
    ]
    return stops or [{"type": "recall", "allocation": record.id}]


def _events(records: Iterable[protocol.Record]) -> list[events.Event]:
    made: list[events.Event] = []
    for r in records:
        if r["type"] == "started":
            made.append(events.Started(r["allocation"], r["member"], r["time"]))
        elif r["type"] == "recalled":
            made.append(events.Recalled(r["allocation"]))
        elif r["type"] == "released":
            made.append(events.Released(r["allocation"], r["time"], r.get("heir")))
        elif r["type"] == "ended":
            made.append(
                events.Ended(
                    r["allocation"],
                    r["member"],
                    r["time"],
                    Outcome(r["outcome"]),
                    r.get("exit_code"),
                    r.get("signal"),
                    r.get("max_mem_mib"),
                    r.get("cpu_s"),
                    r.get("message"),
                )
            )
    return made


def _machine_up(name: str, facts: protocol.Facts) -> events.MachineUp:
    detected = Detected(
        cpus=facts["cpus"],
        mem_mib=facts["mem_mib"],
        disk_mib=facts["disk_mib"],
        gpus=[Gpu(gpu["id"], gpu["type"], gpu["mem_mib"]) for gpu in facts["gpus"]],
        gpu_aliases={gpu["uuid"]: gpu["id"] for gpu in facts["gpus"]},
        attributes=dict(facts["attributes"]),
    )
    foreign = frozenset(gpu["id"] for gpu in facts["gpus"] if gpu["foreign"])
    return events.MachineUp(name, detected, foreign, facts["problem"])
