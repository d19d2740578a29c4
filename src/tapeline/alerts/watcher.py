"""Watching alerts, and which process does it.

One process leads. On SQLite it also has every feed; on PostgreSQL those are shared out among all.
"""

import asyncio
import logging
from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, select

from tapeline.alerts import store
from tapeline.alerts.feed import Feed
from tapeline.alerts.forward import Brokers
from tapeline.alerts.heartbeat import Heartbeat
from tapeline.alerts.ledger import Ledger
from tapeline.alerts.roster import Roster
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.times import DAY_MS
from tapeline.research.watchlists import WATCHLISTS, Watchlists
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.leases import Lease, Leases
from tapeline.store.shares import Sharing, Tenure
from tapeline.store.tables.alerts import alert_feeds, alerts, arms
from tapeline.store.tables.coordination import leases

log = logging.getLogger(__name__)

WatchedBy = Literal["server", "client"]
"""A client is a stdio process, or `tapeline alerts watch`."""
TAKEOVER_S = 6
"""How long alerts go unwatched after their process is killed, if another is there."""
_WATCHING, _SERVING = "alerts", "alerts-server"
_TICK_S = 0.5
_CURSOR_TICKS = 20
_BUILT_IN_LISTS_S = 3600
_LAST_WRITE_S = 1
_OVERDUE_MS = 7 * DAY_MS
# The arms that have not been judged up to their alert's expiry, going by the saved cursors.
_LAGGING = (
    select(arms.c.alert_id, arms.c.feed)
    .join(alerts)
    .outerjoin(alert_feeds, alert_feeds.c.feed == arms.c.feed)
    .where(
        alerts.c.id.in_(bindparam("ids", expanding=True)),
        (alert_feeds.c.feed.is_(None) & arms.c.is_armed)
        | (alert_feeds.c.until_ms < alerts.c.expires_ms)
        | (alert_feeds.c.revision < alerts.c.revision),
    )
)


