"""The server's side of mailboxes."""

import asyncio
import json
import os
import time

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rota.core import events
from rota.engines.shell import UnreachableError
from rota.model.errors import UnavailableError
from rota.model.mailbox import MailboxRecord
from rota.model.states import Outcome
from rota.runner.errands import Read
from rota.runner.relay import folder
from rota.service.remote import rounds
from tests.relay.bed import Bed, chunk, here, in_a_loop, record, until, whole_run


@in_a_loop
async def test_a_killed_server_carries_on_from_what_it_committed(tmp_path):
    bed = Bed(tmp_path)
    async with bed.serving():
        relay = await bed.machine("a")
        job = await bed.submit()
        number = await relay.assigned()
        started, *rest = whole_run(number)
        await relay.tell(started, chunk(number, b"one "), chunk(number, b"two ", 4))
        relay.mailbox.send(b'{"type":"beat",')
        await bed.office.collect(["a"])

    relay.mailbox.send(b'"time":0,"left_s":null}\n')
    relay.say(chunk(number, b"three", 8), *rest, here(relay.orders("greeting")[0]["session"]))

    async with bed.serving():
        await bed.office.collect(["a"])
        assert [attempt.outcome for attempt in bed.attempts(job)] == [Outcome.SUCCEEDED]
        assert bed.logs() == {"1/0/0/0.1.out": b"one two three"}
        # What it said to the last server does not show that it is still there.
        assert relay.machine.problem
        await relay.come_up()
        assert relay.machine.problem is None
        assert len(relay.orders("assign")) == 1


@in_a_loop
async def test_notices_are_heard_again_after_a_failed_commit(tmp_path, monkeypatch):
    monkeypatch.setattr("rota.service.service._RECOVERY_PAUSE_S", 0)
    bed = Bed(tmp_path)
    async with bed.serving():
        relay = await bed.machine("a")
        job = await bed.submit()
        number, first = await relay.assigned(), relay.conversation

        def fail_once(_commit):
            del bed.store.commit
            raise UnavailableError("the disk is full.")

        bed.store.commit = fail_once
        relay.say(*whole_run(number))
        await until(lambda: bed.attempts(job))
        assert relay.conversation is not first
        assert [attempt.outcome for attempt in bed.attempts(job)] == [Outcome.SUCCEEDED]


