"""Between the core's effects and events and the runner's messages, whatever carries them."""

import json
from collections.abc import Iterable, Iterator
from typing import cast

import msgspec

from rota.core import events
from rota.core.effects import Assign, Recall
from rota.core.job import Job
from rota.core.state import State
from rota.model.config import Gpu, ProviderConfig
from rota.model.records import AllocationRecord, Detected
from rota.model.states import Outcome
from rota.runner import protocol
from rota.service.launch import environment_id, launch

_MAX_ENVIRONMENTS = 256
_RETIRED = ProviderConfig()


class Orders:
    """Writes the orders of one connection, on which each captured environment is sent once."""

    def __init__(self) -> None:
        self._environments: dict[str, None] = {}
        """Those that the runner holds, oldest first."""

    def of(self, state: State, effects: Iterable[Assign | Recall]) -> list[protocol.Order]:
        orders: list[protocol.Order] = []
        for effect in effects:
            record = effect.allocation
            if isinstance(effect, Recall):
                orders += _recall(record)
            else:
                orders += self._assign(state, state.jobs[record.job], record)
        return orders

    def _assign(self, state: State, job: Job, record: AllocationRecord) -> Iterator[protocol.Order]:
        config = state.config
        limit, provider = config.output_limit_mib, config.providers.get(record.machine, _RETIRED)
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


def read_notice(line: bytes) -> protocol.Notice:
    try:
        return cast(protocol.Notice, msgspec.json.decode(line))
    except msgspec.DecodeError:  # It refuses the escapes that stand for bytes which are not UTF-8.
        return cast(protocol.Notice, json.loads(line))


def _recall(record: AllocationRecord) -> list[protocol.Order]:
    stops: list[protocol.Order] = [
        {"type": "stop", "allocation": record.id, "member": at}
        for at, member in enumerate(record.members)
        if member.cancelled and member.outcome is None and not member.returned
    ]
    return stops or [{"type": "recall", "allocation": record.id}]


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
    return made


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
