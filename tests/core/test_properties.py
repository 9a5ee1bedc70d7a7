"""Random graphs, users and faults. The simulation checks every invariant after each cycle."""

import os
import random
import tempfile
from collections import Counter
from math import inf

import pytest

from rota.core import events
from rota.core.effects import Prepare
from rota.model.config import Gpu, PilotConfig, ProviderConfig
from rota.model.description import Cause
from rota.model.hooks import Answer, HookPoints
from rota.model.job import BatchSpec, Dependency, JobDependency, Retries, Table
from rota.model.records import telling_attempt
from rota.model.requests import Changes
from rota.model.space import Parameters
from rota.model.states import Outcome, When
from tests.support.simulation import Simulation, numbers, step

TABLES = [
    Table(names=["sample", "lane"], columns=[["a", "a", "b"], ["1", "2", "1"]]),
    numbers("seed", 3),
]
CLUSTERS = {
    "direct": ProviderConfig(engine="slurm", max_jobs=3, poll_s=1),
    "pilots": ProviderConfig(
        engine="slurm", mode="pilot", poll_s=1, pilot=PilotConfig(cpus=2, max=2, idle_s=2)
    ),
}
ENDINGS = [Outcome.SUCCEEDED] * 6 + [Outcome.EXIT, Outcome.OUT_OF_MEMORY, Outcome.TIMEOUT]


def random_job(chance, earlier_jobs):
    steps = []
    for at in range(chance.randint(1, 5)):
        after = [
            Dependency(
                step=other.name,
                when=chance.choice([When.SUCCESS] * 4 + [When.FAILURE, When.ALWAYS]),
                all=chance.random() < 0.2,
            )
            for other in steps
            if chance.random() < 0.5
        ]
        steps.append(
            step(
                f"s{at}",
                after=after,
                each=chance.sample(["sample", "lane", "seed"], chance.randint(0, 2)),
                cpus=chance.choice([1, 1, 2, 3]),
                mem_mib=chance.choice([None, 3000]),
                time_s=chance.choice([None, 10]),
                gpus=chance.choice([0, 0, 0.5, 1]),
                max_parallel=chance.choice([None, None, 2]),
                replicas=chance.choice([1, 1, 1, 3]),
                retries=Retries(attempts=chance.randint(0, 2), delay_s=chance.choice([0, 5])),
            )
        )
    # Steps that are next to each other in a topological order can share a batch with no cycle.
    first = chance.randrange(len(steps))
    members = [(at, 0, Parameters(TABLES).of(steps[at]).size) for at in range(first, len(steps))]
    job = {
        "tables": TABLES,
        "batches": [BatchSpec(members=members[: chance.randint(1, 3)])] * chance.randint(0, 1),
        "priority": chance.randint(0, 2),
        "max_fails": chance.choice([None, None, 2]),
        "after": [
            JobDependency(job=str(job), when=chance.choice(list(When)))
            for job in earlier_jobs
            if chance.random() < 0.15
        ],
    }
    return steps, job


def all_tasks(job):
    return [s.task_id(position) for s in job.steps for position in range(s.space.size)]


def meddle(sim, chance, jobs):
    job = chance.choice(jobs)
    target = chance.choice([job, *chance.choices(all_tasks(sim.job(job)), k=3)])
    provider = chance.choice(list(sim.config.providers))
    chance.choice(
        [
            lambda: sim.hold(target),
            lambda: sim.release(target),
            lambda: sim.cancel(target),
            lambda: sim.retry(target),
            lambda: sim.retry(job),
            lambda: sim.edit(target, cpus=chance.randint(1, 3), priority=chance.randint(0, 3)),
            lambda: sim.kill_runner(chance.choice(["one", "two"]), chance.random() < 0.3),
            lambda: sim.advance(3),
            lambda: sim.apply(events.DrainMachine(provider, sim.now + chance.choice([0, 2]))),
            lambda: sim.apply(events.ResumeMachine(provider)),
            sim.restart,
        ]
    )()


def be_an_engine(sim, chance):
    state, cause = sim.core.state, chance.choice(list(Cause))
    if chance.random() < 0.75:
        sim.start_pilot() if sim.asked and chance.random() < 0.7 else sim.sent and sim.start_sent()
    elif pilots := list(state.fronts["pilots"].pilots):
        sim.end_pilot(chance.choice(pilots), cause)
    elif jobs := list(state.fronts["direct"].holders.keys() & {*sim.sent, *sim.held}):
        number = chance.choice(jobs)
        sim.drop(number, cause if number in sim.sent else Cause.PREEMPTED)


