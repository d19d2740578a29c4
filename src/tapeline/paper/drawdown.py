"""A book's equity since it was last marked, from its ledger and its markets' bars.

So a peak or a trough counts whether or not anything was running at the time.
"""

import asyncio
from collections.abc import Mapping, Sequence

import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.series import Floats, Series
from tapeline.market.bars import BarReader
from tapeline.paper.records import Balance, Entry, Position
from tapeline.paper.splits import SplitNews

_INTERVALS = tuple(map(Interval.parse, ("1m", "5m", "15m", "1h", "1d")))
_MOST_BARS = 1500


async def closes_of(
    parts: Parts,
    instruments: Sequence[Instrument],
    later: Sequence[Entry],
    from_ms: int,
    until_ms: int,
    timeframe: str | None,
) -> dict[str, Series]:
    """From the last close before a stretch to its end; none if no bar closed in it.

    With no timeframe, of the shortest bars that are not too many.
    """
    fitting = (each for each in _INTERVALS if until_ms - from_ms <= _MOST_BARS * each.ms)
    interval = Interval.parse(timeframe) if timeframe else next(fitting, _INTERVALS[-1])
    if all(each.calendar.bar_at(from_ms, interval)[1] > until_ms for each in instruments):
        return {}
    knows_of_split = {entry.instrument for entry in later if entry.kind == "split"}

    async def closes(instrument: Instrument) -> Series:
        calendar = instrument.calendar
        start_ms = calendar.bars_back(calendar.bar_at(from_ms, interval)[0], 1, interval)
        splits = await parts[SplitNews].since(instrument, from_ms)
        # A live read first makes sure that the stored bars allow for them.
        read = parts[BarReader].read
        bars = await read(instrument, interval, start_ms=start_ms, live=bool(splits))
        if bars.failure:
            raise bars.failure
        rows = bars.series.known_at(until_ms)
        prices = rows["close"] if len(rows) else np.empty(0)
        if instrument.id not in knows_of_split:
            for split in splits:
                prices = np.where(rows.available <= split.opens_ms, prices * split.ratio, prices)
        return Series(rows.time, rows.available, {"close": prices})

    found = await asyncio.gather(*map(closes, instruments))
    return {each.id: series for each, series in zip(instruments, found, strict=True)}


def equity_curve(
    balance: Balance,
    positions: Mapping[str, Position],
    later: Sequence[Entry],
    bars: Mapping[str, Series],
) -> Floats:
    """At each close after `marked_ms`, by undoing the `later` entries from the present.

    Left out are the times at which something held has no price.
    """
    if not bars:
        return np.empty(0)
    times = np.unique(np.concatenate([each.available for each in bars.values()]))
    times = times[times > balance.marked_ms]
    cost = sum(position.cost for position in positions.values())
    # Row n has the entries that came after n closes, and before the next. None is for dollars.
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
        prices = np.append(np.nan, series["close"])
        value = held * prices[series.available.searchsorted(times, side="right")]
        equity += np.where(np.abs(held) > 1e-9 * np.abs(undone[name]).max(), value, 0.0)
    known: Floats = equity[np.isfinite(equity)]
    return known


def note(balance: Balance, equity: Floats) -> None:
    """Allow for these values in the book's highest equity and its deepest fall from that."""
    peaks = np.maximum.accumulate(np.append(balance.peak, equity))
    falls = 1 - np.maximum(equity, 0) / peaks[1:]
    balance.peak = float(peaks[-1])
    balance.max_drawdown = float(falls.max(initial=balance.max_drawdown))
