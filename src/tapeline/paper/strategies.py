"""A strategy that runs forward in a book: the backtester itself, given each bar as it closes."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from math import isclose, isnan
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from sqlalchemy import Connection, delete, select

from tapeline.core.caller import Caller
from tapeline.core.clock import Clock
from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError, bad_argument
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, LATEST_MS, iso
from tapeline.language import Script
from tapeline.market.bars import BarReader
from tapeline.market.flow import FlowReader
from tapeline.market.names import DOLLARS
from tapeline.notify.entries import Notice
from tapeline.paper.amounts import exact
from tapeline.paper.book import Book
from tapeline.paper.holding import post_split
from tapeline.paper.notices import fill_notice
from tapeline.paper.records import Forward, read_balance, read_position
from tapeline.paper.steps import Step, post_step, rescale, trade_bar
from tapeline.paper.writing import NAMED, Writing
from tapeline.research.loader import Loaded
from tapeline.research.runs.data import funding_paid
from tapeline.research.runs.request import (
    DEFAULT_BARS,
    MOST_BARS,
    MOST_INSTRUMENTS,
    RunRequest,
    Span,
    Terms,
)
from tapeline.research.runs.strategy import Strategy, new_simulation
from tapeline.simulator import Market, Signals, Simulation, Tape
from tapeline.store.database import Database, upsert
from tapeline.store.tables.paper import books, positions, simulations

_LEAST_SPLIT = 0.04


class Running(NamedTuple):
    """One strategy on one market."""

    alert_id: str
    symbol: str
    deliver_to: Sequence[str] | None


class Strategies:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._database, self._clock = parts, parts[Database], parts[Clock]

    async def admit(
        self, caller: Caller, name: str, script: Script, instruments: Sequence[Instrument]
    ) -> None:
        if "paper:write" not in caller.scopes:
            message = "Running a strategy in a book needs a credential with the scope paper:write."
            raise TapelineError("forbidden_scope", message, scopes=["paper:write"])
        for each in instruments:
            if each.quote not in DOLLARS:
                raise _refusal(f"A book is in dollars, and {each.id} is priced in {each.quote}.")
        key = {"account": caller.account, "name": name}
        row = await self._database.read(lambda db: db.execute(NAMED, key).first())
        needs_stops = row is not None and read_balance(row.body).terms.risk_pct
        if needs_stops and not all(entry.stop or entry.trail for entry in script.entries):
            raise _refusal(f"{name} sizes by risk_pct, so each entry needs `stop` or `trail`.")

    def start(
        self,
        connection: Connection,
        account: str,
        name: str,
        alert_id: str,
        label: str,
        request: RunRequest,
    ) -> None:
        """The book is the strategy's alone, so that the book's record is the strategy's."""
        writing = Writing(connection, self._clock)
        book = writing.named(account, name)
        balance = book.balance
        held = select(positions.c.instrument).filter_by(book_id=book.id, is_open=True)
        if other := book.running_alert:
            raise _refusal(f"Alert {other} already runs a strategy in {name}. Name another book.")
        if balance.open_orders or connection.execute(held).first():
            raise _refusal(
                f"{name} has open orders or positions, and a strategy needs a book to itself. "
                "Name a new book, or close them first."
            )
        if balance.cash <= 0:
            raise _refusal(f"{name} has no cash left. Reset it, or name another book.")
        terms = replace(balance.terms, capital=float(balance.cash))
        balance.strategy = Forward(
            alert_id=alert_id,
            label=label,
            request=replace(request, terms=terms),
            started_ms=writing.now_ms,
            first_entry=balance.entry_count + 1,
        )
        balance.peak, balance.max_drawdown = terms.capital, 0.0
        balance.marked_ms = writing.now_ms
        connection.execute(delete(simulations).filter_by(book_id=book.id))
        writing.save()

    def stop(self, connection: Connection, alert_id: str) -> None:
        """What it holds stays open, under its stop and its target, as if bought by hand."""
        if not (book_id := connection.scalar(select(books.c.id).filter_by(alert_id=alert_id))):
            return
        writing = Writing(connection, self._clock)
        if not (book := writing.book(book_id)) or not (strategy := book.balance.strategy):
            return
        strategy.stopped_ms = writing.now_ms
        saved = select(simulations, positions.c.body.label("position")).where(
            simulations.c.book_id == book_id
        )
        same = (positions.c.book_id == book_id) & (
            positions.c.instrument == simulations.c.instrument
        )
        for row in connection.execute(saved.join(positions, same)).all():
            position = book.positions[row.instrument] = read_position(row.position)
            position.managed_until_ms = position.since_ms = row.until_ms
            if position.quantity:
                _hand_over(book, row.instrument, Simulation.from_json(row.body), row.until_ms)
        writing.save()

    async def advance(
        self, running: Running, script: Script, loaded: Loaded, rows: range, late: Sequence[bool]
    ) -> Callable[[Connection], list[Notice]]:
        """What to write for these rows of `loaded.shown`."""
        instrument, interval = loaded.warm.bars.instrument, loaded.warm.bars.interval
        bars = loaded.shown.take(slice(rows.start, rows.stop))
        saved = await self._database.read(lambda db: _saved(db, running.alert_id, instrument))
        if saved is None:
            return lambda _: []
        simulation, terms = saved
        ratio = await self._split_ratio(simulation, instrument, interval)
        rescale(simulation, ratio)
        is_exposed = len(rows) > 1 or simulation.positions[0].side or simulation.orders[0].side
        pays = instrument.kind == "perpetual" and terms.funding and is_exposed
        funding = await self._funding(instrument, bars) if pays else None

        def trade() -> list[Step]:
            strategy = Strategy(script)
            when, levels = strategy.signals(loaded.values)
            steps = []
            for row, is_late in zip(rows, late, strict=True):
                one = slice(row, row + 1)
                tape = Tape.of([Market(loaded.shown.take(one), instrument.calendar, funding)])
                signals = Signals([each[one] for each in when], [each[one] for each in levels])
                steps.append(trade_bar(simulation, tape, strategy, signals, is_late))
            return [step for step in steps if step.fills or step.funding]

        steps = await self._parts[Compute].run(trade)

        def work(connection: Connection) -> list[Notice]:
            writing = Writing(connection, self._clock)
            book_id = connection.scalar(select(books.c.id).filter_by(alert_id=running.alert_id))
            if not (book := writing.book(book_id or "")):
                return []
            position = book.position(instrument, running.symbol)
            position.managed_until_ms = LATEST_MS
            if ratio != 1:
                post_split(book, instrument, position.quantity, Decimal(ratio), int(bars.time[0]))
            for step in steps:
                post_step(book, instrument, running.symbol, step)
            position.since_ms = int(bars.available[-1])
            state = {"until_ms": int(bars.available[-1]), "body": simulation.to_json().decode()}
            connection.execute(
                upsert(connection, simulations)
                .values(book_id=book.id, instrument=instrument.id, **state)
                .on_conflict_do_update(index_elements=["book_id", "instrument"], set_=state)
            )
            filled, book.filled = book.filled, {}
            writing.save()
            return [fill_notice(book, order, running.deliver_to) for order in filled.values()]

        return work

    async def _funding(self, instrument: Instrument, bars: Series) -> Series:
        """A settlement at a bar's close is part of that bar, so the bar waits for its rate."""
        end_ms = int(bars.available[-1])
        known = await self._parts[FlowReader].funding(instrument, end_ms - DAY_MS, end_ms + 1)
        times = known.rows.time
        is_due = len(times) > 1 and 2 * times[-1] - times[-2] <= end_ms
        if is_due and known.gaps:
            message = f"The bar that closed at {iso(end_ms)} waits for its funding rate."
            raise known.failure or TapelineError("data_not_ready", message)
        return await funding_paid(self._parts, instrument, bars)

    async def _split_ratio(
        self, simulation: Simulation, instrument: Instrument, interval: Interval
    ) -> float:
        """By what the last bar that it traded has been divided since."""
        held = simulation.positions[0]
        if instrument.adjustment != "splits" or isnan(held.mark):
            return 1.0
        read, at_ms = self._parts[BarReader].read, held.mark_time
        bars = (await read(instrument, interval, start_ms=at_ms, end_ms=at_ms + 1)).series
        measured = held.mark / float(bars["close"][0]) if len(bars) else 1.0
        if abs(measured - 1) < _LEAST_SPLIT:
            return 1.0
        simple = Fraction(max(measured, 1 / measured)).limit_denominator(20)
        stated = float(simple if measured > 1 else 1 / simple)
        return stated if isclose(stated, measured, rel_tol=0.005) else measured


