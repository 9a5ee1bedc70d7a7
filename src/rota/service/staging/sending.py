"""Putting an allocation's inputs in a store."""

import errno
import posixpath
from collections.abc import Sequence

from rota.runner import stamps, trees
from rota.service.staging.blobs import Courier
from rota.service.staging.folder import Owner, Parcel, Scans, version, within
from rota.service.staging.needs import Needs
from rota.service.staging.tickets import Sent

_TRIES = 3
_CHANGED = (errno.EBADMSG, errno.ESPIPE)


async def send(
    owner: Owner, folder: str, members: Sequence[Needs], courier: Courier, name: str
) -> list[Sent]:
    """A member whose inputs cannot be had gets an error, and the others are still sent."""
    names = list(dict.fromkeys(path for needs in members for path in needs.inputs))
    made = {path for needs in members for path in needs.returning}
    cause = "One keeps changing"
    for _ in range(_TRIES):
        packing = _Packing(owner, folder, await owner.scan(folder, names), made)
        sent = [await packing.add(needs) for needs in members]
        try:
            await courier.copy(packing.parcel, packing.parcel.sizes, name)
        except OSError as error:
            if error.errno not in _CHANGED:
                cause = f"{error.strerror}{f' ({error.filename})' * bool(error.filename)}"
                break
        else:
            return sent
    return [_refused(f"Cannot send its inputs: {cause}.")] * len(members)


def _refused(error: str) -> Sent:
    """An order holds only valid text, and a file's name may not be."""
    return Sent(error=error.encode(errors="backslashreplace").decode())


class _Packing:
    def __init__(self, owner: Owner, folder: str, scans: Scans, made: set[str]) -> None:
        self.parcel = Parcel(owner)
        self._folder = folder
        self._scans = scans
        self._made = made
        self._lists: dict[str, tuple[str, int]] = {}
        self._earlier: set[str] = set()
        """What the members so far will have made."""
        self._above_earlier: set[str] = set()

    async def add(self, needs: Needs) -> Sent:
        try:
            return await self._pack(needs)
        finally:
            self._earlier.update(needs.returning)
            self._above_earlier.update(*map(stamps.parents, needs.returning))

    async def _pack(self, needs: Needs) -> Sent:
        for path in (*needs.inputs, *needs.returning, needs.paths["dir"]):
            if posixpath.normpath(f"./{self._folder}/{path}").partition("/")[0] == "..":
                return _refused(f'Cannot stage "{path}": it leads above the root folder.')
        lists = {}
        for path in needs.inputs:
            try:
                if listed := await self._list(path):
                    lists[path] = listed
            except (FileNotFoundError, NotADirectoryError):
                awaited = within(path, self._earlier) or path in self._above_earlier
                if path in needs.required and not awaited:
                    return _refused(f'Cannot send the input "{path}": not in {self._folder}.')
            except OSError as error:
                where = error.filename or path
                return _refused(f'Cannot send the input "{where}": {error.strerror}.')
        return Sent(lists, version(self._scans, needs.inputs, self._made))

    async def _list(self, path: str) -> tuple[str, int] | None:
        if isinstance(scanned := self._scans[path], OSError):
            raise scanned
        if path in self._earlier and scanned[0].kind == trees.FILE:
            return None  # It is about to be made again.
        if path not in self._lists:
            self._lists[path] = await self.parcel.add(posixpath.join(self._folder, path), scanned)
        return self._lists[path]
