"""A long list of jobs is read in pages, between which the server carries on."""

import asyncio

from rota.model.hooks import HookPoints
from rota.model.states import JobState
from rota.service.lookup import Lookup
from rota.service.reports import Reports
from rota.service.service import Service
from rota.store import store
from tests.store.history import Past


def test_each_job_is_listed_once_whatever_happens_between_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "JOBS_PER_PAGE", 2)
    past = Past(tmp_path)
    for _ in range(3):
        past.ran()
    failed = past.sweep(1)
    past.fail(f"{failed}/work:0")
    held = past.sweep(1, job={"held": True})
    service = Service(past.config, past.store, {}, HookPoints(), None, lambda: past.now)

    def meanwhile():
        past.retry(failed)
        past.cancel(held)
        past.sweep(1)

    async def listed():
        asyncio.get_running_loop().call_soon(meanwhile)
        found = Reports(service, Lookup(service)).jobs("ana", [], [], None, steps=False)
        return {job.id: job.state async for job in found}

    states = asyncio.run(listed())
    past.store.close()
    assert list(states) == [1, 2, 3, failed, held]
    assert (states[failed].ended, states[held]) == (False, JobState.CANCELLED)
