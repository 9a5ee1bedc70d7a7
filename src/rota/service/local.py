"""The provider for this machine: starts a runner, keeps in touch with it, and replaces it."""

import asyncio
import logging
import os
import pwd
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec import json

from rota.core import events
from rota.core.effects import Assign, Order, Recall
from rota.model.commit import RunnerRecord
from rota.model.errors import UnavailableError
from rota.model.home import Home
from rota.runner import protocol
from rota.runner.spool import Spool
from rota.service.messages import Orders, events_of, machine_up, read_notice, undamaged
from rota.service.service import Service

log = logging.getLogger("rota")

_MAX_LINE = 64 * 2**20
_ACKNOWLEDGE_EVERY = 64 * 2**10
_SETTLED_S = 5
_LONGEST_PAUSE_S = 2
_OUTDATED = "It needs a newer runner, which takes over once the present one has no task running."
_DAMAGED = "its runner's journal is damaged, and a new runner takes over once no task is running"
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
        self._orders = Orders()
        self._outdated = False
        """Whether the runner is of an earlier release."""
        self.runner_pid: int | None = None

    async def run(self, service: Service) -> None:
        self._service = service
        pause_s = 0.0
        while (record := service.store.runners().get(self._name)) or not self._retired:
            began = service.clock()
            try:
                await self._attend(record or await self._start_runner())
            except UnavailableError:
                raise  # A commit failed, and the service starts this afresh.
            except Exception as error:
                log.error(
                    "provider %s: %r", self._name, error, exc_info=not isinstance(error, OSError)
                )
                problem = f"{error!s} (`rota server restart` may help)"
                await service.request([events.MachineDown(self._name, problem)])
            # A runner that cannot stay up must not be restarted in a tight loop.
            settled = service.clock() - began > _SETTLED_S
            pause_s = 0 if settled else min(2 * pause_s + 0.01, _LONGEST_PAUSE_S)
            await asyncio.sleep(pause_s)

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
        records, end = spool.read(record.offset)
        sound = undamaged(records)
        damaged = len(sound) < len(records) or not spool.ends_at(end)
        gone = events.RunnerGone(self._name, spool.rebooted(), damaged)
        await self._service.request(
            [*events_of(sound), gone], lambda commit: commit.gone_runners.append(self._name)
        )
        spool.remove()

    async def _converse(self, spool: Spool, record: RunnerRecord) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=spool.connect(), limit=_MAX_LINE)
        try:
            self._writer, self._orders = writer, Orders(_root_name(), self._home.dir)
            self._outdated = spool.version() < protocol.VERSION
            if self._outdated:
                log.warning("provider %s: its runner is of an earlier release", self._name)
            self._send([{"type": "hello", "version": protocol.VERSION, "offset": record.offset}])
            self.perform(list(self._service.core.orders_for(self._name)))
            if self._retired or self._outdated:
                self._send([{"type": "exit"}])
            try:
                await self._listen(reader, record)
            except (ValueError, KeyError, TypeError) as error:
                # What its tasks did is unknown from here on, so they end and count as lost.
                log.error("provider %s: its runner's journal is damaged: %r", self._name, error)
                self._service.post([events.MachineDown(self._name, _DAMAGED)])
                self._send([{"type": "exit"}])
                while await reader.read(_MAX_LINE):
                    pass
        finally:
            self._writer = self.runner_pid = None
            writer.close()

    async def _listen(self, reader: asyncio.StreamReader, record: RunnerRecord) -> None:
        acknowledged = record.offset
        while (line := await reader.readline()).endswith(b"\n"):
            notice = read_notice(line)
            if notice["type"] == "facts":
                self.runner_pid = notice["pid"]
                self._service.post([machine_up(self._name, notice)])
            elif notice["type"] == "records":
                self._deliver(notice, record)
                if notice["offset"] - acknowledged >= _ACKNOWLEDGE_EVERY:
                    acknowledged = notice["offset"]
                    committed = self._service.store.runners()[self._name].offset
                    self._send([{"type": "committed", "offset": committed}])

    def _deliver(self, notice: protocol.Records, record: RunnerRecord) -> None:
        reached = record._replace(offset=notice["offset"])
        self._service.post(events_of(notice["records"]), lambda c: c.runners.append(reached))

    def perform(self, effects: Sequence[Order]) -> None:
        if self._writer is not None:
            ours = (effect for effect in effects if isinstance(effect, Assign | Recall))
            orders = self._orders.of(self._service.state, ours)
            self._send(list(self._suited_to_version_1(orders)) if self._outdated else orders)

    def _suited_to_version_1(self, orders: list[protocol.Order]) -> Iterator[protocol.Order]:
        """The rest waits. The old runner exits once idle, and it is then placed anew."""
        for order in orders:
            if order["type"] != "assign" or all(
                map(protocol.SINCE_2.isdisjoint, (order, *order["members"]))
            ):
                yield order
            else:
                self._service.post([events.Enqueued(order["allocation"], "", _OUTDATED)])

    def _send(self, orders: list[protocol.Order]) -> None:
        if self._writer is not None and not self._writer.is_closing():
            self._writer.write(_encoder.encode_lines(orders))

    async def close(self) -> None:
        if (spool := self._spool) is None:
            return
        machine = self._service.state.machines.get(self._name)
        if machine and (machine.holders or machine.lead):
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


def _root_name() -> str | None:
    """As the owner of root's own jobs has it, if the server is root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwuid(0).pw_name
    except KeyError:
        return "0"


def remove_forgotten_spools(home: Home, known: Iterable[RunnerRecord]) -> None:
    """A crash can come between recording a runner's end and removing its folder."""
    for name in set(os.listdir(home.runners)) - {record.spool for record in known}:
        spool = Spool(os.path.join(home.runners, name))
        if not spool.alive():
            spool.remove()
