"""Writing a remote runner's logs into the home, where a local runner would have left them."""

import logging
import os
from binascii import a2b_base64

from rota.model.records import AllocationRecord
from rota.runner import protocol
from rota.runner.logs import NO_ROOM, Shelf
from rota.service.launch import companion_logs, log_name
from rota.service.remote.notices import Notice

log = logging.getLogger("rota")

_ROOM_FOR_A_MARK = 256


def name_of(allocation: AllocationRecord, writer: int | str) -> str:
    """Made here, so that no runner can choose a path."""
    if isinstance(writer, str):
        return protocol.companion_log(companion_logs(allocation.job), allocation.id, writer)
    member = allocation.members[writer]
    return log_name(allocation.job, member.step, member.position, member.attempt)


class RemoteLogs:
    def __init__(self, folder: str, limit_mib: int) -> None:
        self._shelf = Shelf(folder)
        self._limit = limit_mib * 2**20 + _ROOM_FOR_A_MARK
        self._cut: set[str] = set()

    def write(self, allocation: AllocationRecord, chunk: Notice) -> None:
        """Safe to repeat, from any earlier chunk on."""
        path = f"{self._shelf.folder}/{name_of(allocation, chunk['writer'])}.{chunk['stream']}"
        try:
            offset, data = chunk["offset"], a2b_base64(chunk["data"])
            if 0 <= offset <= self._limit and path not in self._cut:
                self._write(path, offset, data[: self._limit - offset])
        except ValueError:
            pass
        except OSError as error:
            self._cut.add(path)
            log.error("cannot write to %s: %s", path, error.strerror)

    def _write(self, path: str, offset: int, data: bytes) -> None:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            size = file.seek(0, os.SEEK_END)
            if offset <= size:
                # The database shares this disk, and must always be able to record a purge.
                free, floor = self._shelf.measure(file.fileno())
                if free < floor and offset + len(data) > size:
                    self._cut.add(path)
                    data = NO_ROOM
                file.seek(offset)
                size = offset + file.write(data)
                if offset == 0 and not data:
                    file.truncate()
        if not size:
            os.unlink(path)
