"""Turns a ticket into an order: checks it, sizes it, and fills what the market offers now."""

from decimal import Decimal

import msgspec

from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.times import iso
from tapeline.market.names import DOLLARS
from tapeline.paper.amounts import ONE, ZERO, dollars, exact, on_grid, text
from tapeline.paper.book import Book, closing_part
from tapeline.paper.filling import Lot, Occasion, cash_needed, fill, with_slippage
from tapeline.paper.offers import NeedsWholeBook, Offer, rejected, walk
from tapeline.paper.records import Order
from tapeline.paper.tickets import Placed, Ticket, find_order

MOST_OPEN_ORDERS = 10_000
LEAST_VALUE = 1.0
"""In dollars, where the venue names no minimum."""


def check_tradable(instrument: Instrument) -> None:
    if instrument.kind not in ("spot", "perpetual", "stock", "fund"):
        problem = f"is of kind {instrument.kind}. Books trade spot, perpetuals, stocks and funds"
    elif instrument.quote not in DOLLARS:
        problem = f"is priced in {instrument.quote}. Books trade in {', '.join(DOLLARS)}"
    elif not instrument.active:
        problem = "is no longer traded"
    else:
        return
    raise rejected(f"{instrument.id} {problem}.", "not_tradable")


class Placing:
    """One ticket. Whatever raises here rolls the transaction back."""

    def __init__(self, book: Book, instrument: Instrument, ticket: Ticket, offer: Offer) -> None:
        self._book, self._instrument, self._ticket, self._offer = book, instrument, ticket, offer
        self._side, self._position = ticket.side, book.position(instrument, ticket.symbol)
        self._notes = [offer.note] if offer.note else []

    def place(self, equity: Decimal | None, now_ms: int) -> Placed:
        book, ticket, instrument = self._book, self._ticket, self._instrument
        self._check_book()
        old = self._replaced()
        is_spot_sale = instrument.kind == "spot" and self._side < 0 and self._position.side >= 0
        takes_over = old is not None and old.parent is not None and old.side == self._side
        reduces = ticket.reduce_only or is_spot_sale or takes_over
        is_trailing = ticket.type == "stop" and ticket.trail and (reduces or not ticket.stop_price)
        order = book.add(
            symbol=ticket.symbol,
            instrument=instrument.id,
            side=self._side,
            type="trailing" if is_trailing else ticket.type,
            quantity=ZERO,
            created_ms=now_ms,
            since_ms=now_ms,
            leverage=self._leverage(),
            reduce_only=reduces,
            notify=ticket.notify or bool(old and old.notify),
            client_order_id=ticket.client_order_id,
            fingerprint=ticket.fingerprint(instrument) if ticket.client_order_id else None,
        )
        if old and takes_over:
            order.role, order.parent, order.partner = old.role, old.parent, old.partner
            for partner in book.find([old.partner] if old.partner else []):
                partner.partner = order.id
        price = self._set_prices(order)
        order.quantity = self._quantity(order, price, equity, old)
        self._check_exits(order, price)
        self._take_and_rest(order, price, now_ms)
        return Placed(order, self._notes)

    def _check_book(self) -> None:
        book = self._book
        if alert_id := book.running_alert:
            raise rejected(
                f"A strategy runs in book {book.name}. Use another book, or cancel alert "
                f"{alert_id} to take its positions over.",
                "book_in_use",
            )
        rests = self._ticket.type != "market" or self._offer.opens_ms
        if book.balance.open_orders >= MOST_OPEN_ORDERS and rests and not self._ticket.replaces:
            raise rejected(f"A book may have {MOST_OPEN_ORDERS:,} open orders.", "too_many_orders")

    def _replaced(self) -> Order | None:
        if not self._ticket.replaces:
            return None
        book = self._book
        found = find_order(book.connection, book.account, self._ticket.replaces)
        old = found.order
        if found.book_id != book.id or old.instrument != self._instrument.id:
            message = f"The order to replace is for {old.instrument}, in book {found.book_name}."
            raise rejected(message, "not_replaceable")
        if not old.is_open:
            raise rejected(f"The order to replace is already {old.state}.", "not_replaceable")
        [old] = book.find([old.id])
        book.end(old, "Cancelled", "It was replaced.")
        return old

    def _leverage(self) -> Decimal:
        asked, position = self._ticket.leverage, self._position
        if self._instrument.kind != "perpetual":
            if asked not in (None, ONE):
                message = f"Only perpetuals, like BTCUSDT.P, take leverage: {self._instrument.id}"
                raise rejected(f"{message} is {self._instrument.kind}.", "leverage")
            return ONE
        return asked or (position.leverage if position.side == self._side else ONE)

    def _set_prices(self, order: Order) -> Decimal:
        """Gives the price at which it is expected to fill."""
        ticket, side, best = self._ticket, self._side, self._offer.best(self._side)
        order.trail = self._on_tick("trail", ticket.trail, 1)
        order.stop_loss = self._on_tick("stop_loss", ticket.stop_loss, -side)
        order.take_profit = self._on_tick("take_profit", ticket.take_profit, side)
        if order.type == "market":
            return best
        if order.type == "limit":
            order.price = limit = self._on_tick("price", ticket.price, -side) or best
            return best if side * (limit - best) > 0 and not self._offer.opens_ms else limit
        stop = self._on_tick("stop_price", ticket.stop_price, side)
        if order.type == "trailing" and order.trail:
            trailing = on_grid(best + side * order.trail, self._instrument.tick, side)
            stop = trailing if stop is None or side * (stop - trailing) > 0 else stop
            if stop <= 0:
                raise self._too_wide(order.trail, best)
        assert stop is not None
        self._check_side("A buy stop" if side > 0 else "A sell stop", stop, side, best)
        order.price = stop
        return stop

    def _check_exits(self, order: Order, price: Decimal) -> None:
        side, what = self._side, "a buy" if self._side > 0 else "a sell"
        trail = None if order.type == "trailing" else order.trail
        if not (order.stop_loss or order.take_profit or trail):
            return
        only_reduces = closing_part(self._position, side, order.quantity) == order.quantity
        if order.reduce_only or only_reduces or order.type == "trailing":
            raise rejected(
                "stop_loss, take_profit and trail attach to a market, limit or stop order that "
                "opens a position. To protect one that is open, place a stop and a limit with "
                "reduce_only: closing the position cancels the other.",
                "exits_on_an_exit",
            )
        if order.stop_loss:
            is_immediate = price == self._offer.best(side)
            exit_price = self._offer.best(-side) if is_immediate else price
            self._check_side(f"The stop_loss of {what}", order.stop_loss, -side, exit_price)
        if order.take_profit:
            self._check_side(f"The take_profit of {what}", order.take_profit, side, price)
        if trail and side > 0 and trail >= price:
            raise self._too_wide(trail, price)

    def _quantity(
        self, order: Order, price: Decimal, equity: Decimal | None, old: Order | None
    ) -> Decimal:
        ticket, instrument = self._ticket, self._instrument
        closable = abs(self._position.quantity) if self._position.side == -self._side else ZERO
        if ticket.risk_pct:
            self._check_exits(msgspec.structs.replace(order, quantity=closable + 1), price)
            distances = (order.trail, order.stop_loss and abs(price - order.stop_loss))
            assert equity is not None
            asked = max(equity, ZERO) * ticket.risk_pct / 100 / min(filter(None, distances))
        elif ticket.value:
            asked = ticket.value / price
        else:
            asked = ticket.quantity or (old.remaining if old else closable)
        quantity = on_grid(asked, instrument.lot)
        if order.reduce_only and (not closable or (quantity > closable and not ticket.reduce_only)):
            raise self._too_few_held(closable)
        if closable and (asked == closable or (order.reduce_only and asked > closable)):
            if asked > closable:
                self._notes.append(f"quantity was cut to the position's {text(closable)}.")
            return closable
        least = exact(max(instrument.lot or 0, instrument.min_quantity or 0))
        least_value = ZERO if quantity <= closable else exact(instrument.min_value or LEAST_VALUE)
        if not quantity or quantity < least or quantity * price < least_value:
            enough = max(least, on_grid(least_value / price, instrument.lot, 1))
            raise rejected(
                f"A quantity of {text(exact(asked))} is under the minimum for {instrument.id}, "
                f"which at this price is {text(enough)}.",
                "under_minimum",
            )
        if ticket.quantity and quantity != asked:
            self._notes.append(f"quantity was rounded down to {text(quantity)}, a whole lot.")
        return quantity

    def _take_and_rest(self, order: Order, price: Decimal, now_ms: int) -> None:
        book, instrument, offer = self._book, self._instrument, self._offer
        lots = self._takes(order)
        left = order.quantity - sum(lot.quantity for lot in lots)
        if order.type == "market" and left and not offer.opens_ms:
            raise rejected(
                f"The order book of {instrument.id} shows only {text(order.quantity - left)} on "
                "that side. Send less, or a limit order.",
                "book_too_thin",
            )
        rests_at = order.price
        if order.type != "limit" or rests_at is None:
            rests_at = with_slippage(book, instrument, order.side, float(price))
        rest = [Lot(rests_at, left)] if left else []
        self._check_cash(order, [*lots, *rest])
        if lots:
            occasion = Occasion(now_ms, now_ms, "book" if offer.depth else "trade")
            fill(book, instrument, order, lots, occasion)
        if rest and not order.reduce_only:
            book.reserve(order, cash_needed(book, instrument, order.side, rest, order.leverage))
        if offer.opens_ms:
            order.state = "Pending" if order.type == "market" else "Open"
            self._notes.append(f"The market is closed. Nothing fills before {iso(offer.opens_ms)}.")
        liquidation, stop = self._position.liquidation_price, order.stop_loss
        if lots and liquidation and stop and order.side * (liquidation - stop) >= 0:
            self._notes.append(f"It is liquidated at {text(liquidation)}, before its stop_loss.")

    def _takes(self, order: Order) -> list[Lot]:
        offer, side, limit = self._offer, order.side, order.price
        if offer.opens_ms or order.type not in ("market", "limit"):
            return []
        if offer.depth:
            lots = walk(offer.depth, side, order.quantity, limit)
            is_through = len(lots) == len(offer.depth.asks if side > 0 else offer.depth.bids)
            if is_through and not offer.is_whole:
                raise NeedsWholeBook
            return lots
        if limit is not None and side * (offer.best(side) - limit) > 0:
            return []
        price = with_slippage(self._book, self._instrument, side, float(offer.best(side)))
        is_past_limit = limit is not None and side * (price - limit) > 0
        return [Lot(limit if limit and is_past_limit else price, order.quantity)]

    def _check_cash(self, order: Order, lots: list[Lot]) -> None:
        book, instrument = self._book, self._instrument
        needed = cash_needed(book, instrument, order.side, lots, order.leverage)
        if not needed or needed <= (available := book.balance.available):
            return
        closing = closing_part(self._position, order.side, order.quantity)
        each = lots[-1].price * (1 / order.leverage + book.balance.fee_rate(instrument))
        fits = on_grid(closing + max(available, ZERO) / each, instrument.lot)
        reserved, what = book.balance.reserved, "margin" if order.leverage > 1 else "cash"
        held_back = f", after {dollars(reserved)} for open orders" if reserved else ""
        raise rejected(
            f"Too little {what}: it needs {dollars(needed)} with its fee, and book {book.name} has "
            f"{dollars(available)} available{held_back}. A quantity of {text(fits)} would fit.",
            "insufficient_funds",
        )

    def _on_tick(self, name: str, price: Decimal | None, direction: int) -> Decimal | None:
        if price is None:
            return None
        rounded = on_grid(price, self._instrument.tick, direction)
        if not rounded:
            raise rejected(f"{name} is under one tick, {self._instrument.tick}.", "under_minimum")
        if rounded != price:
            self._notes.append(f"{name} was rounded to {text(rounded)}, a whole tick.")
        return rounded

    def _check_side(self, what: str, level: Decimal, direction: int, price: Decimal) -> None:
        if direction * (level - price) <= 0:
            raise rejected(
                f"{what} is on the wrong side at {text(level)}: it must be "
                f"{'above' if direction > 0 else 'below'} {text(price)}.",
                "wrong_side",
            )

    def _too_wide(self, trail: Decimal, price: Decimal) -> TapelineError:
        message = f"trail is a distance in price, and {text(trail)} is no less than {text(price)}."
        return rejected(message, "wrong_side")

    def _too_few_held(self, closable: Decimal) -> TapelineError:
        instrument, held = self._instrument, "long" if self._side < 0 else "short"
        if self._ticket.reduce_only or instrument.kind != "spot":
            message = f"holds too little {held} in {instrument.id} to reduce: {text(closable)}."
        else:
            message = (
                f"holds {text(closable)} of {instrument.id}, and spot cannot be sold short. "
                "A perpetual, like BTCUSDT.P, can."
            )
        return rejected(f"Book {self._book.name} {message}", "insufficient_position")
