"""The alerts that a watcher holds in memory, by feed, kept in step with the database."""

import asyncio
import sys
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, select

from tapeline.alerts import store
from tapeline.alerts.bars import ScriptFeed
from tapeline.alerts.feed import Feed, Shift
from tapeline.alerts.forward import StrategyFeed
from tapeline.alerts.ledger import Cursor, Ledger
from tapeline.alerts.rules import STATE, Arm, Level, read_rule
from tapeline.alerts.splits import SplitAwareFeed
from tapeline.core.clock import Clock
from tapeline.core.parts import Parts
from tapeline.notify.log import count_of
from tapeline.store.database import Database
from tapeline.store.tables.alerts import alert_feeds, alerts, arms

_PAGE = 1000
_ALERTS = select(*alerts.c["id", "account", "version", "revision", "status", "rule"])
_ARMS = select(*arms.c[("alert_id", "instrument", "feed", *STATE)]).order_by(arms.c.alert_id)


class Roster:
    def __init__(self, parts: Parts, ledger: Ledger, covers: Callable[[str], bool]) -> None:
        self._covers = covers
        self._database, self._ledger = parts[Database], ledger
        self.began_ms, self.written = parts[Clock].now_ms(), ledger.written
        self._shift = Shift(parts, ledger, self.began_ms, self._retire, self.save_cursor)
        self.feeds: dict[str, Feed] = {}
        self.revision = 0
        """Every change up to this one is in the feeds."""
        self._arms: dict[str, list[Arm]] = {}
        self._done: set[str] = set()
        """Alerts with an arm that is done, which is remembered until the database knows."""
        self._cursors: dict[str, Any] = {}

    async def load(self) -> None:
        """Take up every active alert from where the last watcher left it."""
        revision, cursors = await self._database.read(
            lambda db: (count_of(db, store.ALERTS), db.execute(select(alert_feeds)).all())
        )
        self._cursors = {cursor.feed: cursor for cursor in cursors if self.holds(cursor.feed)}
        await self._read(store.IS_ACTIVE)
        self.revision = revision
        for name in self._cursors.keys() - self.feeds.keys():
            self._ledger.advance(Cursor(name, 0, 0, None))
        self._cursors = {}
        self._tidy(list(self.feeds))

    async def refresh(self) -> None:
        """Take up what has changed."""
        done, self._done = self._done, set()
        await self._ledger.written()
        for alert_id in done - self._done:
            if not self.arms_of(alert_id):
                self._arms.pop(alert_id, None)
        revision = await self._database.read(lambda db: count_of(db, store.ALERTS))
        if revision > self.revision:
            touched = await self._read(alerts.c.revision > self.revision)
            self.revision = revision
            self._tidy(touched)

    def holds(self, feed: str) -> bool:
        """All the feeds of a market go together, so that it is listened to once."""
        return self._covers(feed.partition(" ")[0])

    def arms_of(self, alert_id: str) -> list[Arm]:
        return [arm for arm in self._arms.get(alert_id, ()) if not arm.is_dropped]

    def save_cursor(self, feed: Feed) -> None:
        if self.feeds.get(feed.name) is feed:
            self._ledger.advance(Cursor(feed.name, feed.until_ms, self.revision, feed.health()))

    def close(self) -> None:
        while self.feeds:
            self.feeds.popitem()[1].close()

    async def _read(self, which: Any) -> set[str]:
        touched: set[str] = set()
        after = 0
        while True:
            page, rows = await self._database.read(partial(_page, which=which, after=after))
            arm_rows = {key: list(each) for key, each in groupby(rows, lambda row: row.alert_id)}
            for alert in page:
                own = [row for row in arm_rows.get(alert.id, ()) if self.holds(row.feed)]
                if own or alert.id in self._arms:
                    touched |= self._take(alert, own)
            if len(page) < _PAGE:
                return touched
            after = page[-1].revision

    def _take(self, alert: Any, rows: list[Any]) -> set[str]:
        rule, before = read_rule(alert.rule), self._arms.pop(alert.id, [])
        wanted = {row.instrument: row for row in rows if row.is_armed or rule.repeat}
        kept = []
        for arm in before:
            # What is in memory is ahead of the database, so it stays unless armed afresh.
            if arm.version == alert.version and wanted.pop(arm.instrument, None):
                arm.rule = rule
                kept.append(arm)
            elif not arm.is_dropped:
                self.feeds[arm.feed].remove(arm)
        account = sys.intern(alert.account)
        for _, instrument, feed, *state in wanted.values():
            names = (sys.intern(instrument), sys.intern(feed))
            kept.append(arm := Arm(alert.id, account, alert.version, rule, *names, *state))
            self._add(arm, alert.revision)
        if kept:
            self._arms[alert.id] = kept
        return {arm.feed for arm in (*before, *kept)}

    def _add(self, arm: Arm, revision: int) -> None:
        cursor = self._cursors.get(arm.feed)
        if arm.feed not in self.feeds:
            is_level = isinstance(arm.rule.condition, Level)
            kind = SplitAwareFeed if is_level else StrategyFeed if arm.rule.book else ScriptFeed
            self.feeds[arm.feed] = kind(arm.feed, self._shift)
            self.feeds[arm.feed].evaluated_ms = cursor and cursor.health["evaluated_ms"]
        was_judged = cursor is not None and revision <= cursor.revision
        from_ms = max(arm.since_ms, cursor.until_ms) if cursor and was_judged else arm.since_ms
        self.feeds[arm.feed].add(arm, from_ms)

    def _retire(self, arm: Arm) -> None:
        feed = self.feeds[arm.feed]
        feed.remove(arm)
        if not feed.arms:
            # Later, since this is called from within the feed's own work.
            asyncio.get_running_loop().call_soon(self._tidy, [arm.feed])
        self._done.add(arm.alert_id)

    def _tidy(self, names: Iterable[str]) -> None:
        for name in names:
            if (feed := self.feeds.get(name)) and feed.arms:
                feed.start()
            elif feed:
                self.feeds.pop(name).close()
                self._ledger.advance(Cursor(name, 0, 0, None))


def _page(connection: Connection, which: Any, after: int) -> tuple[list[Any], list[Any]]:
    """Alerts in the order of their revisions, and the arms of those that are active."""
    find = _ALERTS.where(which, alerts.c.revision > after).order_by(alerts.c.revision).limit(_PAGE)
    page = list(connection.execute(find))
    active = [alert.id for alert in page if alert.status == "active"]
    return page, list(connection.execute(_ARMS.where(arms.c.alert_id.in_(active))))
