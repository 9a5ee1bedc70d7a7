import pytest

from rota.engines.interface import Phase, RefusedError
from rota.model.description import Cause
from tests.engines.driving import caused, ended
from tests.support.clusters import only

pytestmark = pytest.mark.parametrize("cluster", only("htcondor"), indirect=True)


def test_requires_rank_and_attributes_reach_the_pool(engine):
    note = 'a "b" \\c $(Process)'
    elements = engine.submit(
        ["sh", "-c", 'cat "$_CONDOR_JOB_AD" "$_CONDOR_MACHINE_AD"'],
        options={"MY.Note": note, "MY.Size": "3", "queue": "normal", "log": "0"},
        requires='regexp("^slot\\\\d", Name) // any slot\n && Note != "$(x)"',
        rank="SlotID",
        resources=(("matlab", 1),),
        disk_mib=2,
    )
    unmatched = engine.submit(requires='OpSys == "PLAN9"')
    no_gpus = engine.submit(gpus=1, gpu_type="a100", gpu_mem_mib=1000)
    passing = engine.submit(requires="LoadAvg < -1")

    engine.until(elements, ended)
    ads = engine.stdout(elements[0]).splitlines()
    for line in 'Note = "a \\"b\\" \\c $(Process)"', "Size = 3", "Rank = SlotID", "matlab = 1":
        assert line in ads
    assert "RequestDisk = 2048" in ads
    seen = engine.call("explain", [*unmatched, *no_gpus, *passing])
    assert 'OpSys == "PLAN9"' in seen[unmatched[0]].reason
    assert "GPUs >= RequestGPUs" in seen[no_gpus[0]].reason
    assert [seen[one[0]].cause for one in (unmatched, no_gpus, passing)] == [
        Cause.REFUSED,
        Cause.REFUSED,
        None,
    ]
    described = engine.call("describe")
    assert (described.matches_ads, described.units["matlab"].total) == (True, 2)

    engine.folder += "/missing"
    with pytest.raises(RefusedError, match="No such directory"):
        engine.submit()


def test_a_timeout_an_eviction_and_a_hold_are_named_and_nothing_is_rerun(cluster, engine):
    late = engine.submit(time_s=1)
    (evicted, held), seen = engine.started(count=2)
    cluster.run("condor_vacate_job", seen[0].native_id)
    cluster.run("condor_hold", "-reason", "for using memory", seen[1].native_id)
    found = engine.until([evicted, held, *late], caused, "observe")
    assert [one.cause for one in found] == [Cause.PREEMPTED, Cause.HELD, Cause.TIMEOUT]
    assert "for using memory" in found[1].reason

    # By the time that a later job has run, the evicted one has had its chance.
    engine.until(engine.submit(["true"]), ended)
    assert engine.call("observe", [evicted])[evicted].phase is Phase.PENDING
    assert cluster.run("condor_q", seen[0].native_id, "-af", "NumJobStarts") == "1\n"
