"""The real core and store under a virtual clock, with runners that exist only on paper.

Every cycle is committed to a real database, and every invariant is checked after it.
"""

from dataclasses import dataclass, field
from itertools import count

from rota.core import events
from rota.core.core import Core
from rota.core.effects import Assign, Prepare, Recall, Review, StartPilot, StopPilot
from rota.core.invariants import check_invariants
from rota.core.restore import restore_job
from rota.model.config import Config, ProviderConfig
from rota.model.description import Description, NodeShape, Unit
from rota.model.hooks import HookPoints
from rota.model.job import Dependency, JobSpec, Request, StepSpec, Table
from rota.model.machine_records import Detected
from rota.model.ranges import RangeSet
from rota.model.requests import Changes
from rota.model.states import Outcome
from rota.model.validate import validate_job
from rota.service.allocation_views import allocation_view
from rota.service.submissions import endings
from rota.service.why.queued import why_queued
from rota.store.store import Store

DETECTED = Detected(cpus=2, mem_mib=8192)


def cluster(free=8, **more):
    """Two nodes of 4 CPUs."""
    units = {"cpus": Unit(total=8, used=8 - free, free=free)}
    return Description(units=units, nodes=[NodeShape(count=2, cpus=4, mem_mib=8192)], **more)


def step(name="work", after=(), **settings):
    asked = {key: settings.pop(key) for key in Request.__struct_fields__ if key in settings}
    after = [Dependency(step=on) if isinstance(on, str) else on for on in after]
    return StepSpec(name=name, argv=["true"], after=after, request=Request(**asked), **settings)


def numbers(name, size):
    return Table(names=[name], numbers=[(0, size - 1, 1)])


@dataclass
class Held:
    """An allocation as a runner holds it."""

    id: int
    machine: str
    shape: int
    lead: bool
    tasks: list[str]
    after: list[list[int]]
    at: int = -1
    succeeded: set[int] = field(default_factory=set)
    recalled: bool = False


