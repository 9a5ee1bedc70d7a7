"""Output as text, a window at a time, so that a log of any size costs the same."""

import codecs
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

from rota.model.errors import InputError
from rota.model.views import LogView
from rota.service.logs import Stream
from rota.web.rendering import visible
from rota.web.visit import Visit

WINDOW = 2**16
_CONTINUATIONS = bytes(range(0x80, 0xC0))


class Window(NamedTuple):
    log: LogView
    stream: Stream
    text: str
    start: int
    stop: int
    source: str
    """Where a page asks for what follows."""


class _Log(NamedTuple):
    view: LogView
    read: Callable[[int], bytes]


def window(visit: Visit, subject: str, attempt: int | None, usual: Stream) -> Window:
    """From `offset`, or else the end. An open page already has the text, and asks for `more`."""
    stream = _stream(visit, usual)
    log, offset = _open(visit, subject, stream, attempt), visit.number("offset")
    start = max(log.view.size - WINDOW, 0) if offset is None else min(offset, log.view.size)
    text, stop = ("", start) if visit.refreshing else _text(log, start)
    source = urlencode({"id": subject, "stream": stream, "attempt": log.view.attempt or ""})
    return Window(log.view, stream, text, start, stop, f"/log?{source}")


def more(visit: Visit) -> dict[str, object]:
    """A follower that has fallen far behind is moved on to the end."""
    log = _open(visit, visit.text("id"), _stream(visit, "stdout"), visit.number("attempt"))
    offset = min(visit.number("offset") or 0, log.view.size)
    start = max(offset, log.view.size - WINDOW) if visit.text("follow") else offset
    text, stop = _text(log, start)
    done = log.view.finished and stop >= log.view.size
    return {"text": text, "skipped": start - offset, "next": stop, "done": done}


def _stream(visit: Visit, usual: Stream) -> Stream:
    streams: dict[str, Stream] = {"": usual, "stdout": "stdout", "stderr": "stderr"}
    if (stream := streams.get(visit.text("stream"))) is None:
        raise InputError("a log is either stdout or stderr.")
    return stream


def _open(visit: Visit, subject: str, stream: Stream, attempt: int | None) -> _Log:
    lookup, logs = visit.desk.lookup, visit.desk.logs
    if companion := logs.companion(lookup, visit.caller, subject, stream):
        return _Log(companion.describe(), companion.read)
    step, position = lookup.managed_task(subject, visit.caller, "read its logs")
    view = logs.describe(step, position, stream, attempt)
    if view.attempt is None:
        return _Log(view, lambda _: b"")
    return _Log(view, partial(logs.read, step, position, stream, view.attempt, size=WINDOW))


def _text(log: _Log, start: int) -> tuple[str, int]:
    """With the offset that follows it. A character that is cut in two goes to the next window."""
    data = log.read(start)[:WINDOW]
    stop = start + len(data)
    if start:
        data = data[:3].lstrip(_CONTINUATIONS) + data[3:]
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data, final=log.view.finished and stop >= log.view.size)
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return visible(lines), stop - len(decoder.getstate()[0])
