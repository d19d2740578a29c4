"""Prices of a source without a stream: whatever has changed in its newest bars."""

from collections.abc import Iterator

import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.interval import MINUTE
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.times import SECOND_MS, iso
from tapeline.market.live.health import Health
from tapeline.market.live.prices import PriceFeed, Quote, Shared, price_interval

_LAPSE_MS = 90 * SECOND_MS
"""A poll that is later than this reports a gap, not trades."""
_REVISED_BARS = 3
_POLLS_WHILE_SETTLING = 100

_Prices = tuple[float, float, float, float]


class PolledPrices(PriceFeed):
    def __init__(self, instrument: Instrument, shared: Shared) -> None:
        super().__init__(instrument, shared)
        self._interval = price_interval(shared.source, instrument)
        self._due_ms = self._clock.now_ms()
        # A delayed source has yet to show the bars before now.
        self._window_ms = self._due_ms - self._settle_ms
        self._seen: dict[int, _Prices] = {}
        self._polled_ms: int | None = None
        self._last_ms: int | None = None
        self._delay_ms: int | None = None

    def health(self) -> Health:
        last = (self._last_ms, self._delay_ms)
        if self._failure:
            return Health("stale", *last, self._failure)
        if self._polled_ms is None:
            return Health("starting", waiting="The first price has been asked for.")
        now_ms, calendar = self._clock.now_ms(), self.instrument.calendar
        if not calendar.in_session(np.array([now_ms]))[0]:
            opens = calendar.bar_at(now_ms, MINUTE)[0]
            return Health("closed", self._last_ms, None, f"The market opens at {iso(opens)}.")
        return Health("polling", *last)

    async def _step(self) -> None:
        now_ms = self._clock.now_ms()
        if now_ms - self._due_ms > _LAPSE_MS:
            for watch in self.watches:
                watch.owed_ms = watch.heard_until_ms
        owed = {watch: watch.owed_ms for watch in self.watches if watch.owed_ms is not None}
        bars = await self._bars_since(min([self._window_ms, *owed.values()]))
        self._take(bars.take(bars.available > self._window_ms), now_ms)
        for watch, start_ms in owed.items():
            await self._tell_gap(watch, (start_ms, now_ms), bars)
            watch.owed_ms = None
        self._failure = None
        pause_s = self._shared.spaced_s(max(1, self._settle_ms / _POLLS_WHILE_SETTLING / 1000))
        opens_ms = self.instrument.calendar.bar_at(now_ms - self._settle_ms, self._interval)[0]
        self._due_ms = max(now_ms + round(pause_s * 1000), opens_ms)
        await self._shared.alarms.wait(self._wake, until_ms=self._due_ms)

    def _take(self, bars: Series, now_ms: int) -> None:
        prices = zip(*(bars[name].tolist() for name in PRICE_COLUMNS), strict=True)
        rows: dict[int, _Prices] = dict(zip(bars.time.tolist(), prices, strict=True))
        if hearing := [watch for watch in self.watches if watch.owed_ms is None]:
            for price, time_ms in self._changes(rows, bars.available.tolist(), now_ms):
                for watch in hearing:
                    if time_ms >= watch.from_ms and watch in self.watches:
                        watch.tell(price, time_ms)
        self._seen, self._polled_ms = rows, now_ms
        if rows:
            self._window_ms = max(self._window_ms, int(bars.last(_REVISED_BARS).time[0]))
            self.heard_ms = int(bars.time[-1])
            self._last_ms = min(now_ms, int(bars.available[-1]))
            self._delay_ms = now_ms - self._last_ms

    def _changes(self, rows: dict[int, _Prices], closes: list[int], now_ms: int) -> Iterator[Quote]:
        """Each new high, low and last price. The first two get the earliest time they can have."""
        is_changed = False
        for (time_ms, prices), closes_ms in zip(rows.items(), closes, strict=True):
            first, high, low, last = prices
            before = self._seen.get(time_ms)
            is_changed = is_changed or prices != before
            if not is_changed:
                continue
            extremes = [low, high] if last >= first else [high, low]
            if before is None:
                yield from (Quote(price, time_ms) for price in dict.fromkeys([first, *extremes]))
            else:
                polled_ms = self._polled_ms or 0
                since_ms = max(time_ms, polled_ms) if polled_ms < closes_ms else time_ms
                news = [price for price in extremes if not before[2] <= price <= before[1]]
                yield from (Quote(price, since_ms) for price in news)
            # The bar may have opened after the poll was sent.
            yield Quote(last, min(max(now_ms, time_ms), closes_ms - 1))
