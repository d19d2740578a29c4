"""One book inside a transaction. Cash and positions change only by entries in its ledger."""

import uuid
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, bindparam, select

from tapeline.core.instrument import Instrument
from tapeline.paper.amounts import ZERO, money, sign
from tapeline.paper.records import (
    PERPETUAL_MAINTENANCE,
    SHORT_STOCK_MAINTENANCE,
    Balance,
    Entry,
    Order,
    OrderState,
    Position,
    read_entry,
    read_order,
    read_position,
)
from tapeline.store.tables.paper import entries, orders, positions

_IDS_AT_ONCE = 5000
_ORDERS = select(orders.c.body).where(orders.c.id.in_(bindparam("ids", expanding=True)))
_POSITION = select(positions.c.body).filter_by(
    book_id=bindparam("book_id"), instrument=bindparam("instrument")
)
_EXITS = select(orders.c.id).filter_by(
    instrument=bindparam("instrument"), is_open=True, reduce_only=True, book_id=bindparam("book_id")
)


class Book:
    def __init__(
        self, connection: Connection, book_id: str, account: str, name: str, balance: Balance
    ) -> None:
        self.connection, self.id, self.account, self.name = connection, book_id, account, name
        self.balance = balance
        self.orders: dict[str, Order] = {}
        """Like `positions`, those that this transaction has read or made. All are saved."""
        self.positions: dict[str, Position] = {}
        self.entries: list[Entry] = []
        self.filled: dict[str, Order] = {}

    @property
    def running_alert(self) -> str | None:
        strategy = self.balance.strategy
        return strategy.alert_id if strategy and strategy.stopped_ms is None else None

    def find(self, ids: Sequence[str]) -> list[Order]:
        unread = [each for each in ids if each not in self.orders]
        for start in range(0, len(unread), _IDS_AT_ONCE):
            bodies = self.connection.scalars(_ORDERS, {"ids": unread[start : start + _IDS_AT_ONCE]})
            self.orders |= {order.id: order for order in map(read_order, bodies)}
        return [self.orders[each] for each in ids if each in self.orders]

    def position(self, instrument: Instrument, symbol: str | None = None) -> Position:
        if instrument.id not in self.positions:
            body = self.connection.scalar(_POSITION, self._key(instrument.id))
            is_perpetual = instrument.kind == "perpetual"
            self.positions[instrument.id] = (
                read_position(body)
                if body
                else Position(
                    instrument=instrument.id,
                    symbol=symbol or instrument.id,
                    maintenance=PERPETUAL_MAINTENANCE if is_perpetual else SHORT_STOCK_MAINTENANCE,
                )
            )
            self.balance.is_simulated |= instrument.is_simulated
        return self.positions[instrument.id]

    def held_before(self, position: Position, time_ms: int) -> Decimal:
        """The quantity just before an instant, whatever was traded since."""
        stored = select(entries.c.body).filter_by(**self._key(position.instrument))
        bodies = self.connection.scalars(stored.where(entries.c.time_ms >= time_ms))
        later = (
            entry.quantity
            for entry in (*map(read_entry, bodies), *self.entries)
            if entry.instrument == position.instrument and entry.time_ms >= time_ms
        )
        return position.quantity - sum(later)

    def add(self, **fields: Any) -> Order:
        self.balance.order_count += 1
        self.balance.open_orders += 1
        order = Order(id=str(uuid.uuid4()), number=self.balance.order_count, **fields)
        self.orders[order.id] = order
        return order

    def reserve(self, order: Order, amount: Decimal) -> None:
        self.balance.reserved += amount - order.reserved
        order.reserved = amount

    def end(self, order: Order, state: OrderState, reason: str | None = None) -> None:
        if order.is_open:
            self.reserve(order, ZERO)
            self.balance.open_orders -= 1
            order.state, order.reason = state, reason

    def cancel_exits(self, instrument_id: str, reason: str) -> None:
        self.find(list(self.connection.scalars(_EXITS, self._key(instrument_id))))
        for order in self.orders.values():
            if order.reduce_only and order.instrument == instrument_id:
                self.end(order, "Cancelled", reason)

    def post(self, entry: Entry) -> Entry:
        """Cash takes whatever makes the entry balance."""
        balance = self.balance
        entry.cash = entry.deposit + entry.realized - entry.fee - entry.funding - entry.margin
        entry.number = balance.entry_count = balance.entry_count + 1
        balance.deposit += entry.deposit
        balance.cash += entry.cash
        sums: list[Balance | Position] = [balance]
        if entry.instrument:
            position = self.positions[entry.instrument]
            side, position.quantity = position.side, position.quantity + entry.quantity
            position.cost += entry.cost
            position.changed_ms = max(position.changed_ms, entry.time_ms)
            if position.side not in (0, side):
                position.opened_ms = entry.time_ms
            sums.append(position)
        for each in sums:
            each.margin += entry.margin
            each.realized += entry.realized
            each.fee += entry.fee
            each.funding += entry.funding
        self.entries.append(entry)
        return entry

    def _key(self, instrument_id: str) -> dict[str, str]:
        return {"book_id": self.id, "instrument": instrument_id}


def closing_part(position: Position, side: int, quantity: Decimal) -> Decimal:
    return min(quantity, abs(position.quantity)) if position.side == -side else ZERO


def fill_entry(
    position: Position, quantity: Decimal, price: Decimal, leverage: Decimal, time_ms: int
) -> Entry:
    """What buying, or selling a negative quantity, does to a position, before its fee."""
    side = sign(quantity)
    closing = closing_part(position, side, abs(quantity))
    share = closing / abs(position.quantity) if closing else ZERO
    freed_cost, freed_margin = money(position.cost * share), money(position.margin * share)
    opened = money((abs(quantity) - closing) * price)
    return Entry(
        kind="fill",
        time_ms=time_ms,
        instrument=position.instrument,
        price=price,
        quantity=quantity,
        cost=side * opened - freed_cost,
        margin=money(opened / leverage) - freed_margin,
        realized=money(-side * closing * price) - freed_cost,
    )
