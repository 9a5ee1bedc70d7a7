"""What the runner holds: allocations, their members in order, and the lead."""

from __future__ import annotations

import socket
import time
from collections import Counter, deque
from functools import partial
from typing import cast

from . import verdict
from .companions import Companions, row
from .events import NEVER
from .journal import Journal
from .pool import Handle, Pool
from .ports import Ports
from .program import LaunchError
from .protocol import LEAD_PATIENCE_S, Assign, Ended, Released
from .slot import RETRY_S
from .verdict import Halt, Result
from .workspace import Means

_NO_VARIABLES: dict[str, str] = {}
_DEEP_LEAD = 8


class Allocation:
    def __init__(self, order: Assign, environments: dict[str, dict[str, str]]) -> None:
        self.id = order["allocation"]
        self.shape = order["shape"]
        self.members = order["members"]
        self.gpus = order.get("gpus", [])
        self.captured = [
            environments.get(launch["environment"]) if "environment" in launch else _NO_VARIABLES
            for launch in self.members
        ]
        self.member = -1
        """The one that was started last."""
        self.slot: Handle | None = None
        self.succeeded: set[int] = set()
        self.recalled = False
        self.patience_ends = NEVER
        self.wanted_ports = order.get("ports"), order.get("preferred_ports", {})
        self.ports: Ports | None = None
        self.companions: Companions | None = None
        self.row_stop = 0
        """The member after the last that shares the companions."""
        self.last_end: Ended | None = None
        """It waits for the cleanup, so that neither a retry nor a dependent overlaps that."""

    def means(self) -> Means:
        return Means(
            self.gpus[: self.members[self.member].get("gpus")],
            self.ports.numbers if self.ports else {},
            self.companions.scratch if self.companions else None,
        )

    def next_member(self) -> int | None:
        if not self.recalled:
            for member in range(self.member + 1, len(self.members)):
                if self.succeeded.issuperset(self.members[member].get("after", ())):
                    return member
        return None


