"""The usual figures of an equity curve and its trades. A figure that is undefined is None."""

from functools import partial
from math import expm1, isfinite, log, sqrt
from typing import NamedTuple

import numpy as np

from tapeline.core.interval import Interval
from tapeline.core.series import Flags, Floats, Times
from tapeline.core.times import DAY_MS
from tapeline.indicators.engines import kernel
from tapeline.simulator.simulation import Trades
from tapeline.simulator.tape import Tape

YEAR_MS = 365.25 * DAY_MS
Figures = dict[str, float | int | None]
_SHORTEST_ANNUALISED_YEARS = 28 / 365.25
_BLOCK = 64


class Curve(NamedTuple):
    """An equity curve, reduced to what its figures need."""

    sums: Floats
    """For each part: its steps, and the sums of their returns, squares and squared losses."""
    growth: float
    max_drawdown: float
    longest_drawdown: int

    @staticmethod
    def of(equity: Floats, capital: float, part_ends: Times | None = None) -> "Curve":
        ends = np.array([len(equity)], np.int64) if part_ends is None else part_ends
        sums = np.empty((len(ends), 4))
        drawdown, longest = _reduce(equity, float(capital), ends, sums)
        return Curve(sums, float(equity[-1]) / capital, float(drawdown), int(longest))

    @property
    def is_ruined(self) -> bool:
        return self.max_drawdown >= 1 - 1e-12

    def figures(self, steps_per_year: float, years: float) -> Figures:
        count, total, _, losses = self.sums.sum(axis=0).tolist()
        root = sqrt(steps_per_year)
        mean, deviation = (float(each) for each in mean_and_deviation(self.sums.sum(axis=0)))
        yearly = None
        if not self.is_ruined and years >= _SHORTEST_ANNUALISED_YEARS:
            yearly = expm1(min(log(self.growth) / years, 700))
        lives = None if self.is_ruined else root
        return {
            "return_pct": 100 * (self.growth - 1),
            "annual_return_pct": None if yearly is None else 100 * yearly,
            "max_drawdown_pct": 100 * self.max_drawdown,
            "longest_drawdown_bars": self.longest_drawdown,
            "volatility_pct": ratio(lives and 100 * deviation * root, 1),
            "sharpe": ratio(lives and mean * root, deviation),
            "sortino": ratio(lives and total / count * root, sqrt(losses / count)),
            "calmar": ratio(yearly, self.max_drawdown),
        }


def mean_and_deviation(sums: Floats) -> tuple[Floats, Floats]:
    """Of the returns of one step, from `Curve.sums` along the last axis. NaN if too few."""
    count, total, squares = sums[..., 0], sums[..., 1], sums[..., 2]
    with np.errstate(invalid="ignore", divide="ignore"):
        return total / count, np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1))


def ratio(above: float | None, below: float) -> float | None:
    return None if above is None or not below > 0 or not isfinite(above) else above / below


def trade_figures(trades: Trades) -> Figures:
    pnl, returns = trades["pnl"], trades.return_pct()
    count, won, lost = len(trades), pnl > 0, pnl < 0
    wins, losses = int(won.sum()), int(lost.sum())
    return {
        "trade_count": count,
        "long_trades": int((trades["side"] > 0).sum()),
        "short_trades": int((trades["side"] < 0).sum()),
        "win_rate_pct": ratio(100 * wins, count),
        "profit_factor": ratio(float(pnl[won].sum()), -float(pnl[lost].sum())),
        "average_trade_pct": ratio(float(returns.sum()), count),
        "average_win_pct": ratio(float(returns[won].sum()), wins),
        "average_loss_pct": ratio(float(returns[lost].sum()), losses),
        "best_trade_pct": float(returns.max()) if count else None,
        "worst_trade_pct": float(returns.min()) if count else None,
        "average_bars_held": ratio(float(trades["bars"].sum()), count),
        "fees": float(trades["fees"].sum()),
    }


def buy_and_hold(tape: Tape, capital: float) -> Floats:
    """At each step, with equal parts bought at each market's first open, and no costs."""
    share = capital / len(tape.markets)
    if len(tape.markets) == 1:
        bars = tape.markets[0].bars
        return bars["close"] * (share / float(bars["open"][0]))
    total = np.zeros(len(tape.closes_at))
    for bars in (market.bars for market in tape.markets):
        rows = bars.available.searchsorted(tape.closes_at, side="right") - 1
        total += share * np.where(rows >= 0, bars["close"][rows] / bars["open"][0], 1.0)
    return total


def measured_steps(tape: Tape, interval: Interval) -> slice | Flags:
    """All, or the last in each bar's length where markets close at different hours.

    A move that two markets share would otherwise count as two, and hide its part of the risk.
    """
    if len({each.calendar.name for each in tape.markets}) == 1 or interval.ms > 7 * DAY_MS:
        return slice(None)
    return np.append(np.diff((tape.closes_at - 1) // interval.ms) > 0, True)


def steps_per_year(
    tape: Tape, closes: Times, interval: Interval, *, trusts_calendar: bool
) -> tuple[float, str]:
    """What annualises the figures, and where it comes from.

    The calendar, unless the bars show otherwise: a file of stock hours, or a mix of markets.
    """
    calendar = max((m.calendar for m in tape.markets), key=lambda c: c.bars_per_year(interval))
    expected = calendar.bars_per_year(interval)
    span_ms = int(closes[-1] - closes[0])
    is_long = span_ms >= _SHORTEST_ANNUALISED_YEARS * YEAR_MS
    if not is_long:
        # Whole weeks, or else whole days, hold their share of the hours when nothing trades.
        span_ms -= span_ms % (7 * DAY_MS if span_ms >= 7 * DAY_MS else DAY_MS)
    if span_ms and (is_long or not trusts_calendar):
        seen = int(closes.searchsorted(closes[0] + span_ms)) * YEAR_MS / span_ms
        if abs(seen / expected - 1) > (0.01 if is_long and not trusts_calendar else 0.15):
            return seen, "counted in the data"
    return expected, f"the {calendar.name} calendar"


@partial(kernel, fastmath={"reassoc"})
def _reduce(equity: Floats, capital: float, ends: Times, sums: Floats) -> tuple[float, int]:
    """In loops without branches, which the compiler makes several times faster."""
    first = 0
    for part in range(len(ends)):
        total = squares = losses = 0.0
        if first == 0 and ends[part] > 0:
            total = max(equity[0], 0.0) / capital - 1
            squares, losses = total * total, min(total, 0.0) * total
        later = equity[max(first, 1) : ends[part]]
        earlier = equity[max(first, 1) - 1 :]
        for row in range(len(later)):
            before = earlier[row]
            change = (max(later[row], 0.0) - before) / before if before > 0 else 0.0
            total += change
            squares += change * change
            losses += min(change, 0.0) * change
        sums[part, 0], sums[part, 1] = ends[part] - first, total
        sums[part, 2], sums[part, 3] = squares, losses
        first = ends[part]
    peak, least, peak_row, longest = capital, 1.0, -1, 0
    for first in range(0, len(equity), _BLOCK):
        block, records = equity[first : first + _BLOCK], 0
        for row in range(len(block)):
            records += (block[row] >= peak) | (block[row] < least * peak)
        for row in range(first, first + len(block) if records else first):
            if equity[row] >= peak:
                peak, peak_row, longest = equity[row], row, max(longest, row - peak_row - 1)
            elif equity[row] < least * peak:
                least = equity[row] / peak
    return 1 - max(least, 0.0), max(longest, len(equity) - peak_row - 1)
