"""Bringing an attempt's outputs home. They gather beside the job's folder's notes, unseen."""

import errno
import hashlib
import posixpath
from collections.abc import Collection, Mapping

from rota.model.job import JobSpec
from rota.runner import handover, trees
from rota.runner.cache import Piece
from rota.runner.errands import Remove
from rota.service.staging.blobs import Courier, FolderStore, Source
from rota.service.staging.folder import Owner, version
from rota.service.staging.needs import Needs
from rota.service.staging.tickets import Sent


class Fetch:
    def __init__(self, owner: Owner, job: JobSpec, needs: Needs, name: str) -> None:
        self._owner = owner
        self._job = job
        self._needs = needs
        self._name = name
        self._inbox = f"{job.dir}/{trees.OURS}/{handover.INBOX}{name}"
        self._lists: dict[str, bytes] = {}

    async def gather(
        self, source: Source, staged: Mapping[str, tuple[str, int]], sent: Sent, succeeded: bool
    ) -> None:
        """Only what the job declared is asked for, whatever the runner has listed."""
        needs = self._needs
        sizes: dict[str, int] = {}
        # What a copy that has failed leaves must not mix with the winner's.
        for path in needs.returning if succeeded or not sent.claim else needs.always:
            if path in staged:
                listed = await _read_list(source, *staged[path])
                self._lists[posixpath.join(self._job.dir, path)] = listed
                sizes |= {e.content: e.size for e in trees.load(listed) if e.kind == trees.FILE}
            elif succeeded and path in needs.outputs:
                raise OSError(errno.ENOENT, "The runner did not send it", path)
        if sizes:
            await self._owner.shell.do(handover.MakeInbox(self._inbox, self._job.umask))
            await Courier(FolderStore(self._owner.shell, self._inbox)).copy(source, sizes, "all")

    async def deliver(self, sent: Sent, made: Collection[str], succeeded: bool) -> bool:
        """False if it is one of several copies, and another has won.

        Outputs of inputs that have changed since they were sent are not noted as up to date.
        """
        job, needs = self._job, self._needs
        if sent.claim:
            race = handover.Race(job.dir, sent.claim, self._name, job.umask, succeeded)
            if not await self._owner.shell.do(race):
                return False
        fresh = succeeded
        if succeeded and needs.fingerprint:
            scans = await self._owner.scan(job.dir, needs.inputs)
            fresh = version(scans, needs.inputs, made) == sent.version
        # A copy that fails leaves no mark, since another may be about to win.
        fingerprint = needs.fingerprint if succeeded or not sent.claim else None
        if self._lists or fingerprint:
            errand = handover.Deliver(self._inbox, self._lists, job.umask, fingerprint, fresh)
            await self._owner.shell.do(errand, None)
        return True

    async def clear(self) -> None:
        await self._owner.shell.batch([Remove(self._inbox)], None)


async def _read_list(source: Source, digest: str, size: int) -> bytes:
    if not trees.DIGEST.fullmatch(digest) or not 0 < size <= trees.MAX_LIST_BYTES:
        raise OSError(errno.EPROTO, "The list of files is unsound")
    (listed,) = await source.get([Piece(digest, 0, size, last=True)])
    if hashlib.sha256(listed).hexdigest() != digest:
        raise OSError(errno.EBADMSG, "The list of files is damaged")
    return listed
