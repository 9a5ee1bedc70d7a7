"""Nomad's own allocations as rota shows them, from real replies and their edge cases."""

import json

import pytest

from rota.engines.interface import Phase
from rota.engines.nomad.allocations import detail
from rota.engines.nomad.status import obstacles, placed
from rota.model.description import Cause
from tests.support import needs


def sample(name):
    return json.loads(needs.shared(f"engines/samples/nomad/{name}.json").read_text())


@pytest.fixture
def whole():
    return sample("ports-allocation")


def test_a_whole_allocation_has_its_sums_ports_group_and_states(whole):
    seen = detail(whole)
    assert (seen.native_id, seen.job, seen.group, seen.node) == (whole["ID"], "ports", "g", "n1")
    assert (seen.cpu_mhz, seen.mem_mib, seen.disk_mib) == (200, 128, 300)
    assert seen.ports == {"http": 20758, "rpc": 20558}
    assert sorted(seen.group_tasks) == [state.name for state in seen.states] == ["main", "side"]
    main = seen.states[0]
    assert (main.state, main.cpu_mhz, main.mem_mib) == ("dead", 100, 64)
    assert seen.created < main.started < main.finished <= seen.modified
    assert {event.type for event in main.events if event.exit_code is not None} == {"Terminated"}


def test_states_are_sorted_with_capitals_first_and_a_null_one_keeps_its_name(whole):
    unfinished = {"State": "running", "FinishedAt": "0001-01-01T00:00:00Z"}
    states = detail(whole | {"TaskStates": {"b": unfinished, "a": None, "Z": {}}}).states
    assert [(s.name, s.state, s.finished, s.mem_mib) for s in states] == [
        ("Z", None, None, None),
        ("a", None, None, None),
        ("b", "running", None, None),
    ]
    assert detail(whole | {"TaskStates": None}).states == []


@pytest.mark.parametrize(
    ("changes", "field", "expected"),
    [
        ({"JobVersion": 0, "Job": {"Version": 3}}, "job_version", 0),
        ({"JobVersion": None, "Job": {"Version": 3}}, "job_version", 3),
        ({"Job": None}, "job_version", None),
        ({"Namespace": "own", "Job": {"Namespace": "jobs"}}, "namespace", "own"),
        ({"Namespace": "", "Job": {"Namespace": "jobs"}}, "namespace", "jobs"),
        ({"Namespace": "", "Job": None}, "namespace", "default"),
        ({"CreateTime": 1_500_000_000_250_000_000}, "created", 1_500_000_000.25),
        ({"RescheduleTracker": None}, "reschedule_events", []),
        ({"DesiredTransition": None}, "migrating", False),
        ({"DesiredTransition": {"Migrate": None}}, "migrating", False),
        ({"PreviousAllocation": ""}, "previous", None),
        ({"NextAllocation": ""}, "next", None),
        ({"FollowupEvalID": ""}, "follow_up", None),
        ({"PreemptedAllocations": None}, "preempted", []),
        ({"PreemptedByAllocation": ""}, "preempted_by", None),
        ({"AllocatedResources": None}, "mem_mib", None),
        ({"AllocatedResources": {"Tasks": None}}, "mem_mib", 0),
        (
            {"AllocatedResources": {"Tasks": {"a": {"Disk": {"DiskMB": 5}}, "b": None}}},
            "disk_mib",
            5,
        ),
        ({"AllocatedResources": {"Shared": {"Ports": None, "Networks": None}}}, "ports", {}),
        ({"TaskGroup": "other"}, "group_tasks", None),
    ],
)
def test_what_is_null_empty_or_missing(whole, changes, field, expected):
    assert getattr(detail(whole | changes), field) == expected


def test_a_reschedule_links_both_ways_in_lists_and_whole_allocations():
    second, first = map(detail, sample("rescheduled-allocations"))
    assert (first.next, second.previous) == (second.native_id, first.native_id)
    assert first.follow_up
    assert first.group_tasks is None
    (event,) = second.reschedule_events
    assert (event.previous, event.delay_s) == (first.native_id, 5)
    assert detail(sample("rescheduled-allocation")).previous == first.native_id


@pytest.mark.parametrize(
    ("name", "cause", "exit_code"),
    [
        ("ok", None, 0),
        ("rescheduled", None, 3),
        ("preempted", Cause.PREEMPTED, None),
        ("drained", Cause.NODE_FAILED, None),
    ],
)
def test_complete_is_not_success(name, cause, exit_code):
    seen = placed([sample(f"{name}-allocation")])
    assert (seen.phase, seen.cause, seen.exit_code) == (Phase.ENDED, cause, exit_code)
    assert (bool(seen.detail.preempted_by), seen.detail.migrating) == (
        name == "preempted",
        name == "drained",
    )


def test_a_rerun_does_not_hide_the_preemption_before_it():
    listed = [one for one in sample("preempted-allocations") if one["Name"] == "low.g[1]"]
    assert [one["ClientStatus"] for one in listed] == ["running", "complete"]
    assert placed(listed).cause is Cause.PREEMPTED


def test_a_blocked_evaluation_says_what_ran_out():
    metrics = sample("unplaceable-evaluations")[0]["FailedTGAllocs"]["g"]
    assert obstacles(metrics) == "of the nodes, 2 out of cpu"
