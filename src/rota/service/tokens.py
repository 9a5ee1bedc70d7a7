"""Tokens: making, checking and revoking them. Only a hash of each secret is kept."""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import inf

from rota.model.access import Kind, TokenRecord
from rota.model.commit import Commit
from rota.runner.pinned import Token
from rota.service.endpoint import Endpoint
from rota.service.service import Service


class Tokens:
    def __init__(self, service: Service, endpoint: Endpoint) -> None:
        self._service = service
        self.endpoint = endpoint
        self._by_id = {record.id: record for record in service.store.tokens()}
        self._watchers: dict[asyncio.Task[object] | None, tuple[str, Callable[[], None]]] = {}

    async def create(
        self,
        name: str,
        kind: Kind,
        *,
        scope: str = "",
        note: str = "",
        lifetime_s: float | None = None,
        parent: str | None = None,
    ) -> tuple[TokenRecord, str]:
        """The record once it is stored, and the text, which cannot be had again."""
        now = self._service.clock()
        token = Token(secrets.token_hex(6), secrets.token_hex(20), *self.endpoint.pin)
        expires = min(now + (lifetime_s or inf), _end(self._by_id[parent]) if parent else inf)
        record = TokenRecord(
            id=token.id,
            digest=_digest(token),
            name=name,
            kind=kind,
            created=now,
            scope=scope,
            note=note,
            expires=None if expires == inf else expires,
            parent=parent,
        )
        expired = [old.id for old in self._by_id.values() if _end(old) <= now]
        await asyncio.shield(self._store([record], expired, None))
        return record, token.text

    def check(self, text: str) -> TokenRecord | None:
        """The record of a token that is good now."""
        try:
            token = Token.parse(text)
        except ValueError:
            return None
        record = self._by_id.get(token.id)
        if record and hmac.compare_digest(record.digest, _digest(token)) and self._is_good(record):
            return record
        return None

    def valid(self) -> list[TokenRecord]:
        """Oldest first."""
        return sorted(filter(self._is_good, self._by_id.values()), key=lambda one: one.created)

    def ids_of(self, kind: Kind, name: str) -> set[str]:
        """Those that are good now."""
        own = (one for one in self._by_id.values() if (one.kind, one.name) == (kind, name))
        return {one.id for one in own if self._is_good(one)}

    async def revoke(self, ids: Iterable[str]) -> list[TokenRecord]:
        """With all that were made by way of them. Their other requests end. Safe to repeat."""
        doomed = self._by_id.keys() & ids
        while heirs := {r.id for r in self._by_id.values() if r.parent in doomed} - doomed:
            doomed |= heirs
        records = [record for record in self.valid() if record.id in doomed]
        if doomed:
            await asyncio.shield(self._store([], list(doomed), asyncio.current_task()))
        return records

    @contextmanager
    def watching(self, token_id: str, on_revoked: Callable[[], None]) -> Iterator[None]:
        """For the current task, which is not told of a revocation that it asks for itself."""
        task = asyncio.current_task()
        self._watchers[task] = token_id, on_revoked
        try:
            yield
        finally:
            self._watchers.pop(task, None)

    def _is_good(self, record: TokenRecord) -> bool:
        # An orphan was made just as its parent was revoked.
        orphan = record.parent is not None and record.parent not in self._by_id
        return not orphan and self._service.clock() < _end(record)

    async def _store(
        self, new: list[TokenRecord], gone: list[str], asker: asyncio.Task[object] | None
    ) -> None:
        def write(commit: Commit) -> None:
            commit.tokens += new
            commit.revoked_tokens += gone

        await self._service.request([], write)
        self._by_id.update((record.id, record) for record in new)
        for token_id in gone:
            self._by_id.pop(token_id, None)
        for task, (token_id, on_revoked) in list(self._watchers.items()):
            if token_id not in self._by_id and task is not asker:
                del self._watchers[task]
                on_revoked()


def _digest(token: Token) -> str:
    """A secret is 160 random bits, so a quick hash with no salt is enough."""
    return hashlib.sha256(token.secret.encode()).hexdigest()


def _end(record: TokenRecord) -> float:
    return inf if record.expires is None else record.expires
