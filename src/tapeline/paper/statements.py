"""Reading books: balances, positions, orders and ledgers, each settled up to now first."""

from decimal import Decimal
from math import isnan
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.table import rounded
from tapeline.core.times import EARLIEST_MS, LATEST_MS, iso
from tapeline.paper.amounts import plain
from tapeline.paper.records import (
    Entry,
    Order,
    Position,
    read_entry,
    read_order,
    read_position,
)
from tapeline.paper.track_record import track_record
from tapeline.paper.valuation import (
    Statement,
    equity_of,
    marks_of,
    read_statement,
    unpriced,
    update_drawdown,
)
from tapeline.paper.views import labels, position_view
from tapeline.paper.watcher import OrderWatcher
from tapeline.paper.writing import NAMED
from tapeline.simulator import Simulation
from tapeline.store.database import Database
from tapeline.store.tables.paper import books, entries, orders, positions, simulations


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
        self._parts, self._database = parts, parts[Database]

    async def settle(self, account: str, name: str) -> list[str]:
        return await self._parts[OrderWatcher].settle(account, name)

    async def names(self, account: str) -> list[str]:
        found = select(books.c.name).filter_by(account=account).order_by(books.c.name)
        return await self._database.read(lambda db: list(db.scalars(found)))

    async def equity(self, account: str, name: str) -> tuple[Decimal | None, list[str]]:
        """None, and why, if something that is held has no price."""
        statement = await read_statement(self._parts, account, name)
        marks = await marks_of(self._parts, account, statement)
        return equity_of(statement, marks), unpriced(marks)

    async def balance(self, account: str, name: str) -> dict[str, Any]:
        warnings = await self.settle(account, name)
        statement = await read_statement(self._parts, account, name)
        balance, marks = statement.balance, await marks_of(self._parts, account, statement)
        equity, warnings = equity_of(statement, marks), warnings + unpriced(marks)
        try:
            await update_drawdown(self._parts, account, statement, equity)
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
            **labels(name),
            **({"simulated": True} if balance.is_simulated else {}),
        }
        if statement.book_id and balance.strategy:
            answer["strategy"] = await track_record(
                self._parts, account, statement.book_id, balance
            )
        if statement.book_id is None and (others := await self.names(account)):
            answer["note"] = f"This book has no order yet. In use: {', '.join(others[:20])}."
        return answer | ({"stale": True, "warnings": warnings} if warnings else {})

    async def positions(self, account: str, name: str) -> list[dict[str, Any]]:
        warnings = await self.settle(account, name)
        statement = await read_statement(self._parts, account, name)
        marks, views = await marks_of(self._parts, account, statement), []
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


def _less(amount: Decimal | None, other: Decimal) -> Decimal | None:
    return None if amount is None else plain(amount - other)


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
