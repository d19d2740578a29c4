"""A book's equity since it was last marked, from its ledger and its markets' bars.

So a peak or a trough counts whether or not anything was running at the time.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Floats, Series
from tapeline.market.bars import BarReader
from tapeline.paper.records import Balance, Entry, Position

_INTERVALS = tuple(map(Interval.parse, ("1m", "5m", "15m", "1h", "1d")))
_MOST_BARS = 1500


async def marking_bars(
    reader: BarReader, instrument: Instrument, from_ms: int, until_ms: int, timeframe: str | None
) -> Series:
    """Those that closed in between. With no timeframe, the shortest that are not too many."""
    fitting = (each for each in _INTERVALS if until_ms - from_ms <= _MOST_BARS * each.ms)
    interval = Interval.parse(timeframe) if timeframe else next(fitting, _INTERVALS[-1])
    start_ms, closes_ms = instrument.calendar.bar_at(from_ms, interval)
    if closes_ms > until_ms:
        return Series.empty()
    start_ms = instrument.calendar.bars_back(start_ms, 1, interval)
    bars = await reader.read(instrument, interval, start_ms=start_ms)
    if bars.failure:
        raise bars.failure
    return bars.series.known_at(until_ms)


def equity_curve(
    balance: Balance,
    positions: Mapping[str, Position],
    later: Sequence[Entry],
    bars: Mapping[str, Series],
) -> Floats:
    """At each close after `marked_ms`, by undoing the `later` entries from the present.

    Left out are the times at which something held has no price.
    """
    closes = [each.available for each in bars.values()]
    times = np.unique(np.concatenate([np.empty(0, np.int64), *closes]))
    times = times[times > balance.marked_ms]
    cost = sum(position.cost for position in positions.values())
    # A row for each time: what the entries that came after it, and by the next one, changed.
    undone = {name: np.zeros(len(times) + 1) for name in (None, *bars)}
    shares = dict.fromkeys(bars, 1.0)
    for entry in sorted(later, key=lambda each: -each.number):
        row = int(times.searchsorted(entry.time_ms, side="right"))
        undone[None][row] += float(entry.cash + entry.margin - entry.cost)
        if entry.instrument and entry.kind == "split":
            shares[entry.instrument] *= float(entry.ratio or 1)  # The bars are in the new units.
        elif entry.instrument:
            undone[entry.instrument][row] += float(entry.quantity) * shares[entry.instrument]
    since = {name: changes[::-1].cumsum()[::-1][1:] for name, changes in undone.items()}
    equity: Floats = float(balance.cash + balance.margin - cost) - since[None]
    for name, series in bars.items():
        held = (float(positions[name].quantity) if name in positions else 0.0) - since[name]
        prices = np.append(np.nan, series["close"] if len(series) else [])
        value = held * prices[series.available.searchsorted(times, side="right")]
        equity += np.where(np.abs(held) > 1e-9 * np.abs(undone[name]).max(), value, 0.0)
    return equity[np.isfinite(equity)]


def after(peak: float, max_drawdown: float, equity: Floats) -> tuple[float, float]:
    """The highest equity and the deepest fall from it, as a share, once these have passed."""
    peaks = np.maximum.accumulate(np.append(peak, equity))
    falls = 1 - np.maximum(equity, 0) / peaks[1:]
    return float(peaks[-1]), float(falls.max(initial=max_drawdown))
