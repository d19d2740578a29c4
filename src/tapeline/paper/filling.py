"""What a fill does: its entries, the exits that it attaches, and the orders that it cancels."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from tapeline.core.instrument import Instrument
from tapeline.paper.amounts import ZERO, dollars, exact, money, on_grid
from tapeline.paper.book import Book, closing_part, fill_entry
from tapeline.paper.records import Entry, Order, Position, PricedBy
from tapeline.simulator.fills import slipped


class Lot(NamedTuple):
    price: Decimal
    quantity: Decimal


class Occasion(NamedTuple):
    time_ms: int
    until_ms: int
    """The prices up to then are behind whatever the fill leaves."""
    priced_by: PricedBy
    late: bool = False
    is_maker: bool = False


def with_slippage(book: Book, instrument: Instrument, side: int, price: float) -> Decimal:
    """What a market or stop order gets where there is no order book to walk."""
    slippage = book.balance.slippage(instrument)
    if not slippage:
        return exact(price)
    return on_grid(exact(slipped(side, price, slippage)), instrument.tick, side) or exact(price)


def cash_needed(
    book: Book, instrument: Instrument, side: int, lots: Sequence[Lot], leverage: Decimal
) -> Decimal:
    """Margin and fee, less what closing frees. Nothing is needed only to reduce a position."""
    position, quantity = book.position(instrument), sum((lot.quantity for lot in lots), ZERO)
    if closing_part(position, side, quantity) == quantity:
        return ZERO
    position, rate, needed = replace(position), book.balance.fee_rate(instrument), ZERO
    for lot in lots:
        entry = fill_entry(position, side * lot.quantity, lot.price, leverage, 0)
        needed += entry.margin - entry.realized + money(lot.price * lot.quantity * rate)
        position.quantity += entry.quantity
        position.cost += entry.cost
        position.margin += entry.margin
    return max(needed, ZERO)


def fillable(book: Book, instrument: Instrument, order: Order) -> Decimal:
    if not order.reduce_only:
        return order.remaining
    return closing_part(book.position(instrument), order.side, order.remaining)


def fill_resting(
    book: Book, instrument: Instrument, order: Order, lots: Sequence[Lot], occasion: Occasion
) -> list[Order]:
    """The price or the position may have moved since its cash was set aside."""
    book.reserve(order, ZERO)
    needed = cash_needed(book, instrument, order.side, lots, order.leverage)
    if needed and needed > (available := book.balance.available):
        reason = f"When reached it needed {dollars(needed)}, and {dollars(available)} was free."
        book.end(order, "Rejected", reason)
        return []
    return fill(book, instrument, order, lots, occasion)


def fill(
    book: Book, instrument: Instrument, order: Order, lots: Sequence[Lot], occasion: Occasion
) -> list[Order]:
    """Gives the exits that it attached."""
    position = book.position(instrument)
    held, quantity = position.side, sum((lot.quantity for lot in lots), ZERO)
    opened = quantity - closing_part(position, order.side, quantity)
    rate = book.balance.fee_rate(instrument, is_maker=occasion.is_maker)
    for price, size in lots:
        entry = fill_entry(position, order.side * size, price, order.leverage, occasion.time_ms)
        entry.fee = money(price * size * rate)
        record(book, order, entry, occasion)
    if opened:
        position.leverage, position.symbol = order.leverage, order.symbol
    if not order.remaining:
        book.end(order, "Filled")
    elif order.reduce_only and not position.quantity:
        book.end(order, "Filled", "The position was smaller than the order.")
    if order.partner and not order.is_open:
        for partner in book.find([order.partner]):
            book.end(partner, "Cancelled", "The other exit of its entry filled.")
    if held and position.side != held:
        book.cancel_exits(instrument.id, "Its position was closed.")
    if not opened or order.type == "trailing":
        return []
    return attach_exits(book, instrument, order, Lot(lots[-1].price, opened), occasion.until_ms)


def record(book: Book, order: Order, entry: Entry, occasion: Occasion) -> None:
    assert entry.price is not None
    entry.order_id, entry.late, entry.role = order.id, occasion.late, order.role
    book.post(entry)
    position = book.positions[order.instrument]
    position.since_ms = max(position.since_ms, occasion.until_ms)
    order.filled += abs(entry.quantity)
    order.filled_value += abs(entry.quantity) * entry.price
    order.fee += entry.fee
    order.filled_ms, order.priced_by = occasion.time_ms, occasion.priced_by
    order.late |= occasion.late
    book.filled[order.id] = order


def attach_exits(
    book: Book, instrument: Instrument, entry: Order, lot: Lot, since_ms: int
) -> list[Order]:
    side, stop = entry.side, entry.stop_loss
    if entry.trail:
        trailing = on_grid(lot.price - side * entry.trail, instrument.tick, -side)
        stop = trailing if stop is None or side * (trailing - stop) > 0 else stop
    wanted = (
        ("stop_loss", "trailing" if entry.trail else "stop", stop, entry.trail),
        ("take_profit", "limit", entry.take_profit, None),
    )
    exits = [
        book.add(
            symbol=entry.symbol,
            instrument=entry.instrument,
            side=-side,
            type=kind,
            quantity=lot.quantity,
            created_ms=entry.filled_ms or since_ms,
            since_ms=since_ms,
            price=price,
            trail=trail,
            reduce_only=True,
            notify=entry.notify,
            role=role,
            parent=entry.id,
        )
        for role, kind, price, trail in wanted
        if price is not None
    ]
    if len(exits) == 2:
        exits[0].partner, exits[1].partner = exits[1].id, exits[0].id
    entry.exits = [*entry.exits, *(each.id for each in exits)]
    return exits


def closing_order(book: Book, position: Position, role: str, time_ms: int) -> Order:
    return book.add(
        symbol=position.symbol,
        instrument=position.instrument,
        side=-position.side,
        type="market",
        quantity=abs(position.quantity),
        created_ms=time_ms,
        since_ms=time_ms,
        role=role,
    )


def liquidate(book: Book, instrument: Instrument, price: float, occasion: Occasion) -> None:
    """A perpetual loses its margin, no more and no less. A short stock is bought back."""
    position = book.position(instrument)
    order = closing_order(book, position, "liquidation", occasion.time_ms)
    order.notify = True
    filled = with_slippage(book, instrument, order.side, price)
    entry = fill_entry(position, -position.quantity, filled, order.leverage, occasion.time_ms)
    if instrument.kind == "perpetual":
        entry.realized = max(entry.realized, -position.margin)
        entry.fee = position.margin + entry.realized
    else:
        entry.fee = money(filled * order.quantity * book.balance.fee_rate(instrument))
    record(book, order, entry, occasion)
    book.end(order, "Filled")
    book.cancel_exits(instrument.id, "Its position was liquidated.")