def backtest_request(
    caller: Caller,
    source: str,
    uses: dict[str, str],
    settings: dict[str, Any],
    instrument_ids: list[str],
    timeframe: str,
    now_ms: int,
) -> RunRequest:
    """On a run's usual window, or as much of it as the caller's plan allows."""
    if len(instrument_ids) > MOST_INSTRUMENTS:
        raise _refusal(f"A strategy may trade {MOST_INSTRUMENTS} markets in one book.")
    plan = caller.plan
    count = min(DEFAULT_BARS, max(1, (plan.run_bars or MOST_BARS) // len(instrument_ids)))
    start_ms = plan.earliest_ms(Interval.parse(timeframe), now_ms)
    return RunRequest(
        source=source,
        uses=uses,
        settings=settings,
        instruments=instrument_ids,
        timeframe=timeframe,
        span=Span(now_ms, count, start_ms, is_default=True),
    )


def _saved(
    connection: Connection, alert_id: str, instrument: Instrument
) -> tuple[Simulation, Terms] | None:
    if not (row := connection.execute(select(books).filter_by(alert_id=alert_id)).first()):
        return None
    strategy = read_balance(row.body).strategy
    assert strategy is not None
    terms, count = strategy.request.terms, len(strategy.request.instruments)
    saved = select(simulations.c.body).filter_by(book_id=row.id, instrument=instrument.id)
    if body := connection.scalar(saved):
        return Simulation.from_json(body), terms
    # Markets' bars arrive apart, so each trades a share of the book on its own.
    share = replace(
        terms,
        capital=terms.capital / count,
        equity_pct=terms.equity_pct and terms.equity_pct * count,
        risk_pct=terms.risk_pct and terms.risk_pct * count,
    )
    return new_simulation(share, [instrument]), terms


def _hand_over(book: Book, instrument_id: str, simulation: Simulation, since_ms: int) -> None:
    position, [held] = book.positions[instrument_id], simulation.positions
    trail = None if isnan(held.trail) else exact(held.trail)
    wanted = (
        ("stop_loss", "trailing" if trail else "stop", held.stop, trail),
        ("take_profit", "limit", held.target, None),
    )
    for role, kind, price, distance in wanted:
        if np.isfinite(price):
            book.add(
                symbol=position.symbol,
                instrument=instrument_id,
                side=-position.side,
                type=kind,
                quantity=abs(position.quantity),
                created_ms=since_ms,
                since_ms=since_ms,
                price=exact(price),
                trail=distance,
                reduce_only=True,
                notify=True,
                role=role,
            )


def _refusal(message: str) -> TapelineError:
    return bad_argument("book", message)
