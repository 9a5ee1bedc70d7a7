"""Between the core's effects and events and the runner's messages, whatever carries them."""

import json
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import cast

import msgspec

from rota.core import events
from rota.core.effects import Assign, Recall
from rota.core.job import Job
from rota.core.state import State
from rota.model.companions import Bound, CompanionEnded, CompanionStarted
from rota.model.config import Gpu, ProviderConfig
from rota.model.ids import provider_of
from rota.model.machine_records import Detected
from rota.model.records import AllocationRecord
from rota.model.states import Outcome
from rota.runner import protocol
from rota.runner.channel import clean_line
from rota.service.launch import environment, environment_id, launch
from rota.service.peers.lodging import confine, has_had_its_turn, is_guest
from rota.service.remote import notices

_MAX_ENVIRONMENTS = 256
_RETIRED = ProviderConfig()


class Orders:
    """Writes the orders of one connection, on which each captured environment is sent once."""

    def __init__(self, root: str | None = None, home: str = "") -> None:
        """`root` is the name of a runner's account that is root: others' launches name their own.

        That holds even if the server is no longer shared, since their jobs may still be queued.
        `home` is the server's, which guests must not see.
        """
        self._root = root
        self._home = home
        self._environments: dict[str, None] = {}
        """Those that the runner holds, oldest first."""

    def of(self, state: State, effects: Iterable[Assign | Recall]) -> list[protocol.Order]:
        orders: list[protocol.Order] = []
        for effect in effects:
            record = effect.allocation
            if isinstance(effect, Recall):
                orders += _recall(record)
            elif has_had_its_turn(job := state.jobs[record.job], record):  # It is being cancelled.
                orders.append({"type": "recall", "allocation": record.id})
            else:
                orders += self._assign(state, job, record)
        return orders

    def _assign(self, state: State, job: Job, record: AllocationRecord) -> Iterator[protocol.Order]:
        config = state.config
        provider = config.provider(provider_of(record.machine)) or _RETIRED
        launches = []
        for member in record.members:
            step = job.steps[member.step]
            name = environment_id(step, provider)
            if name and name not in self._environments:
                self._environments[name] = None
                yield {"type": "environment", "id": name, "variables": environment(step, provider)}
            launches.append(launch(step, member, config.output_limit_mib, provider))
            if is_guest(job):
                confine(launches[-1], job, config, self._home)
            elif self._root not in (None, job.record.owner):
                launches[-1]["account"] = job.record.owner
        order: protocol.Assign = {
            "type": "assign",
            "allocation": record.id,
            "shape": record.shape,
            "members": launches,
            "gpus": list(record.gpus),
            "lead": record.lead,
        }
        if record.request.ports:
            order["ports"] = dict(record.request.ports)
            order["preferred_ports"] = record.preferred_ports
        yield order
        while len(self._environments) > _MAX_ENVIRONMENTS:
            oldest = next(iter(self._environments))
            del self._environments[oldest]
            yield {"type": "environment", "id": oldest, "variables": None}


def read_notice(line: bytes) -> protocol.Notice:
    try:
        return cast(protocol.Notice, msgspec.json.decode(line))
    except msgspec.DecodeError:  # It refuses the escapes that stand for bytes which are not UTF-8.
        return cast(protocol.Notice, json.loads(line))


def _recall(record: AllocationRecord) -> list[protocol.Order]:
    stops: list[protocol.Order] = []
    for at, member in enumerate(record.members):
        if member.outcome is None and not member.returned:
            stop: protocol.Stop = {"type": "stop", "allocation": record.id, "member": at}
            if member.cancelled:
                stops.append(stop)
            # Only the runner knows which of them is running by now. After a cancel, whose outcome
            # stands, this still hurries the cleanup.
            if record.eviction:
                stops.append({**stop, "outcome": "preempted", "message": record.eviction})
    return stops or [{"type": "recall", "allocation": record.id}]


def undamaged(records: Iterable[protocol.Record]) -> list[protocol.Record]:
    """Up to the first that is not as the protocol has it: damage may leave a line valid JSON."""
    return list(takewhile(lambda record: notices.read(clean_line(record)), records))


def events_of(records: Iterable[protocol.Record]) -> list[events.Event]:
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
                    _storable(r.get("message")),
                )
            )
        elif r["type"] == "bound":
            made.append(Bound(r["allocation"], _storable(r["host"]) or "", r["ports"]))
        elif r["type"] == "companion":
            made.append(_companion_event(r))
    return made


def _companion_event(r: protocol.Companion) -> CompanionStarted | CompanionEnded:
    if "outcome" not in r:
        return CompanionStarted(r["allocation"], r["name"], r["time"])
    return CompanionEnded(
        r["allocation"],
        r["name"],
        r["time"],
        Outcome(r["outcome"]),
        r.get("exit_code"),
        r.get("signal"),
        _storable(r.get("message")),
        r.get("restart_in_s"),
    )


def machine_up(name: str, facts: protocol.Facts) -> events.MachineUp:
    detected = Detected(
        cpus=facts["cpus"],
        mem_mib=facts["mem_mib"],
        disk_mib=facts["disk_mib"],
        gpus=[Gpu(gpu["id"], gpu["type"], gpu["mem_mib"]) for gpu in facts["gpus"]],
        gpu_aliases={gpu["uuid"]: gpu["id"] for gpu in facts["gpus"]},
        attributes=dict(facts["attributes"]),
    )
    foreign = frozenset(gpu["id"] for gpu in facts["gpus"] if gpu["foreign"])
    return events.MachineUp(name, detected, foreign, _storable(facts["problem"]))


def _storable(text: str | None) -> str | None:
    return text and text.encode(errors="backslashreplace").decode()
