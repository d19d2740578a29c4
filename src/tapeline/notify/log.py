"""The log, as functions of a transaction, so that a writer commits its own rows along with it.

Entries are numbered from a locked counter: a sequence would commit out of order, and a reader's
cursor would step over the slower one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from tapeline.core.table import encode
from tapeline.notify.entries import Entry, Notice
from tapeline.store.changes import bump
from tapeline.store.database import upsert
from tapeline.store.tables.coordination import counters
from tapeline.store.tables.notify import deliveries, notifications, targets

NOTIFICATIONS = "notifications"
DELIVERIES = "deliveries"
PAGE = 200

COLUMNS = notifications.c
ENTRIES = select(*(COLUMNS[name] for name in Entry._fields))
_AFTER = ENTRIES.where(COLUMNS.seq > bindparam("seq")).order_by(COLUMNS.seq).limit(PAGE)
_TARGETS = (
    select(targets.c.id, targets.c.account, targets.c.name, targets.c.is_default)
    .where(targets.c.account.in_(bindparam("accounts", expanding=True)))
    .with_for_update(read=True, key_share=True)  # Not to be removed before the commit.
)


def append(connection: Connection, notices: Sequence[Notice], now_ms: int) -> None:
    """Log the notices whose keys are new, with their pending deliveries.

    Call it last in the transaction: it holds a lock that every other writer of the log needs.
    """
    if not notices:
        return
    last = bump(connection, NOTIFICATIONS, len(notices))
    numbered = dict(enumerate(notices, last - len(notices) + 1))
    rows = [
        {
            "seq": seq,
            "account": notice.account,
            "key": notice.key,
            "kind": notice.kind,
            "instrument": notice.instrument,
            "logged_ms": now_ms,
            "is_read": False,
            "params": encode({**notice.params, "notification_id": seq}).decode(),
            "extras": encode(notice.extras).decode(),
        }
        for seq, notice in numbered.items()
    ]
    insert = upsert(connection, notifications).on_conflict_do_nothing().returning(COLUMNS.seq)
    _enqueue(connection, {seq: numbered[seq] for seq in connection.scalars(insert, rows)}, now_ms)


def _enqueue(connection: Connection, logged: dict[int, Notice], now_ms: int) -> None:
    of_account = defaultdict(list)
    accounts = list({notice.account for notice in logged.values()})
    for target in connection.execute(_TARGETS, {"accounts": accounts}):
        of_account[target.account].append(target)
    pending = [
        {"target": target.id, "seq": seq}
        for seq, notice in logged.items()
        for target in of_account[notice.account]
        if (target.is_default if notice.deliver_to is None else target.name in notice.deliver_to)
    ]
    if pending:
        woken = targets.c.id.in_({delivery["target"] for delivery in pending})
        connection.execute(update(targets).where(woken).values(due_ms=now_ms))
        connection.execute(deliveries.insert(), pending)
        bump(connection, DELIVERIES)


def count_of(connection: Connection, topic: str = NOTIFICATIONS) -> int:
    """A topic's counter; by default, the number of the newest entry."""
    return connection.scalar(select(counters.c.value).filter_by(topic=topic)) or 0


def after(connection: Connection, seq: int, *where: ColumnElement[bool]) -> list[Entry]:
    """The next page of entries, oldest first."""
    found = connection.execute(_AFTER.where(*where) if where else _AFTER, {"seq": seq})
    return list(map(Entry._make, found))


def newest_first(connection: Connection, *where: ColumnElement[bool]) -> Iterator[Entry]:
    find = ENTRIES.where(*where).order_by(COLUMNS.seq.desc()).limit(PAGE)
    page = connection.execute(find).all()
    while page:
        yield from map(Entry._make, page)
        older = find.where(COLUMNS.seq < page[-1].seq)
        page = connection.execute(older).all() if len(page) == PAGE else []


def oldest(
    connection: Connection,
    *where: ColumnElement[bool],
    limit: int,
    max_bytes: int,
    drain: bool = False,
) -> list[dict[str, Any]]:
    """As many as fit, as they are polled. If more are left, the last one says how many."""
    if drain:
        where = (*where, COLUMNS.is_read.is_(False))
    find = ENTRIES.where(*where).order_by(COLUMNS.seq).limit(limit)
    rows: list[dict[str, Any]] = []
    for row in connection.execute(find.with_for_update(skip_locked=True) if drain else find).all():
        polled = Entry._make(row).polled()
        max_bytes -= len(encode(polled)) + 1
        if rows and max_bytes < 0:
            break
        rows.append(polled)
    if not rows:
        return rows
    numbers = [row["notification_id"] for row in rows]
    if drain:
        read = update(notifications).where(COLUMNS.seq.in_(numbers)).values(is_read=True)
        connection.execute(read)
    if more := connection.scalar(select(func.count()).where(*where, COLUMNS.seq > numbers[-1])):
        rows[-1]["more"] = more
    return rows
