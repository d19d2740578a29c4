"""A strategy's forward record, in the figures of its backtest."""

import asyncio
from math import isnan
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.times import iso
from tapeline.paper.records import Balance, read_entry
from tapeline.paper.writing import Writing, write
from tapeline.research.runs.execute import execute
from tapeline.research.runs.work import Progress, tidy
from tapeline.simulator import Simulation, Trades
from tapeline.simulator.statistics import trade_figures
from tapeline.simulator.trading import TRADE_COLUMNS
from tapeline.store.database import Database
from tapeline.store.tables.paper import entries, simulations

_BACKTEST_S = 10
_COMPARED = (
    "window",
    "trade_count",
    "open_trades",
    "return_pct",
    "max_drawdown_pct",
    "win_rate_pct",
    "profit_factor",
    "average_trade_pct",
    "average_bars_held",
    "fees",
)


async def track_record(
    parts: Parts, account: str, book_id: str, balance: Balance
) -> dict[str, Any]:
    strategy = balance.strategy
    assert strategy is not None
    request, backtest = strategy.request, strategy.backtest

    def keep(writing: Writing) -> None:
        stored = book.balance.strategy if (book := writing.book(book_id)) else None
        if stored and stored.request == request:
            stored.backtest = backtest

    if backtest is None:
        try:
            async with asyncio.timeout(_BACKTEST_S):
                result = await execute(parts, account, request, Progress())
            backtest = _compared(result.summary)
            await write(parts[Database], parts[Clock], keep)
        except TapelineError as error:
            backtest = {"error": error.message}
        except TimeoutError:
            backtest = {"error": "Its bars are still being fetched. Ask again."}
    forward, waiting = await parts[Database].read(
        lambda db: (_forward_figures(db, book_id, balance), _decided(db, book_id))
    )
    return {
        "alert_id": strategy.alert_id,
        "script": strategy.label,
        "instruments": request.instruments,
        "timeframe": request.timeframe,
        "status": "running" if strategy.stopped_ms is None else "stopped",
        "next_bar": waiting if strategy.stopped_ms is None else [],
        "forward": forward,
        "backtest": backtest,
    }


def _forward_figures(connection: Connection, book_id: str, balance: Balance) -> dict[str, Any]:
    """As of the last closed bar. A trade still open is valued at its close, as in a backtest."""
    strategy = balance.strategy
    assert strategy is not None
    own = select(entries.c.body).filter_by(book_id=book_id)
    lines = map(read_entry, connection.scalars(own.where(entries.c.number >= strategy.first_entry)))
    rows = [[each.trade[name] for name in TRADE_COLUMNS] for each in lines if each.trade]
    trades = Trades(np.array(rows, np.float64).reshape(-1, len(TRADE_COLUMNS)))
    saved = connection.execute(select(simulations).filter_by(book_id=book_id)).all()
    for row in saved:
        trades = Simulation.from_json(row.body).with_open_trades(trades)
    until_ms = max((row.until_ms for row in saved), default=strategy.started_ms)
    fall = strategy.max_drawdown
    figures: dict[str, Any] = {
        **trade_figures(trades),
        "window": {"from": iso(strategy.started_ms), "to": iso(until_ms)},
        "open_trades": len(trades) - len(rows),
        "return_pct": 100 * float(trades.pnl().sum()) / strategy.request.terms.capital,
        "max_drawdown_pct": 100 * (balance.max_drawdown if fall is None else fall),
    }
    return _compared(tidy(figures))


def _decided(connection: Connection, book_id: str) -> list[dict[str, Any]]:
    """What the strategy does in the bar now forming. It is booked when that bar closes."""
    found = []
    for row in connection.execute(select(simulations).filter_by(book_id=book_id)):
        simulation, market = Simulation.from_json(row.body), {"instrument": row.instrument}
        [held], [order] = simulation.positions, simulation.orders
        if held.side and held.leaving:
            found.append(market | {"action": "exit", "quantity": held.quantity * held.leaving})
        if order.side:
            names = ("quantity", "limit", "stop_entry", "stop", "target", "trail")
            terms = {name: value for name in names if not isnan(value := getattr(order, name))}
            action = "enter_long" if order.side > 0 else "enter_short"
            found.append(market | {"action": action} | terms)
    return [tidy(each) for each in found]


def _compared(figures: dict[str, Any]) -> dict[str, Any]:
    return {name: figures[name] for name in _COMPARED}
