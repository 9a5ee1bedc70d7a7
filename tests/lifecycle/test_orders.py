"""What a runner is told of the core's allocations."""

from msgspec.structs import replace

from rota.core.effects import Assign, Recall
from rota.model.config import ProviderConfig
from rota.service.messages import Orders
from tests.support.simulation import Simulation, step


def placed(tmp_path, provider, **settings):
    sim = Simulation(tmp_path / "db", site=provider)
    captured = {"NAMED": "1", "SECRET": "2"}
    sim.submit(step(environment=0, exported=["NAMED"], **settings), environments=[captured])
    [allocation] = sim.core.state.allocations.values()
    return sim.core.state, allocation.record


def test_only_named_variables_travel_over_ssh(tmp_path):
    state, record = placed(tmp_path, ProviderConfig(engine="slurm", ssh="login"))
    environment, assign = Orders().of(state, [Assign(replace(record, machine="site/p1"))])
    assert environment["variables"] == {"NAMED": "1"}
    assert assign["members"][0]["environment"] == environment["id"]


def test_under_root_a_launch_names_its_owner_even_if_the_server_is_not_shared(tmp_path):
    state, record = placed(tmp_path, ProviderConfig(cpus=1))
    for root, named in (("root", "ana"), ("ana", None), (None, None)):
        environment, assign = Orders(root).of(state, [Assign(record)])
        assert assign["members"][0].get("account") == named
        assert "SECRET" in environment["variables"]


def test_an_eviction_stops_as_preempted_and_still_hurries_a_task_that_is_cancelled(tmp_path):
    state, record = placed(tmp_path, ProviderConfig(cpus=1))

    def orders():
        given = Orders().of(state, [Recall(record)])
        return [(one["type"], one.get("outcome"), one.get("message")) for one in given]

    assert orders() == [("recall", None, None)]
    record.eviction = "Ben needs it."
    assert orders() == [("stop", "preempted", "Ben needs it.")]
    record.members[0].cancelled = True
    assert orders() == [("stop", None, None), ("stop", "preempted", "Ben needs it.")]
