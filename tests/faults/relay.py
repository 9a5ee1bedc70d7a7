"""A relay on paper, with the real one's inbox: a runner on another host, and when it leaves."""

from math import inf

from msgspec import json

from rota.runner.relay.inbox import Inbox
from rota.runner.relay.node import Node
from rota.runner.relay.relay import margin_s
from tests.faults.runner import Runner
from tests.faults.world import Fault


class Relay:
    def __init__(self, world, truth, host, terms, carrier, may_be_lost, on_exit):
        """`on_exit` is given why it left."""
        self.name = host.name
        self.carrier = carrier
        self.leaving = None
        self.gone = False
        self._world, self._terms, self._on_exit = world, terms, on_exit
        self._runner = Runner(world, truth, host, self._report, may_be_lost)
        self._inbox = Inbox(Node(terms, env={}), direct="allocation" in terms)
        self._skew_s = world.chance.choice([0, 0, 0, -3600, 3600])
        self._session = None
        self._said_all = False
        self._stirred_at = self._spoke_at = world.now
        self._stop_at = inf
        if time_s := terms.get("time_s"):
            self._stop_at = world.now + time_s - margin_s(time_s)
            world.after(self._stop_at - world.now, self.evict, "deadline")
        carrier.open(self)
        self._describe()
        self._tick()

    def obey(self, order):
        if self._said_all or self.gone:
            return
        self._stirred_at = self._world.now
        if order["type"] == "greeting":
            self._session = order["session"]
            self._describe()
        elif order["type"] == "dismissal":
            self._leave("dismissed")
        elif order["type"] == "look":
            self._say(type="sight", path=order["path"], exists=True)
        for adapted in self._inbox.adapt(order):
            self._runner.obey(adapted)

    def suffer(self):
        if self._world.strikes(Fault.SPLIT, self.name):
            self.carrier.cut_off(self._world.between(3, 60))
        if not self._said_all and self._world.strikes(Fault.RUNNER_DIES, self.name):
            self.abort("broken")

    def evict(self, reason):
        """It stops its tasks in good order."""
        if not self._said_all and not self.gone:
            self._leave(reason)
            self._runner.evict("Its machine was taken.")

    def abort(self, reason):
        """Its tasks are killed, and their ends are not told."""
        if not self._said_all and not self.gone:
            self._runner.end_orphans()
            self.leaving = reason
            self._say_farewell()

    def exit(self, reason):
        if not self.gone:
            self._world.tell(f"the relay on {self.name} is gone: {reason}")
            self.gone = True
            self._runner.end_orphans()
            self.carrier.close()
            self._on_exit(reason)

    def _leave(self, reason):
        if not self.leaving:
            self.leaving, self._inbox.refusing = reason, True
            self._describe()
            self._world.after(0, self._say_farewell)

    def _say_farewell(self):
        if not (self._runner.held or self._said_all or self.gone):
            self._say(type="farewell", reason=self.leaving, message=f"It left: {self.leaving}.")
            self._said_all = True
            self.carrier.when_delivered(lambda: self.exit(self.leaving))

    def _report(self, record):
        self._stirred_at = self._world.now
        self._say(**record)
        if record["type"] == "released":
            if record["allocation"] == self._terms.get("allocation"):
                self._leave("done")
            if self.leaving:
                self._world.after(0, self._say_farewell)
        return 0

    def _describe(self):
        facts = self._runner.host.facts() | {"problem": self.leaving and "it is leaving"}
        self._say(type="here", session=self._session, facts=facts, left_s=self._left_s())

    def _left_s(self):
        return None if self._stop_at == inf else self._stop_at - self._world.now

    def _say(self, **notice):
        self._spoke_at = self._world.now
        notice["time"] = self._world.time_of_day() + self._skew_s
        self.carrier.send(json.encode(notice) + b"\n")

    def _tick(self):
        if self._said_all or self.gone:
            return
        now, beat_s = self._world.now, self._terms["beat_s"]
        if now >= self._spoke_at + beat_s:
            self._say(type="beat", left_s=self._left_s())
        if not self._runner.held and now > self._stirred_at + self._terms.get("patience_s", inf):
            self._leave("idle")
        self._world.after(self._spoke_at + beat_s - now, self._tick)
