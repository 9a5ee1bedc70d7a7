"""From an address to an answer, and how soon an open page may ask again."""

import hashlib
import re
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import NamedTuple

from msgspec import json

from rota.model.access import Caller
from rota.model.collector import collector_paused
from rota.model.errors import ForbiddenError, InputError, NotFoundError
from rota.service.desk import Desk
from rota.service.gauges import Gauges
from rota.sim.page import stylesheet
from rota.web import capacity, job, lists, logs, overview, shares, work
from rota.web.charts import Charts
from rota.web.rendering import environment
from rota.web.visit import Page, Visit

_REST_PER_WORK = 40
"""All open pages together take at most one part in this many of the server's time."""
_SOONEST_S, _LATEST_S = 1, 30
_KINDS = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FOR_GOOD = {"cache-control": "private, max-age=31536000, immutable"}


class Answer(NamedTuple):
    status: int
    kind: str
    body: bytes
    headers: dict[str, str]


class Site:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._files = {
            file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()
        }
        self._files["report.css"] = stylesheet().encode()
        edition = hashlib.sha256(b"".join(self._files.values())).hexdigest()[:12]
        self._templates = environment(edition)
        self._rested_at = 0.0
        # A page that rested any longer would let the server leave as idle.
        self._latest_s = min(_LATEST_S, desk.service.config.idle_exit_s / 3 or _LATEST_S)
        gauges = Gauges(desk.service)
        self._routes: dict[str, Callable[..., Page]] = {
            "/": overview.overview,
            "/jobs": lists.jobs,
            "/jobs/([0-9]{1,18})": job.summary,
            "/jobs/([0-9]{1,18})/tasks": lists.tasks,
            "/jobs/([0-9]{1,18})/allocations": lists.allocations,
            "/jobs/([0-9]{1,18})/versions": job.versions,
            "/jobs/([0-9]{1,18})/report": partial(job.report, Charts(desk)),
            "/tasks/([0-9]{1,18}/[^/]+:[0-9]{1,18})": partial(work.task, gauges),
            "/allocations/(a[0-9]{1,18})": partial(work.allocation, gauges),
            "/providers": capacity.providers,
            "/shares": shares.shares,
        }

    def prepare(self) -> None:
        """Compile every template, so that no page has to. It may be called from a thread."""
        for name in self._templates.list_templates():
            self._templates.get_template(name)

    def answer(self, caller: Caller, path: str, query: str, refreshing: bool) -> Answer:
        if file := self._files.get(path.removeprefix("/static/")):
            return Answer(200, _KINDS[path.rpartition(".")[2]], file, _FOR_GOOD)
        began, visit = time.thread_time(), Visit(self._desk, caller, query, refreshing)
        status, kind = 200, "text/html"
        try:
            if path == "/log":
                kind, body = "application/json", json.encode(logs.more(visit))
            else:
                with collector_paused():
                    body = self._render(visit, self._page(visit, path))
        except (InputError, ForbiddenError) as error:
            refused, absent = isinstance(error, ForbiddenError), isinstance(error, NotFoundError)
            status = 403 if refused else 404 if absent else 400
            body = self._render(visit, Page("error", {"error": error, "status": status}))
        # What a person asks for is not held against the pages that they have open.
        rest_s = self._rest_s(time.thread_time() - began) if refreshing else _SOONEST_S
        return Answer(status, kind, body, {"rota-refresh": f"{rest_s:.1f}"})

    def _page(self, visit: Visit, path: str) -> Page:
        for pattern, page in self._routes.items():
            if found := re.fullmatch(pattern, path):
                return page(visit, *found.groups())
        raise NotFoundError("there is no such page.")

    def _render(self, visit: Visit, page: Page) -> bytes:
        template = self._templates.get_template(f"{page.template}.html")
        problem = self._desk.service.problem
        return template.render(page.values, visit=visit, problem=problem).encode()

    def _rest_s(self, work_s: float) -> float:
        """Pages queue for their turns, so more of them means slower updates and not more work."""
        now = time.monotonic()
        owed_s = min(max(self._rested_at - now, 0) + work_s * _REST_PER_WORK, self._latest_s)
        self._rested_at = now + owed_s
        return max(owed_s, _SOONEST_S)
