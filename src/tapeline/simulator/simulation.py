"""An account that trades a strategy's signals: over all of history at once, or a bar at a time."""

import threading
from collections.abc import Sequence
from inspect import isfunction
from math import inf, nan
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tapeline.core.series import Floats
from tapeline.simulator import kernel
from tapeline.simulator.state import (
    OPEN,
    REASONS,
    Account,
    Order,
    Position,
    Rule,
    as_records,
    from_records,
)
from tapeline.simulator.tape import Signals, Tape
from tapeline.simulator.trading import TRADE_COLUMNS, trade_row

BPS = 1e-4
_ROWS_BEFORE_COMPILING = 30_000
_NO_FLAGS = np.empty(0, np.bool_)
_PNL = TRADE_COLUMNS.index("pnl")
_rows_seen = 0
_loading = threading.Lock()


class Costs(NamedTuple):
    fee_bps: float = 0.0
    slippage_bps: float = 0.0
    lot: float = 0.0
    """Entries are rounded down to a multiple of this; 0 allows any quantity."""


class Size(NamedTuple):
    equity_pct: float = 100.0
    risk_pct: float = 0.0
    """If not 0, it decides in place of `equity_pct`."""
    max_leverage: float = inf


class Trades:
    """A row for each exit, in the order of the exits."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Floats:
        return self.rows[:, TRADE_COLUMNS.index(name)]

    def pnl(self) -> Floats:
        """After fees, slippage and funding."""
        return self["pnl"]

    def return_pct(self) -> Floats:
        return 100 * self["pnl"] / (self["quantity"] * np.abs(self["entry_price"]))


class Fill(NamedTuple):
    market: int
    time_ms: int
    """The opening of the bar in which it happened."""
    side: float
    """1.0 for a buy, -1.0 for a sell."""
    quantity: float
    price: float
    fee: float
    reason: str
    """`entry`, or why a trade ended."""


class Simulation(msgspec.Struct):
    """All that is carried from one bar to the next."""

    account: Account
    positions: list[Position]
    orders: list[Order]

    @staticmethod
    def start(capital: float, size: Size, costs: Sequence[Costs]) -> "Simulation":
        """With one `Costs` for each market."""
        account = Account(
            float(capital), size.equity_pct / 100, size.risk_pct / 100, float(size.max_leverage)
        )
        positions = [
            Position(each.fee_bps * BPS, each.slippage_bps * BPS, float(each.lot), market)
            for market, each in enumerate(costs)
        ]
        return Simulation(account, positions, [Order() for _ in costs])

    def advance(
        self, tape: Tape, rules: Sequence[Rule], signals: Sequence[Signals]
    ) -> tuple[Trades, Floats]:
        """Trade the next bars. Gives the trades that ended, and the equity at each step's close."""
        if not len(self.positions) == len(tape.markets) == len(signals):
            raise ValueError("the tape, the signals and the account differ in their markets")
        equity = np.empty(len(tape.closes_at))
        data = _kernel_data(tape, [*rules, *self.positions, *self.orders], signals)
        walk = _walk_for(len(equity))
        if isfunction(walk):
            rows = walk(*data, rules, [self.account], self.positions, self.orders, equity)
            return Trades(rows), equity
        state = as_records([self.account]), as_records(self.positions), as_records(self.orders)
        rows = walk(*data, as_records(rules), *state, equity)
        [self.account] = from_records(Account, state[0])
        self.positions = from_records(Position, state[1])
        self.orders = from_records(Order, state[2])
        return Trades(rows), equity

    def step(self, tape: Tape, rules: Sequence[Rule], signals: Sequence[Signals]) -> list[Fill]:
        """Like `advance`, but gives each purchase and sale, in order, for a ledger."""
        held_before = {(each.market, each.entry_time) for each in self.positions if each.side}
        ended, _ = self.advance(tape, rules, signals)
        trades = [
            dict(zip(TRADE_COLUMNS, row, strict=True))
            for row in self.with_open_trades(ended).rows.tolist()
        ]
        entered: dict[tuple[int, int], float] = {}
        for trade in trades:
            key = int(trade["market"]), int(trade["entry_time"])
            entered[key] = entered.get(key, 0) + trade["quantity"]
        fills = []
        for trade in trades:
            key, side = (int(trade["market"]), int(trade["entry_time"])), trade["side"]
            if key not in held_before:
                held_before.add(key)
                fills.append(self._fill(*key, side, entered[key], trade["entry_price"], "entry"))
            if trade["reason"] != OPEN:
                time_ms, reason = int(trade["exit_time"]), REASONS[int(trade["reason"])]
                quantity, price = trade["quantity"], trade["exit_price"]
                fills.append(self._fill(key[0], time_ms, -side, quantity, price, reason))
        return sorted(fills, key=lambda fill: fill.time_ms)

    def with_open_trades(self, ended: Trades) -> Trades:
        """With what is still held added, valued at its last close."""
        held = _open_trades(self.positions)
        return Trades(np.concatenate([ended.rows, held])) if held else ended

    def to_json(self) -> bytes:
        """Fields are named, so a later release reads it. A level that is not set is null."""
        return msgspec.json.encode(self, enc_hook=lambda number: number.item())

    @staticmethod
    def from_json(text: bytes | str) -> "Simulation":
        def filled(fields: dict[str, Any], missing: float) -> dict[str, Any]:
            return {name: missing if value is None else value for name, value in fields.items()}

        saved = msgspec.json.decode(text)
        return Simulation(
            Account(**filled(saved["account"], inf)),
            [Position(**filled(each, nan)) for each in saved["positions"]],
            [Order(**filled(each, nan)) for each in saved["orders"]],
        )

    def _fill(
        self, market: int, time_ms: int, side: float, quantity: float, price: float, reason: str
    ) -> Fill:
        fee = quantity * abs(price) * self.positions[market].fee
        return Fill(market, time_ms, side, quantity, price, fee, reason)


