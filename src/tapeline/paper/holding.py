"""What happens to a position without a trade: funding, and stock splits."""

from collections.abc import Iterator
from decimal import Decimal

from sqlalchemy import select

from tapeline.core.instrument import Instrument
from tapeline.paper.amounts import ZERO, exact, money, on_grid, plain, text
from tapeline.paper.book import Book
from tapeline.paper.records import Entry, Order, Position
from tapeline.paper.splits import StockSplit
from tapeline.paper.writing import Writing
from tapeline.store.tables.paper import orders, positions


def pay_funding(
    writing: Writing, instrument: Instrument, time_ms: int, rate: Decimal, price: Decimal
) -> None:
    """By what was held at the settlement, however much later its rate is learnt."""
    for book, position, held in _holders(writing, instrument, time_ms):
        if book.balance.terms.funding and (paid := money(held * price * rate)):
            # What the cash cannot cover comes out of the margin.
            short = paid - max(book.balance.available, ZERO)
            entry = Entry(kind="funding", time_ms=time_ms, instrument=instrument.id, funding=paid)
            entry.price, entry.ratio = price, rate
            entry.margin = -min(max(short, ZERO), position.margin)
            book.post(entry)


def apply_split(writing: Writing, instrument: Instrument, split: StockSplit) -> None:
    """Quantities grow by the ratio and prices shrink by it. What was paid stays the same."""
    ratio, opens_ms = Decimal(split.ratio), split.opens_ms
    holders = {book: held for book, _, held in _holders(writing, instrument, opens_ms)}
    resting = select(orders.c.book_id, orders.c.id).filter_by(
        instrument=instrument.id, is_open=True
    )
    for book_id, order_id in writing.connection.execute(resting).all():
        if (book := writing.book(book_id)) is None:
            continue
        [order] = book.find([order_id])
        if order.created_ms < split.day_ms:
            _rescale(book, instrument, order, ratio)
            holders.setdefault(book, ZERO)
        elif order.created_ms < opens_ms:
            reason = "It was placed on the day of a split, before the open, in unknown units."
            book.end(order, "Cancelled", reason)
    for book, held in holders.items():
        post_split(book, instrument, held, ratio, opens_ms)


def post_split(
    book: Book, instrument: Instrument, held: Decimal, ratio: Decimal, time_ms: int
) -> None:
    """Also with nothing held: it tells that all later entries are in the new units."""
    book.position(instrument)
    entry = Entry(kind="split", time_ms=time_ms, instrument=instrument.id, ratio=exact(ratio))
    entry.quantity = plain(exact(held * ratio) - held)
    book.post(entry)


def _rescale(book: Book, instrument: Instrument, order: Order, ratio: Decimal) -> None:
    def scaled(price: Decimal | None, direction: int) -> Decimal | None:
        return price and on_grid(exact(price / ratio), instrument.tick, direction)

    side, quantity = order.side, exact(order.quantity * ratio)
    order.quantity = quantity if order.reduce_only else on_grid(quantity, instrument.lot)
    order.price = scaled(order.price, -side if order.type == "limit" else side)
    order.stop_loss = scaled(order.stop_loss, -side)
    order.take_profit = scaled(order.take_profit, side)
    order.trail = scaled(order.trail, 1)
    if order.remaining <= 0:
        reason = f"A split of {text(exact(ratio))} for 1 left it under one share."
        book.end(order, "Cancelled", reason)


def _holders(
    writing: Writing, instrument: Instrument, time_ms: int
) -> Iterator[tuple[Book, Position, Decimal]]:
    held_then = positions.c.is_open | (positions.c.changed_ms >= time_ms)
    found = select(positions.c.book_id).filter_by(instrument=instrument.id).where(held_then)
    for book_id in writing.connection.scalars(found).all():
        if book := writing.book(book_id):
            position = book.position(instrument)
            is_by_hand = position.managed_until_ms < time_ms
            if is_by_hand and (held := book.held_before(position, time_ms)):
                yield book, position, held
