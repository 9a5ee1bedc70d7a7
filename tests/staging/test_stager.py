"""The server's side and the node's, in one process, with a connection that can be made to break."""

import asyncio
import os
import subprocess

import pytest

from rota.core import events
from rota.engines.shell import OwnShell, UnreachableError
from rota.model.config import ProviderConfig
from rota.model.errors import InputError
from rota.model.home import Home
from rota.model.job import Checkpoint, JobSpec, StepSpec
from rota.model.mailbox import MailboxRecord
from rota.runner import cache
from rota.runner.errands import CHUNK, Read
from rota.runner.staging import Visit
from rota.service.launch import launch
from rota.service.staging.hatch import Hatch
from rota.service.staging.stager import Stager
from tests.support.simulation import Simulation

LARGE = os.urandom(5 * CHUNK)


class Line(OwnShell):
    """Counts the bytes of blobs each way, and loses the answer that passes `breaks_at`."""

    def __init__(self):
        self.moved, self.breaks_at, self.meanwhile = 0, None, None

    async def batch(self, errands, timeout_s=None):
        results = await super().batch(errands, timeout_s)
        self.moved += sum(len(errand.data) for errand in errands if isinstance(errand, cache.Put))
        self.moved += sum(len(r) for e, r in zip(errands, results, strict=True) if type(e) is Read)
        if self.meanwhile and self.moved:
            self.meanwhile, _ = None, self.meanwhile()
        if self.breaks_at and self.moved > self.breaks_at:
            self.breaks_at = None
            raise UnreachableError("cut")
        return results


class World:
    def __init__(self, top):
        self.folder, self.far, self.home = top / "job", top / "far", top / "home"
        self.folder.mkdir()
        self.config = ProviderConfig(cpus=8, stage="always", cache_mib=6)
        self.sim = Simulation(top / "db", hpc=self.config)
        self.line = Line()
        self.mailbox = MailboxRecord(
            name="m", provider="hpc", machine="hpc", folder=f"{self.far}/mail/m"
        )
        self._tidying = None

    async def restart(self):
        await self.stop()
        home = Home(str(self.home), "")
        self.stager = Stager(home, "hpc", lambda: self.sim.core.state, lambda _: self.line)
        self._tidying = asyncio.create_task(self.stager.run())
        await asyncio.sleep(0)

    async def stop(self):
        if self._tidying:
            self._tidying.cancel()
            await asyncio.wait([self._tidying])

    def submit(self, script, **settings):
        step = StepSpec(name="s", argv=["sh", "-c", script], **settings)
        spec = JobSpec(name="j", dir=str(self.folder), steps=[step])
        owner = self.folder.owner()
        self.sim.apply(events.Submit(spec=spec, owner=owner, token=os.urandom(4).hex()))
        return list(self.sim.core.state.allocations.values())[-1].record

    async def send(self, allocation):
        step = self.sim.core.state.jobs[allocation.job].steps[0]
        members = [launch(step, allocation.members[0], 1, self.config)]
        return await self.stager.send(self.mailbox, allocation, {"members": members})

    def run(self, order):
        visit = Visit(order["members"][0], "", lambda _: None)
        visit.arrive()
        status = subprocess.call(visit.launch["argv"], cwd=visit.launch["dir"])
        result = {"outcome": "exit" if status else "succeeded"}
        visit.leave(result)
        return {"type": "ended", "member": 0, **result}

    async def fetch(self, allocation, ended):
        return await self.stager.fetch(self.mailbox, allocation, ended)

    def end(self, allocation):
        self.sim.apply(events.Cancel(*self.sim._select(allocation.job)))
        self.sim.apply(events.Released(allocation.id, self.sim.now))

    def files(self):
        return sorted(name for name in os.listdir(self.folder) if name != ".rota")

    def last_note(self):
        notes = "".join(p.read_text() for p in self.folder.glob(".rota/fingerprints/*.jsonl"))
        return notes.splitlines()[-1]


def story(tell):
    def test(tmp_path):
        async def told():
            world = World(tmp_path)
            await world.restart()
            try:
                await tell(world)
            finally:
                await world.stop()

        asyncio.run(told())

    return test


@story
async def test_a_transfer_goes_on_where_a_cut_or_a_restart_stopped_it(world):
    (world.folder / "in").write_bytes(LARGE)
    allocation = world.submit("(cat in; echo) >out", inputs=["in"], outputs=["out"])
    world.line.breaks_at = 3 * CHUNK
    with pytest.raises(UnreachableError):
        await world.send(allocation)
    await world.restart()
    order = await world.send(allocation)
    assert world.line.moved < len(LARGE) + 1000
    await world.restart()
    assert await world.send(allocation) == order

    ended = world.run(order)
    world.line.moved, world.line.breaks_at = 0, 3 * CHUNK
    with pytest.raises(UnreachableError):
        await world.fetch(allocation, ended)
    assert world.files() == ["in"]
    await world.restart()
    assert (await world.fetch(allocation, ended))["outcome"] == "succeeded"
    assert world.line.moved < len(LARGE) + 3 * CHUNK  # The answer that was lost comes twice.
    await world.fetch(allocation, ended)  # As after a kill just before the commit.
    assert (world.folder / "out").read_bytes() == LARGE + b"\n"
    assert '"succeeded"' in world.last_note()
    assert os.listdir(world.folder / ".rota") == ["fingerprints"]


