"""What engines are asked for, and when a job counts as over."""

import pytest

from rota.engines.interface import Phase, Sighting
from rota.model.batch import merged
from rota.model.config import ProviderConfig
from rota.model.description import Cause, Description, NodeShape, QueueDescription
from rota.model.job import Request, StepSpec
from rota.model.mailbox import Farewell
from rota.service.clusters.shapes import Need, batch_shape
from rota.service.clusters.verdicts import Evidence, Patience, judge

SITE = Description(
    queues=[
        QueueDescription(name="short", default=True, max_time_s=600),
        QueueDescription(name="long", max_time_s=86400),
    ],
    nodes=[NodeShape(count=2, cpus=4, mem_mib=4096)],
)


def asked(*requests, site=SITE, own_time_s=None, **options):
    whole = merged(dict.fromkeys(requests, 1), own_time_s)
    needs = [Need(request, 10) for request in requests]
    request = batch_shape(ProviderConfig(), site, whole, needs, options, own_time_s).request
    return request.time_s, request.mem_mib


def test_the_runner_gets_room_but_never_so_much_that_a_request_stops_fitting():
    time_s, mem_mib = asked(Request(time_s=60, mem_mib=100))
    assert time_s > 60 + 10
    assert mem_mib > 100 + 32
    assert asked(Request(time_s=600, mem_mib=4096)) == (600, 4096)
    assert asked(Request(time_s=600), partition="long")[0] > 600
    assert asked(Request(time_s=700, mem_mib=5000)) == (700, 5000)
    assert asked(Request()) == (None, None)


def test_a_member_that_states_nothing_is_not_held_to_what_the_others_state():
    mixed = Request(time_s=5, mem_mib=10), Request()
    assert asked(*mixed) == (600, 1024)
    assert asked(*mixed, partition="long")[0] == 86400
    assert asked(*mixed, site=None)[0] is None
    assert 100 < asked(*mixed, own_time_s=100)[0] < 200
    assert asked(Request(mem_mib=3000), Request())[1] > 3000


def test_a_setup_and_a_cleanup_have_time_of_their_own():
    request = Request(time_s=1000)
    need = Need.of(StepSpec(name="s", argv=["true"], setup=["a"], cleanup=["b"]), request, 1)
    assert batch_shape(ProviderConfig(), None, request, [need], {}).request.time_s > 3000


def seen(phase, cause=None, exit_code=None):
    return Sighting(native_id="7", phase=phase, cause=cause, exit_code=exit_code)


SIGNALLED = Farewell("signal", "It got SIGTERM.")


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        (Evidence(seen(Phase.PENDING), 10**6), None),
        (Evidence(seen(Phase.RUNNING), 10**6, arrived=True, silent_s=10**6), None),
        (Evidence(seen(Phase.RUNNING), 10**6), Cause.FAILED_TO_START),
        (Evidence(None, 10**6, misses=2), None),
        (Evidence(None, 1, misses=9), None),
        (Evidence(None, 100, misses=3), Cause.VANISHED),
        (Evidence(None, 10**6, misses=9, arrived=True, silent_s=1), None),
        (Evidence(None, 10**6, misses=9, arrived=True, silent_s=300), Cause.VANISHED),
        (Evidence(None, 1, misses=3, arrived=True, farewell=SIGNALLED), Cause.VANISHED),
        # On NFS, an engine may know of an end before the mailbox shows anything at all.
        (Evidence(seen(Phase.ENDED, exit_code=0), 1), None),
        (Evidence(seen(Phase.ENDED, exit_code=0), 60), Cause.FAILED_TO_START),
        (Evidence(seen(Phase.ENDED, exit_code=3), 0, stderr="old"), Cause.FAILED_TO_START),
        (Evidence(seen(Phase.ENDED, Cause.OUT_OF_MEMORY), 1, arrived=True), None),
        (Evidence(seen(Phase.ENDED, Cause.OUT_OF_MEMORY), 60, arrived=True), Cause.OUT_OF_MEMORY),
        (Evidence(seen(Phase.ENDED, Cause.TIMEOUT), 0, 0, True, SIGNALLED), Cause.TIMEOUT),
        (Evidence(seen(Phase.PENDING, Cause.HELD), 0), Cause.HELD),
        (Evidence(seen(Phase.ENDED, Cause.FAILED_TO_START), 60, arrived=True), Cause.VANISHED),
    ],
)
def test_a_job_is_given_up_only_on_enough_evidence(evidence, cause):
    verdict = judge(evidence, Patience.of(poll_s=30, lost_after_s=300), "/dir")
    assert (verdict and verdict.cause) == cause
