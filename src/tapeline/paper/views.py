"""Orders, positions and entries as answers show them."""

from decimal import Decimal
from typing import Any, NamedTuple

from tapeline.core.instrument import is_simulated_id
from tapeline.core.times import iso
from tapeline.paper.amounts import exact, money, plain, text
from tapeline.paper.records import Entry, Order, Position


class Mark(NamedTuple):
    """A market's last price, or why there is none."""

    price: Decimal | None
    time_ms: int = 0
    problem: str | None = None


def order_view(order: Order, book: str) -> dict[str, Any]:
    view: dict[str, Any] = {
        "id": order.id,
        "symbol": order.symbol,
        "side": "buy" if order.side > 0 else "sell",
        "type": order.type if order.price is None else f"{order.type}@{text(order.price)}",
        "quantity": plain(order.quantity),
        "state": order.state,
        "instrument": order.instrument,
        "filled_quantity": plain(order.filled),
        "created_at": iso(order.created_ms),
    }
    if order.filled_ms is not None:
        view |= {"fill_price": exact(order.filled_value / order.filled), "fee": plain(order.fee)}
        view |= {"filled_at": iso(order.filled_ms), "priced_by": order.priced_by}
        view |= {"late": order.late}
    if_set = {
        "price" if order.type == "limit" else "stop_price": order.price,
        "trail": order.trail,
        "stop_loss": order.stop_loss,
        "take_profit": order.take_profit,
        "leverage": order.leverage if order.leverage != 1 else None,
        "reduce_only": order.reduce_only,
        "role": order.role,
        "reason": order.reason,
        "parent_order_id": order.parent,
        "exit_order_ids": order.exits,
        "client_order_id": order.client_order_id,
    }
    return view | _those_set(if_set) | labels(book, order.instrument)


def position_view(position: Position, mark: Mark, book: str) -> dict[str, Any]:
    price, quantity = mark.price, position.quantity
    unrealized = None if price is None else money(position.unrealized(price))
    view: dict[str, Any] = {
        "symbol": position.symbol,
        "side": "long" if quantity > 0 else "short",
        "quantity": plain(abs(quantity)),
        "entry_price": exact(position.cost / quantity),
        "current_price": price,
        "unrealized_pnl": unrealized,
        "instrument": position.instrument,
        "value": None if price is None else money(abs(quantity) * price),
        "price_time": None if price is None else iso(mark.time_ms),
        "opened_at": iso(position.opened_ms),
        "margin": plain(position.margin),
        "leverage": position.leverage,
        "liquidation_price": position.liquidation_price,
    }
    if mark.problem:
        view |= {"stale": True, "stale_reason": mark.problem}
    return view | labels(book, position.instrument)


def entry_view(entry: Entry) -> dict[str, Any]:
    view = {"number": entry.number, "time": iso(entry.time_ms), "kind": entry.kind}
    rate = "rate" if entry.kind == "funding" else "ratio"
    about: dict[str, Any] = {
        "instrument": entry.instrument,
        "order_id": entry.order_id,
        "role": entry.role,
    }
    about |= {rate: entry.ratio, "price": entry.price, "late": entry.late}
    amounts = ("quantity", "cost", "cash", "margin", "deposit", "realized", "fee", "funding")
    return view | _those_set(about) | {name: plain(getattr(entry, name)) for name in amounts}


def labels(book: str, *instrument_ids: str) -> dict[str, Any]:
    is_simulated = any(map(is_simulated_id, instrument_ids))
    return {"book": book, "paper": True} | ({"simulated": True} if is_simulated else {})


def _those_set(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
