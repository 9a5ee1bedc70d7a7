"""Questions as a server asks them, with everything that a test does not care about filled in."""

from rota.model.hooks import (
    AfterQuestion,
    BeforeQuestion,
    EndQuestion,
    MachineFacts,
    SubmitQuestion,
    TaskFacts,
)
from rota.model.job import JobSpec, Request, StepSpec
from rota.model.records import AttemptRecord
from rota.model.states import JobState, Outcome, TaskState
from rota.model.views import JobView

UUID = "6f1c2a52-0d0e-5b7c-9a57-3f6f0e1d2c3b"
MACHINE = MachineFacts(
    name="local",
    provider="local",
    slot=2,
    gpus=["0"],
    ad='Machine = "node7"\nMemory = 4 * 1024\nRequirements = TARGET.RequestCpus < 4\n',
)


def submit(tasks=3, owner="ana", **step):
    return SubmitQuestion(
        owner=owner,
        job=JobSpec(name="sweep", dir="/data", steps=[], priority=5, submit_host="desk"),
        step=StepSpec(**{"name": "train", "argv": ["train"]} | step),
        tasks=tasks,
    )


def task(**facts):
    usual = {
        "id": "12/train:3",
        "uuid": UUID,
        "job": 12,
        "job_name": "sweep",
        "owner": "ana",
        "submit_host": "desk",
        "step": "train",
        "index": 3,
        "attempt": 1,
        "failures": 0,
        "params": {"lr": "0.1"},
        "request": Request(),
        "priority": 0,
        "argv": ["train", "--lr", "0.1"],
        "dir": "/data",
        "env": {},
        "stdin": None,
        "stdout": None,
        "stderr": None,
        "ad": 'Project = "vision"\n',
        "attributes": {},
    }
    return TaskFacts(**usual | facts)


def before(**facts):
    return BeforeQuestion(task=task(**facts), machine=MACHINE)


def after(outcome="exit", exit_code=1, signal=None, **facts):
    subject = task(**facts)
    attempt = AttemptRecord(
        job=12,
        step=0,
        position=3,
        number=subject.attempt,
        allocation=57,
        machine="local",
        started=100,
        finished=160,
        outcome=Outcome(outcome),
        exit_code=exit_code,
        signal=signal,
        max_mem_mib=300,
    )
    return AfterQuestion(task=subject, machine=MACHINE, attempt=attempt)


def end(**view):
    usual = {
        "id": 12,
        "name": "sweep",
        "owner": "ana",
        "namespace": "default",
        "version": 0,
        "state": JobState.FAILED,
        "counts": {TaskState.SUCCEEDED: 2, TaskState.FAILED: 1},
        "tasks": 3,
        "priority": 0,
        "max_parallel": None,
        "dir": "/data",
        "submitted": 90,
        "started": 100,
        "finished": 3700,
    }
    return EndQuestion(job=JobView(**usual | view))
