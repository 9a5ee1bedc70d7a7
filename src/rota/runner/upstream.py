"""The blobs of a machine that joined by calling: fetched from its server, and sent there.

A transfer waits for as long as the server is away, and goes on from where it stopped.
"""

from __future__ import annotations

import errno
import http.client
import json
from collections.abc import Callable, Mapping, Sequence

from . import cache
from .errands import CHUNK, Read, Size
from .relay.https import Line
from .relay.relay import CALLBACK_NOTE

_LONGEST_PAUSE_S = 5


class Upstream:
    def __init__(self, spool: str, root: str, name: str, wait: Callable[[float], None]) -> None:
        """`wait` raises once the attempt is stopped."""
        self._root = root
        self._name = name
        self._wait = wait
        with open(f"{spool}/{CALLBACK_NOTE}", "rb") as file:
            callback = json.load(file)
        self._line = Line(callback)
        self._headers = {"Authorization": f"Bearer {callback['token']}"}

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
        self._line.close()

    def _call(self, route: str, body: bytes = b"") -> bytes:
        pause_s = 0.0
        while True:
            try:
                self._line.request("POST", f"/v1/blobs/{self._name}/{route}", body, self._headers)
                response = self._line.getresponse()
                data = response.read()
            except (OSError, http.client.HTTPException):
                self._line.close()
            else:
                if response.status == http.client.OK:
                    return data
                if response.status < http.client.INTERNAL_SERVER_ERROR:
                    raise OSError(errno.EIO, f"The server refuses: {_cause(data)}")
            self._wait(pause_s)
            pause_s = min(2 * pause_s + 0.05, _LONGEST_PAUSE_S)


def _cause(answer: bytes) -> str:
    try:
        return str(json.loads(answer)["cause"]).rstrip(".")
    except (ValueError, KeyError, TypeError):
        return "it gives no reason"
