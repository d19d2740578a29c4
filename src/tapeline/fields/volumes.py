"""One pair's bars on every market that trades it, lined up so that their volumes can be added."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.series import Flags, Floats
from tapeline.fields.field import Query
from tapeline.market.bars import BarReader
from tapeline.market.reading import Bars
from tapeline.market.venues import Venues

_RETRY_LEFT_OUT_MS = 2000


@dataclass(slots=True)
class PairBars:
    reference: Bars
    """The market that gives the prices and the rows."""
    markets: list[Bars]
    """One fixed set for all the rows, the reference among them."""
    left_out: dict[str, str]
    passed_over: tuple[str, ...]

    def of_kind(self, *, futures: bool) -> list[Bars]:
        return [
            bars
            for bars in self.markets
            if (bars.instrument.kind in ("perpetual", "future")) == futures
        ]

    def total(self, column: str, markets: Sequence[Bars]) -> Floats:
        """The sum over these markets; unknown where any of them does not know."""
        if not markets:
            return np.full(len(self.reference.series), np.nan)
        return sum(
            (self.aligned(bars, column) for bars in markets[1:]), self.aligned(markets[0], column)
        )

    def aligned(self, bars: Bars, column: str) -> Floats:
        """A market's flow on the reference's rows, in the reference's units."""
        rows, times = bars.series, self.reference.series.time
        values = rows[column]
        if bars is self.reference:
            return values
        if column in ("volume", "buy_volume"):
            values = values * (bars.instrument.multiplier / self.reference.instrument.multiplier)
        if len(rows) == len(times) and (rows.time == times).all():
            return values
        at = np.minimum(rows.time.searchsorted(times), len(rows) - 1)
        # Between a market's bars nothing traded; after its last, it has not said yet.
        no_trades = (times < rows.time[-1]) & (column in rows.columns)
        return np.where(rows.time[at] == times, values[at], np.where(no_trades, 0.0, np.nan))

    @property
    def is_closed(self) -> Flags:
        count = len(self.reference.series)
        return np.arange(count) < count - self.reference.forming

    @property
    def valid_until_ms(self) -> int:
        until_ms = min(bars.valid_until_ms for bars in self.markets)
        retry_ms = self.reference.as_of_ms + _RETRY_LEFT_OUT_MS
        return min(until_ms, retry_ms) if self.left_out else until_ms

    def provenance(self) -> dict[str, Any]:
        said = self.reference.provenance()
        if len(self.markets) > 1:
            said["venues"] = list(dict.fromkeys(bars.instrument.venue for bars in self.markets))
            said["volume_from"] = [bars.instrument.id for bars in self.markets]
        if self.left_out:
            said["left_out"] = self.left_out
        if self.passed_over:
            said["passed_over"] = self.passed_over
        return said


async def pair_bars(query: Query, *, across_markets: bool = True) -> PairBars:
    reader, resolved = query.parts[BarReader], query.symbol

    async def read(instrument: Instrument) -> Bars:
        return await reader.read(
            instrument,
            query.interval,
            count=query.count,
            start_ms=query.start_ms,
            end_ms=query.end_ms,
            as_of_ms=query.as_of_ms,
            live=query.live,
        )

    if not across_markets:
        reference = await read(resolved.instrument)
        return PairBars(reference, [reference], {}, resolved.passed_over)
    reference, (others, left_out) = await asyncio.gather(
        read(resolved.instrument), query.parts[Venues].ask_others(resolved, read)
    )
    markets = [reference]
    for instrument, bars in others.items() if len(reference.series) else ():
        if reason := _cannot_join(bars, reference):
            left_out[instrument.id] = reason
        else:
            markets.append(bars)
    return PairBars(reference, markets, left_out, resolved.passed_over)


def _cannot_join(bars: Bars, reference: Bars) -> str | None:
    """A market that covers only some of the rows would show as a jump in the total."""
    times, own = reference.series.time, bars.series.time
    if bars.failure and (not len(own) or own[-1] < times[-1]):
        return bars.failure.message
    if not len(own) or own[0] > times[0] or own[-1] < times[max(0, len(times) - 3)]:
        return "Its bars do not span these rows."
    if any(start > times[0] and end <= own[-1] for start, end in bars.not_held):
        return "Some of its bars for these rows are no longer served."
    return None
