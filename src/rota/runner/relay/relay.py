"""The relay's loop: orders to the runner, records and logs to the mailbox, and when to leave."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ..channel import clean_line
from ..events import NEVER
from ..protocol import Facts, Order
from .attendant import Attendant
from .inbox import Inbox
from .mailbox import ClosedError, Mailbox
from .messages import Beat, Farewell, Here, Sight, Terms
from .node import Node
from .outbox import Outbox
from .signals import Signals
from .tenancy import Tenancy

CALLBACK_NOTE = "callback.json"
_LONGEST_MARGIN_S = 60
_FAREWELL_S, _HASTY_FAREWELL_S = 5, 1


def margin_s(lifetime_s: float) -> float:
    """How long before its end a relay stops its tasks."""
    return min(lifetime_s / 10, _LONGEST_MARGIN_S)


def _sent(number: int) -> str:
    return f"Its runner was sent {signal.Signals(number).name}."


class Leaving(NamedTuple):
    reason: str
    """As in a `Farewell`; or `closed`, when there is nobody left to tell."""
    message: str
    kill_at: float = NEVER
    evicting: bool = False


class Relay:
    """Serves one mailbox, once. Raises OSError if no runner can be started."""

    def __init__(
        self,
        mailbox: Mailbox,
        terms: Terms,
        signals: Signals,
        onlooker: Callable[[Relay], float] | None = None,
    ) -> None:
        """With an `onlooker`, a person runs it: their terms stand, and their Ctrl-C is polite.

        It is called at each turn, and gives the time by which to call it again.
        """
        self.mailbox = mailbox
        self.facts: Facts | None = None
        """As the server was last told them."""
        self.is_known = False
        self.leaving: Leaving | None = None
        self._terms = terms
        self._signals = signals
        self._onlooker = onlooker
        self._node = Node(terms, as_stated=onlooker is not None)
        self._inbox = Inbox(self._node, direct="allocation" in terms)
        self._session: str | None = None
        self._described: object = None
        self._heeded = 0
        self._heard_at = self._busy_at = self._spoke_at = now = time.monotonic()
        self._stop_at, self._margin_s = NEVER, 0.0
        if (lifetime_s := self._node.lifetime_s()) is not None:
            self._margin_s = margin_s(lifetime_s)
            self._stop_at = now + lifetime_s - self._margin_s
        self._tenancy = Tenancy()
        self.outbox = Outbox(self._tenancy.logs)

    def run(self) -> Leaving:
        fd = self.mailbox.fd
        try:
            if "callback" in self._terms:
                self._tenancy.leave_note(CALLBACK_NOTE, self._terms["callback"])
            self.runner = Attendant(self._tenancy, self._signals, self.outbox)
            if fd is not None:
                self._signals.watch(fd, lambda: None)
            try:
                leaving = self._serve()
            finally:
                self.runner.finish()
            return self._say_farewell(leaving)
        except ClosedError:
            return self.leaving or Leaving("closed", "The server has closed its mailbox.")
        finally:
            if fd is not None:
                self._signals.forget(fd)
            self._tenancy.close()
            self._signals.reap()

    def _serve(self) -> Leaving:
        while True:
            if self._signals.child_ended:
                self._signals.reap()
            now = time.monotonic()
            self._heed_signals(now)
            # Until the runner has found its GPUs, a direct job's cannot be chosen.
            if self.facts is None and self.runner.facts:
                self.facts = self._node.offer(self.runner.facts)
            due = self._take_orders(now) if self.facts else NEVER
            due = min(due, self._consider_leaving(now), self._speak(now))
            if self._onlooker:
                due = min(due, self._onlooker(self))
            if leaving := self.leaving:
                if self.runner.gone or not self.runner.held or now >= leaving.kill_at:
                    return leaving
                due = min(due, leaving.kill_at)
            self._signals.wait(due - time.monotonic())

    def _take_orders(self, now: float) -> float:
        orders, due = self.mailbox.exchange(now)
        passed: list[Order] = []
        for order in orders:
            self._heard_at = now
            try:
                passed += self._obey(order, now)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                print(f"rota: ignored a malformed order: {error!r}", file=sys.stderr)
        self.runner.tell(passed)
        return due

    def _obey(self, order: dict[str, Any], now: float) -> list[Order]:
        if order["type"] == "greeting":
            self._session, self._described = order["session"], None
            return list(self._inbox.begin())
        if order["type"] == "ping":
            self.is_known = True
        elif order["type"] == "dismissal" and not self.leaving:
            self._leave(Leaving("dismissed", "The server has no more work for it."))
        elif order["type"] == "look":
            sight = Sight(type="sight", path=order["path"], exists=os.path.exists(order["path"]))
            self._say(clean_line(sight), now)
        return list(self._inbox.adapt(order))

    def _heed_signals(self, now: float) -> None:
        for number in self._signals.received[self._heeded :]:
            self._heeded += 1
            if self._onlooker and number != signal.SIGTERM:
                # From a terminal, so the tasks have had no signal and can be given their grace.
                if not self.leaving:
                    self._evict(Leaving("signal", "Its machine was taken back."))
                elif number == signal.SIGINT:
                    self.leaving = self.leaving._replace(kill_at=now)
            elif self.outbox.signalled_at == NEVER:
                self.outbox.signalled_at = self._signals.first_at
                self._leave(Leaving("signal", _sent(number), now + self._node.grace_s))
                self._tenancy.signal(signal.SIGTERM)

    def _consider_leaving(self, now: float) -> float:
        """Gives the time to think again."""
        terms, runner = self._terms, self.runner
        if runner.held or not self.outbox.empty or self.facts is None:  # On a slow node, too.
            self._busy_at = now
        if runner.gone and not self.leaving:
            words = self._tenancy.last_words()
            # The engine may have killed it, and be about to signal the relay.
            self._signals.wait(0 if self._signals.received else 0.2)
            self._heed_signals(now)
            if not self.leaving:
                self._leave(Leaving("broken", f"Its runner died{f': {words}' if words else '.'}"))
        if now >= self._stop_at and not (self.leaving and self.leaving.kill_at < NEVER):
            kill_at = self._stop_at + 0.8 * self._margin_s
            self._evict(Leaving("deadline", "Its machine reached the end of its time.", kill_at))
        if self.leaving:
            return self._stop_at if now < self._stop_at else NEVER
        if runner.released is not None and runner.released == terms.get("allocation"):
            self._leave(Leaving("done", "Its work is done."))
            return now
        idle_until = self._busy_at + terms.get("idle_s", NEVER)
        patient_until = max(self._busy_at, self._heard_at) + terms.get("patience_s", NEVER)
        if now >= patient_until:
            self._leave(Leaving("idle", "It had no work, and no word from the server."))
        elif now >= idle_until:
            if self.mailbox.trouble:  # Its last results may not be home.
                return now + 1
            self._leave(Leaving("idle", "It had no work."))
        return min(idle_until, patient_until, self._stop_at)

    def _leave(self, leaving: Leaving) -> None:
        self.leaving = leaving
        self._inbox.refusing = True

    def _evict(self, leaving: Leaving) -> None:
        if not (self.leaving and self.leaving.evicting):
            self.runner.evict(leaving.message)
        self._leave(leaving._replace(evicting=True))

    def _speak(self, now: float) -> float:
        if self.runner.facts:
            self._describe(now)
        if self.mailbox.full:
            return NEVER
        notices, due = self.outbox.take(now)
        beat_s = self._terms.get("beat_s", 30)
        if notices:
            self._say(notices, now)
            return now
        if now >= self._spoke_at + beat_s:
            self._say(clean_line(Beat(type="beat", time=time.time(), left_s=self._left_s())), now)
        return min(due, self._spoke_at + beat_s)

    def _describe(self, now: float) -> None:
        facts = self.runner.facts
        assert facts
        if self._described != (described := (facts, self.leaving is None)):
            self._described = described
            self.facts = offer = self._node.offer(facts)
            if self.leaving:
                offer["problem"] = "it is leaving"
            here = Here(
                type="here",
                session=self._session,
                facts=offer,
                time=time.time(),
                left_s=self._left_s(),
            )
            self._say(clean_line(here), now)

    def _left_s(self) -> float | None:
        return None if self._stop_at == NEVER else self._stop_at - time.monotonic()

    def _say(self, notices: bytes, now: float) -> None:
        self.mailbox.send(notices)
        self._spoke_at = now

    def _say_farewell(self, leaving: Leaving) -> Leaving:
        self.outbox.abandon("preempted" if leaving.evicting else None, leaving.message)
        said, moved_at = False, time.monotonic()
        while not said or not self.mailbox.delivered():
            now = time.monotonic()
            if self._signals.received and not leaving.evicting:
                self.outbox.signalled_at = self._signals.first_at
            due = self.mailbox.exchange(now)[1]
            if not said and not self.mailbox.full:
                notices, more_at = self.outbox.take(now)
                if not notices and self.outbox.empty:
                    if self._signals.received and self.outbox.has_withheld:
                        # Its tasks had the signal first, and so its work seemed to be done.
                        leaving = Leaving("signal", _sent(self._signals.received[0]))
                    said, (reason, message, *_) = True, leaving
                    notices = clean_line(Farewell(type="farewell", reason=reason, message=message))
                self.mailbox.send(notices)
                moved_at, due = now, now if notices else min(due, more_at)
            give_up_at = moved_at + self._farewell_s(leaving)
            if now >= give_up_at:
                if (other := self.mailbox.last_resort()) is None:
                    trouble = self.mailbox.trouble or "the server is slow to answer"
                    print(f"rota: not all was reported: {trouble}.", file=sys.stderr)
                    return leaving
                self.mailbox, moved_at = other, now
            self._signals.wait(min(due, give_up_at, now + 0.25) - now)
        return leaving

    def _farewell_s(self, leaving: Leaving) -> float:
        """How long to wait for a mailbox that takes nothing."""
        signals, trouble = len(self._signals.received), self.mailbox.trouble
        if signals > 1 or (signals and (trouble or not leaving.evicting)):
            return _HASTY_FAREWELL_S
        if leaving.reason == "deadline":
            return min(max(self._margin_s / 10, _HASTY_FAREWELL_S), _FAREWELL_S)
        # A direct job has nothing better to do than to wait for room on the disk.
        return _FAREWELL_S if trouble and leaving.reason != "done" else NEVER
