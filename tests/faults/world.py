"""What all parts of a simulation share: time, chance, the faults that may strike, and the story."""

import asyncio
import random
from collections import Counter
from contextvars import Context
from enum import Enum

from tests.faults.clock import VirtualLoop

LOST_AFTER_S, POLL_S = 30, 2
_EPOCH = 1.8e9


class Fault(Enum):
    """Each with how likely it is at an opportunity. For some, each second is one."""

    CRASH_BEFORE_COMMIT = 0.015, "the server is killed before a commit"
    CRASH_AFTER_COMMIT = 0.015, "the server is killed after a commit, before it replies or acts"
    FAILED_COMMIT = 0.02, "a commit fails"
    FULL_DISK = 0.02, "the disk is full for a while"
    RESTART = 0.02, "the server is stopped in good order"
    REBOOT = 0.02, "the server's machine loses power, and the journal its tail"
    CLOCK_FORWARD = 0.04, "the clock jumps forward"
    CLOCK_BACK = 0.04, "the clock jumps back"
    LOST_MESSAGE = 0.03, "a message is lost"
    LOST_REPLY = 0.03, "a reply is lost"
    LATE_MESSAGE = 0.05, "a message is late"
    REPEATED_MESSAGE = 0.05, "a message is repeated"
    TORN_MESSAGE = 0.1, "only a part of a message can be read"
    SPLIT = 0.05, "a machine is cut off"
    RUNNER_DIES = 0.04, "a runner dies"
    TORN_JOURNAL = 0.5, "a dead runner's journal is torn"
    NODE_DIES = 0.05, "a machine dies, with all that it had yet to say"
    PREEMPTION = 0.03, "a machine is taken back"
    UNREACHABLE = 0.03, "the engine does not answer for a while"
    LOGIN_DOWN = 0.02, "the cluster's files cannot be reached for a while"
    LOST_SUBMIT_REPLY = 0.4, "the engine takes a job, and its reply is lost"
    LATE_SUBMISSION = 0.25, "a submission times out, and arrives long afterwards"
    QUEUE_FULL = 0.15, "the engine's queue is full"
    REFUSAL = 0.1, "the engine refuses a job"
    FAILED_START = 0.1, "an engine's job fails to start"
    STARTED_TWICE = 0.2, "the engine starts a job a second time"
    IGNORED_CANCEL = 0.8, "the engine ignores a cancel"
    UNKNOWN_ID = 0.15, "the engine does not know a job that it has"
    FALSE_SUCCESS = 0.08, "the engine says that a job has succeeded"
    FALSE_FAILURE = 0.08, "the engine says that a job has failed"
    FALSE_RUNNING = 0.1, "the engine says that a job is running"
    BROKEN_HOOK = 0.1, "a hook breaks"

    def __init__(self, likelihood, words):
        self.likelihood, self.words = likelihood, words


class World:
    def __init__(self, seed, folder, faults=None):
        """Each seed has its own few faults, so that none masks another.

        Or `faults` names them, and they are more likely.
        """
        self.chance = random.Random(seed)
        self.folder = folder
        self.loop = VirtualLoop()
        share = self.chance.choice([0.3, 0.5, 0.8])
        some = [fault for fault in Fault if self.sometimes(share)]
        self.possible = {fault.name for fault in (some if faults is None else faults)}
        self._odds = 1 if faults is None else 4
        self.fired = Counter()
        self.story = []
        self.breach = self.loop.create_future()
        """The first promise that was broken."""
        self.skew_s = 0.0
        self.victims = []
        """Each has a `suffer`, which gives the faults that befall it their opportunity."""
        self._names = random.Random(seed)
        self._context = Context()

    @property
    def now(self):
        return self.loop.time()

    def time_of_day(self):
        return _EPOCH + self.loop.time() + self.skew_s

    def token_hex(self, size=32):
        return self._names.randbytes(size).hex()

    def tell(self, words):
        if not self.breach.done():
            self.story.append(f"{self.now:9.4f}  {words}")

    def require(self, condition, promise):
        """Nothing is raised, since the server would catch it and carry on."""
        if not condition and not self.breach.done():
            self.tell(f"BROKEN: {promise}")
            self.breach.set_result(promise)

    def strikes(self, fault, where=""):
        if fault.name not in self.possible or not self.sometimes(self._odds * fault.likelihood):
            return False
        self.note(fault, where)
        return True

    def note(self, fault, where=""):
        self.fired[fault] += 1
        self.tell(f"FAULT {fault.words}{where and f' ({where})'}")

    def tempt(self):
        """Something has just begun or ended, and that is when a fault does most harm."""
        if self.possible and self.sometimes(0.3):
            self.after(self.between(0.0001, 0.5), self.harm)

    def harm(self):
        if self.strikes(Fault.CLOCK_FORWARD):
            self.skew_s += self.between(1, 10**6)
        if self.strikes(Fault.CLOCK_BACK):
            self.skew_s -= self.between(1, 100)
        for victim in self.victims:
            victim.suffer()

    def heal(self):
        self.possible.clear()
        self.tell("no more faults")

    def between(self, least, most):
        """Evenly on a logarithmic scale."""
        return least * (most / least) ** self.chance.random()

    def sometimes(self, likelihood):
        return self.chance.random() < likelihood

    def after(self, delay_s, callback, *args):
        """Like `spawn`, it outlives the server that may have called it."""
        return self.loop.call_later(delay_s, callback, *args, context=self._context.copy())

    def spawn(self, work):
        task = self.loop.create_task(work, context=self._context.copy())
        task.add_done_callback(_raise_its_error)
        return task

    async def pause(self, least_s, most_s):
        await asyncio.sleep(self.between(least_s, most_s))


def _raise_its_error(task):
    if not task.cancelled():
        task.result()
