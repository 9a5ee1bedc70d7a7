"""A queuing system that lies, and the unreliable shell that reaches its (real) files."""

import os
from itertools import count
from math import inf

from rota.engines.interface import BusyError, Phase, RefusedError, Sighting, output
from rota.engines.shell import Shell, UnreachableError
from rota.model.description import Cause, Description, NodeShape, Unit
from rota.runner.errands import Append, Remove, Resolve, attempt
from rota.runner.relay import folder
from tests.faults.carriers import ByCalls, ByFolder
from tests.faults.clock import require_life
from tests.faults.relay import Relay
from tests.faults.runner import Host
from tests.faults.world import POLL_S, Fault

_DESCRIPTION = Description(
    units={"cpus": Unit(total=8, used=0, free=8)},
    nodes=[NodeShape(count=2, cpus=4, mem_mib=Host.mem_mib)],
)
_LIES = {
    Fault.UNKNOWN_ID: None,
    Fault.FALSE_SUCCESS: {"phase": Phase.ENDED, "exit_code": 0},
    Fault.FALSE_FAILURE: {"phase": Phase.ENDED, "cause": Cause.NODE_FAILED},
    Fault.FALSE_RUNNING: {"phase": Phase.RUNNING},
}
_EXIT_CODES = {"signal": 143, "broken": 5, "closed": 4}


class Cluster:
    """It is every account's `Engine`."""

    commands, render = (), str

    def __init__(self, world, truth, server):
        self.jobs = {}
        self.root = f"{world.folder}/cluster"
        self._world, self._truth, self._server = world, truth, server
        self._numbers = count(1)
        self._away_until = self.files_away_until = 0.0

    def suffer(self):
        if self._world.strikes(Fault.UNREACHABLE):
            self._away_until = self._world.now + self._world.between(2, 50)
        if self._world.strikes(Fault.LOGIN_DOWN):
            self.files_away_until = self._world.now + self._world.between(2, 50)
        for job in self.jobs.values():
            job.suffer()

    def shell(self, config, account):
        return _Shell(self._world, self, f"{self.root}/{account}")

    async def _reach(self):
        await self._world.pause(0.01, 0.5)
        require_life()
        if self._world.now < self._away_until:
            raise UnreachableError("The controller does not answer.")

    async def submit(self, submission):
        world = self._world
        await self._reach()
        if world.strikes(Fault.QUEUE_FULL):
            raise BusyError("Too many jobs.")
        if world.strikes(Fault.REFUSAL):
            raise RefusedError("Not today.")
        if world.strikes(Fault.LATE_SUBMISSION):
            world.after(world.between(1, 40), self._enqueue, submission, True)
            raise UnreachableError("It timed out.")
        native_ids = self._enqueue(submission)
        await world.pause(0.01, 0.5)
        if world.strikes(Fault.LOST_SUBMIT_REPLY):
            raise UnreachableError("It timed out.")
        return native_ids

    def _enqueue(self, submission, late=False):
        for element in submission.elements:
            self._world.require(element not in self.jobs, "a tag is submitted once")
            name = f"node{next(self._numbers)}"
            self._world.tell(f"the engine queues {element.tag}.{element.number} for {name}")
            job = _Job(self._world, self._truth, self._server, name, submission, element)
            job.misled, self.jobs[element] = late, job
        return [self.jobs[element].name for element in submission.elements]

    async def observe(self, elements):
        await self._reach()
        seen = {one: self.jobs[one].sighting() for one in elements if one in self.jobs}
        await self._world.pause(0.01, 0.5)
        return {element: sighting for element, sighting in seen.items() if sighting}

    explain = observe

    async def cancel(self, elements):
        await self._reach()
        for job in filter(None, map(self.jobs.get, elements)):
            if not self._world.strikes(Fault.IGNORED_CANCEL, job.name):
                job.signal(Cause.REMOVED)

    async def purge(self, elements):
        require_life()

    async def describe(self):
        await self._reach()
        return _DESCRIPTION


