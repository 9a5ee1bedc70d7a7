"""A real service and post office in this process. The test plays the relays."""

import asyncio
import base64
import json
import time
from contextlib import asynccontextmanager, suppress
from functools import wraps
from itertools import count
from pathlib import Path

from rota.core import events
from rota.core.invariants import check_invariants
from rota.engines.shell import OwnShell, UnreachableError
from rota.model.config import JOINING, Config, ProviderConfig
from rota.model.hooks import HookPoints
from rota.model.job import JobSpec
from rota.model.mailbox import MailboxRecord
from rota.runner import protocol
from rota.runner.relay import folder
from rota.service.remote.office import PostOffice, mailbox_folder
from rota.service.service import Service
from rota.store.store import Store
from tests.support.simulation import numbers, step


def in_a_loop(test):
    @wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


async def until(condition, what="the condition"):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.002)
    return result


class FlakyShell(OwnShell):
    def __init__(self):
        self.calls = []
        self.answers = True

    async def batch(self, errands, timeout_s=None):
        results = await super().batch(errands, timeout_s)
        self.calls.append(errands)
        if not self.answers:
            raise UnreachableError("The answer was lost.")
        return results


class Bed:
    """It is the provider `lab`, and the service's listener."""

    runner_pid = None

    def __init__(self, root, staging=None, **settings):
        self.root = Path(root)
        self.config = Config(providers={"lab": ProviderConfig(engine=JOINING)}, **settings)
        self.shell = FlakyShell()
        self.staging = staging
        self._numbers = count()

    @asynccontextmanager
    async def serving(self):
        """It ends as `kill -9` would: nothing is written on the way out."""
        self.store = Store(str(self.root / "rota.db"))
        self.office = PostOffice(
            "lab", str(self.root / "logs"), lambda _: self.shell, lambda _: None, self.staging, 0.02
        )
        self.service = Service(
            self.config, self.store, {"lab": self}, HookPoints(), self, time.time
        )
        loop = asyncio.create_task(self.service.run())
        try:
            await self.service.request([])
            await asyncio.sleep(0)
            yield
            check_invariants(self.service.state)
        finally:
            loop.cancel()
            with suppress(asyncio.CancelledError):
                await loop
            self.store.close()

    async def run(self, service):
        self.office.resume(service)
        await self.office.run()

    def resume(self, service):
        pass

    def perform(self, effects):
        if isinstance(effects, list):
            self.office.perform(effects)

    async def open(self, name):
        path = mailbox_folder(str(self.root), name)
        record = MailboxRecord(name=name, provider="lab", machine=f"lab/{name}", folder=path)
        await self.office.open([record], {})
        return Puppet(self, name, Path(path))

    async def machine(self, name, cpus=1):
        puppet = await self.open(name)
        await puppet.come_up(cpus)
        return puppet

    async def submit(self, tasks=1, **settings):
        work = step(each=["i"], **settings)
        spec = JobSpec(name="job", dir="/work", steps=[work], tables=[numbers("i", tasks)])
        submit = events.Submit(spec=spec, owner="ana", token=str(next(self._numbers)))
        return (await self.service.request([submit]))[0]

    def attempts(self, job):
        return self.store.attempts(job, 0, (0, 10**6))

    def logs(self):
        files = (path for path in (self.root / "logs").rglob("*") if path.is_file())
        return {str(path.relative_to(self.root / "logs")): path.read_bytes() for path in files}


class Puppet:
    def __init__(self, bed, name, path):
        self.bed, self.name, self.path = bed, name, path
        self.mailbox = folder.FolderMailbox(str(path))
        self._orders = []
        self._ticks = count(0, 10)

    @property
    def conversation(self):
        return self.bed.office.conversations[self.name]

    @property
    def machine(self):
        return self.bed.service.state.machines.get(f"lab/{self.name}")

    def orders(self, kind):
        self._orders += self.mailbox.exchange(next(self._ticks))[0]
        return [order for order in self._orders if order["type"] == kind]

    def say(self, *notices):
        self.mailbox.send(b"".join(json.dumps(notice).encode() + b"\n" for notice in notices))

    async def tell(self, *notices):
        self.say(*notices)
        await self.bed.office.collect([self.name])

    async def come_up(self, cpus=1, left_s=None):
        session = self.conversation.orders.session
        await until(lambda: self.orders("greeting")[-1]["session"] == session, "a greeting")
        await self.tell(here(session, cpus, left_s))

    async def assigned(self, count=1):
        await until(lambda: len(self.orders("assign")) >= count, "an assignment")
        return self.orders("assign")[count - 1]["allocation"]


def here(session, cpus=1, left_s=None):
    facts = {"type": "facts", "version": protocol.VERSION, "pid": 1, "cpus": cpus, "mem_mib": 1024}
    facts |= {"disk_mib": 0, "gpus": [], "attributes": {"Machine": "n1"}, "problem": None}
    return {"type": "here", "session": session, "facts": facts, "time": 0, "left_s": left_s}


def record(kind, allocation, skew_s=0, **more):
    return {
        "type": kind,
        "allocation": allocation,
        "member": 0,
        "time": time.time() + skew_s,
    } | more


def whole_run(allocation, skew_s=0, **more):
    kinds = ("started", "ended", "released")
    return [record(kind, allocation, skew_s, outcome="succeeded", **more) for kind in kinds]


def chunk(allocation, data, offset=0, **more):
    text = base64.b64encode(data).decode()
    notice = {"type": "chunk", "allocation": allocation, "writer": 0, "stream": "out"}
    return notice | {"offset": offset, "data": text} | more
