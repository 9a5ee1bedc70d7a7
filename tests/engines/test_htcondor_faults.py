"""What a healthy pool will not show, from scripted commands."""

import json

import pytest

from rota.classad import parse_ad, parse_ads
from rota.engines.htcondor.pool import mismatch
from rota.engines.interface import BusyError, Element, Phase, RefusedError
from rota.engines.shell import UnreachableError
from rota.model.description import Cause
from tests.engines.driving import Driven

JOB = Element("t")
COMMIT = "ERROR: Failed to commit job submission into the queue."


@pytest.fixture
def condor(scripted):
    return Driven("htcondor", "/shared")


def listing(*ads):
    return json.dumps(
        [{"RotaTag": "t", "ClusterId": 4, "ProcId": n} | ad for n, ad in enumerate(ads)]
    )


@pytest.mark.parametrize(
    ("stderr", "status", "error"),
    [
        ("", 0, UnreachableError),
        ("ERROR: Failed to connect to local queue manager", 1, UnreachableError),
        (COMMIT, 1, UnreachableError),
        ("ERROR: Number of submitted jobs would exceed MAX_JOBS_PER_OWNER", 1, BusyError),
        (f"{COMMIT}\nERROR: Jobs must name a project.", 1, RefusedError),
    ],
)
def test_a_failed_submission_is_unknown_back_pressure_or_refused(
    condor, scripted, stderr, status, error
):
    scripted.says("condor_submit", "Version 9.0 - 10.2 is retired\n", stderr, status)
    with pytest.raises(error) as raised:
        condor.submit()
    assert stderr in raised.value.cause


def test_one_query_names_every_hold_and_a_memory_hold_is_out_of_memory(condor, scripted):
    holds = [
        (34, "Job has gone over cgroup memory limit of 128 megabytes.", Cause.OUT_OF_MEMORY),
        (26, "Memory usage exceeded request_memory", Cause.OUT_OF_MEMORY),
        (26, "Job exceeded its wall time", Cause.TIMEOUT),
        (26, "MemoryUsage > 9 || time() - JobStartDate > 9 evaluated to TRUE", Cause.HELD),
        (47, "The job exceeded allowed execute duration", Cause.TIMEOUT),
        (6, "Failed to execute '/bin/sh'", Cause.FAILED_TO_START),
    ]
    ads = [{"JobStatus": 5, "HoldReasonCode": code, "HoldReason": why} for code, why, _ in holds]
    scripted.says("condor_q", listing(*ads, {"JobStatus": 99}))
    seen = condor.call("observe", [Element("t", n) for n in range(1000)])
    assert [(seen["t", n].reason, seen["t", n].cause) for n in range(6)] == [h[1:] for h in holds]
    assert (seen["t", 6].phase, len(seen)) == (Phase.RUNNING, 7)
    assert (len(scripted.calls("condor_q")), scripted.calls("condor_history")) == (1, [])


def test_an_empty_queue_is_told_apart_from_a_schedd_that_is_down(condor, scripted):
    scripted.says("condor_q")
    assert condor.call("explain", [JOB]) == {}
    scripted.says("condor_rm", stderr="Couldn't find/remove all jobs matching constraint", status=1)
    condor.call("cancel", [JOB])

    down = "CEDAR:6001:Failed to connect"
    scripted.says("condor_rm", stderr=f"{down}\nCouldn't find/remove all jobs", status=1)
    with pytest.raises(UnreachableError, match=down):
        condor.call("cancel", [JOB])
    for stdout, status in ("", 1), ('[\n{"RotaTag": "t",', 0):
        scripted.says("condor_q", stdout, status=status)
        with pytest.raises(UnreachableError):
            condor.call("observe", [JOB])


def test_a_job_that_may_flock_is_not_judged_by_this_pool(condor, scripted):
    scripted.says("condor_q", listing({"JobStatus": 1}))
    scripted.says("condor_config_val", "other.example\n")
    assert condor.call("explain", [JOB])[JOB].cause is None
    assert scripted.calls("condor_status") == []


@pytest.mark.parametrize(
    ("requirements", "blamed"),
    [
        ("TARGET.Cpus >= 8", None),
        ("TARGET.Cpus >= 9", "TARGET.Cpus >= 9 (the nearest has Cpus = 8)"),
        ('TARGET.Cpus >= 8 && Arch == "ARM"', 'and Arch == "ARM"'),
        ("Derived", None),
        ("siteFunction(Cpus)", None),
        ("time() < 0", None),
    ],
)
def test_a_job_can_never_run_only_if_no_empty_slot_could_take_it(requirements, blamed):
    slots = parse_ads(
        'Cpus = 0\nTotalSlotCpus = 8\nArch = "X86"\nDerived = Unseen > 1\n\nCpus = 2\nArch = "ARM"'
    )
    job = parse_ad(f"Requirements = {requirements}")
    found = mismatch(job, slots, now=1)
    assert blamed in found if blamed else found is None
    assert mismatch(job, [], now=1) is None
