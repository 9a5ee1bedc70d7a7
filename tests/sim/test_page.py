"""The page, and the files for other programs."""

import csv
import io
import re
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from rota.formats.swf import read_swf
from rota.sim.exports import swf_lines, write_csv
from rota.sim.page import body, page
from rota.sim.page.charts import binned
from rota.sim.statistics import summarise

HOSTILE = '=1+1,"<script>alert(1)</script>'


@pytest.fixture
def schedule(lab):
    trace = lab.trace((0, 10, 1, 20, 1), (0, 10, 2, 20, 2), (5, 30, 1, 40, 1), cpus=2)
    lab.run(trace, "[providers.a]\ncpus = 2\nwatts = {idle = 1, busy = 2}\n", "fcfs")
    return lab.schedule


def test_the_page_draws_each_attempt_and_keeps_names_as_text(schedule):
    schedule.attempts[0].owner = schedule.attempts[0].step = HOSTILE
    schedule.submitted[HOSTILE] = 1
    runs = [(replace(summarise(schedule), title=HOSTILE), schedule)]
    tree = ElementTree.fromstring(body(runs))
    charts = {svg.get("aria-label"): svg for svg in tree.iter("svg")}
    assert list(charts) == ["Schedule", "Utilisation", "Queue length", "Waits", "Power"]
    bars = [rect for rect in charts["Schedule"].iter("rect") if len(rect)]
    assert [float(bar.get("x")) for bar in bars] == [96, 288, 480]
    assert bars[0][0].text == f"1/{HOSTILE}:0: waited 0s, ran 10s"
    assert not any("style" in element.attrib for element in tree.iter())
    assert not re.search(r"<script|src=|https?:|url\(", page(runs))


def test_the_page_stays_small_however_many_tasks_there_are(schedule):
    one = schedule.attempts[0]
    schedule.attempts = [
        replace(one, job=at, owner=f"u{at * 7919 % 11}", started=at / 50, finished=at / 50 + 2)
        for at in range(30_000)
    ]
    html = body([(summarise(schedule), schedule)])
    assert len(html) < 600_000
    assert len(re.findall(r"M\d+ \d+h\d+", html)) > 5000


def test_binning_keeps_the_area_of_spells_that_start_within_a_bin():
    assert binned([(5, 25, 2), (-10, 10, 1), (39, 99, 10)], 0, 40, 4) == [2, 2, 1, 1]


def test_no_name_becomes_a_formula_in_the_csv(schedule):
    schedule.attempts[1].owner = HOSTILE
    write_csv(file := io.StringIO(), schedule, {"policy": "fcfs"}, header=True)
    row = list(csv.DictReader(io.StringIO(file.getvalue())))[1]
    assert (row["user"], row["wait_s"], row["finished"]) == (f"'{HOSTILE}", "10", "20")


def test_an_exported_trace_gives_the_same_schedule_again(lab, schedule):
    text = "".join(swf_lines(schedule))
    assert read_swf(text, "out.swf").dropped == {}
    lab.run(lab.write("out.swf", text), policy="fcfs")
    assert lab.seen("started", "finished") == [(0, 10), (10, 20), (20, 50)]