class Simulation:
    def __init__(self, path, hooks=None, **providers):
        self.config = Config(providers=providers or {"local": ProviderConfig(cpus=2)})
        self.hooks = hooks or HookPoints()
        self.store = Store(str(path))
        self.now = 1000.0
        self.held: dict[int, Held] = {}
        self.sent: dict[int, Held] = {}
        """What waits in a queuing system."""
        self.asked = []
        """Pilots that wait there."""
        self.questions = []
        self.starts = []
        self._outbox = []
        self._tokens = count()
        self.restart()

    def restart(self):
        """As after `kill -9`: all that was not stored is gone."""
        self.core = Core(self.config, self.hooks, self.store.snapshot())
        self.questions = list(self.core.open_questions())
        state = self.core.state
        self.apply(
            *(
                events.MachineUp(name, m.record.detected or DETECTED)
                for name, m in state.machines.items()
            ),
            *(
                events.Described(name, front.record.description or cluster())
                for name, front in state.fronts.items()
            ),
        )

    def apply(self, *batch):
        answers = [self.core.apply(event, self.now) for event in batch]
        while True:
            self.core.schedule(self.now)
            commit, effects = self.core.take_changes()
            self.store.commit(commit)
            check_invariants(self.core.state)
            for effect in effects:
                self._perform(effect)
            if not self._outbox:
                return answers[0] if answers else None
            reports, self._outbox = self._outbox, []
            for event in reports:
                self.core.apply(event, self.now)

    def submit(self, *steps, tables=(), tasks=None, **settings):
        """With `tasks`, there is one parameter `i` with that many values."""
        owner = settings.pop("owner", "ana")
        extra = {key: settings.pop(key) for key in ("past_usage", "hook_errors") if key in settings}
        tables = [*tables, numbers("i", tasks)] if tasks else list(tables)
        spec = JobSpec(name="job", dir="/work", steps=list(steps), tables=tables, **settings)
        validate_job(spec)
        ended = endings(self.store, (int(on.job) for on in spec.after))
        token = str(next(self._tokens))
        return self.apply(
            events.Submit(spec=spec, owner=owner, token=token, ended_jobs=ended, **extra)
        )

    def sweep(self, tasks, job=None, **settings):
        return self.submit(step(each=["i"], **settings), tasks=tasks, **(job or {}))

    def advance(self, seconds):
        self.now += seconds
        self.apply()

    # What users do. A target is a job's number or a task's id.

    def _select(self, target):
        if isinstance(target, int):
            return target, self.job(target).everything()
        its_step, position = self._task(target)
        return its_step.job.id, {its_step.index: RangeSet.of(position)}

    def cancel(self, target):
        return self.apply(events.Cancel(*self._select(target)))

    def hold(self, target):
        return self.apply(events.Hold(*self._select(target)))

    def release(self, target):
        return self.apply(events.Release(*self._select(target)))

    def edit(self, target, **changes):
        return self.apply(events.Edit(*self._select(target), Changes(**changes)))

    def retry(self, target, **changes):
        job, tasks = self._select(target)
        record = self.store.job(job)
        stored, ended = self.store.whole_job(record), endings(self.store, record.awaiting)
        return self.apply(events.Retry(job, tasks, Changes(**changes), stored, ended))

    # What there is to see.

    def job(self, job):
        return self.core.state.jobs.get(job) or self.stored_job(job)

    def stored_job(self, job):
        return restore_job(self.store.whole_job(self.store.job(job)))

    def _task(self, task):
        job, _, rest = task.partition("/")
        name, _, position = rest.partition(":")
        return self.job(int(job)).step_named[name], int(position)

    def state(self, job):
        return self.store.job(job).state

    def phase(self, task):
        its_step, position = self._task(task)
        return its_step.phase_of(position)

    def phases(self, job, name="work"):
        its_step = self.job(job).step_named[name]
        return [its_step.phase_of(position) for position in range(its_step.space.size)]

    def request(self, task):
        its_step, position = self._task(task)
        return its_step.lane_of(position).profile.request

    def attempts(self, task):
        its_step, position = self._task(task)
        return self.store.attempts_at(its_step.job.id, its_step.index, position)

    def story(self, task):
        return [attempt.outcome for attempt in self.attempts(task)]

    def history(self, task):
        its_step, position = self._task(task)
        steps = (its_step.index, its_step.index + 1)
        return [said.message for said in self.store.history(its_step.job.id, steps, position)]

    def view(self, number):
        record = self.store.allocation(number)
        return allocation_view(self.store, self.job(record.job), record)

    def why(self, task):
        return why_queued(self.core.state, *self._task(task), self.now)

    def running(self, machine=None):
        return [
            held.tasks[held.at]
            for held in self.held.values()
            if not held.lead and machine in (None, held.machine)
        ]

    def lead(self):
        return [held.tasks[0] for held in self.held.values() if held.lead]

    def holder(self, task):
        return next(h for h in self.held.values() if not h.lead and h.tasks[h.at] == task)

    def allocation(self, task):
        return self.core.state.allocations[self.holder(task).id].record

    # The runners.

    def finish(self, task, outcome=Outcome.SUCCEEDED, after_s=1.0, **details):
        self.finish_allocation(self.holder(task).id, outcome, after_s, **details)

    def finish_allocation(self, number, outcome, after_s=1.0, **details):
        """End its running member."""
        self.now += after_s
        if outcome is Outcome.EXIT:
            details.setdefault("exit_code", 1)
        self._end(self.held[number], outcome, **details)
        self.apply()

    def fail(self, task, **details):
        self.finish(task, Outcome.EXIT, **details)

    def finish_all(self, outcome=lambda task: Outcome.SUCCEEDED):
        while running := self.running():
            self.finish(running[0], outcome(running[0]))

    def kill_runner(self, machine="local", rebooted=False):
        self.held = {number: h for number, h in self.held.items() if h.machine != machine}
        self.apply(events.RunnerGone(machine, rebooted))
        self.apply(events.MachineUp(machine, DETECTED))

    # The queuing systems.

    def start_sent(self, number=None):
        held = self.sent.pop(number or next(iter(self.sent)))
        self.held[held.id] = held
        self._outbox.append(events.Arrived(held.id, "n1"))
        self._go_on(held)
        self.apply()

    def drop(self, number, cause, message="the engine's words"):
        assert self.sent.pop(number, None) or self.held.pop(number)
        self.apply(events.Dropped(number, cause, message))

    def start_pilot(self, cpus=None):
        name = self.asked.pop(0)
        pilot = self.config.providers[name.partition("/")[0]].pilot
        detected = Detected(cpus=cpus or pilot.cpus, mem_mib=8192)
        self.apply(events.MachineUp(name, detected, ends=self.now + pilot.time_s - pilot.margin_s))
        return name

    def end_pilot(self, name, cause, message="the engine's words"):
        self._forget_pilot(name)
        self.apply(events.MachineGone(name, cause, message))

    def _forget_pilot(self, name):
        self.asked = [other for other in self.asked if other != name]
        self.held = {number: h for number, h in self.held.items() if h.machine != name}

    def _perform(self, effect):
        if isinstance(effect, Prepare | Review):
            self.questions.append(effect)
        elif isinstance(effect, Assign) and effect.allocation.finished is None:
            self._assign(effect.allocation)
        elif isinstance(effect, Recall):
            self._recall(effect.allocation)
        elif isinstance(effect, StartPilot):
            self.asked.append(effect.machine.name)
        elif isinstance(effect, StopPilot):
            self._forget_pilot(effect.machine.name)
            self._outbox.append(events.MachineGone(effect.machine.name))

    def _assign(self, record):
        job = self.core.state.jobs[record.job]
        tasks = [job.steps[member.step].task_id(member.position) for member in record.members]
        after = [member.after for member in record.members]
        held = Held(record.id, record.machine, record.shape, record.lead, tasks, after)
        if record.machine in self.core.state.fronts:
            self.sent[record.id] = held
            self._outbox.append(events.Enqueued(record.id, f"job{record.id}"))
            return
        self.held[record.id] = held
        if held.lead:
            self._return_stranded_lead()
        else:
            self._go_on(held)

    def _recall(self, record):
        held = self.held.get(record.id)
        if held is None or held.lead:
            self.held.pop(record.id, None)
            self.sent.pop(record.id, None)
            self._outbox.append(events.Released(record.id, self.now))
            return
        held.recalled = True
        self._outbox.append(events.Recalled(record.id))
        if record.members[held.at].cancelled or record.eviction:
            self._end(held, Outcome.CANCELLED, signal=15)

    def _end(self, held, outcome, **details):
        self._outbox.append(events.Ended(held.id, held.at, self.now, outcome, **details))
        if outcome is Outcome.SUCCEEDED:
            held.succeeded.add(held.at)
        self._go_on(held)

    def _go_on(self, held):
        for at in range(held.at + 1, 0 if held.recalled else len(held.tasks)):
            if held.succeeded.issuperset(held.after[at]):
                held.at = at
                self.starts.append(held.tasks[at])
                self._outbox.append(events.Started(held.id, at, self.now))
                return
        del self.held[held.id]
        heir = next((h for h in self.held.values() if h.lead and h.shape == held.shape), None)
        self._outbox.append(events.Released(held.id, self.now, heir and heir.id))
        if heir:
            heir.lead = False
            self._go_on(heir)

    def _return_stranded_lead(self):
        shapes = {held.shape for held in self.held.values() if not held.lead}
        for held in [h for h in self.held.values() if h.shape not in shapes]:
            del self.held[held.id]
            self._outbox.append(events.Released(held.id, self.now))
