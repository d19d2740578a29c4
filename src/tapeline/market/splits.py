"""Keeps stored bars on the same footing as new ones, where a source rewrites its past for splits.

The rewrite and the news of a split do not arrive together, so the bars themselves are compared.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from cachetools import TTLCache
from sqlalchemy import Connection

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY, Interval
from tapeline.core.ranges import Range
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.times import DAY_MS, EARLIEST_MS, MINUTE_MS
from tapeline.market.fetching import BARS, bar_fetcher, bars_key
from tapeline.market.history import Fetcher, Page
from tapeline.sources.source import Source, Split
from tapeline.store import series as stored
from tapeline.store.database import Database

_ADJUSTED_TO = "adjusted_to_ms"
"""A series' note: the latest trading day whose splits its rows allow for."""
_CHANGED = 0.001
_SAME_RATIO = 0.005
_DAYS_COMPARED = 5


class Splits:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._checked: TTLCache[tuple[str, Interval, int], bool] = TTLCache(
            50_000, 10 * MINUTE_MS, timer=clock.now_ms
        )

    def fetcher(self, source: Source, instrument: Instrument, interval: Interval) -> Fetcher:
        """One that checks what is stored first. The check's reply usually holds the new bars."""
        plain = bar_fetcher(source, instrument, interval, self._clock)
        compared: tuple[Range, Page] | None = None

        async def prepare() -> None:
            nonlocal compared
            compared = await self._check(source, instrument, interval)

        async def page(start_ms: int, end_ms: int) -> Page:
            if compared and compared[0][0] <= start_ms and end_ms <= compared[0][1]:
                return compared[1]
            return await plain.page(start_ms, end_ms)

        return replace(plain, prepare=prepare, page=page)

    async def check_now_and_then(
        self, source: Source, instrument: Instrument, interval: Interval
    ) -> None:
        """Before a forming bar is joined to stored ones, which may need no fetch of their own."""
        if (instrument.id, interval, self._latest_day(instrument)) not in self._checked:
            await self._check(source, instrument, interval)

    async def _check(
        self, source: Source, instrument: Instrument, interval: Interval, *, alone: bool = False
    ) -> tuple[Range, Page] | None:
        key, day_ms = bars_key(instrument, interval), self._latest_day(instrument)
        fetcher = bar_fetcher(source, instrument, interval, self._clock)
        held = await self._database.read(lambda db: stored.holding(db, key))
        compared, rewritten = None, False
        if held.last_ms is not None:
            compared, old = await self._overlap(instrument, interval, held, held.last_ms, fetcher)
            change = _change(old, compared[1].rows) if compared else None
            if change is None and held.notes.get(_ADJUSTED_TO) != day_ms:
                rewritten = await self._apply_news(source, instrument, interval, held)
            elif change and change.ratio != 1:
                await self._refetch(source, instrument, interval, held, fetcher)
                rewritten = True
        if held.notes.get(_ADJUSTED_TO) != day_ms:
            notes = {_ADJUSTED_TO: day_ms}
            await self._database.write(
                lambda db: stored.add(db, key, Series.empty(), [], notes=notes)
            )
        if rewritten and not alone:
            # A script may read two intervals of a past window, and so fetch neither.
            others = await self._database.read(lambda db: stored.holdings(db, BARS, [key.target]))
            for other in others.keys() - {key}:
                await self._check(source, instrument, Interval.parse(other.interval), alone=True)
        self._checked[instrument.id, interval, day_ms] = True
        return compared

    async def _overlap(
        self,
        instrument: Instrument,
        interval: Interval,
        held: stored.Holding,
        last_ms: int,
        fetcher: Fetcher,
    ) -> tuple[tuple[Range, Page] | None, Series]:
        """The source's and our version of the last few stored sessions, if it still has them."""
        calendar, count = instrument.calendar, 1 if interval.is_intraday else _DAYS_COMPARED
        start_ms = max(calendar.bars_back(last_ms, count, interval), fetcher.oldest_ms)
        if start_ms > last_ms:
            return None, Series.empty()
        forming_ms = calendar.bar_at(self._clock.now_ms(), interval)[0]
        stretch = (start_ms, min(forming_ms, start_ms + fetcher.page_ms))
        old = await self._database.read(lambda db: stored.read(db, held, *stretch))
        return (stretch, await fetcher.page(*stretch)), old

    async def _refetch(
        self,
        source: Source,
        instrument: Instrument,
        interval: Interval,
        held: stored.Holding,
        fetcher: Fetcher,
    ) -> None:
        """All that it still serves, at once: by the next request, some would be out of reach."""
        assert held.first_ms is not None and held.last_ms is not None
        end_ms, pages = held.last_ms + 1, []
        for start_ms in range(max(held.first_ms, fetcher.oldest_ms), end_ms, fetcher.page_ms):
            until_ms = min(start_ms + fetcher.page_ms, end_ms)
            pages.append((await fetcher.page(start_ms, until_ms)).rows.between(start_ms, until_ms))
        fresh = Series.joined(pages)
        splits = await source.splits(instrument, held.last_ms - 30 * DAY_MS)
        key = bars_key(instrument, interval)

        def rewrite(connection: Connection) -> None:
            now_held = stored.lock(connection, key)
            old = stored.read(connection, now_held)
            # Measured again under the lock, since another process may have been first.
            if (change := _change(old, fresh)) and change.ratio != 1:
                old = _rescaled(old, change._replace(ratio=_stated(change.ratio, splits)))
            notes = {"rewritten_ms": self._clock.now_ms()}
            stored.replace(connection, key, old.merged(fresh), now_held.coverage, notes=notes)

        await self._database.write(rewrite)

    async def _apply_news(
        self, source: Source, instrument: Instrument, interval: Interval, held: stored.Holding
    ) -> bool:
        """With no bar left to compare, the source's list of splits has to do."""
        key, day_ms = bars_key(instrument, interval), self._latest_day(instrument)
        splits = await source.splits(instrument, held.notes.get(_ADJUSTED_TO, day_ms))

        def rewrite(connection: Connection) -> bool:
            now_held = stored.lock(connection, key)
            adjusted_ms = now_held.notes.get(_ADJUSTED_TO, day_ms)
            due = [split for split in splits if adjusted_ms < split.time_ms <= day_ms]
            if due:
                rows = stored.read(connection, now_held)
                for split in due:
                    rows = _rescaled(rows, split)
                notes = {_ADJUSTED_TO: day_ms}
                stored.replace(connection, key, rows, now_held.coverage, notes=notes)
            return bool(due)

        return bool(splits) and await self._database.write(rewrite)

    def _latest_day(self, instrument: Instrument) -> int:
        """The last trading day that has opened."""
        calendar, now_ms = instrument.calendar, self._clock.now_ms()
        days = np.array([calendar.bar_at(now_ms, DAY)[0]])
        has_opened = calendar.session_opens(days)[0] <= now_ms
        return int((days if has_opened else calendar.last_day_before(days))[0])


def _change(old: Series, fresh: Series) -> Split | None:
    """By what the oldest bars that both have were divided, and up to when; None without any."""
    times, ours, theirs = np.intersect1d(old.time, fresh.time, return_indices=True)
    if not len(times):
        return None
    ratios = old["close"][ours] / fresh["close"][theirs]
    changed = np.abs(ratios - 1) > _CHANGED
    # One corrected bar is not a split.
    if not changed[0] or changed[:3].mean() < 0.5:
        return Split(EARLIEST_MS, 1)
    return Split(int(times[changed][-1]) + 1, float(np.median(ratios[changed])))


def _stated(measured: float, splits: Sequence[Split]) -> float:
    """The exact ratio of the latest splits, if that is what was measured from rounded prices."""
    for first in range(len(splits)):
        ratio = math.prod(split.ratio for split in splits[first:])
        if math.isclose(ratio, measured, rel_tol=_SAME_RATIO):
            return ratio
    return measured


def _rescaled(bars: Series, split: Split) -> Series:
    ratios = np.where(bars.time < split.time_ms, split.ratio, 1)
    columns = {
        name: column / ratios if name in PRICE_COLUMNS else column * ratios
        for name, column in bars.columns.items()
    }
    return Series(bars.time, bars.available, columns)
