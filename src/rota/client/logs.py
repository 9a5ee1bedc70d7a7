"""Reading a task's output as it grows, from one attempt into the next."""

import os
from collections.abc import Iterator
from contextlib import suppress

from rota.client.api import Client, Stream
from rota.model.tail import TAIL_BYTES, last_lines
from rota.model.views import LogView

_CHUNK = 2**20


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
        self._offset = 0
        self.ended = False
        """Whether the last `read` reached the end, with no more to come."""
        self.missing_file: str | None = None
        """The user's file, if the last `read` did not find it."""

    def read(self) -> Iterator[bytes]:
        """What has been written since the last call."""
        latest = self._client.log(self._task, self._stream, self._only)
        if latest.attempt is None:
            self.ended = latest.task_ended
            return
        self._attempt = self._attempt or latest.attempt
        while self._attempt < latest.attempt:
            earlier = self._client.log(self._task, self._stream, self._attempt)
            # A file that both attempts write now holds the later one's output.
            if earlier.path is None or earlier.path != latest.path:
                yield from self._rest(earlier, self._attempt)
            self._attempt, self._offset = self._attempt + 1, 0
        yield from self._rest(latest, latest.attempt)
        self.ended = latest.finished and (latest.task_ended or self._only is not None)

    def _rest(self, log: LogView, attempt: int) -> Iterator[bytes]:
        if log.path is not None:
            if self._read_files:
                yield from self._rest_of_file(log.path)
            return
        while self._offset < log.size and (
            data := self._client.log_data(self._task, self._stream, attempt, self._offset)
        ):
            self._offset += len(data)
            yield data

    def _rest_of_file(self, path: str) -> Iterator[bytes]:
        self.missing_file = None if os.path.exists(path) else path
        if not os.path.isfile(path):  # A device or a pipe keeps nothing.
            return
        with open(path, "rb") as file:
            file.seek(self._offset)
            while data := file.read(_CHUNK):
                self._offset += len(data)
                yield data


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
