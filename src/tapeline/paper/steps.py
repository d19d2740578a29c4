"""One bar of a running strategy: trading it, and posting what happened to its book."""

from copy import deepcopy
from decimal import Decimal
from typing import Any, NamedTuple

from tapeline.core.instrument import Instrument
from tapeline.paper.amounts import ONE, ZERO, exact, money
from tapeline.paper.book import Book, fill_entry
from tapeline.paper.filling import Occasion, record
from tapeline.paper.records import Entry
from tapeline.research.runs.strategy import Strategy
from tapeline.simulator import Fill, Signals, Simulation, Tape
from tapeline.simulator.trading import TRADE_COLUMNS

_PRICES = ("stop", "target", "trail", "breakeven")


class Step(NamedTuple):
    """What happened in one bar."""

    closes_ms: int
    late: bool
    fills: list[Fill]
    trades: list[list[float]]
    funding: float


def trade_bar(
    simulation: Simulation, tape: Tape, strategy: Strategy, signals: Signals, late: bool
) -> Step:
    before = deepcopy(simulation)
    paid_before = before.account.funding_paid
    fills = simulation.step(tape, strategy.rules, [signals])
    ended = before.advance(tape, strategy.rules, [signals])[0].rows.tolist() if fills else []
    funding = simulation.account.funding_paid - paid_before
    return Step(int(tape.closes_at[0]), late, fills, ended, funding)


def post_step(book: Book, instrument: Instrument, symbol: str, step: Step) -> None:
    position, trades = book.position(instrument), iter(step.trades)
    for fill in step.fills:
        quantity, price, held = exact(fill.quantity), exact(fill.price), abs(position.quantity)
        if fill.reason != "entry" and quantity >= held * Decimal("0.999999999"):
            quantity = held
        order = book.add(
            symbol=symbol,
            instrument=instrument.id,
            side=int(fill.side),
            type="market",
            quantity=quantity,
            created_ms=fill.time_ms,
            since_ms=fill.time_ms,
            role=fill.reason,
        )
        entry = fill_entry(position, order.side * quantity, price, ONE, fill.time_ms)
        entry.fee = money(exact(fill.fee))
        if fill.reason == "entry":
            # A backtest may borrow, if only its fee and the gap to the next open.
            entry.margin = min(entry.margin, max(book.balance.cash - entry.fee, ZERO))
            position.leverage = round(abs(entry.cost) / entry.margin, 2) if entry.margin else ONE
        else:
            entry.trade = dict(zip(TRADE_COLUMNS, next(trades), strict=True))
        record(book, order, entry, Occasion(fill.time_ms, step.closes_ms, "bar", step.late))
        book.end(order, "Filled")
    if paid := money(exact(step.funding)):
        at_ms = step.closes_ms - 1
        book.post(Entry(kind="funding", time_ms=at_ms, instrument=instrument.id, funding=paid))


def rescale(simulation: Simulation, ratio: float) -> None:
    [held], [order] = simulation.positions, simulation.orders
    scaled: tuple[tuple[Any, tuple[str, ...], float], ...] = (
        (held, (*_PRICES, "mark", "entry_price", "best", "worst"), 1 / ratio),
        (order, (*_PRICES, "limit", "stop_entry"), 1 / ratio),
        (held, ("quantity", "first_quantity"), ratio),
        (order, ("quantity",), ratio),
    )
    for state, names, factor in scaled:
        for name in names:
            setattr(state, name, getattr(state, name) * factor)
