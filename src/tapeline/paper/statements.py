"""Reading books: balances, positions, orders and ledgers, each settled up to now first."""

import asyncio
from copy import copy
from decimal import Decimal
from math import isnan, prod
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, func, select

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Parts
from tapeline.core.table import rounded
from tapeline.core.times import EARLIEST_MS, LATEST_MS, iso
from tapeline.market.symbols import Symbols
from tapeline.paper import drawdown
from tapeline.paper.amounts import ZERO, exact, money, plain
from tapeline.paper.offers import Offers
from tapeline.paper.records import (
    Balance,
    Entry,
    Order,
    Position,
    read_balance,
    read_entry,
    read_order,
    read_position,
)
from tapeline.paper.splits import SplitNews
from tapeline.paper.track_record import compared, decided, forward_figures
from tapeline.paper.views import Mark, labels, position_view
from tapeline.paper.watcher import OrderWatcher
from tapeline.paper.writing import NAMED, Writing, new_balance, write
from tapeline.research.runs.execute import execute
from tapeline.research.runs.request import Terms
from tapeline.research.runs.work import Progress
from tapeline.simulator import Simulation
from tapeline.store.database import Database
from tapeline.store.tables.paper import books, entries, orders, positions, simulations

_BACKTEST_S = 10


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


class Page(NamedTuple):
    rows: list[Any]
    total: int
    """From the page's first row to the end of the list."""


class Drawn(NamedTuple):
    """One market of a book, for a chart. Prices are in today's units, as its bars are."""

    fills: list[Entry]
    position: Position | None
    open_orders: list[Order]
    strategy_levels: dict[str, float]


