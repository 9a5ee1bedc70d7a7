"""What must hold of anything that a parser accepts."""

import io
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import islice

import msgspec
from msgspec.structs import replace

from rota.cli.plan_explain import print_explanation
from rota.cli.plan_graph import draw
from rota.cli.plan_summary import print_summary
from rota.core import events
from rota.core.core import Core
from rota.core.effects import Assign
from rota.core.invariants import check_invariants
from rota.engines import interface
from rota.engines.registry import adapter
from rota.model.config import Config, ProviderConfig
from rota.model.errors import InputError
from rota.model.hooks import HookPoints
from rota.model.job import JobSpec
from rota.model.machine_records import Detected
from rota.model.workload import Arrival, Workload
from rota.planning.preview import Preview
from rota.service.messages import Orders
from rota.service.submissions import _validate as validate
from rota.sim import simulation, statistics
from rota.store.store import Store

_EMPTY = Store(":memory:")
_ONE_MACHINE = Config(providers={"local": ProviderConfig(cpus=4, mem_mib=2**16)})
_FEW = 300


def storable(value, kind=None):
    """It comes back from JSON, so it can be sent, and cannot keep a server from starting."""
    return msgspec.json.decode(msgspec.json.encode(value), type=kind or type(value))


def plans_and_queues(prepared):
    """`rota plan` checks a job as fully as a server does, so nothing may refuse it any more."""
    try:
        job = storable(prepared.job, JobSpec)
        if sum(validate(job)) <= _FEW:
            _show(prepared)
        queues(job)
        _render(job.steps[0])
    except InputError as error:
        raise AssertionError(f"planned, and then refused: {error}") from error


def _show(prepared):
    preview = Preview(prepared.job, prepared.parameters, prepared.chains)
    msgspec.json.encode([*islice(preview.tasks(), 5), *islice(preview.batches(), 5)])
    msgspec.json.encode(prepared.warnings)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        print_summary(prepared, preview, with_commands=True)
        print_explanation(prepared)
        list(draw(prepared, preview, "dot"))


def _render(step):
    submission = interface.Submission(
        tag="t", argv=["true"], folder="/d", request=step.request, options=step.options
    )
    for engine in ("slurm", "htcondor", "nomad"):
        with suppress(interface.RefusedError):
            adapter(engine).render(submission)


def queues(job):
    """The core takes it, and what it places can be put into a runner's orders."""
    core = Core(Config(), HookPoints(), _EMPTY.snapshot())
    core.apply(events.MachineUp("local", Detected(cpus=4, mem_mib=2**16, disk_mib=2**20)), 0)
    job = replace(job, after=[])
    core.apply(events.Submit(spec=job, owner="ana", token="t", ended_jobs={}), 0)
    core.schedule(0)
    _, effects = core.take_changes()
    check_invariants(core.state)
    placed = [effect for effect in effects if isinstance(effect, Assign)]
    msgspec.json.encode(Orders().of(core.state, placed))


def runs(job):
    steps = [replace(step, restart="never") for step in job.steps]
    arrival = Arrival(1, 0, "ana", replace(job, steps=steps, after=[]), [1.0] * len(steps))
    simulates(Workload(name="", arrivals=[arrival]), _ONE_MACHINE)


def simulates(workload, config):
    if workload.tasks <= _FEW:
        storable(statistics.summarise(simulation.simulate(workload, config), None))
