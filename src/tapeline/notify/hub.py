"""Follows the log for one process, and hands new entries to those who listen here."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from sqlalchemy import Connection, bindparam, case, select, update

from tapeline.core.caller import Caller
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.notify import log
from tapeline.notify.entries import Entry, kinds_for
from tapeline.notify.subscriptions import SUBSCRIPTIONS, Subscription, Subscriptions, find
from tapeline.store.database import Database
from tapeline.store.tables.notify import subscriptions

logger = logging.getLogger(__name__)

_SAVE_S = 0.1
_PRESENCE_S = 20
_CHANGED = select(subscriptions).where(subscriptions.c.revision > bindparam("revision"))
_SENT = subscriptions.c.sent_seq
_SAVE = (
    update(subscriptions)
    .filter_by(account=bindparam("whose"), connection=bindparam("which"))
    .values(
        sent_seq=case((bindparam("seq") > _SENT, bindparam("seq")), else_=_SENT),
        connected_until_ms=bindparam("until_ms"),
    )
)

Key = tuple[str, str]
StillAllowed = Callable[[], Awaitable[bool]]


class Revoked(Exception):
    """The listener's credential is no longer good."""


class Listener:
    """Holds one page at most. One that falls further behind reads on from the log."""

    def __init__(self, caller: Caller, allowed: StillAllowed | None, is_stream: bool) -> None:
        self.caller, self.allowed, self.is_stream = caller, allowed, is_stream
        self.key: Key = (caller.account, caller.connection)
        self.kinds = kinds_for(caller)
        self.subscription = Subscription([])
        self.seq = 0
        self.fresh: list[Entry] = []
        self.is_behind = False
        self.is_in_doubt = allowed is not None
        self.bell = asyncio.Event()

    def wants(self, entry: Entry) -> bool:
        if entry.kind not in self.kinds:
            return False
        subscription = self.subscription
        return subscription.wants(entry) if subscription.filters else not self.is_stream

    def offer(self, entry: Entry) -> None:
        if self.is_behind or not self.wants(entry):
            return
        if len(self.fresh) < log.PAGE:
            self.fresh.append(entry)
        else:
            self.fresh, self.is_behind = [], True
        self.bell.set()

    def follow(self, subscription: Subscription) -> None:
        if subscription.revision > self.subscription.revision:
            self.subscription = subscription