class Statements:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._database, self._clock = parts, parts[Database], parts[Clock]

    async def settle(self, account: str, name: str) -> list[str]:
        return await self._parts[OrderWatcher].settle(account, name)

    async def names(self, account: str) -> list[str]:
        found = select(books.c.name).filter_by(account=account).order_by(books.c.name)
        return await self._database.read(lambda db: list(db.scalars(found)))

    async def equity(self, account: str, name: str) -> tuple[Decimal | None, list[str]]:
        """None, and why, if something that is held has no price."""
        statement = await self._read(account, name)
        marks = await self._marks(account, statement)
        return _equity(statement, marks), _problems(marks)

    async def balance(self, account: str, name: str) -> dict[str, Any]:
        warnings = await self.settle(account, name)
        statement = await self._read(account, name)
        balance, marks = statement.balance, await self._marks(account, statement)
        equity, warnings = _equity(statement, marks), warnings + _problems(marks)
        try:
            await self._mark(account, statement, equity)
        except TapelineError as error:
            warnings.append(f"Drawdown is as of {iso(balance.marked_ms)}. {error.message}")
        fall = None if equity is None else max(0, 1 - max(float(equity), 0) / balance.peak)
        gain = _less(equity, balance.deposit)
        answer = {
            "currency": "USD",
            "cash": plain(balance.cash),
            "available": plain(balance.available),
            "margin": plain(balance.margin),
            "equity": equity,
            "realized_pnl": plain(balance.realized),
            "unrealized_pnl": _less(equity, balance.cash + balance.margin),
            "fees": plain(balance.fee),
            "funding": plain(balance.funding),
            "return_pct": None if gain is None else rounded(float(100 * gain / balance.deposit)),
            "drawdown_pct": None if fall is None else rounded(100 * fall),
            "max_drawdown_pct": rounded(100 * balance.max_drawdown),
            "starting_cash": plain(balance.deposit),
            "started_at": iso(balance.created_ms),
            "positions": len(statement.positions),
            "open_orders": balance.open_orders,
            **labels(name, "SIM:" if balance.is_simulated else ""),
        }
        if statement.book_id and balance.strategy:
            answer["strategy"] = await self._strategy(account, statement.book_id, balance)
        if statement.book_id is None and (others := await self.names(account)):
            answer["note"] = f"This book has no order yet. In use: {', '.join(others[:20])}."
        return answer | ({"stale": True, "warnings": warnings} if warnings else {})

    async def positions(self, account: str, name: str) -> list[dict[str, Any]]:
        warnings = await self.settle(account, name)
        statement = await self._read(account, name)
        marks, views = await self._marks(account, statement), []
        exits = await self._database.read(lambda db: _exits(db, statement))
        for key, position in statement.positions.items():
            view = position_view(position, marks[key], name) | exits.get(key, {})
            views.append(view | staleness(key, warnings))
        return views

    async def orders(
        self, account: str, name: str, *, only_open: bool, before: int, limit: int
    ) -> Page:
        """Newest first."""
        where = [orders.c.book_id == _id_of(account, name)]
        where += [orders.c.is_open] if only_open else []
        where += [orders.c.number < before] if before else []
        return await self._database.read(lambda db: _page(db, orders, where, limit, read_order))

    async def ledger(self, account: str, name: str, *, before: int, limit: int) -> Page:
        """Newest first."""
        where = [entries.c.book_id == _id_of(account, name)]
        where += [entries.c.number < before] if before else []
        return await self._database.read(lambda db: _page(db, entries, where, limit, read_entry))

    async def drawn(
        self,
        account: str,
        name: str,
        instrument_id: str,
        start_ms: int = EARLIEST_MS,
        end_ms: int = LATEST_MS,
    ) -> Drawn:
        """The fills with `start_ms <= time_ms < end_ms`, oldest first, and what is open now."""
        await self.settle(account, name)
        key = {"book_id": _id_of(account, name), "instrument": instrument_id}

        def work(connection: Connection) -> Drawn:
            if not connection.execute(NAMED, {"account": account, "name": name}).first():
                raise no_book(name)
            lines = select(entries.c.body).filter_by(**key).where(entries.c.time_ms >= start_ms)
            fills, ratio = [], Decimal(1)
            for entry in map(read_entry, connection.scalars(lines.order_by(-entries.c.number))):
                if entry.kind == "split" and entry.ratio:
                    ratio *= entry.ratio
                elif entry.kind == "fill" and entry.price and entry.time_ms < end_ms:
                    entry.price, entry.quantity = entry.price / ratio, entry.quantity * ratio
                    fills.append(entry)
            held = connection.scalar(select(positions.c.body).filter_by(**key, is_open=True))
            resting = connection.scalars(select(orders.c.body).filter_by(**key, is_open=True))
            position = read_position(held) if held else None
            levels = {}
            if position and position.managed_until_ms == LATEST_MS:
                state = connection.execute(select(simulations.c.body).filter_by(**key)).scalar_one()
                levels = _strategy_levels(state)
            return Drawn(fills[::-1], position, list(map(read_order, resting)), levels)

        return await self._database.read(work)

    async def _read(self, account: str, name: str) -> Statement:
        def work(connection: Connection) -> Statement:
            if not (row := connection.execute(NAMED, {"account": account, "name": name}).first()):
                balance = new_balance(Terms(), self._clock.now_ms())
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

        return await self._database.read(work)

    async def _instrument(self, account: str, instrument_id: str) -> Instrument:
        return (await self._parts[Symbols].resolve(instrument_id, account)).instrument

    async def _marks(self, account: str, statement: Statement) -> dict[str, Mark]:
        async def mark(instrument_id: str) -> Mark:
            try:
                instrument = await self._instrument(account, instrument_id)
                found, position = await self._parts[Offers].mark(instrument), held[instrument_id]
                if found.price is None or position.managed_until_ms != LATEST_MS:
                    return found
                # A strategy books a split with its next bar, and is in the old units until then.
                splits = await self._parts[SplitNews].since(instrument, position.since_ms)
            except TapelineError as error:
                return Mark(None, problem=error.message)
            return found._replace(price=exact(found.price * exact(prod(s.ratio for s in splits))))

        held = statement.positions
        return dict(zip(held, await asyncio.gather(*map(mark, held)), strict=True))

    async def _mark(self, account: str, statement: Statement, equity: Decimal | None) -> None:
        """Bring the peak and the deepest drawdown up to now, here and in the stored book."""
        book_id, balance, held, later, traded_until_ms = statement
        strategy, now_ms, before = balance.strategy, self._clock.now_ms(), copy(balance)
        traded = {*held, *(each.instrument for each in later if each.instrument)}
        instruments = [await self._instrument(account, each) for each in traded]

        async def mark_closes(until_ms: int, timeframe: str | None) -> None:
            stretch = (balance.marked_ms, until_ms, timeframe)
            closes = await drawdown.closes_of(self._parts, instruments, later, *stretch)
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
            await write(self._database, self._clock, work)

    async def _strategy(self, account: str, book_id: str, balance: Balance) -> dict[str, Any]:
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
                    result = await execute(self._parts, account, request, Progress())
                backtest = compared(result.summary)
                await write(self._database, self._clock, keep)
            except TapelineError as error:
                backtest = {"error": error.message}
            except TimeoutError:
                backtest = {"error": "Its bars are still being fetched. Ask again."}
        forward, waiting = await self._database.read(
            lambda db: (forward_figures(db, book_id, balance), decided(db, book_id))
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


def no_book(name: str) -> TapelineError:
    message = f"No paper book {name}. A book begins with its first order."
    return TapelineError("not_found", message, param="book")


def staleness(instrument_id: str, warnings: list[str]) -> dict[str, Any]:
    own = [each for each in warnings if each.startswith(f"{instrument_id} ")]
    return {"stale": True, "stale_reason": own[0]} if own else {}


def _id_of(account: str, name: str) -> Any:
    return select(books.c.id).filter_by(account=account, name=name).scalar_subquery()


def _page(connection: Connection, table: Any, where: list[Any], limit: int, read: Any) -> Page:
    newest = select(table.c.body).where(*where).order_by(table.c.number.desc()).limit(limit)
    rows = list(map(read, connection.scalars(newest)))
    count = select(func.count()).select_from(table).where(*where)
    return Page(rows, connection.execute(count).scalar_one() if len(rows) == limit else len(rows))


def _equity(statement: Statement, marks: dict[str, Mark]) -> Decimal | None:
    unrealized = ZERO
    for key, position in statement.positions.items():
        if (price := marks[key].price) is None:
            return None
        unrealized += money(position.unrealized(price))
    return plain(statement.balance.cash + statement.balance.margin + unrealized)


def _less(amount: Decimal | None, other: Decimal) -> Decimal | None:
    return None if amount is None else plain(amount - other)


def _problems(marks: dict[str, Mark]) -> list[str]:
    return [f"{key} has no fresh price. {it.problem}" for key, it in marks.items() if it.problem]


def _exits(connection: Connection, statement: Statement) -> dict[str, dict[str, Any]]:
    """The nearest stop and target of each position."""
    exits: dict[str, dict[str, Any]] = {key: {} for key in statement.positions}
    of_book = {"book_id": statement.book_id}
    resting = select(orders.c.body).filter_by(**of_book, is_open=True, reduce_only=True)
    for order in map(read_order, connection.scalars(resting.where(orders.c.instrument.in_(exits)))):
        name = "take_profit" if order.type == "limit" else "stop_loss"
        nearer = min if (order.side < 0) == (order.type == "limit") else max
        if order.price is not None:
            levels = exits[order.instrument]
            levels[name] = nearer(levels.get(name, order.price), order.price)
    for row in connection.execute(select(simulations).filter_by(**of_book)):
        position = statement.positions.get(row.instrument)
        if position and position.managed_until_ms == LATEST_MS:
            exits[row.instrument] = {k: rounded(v) for k, v in _strategy_levels(row.body).items()}
    return exits


def _strategy_levels(state: str) -> dict[str, float]:
    [held] = Simulation.from_json(state).positions
    levels = {"stop_loss": held.stop, "take_profit": held.target}
    return {name: level for name, level in levels.items() if not isnan(level)}
