"""Runs of strategies: trades, equity, and figures that say what they assume."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapeline.core.series import Floats, Series
from tapeline.core.times import DAY_MS, iso
from tapeline.language import Script
from tapeline.market.names import DOLLARS
from tapeline.research.runs.data import RunData
from tapeline.research.runs.request import Terms
from tapeline.research.runs.rows import MARKET
from tapeline.research.runs.strategy import Strategy, costs_of, new_simulation, size_of
from tapeline.research.runs.work import Result, tidy
from tapeline.simulator import Market, Rule, Signals, Simulation, Tape, Trades
from tapeline.simulator.state import NO_LEVEL, OPEN, Account
from tapeline.simulator.statistics import (
    YEAR_MS,
    Curve,
    buy_and_hold,
    measured_steps,
    steps_per_year,
    trade_figures,
)

SMALL_SAMPLE = 30
MOST_EQUITY_ROWS = 20_000
_BORROWING = 1.05
_FILLS = (
    "Decided at a bar's close, filled at the next open. A gap past a stop or target fills at the "
    "open. A bar that touches both takes the stop. Limits and targets fill when touched, with no "
    "slippage."
)


class Traded(NamedTuple):
    simulation: Simulation
    trades: Trades
    equity: Floats
    mistakes: list[str]


class Backtester:
    """One account over one run's data, for any number of scripts and from any thread."""

    def __init__(self, data: RunData, terms: Terms) -> None:
        self.data, self.terms, self._instruments = data, terms, data.instruments
        pairs = zip(data.markets, self._instruments, strict=True)
        self.tape = Tape.of([Market(m.shown, i.calendar, data.funding.get(i.id)) for m, i in pairs])
        self.measured = measured_steps(self.tape, data.interval)
        self.closes_at = self.tape.closes_at[self.measured]
        self.steps_per_year, self._annualised_by = steps_per_year(
            self.tape,
            self.closes_at,
            data.interval,
            trusts_calendar=all(i.kind != "file" for i in self._instruments),
        )

    def fresh(self) -> Simulation:
        return new_simulation(self.terms, self._instruments)

    def trade(self, rules: Sequence[Rule], signals: Sequence[Signals]) -> Traded:
        simulation = self.fresh()
        ended, equity = simulation.advance(self.tape, rules, signals)
        return Traded(
            simulation,
            simulation.with_open_trades(ended),
            equity[self.measured],
            _mistakes(self.tape, rules, signals),
        )

    def trade_script(self, script: Script) -> Traded:
        strategy = Strategy(script)
        return self.trade(
            strategy.rules, [strategy.signals(each.values) for each in self.data.markets]
        )

    def result(self, traded: Traded) -> Result:
        (simulation, trades, equity, mistakes), capital = traded, self.terms.capital
        start_ms = min(int(each.bars.time[0]) for each in self.tape.markets)
        years = (int(self.tape.closes_at[-1]) - start_ms) / YEAR_MS
        account, held = simulation.account, buy_and_hold(self.tape, capital)[self.measured]
        figures = trade_figures(trades)
        benchmark = Curve.of(held, capital).figures(self.steps_per_year, years)
        summary: dict[str, Any] = {
            "trade_count": len(trades),
            **Curve.of(equity, capital).figures(self.steps_per_year, years),
            "final_equity": float(equity[-1]),
            **figures,
            "open_trades": int((trades["reason"] == OPEN).sum()),
            "exposure_pct": 100 * account.steps_in_market / len(self.tape.closes_at),
            "peak_leverage": account.peak_leverage,
            "slippage": account.slippage_paid,
            "funding": account.funding_paid,
            "ambiguous_bars": account.ambiguous_bars,
            "expired_orders": account.expired_orders,
            "ruined": bool(account.ruined),
            "buy_and_hold": {
                name: benchmark[name] for name in ("return_pct", "max_drawdown_pct", "sharpe")
            },
            "assumptions": self._assumptions(has_shorts=bool(figures["short_trades"])),
        }
        if len(self._instruments) > 1:
            summary["by_instrument"] = list(self._by_instrument(trades))
        tables = {"trades": _trade_table(trades), "equity": self._equity_table(equity, held)}
        layout = {"equity_is_thinned": len(tables["equity"]) < len(equity)}
        return Result(tidy(summary), tables, layout, [*mistakes, *self._warnings(account, trades)])

    def _by_instrument(self, trades: Trades) -> Iterator[dict[str, Any]]:
        for number, instrument in enumerate(self._instruments):
            own, bars = (
                Trades(trades.rows[trades["market"] == number]),
                self.tape.markets[number].bars,
            )
            figures = trade_figures(own)
            yield {
                "instrument": instrument.id,
                "pnl": float(own["pnl"].sum()),
                **{name: figures[name] for name in ("trade_count", "win_rate_pct")},
                "buy_and_hold_pct": 100 * float(bars["close"][-1] / bars["open"][0] - 1),
            }

    def _assumptions(self, *, has_shorts: bool) -> dict[str, Any]:
        terms, instruments = self.terms, self._instruments
        size = size_of(terms, instruments)
        sizing = {"risk_pct": size.risk_pct} if size.risk_pct else {"equity_pct": size.equity_pct}
        by_kind = {each.kind: costs_of(terms, each) for each in instruments}
        said: dict[str, Any] = {
            "capital": terms.capital,
            "size": sizing | {"max_leverage": size.max_leverage},
        }
        for name in ("fee_bps", "slippage_bps"):
            costs = {kind: getattr(each, name) for kind, each in by_kind.items()}
            said[name] = costs if len(set(costs.values())) > 1 else next(iter(costs.values()))
        said["fills"] = _FILLS
        if "perpetual" in by_kind:
            said["funding"] = "Paid at the venue's past rates." if terms.funding else "Left out."
        if has_shorts and by_kind.keys() & {"spot", "stock", "fund", "file"}:
            said["shorts"] = "Borrowing to sell short is always possible, and free."
        if any(each.adjustment == "splits" for each in instruments):
            said["prices"] = "Adjusted for splits. Dividends are not counted."
        said["annualised_by"] = f"{self.steps_per_year:,.0f} bars a year, {self._annualised_by}"
        return said

    def _warnings(self, account: Account, trades: Trades) -> Iterator[str]:
        count = len(trades)
        if account.ruined:
            yield (
                f"The account was ruined at {iso(int(trades['exit_time'].max()))} and traded no "
                "more, so yearly figures and ratios are null."
            )
        if not count:
            yield "The strategy made no trade in this window, so the figures of trades are null."
        elif count < SMALL_SAMPLE:
            few = "One trade is" if count == 1 else f"{count} trades are"
            yield f"{few} too small a sample to tell skill from luck. Use a longer window."
        if account.ambiguous_bars:
            yield (
                f"On {account.ambiguous_bars} bars the order of the touches is unknown, and the "
                "worse was taken. A shorter timeframe would settle them."
            )
        if account.capped_entries:
            yield (
                f"{account.capped_entries} entries were made smaller than `size` asks, to stay "
                f"within {account.max_leverage:g} times the equity. size.max_leverage sets that."
            )
        if account.peak_leverage > _BORROWING:
            yield (
                f"Entries took the positions to {account.peak_leverage:.3g} times the equity, with "
                "no interest or margin call."
            )
        skipped = {
            "a price or distance that it names was unknown": account.skipped_unknown,
            "its stop or target was on the wrong side of the price": account.skipped_wrong_side,
            "max_leverage left no room": account.skipped_no_room,
        }
        yield from (f"An entry was skipped {n} times: {why}." for why, n in skipped.items() if n)
        first, last = self.tape.closes_at[[0, -1]].tolist()
        slack_ms = max((last - first) // 20, 4 * DAY_MS, self.data.interval.ms)
        partial = [
            f"{instrument.id} ({iso(bars.time[0])[:10]} to {iso(bars.time[-1])[:10]})"
            for instrument, (bars, *_) in zip(self._instruments, self.tape.markets, strict=True)
            if max(bars.available[0] - first, last - bars.available[-1]) > slack_ms
        ]
        if partial:
            yield (
                f"Bars cover only a part of the window for {', '.join(partial[:5])}"
                f"{' and others' if len(partial) > 5 else ''}. Outside that part, its share is "
                "idle and what it holds keeps its last price."
            )
        quotes = {"USD" if i.quote in DOLLARS else i.quote for i in self._instruments} - {None}
        if len(quotes) > 1:
            yield "These instruments are priced in different currencies, and none is converted."

    def _equity_table(self, equity: Floats, held: Floats) -> Series:
        rows = _thinned(equity)
        shown, times = equity[rows], self.closes_at[rows]
        peaks = np.maximum.accumulate(np.maximum(shown, self.terms.capital))
        drawdown = 100 * np.maximum(shown / peaks - 1, -1)
        columns = {"equity": shown, "buy_and_hold": held[rows], "drawdown_pct": drawdown}
        return Series(times, times, columns)


def _mistakes(tape: Tape, rules: Sequence[Rule], signals: Sequence[Signals]) -> list[str]:
    """A distance given for a price, or the reverse, makes a stop that is never reached."""
    close, (when, levels) = tape.markets[0].bars["close"], signals[0]

    def usual_share(number: int, level: int) -> float:
        if level == NO_LEVEL:
            return np.nan
        rows = (when[number] == 1) & np.isfinite(levels[level]) & (close > 0)
        return float(np.median(levels[level][rows] / close[rows])) if rows.any() else np.nan

    found = {}
    for number, rule in enumerate(rules):
        if usual_share(number, rule.stop) < 0.3:
            found["stop"] = "is far below the price. It is a price: close - 2 * atr(14)"
        if usual_share(number, rule.trail) > 0.7:
            found["trail"] = "is about as large as the price. It is a distance: 2 * atr(14)"
    return [f"`{name}` {fault}, for example." for name, fault in found.items()]


def _thinned(equity: Floats) -> Any:
    """The rows to keep: all, or each stretch's highest and lowest, so that no drawdown is lost."""
    if len(equity) <= MOST_EQUITY_ROWS:
        return slice(None)
    width = -(-len(equity) // (MOST_EQUITY_ROWS // 2 - 1))
    starts = np.arange(0, len(equity) - width + 1, width)
    stretches = equity[: len(starts) * width].reshape(-1, width)
    keep = np.zeros(len(equity), np.bool_)
    keep[starts + stretches.argmin(axis=1)] = keep[starts + stretches.argmax(axis=1)] = True
    rest = len(starts) * width - 1
    keep[np.array([0, -1, rest + equity[rest:].argmin(), rest + equity[rest:].argmax()])] = True
    return np.flatnonzero(keep)


def _trade_table(trades: Trades) -> Series:
    side, entry = trades["side"], trades["entry_price"]
    copied = ("side", "entry_price", "exit_time", "exit_price", "reason", "quantity")
    columns = {
        MARKET: trades["market"],
        **{name: trades[name] for name in copied},
        "pnl": trades["pnl"],
        "return_pct": trades.return_pct(),
        **{name: trades[name] for name in ("fees", "funding", "bars")},
        "best_pct": 100 * side * (trades["best"] / entry - 1),
        "worst_pct": 100 * side * (trades["worst"] / entry - 1),
    }
    times = trades["entry_time"].astype(np.int64)
    table = Series(times, times, columns)
    return table if (times[1:] >= times[:-1]).all() else table.take(times.argsort(kind="stable"))
