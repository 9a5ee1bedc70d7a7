"""People who submit random graphs, and then meddle with them and with the machines."""

import asyncio
from contextlib import suppress

from rota.model.access import Caller
from rota.model.errors import InputError
from rota.model.job import (
    BatchSpec,
    Dependency,
    JobDependency,
    JobSpec,
    Request,
    Retries,
    StepSpec,
    Table,
)
from rota.model.requests import Action, Changes, Selection, Submission, Verb
from rota.model.space import Parameters
from rota.model.states import When
from tests.faults.server import AwayError
from tests.faults.truth import Task

_TABLES = [
    Table(names=["sample", "lane"], columns=[["a", "a", "b"], ["1", "2", "1"]]),
    Table(names=["seed"], numbers=[(0, 1, 1)]),
]
_SWEEPS = [[], [], ["seed"], ["sample"], ["sample", "lane"], ["sample", "seed"]]
_OWNERS = ["root", "ana", "ben"]
_VERBS = [Verb.HOLD, Verb.RELEASE, Verb.RELEASE, Verb.CANCEL, Verb.RETRY, Verb.RETRY, Verb.EDIT]


def random_step(chance, at, providers):
    after = [
        Dependency(
            step=f"s{other}",
            when=chance.choice([When.SUCCESS] * 6 + [When.FAILURE, When.ALWAYS]),
            all=chance.random() < 0.2,
        )
        for other in range(at)
        if chance.random() < 0.5
    ]
    request = Request(
        cpus=chance.choice([1, 1, 1, 2]),
        mem_mib=chance.choice([None, None, 3000]),
        time_s=chance.choice([None, 20]),
        gpus=chance.choice([0, 0, 0.5, 1]) if providers == ("local",) else 0,
        providers=providers,
    )
    run_s = chance.choice([0.001, 0.001, 0.3, 2, 6, 12])
    return StepSpec(
        name=f"s{at}",
        argv=["sleep", str(run_s)],
        after=after,
        each=["sample", "lane", "seed"] if run_s < 0.01 else chance.choice(_SWEEPS),
        request=request,
        max_parallel=chance.choice([None, None, None, 2]),
        replicas=chance.choice([1] * 7 + [2]),
        preemptible=chance.random() < 0.5,
        retries=Retries(attempts=chance.randint(0, 2), delay_s=chance.choice([0, 0, 2])),
    )


def random_job(chance, providers, earlier):
    where = tuple(chance.sample(providers, chance.choice([0, 1])))
    steps = [random_step(chance, at, where) for at in range(chance.choice([1, 1, 2, 2, 3]))]
    # Steps that are next to each other in a topological order can share a batch with no cycle.
    spans = [(at, 0, Parameters(_TABLES).of(step).size) for at, step in enumerate(steps)]
    members = spans[chance.randrange(len(steps)) :][: chance.randint(1, 3)]
    return JobSpec(
        name="job",
        dir="/work",
        steps=steps,
        tables=_TABLES,
        batches=[BatchSpec(members=members, time_s=25)] * chance.randint(0, 1),
        priority=chance.randint(0, 2),
        max_fails=chance.choice([None] * 4 + [2]),
        after=[
            JobDependency(job=str(job), when=chance.choice(list(When)))
            for job in earlier
            if chance.random() < 0.15
        ],
    )


class Users:
    def __init__(self, world, truth, server, providers):
        self.owners = {}
        self.cancelled = set()
        """Jobs of which some part may have been."""
        self._world, self._truth, self._server = world, truth, server
        self._providers = providers
        self._lifts = 0

    async def work(self, chance, until):
        """One job's story. Its chance is its own, so a change to the server leaves it as it is."""
        world = self._world
        await asyncio.sleep(chance.random() ** 2 * until / 2)
        owner, token = chance.choice(_OWNERS), world.token_hex(8)
        submission = Submission(job=random_job(chance, self._providers, self.owners), token=token)
        job = (await self._insist(lambda desk: desk.submissions.submit(owner, submission))).id
        world.tell(f"{owner} has submitted job {job}")
        self._truth.acknowledged[job], self.owners[job] = token, owner
        for _ in range(chance.choice([0, 1, 2, 4])):
            await asyncio.sleep(until / 4 * chance.random() ** 2)
            with suppress(AwayError):
                await (self._drain(chance) if chance.random() < 0.2 else self._meddle(chance, job))

    async def put_right(self, jobs):
        """Undo every hold and drain."""
        for job in jobs:
            await self._insist(self._action(job, Verb.RELEASE, str(job)), repeatable=False)
        for name in self._providers:
            with suppress(InputError):
                await self._insist(lambda desk, name=name: desk.drains.resume(name))

    async def _insist(self, request, repeatable=True):
        while True:
            with suppress(AwayError):
                return await self._server.call(request, "a client", repeatable)
            await asyncio.sleep(1)

    async def _drain(self, chance):
        name, within_s = chance.choice(self._providers), chance.choice([0, 1, 5])
        self._world.tell(f"drain {name}")
        with suppress(InputError):  # No machine has joined it.
            await self._server.call(lambda d: d.drains.start(name, within_s), "a client", False)
            await self._world.pause(1, 5)
            await self._insist(lambda desk: desk.drains.resume(name))

    async def _meddle(self, chance, job):
        spec = self._truth.specs[job]
        tasks = [
            Task(job, at, position)
            for at, step in enumerate(spec.steps)
            for position in range(Parameters(spec.tables).of(step).size)
        ]
        verb, one = chance.choice(_VERBS), chance.choice(tasks)
        target, tasks = chance.choice([(str(job), tasks), (str(one), [one])])
        changes = Changes(cpus=chance.randint(1, 2), priority=chance.randint(0, 3))
        request = self._action(job, verb, target, changes if verb is Verb.EDIT else Changes())
        lifts = self._lifts
        await self._server.call(request, "a client", repeatable=False)
        if verb in (Verb.HOLD, Verb.CANCEL) and lifts == self._lifts:
            self._truth.barred |= dict.fromkeys(tasks, "held" if verb is Verb.HOLD else "cancelled")

    def _action(self, job, verb, target, changes=Changes()):  # noqa: B008
        self._world.tell(f"{verb} {target}")
        if verb is Verb.CANCEL:
            self.cancelled.add(job)
        elif verb in (Verb.RELEASE, Verb.RETRY):  # A retry may revive other jobs, too.
            self._lifts += 1
            self._truth.barred.clear()
        action = Action(selection=Selection(ids=[target]), changes=changes)
        caller = Caller(name=self.owners[job], admin=True)
        return lambda desk: desk.actions.perform(caller, verb, action)
