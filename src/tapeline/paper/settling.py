"""What a trade or a bar does to one book's resting orders, by the backtester's rules."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from math import isnan, nan
from typing import Literal, NamedTuple

from tapeline.core.instrument import Instrument
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.paper.amounts import exact, on_grid
from tapeline.paper.book import Book
from tapeline.paper.filling import Lot, Occasion, fill_resting, fillable, liquidate, with_slippage
from tapeline.paper.levels import Levels, Trigger
from tapeline.paper.offers import walk
from tapeline.paper.records import Order
from tapeline.simulator.fills import after_limit_fill, bracket_fill, reached, stop_fill, trailed
from tapeline.sources.flow.flow import Book as Depth


class Move(NamedTuple):
    """What the price did over a stretch of time. A `step` went straight from open to close."""

    open: float
    high: float
    low: float
    close: float
    start_ms: int
    end_ms: int
    shape: Literal["trade", "step", "bar"]
    missed_from_ms: int | None = None
    """For a backfilled bar: when the gap that it fills began."""

    def after(self, since_ms: int) -> "Move | None":
        """The part of it that surely came after an instant."""
        if self.start_ms >= since_ms:
            return self
        if self.end_ms <= since_ms:
            return None
        price, at_ms = self.close, self.end_ms
        return Move(price, price, price, price, at_ms, at_ms, "trade", self.missed_from_ms)

    def fills_at(self, trigger: Trigger) -> float:
        return stop_fill(trigger.direction, trigger.level, self.open, self.high, self.low)

    def trails(self, trigger: Trigger, instrument: Instrument) -> Decimal:
        """Where it leaves a trailing stop that it did not reach."""
        held = -trigger.direction
        stop = trailed(held, trigger.level, self.high if held > 0 else self.low, trigger.trail)
        return on_grid(exact(stop), instrument.tick, -held)

    def rest(self, order: Order, price: float) -> "Move":
        """What is left of it for the position that an order opened at this price."""
        high, low = self.high, self.low
        if self.shape != "bar":
            high, low = max(price, self.close), min(price, self.close)
        elif order.type == "limit" and price != self.open:
            high, low = after_limit_fill(order.side, price, high, low, self.close)
        return self._replace(open=price, high=high, low=low)


def bar_moves(bars: Series, from_ms: int, until_ms: int) -> Iterator[Move]:
    prices = zip(*(bars[name].tolist() for name in PRICE_COLUMNS), strict=True)
    times = zip(bars.time.tolist(), bars.available.tolist(), strict=True)
    for (first, high, low, last), (opens_ms, closes_ms) in zip(prices, times, strict=True):
        end_ms = max(opens_ms, min(closes_ms - 1, until_ms))
        yield Move(first, high, low, last, opens_ms, end_ms, "bar", from_ms)


class Settling:
    def __init__(
        self, book: Book, instrument: Instrument, move: Move, depth: Depth | None, *, late: bool
    ) -> None:
        self._book, self._instrument, self._move = book, instrument, move
        self._depth, self._late = depth, late
        self._position = book.position(instrument)
        self._exposed = move.after(self._position.since_ms)
        """The part of the move that can liquidate the position."""
        self._due, self._moves = Levels(), dict[str, Move]()

    def settle(self, order_ids: Sequence[str]) -> None:
        """Take them in the order in which the price met them; if unknown, the worse first."""
        for each in self._book.find(order_ids):
            if each.is_open and (move := self._move.after(each.since_ms)):
                self._consider(Trigger.of_order(each, self._book.id), move)
        while trigger := self._next():
            move = self._moves[trigger.key]
            price, order = move.fills_at(trigger), self._book.orders.get(trigger.key)
            if order is None or self._is_past_liquidation(order, price):
                liquidate(self._book, self._instrument, price, self._occasion(move, "trade"))
            if order is not None:
                self._due.remove(order.id)
                if order.is_open:
                    self._fill(order, move, price)

    def _consider(self, trigger: Trigger, move: Move) -> None:
        if not isnan(move.fills_at(trigger)):
            self._due.add(trigger)
            self._moves[trigger.key] = move

    def _next(self) -> Trigger | None:
        self._due.remove(self._book.id)
        if self._exposed and (ruin := Trigger.of_position(self._position, self._book.id)):
            self._consider(ruin, self._exposed)
        held, move = self._position.side or 1, self._exposed or self._move
        against, in_favour = self._due.nearest(-held), self._due.nearest(held)
        if not (against and in_favour):
            return against or in_favour
        price, is_against, _ = bracket_fill(
            held, against.level, in_favour.level, move.open, move.high, move.low
        )
        return against if is_against or isnan(price) else in_favour

    def _is_past_liquidation(self, order: Order, price: float) -> bool:
        """A jump past both a stop and the liquidation price leaves no time for the stop."""
        ruin = self._due.triggers.get(self._book.id)
        return order.is_open and reached(-self._position.side, price, ruin.level if ruin else nan)

    def _fill(self, order: Order, move: Move, price: float) -> None:
        book, instrument, side = self._book, self._instrument, order.side
        if not (quantity := fillable(book, instrument, order)):
            book.end(order, "Cancelled", "Its position was closed.")
            return
        if order.type == "limit" and order.price is not None:
            # It was in the book before the trade that went through it.
            is_better = move.shape != "trade" and side * (exact(price) - order.price) < 0
            lots = [Lot(exact(price) if is_better else order.price, quantity)]
            occasion = self._occasion(move, "trade")._replace(is_maker=True)
        elif self._depth and (levels := walk(self._depth, side, quantity)):
            # The book may be a second older than the trade, which shows what was left of it.
            worse = max if side > 0 else min
            lots = [Lot(worse(lot.price, exact(price)), lot.quantity) for lot in levels]
            if beyond := quantity - sum(lot.quantity for lot in lots):
                lots[-1] = Lot(lots[-1].price, lots[-1].quantity + beyond)
            occasion = self._occasion(move, "book")
        else:
            lots = [Lot(with_slippage(book, instrument, side, price), quantity)]
            occasion = self._occasion(move, "trade")
        occasion = occasion._replace(time_ms=max(occasion.time_ms, order.created_ms))
        exits, rest = fill_resting(book, instrument, order, lots, occasion), move.rest(order, price)
        if order.state == "Filled" and self._position.side == side:
            self._exposed = rest
        for each in exits:
            self._consider(trigger := Trigger.of_order(each, book.id), rest)
            if trigger.trail and each.id not in self._due.triggers:
                each.price = rest.trails(trigger, instrument)

    def _occasion(self, move: Move, priced_by: Literal["trade", "book"]) -> Occasion:
        if move.missed_from_ms is None:
            return Occasion(move.end_ms, move.end_ms, priced_by, self._late)
        return Occasion(max(move.start_ms, move.missed_from_ms), move.end_ms, "bar", self._late)
