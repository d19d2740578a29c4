"""Each connection's filters, and its offline queue, which is a cursor into the log."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, select, update

from tapeline.core.caller import Caller
from tapeline.core.clock import Clock
from tapeline.market.directory import pair_key
from tapeline.notify import log
from tapeline.notify.entries import Entry, kinds_for
from tapeline.store.changes import bump
from tapeline.store.database import Database, upsert
from tapeline.store.tables.notify import subscriptions

SUBSCRIPTIONS = "subscriptions"
_FILTERS_KEPT = 20


class Filter(msgspec.Struct):
    """An empty list lets everything through."""

    after_seq: int
    """It judges later entries only: a change of filters does not rewrite the queue."""
    symbols: list[str]
    markets: frozenset[str]
    """The symbols as they are matched: instruments' ids, and tickers for any venue."""
    kinds: list[str]

    def passes(self, entry: Entry) -> bool:
        if self.kinds and entry.kind not in self.kinds:
            return False
        ticker = pair_key(entry.instrument.partition(":")[2])
        return not self.markets or entry.instrument in self.markets or ticker in self.markets


class Subscription(NamedTuple):
    filters: list[Filter]
    sent_seq: int = 0
    revision: int = 0
    connected_until_ms: int = 0

    @staticmethod
    def of_row(row: Any) -> "Subscription":
        filters = msgspec.convert(row.filters, list[Filter])
        return Subscription(filters, row.sent_seq, row.revision, row.connected_until_ms)

    def wants(self, entry: Entry) -> bool:
        for each in reversed(self.filters):
            if entry.seq > each.after_seq:
                return each.passes(entry)
        return False


def _of(caller: Caller) -> dict[str, str]:
    return {"account": caller.account, "connection": caller.connection}


def find(connection: Connection, caller: Caller) -> Subscription:
    row = connection.execute(select(subscriptions).filter_by(**_of(caller))).first()
    return Subscription.of_row(row) if row else Subscription([])


class Subscriptions:
    def __init__(self, database: Database, clock: Clock, queue_s: float, queue_size: int) -> None:
        self._database, self._clock = database, clock
        self._queue_ms, self._queue_size = round(queue_s * 1000), queue_size

    def expired_ms(self) -> int:
        """What was logged by this time is no longer pushed."""
        return self._clock.now_ms() - self._queue_ms

    async def subscribe(
        self, caller: Caller, symbols: list[str], markets: frozenset[str], kinds: Sequence[str]
    ) -> None:
        def work(connection: Connection) -> None:
            revision, newest = bump(connection, SUBSCRIPTIONS), log.count_of(connection)
            earlier = [each for each in find(connection, caller).filters if each.after_seq < newest]
            filters = [*earlier, Filter(newest, symbols, markets, list(kinds))][-_FILTERS_KEPT:]
            changed = {"revision": revision, "filters": msgspec.to_builtins(filters)}
            connection.execute(
                upsert(connection, subscriptions)
                .values(**_of(caller), **changed, sent_seq=newest, connected_until_ms=0)
                .on_conflict_do_update(index_elements=list(_of(caller)), set_=changed)
            )

        await self._database.write(work)

    async def unsubscribe(self, caller: Caller) -> bool:
        def work(connection: Connection) -> bool:
            revision = bump(connection, SUBSCRIPTIONS)
            if not find(connection, caller).filters:
                return False
            mine = update(subscriptions).filter_by(**_of(caller))
            connection.execute(mine.values(revision=revision, filters=[]))
            return True

        return await self._database.write(work)

    def queued(
        self, connection: Connection, caller: Caller, subscription: Subscription, after_seq: int
    ) -> list[int]:
        """The numbers of the entries in a connection's offline queue, oldest first."""
        if not subscription.filters:
            return []
        recent = log.newest_first(
            connection,
            log.COLUMNS.account == caller.account,
            log.COLUMNS.seq > max(after_seq, subscription.filters[0].after_seq),
            log.COLUMNS.logged_ms > self.expired_ms(),
            log.COLUMNS.kind.in_(kinds_for(caller)),
        )
        wanted = islice(filter(subscription.wants, recent), self._queue_size)
        return [entry.seq for entry in wanted][::-1]
