"""A runner on paper: it keeps to `rota.runner.protocol`, and its tasks are timers."""

from collections import deque
from dataclasses import dataclass, field

from rota.runner import protocol

_ENDINGS = ["succeeded"] * 20 + ["exit", "exit", "out_of_memory", "timeout"]


@dataclass
class Host:
    name: str
    cpus: int
    mem_mib: int = 8192
    gpus: int = 0

    def facts(self):
        gpus = [
            {"id": str(at), "uuid": f"GPU-{at}", "type": "", "mem_mib": None, "foreign": False}
            for at in range(self.gpus)
        ]
        sizes = {"cpus": self.cpus, "mem_mib": self.mem_mib, "disk_mib": 10**5, "gpus": gpus}
        rest = {"attributes": {"Machine": self.name}, "problem": None}
        return {"type": "facts", "version": protocol.VERSION, "pid": 1, **sizes, **rest}


@dataclass
class Held:
    order: dict
    member: int = -1
    succeeded: set = field(default_factory=set)
    recalled: bool = False
    run: object = None
    """The truth's record of the running member."""
    timer: object = None
    halt: dict | None = None


class Runner:
    def __init__(self, world, truth, host, journal, may_be_lost=lambda: False):
        """`may_be_lost` tells whether the server has the right to give it up just now."""
        self.host = host
        self.may_be_lost = may_be_lost
        self.held = {}
        self.alive = True
        self._world, self._truth, self._journal = world, truth, journal
        self._known, self._released, self._leads = set(), deque(), {}
        truth.runners.append(self)

    def obey(self, order):
        match order["type"]:
            case "assign":
                self._assign(order)
            case "recall":
                self._recall(order["allocation"])
            case "stop":
                self._recall(order["allocation"])
                self._stop(order)
            case "committed":
                while self._released and self._released[0][0] <= order["offset"]:
                    self._known.discard(self._released.popleft()[1])

    def evict(self, message):
        for number in sorted([*self._leads, *self.held], reverse=True):
            self._recall(number)
            if held := self.held.get(number):
                stop = {"allocation": number, "member": held.member}
                self._stop({**stop, "outcome": "preempted", "message": message})

    def die(self):
        """Its tasks run on until `end_orphans`."""
        self.alive = False
        self._leads.clear()

    def end_orphans(self):
        self.die()
        for held in self.held.values():
            held.timer.cancel()
            self._truth.ended(held.run, "killed")
        self.held.clear()
        if self in self._truth.runners:
            self._truth.runners.remove(self)

    def _record(self, kind, number, **more):
        self._world.tempt()
        time = self._world.time_of_day()
        return self._journal({"type": kind, "allocation": number, "time": time, **more})

    def _assign(self, order):
        if (number := order["allocation"]) in self._known:
            return
        self._known.add(number)
        if not order.get("lead"):
            self._hold(order)
        elif self._has_shape(order["shape"]):
            self._leads[number] = order
            self._world.after(protocol.LEAD_PATIENCE_S, self._drop_lead, number)
        else:
            self._record_release(number)

    def _has_shape(self, shape):
        return any(held.order["shape"] == shape for held in self.held.values())

    def _drop_lead(self, number):
        if self._leads.pop(number, None):
            self._record_release(number)

    def _recall(self, number):
        if number not in self._known:
            self._known.add(number)
            self._record_release(number)
        elif held := self.held.get(number):
            if not held.recalled and held.member + 1 < len(held.order["members"]):
                self._record("recalled", number)
            held.recalled = True
        else:
            self._drop_lead(number)

    def _stop(self, order):
        held = self.held.get(order["allocation"])
        if held and held.member == order["member"] and not held.halt:
            held.halt = {"outcome": "cancelled"}
            held.halt |= {key: order[key] for key in ("outcome", "message") if key in order}
            left_s = held.timer.when() - self._world.now
            held.timer.cancel()
            dying_s = min(left_s, self._world.between(0.001, 3))
            held.timer = self._world.after(dying_s, self._end, held)

    def _hold(self, order):
        held = self.held[order["allocation"]] = Held(order)
        self._go_on(held)

    def _go_on(self, held):
        number, members = held.order["allocation"], held.order["members"]
        for at in range(held.member + 1, 0 if held.recalled else len(members)):
            if held.succeeded.issuperset(members[at].get("after", ())):
                held.member = at
                self._record("started", number, member=at)
                held.run = self._truth.started(self, held.order, members[at])
                usual_s = float(members[at]["argv"][1])
                held.timer = self._world.after(usual_s * self._world.between(1, 2), self._end, held)
                return
        self._release(held.order)

    def _end(self, held):
        if not self.alive:
            self._truth.ended(held.run, "unheard")
            return
        result = held.halt or {"outcome": self._world.chance.choice(_ENDINGS)}
        apart = held.order["members"][held.member].get("apart")
        if result["outcome"] == "succeeded" and apart and not self._truth.claim(apart["claim"]):
            result = {"outcome": "cancelled"}
        elif result["outcome"] == "succeeded":
            held.succeeded.add(held.member)
        elif result["outcome"] == "exit":
            result["exit_code"] = 1
        self._truth.ended(held.run, result["outcome"])
        self._record("ended", held.order["allocation"], member=held.member, **result)
        self._go_on(held)

    def _release(self, order):
        del self.held[order["allocation"]]
        alike = [lead for lead in self._leads.values() if lead["shape"] == order["shape"]]
        if alike:
            heir = self._leads.pop(alike[0]["allocation"])
            self._record_release(order["allocation"], heir=heir["allocation"])
            self._hold({**heir, "gpus": order.get("gpus", [])})
        else:
            self._record_release(order["allocation"])

    def _record_release(self, number, **more):
        self._released.append((self._record("released", number, **more), number))
