"""The blobs of a machine that joined by calling: fetched from its server, and sent there.

A transfer waits for as long as the server is away, and goes on from where it stopped.
"""

from __future__ import annotations

import errno
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import cache
from .errands import CHUNK, Read, Size
from .relay.https import Line
from .relay.mailbox import ClosedError
from .relay.relay import CALLBACK_NOTE

REFUSAL_HEADER = "Rota-Refusal"
_LONGEST_PAUSE_S = 5


class Upstream:
    def __init__(self, spool: str, root: str, name: str, wait: Callable[[float], None]) -> None:
        """`wait` raises once the attempt is stopped."""
        self._spool = spool
        self._root = root
        self._name = name
        self._wait = wait
        self._line: Line | None = None

    def download(self, sizes: Mapping[str, int]) -> None:
        for digest, held in cache.Claim(self._root, self._name, list(sizes)).perform().items():
            for piece in cache.pieces(digest, held, sizes[digest]):
                self._wait(0)
                data = self._call(f"{digest}/get?offset={piece.offset}&length={piece.length}")
                cache.Put(self._root, digest, piece.offset, data, piece.last).perform()

    def upload(self, digests: Sequence[str]) -> None:
        for start in range(0, len(digests), CHUNK // 100):
            some = json.dumps(digests[start : start + CHUNK // 100]).encode()
            for digest, held in json.loads(self._call("claim", some)).items():
                path = cache.blob_path(self._root, digest)
                for piece in cache.pieces(digest, held, Size(path).perform()):
                    data = Read(path, piece.offset, piece.length).perform()
                    self._call(f"{digest}/put?offset={piece.offset}&last={piece.last:d}", data)

    def close(self) -> None:
        if self._line:
            self._line.close()

    def _call(self, route: str, body: bytes = b"") -> bytes:
        line, pause_s = self._line or self._dial(), 0.0
        while True:
            try:
                response, data = line.post(route, body)
            except ClosedError:
                raise OSError(errno.ESTALE, "The server has given the attempt up") from None
            except OSError:
                self._wait(pause_s)
                pause_s = min(2 * pause_s + 0.05, _LONGEST_PAUSE_S)
                continue
            if refusal := response.headers.get(REFUSAL_HEADER):
                raise OSError(errno.EIO, f"The server says: {refusal}")
            return data

    def _dial(self) -> Line:
        with open(f"{self._spool}/{CALLBACK_NOTE}", "rb") as file:
            callback: Any = json.load(file)
        callback["path"] = f"/v1/blobs/{self._name}"
        self._line = Line(callback)
        return self._line
