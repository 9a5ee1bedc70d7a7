"""The mailboxes of one provider: opening them, keeping their mail moving, and closing them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import json

from rota.core.effects import Assign, Recall
from rota.core.events import Event
from rota.engines.shell import Shell, UnreachableError
from rota.model.access import Kind
from rota.model.errors import UnavailableError
from rota.model.mailbox import MailboxRecord
from rota.runner import archive
from rota.runner.errands import Append, Errand, MakeFolder, Read, Remove, Size, Write
from rota.runner.relay.folder import CLAIM, TERMS, notices_at
from rota.runner.relay.messages import Callback, Dismissal, Terms
from rota.service.remote.calls import Counter
from rota.service.remote.conversation import Conversation, beat_s
from rota.service.remote.rounds import Round, Stop
from rota.service.remote.staging import Staging
from rota.service.service import Service
from rota.service.tokens import Tokens

_FENCE = b"the server\n"
_CLEAR_AGAIN_S = 10


def mailbox_folder(root: str, name: str) -> str:
    return f"{root}/mail/{name}"


class PostOffice:
    """`command`, `open`, `fence` and `collect` may raise UnreachableError or OSError."""

    tokens: Tokens
    """Set before the service runs."""

    def __init__(
        self,
        provider: str,
        logs_folder: str,
        shell_for: Callable[[str | None], Shell],
        on_news: Callable[[Conversation], None],
        staging: Staging | None = None,
        slowest_s: float = 1,
    ) -> None:
        """`on_news` is called once an arrival or a farewell has been committed."""
        self.provider = provider
        self.staging = staging
        self.conversations: dict[str, Conversation] = {}
        self._logs_folder = logs_folder
        self._shell_for = shell_for
        self._on_news = on_news
        self._slowest_s = slowest_s
        self._service: Service | None = None
        self._core: object = None
        self._by_subject: dict[int | str, Conversation] = {}
        self._counters: dict[str, Counter] = {}
        self._rounds: dict[str | None, Round] = {}
        self._closed: dict[str, MailboxRecord] = {}
        self._stirred = asyncio.Event()

    @property
    def service(self) -> Service:
        if self._service is None or self._service.core is not self._core:
            raise UnavailableError("the server is starting.", "Try again.")
        return self._service

    def resume(self, service: Service) -> None:
        """Start from what is stored. Then `run` it."""
        for counter in self._counters.values():
            counter.stir()
        self._service, self._core = service, service.core
        self.conversations, self._by_subject, self._counters = {}, {}, {}
        self._rounds, self._closed = {}, {}
        records = service.store.mailboxes(self.provider)
        self._revoke_strays(service, {record.token for record in records})
        for record in records:
            if record.closed:
                self._closed[record.name] = record
            else:
                self.carry(self._converse(record))

    def _revoke_strays(self, service: Service, in_use: set[str | None]) -> None:
        """A token is stored before its mailbox, and a crash may come between the two."""
        ours = (one.id for one in service.store.tokens() if one.scope.startswith(self._scope("")))

        async def revoke(strays: list[str]) -> None:
            await self.tokens.revoke(strays)

        if strays := [token for token in ours if token not in in_use]:
            service.spawn(revoke(strays))

    def _scope(self, mailbox: str) -> str:
        return f"{self.provider}/{mailbox}"

    async def run(self) -> None:
        """Keeps time for relays that call, and clears away what `close` could not."""
        ticked_at = clear_at = time.monotonic()
        while True:
            if not self._counters and not self._closed:
                self._stirred.clear()
                await self._stirred.wait()
                ticked_at = time.monotonic()
            await asyncio.sleep(tick_s := min(beat_s(self.service), 1))
            now = time.monotonic()
            for counter in self._counters.values():
                counter.conversation.wait(min(now - ticked_at, 2 * tick_s))
            ticked_at = now
            if self._closed and now >= clear_at:
                clear_at = now + _CLEAR_AGAIN_S
                self.service.spawn(self._clear(list(self._closed.values())))

    @staticmethod
    def command_line(root: str, python: str, tag: str) -> list[str]:
        """Element N of the engine's job serves the mailbox `TAG.N`."""
        return [python, "-I", "-S", f"{root}/{archive.build().name}", mailbox_folder(root, tag)]

    async def command(self, account: str | None, root: str, python: str, tag: str) -> list[str]:
        """Like `command_line`, and sees to it that the runner is there."""
        shell, (name, data) = self._shell_for(account), archive.build()
        if await shell.batch([Size(f"{root}/{name}")]) != [len(data)]:
            await shell.do_all([MakeFolder(root), Write(f"{root}/{name}", data)])
        return self.command_line(root, python, tag)

    async def open(
        self, records: Sequence[MailboxRecord], terms: Terms, connect: bool = False
    ) -> None:
        """Store new mailboxes of one account, and then fill their folders.

        With `connect`, their relays call the server. The server must have a URL.
        """
        service = self.service
        patience_s = max(terms.get("patience_s", 0), service.config.lost_after_s)
        terms = Terms(**{**terms, "beat_s": beat_s(service), "patience_s": patience_s})
        callbacks = await asyncio.gather(*(self._callback(r) for r in records if connect))
        conversations = await self.register(records)
        errands: list[Errand[Any]] = []
        for at, record in enumerate(records):
            own = terms.copy()
            if record.allocation is not None:
                own["allocation"] = record.allocation
            if connect:
                own["callback"] = callbacks[at]
            errands += furnish(record, own)
        if errands:
            await self._shell_for(records[0].account).do_all(errands)
        for conversation in conversations:
            await conversation.orders.settle()
        if stops := [stop for one in conversations if one.current and (stop := self.carry(one))]:
            await self._round(records[0].account).deliver(stops)

    async def _callback(self, record: MailboxRecord) -> Callback:
        url = self.tokens.endpoint.url
        assert url
        return Callback(server=url, token=await self.issue_token(record))

    async def issue_token(self, record: MailboxRecord, parent: str | None = None) -> str:
        made, text = await self.tokens.create(
            record.machine, Kind.RUNNER, scope=self._scope(record.name), parent=parent
        )
        record.token = made.id
        return text

    async def register(self, records: Sequence[MailboxRecord]) -> list[Conversation]:
        """Store them. Those with no folder are ready for calls."""
        conversations = [self._converse(record) for record in records]
        await self.service.request([], lambda commit: commit.mailboxes.extend(records))
        for conversation in conversations:
            if conversation.record.folder is None:
                self.carry(conversation)
        return conversations

    def counter(self, name: str) -> Counter | None:
        """None if there is no such mailbox any more. UnavailableError if that is not known yet."""
        return self._counters.get(name) if self.service else None

    def perform(self, effects: Iterable[Assign | Recall]) -> None:
        """Those for which there is no mailbox yet are found in the state when it opens."""
        batches: dict[Conversation, list[Assign | Recall]] = defaultdict(list)
        for effect in effects:
            record, known = effect.allocation, self._by_subject
            if conversation := known.get(record.id) or known.get(record.machine):
                batches[conversation].append(effect)
        for conversation, batch in batches.items():
            conversation.orders.perform(batch)

    def dismiss(self, name: str) -> None:
        """Its relay leaves once nothing is running. This is not stored."""
        if conversation := self.conversations.get(name):
            conversation.orders.say([Dismissal(type="dismissal")])

    async def sees(self, name: str, path: str) -> bool:
        if (conversation := self.conversations.get(name)) is None:
            raise UnreachableError("its machine has left.")
        return await conversation.sees(path)

    async def save(self, record: MailboxRecord) -> None:
        await self.service.request([], lambda commit: commit.mailboxes.append(record))

    async def fence(self, name: str) -> bool:
        """True if no relay has claimed the mailbox. Then none ever will."""
        conversation = self.conversations.get(name)
        if conversation is None or conversation.record.arrived:
            return False
        record = conversation.record
        claim = f"{record.folder}/{CLAIM}"
        errands: list[Errand[Any]] = [Write(claim, _FENCE, exclusive=True), Read(claim)]
        written, found = await self._shell_for(record.account).batch(errands)
        if isinstance(written, OSError) and not isinstance(
            written, FileExistsError | FileNotFoundError
        ):
            raise written
        return found == _FENCE or isinstance(written, FileNotFoundError)

    async def collect(self, names: Iterable[str]) -> None:
        """Read these mailboxes to their ends, and commit what they say."""
        stops: dict[str | None, list[Stop]] = defaultdict(list)
        for name in names:
            if (one := self.conversations.get(name)) and one.record.folder:
                regular = self._round(one.record.account).stops.get(name)
                stops[one.record.account].append(regular or Stop(one, one.record.folder))
        for account, group in stops.items():
            await self._round(account).collect(group)
        await self.service.request([])

    async def close(self, names: Iterable[str], news: Sequence[Event]) -> None:
        """Commit the news and the end of these mailboxes together. A relay that lives will exit."""
        records = [self._drop(self.conversations[n]) for n in names if n in self.conversations]
        await self.service.request(news, lambda commit: commit.mailboxes.extend(records))
        await self._clear(records)

    def _drop(self, conversation: Conversation) -> MailboxRecord:
        record = conversation.record
        record.closed = True
        conversation.orders.abandon()
        conversation.orders.lines.clear()
        del self.conversations[record.name]
        if self._by_subject.get(_subject(record)) is conversation:
            del self._by_subject[_subject(record)]
        if counter := self._counters.pop(record.name, None):
            counter.stir()
        if record.account in self._rounds:
            self._rounds[record.account].stops.pop(record.name, None)
        return record

    async def _clear(self, records: Collection[MailboxRecord]) -> None:
        """Remove the tokens and folders of closed mailboxes, and then their records."""
        if tokens := [record.token for record in records if record.token]:
            await self.tokens.revoke(tokens)
        gone = []
        for record in records:
            self._closed.pop(record.name, None)
        for account in dict.fromkeys(record.account for record in records):
            group = [record for record in records if record.account == account]
            folders = [record.folder for record in group if record.folder]
            with suppress(UnreachableError, OSError):
                if paths := [path for one in folders for path in (f"{one}/{TERMS}", one)]:
                    await self._shell_for(account).do_all([*map(Remove, paths)])
                gone += [record.name for record in group]
        self._closed |= {record.name: record for record in records if record.name not in gone}
        self._stirred.set()
        if gone:
            await self.service.request([], lambda commit: commit.gone_mailboxes.extend(gone))

    def _converse(self, record: MailboxRecord) -> Conversation:
        made = Conversation(self.service, record, self._logs_folder, self.staging, self._on_news)
        self.conversations[record.name] = self._by_subject[_subject(record)] = made
        return made

    def carry(self, conversation: Conversation) -> Stop | None:
        """Start moving its mail. Gives its stop, if that is by a folder."""
        record = conversation.record
        if record.token or not record.folder:
            self._counters[record.name] = Counter(self.service, conversation)
            self._stirred.set()
            return None
        self._round(record.account).add(stop := Stop(conversation, record.folder))
        return stop

    def _round(self, account: str | None) -> Round:
        if account not in self._rounds:
            self._rounds[account] = Round(partial(self._shell_for, account), self._slowest_s)
            self.service.spawn(self._rounds[account].run())
        return self._rounds[account]


def furnish(record: MailboxRecord, terms: object) -> list[Errand[Any]]:
    """The terms come last, since a relay takes them as the sign that the mailbox is open."""
    assert record.folder
    return [
        MakeFolder(record.folder.rpartition("/")[0]),
        MakeFolder(record.folder),
        Append(notices_at(record.folder, 0)[0], b""),
        Write(f"{record.folder}/{TERMS}", json.encode(terms)),
    ]


def _subject(record: MailboxRecord) -> int | str:
    return record.machine if record.allocation is None else record.allocation
