"""Where alerts and paper orders ask for prices and bars. A feed runs while it is watched."""

from weakref import WeakValueDictionary

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.tasks import SharedTasks
from tapeline.market.bars import BarReader, base_among
from tapeline.market.directory import Directory
from tapeline.market.fetching import StreamedBars
from tapeline.market.live.closes import BarWatch, OnBars, Tap
from tapeline.market.live.health import Health
from tapeline.market.live.hub import Hub
from tapeline.market.live.polled import PolledPrices
from tapeline.market.live.prices import (
    OnGap,
    OnTrade,
    Quote,
    Shared,
    TradeWatch,
    price_interval,
)
from tapeline.market.live.streamed import StreamedPrices
from tapeline.market.live.waiting import Alarms
from tapeline.sources.venue import Venue


class Feeds:
    def __init__(
        self,
        directory: Directory,
        reader: BarReader,
        store: StreamedBars,
        clock: Clock,
        silence_s: float,
    ) -> None:
        self._reader, self._store, self._clock = reader, store, clock
        self._tasks = SharedTasks()
        alarms, sources = Alarms(clock, self._tasks), directory.sources.values()
        self._shared = {each.name: Shared(each, reader, clock, alarms, {}) for each in sources}
        self._hubs = {
            each.name: Hub(each.stream, each.upstream, clock, self._tasks, silence_s)
            for each in sources
            if isinstance(each, Venue)
        }
        self._taps: WeakValueDictionary[tuple[str, Interval], Tap] = WeakValueDictionary()

    def trades(
        self, instrument: Instrument, on_trade: OnTrade, on_gap: OnGap, since_ms: int | None = None
    ) -> TradeWatch:
        """Call `on_trade(price, time_ms)` for every trade from `since_ms` on, or from now.

        Trades that were not heard come as the bars of a gap. A gap is offered until `on_gap`
        takes it without raising.
        """
        shared, hub = self._shared_by(instrument), self._hubs.get(instrument.source)
        feed = shared.feeds.get(instrument.id)
        if feed is None:
            feed = shared.feeds[instrument.id] = (
                StreamedPrices(instrument, shared, hub) if hub else PolledPrices(instrument, shared)
            )
            feed.task = self._tasks.start(feed, feed.run)
        return feed.add(on_trade, on_gap, since_ms)

    def bars(
        self,
        instrument: Instrument,
        interval: Interval,
        on_bars: OnBars,
        after_ms: int | None = None,
    ) -> BarWatch:
        """Give `on_bars` the bars that close after `after_ms`, or after now: in order, each once.

        They are stored by then. If it raises, the same bars are offered again.
        """
        shared = self._shared_by(instrument)
        tap = self._tap(
            instrument, base_among(shared.source.intervals_of(instrument), instrument, interval)
        )
        after_ms = self._clock.now_ms() if after_ms is None else after_ms
        watch = BarWatch(instrument, interval, on_bars, after_ms, shared)
        watch.task = self._tasks.start(watch, lambda: watch.run(tap))
        return watch

    async def price(self, instrument: Instrument) -> Quote:
        """The latest price. A stored one never stands in for it."""
        shared = self._shared_by(instrument)
        if (feed := shared.feeds.get(instrument.id)) and (quote := feed.quote()):
            return quote
        interval = price_interval(shared.source, instrument)
        bars = await self._reader.read(instrument, interval, count=1, live=True)
        if bars.failure:
            raise bars.failure
        if not len(rows := bars.series):
            raise UpstreamError("data_not_ready", f"{instrument.id} has no recent trade.")
        return Quote(float(rows["close"][-1]), min(int(rows.available[-1]), bars.as_of_ms))

    def usual_delay_ms(self, instrument: Instrument) -> int:
        """How long after its close a bar may take with nothing wrong."""
        return self._shared_by(instrument).source.settle_ms_of(instrument)

    def health(self) -> dict[str, Health]:
        """Of each instrument whose trades this process watches."""
        feeds = (feed for shared in self._shared.values() for feed in shared.feeds.values())
        return {feed.instrument.id: feed.health() for feed in feeds}

    async def aclose(self) -> None:
        await self._tasks.aclose()

    def _shared_by(self, instrument: Instrument) -> Shared:
        if instrument.source not in self._shared:
            raise TapelineError(
                "invalid_symbol",
                f"{instrument.id} has no live prices. Use a market that a venue lists.",
                param="symbol",
            )
        return self._shared[instrument.source]

    def _tap(self, instrument: Instrument, base: Interval) -> Tap | None:
        venue = self._shared[instrument.source].source
        if not isinstance(venue, Venue) or venue.stream.bar_layout is None:
            return None
        tap = Tap(venue, self._hubs[venue.name], instrument, base, self._store, self._tasks)
        return self._taps.setdefault((instrument.id, base), tap)