class Trials:
    """Many strategies from the same start, with only what ranks them. Use it on one thread."""

    def __init__(self, start: Simulation, tape: Tape) -> None:
        self._tape, self._equity = tape, np.empty(len(tape.closes_at))
        self._state = [
            as_records([start.account]),
            as_records(start.positions),
            as_records(start.orders),
        ]
        # Restored as bytes, because NumPy copies records a field at a time.
        self._start = [(each.view(np.uint8).data, each.tobytes()) for each in self._state]
        self._rules: tuple[Sequence[Rule], Any] = (), None
        self._walk = _compiled_walk()

    def trade(self, rules: Sequence[Rule], signals: Sequence[Signals]) -> tuple[int, int, Floats]:
        """How many trades it makes and wins, and its equity, which the next call overwrites."""
        if rules is not self._rules[0]:
            self._rules = rules, as_records(rules)
        for memory, start in self._start:
            memory[:] = start
        data = _kernel_data(self._tape, rules, signals)
        ended = self._walk(*data, self._rules[1], *self._state, self._equity)
        held = _open_trades(from_records(Position, self._state[1]))
        wins = np.count_nonzero(ended[:, _PNL] > 0) + sum(row[_PNL] > 0 for row in held)
        return len(ended) + len(held), int(wins), self._equity


def _open_trades(positions: Sequence[Position]) -> list[tuple[float, ...]]:
    return [trade_row(each, 1.0, each.mark, OPEN, 0.0) for each in positions if each.side]


def _kernel_data(
    tape: Tape, parties: Sequence[Rule | Position | Order], signals: Sequence[Signals]
) -> tuple[Any, ...]:
    ends_session = tape.ends_session() if any(e.flat_at_close for e in parties) else _NO_FLAGS
    return (
        *tape.prices,
        tape.funding,
        ends_session,
        tape.market,
        tape.step_ends,
        *tape.pack(signals),
    )


def _compiled_walk() -> Any:
    with _loading:
        return kernel.compiled()


def _walk_for(rows: int) -> Any:
    """Python until this process has seen enough bars to be worth the wait for machine code."""
    global _rows_seen
    _rows_seen += rows
    # A strategy that runs forward takes a bar at a time, on the event loop, and must never wait.
    if _rows_seen <= _ROWS_BEFORE_COMPILING or rows < 8:
        return kernel.walk
    return _compiled_walk()
