"""What a book is worth at its markets' last prices, and how far it has fallen from its peak."""

import asyncio
from copy import copy
from decimal import Decimal
from math import prod
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, func, select

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Parts
from tapeline.core.times import LATEST_MS
from tapeline.market.symbols import Symbols
from tapeline.paper import drawdown
from tapeline.paper.amounts import ZERO, exact, money, plain
from tapeline.paper.offers import Offers
from tapeline.paper.records import (
    Balance,
    Entry,
    Position,
    read_balance,
    read_entry,
    read_position,
)
from tapeline.paper.splits import SplitNews
from tapeline.paper.views import Mark
from tapeline.paper.writing import NAMED, Writing, new_balance, write
from tapeline.research.runs.request import Terms
from tapeline.store.database import Database
from tapeline.store.tables.paper import entries, positions, simulations


class Statement(NamedTuple):
    """One snapshot of a book. One that does not exist yet has no id, and its starting cash."""

    book_id: str | None
    balance: Balance
    positions: dict[str, Position]
    """The open ones."""
    later: list[Entry]
    """Those after the equity was last marked."""
    traded_until_ms: int | None = None
    """The last close that a strategy has traded on all of its markets, until it is marked there."""


async def read_statement(parts: Parts, account: str, name: str) -> Statement:
    def work(connection: Connection) -> Statement:
        if not (row := connection.execute(NAMED, {"account": account, "name": name}).first()):
            balance = new_balance(Terms(), parts[Clock].now_ms())
            balance.cash = balance.deposit = exact(balance.peak)
            return Statement(None, balance, {}, [])
        balance = read_balance(row.body)
        held = select(positions.c.body).filter_by(book_id=row.id, is_open=True)
        found = map(read_position, connection.scalars(held.order_by(positions.c.instrument)))
        lines = select(entries.c.body).filter_by(book_id=row.id)
        later = connection.scalars(lines.where(entries.c.time_ms >= balance.marked_ms))
        by_market = {each.instrument: each for each in found}
        statement = Statement(row.id, balance, by_market, list(map(read_entry, later)))
        if not balance.strategy or balance.strategy.max_drawdown is not None:
            return statement
        slowest = select(func.min(simulations.c.until_ms)).filter_by(book_id=row.id)
        return statement._replace(traded_until_ms=connection.scalar(slowest) or 0)

    return await parts[Database].read(work)


async def marks_of(parts: Parts, account: str, statement: Statement) -> dict[str, Mark]:
    held = statement.positions

    async def mark(instrument_id: str) -> Mark:
        try:
            instrument = await _instrument(parts, account, instrument_id)
            found, position = await parts[Offers].mark(instrument), held[instrument_id]
            if found.price is None or position.managed_until_ms != LATEST_MS:
                return found
            # A strategy books a split with its next bar, and is in the old units until then.
            splits = await parts[SplitNews].since(instrument, position.since_ms)
        except TapelineError as error:
            return Mark(None, problem=error.message)
        return found._replace(price=exact(found.price * exact(prod(s.ratio for s in splits))))

    return dict(zip(held, await asyncio.gather(*map(mark, held)), strict=True))


async def update_drawdown(
    parts: Parts, account: str, statement: Statement, equity: Decimal | None
) -> None:
    """Bring the peak and the deepest drawdown up to now, here and in the stored book."""
    book_id, balance, held, later, traded_until_ms = statement
    strategy, now_ms, before = balance.strategy, parts[Clock].now_ms(), copy(balance)
    traded = {*held, *(each.instrument for each in later if each.instrument)}
    instruments = [await _instrument(parts, account, each) for each in traded]

    async def mark_closes(until_ms: int, timeframe: str | None) -> None:
        stretch = (balance.marked_ms, until_ms, timeframe)
        closes = await drawdown.closes_of(parts, instruments, later, *stretch)
        if len(curve := drawdown.equity_curve(balance, held, later, closes)):
            drawdown.note(balance, curve)
            balance.marked_ms = until_ms

    has_ended = False
    if strategy and traded_until_ms is not None:
        # Like its backtest, it is marked at the closes that it has traded, and no others.
        await mark_closes(traded_until_ms, strategy.request.timeframe)
        if has_ended := strategy.stopped_ms is not None:
            strategy.max_drawdown = balance.max_drawdown
    if not strategy or strategy.stopped_ms is not None:
        await mark_closes(now_ms, None)
        drawdown.note(balance, np.array([] if equity is None else [float(equity)]))

    def work(writing: Writing) -> None:
        book = writing.book(book_id or "")
        if book and (stored := book.balance).marked_ms == before.marked_ms:
            stored.peak = max(stored.peak, balance.peak)
            stored.max_drawdown = max(stored.max_drawdown, balance.max_drawdown)
            stored.marked_ms = balance.marked_ms
            if has_ended and strategy and stored.strategy and not book.running_alert:
                stored.strategy.max_drawdown = strategy.max_drawdown

    if has_ended or balance != before:
        await write(parts[Database], parts[Clock], work)


def equity_of(statement: Statement, marks: dict[str, Mark]) -> Decimal | None:
    unrealized = ZERO
    for key, position in statement.positions.items():
        if (price := marks[key].price) is None:
            return None
        unrealized += money(position.unrealized(price))
    return plain(statement.balance.cash + statement.balance.margin + unrealized)


def unpriced(marks: dict[str, Mark]) -> list[str]:
    return [f"{key} has no fresh price. {it.problem}" for key, it in marks.items() if it.problem]


async def _instrument(parts: Parts, account: str, instrument_id: str) -> Instrument:
    return (await parts[Symbols].resolve(instrument_id, account)).instrument
