"""Bars as they close. They are read like any others, so what fires is what a backtest sees."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import EARLIEST_MS, MINUTE_MS, iso
from tapeline.market.fetching import StreamedBars, recheck_ms
from tapeline.market.live.health import Health, reason_for
from tapeline.market.live.hub import Hub, Listener
from tapeline.market.live.prices import Shared
from tapeline.market.live.waiting import Job
from tapeline.market.reading import Bars
from tapeline.net.retry import Backoff
from tapeline.sources.venue import Venue

_STREAM_GRACE_MS = 2_500
"""How long after a close the stream's own bar is waited for, before it is fetched."""

OnBars = Callable[[Series], Awaitable[None]]


class Tap(Listener):
    """The closed bars of one instrument and interval on a venue's stream."""

    def __init__(
        self,
        venue: Venue,
        hub: Hub,
        instrument: Instrument,
        interval: Interval,
        store: StreamedBars,
        tasks: SharedTasks,
    ) -> None:
        self.is_up, self.stored_until_ms = False, 0
        self._venue, self._hub, self._interval, self._tasks = venue, hub, interval, tasks
        self._topic = (hub.stream.symbol(instrument), venue.words[interval])
        self._keep = partial(store.keep, instrument, interval)
        self._wakes: set[asyncio.Event] = set()

    @contextmanager
    def waking(self, wake: asyncio.Event) -> Iterator[None]:
        if not self._wakes:
            self._hub.subscribe(self._topic, self)
        self._wakes.add(wake)
        try:
            yield
        finally:
            self._wakes.remove(wake)
            if not self._wakes:
                self._hub.unsubscribe(self._topic)
                self.is_up = False

    def on_up(self) -> None:
        self.is_up = True

    def on_down(self, reason: str) -> None:
        self.is_up = False

    def on_bar(self, row: Any) -> None:
        bar = self._venue.streamed_bar(row, self._interval)
        self._tasks.start((self, int(bar.time[0])), lambda: self._store(bar))

    async def _store(self, bar: Series) -> None:
        await self._keep(bar)  # If that fails, the bar is fetched like one that never came.
        self.stored_until_ms = int(bar.available[0])
        for wake in self._wakes:
            wake.set()


class BarWatch(Job):
    def __init__(
        self,
        instrument: Instrument,
        interval: Interval,
        on_bars: OnBars,
        after_ms: int,
        shared: Shared,
    ) -> None:
        self._instrument, self._interval, self._on_bars = instrument, interval, on_bars
        self._shared, self._clock = shared, shared.clock
        self._after_ms = after_ms
        self._closes_ms = instrument.calendar.bar_at(after_ms, interval)[1]
        """The close of the next bar."""
        self._wake = asyncio.Event()
        self._last_ms: int | None = None
        self._delay_ms: int | None = None
        self._failure: str | None = None

    def close(self) -> None:
        self._stop()

    def health(self) -> Health:
        last = (self._last_ms, self._delay_ms)
        if self._failure:
            return Health("stale", *last, self._failure)
        closes = iso(self._closes_ms)
        if self._clock.now_ms() < self._closes_ms:
            return Health("live", *last, f"The next {self._interval} bar closes at {closes}.")
        return Health("live", *last, f"The bar that closed at {closes} is not yet final.")

    async def run(self, tap: Tap | None) -> None:
        backoff = Backoff()
        with tap.waking(self._wake) if tap else nullcontext():
            while True:
                try:
                    await self._wait_for_close(tap)
                    await self._deliver()
                    backoff.reset()
                except Exception as error:
                    self._failure = reason_for(error)
                    await self._shared.alarms.wait(self._wake, seconds=backoff.next_s())

    async def _wait_for_close(self, tap: Tap | None) -> None:
        alarms = self._shared.alarms
        while (late_ms := self._clock.now_ms() - self._closes_ms) < 0:
            await alarms.wait(self._wake, until_ms=self._closes_ms)
        if tap and tap.is_up and tap.stored_until_ms < self._closes_ms:
            await alarms.wait(self._wake, seconds=max(0, _STREAM_GRACE_MS - late_ms) / 1000)

    async def _deliver(self) -> None:
        instrument, interval, after_ms = self._instrument, self._interval, self._after_ms
        start_ms = min(instrument.calendar.bar_at(after_ms, interval)[0], after_ms)
        bars = await self._shared.reader.read(instrument, interval, start_ms=start_ms)
        if bars.failure:
            raise bars.failure
        hole_ms = self._first_hole_ms(bars, start_ms)
        rows = bars.series if hole_ms is None else bars.series.between(start_ms, hole_ms)
        rows = rows.take(slice(len(rows.known_at(after_ms)), None))
        if len(rows):
            arrived_ms = self._clock.now_ms()
            await self._tell(self._on_bars(rows))
            self._after_ms = self._last_ms = int(rows.available[-1])
            self._delay_ms = arrived_ms - self._last_ms
        self._failure = None
        pending_ms = bars.as_of_ms if hole_ms is None else max(hole_ms, self._after_ms)
        self._closes_ms = instrument.calendar.bar_at(pending_ms, interval)[1]
        if self._closes_ms <= bars.as_of_ms:
            await self._shared.alarms.wait(self._wake, until_ms=self._recheck_at(bars.as_of_ms))

    def _recheck_at(self, now_ms: int) -> int:
        """Less and less often, since a bar without trades never comes."""
        # Just after the history's own pause, within which it would not ask the source.
        soonest_ms = recheck_ms(self._shared.source, self._instrument) + 100
        next_close_ms = self._instrument.calendar.bar_at(now_ms, self._interval)[1]
        pause_ms = min(now_ms - self._closes_ms, MINUTE_MS, next_close_ms - now_ms)
        return now_ms + max(soonest_ms, pause_ms)

    def _first_hole_ms(self, bars: Bars, start_ms: int) -> int | None:
        """Where bars may yet come. None may pass that, or they would be out of order."""
        reach_ms = self._shared.source.intervals[bars.base].reach_ms
        oldest_ms = self._clock.now_ms() - reach_ms if reach_ms else EARLIEST_MS
        return next((low for low, high in bars.not_held if high > max(oldest_ms, start_ms)), None)
