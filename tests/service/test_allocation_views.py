"""An allocation as clients see it."""

from rota.model.allocation_detail import AllocationDetail, PartState
from rota.model.job import Request
from rota.model.records import AllocationRecord, Member
from rota.model.states import Outcome
from rota.service.allocation_views import settled_detail


def test_an_engines_last_word_does_not_outlast_the_allocation():
    parts = [PartState(name="setup", state="dead", finished=2), PartState(name="main")]
    polled = AllocationDetail(
        native_id="n", job="j", namespace="", group="g", state="running", states=parts
    )
    member = Member(step=0, position=0, attempt=1, started=1, outcome=Outcome.SUCCEEDED)
    record = AllocationRecord(
        id=1, job=1, machine="hpc", request=Request(), members=[member], shape=0, created=0
    )
    record.detail = polled
    assert settled_detail(record) is polled
    record.finished = 9
    settled = settled_detail(record)
    assert settled.state == "complete"
    assert [(part.state, part.finished) for part in settled.states] == [("dead", 2), ("dead", 9)]
