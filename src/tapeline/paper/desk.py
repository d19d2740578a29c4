"""Changing books: placing and cancelling orders, resetting and deleting."""

from functools import partial

from sqlalchemy import delete

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.parts import Parts
from tapeline.market.symbols import Symbols
from tapeline.paper.offers import NeedsWholeBook, Offers, rejected
from tapeline.paper.placing import Placing, check_tradable
from tapeline.paper.statements import Statements, no_book
from tapeline.paper.tickets import Found, Placed, Ticket, find_order, repeated
from tapeline.paper.watcher import OrderWatcher
from tapeline.paper.writing import NAMED, Writing, write
from tapeline.research.runs.request import Terms
from tapeline.store.database import Database
from tapeline.store.tables.paper import books


class Desk:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._database, self._clock = parts, parts[Database], parts[Clock]

    async def place(self, account: str, name: str, ticket: Ticket) -> Placed:
        parts = self._parts
        try:
            instrument = (await parts[Symbols].resolve(ticket.symbol, account)).instrument
        except UpstreamError as error:
            raise rejected(f"It has no price. {error.message}", "stale_price") from error
        warnings = await parts[OrderWatcher].settle(account, name)
        if ticket.client_order_id and (
            first := await self._database.read(
                lambda db: repeated(db, account, name, ticket, instrument)
            )
        ):
            return first
        check_tradable(instrument)
        equity = None
        if ticket.risk_pct:
            equity, problems = await parts[Statements].equity(account, name)
            if problems:
                raise rejected(f"risk_pct needs the equity. {problems[0]}", "stale_price")
        offer = await parts[Offers].offer(instrument)

        def work(writing: Writing) -> Placed:
            if first := repeated(writing.connection, account, name, ticket, instrument):
                return first
            book = writing.named(account, name)
            placed = Placing(book, instrument, ticket, offer).place(equity, writing.now_ms)
            return placed._replace(notes=placed.notes + warnings)

        try:
            return await write(self._database, self._clock, work)
        except NeedsWholeBook:
            offer = await parts[Offers].offer(instrument, whole=True)
            return await write(self._database, self._clock, work)

    async def settled_order(self, account: str, order_id: str) -> Found:
        """It may turn out to have filled while nothing was watching."""
        find = partial(find_order, account=account, order_id=order_id)
        found = await self._database.read(find)
        if not found.order.is_open:
            return found
        await self._parts[OrderWatcher].settle(account, found.book_name)
        return await self._database.read(find)

    async def cancel(self, account: str, order_id: str) -> Found:
        await self.settled_order(account, order_id)

        def work(writing: Writing) -> Found:
            found = find_order(writing.connection, account, order_id)
            if (state := found.order.state) in ("Filled", "Rejected"):
                message = f"That paper order is already {state}, so there is nothing to cancel."
                raise TapelineError("conflict", message, state=state)
            if found.order.is_open and (book := writing.book(found.book_id)):
                book.end(order := book.find([found.order.id])[0], "Cancelled")
                return found._replace(order=order)
            return found

        return await write(self._database, self._clock, work)

    async def reset(self, account: str, name: str, terms: Terms) -> None:
        def work(writing: Writing) -> None:
            _delete(writing, account, name)
            writing.named(account, name, terms)

        await write(self._database, self._clock, work)

    async def delete(self, account: str, name: str) -> None:
        if not await write(self._database, self._clock, lambda w: _delete(w, account, name)):
            raise no_book(name)


def _delete(writing: Writing, account: str, name: str) -> bool:
    row = writing.connection.execute(NAMED, {"account": account, "name": name}).first()
    if row and row.alert_id:
        message = f"A strategy runs in book {name}. Cancel alert {row.alert_id} first."
        raise TapelineError("in_use", message)
    if row:
        writing.connection.execute(delete(books).filter_by(id=row.id))
    return row is not None