HOOK_ANSWERS = [
    *[Answer()] * 4,
    Answer(error="it raised"),
    Answer(retry=True, changes=Changes(mem_mib=100)),
    Answer(retry=False),
]


def answer_a_hook(sim, chance, answers):
    question = sim.questions.pop(chance.randrange(len(sim.questions)))
    if isinstance(question, Prepare):
        members = question.allocation.members
        said = [chance.choice(answers), *[Answer()] * (len(members) - 1)]
        sim.apply(events.Prepared(question.allocation.id, said))
    else:
        a = question.attempt
        sim.apply(events.Reviewed(a.job, a.step, a.position, a.number, chance.choice(answers)))


def stored_parts(job):
    steps = [(s.phases, s.tasks, s.record, [lane.positions for lane in s.lanes]) for s in job.steps]
    return job.record, steps


def check_order(sim, job):
    """No attempt began before all that it had to see succeed had done so."""
    for its_step in job.steps:
        for link in (link for link in its_step.links if link.when is When.SUCCESS):
            for position in range(its_step.space.size):
                params = its_step.space.params(position)
                # After a reboot, even a member that had not had its turn counts as lost.
                attempts = sim.attempts(its_step.task_id(position))
                starts = [attempt.started for attempt in attempts if attempt.outcome != "lost"]
                for other in range(link.upstream.space.size if starts else 0):
                    theirs = link.upstream.space.params(other)
                    if all(params.get(name, value) == value for name, value in theirs.items()):
                        last = telling_attempt(sim.attempts(link.upstream.task_id(other)))
                        assert last.outcome == "succeeded"
                        assert last.finished <= starts[0]


def heal(sim, chance, jobs):
    for job in jobs:
        sim.release(job)
    sim.apply(*map(events.ResumeMachine, sim.config.providers))
    while sim.questions or sim.running() or sim.sent or sim.asked or sim.core.next_wake() < inf:
        while sim.sent or sim.asked:
            sim.start_sent() if sim.sent else sim.start_pilot()
        while sim.questions:
            answer_a_hook(sim, chance, [Answer()])
        sim.finish_all()
        sim.advance(100)


@pytest.mark.parametrize("seed", range(int(os.environ.get("ROTA_TEST_SEEDS", "30"))))
def test_whatever_happens_work_finishes_once_and_in_order(seed):
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        one, two = ProviderConfig(cpus=3, gpus=[Gpu("0")], max_time_s=50), ProviderConfig(cpus=2)
        hooks = HookPoints(before_attempt=seed % 5 == 0, after_attempt=seed % 3 == 0)
        clusters = CLUSTERS if seed % 2 else {}
        sim, jobs = Simulation(f"{folder}/rota.db", hooks, one=one, two=two, **clusters), []
        for _ in range(120):
            if not jobs or (len(jobs) < 5 and chance.random() < 0.1):
                steps, job = random_job(chance, jobs)
                jobs.append(sim.submit(*steps, **job))
            elif sim.questions and chance.random() < 0.6:
                answer_a_hook(sim, chance, HOOK_ANSWERS)
            elif clusters and chance.random() < 0.3:
                be_an_engine(sim, chance)
            elif sim.running() and chance.random() < 0.7:
                after_s = chance.choice([0.0001, 0.0001, 0.0001, 0.001, 1])
                sim.finish(chance.choice(sim.running()), chance.choice(ENDINGS), after_s)
            else:
                meddle(sim, chance, jobs)
            for number, live in sim.core.state.jobs.items():
                assert stored_parts(sim.stored_job(number)) == stored_parts(live)

        heal(sim, chance, jobs)
        assert not sim.core.state.jobs, "every task that fits somewhere starts in the end"
        for job in map(sim.job, jobs):
            check_order(sim, job)
            for task in all_tasks(job):
                story = sim.story(task)
                assert None not in story
                assert story.count("succeeded") <= 1
                assert "succeeded" not in story[:-1] or sim._task(task)[0].spec.replicas > 1
                assert ("succeeded" in story) == (sim.phase(task) == "succeeded")
                assert len(story) >= Counter(sim.starts)[task]
