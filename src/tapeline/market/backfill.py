"""Stores a market's past ahead of need, from Binance's archive where that is faster or deeper."""

import asyncio
from typing import Literal

import numpy as np
from sqlalchemy import Connection

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.ranges import Range, Ranges, missing
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS
from tapeline.market.bars import BarReader
from tapeline.market.fetching import bars_key
from tapeline.market.flow import FlowReader, State
from tapeline.market.history import History, Loaded
from tapeline.net.network import Network
from tapeline.sources.flow.archive import METRICS_STEP, Archive
from tapeline.store import series as stored
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.series import SeriesKey

Dataset = Literal["bars", "funding", "open_interest"]

_ARCHIVED_BARS = tuple(map(Interval.parse, ("1m", "3m", "5m", "15m")))
_WORTH_A_FILE = 2000
"""Fewer bars than this take no more requests from the API than a file and its checksum do."""
_STATE_STEPS = tuple(map(Interval.parse, ("5m", "15m", "30m", "1h", "4h", "1d")))
_STATE_COLUMNS: dict[State, tuple[str, ...]] = {
    "open_interest": ("oi",),
    "positioning": ("account_ratio", "top_account_ratio", "top_position_ratio"),
}


class Backfill:
    """Each method takes a range within one month, and says how many of its rows are now held."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._archive = parts, Archive(parts[Network])

    async def bars(self, instrument: Instrument, interval: Interval, span: Range) -> int:
        reader = self._parts[BarReader]
        base = await reader.base_interval(instrument, interval)
        if instrument.venue == "BINANCE" and base in _ARCHIVED_BARS:
            key = bars_key(instrument, base)
            gaps = await self._gaps(key, span)
            if sum(end - start for start, end in gaps) > _WORTH_A_FILE * base.ms:
                rows = await self._archive.month_of_bars(instrument, base, span[0])
                # A file may lack days that the API has, so only its unbroken runs count as held.
                await self._add({key: rows}, _runs(rows))
        bars = await reader.read(instrument, interval, start_ms=span[0], end_ms=span[1])
        if bars.failure:
            raise bars.failure
        return len(bars.series)

    async def funding(self, instrument: Instrument, span: Range) -> int:
        return _count(await self._parts[FlowReader].funding(instrument, *span))

    async def open_interest(self, instrument: Instrument, span: Range) -> int:
        """In every step, with the positioning that the archive has beside it."""
        reader = self._parts[FlowReader]
        if instrument.venue == "BINANCE":
            await self._archived_states(instrument, span)
        steps = (reader.states("open_interest", instrument, step, *span) for step in _STATE_STEPS)
        return max(map(_count, await asyncio.gather(*steps)))

    async def _archived_states(self, instrument: Instrument, span: Range) -> None:
        """For the days that the API no longer serves, and the first that it does."""
        feed = self._parts[FlowReader].flow(instrument).open_interest(instrument, METRICS_STEP)
        assert feed and feed.reach_ms
        served_ms = self._parts[Clock].now_ms() - feed.reach_ms + DAY_MS
        key = SeriesKey("open_interest", instrument.id, str(METRICS_STEP))
        gaps = await self._gaps(key, (span[0], min(span[1], served_ms)))
        days = sorted({day for a, b in gaps for day in range(a - a % DAY_MS, b, DAY_MS)})
        files = await asyncio.gather(*(self._archive.day_of_metrics(instrument, d) for d in days))
        found = {
            day: rows.between(day, day + DAY_MS) for day, rows in zip(days, files, strict=True)
        }
        readings, series = Series.joined(list(found.values())), {}
        for state, names in _STATE_COLUMNS.items():
            for step in _STATE_STEPS:
                ends = readings.take((readings.available % step.ms == 0) & (readings[names[0]] > 0))
                series[SeriesKey(state, instrument.id, str(step))] = Series(
                    ends.available - step.ms, ends.available, {name: ends[name] for name in names}
                )
        await self._add(series, tuple((day, day + DAY_MS) for day in days if len(found[day])))

    async def _gaps(self, key: SeriesKey, span: Range) -> Ranges:
        held = await self._parts[Database].read(lambda db: stored.holding(db, key))
        return missing(held.coverage, *span)

    async def _add(self, series: dict[SeriesKey, Series], covered: Ranges) -> None:
        def add(connection: Connection) -> None:
            for key, rows in series.items():
                stored.add(connection, key, rows, covered, merge=lambda held, new: new.merged(held))
            bump(connection, stored.REWRITES)

        if covered:
            await self._parts[Database].write(add)
            for key in series:
                self._parts[History].forget(key)


def _count(loaded: Loaded) -> int:
    if loaded.failure:
        raise loaded.failure
    return len(loaded.rows)


def _runs(bars: Series) -> Ranges:
    if not len(bars):
        return ()
    breaks = np.flatnonzero(bars.time[1:] != bars.available[:-1])
    starts, ends = bars.time[np.append(0, breaks + 1)], bars.available[np.append(breaks, -1)]
    return tuple(zip(starts.tolist(), ends.tolist(), strict=True))