@in_a_loop
async def test_a_runner_speaks_only_of_its_own_allocations_and_logs(tmp_path):
    bed = Bed(tmp_path, output_limit_mib=1)
    async with bed.serving():
        one, other = await bed.machine("a"), await bed.machine("b")
        job = await bed.submit(2)
        mine, theirs = await one.assigned(), await other.assigned()

        await one.tell(
            *whole_run(theirs),
            chunk(theirs, b"not mine"),
            chunk(mine, b"no such member", writer=1),
            chunk(mine, b"no such member", writer=-1),
            chunk(mine, b"no such companion", writer="../../elsewhere"),
            chunk(mine, b"no such stream", stream="out/../x"),
            chunk(mine, b"after a gap", 10),
            record("started", mine, member=5),
            record("started", mine, time="now"),
        )
        assert (bed.attempts(job), bed.logs()) == ([], {})

        await one.tell(record("started", mine), chunk(mine, b"x" * 2**21))
        assert [attempt.allocation for attempt in bed.attempts(job)] == [mine]
        assert [len(log) // 1024 for log in bed.logs().values()] == [1024]


_VALUES = st.recursive(
    st.none() | st.booleans() | st.text(max_size=3) | st.integers() | st.floats()
    | st.sampled_from([0, 1, 2, -1, 2**70, "setup", *Outcome]),
    lambda part: st.lists(part, max_size=2) | st.dictionaries(st.text(max_size=3), part),
    max_leaves=3,
)  # fmt: skip
_NOTICES = [
    *whole_run(1, exit_code=0, signal=0, max_mem_mib=1, cpu_s=1, message="", heir=2),
    record("recalled", 1),
    record("bound", 1, host="n1", ports={"web": 80}),
    record("companion", 1, name="setup", log="x", outcome="exit", restart_in_s=1),
    chunk(1, b"text"),
    here("now", left_s=60),
    {"type": "beat", "time": 0, "left_s": 1},
]


@st.composite
def _garbled(draw):
    notice = json.loads(json.dumps(draw(st.sampled_from(_NOTICES))))
    part = notice["facts"] if "facts" in notice and draw(st.booleans()) else notice
    for key in draw(st.lists(st.sampled_from(sorted(part)), max_size=2)):
        part[key] = draw(_VALUES)
    return json.dumps(notice).encode()


@settings(max_examples=30, derandomize=True, deadline=None, phases=[Phase.generate])
@given(lines=st.lists(_garbled() | st.binary(max_size=9), min_size=8, max_size=25))
def test_malformed_notices_do_no_harm(tmp_path_factory, lines):
    async def story():
        bed = Bed(tmp_path_factory.mktemp("bed"))
        async with bed.serving():
            relay = await bed.machine("a", cpus=2)
            await bed.submit(3)
            core, session = bed.service.core, relay.conversation.orders.session
            for line in lines:
                relay.conversation.receive(line.replace(b'"now"', f'"{session}"'.encode()) + b"\n")
                await bed.service.request([])
            assert bed.service.core is core
            relay.conversation.receive(json.dumps(here(session, cpus=9)).encode() + b"\n")
            await bed.service.request([])
            assert relay.machine.room.capacity["cpus"] == 9
            assert bed.store.snapshot().counters.job == 1  # What was stored can be read.

    asyncio.run(story())


@in_a_loop
async def test_all_mailboxes_share_a_call_and_lost_answers_repeat_no_order(tmp_path):
    bed = Bed(tmp_path)
    async with bed.serving():
        relays = [await bed.machine(name) for name in "abcde"]
        await until(lambda: sum(isinstance(e, Read) for e in bed.shell.calls[-1]) == 5)

        bed.shell.answers = False
        await bed.submit(5)
        calls = len(bed.shell.calls)
        await until(lambda: len(bed.shell.calls) > calls + 2)
        silence = relays[0].conversation.silent_s
        await until(lambda: len(bed.shell.calls) > calls + 5)
        assert relays[0].conversation.silent_s == silence
        with pytest.raises(UnreachableError):
            await bed.office.collect(["a"])

        bed.shell.answers = True
        await until(lambda: not any(relay.conversation.orders.lines for relay in relays))
        assert [len(relay.orders("assign")) for relay in relays] == [1] * 5


@in_a_loop
async def test_a_mailbox_stays_small_however_long_it_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "ORDERS_SEGMENT", 500)
    bed = Bed(tmp_path)
    async with bed.serving():
        relay = await bed.machine("a")
        for turn in range(1, 5):
            await bed.submit()
            number = await relay.assigned(turn)
            await relay.tell(chunk(number, os.urandom(2**19)), *whole_run(number))
        await bed.office.collect(["a"])

        assert relay.conversation.committed > 2 * folder.NOTICES_SEGMENT
        names = os.listdir(relay.path)
        assert [name for name in names if name.startswith("notices")] == ["notices.2"]
        assert len(segments := folder.orders_segments(names)) == 1 and segments[0] > 0


@in_a_loop
async def test_zeros_from_nfs_are_read_again_once_they_have_been_filled_in(tmp_path):
    bed = Bed(tmp_path)
    async with bed.serving():
        relay = await bed.open("a")
        line = json.dumps(here(relay.conversation.orders.session)).encode() + b"\n"
        (relay.path / "notices.0").write_bytes(line[:9] + bytes(9) + line[18:])
        await bed.office.collect(["a"])
        assert relay.machine is None
        relay.mailbox.send(line)
        await until(lambda: relay.machine)


@in_a_loop
async def test_a_silent_machine_gets_no_work_until_it_is_heard(tmp_path):
    bed = Bed(tmp_path, lost_after_s=1)
    async with bed.serving():
        relay = await bed.machine("a")
        await until(lambda: relay.machine.problem == "it is silent")
        await bed.submit()
        assert len(relay.orders("ping")) > 1 and not bed.service.state.allocations
        relay.say({"type": "beat", "time": 0, "left_s": None})
        await relay.assigned()


@in_a_loop
async def test_clocks_that_differ_give_times_that_can_have_been(tmp_path):
    bed = Bed(tmp_path)
    async with bed.serving():
        relay = await bed.open("a")
        before = time.time()
        await relay.come_up(left_s=900)
        assert before + 900 <= relay.machine.record.ends <= time.time() + 900
        await relay.tell({"type": "beat", "time": 0, "left_s": 600})  # The first was read late.
        assert before + 600 <= relay.machine.record.ends <= time.time() + 600

        for turn, skew_s in enumerate((3600, -3600), 1):
            job = await bed.submit()
            await relay.tell(*whole_run(await relay.assigned(turn), skew_s))
            (attempt,) = bed.attempts(job)
            assert before <= attempt.started <= attempt.finished <= time.time()