class _Job:
    def __init__(self, world, truth, server, name, submission, element):
        self.name = name
        self.mailbox = f"{submission.argv[-1]}.{element.number}"
        self.phase = Phase.PENDING
        self.relay = None
        self.misled = False
        """Whether the engine has ever denied that it is under way."""
        self.output = output(submission.folder, element)[1]
        self._world, self._truth, self._server = world, truth, server
        self._ending = {}
        self._lie, self._lie_until = None, 0.0
        self._forgotten_at = inf
        world.after(world.between(0.05, 8), self._start)

    def sighting(self):
        now = self._world.now
        said = {"phase": self.phase, **(self._ending if self.phase is Phase.ENDED else {})}
        if now < self._lie_until:
            self.misled |= self._lie is not Fault.FALSE_RUNNING
            said = _LIES[self._lie]
        elif now > self._forgotten_at:
            return None
        return said and Sighting(native_id=self.name, **said)

    def suffer(self):
        world = self._world
        if self._lie_until < world.now < self._forgotten_at:
            for lie in _LIES:
                untrue = lie is not Fault.FALSE_RUNNING or self.phase is not Phase.RUNNING
                if untrue and world.strikes(lie, self.name):
                    self._lie, self._lie_until = lie, world.now + world.between(POLL_S, 45)
                    break
        if self.phase is Phase.RUNNING:
            self.relay.suffer()
            if world.strikes(Fault.PREEMPTION, self.name):
                self.signal(Cause.PREEMPTED)
            elif world.strikes(Fault.NODE_DIES, self.name):
                self._kill(Cause.NODE_FAILED)

    def signal(self, cause):
        if self.phase is Phase.PENDING:
            self._end(cause=cause)
        elif self.phase is Phase.RUNNING:
            self._world.tell(f"the engine signals {self.name}")
            self._ending.setdefault("cause", cause)
            self.relay.abort("signal")
            self._world.after(3, self._kill, cause)

    def _kill(self, cause):
        if self.phase is Phase.RUNNING:
            self._ending.setdefault("cause", cause)
            self.relay.exit("killed")

    def _end(self, **how):
        self.phase, self._ending = Phase.ENDED, self._ending or how
        self._forgotten_at = self._world.now + self._world.between(0.5, 30)

    def _start(self):
        if self.phase is not Phase.PENDING:
            return
        if self._world.strikes(Fault.FAILED_START, self.name):
            self._end(exit_code=127, cause=Cause.FAILED_TO_START)
            return
        open(self.output, "w").close()
        self.relay = self._claim(self.name, self._exited)
        if self.relay is None:
            self._end(exit_code=4)
            return
        self.phase = Phase.RUNNING
        self._world.tempt()
        if self._world.strikes(Fault.STARTED_TWICE, self.name):
            self._world.after(self._world.between(0.01, 5), self._claim, "twin", lambda _: None)

    def _claim(self, name, on_exit):
        world = self._world
        try:
            terms = folder.claim(self.mailbox)
        except (FileExistsError, FileNotFoundError):
            world.tell(f"{name} is not wanted")
            return None
        world.tell(f"{name} claims its mailbox")
        if "callback" in terms:
            carrier = ByCalls(world, self._server, terms["callback"]["token"])
        else:
            carrier = ByFolder(world, self.mailbox)

        def may_be_lost():
            """It takes both: a runner that cannot be heard, and an engine that disowns it."""
            return self.misled and world.now < carrier.disturbed_until + 3 * POLL_S

        host = Host(name, cpus=terms["cpus"])
        return Relay(world, self._truth, host, terms, carrier, may_be_lost, on_exit)

    def _exited(self, reason):
        self._end(exit_code=_EXIT_CODES.get(reason, 0))


class _Shell(Shell):
    def __init__(self, world, cluster, home):
        self._world, self._cluster, self._home = world, cluster, home

    async def batch(self, errands, timeout_s=None):
        world = self._world
        late = world.strikes(Fault.LATE_MESSAGE, "errands")
        await world.pause(*(1, 3) if late else (0.1, 0.6))
        require_life()
        if world.now < self._cluster.files_away_until or world.strikes(
            Fault.LOST_MESSAGE, "errands"
        ):
            raise UnreachableError("The connection broke.")
        results = [self._perform(errand) for errand in errands]
        if world.strikes(Fault.LOST_REPLY, "errands"):
            raise UnreachableError("The connection broke.")
        return results

    def _perform(self, errand):
        if isinstance(errand, Resolve):
            return self._home
        if isinstance(errand, Append | Remove):
            for job in self._cluster.jobs.values():
                if job.phase is Phase.RUNNING and os.path.dirname(errand.path) == job.mailbox:
                    job.relay.carrier.stir()
        return attempt(errand)
