"""A transaction that changes books.

Each begins by bumping the `paper` topic, whose row then stays locked. So on any database they run
one after another, and what one has read still holds at its commit.
"""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, bindparam, case, func, select

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.notify import log
from tapeline.notify.entries import Notice
from tapeline.paper.amounts import exact, money
from tapeline.paper.book import Book
from tapeline.paper.notices import asked_for
from tapeline.paper.records import Balance, Entry, body_of, read_balance
from tapeline.research.runs.request import Terms
from tapeline.store.changes import bump
from tapeline.store.database import Database, upsert
from tapeline.store.tables.paper import books, entries, markets, orders, positions

T = TypeVar("T")
PAPER = "paper"
MOST_BOOKS = 200
NAMED = select(books).filter_by(account=bindparam("account"), name=bindparam("name"))
_BY_ID = select(books).filter_by(id=bindparam("id"))
_CURSORS = ("heard_ms", "checked_ms", "funded_ms", "split_ms")
_statements: dict[tuple[str, Table], Any] = {}


class Writing:
    def __init__(self, connection: Connection, clock: Clock) -> None:
        self.connection, self.revision = connection, bump(connection, PAPER)
        self.now_ms = clock.now_ms()
        self._books: dict[str, Book] = {}

    def book(self, book_id: str) -> Book | None:
        """None if it has been reset."""
        if book_id in self._books:
            return self._books[book_id]
        row = self.connection.execute(_BY_ID, {"id": book_id}).first()
        return self._opened(row) if row else None

    def named(self, account: str, name: str, terms: Terms | None = None) -> Book:
        """A new name makes a new book."""
        if row := self.connection.execute(NAMED, {"account": account, "name": name}).first():
            return self._books.get(row.id) or self._opened(row)
        count = select(func.count()).where(books.c.account == account)
        if self.connection.execute(count).scalar_one() >= MOST_BOOKS:
            message = f"An account may have {MOST_BOOKS} paper books. Delete one, or use it again."
            raise TapelineError("too_large", message)
        balance = new_balance(terms or Terms(), self.now_ms)
        book = Book(self.connection, str(uuid.uuid4()), account, name, balance)
        book.post(Entry(kind="deposit", time_ms=self.now_ms, deposit=money(exact(balance.peak))))
        self._books[book.id] = book
        return book

    def save(self) -> list[Notice]:
        """Gives the notices of the fills that somebody has asked to hear of."""
        connection, notices = self.connection, []
        for book in self._books.values():
            self._save(book)
            notices += asked_for(connection, book)
        self._books = {}
        return notices

    def _opened(self, row: Any) -> Book:
        book = Book(self.connection, row.id, row.account, row.name, read_balance(row.body))
        self._books[book.id] = book
        return book

    def _save(self, book: Book) -> None:
        of_book = {"book_id": book.id, "revision": self.revision}
        named = {"id": book.id, "account": book.account, "name": book.name}
        self._put(books, [named | {"alert_id": book.running_alert, "body": body_of(book.balance)}])
        copied = ("id", "number", "client_order_id", "instrument", "is_open", "reduce_only")
        self._put(
            orders,
            [
                of_book | {name: getattr(each, name) for name in copied} | {"body": body_of(each)}
                for each in book.orders.values()
            ],
        )
        held = [each for each in book.positions.values() if each.changed_ms]
        self._put(
            positions,
            [
                of_book
                | {"instrument": each.instrument, "is_open": bool(each.quantity)}
                | {"changed_ms": each.changed_ms, "body": body_of(each)}
                for each in held
            ],
        )
        if book.entries:
            lines = [
                {"book_id": book.id, "number": each.number, "time_ms": each.time_ms}
                | {"instrument": each.instrument, "body": body_of(each)}
                for each in book.entries
            ]
            self.connection.execute(entries.insert(), lines)
        if not book.running_alert:
            since = {each.instrument: self.now_ms for each in book.orders.values()}
            since |= {
                each.instrument: min(self.now_ms, each.since_ms) if each.quantity else self.now_ms
                for each in held
            }
            self._watch(since)

    def _put(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(_replacing(self.connection, table), rows)

    def _watch(self, since: dict[str, int]) -> None:
        watched = {"is_watched": True, "revision": self.revision, "heard_revision": 0}
        self._put(
            markets,
            [
                watched | {"instrument": instrument} | dict.fromkeys(_CURSORS, since_ms)
                for instrument, since_ms in since.items()
            ],
        )


def new_balance(terms: Terms, now_ms: int) -> Balance:
    return Balance(terms=terms, created_ms=now_ms, peak=terms.capital, marked_ms=now_ms)


async def write(database: Database, clock: Clock, work: Callable[[Writing], T]) -> T:
    """If `work` raises, nothing has changed."""

    def whole(connection: Connection) -> T:
        writing = Writing(connection, clock)
        result = work(writing)
        log.append(connection, writing.save(), writing.now_ms)
        return result

    return await database.write(whole)


def _replacing(connection: Connection, table: Table) -> Any:
    """An INSERT that replaces a row. A market's cursors skip only a time when nothing waited."""
    kind = (connection.dialect.name, table)
    if kind not in _statements:
        insert = upsert(connection, table)
        new: dict[str, Any] = {
            c.name: insert.excluded[c.name] for c in table.c if not c.primary_key
        }
        if table is markets:
            for name in (*_CURSORS, "heard_revision"):
                stays = markets.c.is_watched | (markets.c[name] > new[name])
                new[name] = case((stays, markets.c[name]), else_=new[name])
        key = [column.name for column in table.primary_key]
        _statements[kind] = insert.on_conflict_do_update(index_elements=key, set_=new)
    return _statements[kind]
