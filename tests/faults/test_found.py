"""What the simulation has found in the core, each as the shortest story that shows it."""

from rota.model.config import PilotConfig, ProviderConfig
from rota.model.description import Cause
from rota.model.job import BatchSpec, Retries
from rota.model.states import Outcome
from tests.support.simulation import Simulation, step


def test_a_batch_that_loses_its_node_says_so_of_members_that_were_not_heard_to_start(tmp_path):
    sim = Simulation(tmp_path / "db", cluster=ProviderConfig(engine="slurm"))
    sim.sweep(2, job={"batches": [BatchSpec(members=[(0, 0, 2)])]})
    sim.start_sent()
    sim.drop(1, Cause.NODE_FAILED, "its node failed")
    assert sim.story("1/work:1") == []
    assert "its node failed" in sim.history("1/work:1")[-1]


def test_a_held_task_gets_no_spare_copy(tmp_path):
    sim = Simulation(tmp_path / "db")
    job = sim.submit(step(replicas=2))
    sim.hold(job)
    sim.advance(60)
    assert len(sim.running()) == 1
    sim.release(job)
    assert len(sim.running()) == 2


def test_a_timeout_on_a_pilot_asks_for_no_more_than_a_pilot_can_give(tmp_path):
    pilot = PilotConfig(time_s=3600)
    sim = Simulation(tmp_path / "db", hpc=ProviderConfig(engine="slurm", mode="pilot", pilot=pilot))
    sim.submit(step(time_s=2400, retries=Retries(attempts=1)))
    sim.start_pilot()
    sim.finish("1/work:0", Outcome.TIMEOUT, after_s=2400)
    assert sim.request("1/work:0").time_s == pilot.usable_s


def test_spare_copies_that_fail_at_once_are_not_replaced_for_ever(tmp_path):
    sim = Simulation(tmp_path / "db")
    sim.submit(step(replicas=2))
    sim.advance(60)
    while len(sim.held) > 1 and len(sim.starts) < 100:
        sim.finish_allocation(max(sim.held), Outcome.EXIT)
    assert len(sim.starts) == 6


def test_a_batch_that_nothing_could_run_takes_a_pilot_that_is_larger_than_promised(tmp_path):
    pilot = PilotConfig(cpus=2)
    sim = Simulation(tmp_path / "db", hpc=ProviderConfig(engine="slurm", mode="pilot", pilot=pilot))
    sim.submit(step(cpus=4), batches=[BatchSpec(members=[(0, 0, 1)])])
    sim.submit(step())
    sim.start_pilot(cpus=8)
    assert sorted(sim.running()) == ["1/work:0", "2/work:0"]
