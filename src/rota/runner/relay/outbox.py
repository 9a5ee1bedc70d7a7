"""The runner's records and logs, in the order and at the moment that the server should see them.

An engine that ends a job signals its tasks and its relay in no set order. So the end of a task
waits a little, and is never told if the relay's own signal turns out to have come with it.
"""

from __future__ import annotations

import signal
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ..channel import clean_line
from ..events import NEVER
from ..protocol import Assign, Ended, Launch, Record
from .shipping import Shipment

_STREAMS = ("out", "err")
_LOG_GAP_S = 0.2
_TURN_BYTES = 2**20
_ENGINES_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGKILL, signal.SIGHUP)
_SUSPECT_S = 1.0


class _Running(NamedTuple):
    since: float
    logs: list[Shipment]


class Outbox:
    def __init__(self, logs: str) -> None:
        self.failed = False
        """Whether any member has ended otherwise than well."""
        self.signalled_at = NEVER
        """The time of day at which the engine began to end the job."""
        self._logs = logs
        self._launches: dict[int, list[Launch]] = {}
        self._records: deque[Record] = deque()
        self._running: dict[tuple[int, int], _Running] = {}
        self._companions: dict[int, dict[str, list[Shipment]]] = {}
        self._cut_short: set[int] = set()
        self._logs_due = 0.0

    @property
    def empty(self) -> bool:
        return not self._records

    @property
    def has_withheld(self) -> bool:
        """Whether the end of some member is for the engine to explain."""
        return bool(self._cut_short)

    def expect(self, order: Assign) -> None:
        self._launches[order["allocation"]] = order["members"]

    def add(self, records: list[Record]) -> None:
        self._records += records

    def take(self, now: float) -> tuple[bytes, float]:
        """Some notices, and when there may be more."""
        taken = bytearray()
        for notice in self._notices(now):
            taken += notice
            if len(taken) >= _TURN_BYTES:
                return bytes(taken), now
        due = self._logs_due if self._running or self._companions else NEVER
        if self._records:
            due = min(due, now + self._wait_s(self._records[0]))
        return bytes(taken), due

    def abandon(self, outcome: str | None, message: str) -> None:
        """Every process is gone. Members with no end get this one, or only have their logs sent."""
        unended = dict.fromkeys(self._running)
        for record in self._records:
            if record["type"] == "started":
                unended[record["allocation"], record["member"]] = None
            elif record["type"] == "ended":
                del unended[record["allocation"], record["member"]]
        for number, member in unended:
            ended = Ended(type="ended", allocation=number, member=member, time=0, outcome="")
            if outcome:
                ended.update({"time": time.time(), "outcome": outcome, "message": message})
            self._records.append(ended)
        self._logs_due = 0

    def _notices(self, now: float) -> Iterator[bytes]:
        """May be dropped after any notice, and carries on from there next time."""
        while self._records and not self._wait_s(record := self._records[0]):
            yield from self._logs_before(record)
            yield self._pass_on(self._records.popleft())
        if now >= self._logs_due:
            logs = [log for running in self._running.values() for log in running.logs]
            logs += [log for number in self._companions for log in self._companion_logs(number)]
            # A chunk of each by turns, so that one flood does not hold back the others.
            while logs:
                chunks = {log: chunk for log in logs if (chunk := log.take())}
                logs = list(chunks)
                yield b"".join(chunks.values())
            self._logs_due = now + _LOG_GAP_S

    def _logs_before(self, record: Record) -> Iterator[bytes]:
        number = record["allocation"]
        if record["type"] == "ended":
            for log in self._running[number, record["member"]].logs:
                yield from log.rest()
        elif record["type"] == "released":
            for log in self._companion_logs(number):
                yield from log.rest()
        elif record["type"] == "companion":  # Its next run will add to the same log.
            for log in self._companions.get(number, {}).get(record["name"], ()):
                yield from iter(log.take, b"")

    def _companion_logs(self, number: int) -> list[Shipment]:
        return [log for logs in self._companions.get(number, {}).values() for log in logs]

    def _pass_on(self, record: Record) -> bytes:
        number = record["allocation"]
        if record["type"] == "started":
            member = record["member"]
            logs = self._watch(number, member, self._launches[number][member]["log"])
            self._running[number, member] = _Running(record["time"], logs)
        elif record["type"] == "companion":
            logs = self._watch(number, record["name"], record["log"])
            self._companions.setdefault(number, {}).setdefault(record["name"], logs)
        elif record["type"] == "ended":
            doubt_s = self._doubt_s(record)
            del self._running[number, record["member"]]
            doubtful = doubt_s is not None and record["time"] + doubt_s >= self.signalled_at
            if doubtful or not record["outcome"]:
                self._cut_short.add(number)
                return b""
            self.failed |= record["outcome"] not in ("succeeded", "checkpointed")
        elif record["type"] == "released":
            self._launches.pop(number, None)
            self._companions.pop(number, None)
            if number in self._cut_short:
                return b""
        return clean_line(record)

    def _watch(self, number: int, writer: int | str, name: str) -> list[Shipment]:
        limit_mib = self._launches[number][0].get("output_limit_mib")
        return [
            Shipment(
                f"{self._logs}/{name}.{stream}",
                {"allocation": number, "writer": writer, "stream": stream},
                None if limit_mib is None else limit_mib * 2**20,
            )
            for stream in _STREAMS
        ]

    def _wait_s(self, record: Record) -> float:
        if record["type"] != "ended" or self.signalled_at < NEVER:
            return 0
        age_s = time.time() - record["time"]
        return max((self._doubt_s(record) or 0) - age_s, 0) if age_s >= 0 else 0

    def _doubt_s(self, ended: Ended) -> float | None:
        """How long before the relay's signal the engine may have caused this end, if at all.

        A task may answer the signal with any exit code. Short ones wait little, to keep their rate.
        """
        outcome = ended["outcome"]
        ran_s = max(ended["time"] - self._running[ended["allocation"], ended["member"]].since, 0)
        if outcome in ("succeeded", "missing_output"):
            return min(ran_s / 20, _SUSPECT_S / 10)
        if outcome in ("exit", "signal"):
            number = ended.get("signal") or ended.get("exit_code", 0) - 128
            return _SUSPECT_S if number in _ENGINES_SIGNALS else min(ran_s, _SUSPECT_S / 2)
        return _SUSPECT_S if outcome == "lost" else None