class Allocations:
    def __init__(self, journal: Journal, pool: Pool) -> None:
        self.held: dict[int, Allocation] = {}
        """Those that have resources."""
        self.gpus_freed: dict[str, float] = {}
        self._journal = journal
        self._pool = pool
        self._known: set[int] = set()
        self._released: deque[tuple[int, int]] = deque()
        self._shapes: Counter[int] = Counter()
        self._leads: dict[int, dict[int, Allocation]] = {}
        """By shape, oldest first."""
        self._ready: dict[int, Allocation] = {}
        """Held, and between two members."""
        self._starting: dict[int, Allocation] = {}
        """With a slot, and a `Started` that is not on disk yet or a setup that has not ended."""
        self._accompanied: dict[int, Allocation] = {}
        self._fork_problem: str | None = None
        self._closed = False
        self._unsettled = False
        """Whether companions have something new to act on."""

    @property
    def problem(self) -> str | None:
        slots = self._pool.problems
        return self._journal.problem or (min(slots.values()) if slots else self._fork_problem)

    @property
    def _lead_is_low(self) -> bool:
        return sum(map(len, self._leads.values())) <= _DEEP_LEAD * len(self.held)

    def assign(self, order: Assign, environments: dict[str, dict[str, str]]) -> None:
        if order["allocation"] in self._known:
            return
        allocation = Allocation(order, environments)
        self._known.add(allocation.id)
        if self._closed or (order.get("lead") and allocation.shape not in self._shapes):
            self._record_release(allocation.id)
        elif order.get("lead"):
            allocation.patience_ends = time.monotonic() + LEAD_PATIENCE_S
            self._leads.setdefault(allocation.shape, {})[allocation.id] = allocation
        else:
            self._shapes[allocation.shape] += 1
            self._hold(allocation)

    def recall(self, number: int) -> None:
        if number not in self._known:
            self._known.add(number)
            self._record_release(number)
        elif allocation := self.held.get(number):
            # Otherwise its release says as much, and soon.
            unstarted = allocation.member + 1 < len(allocation.members)
            if allocation.slot and unstarted and not allocation.recalled:
                self._journal.append({"type": "recalled", "allocation": number})
            allocation.recalled = True
        elif any(lead.pop(number, None) for lead in self._leads.values()):
            self._record_release(number)

    def stop(self, number: int, member: int, halt: Halt) -> None:
        self.recall(number)
        allocation = self.held.get(number)
        if allocation is None or allocation.member != member:
            return
        if allocation.companions:
            allocation.companions.hurry(halt)
        if number in self._starting:
            self._abandon(allocation, verdict.unstarted(halt.outcome, halt.message))
        elif allocation.slot:
            self._pool.stop(allocation.slot, halt)

    def close(self) -> None:
        """End everything as lost, and take no more."""
        if not self._closed:
            self._closed = True
            self._drop_leads(NEVER)
            for allocation in list(self.held.values()):
                self.stop(allocation.id, allocation.member, Halt("lost"))

    def committed(self, offset: int) -> None:
        while self._released and self._released[0][0] <= offset:
            self._known.discard(self._released.popleft()[1])

    def tend(self, now: float) -> float:
        """Start and release what is due, in one write. Gives the time when more is due."""
        due = self._drop_leads(now)
        self._fork_problem = None
        if self._journal.problem:
            self._journal.flush()
        for allocation in list(self._accompanied.values()):
            due = min(due, self._tend_companions(allocation, now))
        waiting: dict[int, Allocation] = {}
        while self._ready:
            allocation = self._ready.pop(next(iter(self._ready)))
            if (member := allocation.next_member()) is None and allocation.companions:
                allocation.companions.finish()  # It was recalled between two members.
                self._unsettled = True
            elif member is None:
                self._release(allocation)
            elif self.problem or not self._begin(allocation, member):
                waiting[allocation.id] = allocation
        self._ready = waiting
        self._journal.flush()
        if not self._journal.problem:
            for allocation in list(self._starting.values()):
                if allocation.companions is None or allocation.companions.ready:
                    del self._starting[allocation.id]
                    slot, member = allocation.slot, allocation.member
                    captured = allocation.captured[member]
                    assert slot and captured is not None
                    self._pool.run(slot, allocation.members[member], captured, allocation.means())
        if self._unsettled:
            self._unsettled, due = False, now
        return min(due, now + RETRY_S) if waiting or self._journal.problem else due

    def _tend_companions(self, allocation: Allocation, now: float) -> float:
        companions, starting = allocation.companions, allocation.id in self._starting
        assert companions
        if starting and self._journal.problem:
            return NEVER
        if starting and companions.failure:
            self._abandon(allocation, companions.failure)
        due = companions.tend(now)
        if companions.done:
            if end := allocation.last_end:
                verdict.remark(cast(Result, end), companions.remark)
                self._journal.append(end)
            allocation.companions = allocation.last_end = None
            self._ready[allocation.id] = self._accompanied.pop(allocation.id)
        return due

    def _hold(self, allocation: Allocation) -> None:
        self.held[allocation.id] = self._ready[allocation.id] = allocation

    def _begin(self, allocation: Allocation, member: int) -> bool:
        launch, captured, refusal = allocation.members[member], allocation.captured[member], None
        try:
            if captured is None:
                raise LaunchError("Its environment never reached the runner.")
            self._bind(allocation)
            allocation.slot = self._pool.take(launch)
            allocation.slot.on_result = partial(self._ended, allocation)
        except LaunchError as error:
            refusal = verdict.unstarted("launch_error", str(error))
        except OSError as error:
            self._fork_problem = f"Cannot start a process: {error.strerror}."
            return False
        allocation.member = member
        self._journal.append(
            {"type": "started", "allocation": allocation.id, "member": member, "time": time.time()},
            pressing=False,
        )
        if refusal:
            self._ended(allocation, refusal)
            return True
        self._starting[allocation.id] = allocation
        if "companions" in launch and allocation.companions is None and captured is not None:
            allocation.row_stop, common = row(allocation.members, member)
            allocation.companions = Companions(
                allocation.id, common, captured, allocation.means(), self._pool, self._journal
            )
            self._accompanied[allocation.id], self._unsettled = allocation, True
        return True

    def _bind(self, allocation: Allocation) -> None:
        wanted, preferred = allocation.wanted_ports
        if wanted and allocation.ports is None:
            allocation.ports = Ports(wanted, preferred)
            host, ports = socket.gethostname(), allocation.ports.numbers
            self._journal.append(
                {"type": "bound", "allocation": allocation.id, "host": host, "ports": ports}
            )

    def _abandon(self, allocation: Allocation, result: Result) -> None:
        """End a member whose slot has not heard of it."""
        assert allocation.slot
        self._pool.put_back(allocation.slot)
        self._ended(allocation, result)

    def _ended(self, allocation: Allocation, result: Result) -> None:
        number, member = allocation.id, allocation.member
        record = {"type": "ended", "allocation": number, "member": member, "time": time.time()}
        end = cast(Ended, {**record, **result})
        if result["outcome"] == "succeeded":
            allocation.succeeded.add(member)
        allocation.slot = None
        self._starting.pop(number, None)
        if companions := allocation.companions:
            following = allocation.next_member()
            if following is None or following >= allocation.row_stop or not companions.ready:
                allocation.last_end, self._unsettled = end, True
                companions.finish()
                return
        self._journal.append(end, pressing=self._lead_is_low)
        self._ready[number] = allocation

    def _release(self, allocation: Allocation) -> None:
        del self.held[allocation.id]
        if allocation.ports:
            allocation.ports.release()
        shape = allocation.shape
        lead = self._leads.get(shape)
        if lead and not self.problem:
            heir = lead.pop(next(iter(lead)))
            heir.gpus = allocation.gpus
            self._record_release(allocation.id, heir.id)
            self._hold(heir)
            return
        self._record_release(allocation.id)
        self.gpus_freed.update(dict.fromkeys(allocation.gpus, time.monotonic()))
        self._shapes[shape] -= 1
        if not self._shapes[shape]:
            del self._shapes[shape]
            for number in self._leads.pop(shape, ()):
                self._record_release(number)

    def _drop_leads(self, now: float) -> float:
        """Release those that are out of patience, and give the time when the next will be."""
        due = NEVER
        for lead in self._leads.values():
            while lead:
                oldest = next(iter(lead.values()))
                if oldest.patience_ends > now:
                    due = min(due, oldest.patience_ends)
                    break
                self._record_release(lead.pop(oldest.id).id)
        return due

    def _record_release(self, number: int, heir: int | None = None) -> None:
        record: Released = {"type": "released", "allocation": number, "time": time.time()}
        if heir is not None:
            record["heir"] = heir
        self._released.append((self._journal.append(record, pressing=heir is None), number))
