"""SWF traces, WfFormat instances, and the keys of a platform."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota.client.scenarios import Choice, scenario
from rota.formats.recorded import read_recorded
from rota.formats.swf import read_swf
from rota.formats.wfformat import read_wfformat
from rota.model.errors import InputError
from tests.support import needs


def record(submitted=0, run_s=10, allocated=1, requested=1, estimate_s=20):
    return f"1 {submitted} 5 {run_s} {allocated} -1 -1 {requested} {estimate_s} -1 0 7" + " -1" * 6


def shapes(workload):
    requests = (job.spec.steps[0].request for job in workload.arrivals)
    pairs = zip(workload.arrivals, requests, strict=True)
    return [(job.time, *job.run_s, asked.cpus, asked.time_s) for job, asked in pairs]


def test_cleaning_drops_what_cannot_run_and_says_why():
    kept = [record(9, requested=-1, allocated=3), record(2, run_s=99, requested=2)]
    flawed = [
        *(record(allocated=5), record(requested=5), record(allocated=0, requested=-1)),
        *(record(run_s=0), record(estimate_s=-1), record(submitted=-1)),
    ]
    trace = read_swf("\n".join(["; MaxProcs: 4", *kept, *flawed]), "t.swf")
    assert shapes(trace) == [(2, 20, 2, 20), (9, 10, 3, 20)]
    assert trace.dropped == {
        "more processors than MaxProcs": 2,
        "no processors": 1,
        "no run time": 1,
        "no estimate": 1,
        "no submit time": 1,
    }
    assert trace.notes == ["Run times were cut to the estimate for 1 job."]


def test_a_trace_with_no_estimates_or_size_has_stand_ins():
    trace = read_swf(record(estimate_s=-1, requested=6), "t.swf")
    assert (shapes(trace), trace.cpus, len(trace.notes)) == ([(0, 10, 6, 10)], 6, 2)


def test_rotas_own_export_keeps_tasks_that_had_no_limit():
    trace = read_swf("\n".join(["; Conversion: rota", record(), record(estimate_s=-1)]), "t.swf")
    assert shapes(trace) == [(0, 10, 1, 20), (0, 10, 1, None)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2 3", "t.swf:2: this line has 3 fields"),
        (record(run_s="ten"), 't.swf:2: "ten" in field 4'),
        (record(submitted="nan"), 't.swf:2: "nan" in field 2'),
        (record(estimate_s=2**31), 't.swf:2: "2147483648" in field 9'),
        (record(run_s=0), "no job of this trace can be used: 1 with no run time"),
        ("", "this trace has no jobs"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(line, cause):
    with pytest.raises(InputError, match=cause):
        read_swf(f"; MaxProcs: 4\n{line}\n", "t.swf")


@settings(derandomize=True, max_examples=150, database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from(["1", "-1", "0", "7.5", "1e400", "inf", "x"]), min_size=18, max_size=18
    )
)
def test_any_record_is_sound_or_refused(fields):
    try:
        ((time, run_s, cpus, limit_s),) = shapes(read_swf(" ".join(fields), "t.swf"))
    except InputError:
        return
    assert time >= 0 and 0 < run_s <= limit_s and cpus >= 1


def test_gzip_is_told_by_content_and_damage_is_an_error(tmp_path):
    packed = gzip.compress(b"\xef\xbb\xbf; MaxProcs: 4\r\n" + record().encode())
    (path := tmp_path / "trace").write_bytes(packed)
    assert scenario(Choice(str(path)))[1].providers["local"].cpus == 4
    path.write_bytes(packed[:-9])
    with pytest.raises(InputError, match="cut short"):
        read_recorded(str(path))


@pytest.mark.parametrize("name", ["KTH-SP2", "NASA-iPSC-1993-3.1-cln"])
def test_archive_traces_keep_as_many_jobs_as_the_reference(name):
    known = json.loads(needs.shared("data/swf/reference.json").read_text())["traces"][name]
    trace = read_swf(read_recorded(str(needs.shared(f"data/swf/{known['file']}"))), name)
    assert (len(trace.arrivals), trace.cpus) == (known["jobs_after_cleaning"], known["processors"])
    assert sum(trace.dropped.values()) == known["records"] - known["jobs_after_cleaning"]


def instance(*tasks, timed=None):
    runs = [{"id": task["id"], "runtimeInSeconds": 2} for task in tasks[:timed]]
    return json.dumps(
        {"workflow": {"specification": {"tasks": tasks}, "execution": {"tasks": runs}}}
    )


def test_an_edge_counts_from_either_end_whatever_the_ids_hold(lab):
    tasks = ({"id": "a b", "children": ["a/b"]}, {"id": "a/b"}, {"id": "c", "parents": ["a/b"]})
    assert lab.run(lab.write("flow.json", instance(*tasks)), cpus=3).makespan_s == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (instance({"id": "a", "parents": ["z"]}), "no task has that id"),
        (instance({"id": "a"}, {"id": "a"}), "two tasks have the id"),
        (instance({"id": "a"}, {"id": "b"}, timed=1), 'no run time for 1 task, such as "b"'),
        (instance({"id": "a", "parents": ["a"]}), "wait for each other"),
        (instance({"id": "a"}).replace(": 2", ": -2"), "not valid WfFormat"),
        ('{"workflow": {"tasks": []}}', "1.5 and later"),
    ],
)
def test_a_bad_workflow_is_refused(text, cause):
    with pytest.raises(InputError, match=rf"(?s)^w\.json: .*{cause}"):
        read_wfformat(text, "w.json")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("speed = 0", "toml:2: 0 is too slow"),
        ("watts = {bussy = 3}", 'Did you mean "busy"'),
        ("failures = {repair = 5}", "how often"),
        ("load = 1", "fill the queue"),
        ("nodes = 100000", "too large"),
        ('engine = "slurm"', "how large x is"),
        ('cpus = 2\npolicy = "eazy"', 'Did you mean "easy"'),
    ],
)
def test_a_bad_platform_is_refused(lab, line, cause):
    with pytest.raises(InputError, match=cause):
        lab.run(lab.trace((0, 1, 1)), f"[providers.x]\n{line}\n")


def test_a_servers_own_config_runs_without_what_has_no_size(lab):
    peer = '[peers.bio]\nurl = "https://bio.example.org:7447"\ntoken_file = "bio.token"\n'
    trace = lab.trace((0, 1, 1))
    for config, cpus in (
        (peer, 8),
        (f'[providers.local]\ncpus = 3\n[providers.hpc]\nengine = "slurm"\n{peer}', 3),
    ):
        machines = lab.run(trace, config).machines
        assert {name: one.cpus for name, one in machines.items()} == {"local": cpus}
