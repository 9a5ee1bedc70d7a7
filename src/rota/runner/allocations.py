"""What the runner holds: allocations, their members in order, and the lead."""

from __future__ import annotations

import time
from collections import Counter, deque
from functools import partial
from typing import cast

from . import verdict
from .events import NEVER
from .journal import Journal
from .pool import Handle, Pool
from .protocol import LEAD_PATIENCE_S, Assign, Ended, Released
from .slot import RETRY_S
from .verdict import Result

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
        """With a slot, and a `Started` that is not on disk yet."""
        self._fork_problem: str | None = None
        self._closed = False

    @property
    def problem(self) -> str | None:
        slots = self._pool.problems
        return self._journal.problem or (min(slots.values()) if slots else self._fork_problem)

    @property
    def lead_is_deep(self) -> bool:
        return sum(map(len, self._leads.values())) > _DEEP_LEAD * len(self.held)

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

    def stop(self, number: int, member: int, outcome: str = "cancelled") -> None:
        self.recall(number)
        allocation = self.held.get(number)
        if allocation and allocation.slot and allocation.member == member:
            if number in self._starting:
                self._pool.put_back(allocation.slot)
                self._ended(allocation, verdict.unstarted(outcome))
            else:
                self._pool.stop(allocation.slot, outcome)

    def close(self) -> None:
        """End everything as lost, and take no more."""
        if not self._closed:
            self._closed = True
            self._drop_leads(NEVER)
            for allocation in list(self.held.values()):
                self.stop(allocation.id, allocation.member, "lost")

    def committed(self, offset: int) -> None:
        while self._released and self._released[0][0] <= offset:
            self._known.discard(self._released.popleft()[1])

    def tend(self, now: float) -> float:
        """Start and release what is due, in one write. Gives the time when more is due."""
        due = self._drop_leads(now)
        self._fork_problem = None
        if self._journal.problem:
            self._journal.flush()
        waiting: dict[int, Allocation] = {}
        while self._ready:
            allocation = self._ready.pop(next(iter(self._ready)))
            if (member := allocation.next_member()) is None:
                self._release(allocation)
            elif self.problem or not self._begin(allocation, member):
                waiting[allocation.id] = allocation
        self._ready = waiting
        self._journal.flush()
        if not self._journal.problem:
            for allocation in self._starting.values():
                slot, member = allocation.slot, allocation.member
                captured = allocation.captured[member]
                assert slot and captured is not None
                launch = allocation.members[member]
                self._pool.run(slot, launch, captured, allocation.gpus[: launch.get("gpus")])
            self._starting.clear()
        return min(due, now + RETRY_S) if waiting or self._journal.problem else due

    def _hold(self, allocation: Allocation) -> None:
        self.held[allocation.id] = self._ready[allocation.id] = allocation

    def _begin(self, allocation: Allocation, member: int) -> bool:
        try:
            slot = self._pool.take()
        except OSError as error:
            self._fork_problem = f"Cannot start a process: {error.strerror}."
            return False
        allocation.member, allocation.slot = member, slot
        self._journal.append(
            {"type": "started", "allocation": allocation.id, "member": member, "time": time.time()}
        )
        if allocation.captured[member] is None:
            self._pool.put_back(slot)
            message = "Its environment never reached the runner."
            self._ended(allocation, verdict.unstarted("launch_error", message))
        else:
            slot.on_result = partial(self._ended, allocation)
            self._starting[allocation.id] = allocation
        return True

    def _ended(self, allocation: Allocation, result: Result) -> None:
        number, member = allocation.id, allocation.member
        record = {"type": "ended", "allocation": number, "member": member, "time": time.time()}
        self._journal.append(cast(Ended, {**record, **result}))
        if result["outcome"] == "succeeded":
            allocation.succeeded.add(member)
        allocation.slot = None
        self._starting.pop(number, None)
        self._ready[number] = allocation

    def _release(self, allocation: Allocation) -> None:
        del self.held[allocation.id]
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
        self._released.append((self._journal.append(record), number))