class Watcher:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._database, self._clock = parts, parts[Database], parts[Clock]
        self.role: WatchedBy = "server"
        self.rosters: dict[Roster, asyncio.Event] = {}
        """What this process watches, each with a bell that rings when an alert changes."""
        self.alongside: list[Callable[[], Awaitable[None]]] = []
        """Other work for the process that leads, for as long as it does."""
        self._is_running = False
        self._lists_changed = asyncio.Event()
        self._database.changes.watch(store.ALERTS, self._ring)
        self._database.changes.watch(WATCHLISTS, self._lists_changed.set)

    @property
    def feeds(self) -> Mapping[str, Feed]:
        return ChainMap(*(roster.feeds for roster in self.rosters))

    async def run(self) -> None:
        hold = partial(self._parts[Leases].hold, ttl_s=TAKEOVER_S)
        self._is_running = True
        try:
            jobs = [self.servers_first(lambda: hold(_WATCHING, self._lead))]
            if self._database.is_postgres:
                sharing = Sharing(self._database, self._clock, _WATCHING, TAKEOVER_S)
                jobs.append(self.servers_first(lambda: sharing.run(self._watch)))
            if self.role == "server":
                jobs.append(hold(_SERVING, lambda _: asyncio.Future()))
            await _until_one_ends(*jobs)
        finally:
            self._is_running = False

    async def servers_first(self, job: Callable[[], Awaitable[None]]) -> None:
        """A client does the job only while no server runs: it may lack the server's settings."""
        if self.role == "server":
            return await job()
        while True:
            await self._until_serving(False)
            await _until_one_ends(job(), self._until_serving(True))

    async def watched_by(self) -> WatchedBy | None:
        if self._is_running and self.role == "server":
            return "server"
        held = await self._held()
        if _SERVING in held:
            return "server"
        return "client" if held or self._is_running else None

    async def _held(self) -> set[str]:
        is_held = leases.c.expires_ms > self._clock.now_ms()
        find = select(leases.c.name).where(leases.c.name.in_((_WATCHING, _SERVING)), is_held)
        return await self._database.read(lambda db: set(db.scalars(find)))

    async def _until_serving(self, is_so: bool) -> None:
        while (_SERVING in await self._held()) != is_so:
            await asyncio.sleep(1)

    def _ring(self) -> None:
        for bell in self.rosters.values():
            bell.set()

    async def _lead(self, lease: Lease) -> None:
        await _until_one_ends(
            *([] if self._database.is_postgres else [self._watch(lease)]),
            _repeat(self._follow_lists),
            self._parts[Heartbeat].run(partial(self._caught_up, lease)),
            *(job() for job in self.alongside),
        )

    async def _caught_up(self, lease: Lease) -> None:
        """Until the database takes writes, and has the firings of this process."""
        while True:
            with suppress(TapelineError, TimeoutError):
                async with asyncio.timeout(TAKEOVER_S):  # A roster may end meanwhile.
                    await self._database.write(lease.confirm)
                    for roster in list(self.rosters):
                        await roster.written()
                if self.rosters or self._database.is_postgres:
                    return
            await asyncio.sleep(_TICK_S)

    async def _watch(self, lease: Lease | Tenure) -> None:
        ledger = Ledger(self._database, self._clock, lease)
        roster = Roster(self._parts, ledger, lease.covers)
        writing = asyncio.create_task(ledger.run())
        try:
            await roster.load()
            self.rosters[roster] = asyncio.Event()
            await _until_one_ends(
                asyncio.shield(writing),
                _repeat(partial(self._follow_alerts, roster)),
                _repeat(partial(self._report, roster)),
            )
        finally:
            if self.rosters.pop(roster, None) and not writing.done():
                for feed in roster.feeds.values():
                    roster.save_cursor(feed)
            roster.close()
            try:
                # What does not get written is found again by the next watcher.
                with suppress(TimeoutError):
                    async with asyncio.timeout(0 if writing.done() else _LAST_WRITE_S):
                        await ledger.written()
            finally:
                writing.cancel()
                await asyncio.gather(writing, return_exceptions=True)

    async def _follow_alerts(self, roster: Roster) -> None:
        (changed := self.rosters[roster]).clear()
        await roster.refresh()
        with suppress(TimeoutError):
            async with asyncio.timeout(60):
                await changed.wait()

    async def _follow_lists(self) -> None:
        self._lists_changed.clear()
        on_lists = select(alerts).where(store.IS_ACTIVE, alerts.c.watchlist.is_not(None))
        now_ms = self._clock.now_ms()
        for alert in await self._database.read(lambda db: db.execute(on_lists).all()):
            try:
                found = await self._parts[Watchlists].find(alert.account, alert.watchlist)
                members, since_ms = found.members, now_ms if found.is_built_in else found.dated_ms
            except TapelineError as error:
                if error.code != "not_found":
                    continue
                members, since_ms = (), now_ms
            live = [each for each in members if not each.startswith("FILE:")]
            await self._database.write(
                partial(
                    store.follow_list, alert=alert, members=live, since_ms=since_ms, now_ms=now_ms
                )
            )
        with suppress(TimeoutError):
            async with asyncio.timeout(_BUILT_IN_LISTS_S):
                await self._lists_changed.wait()

    async def _report(self, roster: Roster) -> None:
        """Save each feed's health when it changes, and its cursor now and then."""
        said: dict[str, tuple[Any, ...]] = {}
        while True:
            for tick in range(_CURSOR_TICKS):
                await asyncio.sleep(_TICK_S)
                before, said = said, {}
                for name, feed in roster.feeds.items():
                    health, last = feed.health(), before.get(name, (None, None, None))
                    until_ms = last[2] if tick else feed.until_ms
                    said[name] = (health["state"], health["waiting"], until_ms)
                    if said[name] != last:
                        roster.save_cursor(feed)
                if not tick % 4:
                    await self._retire_expired(roster)

    async def _retire_expired(self, roster: Roster) -> None:
        now_ms = self._clock.now_ms()
        due = select(alerts).where(store.IS_ACTIVE, alerts.c.expires_ms <= now_ms).limit(1000)

        def is_over(alert: Any) -> bool:
            feeds = [roster.feeds[arm.feed] for arm in roster.arms_of(alert.id)]
            is_judged = all(feed.until_ms >= alert.expires_ms for feed in feeds)
            is_judged &= alert.id not in awaited_elsewhere
            is_stuck = max(alert.expires_ms, roster.began_ms) < now_ms - _OVERDUE_MS
            return bool(alert.revision <= roster.revision and (is_judged or is_stuck))

        def work(connection: Connection) -> None:
            for alert in over:
                revision = bump(connection, store.ALERTS)
                same = due.filter_by(id=alert.id, revision=alert.revision)
                if connection.execute(same.with_for_update(key_share=True)).first():
                    store.end(connection, alert.id, "expired", revision, now_ms)
                    for broker in self._parts[Brokers]:
                        broker.stop(connection, alert.account, alert.id)

        def find(connection: Connection) -> tuple[Sequence[Any], set[str]]:
            if not (found := connection.execute(due).all()):
                return found, set()
            lagging = connection.execute(_LAGGING, {"ids": [alert.id for alert in found]})
            return found, {row.alert_id for row in lagging if not roster.holds(row.feed)}

        expired, awaited_elsewhere = await self._database.read(find)
        if over := list(filter(is_over, expired)):
            await roster.written()
            await self._database.write(work)


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    """The feeds stay open while the database is away."""
    while True:
        try:
            await step()
        except TapelineError as error:
            log.warning("Watching alerts met a failure, and goes on: %s", error)
            await asyncio.sleep(1)


async def _until_one_ends(*jobs: Awaitable[Any]) -> None:
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
