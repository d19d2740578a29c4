"""Deletes what has been kept long enough, a little at a time, so that other writers get turns."""

from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, delete, select

from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS
from tapeline.store.database import Database
from tapeline.store.tables.alerts import alerts
from tapeline.store.tables.notify import notifications
from tapeline.store.tables.replies import exports
from tapeline.store.tables.runs import run_results, runs

BATCH = 1000


async def prune(database: Database, settings: Settings, now_ms: int) -> None:
    logged_ms = now_ms - round(settings.notification_retention_days * DAY_MS)
    has_ended = (alerts.c.status != "active") & (alerts.c.changed_ms < logged_ms)
    old: list[tuple[Column[Any], ColumnElement[bool]]] = [
        (notifications.c.seq, notifications.c.logged_ms < logged_ms),
        (alerts.c.id, has_ended),
        (exports.c.token_hash, exports.c.expires_ms <= now_ms),
    ]
    if settings.run_retention_days:
        old.append((runs.c.id, runs.c.finished_ms < now_ms - settings.run_retention_days * DAY_MS))
    for key, is_old in old:
        while await database.write(partial(_delete_some, key=key, is_old=is_old)) == BATCH:
            pass


def _delete_some(connection: Connection, key: Column[Any], is_old: ColumnElement[bool]) -> int:
    keys = connection.scalars(select(key).where(is_old).limit(BATCH)).all()
    if key.table is runs:
        connection.execute(delete(run_results).where(run_results.c.run.in_(keys)))
    connection.execute(delete(key.table).where(key.in_(keys), is_old))
    return len(keys)