@story
async def test_shared_inputs_go_once_and_only_unneeded_blobs_are_trimmed(world):
    for name in "abc":
        (world.folder / name).write_bytes(name.encode() + LARGE)
    same = [world.submit("true", inputs=["a"]) for _ in range(4)]
    await asyncio.gather(*map(world.send, same))
    assert world.line.moved < len(LARGE) + 1000

    (world.far / "cache/the-users-own").write_bytes(b"z" + LARGE)
    for allocation in (others := [world.submit("true", inputs=[name]) for name in "bc"]):
        await world.send(allocation)
    for allocation in others:
        world.end(allocation)
    await world.restart()
    while len(os.listdir(world.home / "staging/hpc/tickets")) > len(same):
        await asyncio.sleep(0.02)
    blobs = [path.read_bytes() for path in (world.far / "cache").iterdir()]
    assert sorted(blob[:1] for blob in blobs if len(blob) > 1000) == [b"a", b"z"]


@story
async def test_inputs_that_change_on_the_way_or_meanwhile(world):
    source = world.folder / "in"
    source.write_bytes(LARGE)
    world.line.meanwhile = lambda: source.write_text("second")
    allocation = world.submit("cp in out", inputs=["in"], outputs=["out"])
    ended = world.run(await world.send(allocation))
    source.write_text("third")
    assert (await world.fetch(allocation, ended))["outcome"] == "succeeded"
    assert (world.folder / "out").read_text() == "second"
    assert '"succeeded"' not in world.last_note()

    missing = await world.send(world.submit("true", inputs=["data/x"]))
    assert missing == f'Cannot send the input "data/x": not in {world.folder}.'


@story
async def test_only_declared_outputs_of_an_awaited_attempt_come_home(world):
    allocation = world.submit("echo 1 >out; echo 2 >extra", outputs=["out"])
    ended = world.run(await world.send(allocation))
    digest, size = ended["staged"]["out"]
    for staged in ({"extra": [digest, size]}, {"out": ["../pins", 1]}, {"out": [digest, 1]}, [3]):
        assert (await world.fetch(allocation, {**ended, "staged": staged}))["outcome"] == (
            "missing_output"
        )
    [blob] = (path for path in (world.far / "cache").iterdir() if path.name != digest)
    blob.write_text("9\n")
    assert "not what its digest says" in (await world.fetch(allocation, ended))["message"]
    blob.write_text("1\n")

    world.end(allocation)
    await world.fetch(allocation, ended)
    assert world.files() == []

    careless = world.run(await world.send(world.submit("echo 1 >result")))
    assert careless["message"].endswith("is not brought home: 'result'.")


@story
async def test_a_failure_brings_home_what_it_made_and_a_checkpoint_takes_it_out_again(world):
    script = "echo step >>state; exit 85"
    for checkpoint in (None, None, Checkpoint()):
        allocation = world.submit(script, outputs=["state"], checkpoint=checkpoint)
        await world.fetch(allocation, world.run(await world.send(allocation)))
        assert (world.folder / "state").read_text() == "step\n" * (2 if checkpoint else 1)
        assert '"succeeded"' not in world.last_note()


@story
async def test_a_machine_that_calls_gets_only_the_blobs_of_its_own_work(world):
    world.mailbox = MailboxRecord(name="m", provider="hpc", machine="hpc/one")
    (world.folder / "in").write_text("text")
    order = await world.send(allocation := world.submit("true", inputs=["in"]))
    name, digest = order["members"][0]["stage"]["name"], cache.digest_of(world.folder / "in")
    other = MailboxRecord(name="n", provider="hpc", machine="hpc/two")
    assert world.stager.store_for(other, name) is None
    assert world.stager.store_for(world.mailbox, "guess") is None

    hatch = Hatch(world.stager.store_for(world.mailbox, name), name)
    assert await hatch.get(digest, 1, 2) == b"ex"
    with pytest.raises(InputError, match="named by its SHA-256"):
        await hatch.get(f"../../tickets/{allocation.id}", 0, 99)
    with pytest.raises(InputError, match="not what its digest says"):
        await hatch.put("0" * 64, 0, b"false", last=True)
    assert await hatch.claim([digest, "0" * 64]) == {"0" * 64: 0}
