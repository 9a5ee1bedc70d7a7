"""Reading a task's output as it grows, from one attempt into the next."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from rota.client.api import Client, Stream
from rota.model.tail import TAIL_BYTES, last_lines
from rota.model.views import LogView

_CHUNK = 2**20
_REMEMBERED_BYTES = 4096
_CLOCK_SLACK_S = 0.1  # A file server stamps files by its own clock.


class _Cursor:
    """A place in a log that its task may empty and write again, as `> /dev/stdout` does."""

    def __init__(self) -> None:
        self._offset, self._head, self._tail = 0, b"", b""

    def advance(self, fetch: Callable[[int], bytes], size: int, log: LogView) -> Iterator[bytes]:
        """`fetch` gives some bytes from an offset on."""
        if size == self._offset and not (size and log.finished):
            return
        while True:
            data = fetch(self._offset - len(self._tail))
            if not data.startswith(self._tail):
                # A log that still starts as it did was cut at its limit, unless its end shows not.
                if (log.cut or not log.finished) and fetch(0).startswith(self._head):
                    return
                self._offset, self._head, self._tail = 0, b"", b""
                continue
            fresh, self._tail = data[len(self._tail) :], data[-_REMEMBERED_BYTES:]
            if not fresh:
                return
            self._head += fresh[: _REMEMBERED_BYTES - len(self._head)]
            self._offset += len(fresh)
            yield fresh
            if self._offset >= size:
                return


class LogReader:
    """One stream of one task. Each byte is given once."""

    def __init__(
        self,
        client: Client,
        task: str,
        stream: Stream,
        *,
        first: int | None = None,
        only: int | None = None,
        read_files: bool = True,
    ) -> None:
        """Start at attempt `first`, by default the latest; or keep to attempt `only`.

        Without `read_files`, output that goes to a file of the user's is left there.
        """
        self._client = client
        self._task = task
        self._stream = stream
        self._attempt = first
        self._only = only
        self._read_files = read_files
        self._cursor = _Cursor()
        self.ended = False
        """Whether the last `read` reached the end, with no more to come."""
        self.problem: str | None = None
        """Why what has been read is not all that was written, in a sentence."""

    def read(self) -> Iterator[bytes]:
        """What has been written since the last call."""
        latest = self._client.log(self._task, self._stream, self._only)
        if latest.attempt is None:
            self.ended = latest.task_ended
            return
        self._attempt = self._attempt or latest.attempt
        while self._attempt < latest.attempt:
            earlier = self._client.log(self._task, self._stream, self._attempt)
            if not earlier.overwritten_by:
                yield from self._rest(earlier, self._attempt)
            self._attempt, self._cursor = self._attempt + 1, _Cursor()
        yield from self._rest(latest, latest.attempt)
        self.ended = latest.finished and (latest.task_ended or self._only is not None)

    def _rest(self, log: LogView, attempt: int) -> Iterator[bytes]:
        if log.path is None:
            fetch = partial(self._client.log_data, self._task, self._stream, attempt)
            yield from self._cursor.advance(fetch, log.size, log)
            if log.cut:
                self.problem = (
                    f"The {self._stream} of {log.task} was cut: it passed the output_limit "
                    "setting, or its disk was nearly full. A file named by -o is never cut."
                )
            self.problem = log.expired or self.problem
        elif self._read_files:
            yield from self._rest_of_file(log, log.path)

    def _rest_of_file(self, log: LogView, path: str) -> Iterator[bytes]:
        went = f"The {self._stream} of {log.task} went to {path}"
        self.problem = None if os.path.exists(path) else f"{went}, which is not there."
        if not os.path.isfile(path):  # A device or a pipe keeps nothing.
            return
        with open(path, "rb") as file:
            found = os.fstat(file.fileno())
            if log.overwritten_by:
                self.problem = (
                    f"{went}, which attempt {log.overwritten_by} has overwritten. "
                    "To keep each attempt's output, put '$ROTA_ATTEMPT' in the file's name."
                )
                return
            # A file server's clock may just be ahead, so this is no reason to show nothing.
            if log.ended and found.st_mtime > log.ended + _CLOCK_SLACK_S:
                self.problem = (
                    f"{went}, which something else has written to since, going by its time. "
                    "To keep each task's output, put '$ROTA_JOB' and '$ROTA_INDEX' in the name."
                )
            fetch = partial(os.pread, file.fileno(), _CHUNK)
            yield from self._cursor.advance(fetch, found.st_size, log)


def quote_own_files(message: str, paths: list[str]) -> str:
    """Below each line that ends with one of the paths, add that file's last lines."""
    lines = []
    for line in message.split("\n"):
        lines.append(line)
        path = next((path for path in paths if line.endswith(f" {path}")), None)
        if path and os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL_BYTES))
                margin = line[: len(line) - len(line.lstrip())]
                lines += (margin + quoted for quoted in last_lines(file.read(TAIL_BYTES)))
    return "\n".join(lines)
