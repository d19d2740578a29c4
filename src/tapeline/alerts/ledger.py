"""All that the watcher writes, in order: a firing commits with the state that led to it.

So a cursor never passes a firing that was not logged, and a restart repeats none.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, select, update

from tapeline.alerts.rules import STATE, Arm
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.notify import log
from tapeline.notify.entries import Notice
from tapeline.store.database import Database, upsert
from tapeline.store.leases import Lease
from tapeline.store.shares import Tenure
from tapeline.store.tables.alerts import alert_feeds, alerts, arms

logger = logging.getLogger(__name__)

_BATCH = 500
_IDS = alerts.c.id.in_(bindparam("ids", expanding=True))
_CURRENT = (
    select(alerts.c.id, alerts.c.version)
    .where(_IDS, alerts.c.status == "active")
    .order_by(alerts.c.id)
    .with_for_update(key_share=True)
)
_SAVE_ARM = (
    update(arms)
    .filter_by(alert_id=bindparam("of_alert"), instrument=bindparam("of_instrument"))
    .values({name: bindparam(name) for name in STATE})
)
_FINISH = (
    update(alerts)
    .where(_IDS, ~exists().where(arms.c.alert_id == alerts.c.id, arms.c.is_armed))
    .values(status="fired", changed_ms=bindparam("now_ms"))
)

Work = Callable[[Connection], Sequence[Notice]]
"""More to write along with an arm's state. It is run again if the transaction fails."""


class _Change(NamedTuple):
    arm: Arm
    state: dict[str, Any]
    notices: Sequence[Notice]
    work: Work | None


class Cursor(NamedTuple):
    feed: str
    until_ms: int
    revision: int
    health: dict[str, Any] | None
    """None removes it."""


class Ledger:
    def __init__(self, database: Database, clock: Clock, lease: Lease | Tenure) -> None:
        self._database, self._clock, self._lease = database, clock, lease
        self._queue: list[_Change | Cursor] = []
        self._written = 0
        self._bell, self._progress = asyncio.Event(), asyncio.Event()

    def note(self, arm: Arm, notices: Sequence[Notice] = (), work: Work | None = None) -> None:
        """Save the arm as it is now, if its alert has not been changed or cancelled meanwhile."""
        self._add(_Change(arm, arm.state(), notices, work))

    def advance(self, cursor: Cursor) -> None:
        self._add(cursor)

    async def written(self) -> None:
        """Until all that was noted before this call is committed."""
        count = self._written + len(self._queue)
        while self._written < count:
            await self._progress.wait()

    async def run(self) -> None:
        while True:
            await self._bell.wait()
            batch = self._queue[:_BATCH]
            try:
                await self._database.write(lambda db: self._commit(db, batch))  # noqa: B023
            except TapelineError as error:
                logger.warning("Firings wait for the database: %s", error)
                await asyncio.sleep(1)
                continue
            del self._queue[: len(batch)]
            self._written += len(batch)
            self._progress.set()
            self._progress.clear()
            if not self._queue:
                self._bell.clear()

    def _add(self, item: _Change | Cursor) -> None:
        self._queue.append(item)
        self._bell.set()

    def _commit(self, connection: Connection, batch: list[_Change | Cursor]) -> None:
        self._lease.confirm(connection)
        _save_cursors(connection, {item.feed: item for item in batch if isinstance(item, Cursor)})
        if not (changes := [item for item in batch if isinstance(item, _Change)]):
            return
        ids = list({change.arm.alert_id for change in changes})
        current = set(map(tuple, connection.execute(_CURRENT, {"ids": ids})))
        changes = [each for each in changes if (each.arm.alert_id, each.arm.version) in current]
        if not changes:
            return
        now_ms = self._clock.now_ms()
        states = [
            {"of_alert": arm.alert_id, "of_instrument": arm.instrument, **state}
            for arm, state, _, _ in changes
        ]
        connection.execute(_SAVE_ARM, states)
        if done := [change.arm.alert_id for change in changes if change.arm.is_done]:
            connection.execute(_FINISH, {"ids": done, "now_ms": now_ms})
        notices = [notice for change in changes for notice in change.notices]
        notices += [notice for each in changes if each.work for notice in each.work(connection)]
        log.append(connection, notices, now_ms)


def _save_cursors(connection: Connection, cursors: dict[str, Cursor]) -> None:
    if kept := [cursor._asdict() for cursor in cursors.values() if cursor.health is not None]:
        insert = upsert(connection, alert_feeds)
        latest = {name: insert.excluded[name] for name in Cursor._fields[1:]}
        connection.execute(insert.on_conflict_do_update(index_elements=["feed"], set_=latest), kept)
    if gone := [cursor.feed for cursor in cursors.values() if cursor.health is None]:
        connection.execute(delete(alert_feeds).where(alert_feeds.c.feed.in_(gone)))
