"""What streamed and polled prices share: their watchers, and the backfill of what those missed."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY, MINUTE, Interval
from tapeline.core.ranges import Range
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, MINUTE_MS
from tapeline.market.bars import BarReader
from tapeline.market.live.health import Health, reason_for
from tapeline.market.live.waiting import Alarms, Job
from tapeline.net.retry import Backoff
from tapeline.sources.source import Source

HOLD_S = 15
"""How long trades wait for the gap before them to be backfilled."""
_FRESH_BARS = 60


class Quote(NamedTuple):
    price: float
    time_ms: int


class Gap(NamedTuple):
    """A stretch whose trades were not heard."""

    start_ms: int
    end_ms: int
    bars: Series
    """The finest that overlap it, the forming one too. The first may have opened before it."""
    again: bool = False
    """A second reading of a gap, from a venue whose bars lag its trades."""


OnTrade = Callable[[float, int], None]
OnGap = Callable[[Gap], Awaitable[None]]


class Shared(NamedTuple):
    """What the feeds of one source share."""

    source: Source
    reader: BarReader
    clock: Clock
    alarms: Alarms
    feeds: dict[str, "PriceFeed"]

    def spaced_s(self, seconds: float) -> float:
        """At least `seconds`, and long enough for every feed to ask once within the limit."""
        return max(seconds, len(self.feeds) / self.source.polls_per_second)


class TradeWatch:
    def __init__(self, feed: "PriceFeed", on_trade: OnTrade, on_gap: OnGap, from_ms: int) -> None:
        self.on_gap, self.from_ms = on_gap, from_ms
        self.owed_ms: int | None = None
        """Where the gap begins that it has yet to be told of."""
        self.unsure: Range | None = None
        """A gap that it was told of before the venue's bars had caught up."""
        self.deliver = self._on_trade = on_trade
        self._feed = feed
        self._held: list[tuple[float, int]] = []
        self._timer: asyncio.TimerHandle | None = None

    @property
    def heard_until_ms(self) -> int:
        """Every trade before this has been delivered, itself or in a gap's bars."""
        if self.unsure:
            return self.unsure[0]
        if self.owed_ms is not None:
            return self.owed_ms
        return self._held[0][1] if self._held else max(self._feed.heard_ms, self.from_ms)

    def health(self) -> Health:
        return self._feed.health()

    def close(self) -> None:
        self._held.clear()
        self.release()
        self._feed.remove(self)

    def hold(self) -> None:
        if self._timer is None:
            self.deliver = lambda price, time_ms: self._held.append((price, time_ms))
            self._timer = asyncio.get_running_loop().call_later(HOLD_S, self.release)

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.deliver, self._timer = self._on_trade, None
        held, self._held = self._held, []
        for price, time_ms in held:
            if self in self._feed.watches:
                self.tell(price, time_ms)

    def tell(self, price: float, time_ms: int) -> None:
        try:
            self.deliver(price, time_ms)
        except Exception as error:  # One watcher's fault must not drop the socket of all.
            reason_for(error)


class PriceFeed(Job, ABC):
    """One instrument's prices, for as long as it has watchers."""

    def __init__(self, instrument: Instrument, shared: Shared) -> None:
        self.instrument, self._shared = instrument, shared
        self.watches: tuple[TradeWatch, ...] = ()
        self.heard_ms = 0
        self._clock, self._wake = shared.clock, asyncio.Event()
        self._settle_ms = shared.source.settle_ms_of(instrument)
        self._failure: str | None = None

    @abstractmethod
    def health(self) -> Health: ...

    @abstractmethod
    async def _step(self) -> None:
        """Do what is due, then wait until more is."""

    def quote(self) -> Quote | None:
        """The last trade, if no later one can have been missed."""
        return None

    def add(self, on_trade: OnTrade, on_gap: OnGap, since_ms: int | None) -> TradeWatch:
        now_ms = self._clock.now_ms()
        watch = TradeWatch(self, on_trade, on_gap, now_ms if since_ms is None else since_ms)
        if watch.from_ms < now_ms:
            watch.owed_ms = watch.from_ms
            self._wake.set()
        self.watches += (watch,)
        return watch

    def remove(self, watch: TradeWatch) -> None:
        if watch in self.watches:
            self.watches = tuple(each for each in self.watches if each is not watch)
            if not self.watches:
                self._stop()

    async def run(self) -> None:
        backoff = Backoff()
        while True:
            try:
                await self._step()
                backoff.reset()
            except Exception as error:
                self._failure = reason_for(error)
                await self._shared.alarms.wait(self._wake, seconds=backoff.next_s())

    def _stop(self) -> None:
        del self._shared.feeds[self.instrument.id]
        super()._stop()

    async def _bars_since(self, since_ms: int) -> Series:
        """The finest bars from the one that holds `since_ms`, as they stand now."""
        instrument, shared, now_ms = self.instrument, self._shared, self._clock.now_ms()
        interval = max(
            await shared.reader.finest_interval(instrument, since_ms),
            price_interval(shared.source, instrument),
        )
        start_ms = min(instrument.calendar.bar_at(since_ms, interval)[0], since_ms)
        fresh_ms = max(start_ms, (now_ms - _FRESH_BARS * interval.ms) // MINUTE_MS * MINUTE_MS)
        older = Series.empty()
        if start_ms < fresh_ms:
            bars = await shared.reader.read(
                instrument, interval, start_ms=start_ms, end_ms=fresh_ms
            )
            if bars.failure:
                raise bars.failure
            older = bars.series
        # Past every cache: a reply that is a second old could lack the trade that was missed.
        fresh = await shared.source.bars(instrument, interval, fresh_ms, now_ms + interval.ms)
        return Series.joined([older, fresh])

    async def _tell_gap(
        self, watch: TradeWatch, stretch: Range, bars: Series, *, again: bool = False
    ) -> None:
        start_ms, end_ms = stretch
        overlapping = bars.take((bars.available > start_ms) & (bars.time <= end_ms))
        if watch in self.watches:
            await self._tell(watch.on_gap(Gap(start_ms, end_ms, overlapping, again)))


def price_interval(source: Source, instrument: Instrument) -> Interval:
    """The bars that show its latest price. A mutual fund is priced once a day."""
    return DAY if source.settle_ms_of(instrument) > DAY_MS else MINUTE
