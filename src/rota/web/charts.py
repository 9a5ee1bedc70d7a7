"""Jobs' statistics. A child process draws them, and no page waits for it."""

import asyncio
from typing import NamedTuple

from markupsafe import Markup
from msgspec import json

from rota.model.analyses import AskReport
from rota.model.errors import RotaError
from rota.model.records import JobRecord
from rota.model.statistics import Reported
from rota.service.desk import Desk

_KEPT = 8
_REST_PER_WORK = 20


class Drawing(NamedTuple):
    html: Markup
    error: RotaError | None
    made: float
    took_s: float
    stamp: object


class Charts:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._drawings: dict[int, Drawing] = {}
        self._drawing: asyncio.Task[None] | None = None

    def of(self, job: JobRecord) -> Drawing | None:
        """The latest there is. A newer one is begun if the job has moved on."""
        found, stamp = self._drawings.get(job.id), (job.finished, dict(job.counts))
        rested = (
            not found or self._desk.service.clock() > found.made + _REST_PER_WORK * found.took_s
        )
        due = not found or (found.stamp != stamp and (rested or job.finished is not None))
        if due and (self._drawing is None or self._drawing.done()):
            self._drawing = asyncio.create_task(self._draw(job.id, stamp))
        return found

    async def _draw(self, job: int, stamp: object) -> None:
        clock, html, failure = self._desk.service.clock, "", None
        began = clock()
        try:
            answer = await self._desk.analyses.report(AskReport(job, exports=("charts",)))
            html = json.decode(answer, type=Reported).exports["charts"]
        except RotaError as error:
            failure = error
        self._drawings.pop(job, None)
        self._drawings[job] = Drawing(Markup(html), failure, clock(), clock() - began, stamp)
        if len(self._drawings) > _KEPT:
            del self._drawings[next(iter(self._drawings))]