@in_a_loop
async def test_either_the_relay_or_the_fence_claims_a_mailbox(tmp_path):
    bed = Bed(tmp_path)
    async with bed.serving():
        early, late = await bed.open("a"), await bed.open("b")
        folder.claim(early.path)
        assert [await bed.office.fence(name) for name in "abb"] == [False, True, True]
        with pytest.raises(FileExistsError):
            folder.claim(late.path)


@in_a_loop
async def test_a_folder_that_could_not_be_removed_goes_after_a_restart(tmp_path):
    bed = Bed(tmp_path, lost_after_s=1)
    async with bed.serving():
        relay = await bed.machine("a")
        bed.shell.answers = False
        await bed.office.close(["a"], [events.MachineGone("lab/a")])
        assert relay.machine is None and bed.store.mailboxes("lab")
    bed.shell.answers = True
    async with bed.serving():
        assert not bed.office.conversations
        await until(lambda: not bed.store.mailboxes("lab"))
        assert not relay.path.exists()


class SlowStaging:
    def __init__(self):
        self.answers = asyncio.Queue()

    def applies(self, allocation):
        return allocation.job != 2

    async def send(self, mailbox, allocation, order):
        return await self.answers.get() or {**order, "marked": True}

    async def fetch(self, mailbox, allocation, ended):
        return {**ended, "outcome": await self.answers.get(), "message": ended["staged"]["note"]}


@in_a_loop
async def test_staging_comes_before_an_order_and_before_an_end(tmp_path):
    staging = SlowStaging()
    bed = Bed(tmp_path, staging)
    async with bed.serving():
        relay = await bed.machine("a", cpus=2)
        staged, _plain = await bed.submit(), await bed.submit()
        assert await relay.assigned() == 2
        staging.answers.put_nowait(None)
        assert await relay.assigned(2) == 1 and relay.orders("assign")[1]["marked"]

        relay.say(*whole_run(1, staged={"note": "kept", "ns": 2**62}))
        await until(lambda: relay.conversation.busy and bed.attempts(staged))
        assert bed.attempts(staged)[0].outcome is None
        staging.answers.put_nowait("missing_output")
        await bed.office.collect(["a"])
        assert (bed.attempts(staged)[0].outcome, bed.attempts(staged)[0].message) == (
            Outcome.MISSING_OUTPUT,
            "kept",
        )

        staging.answers.put_nowait("No such input.")
        failed = await bed.submit()
        (attempt,) = await until(lambda: bed.attempts(failed))
        assert (attempt.outcome, attempt.message) == (Outcome.LAUNCH_ERROR, "No such input.")

        cancelled = await bed.submit()
        everything = bed.service.state.jobs[cancelled].everything()
        await bed.service.request([events.Cancel(cancelled, everything)])
        staging.answers.put_nowait(None)
        await until(lambda: relay.orders("stop"))
        assert len(relay.orders("assign")) == 2


@in_a_loop
async def test_calls_may_be_lost_or_repeated(tmp_path):
    bed = Bed(tmp_path)
    async with bed.serving():
        mailbox = MailboxRecord(name="a", provider="lab", machine="lab/a")
        await bed.office.register([mailbox])
        counter = bed.office.counter("a")

        session, greeting = await counter.pick_up("of the last server", 999)
        assert await counter.pick_up("of the last server", 999) == (session, greeting)
        line = json.dumps(here(session)).encode() + b"\n"
        assert counter.hand_in(10, line[10:]).received == 0
        assert counter.hand_in(0, line[:20]).received == 20
        assert counter.hand_in(10, line[10:]).received == len(line)
        assert counter.hand_in(0, line).committed == 0

        waiting = asyncio.create_task(counter.pick_up(session, len(greeting)))
        await bed.submit()
        assert json.loads((await waiting)[1])["type"] == "assign"
        assert counter.hand_in(len(line), b"").committed == len(line) == mailbox.offset


@in_a_loop
async def test_what_a_caller_could_not_hand_in_is_collected_from_its_folder(tmp_path):
    bed = Bed(tmp_path)
    async with bed.serving():
        mailbox = MailboxRecord(
            name="a", provider="lab", machine="lab/a", folder=str(tmp_path), token="t"
        )
        (conversation,) = await bed.office.register([mailbox])
        bed.office.carry(conversation)
        first = json.dumps(here(conversation.orders.session)).encode() + b"\n"
        bed.office.counter("a").hand_in(0, first)

        last = b'{"type":"farewell","reason":"idle","message":""}\n'
        folder.FolderMailbox(str(tmp_path), 9).send(first[9:] + last)
        await bed.office.collect(["a"])
        assert bed.store.mailboxes("lab")[0].farewell.reason == "idle"