class Hub:
    def __init__(self, database: Database, clock: Clock, subscribed: Subscriptions) -> None:
        self._database, self._clock, self._subscriptions = database, clock, subscribed
        self._listeners: defaultdict[str, set[Listener]] = defaultdict(set)
        self._streams: defaultdict[Key, set[Listener]] = defaultdict(set)
        self._bells: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._unsaved: dict[Key, int] = {}
        self._changed, self._to_save = asyncio.Event(), asyncio.Event()
        self._seq = self._revision = 0
        self._presence_due = 0.0
        self._tasks: list[asyncio.Task[None]] = []
        self._starting = asyncio.Lock()
        database.changes.watch(log.NOTIFICATIONS, self._changed.set)
        database.changes.watch(SUBSCRIPTIONS, self._changed.set)

    @asynccontextmanager
    async def listening(
        self,
        caller: Caller,
        allowed: StillAllowed | None = None,
        *,
        is_stream: bool = False,
        last_seen: int | None = None,
    ) -> AsyncIterator[Listener]:
        """A stream starts with its offline queue, and gets nothing until it has subscribed.

        Any other listener starts from now, and gets everything unless it has filters.
        """
        await self._start()
        listener = Listener(caller, allowed, is_stream)
        listener.is_behind = True
        self._listeners[caller.account].add(listener)
        if is_stream:
            self._streams[listener.key].add(listener)
        try:
            subscription, listener.seq = await self._place(listener, last_seen)
            listener.follow(subscription)
            self.sent(listener, 0)
            yield listener
        finally:
            _discard(self._listeners, caller.account, listener)
            if is_stream:
                _discard(self._streams, listener.key, listener)
                self.sent(listener, 0)

    @asynccontextmanager
    async def ringing(self, account: str) -> AsyncIterator[asyncio.Event]:
        """A bell that is rung by each new entry of an account."""
        await self._start()
        bell = asyncio.Event()
        self._bells[account].add(bell)
        try:
            yield bell
        finally:
            _discard(self._bells, account, bell)

    async def next(self, listener: Listener) -> list[Entry]:
        """The next entries, in order; none if the listener's bell was rung for another reason."""
        if not (listener.fresh or listener.is_behind or listener.is_in_doubt):
            await listener.bell.wait()
        listener.bell.clear()
        page, listener.fresh = listener.fresh, []
        if listener.is_behind:
            listener.is_behind = False
            mine = log.COLUMNS.account == listener.caller.account
            subscription, page = await self._database.read(
                lambda db: (find(db, listener.caller), log.after(db, listener.seq, mine))
            )
            listener.follow(subscription)
            listener.is_behind |= len(page) == log.PAGE
        while listener.is_in_doubt and listener.allowed:
            listener.is_in_doubt = False
            if not await listener.allowed():
                raise Revoked
        seq, expired_ms = listener.seq, self._subscriptions.expired_ms()
        listener.seq = max(seq, page[-1].seq) if page else seq
        return [e for e in page if e.seq > seq and e.logged_ms > expired_ms and listener.wants(e)]

    def sent(self, listener: Listener, seq: int) -> None:
        """Take entries off a stream's offline queue. A crash just after may send them again."""
        if listener.is_stream and listener.subscription.filters:
            self._unsaved[listener.key] = max(seq, self._unsaved.get(listener.key, 0))
            self._to_save.set()

    def doubt_credentials(self) -> None:
        for listeners in self._listeners.values():
            for listener in listeners:
                listener.is_in_doubt = listener.allowed is not None
                listener.bell.set()

    async def describe(self, caller: Caller) -> dict[str, Any]:
        key = (caller.account, caller.connection)
        unsaved = self._unsaved.get(key)

        def work(connection: Connection) -> tuple[Subscription, int]:
            found = find(connection, caller)
            sent_seq = max(found.sent_seq, unsaved or 0)
            return found, len(self._subscriptions.queued(connection, caller, found, sent_seq))

        found, queued = await self._database.read(work)
        if not found.filters:
            return {"subscribed": False}
        elsewhere = unsaved is None and self._clock.now_ms() < found.connected_until_ms
        return {
            "subscribed": True,
            "symbols": found.filters[-1].symbols or None,
            "alert_types": found.filters[-1].kinds or None,
            "offline_queue_size": queued,
            "connected": key in self._streams or elsewhere,
        }

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        with suppress(TapelineError):
            await self._save()

    async def _place(self, listener: Listener, last_seen: int | None) -> tuple[Subscription, int]:
        caller, unsaved = listener.caller, self._unsaved.get(listener.key, 0)

        def work(connection: Connection) -> tuple[Subscription, int]:
            found, newest = find(connection, caller), log.count_of(connection)
            if not listener.is_stream:
                return found, newest
            is_ours = last_seen is not None and last_seen <= newest
            seq = (last_seen or 0) if is_ours else max(found.sent_seq, unsaved)
            queued = self._subscriptions.queued(connection, caller, found, seq)
            return found, queued[0] - 1 if queued else newest

        return await self._database.read(work)

    async def _start(self) -> None:
        async with self._starting:
            if not self._tasks:
                self._seq, self._revision = await self._database.read(
                    lambda db: (log.count_of(db), log.count_of(db, SUBSCRIPTIONS))
                )
                steps = (self._dispatch, self._save_when_due)
                self._tasks = [asyncio.create_task(_repeat(step)) for step in steps]

    async def _dispatch(self) -> None:
        await self._changed.wait()
        self._changed.clear()

        def work(connection: Connection) -> tuple[list[Any], list[Entry]]:
            # On one snapshot, so that no entry is judged by a filter that it came after.
            changed = connection.execute(_CHANGED, {"revision": self._revision}).all()
            return list(changed), log.after(connection, self._seq)

        try:
            changed, entries = await self._database.read(work)
        except TapelineError:
            self._changed.set()
            raise
        for row in changed:
            self._revision = max(self._revision, row.revision)
            for listener in self._listeners.get(row.account, ()):
                if listener.caller.connection == row.connection:
                    listener.follow(Subscription.of_row(row))
                    self.sent(listener, 0)
        for entry in entries:
            self._seq = entry.seq
            for listener in self._listeners.get(entry.account, ()):
                listener.offer(entry)
            for bell in self._bells.get(entry.account, ()):
                bell.set()
        if len(entries) == log.PAGE:
            self._changed.set()

    async def _save_when_due(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._presence_due):
                await self._to_save.wait()
        await asyncio.sleep(_SAVE_S)
        self._to_save.clear()
        now_s = asyncio.get_running_loop().time()
        if now_s >= self._presence_due:
            self._presence_due = now_s + _PRESENCE_S
            for streams in self._streams.values():
                self.sent(next(iter(streams)), 0)
        await self._save()

    async def _save(self) -> None:
        until_ms = self._clock.now_ms() + 2 * _PRESENCE_S * 1000
        saving = {key: (seq, key in self._streams) for key, seq in sorted(self._unsaved.items())}
        rows = [
            {"whose": key[0], "which": key[1], "seq": seq, "until_ms": until_ms * is_open}
            for key, (seq, is_open) in saving.items()
        ]
        if rows:
            await self._database.write(lambda db: db.execute(_SAVE, rows))
        for key, saved in saving.items():
            if (self._unsaved[key], key in self._streams) == saved:
                del self._unsaved[key]


def _discard(groups: defaultdict[Any, set[Any]], key: Any, member: object) -> None:
    groups[key].discard(member)
    if not groups[key]:
        del groups[key]


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await step()
        except TapelineError as error:
            logger.warning("Following the notification log waits: %s", error)
            await asyncio.sleep(1)
        except Exception:
            logger.exception("Following the notification log failed, and goes on")
            await asyncio.sleep(1)
