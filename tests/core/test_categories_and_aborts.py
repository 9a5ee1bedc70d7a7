"""A limit that several steps share, and an exit code that ends the job."""

from rota.model.job import Dependency, Retries
from rota.model.states import Outcome, When
from tests.support.simulation import step


def test_steps_of_a_category_share_its_limit_across_a_restart(sim):
    sim.submit(step("a", category=("db", 1)), step("b", category=("db", 1)), step("c"))
    assert sorted(sim.running()) == ["1/a:0", "1/c:0"]
    sim.finish("1/c:0")
    sim.restart()
    assert sim.phase("1/b:0") == "queued"
    assert "category db may run 1 task" in str(sim.why("1/b:0"))
    sim.finish("1/a:0")
    assert sim.running() == ["1/b:0"]


def test_an_abort_beats_retries_cancels_the_rest_and_spares_the_cleanup(sim):
    last = step("last", after=[Dependency(step=name, when=When.ALWAYS) for name in "abc"])
    sim.submit(step("a", abort_on=7, retries=Retries(attempts=5)), step("b"), step("c"), last)
    sim.finish("1/a:0", Outcome.EXIT, exit_code=1)
    assert sorted(sim.running()) == ["1/a:0", "1/b:0"]
    sim.finish("1/a:0", Outcome.EXIT, exit_code=7)
    assert [sim.phase(f"1/{name}:0") for name in "abc"] == ["failed", "cancelled", "cancelled"]
    sim.finish("1/last:0")
    assert sim.state(1) == "failed"

    sim.retry(1)
    sim.finish_all()
    sim.finish_all()
    assert sim.state(1) == "succeeded"


def test_a_success_can_abort_too(sim):
    sim.submit(step("a", abort_on=0), step("b", after=["a"]))
    sim.finish("1/a:0")
    assert (sim.phase("1/a:0"), sim.phase("1/b:0")) == ("succeeded", "cancelled")
