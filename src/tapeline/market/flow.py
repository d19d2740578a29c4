"""One market's funding, open interest, positioning, liquidations, trades and order book."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Literal, TypeVar

from cachetools import TTLCache

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import HOUR_MS, MINUTE_MS, SECOND_MS
from tapeline.market.directory import Directory
from tapeline.market.history import Fetcher, History, Loaded, Page
from tapeline.net import failures
from tapeline.sources.flow.catalogue import FLOWS
from tapeline.sources.flow.flow import Book, Feed, Flow, NextFunding
from tapeline.store.series import SeriesKey

T = TypeVar("T")
State = Literal["open_interest", "positioning"]

FIRST_PERPETUAL_MS = 1_514_764_800_000  # 2018-01-01
PUBLISHED_WITHIN_MS = 15 * MINUTE_MS
"""A row that has not come this long after it was due is taken not to exist."""
_RECHECK_MS = 10 * SECOND_MS
_LIQUIDATIONS_LATE_MS = 5 * SECOND_MS


class FlowReader:
    """Histories are read through the store, and return an upstream's failure; the rest raise it."""

    def __init__(self, directory: Directory, history: History, clock: Clock) -> None:
        self._history, self._clock = history, clock
        self._flows = {
            name: FLOWS[name](source, clock)
            for name, source in directory.sources.items()
            if name in FLOWS
        }
        self._tasks = SharedTasks()
        self._recent: TTLCache[Hashable, Any] = TTLCache(500, SECOND_MS, clock.now_ms)

    def serves(self, instrument: Instrument) -> bool:
        return instrument.kind in ("spot", "perpetual") and instrument.source in self._flows

    def flow(self, instrument: Instrument) -> Flow[Any]:
        if not self.serves(instrument):
            raise TapelineError(
                "invalid_symbol", f"{instrument.id} is not a crypto venue's market."
            )
        return self._flows[instrument.source]

    async def book(self, instrument: Instrument) -> Book:
        """At most a second old."""
        return await self._now(instrument, "book", lambda flow: flow.book(instrument))

    async def top(self, instrument: Instrument) -> Book:
        """Like `book`, but it may end after 100 levels."""
        return await self._now(instrument, "top", lambda flow: flow.top(instrument))

    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        pages = -(-count // 1000)
        rows = await self._now(
            instrument,
            ("trades", pages, until_ms),
            lambda flow: flow.trades(instrument, 1000 * pages, until_ms),
        )
        return rows if until_ms is None else rows.known_at(until_ms)

    async def next_funding(self, instrument: Instrument) -> NextFunding:
        return await self._now(instrument, "funding", lambda flow: flow.next_funding(instrument))

    async def open_interest(self, instrument: Instrument) -> float:
        return await self._now(instrument, "oi", lambda f: f.current_open_interest(instrument))

    async def funding(self, instrument: Instrument, start_ms: int, end_ms: int) -> Loaded:
        """A perpetual's settlements. Longs pay `rate`, a fraction of the position's value."""
        end_ms = min(end_ms, self._clock.now_ms() // HOUR_MS * HOUR_MS + 1)
        feed = self.flow(instrument).funding(instrument)
        return await self._read(instrument, "funding", "", feed, start_ms, end_ms, 0)

    async def states(
        self, state: State, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int
    ) -> Loaded:
        """Closed buckets, as far as the venue has served them or `sync` has stored them."""
        flow = self.flow(instrument)
        feed = (flow.open_interest if state == "open_interest" else flow.positioning)(
            instrument, interval
        )
        end_ms = min(end_ms, self._clock.now_ms() // interval.ms * interval.ms)
        return await self._read(
            instrument, state, str(interval), feed, start_ms, end_ms, interval.ms
        )

    async def liquidations(self, instrument: Instrument, start_ms: int, end_ms: int) -> Loaded:
        """Those that the venue lists on request. Others come only on a stream."""
        late_ms = _LIQUIDATIONS_LATE_MS
        end_ms = min(end_ms, (self._clock.now_ms() // late_ms - 1) * late_ms)
        feed = self.flow(instrument).liquidations(instrument)
        return await self._read(instrument, "liquidations", "", feed, start_ms, end_ms, None)

    async def aclose(self) -> None:
        await self._tasks.aclose()

    async def _now(
        self, instrument: Instrument, what: Hashable, ask: Callable[[Flow[Any]], Awaitable[T]]
    ) -> T:
        async def work() -> T:
            with failures.parsing(instrument.id):
                found = self._recent[key] = await ask(self.flow(instrument))
            return found

        key = (instrument.id, what)
        recent: T | None = self._recent.get(key)
        return await self._tasks.join(key, work) if recent is None else recent

    async def _read(
        self,
        instrument: Instrument,
        dataset: str,
        interval: str,
        feed: Feed | None,
        start_ms: int,
        end_ms: int,
        step_ms: int | None,
    ) -> Loaded:
        """`step_ms` is how long after its time a row is due; None if rows are never due."""

        async def page(start_ms: int, end_ms: int) -> Page:
            assert feed is not None
            asked_ms = self._clock.now_ms()
            with failures.parsing(instrument.id):
                rows = (await feed.rows(start_ms, end_ms)).known_at(asked_ms)
            if step_ms is None:
                return Page(rows, end_ms)
            heard_ms = int(rows.time[-1]) + max(step_ms, 1) if len(rows) else start_ms
            return Page(rows, max(heard_ms, asked_ms - step_ms - PUBLISHED_WITHIN_MS))

        fetcher = None
        if feed:
            oldest_ms = (
                self._clock.now_ms() - feed.reach_ms if feed.reach_ms else FIRST_PERPETUAL_MS
            )
            fetcher = Fetcher(page, feed.page_ms, oldest_ms, _RECHECK_MS)
        key = SeriesKey(dataset, instrument.id, interval)
        return await self._history.read(key, min(start_ms, end_ms), end_ms, fetcher)
