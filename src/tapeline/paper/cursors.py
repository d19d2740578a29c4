"""What is stored of a market's settlement: the rows that wait on it, and how far it has got."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, case, exists, select, update

from tapeline.core.instrument import Instrument
from tapeline.core.times import HOUR_MS
from tapeline.paper.amounts import exact, on_grid
from tapeline.paper.levels import Trigger
from tapeline.paper.records import read_order, read_position
from tapeline.paper.writing import Writing
from tapeline.store.tables.paper import books, markets, orders, positions

_CURSOR = select(markets).filter_by(instrument=bindparam("instrument"))


class Change(NamedTuple):
    key: str
    trigger: Trigger | None
    """None if it no longer waits for a price."""
    revision: int = 0


class Checkpoint(NamedTuple):
    instrument: Instrument
    revision: int
    heard_ms: int
    checked_ms: int


def cursor_of(connection: Connection, instrument_id: str) -> Any:
    return connection.execute(_CURSOR, {"instrument": instrument_id}).one()


def changes_after(
    connection: Connection, instrument_id: str, revision: int
) -> tuple[Any, list[Change]]:
    """The market's cursor, and its rows that have changed: after revision 0, the open ones."""
    cursor, changes = cursor_of(connection, instrument_id), []
    if cursor.revision <= revision:
        return cursor, []
    for table in (orders, positions):
        which = table.c.revision > revision if revision else table.c.is_open
        rows = select(*table.c["book_id", "revision", "body"]).filter_by(instrument=instrument_id)
        for book_id, changed, body in connection.execute(rows.where(which)):
            if table is positions:
                key, trigger = book_id, Trigger.of_position(read_position(body), book_id)
            else:
                key = (order := read_order(body)).id
                trigger = Trigger.of_order(order, book_id) if order.is_open else None
            changes.append(Change(key, trigger, changed))
    return cursor, changes


def save_trails(writing: Writing, instrument: Instrument, trails: Sequence[Trigger]) -> None:
    for trigger in trails:
        book = writing.book(trigger.book_id)
        for order in book.find([trigger.key]) if book else ():
            stop = on_grid(exact(trigger.level), instrument.tick, order.side)
            # Another process may have moved it further, or a split changed its units.
            is_same = order.is_open and float(order.trail or 0) == trigger.trail
            if is_same and order.price is not None and order.side * (order.price - stop) > 0:
                order.price, order.since_ms = stop, max(order.since_ms, trigger.since_ms)


def save_checkpoint(writing: Writing, checkpoint: Checkpoint) -> None:
    """A market that nothing waits on any more stops being watched."""
    instrument, revision, heard_ms, checked_ms = checkpoint
    is_later = (markets.c.heard_ms <= heard_ms) & (markets.c.heard_revision <= revision)
    writing.connection.execute(
        update(markets)
        .filter_by(instrument=instrument.id)
        .values(
            heard_ms=case((is_later, heard_ms), else_=markets.c.heard_ms),
            heard_revision=case((is_later, revision), else_=markets.c.heard_revision),
            checked_ms=case(
                (markets.c.checked_ms < checked_ms, checked_ms), else_=markets.c.checked_ms
            ),
            is_watched=_is_waited_on(instrument),
        )
    )


def _is_waited_on(instrument: Instrument) -> Any:
    resting = exists().where(orders.c.instrument == instrument.id, orders.c.is_open)
    held = positions.c.is_open
    if instrument.kind == "perpetual":
        next_hour_ms = markets.c.funded_ms - markets.c.funded_ms % HOUR_MS + HOUR_MS
        held = held | (positions.c.changed_ms >= next_hour_ms)  # type: ignore[assignment]
    by_hand = select(positions.c.book_id).join(books).where(books.c.alert_id.is_(None))
    return resting | by_hand.where(positions.c.instrument == instrument.id, held).exists()
