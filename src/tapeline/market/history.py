"""Read-through history: memory, then the store, then the source for only what neither holds."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache
from sqlalchemy import Connection

from tapeline.core.clock import Clock
from tapeline.core.errors import UpstreamError
from tapeline.core.ranges import Range, Ranges, missing, united
from tapeline.core.series import Series
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import EARLIEST_MS
from tapeline.store import series as stored
from tapeline.store.database import Database
from tapeline.store.series import Holding, SeriesKey

PAGES_AT_ONCE = 8
_PAGES_BEFORE_ASKING_FOR_FIRST = 2
_ENTRY_BYTES = 2048


class Page(NamedTuple):
    rows: Series
    """Final rows only."""
    complete_until_ms: int
    """Short of the range asked for, if its newest rows may still come or change."""


@dataclass(slots=True)
class Fetcher:
    """How to get the rows of one series from its source."""

    page: Callable[[int, int], Awaitable[Page]]
    page_ms: int
    oldest_ms: int = EARLIEST_MS
    """The source no longer serves what is older."""
    recheck_ms: int = 500
    """How long to leave the source alone after it had no final rows to give."""
    first_ms: Callable[[], Awaitable[int | None]] | None = None
    """Asks when the series begins, to spare paging through the time before."""
    prepare: Callable[[], Awaitable[None]] | None = None
    """Runs before pages are fetched, and may rewrite what is stored."""
    merge: stored.Merge = Series.merged


class Loaded(NamedTuple):
    rows: Series
    holding: Holding
    gaps: Ranges
    """The parts of the range that are not held, where absent rows are unknown."""
    failure: UpstreamError | None = None


class _Window(NamedTuple):
    start_ms: int
    end_ms: int
    rows: Series
    holding: Holding


class _Flight(NamedTuple):
    """Pages that are being fetched. Callers that need any of them share the outcome."""

    pages: Ranges
    outcome: asyncio.Future[UpstreamError | None]


@dataclass
class _Turn:
    """Lets the callers of one series decide one at a time which pages each will fetch."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    flights: list[_Flight] = field(default_factory=list)


class History:
    def __init__(self, database: Database, clock: Clock, cache_bytes: int) -> None:
        self._database, self._clock = database, clock
        self._windows: LRUCache[SeriesKey, _Window] = LRUCache(
            cache_bytes, getsizeof=lambda window: window.rows.nbytes + _ENTRY_BYTES
        )
        self._unsettled: LRUCache[SeriesKey, tuple[Range, int]] = LRUCache(50_000)
        self._turns: WeakValueDictionary[SeriesKey, _Turn] = WeakValueDictionary()
        self._tasks = SharedTasks()
        self._rewrites = 0
        database.changes.watch(stored.REWRITES, self._forget_all)

    async def read(
        self, key: SeriesKey, start_ms: int, end_ms: int, fetcher: Fetcher | None = None
    ) -> Loaded:
        """Rows with `start_ms <= time < end_ms`. An upstream's failure is returned, not raised.

        A long fetch goes on if the caller stops waiting, so that asking again gets further.
        """
        window, failure = self._windows.get(key), None
        if (
            window is None
            or not window.start_ms <= start_ms <= end_ms <= window.end_ms
            or (fetcher and self._fetchable(key, window.holding, start_ms, end_ms, fetcher))
        ):
            window, failure = await self._tasks.join(
                (key, start_ms, end_ms, fetcher is None),
                lambda: self._fill(key, start_ms, end_ms, fetcher),
            )
        gaps = missing(window.holding.coverage, start_ms, end_ms)
        return Loaded(window.rows.between(start_ms, end_ms), window.holding, gaps, failure)

    def forget(self, key: SeriesKey) -> None:
        """Drop the copy in memory, after adding to the series in the store."""
        self._windows.pop(key, None)

    async def aclose(self) -> None:
        await self._tasks.aclose()

    def _forget_all(self) -> None:
        self._rewrites += 1
        self._windows.clear()

    def _fetchable(
        self, key: SeriesKey, held: Holding, start_ms: int, end_ms: int, fetcher: Fetcher
    ) -> Ranges:
        gaps = missing(held.coverage, max(start_ms, fetcher.oldest_ms), end_ms)
        if gaps and (unsettled := self._unsettled.get(key)):
            waiting, until_ms = unsettled
            if self._clock.now_ms() < until_ms:
                return tuple(gap for gap in gaps if missing((waiting,), *gap))
        return gaps

    async def _fill(
        self, key: SeriesKey, start_ms: int, end_ms: int, fetcher: Fetcher | None
    ) -> tuple[_Window, UpstreamError | None]:
        turn = self._turns.setdefault(key, _Turn())
        failure = None
        if fetcher:
            try:
                if window := await self._fetch_missing(key, start_ms, end_ms, fetcher, turn):
                    return window, None
            except UpstreamError as error:
                failure = error
        # Not under the lock: a reader of stored rows never waits for an upstream.
        _, window = await self._load(key, start_ms, end_ms)
        assert window
        return window, failure

    async def _fetch_missing(
        self, key: SeriesKey, start_ms: int, end_ms: int, fetcher: Fetcher, turn: _Turn
    ) -> _Window | None:
        """The rows, if the store then has all that the source serves of them."""
        tried: list[Range] = []
        ask_first = fetcher.first_ms
        while True:
            async with turn.lock:
                # Noted before the store is read: one that lands meanwhile is in one or the other.
                flights = list(turn.flights)
                held, window = await self._load(key, start_ms, end_ms, fetcher.oldest_ms)
                gaps = _without(self._fetchable(key, held, start_ms, end_ms, fetcher), tried)
                if not gaps:
                    return window
                # `prepare` may rewrite the series, so nothing else may be on its way meanwhile.
                awaited = [f for f in flights if fetcher.prepare or _without(gaps, f.pages) != gaps]
                flying = [page for flight in awaited for page in flight.pages]
                free = () if awaited and fetcher.prepare else _without(gaps, flying)
                pages = list(islice(_newest_first(free, fetcher.page_ms), PAGES_AT_ONCE))
                if ask_first and len(pages) > _PAGES_BEFORE_ASKING_FOR_FIRST:
                    await self._mark_start(key, held, ask_first)
                    ask_first = None
                    continue
                own = _Flight(united(pages), asyncio.get_running_loop().create_future())
                if pages:
                    turn.flights.append(own)
            if pages:
                tried += pages
                await self._fly(key, pages, fetcher, turn, own)
            for flight in awaited:
                failure = await asyncio.shield(flight.outcome)
                if failure and _without(gaps, flight.pages) != gaps:
                    raise failure

    async def _fly(
        self, key: SeriesKey, pages: list[Range], fetcher: Fetcher, turn: _Turn, flight: _Flight
    ) -> None:
        failure = None
        try:
            await self._fetch_pages(key, pages, fetcher)
        except UpstreamError as error:
            failure = error
            raise
        finally:
            turn.flights.remove(flight)
            flight.outcome.set_result(failure)

    async def _mark_start(
        self, key: SeriesKey, held: Holding, ask: Callable[[], Awaitable[int | None]]
    ) -> None:
        if held.coverage and held.coverage[0][0] == EARLIEST_MS:
            return
        if (first_ms := await ask()) is not None:
            before = [(EARLIEST_MS, first_ms)]
            await self._database.write(lambda db: stored.add(db, key, Series.empty(), before))

    async def _fetch_pages(self, key: SeriesKey, pages: list[Range], fetcher: Fetcher) -> None:
        asked_ms = self._clock.now_ms()
        if fetcher.prepare:
            await fetcher.prepare()
        pages = sorted(pages)
        replies = await asyncio.gather(
            *(fetcher.page(*page) for page in pages), return_exceptions=True
        )
        rows, covered = [], []
        for (start_ms, end_ms), reply in zip(pages, replies, strict=True):
            if isinstance(reply, Page):
                until_ms = max(start_ms, min(end_ms, reply.complete_until_ms))
                rows.append(reply.rows.between(start_ms, until_ms))
                covered.append((start_ms, until_ms))
                if until_ms < end_ms:
                    recheck_at = asked_ms + fetcher.recheck_ms
                    self._unsettled[key] = ((until_ms, end_ms), recheck_at)
        if united(covered):
            await self._database.write(
                lambda db: stored.add(db, key, Series.joined(rows), covered, merge=fetcher.merge)
            )
        for reply in replies:
            if isinstance(reply, BaseException):
                raise reply

    async def _load(
        self, key: SeriesKey, start_ms: int, end_ms: int, whole_from_ms: int | None = None
    ) -> tuple[Holding, _Window | None]:
        """What is held, and the rows, unless some from `whole_from_ms` on are still to fetch."""
        cached, rewrites = self._windows.get(key), self._rewrites

        def load(connection: Connection) -> tuple[Holding, _Window | None]:
            held = stored.holding(connection, key)
            needed_ms = end_ms if whole_from_ms is None else max(start_ms, whole_from_ms)
            if missing(held.coverage, needed_ms, end_ms):
                return held, None
            low, high = start_ms, end_ms
            if cached and cached.holding == held and cached.start_ms <= high:
                if cached.start_ms <= low and high <= cached.end_ms:
                    return held, cached
                # Grow the window, lest two callers with different ranges evict each other's.
                if low <= cached.end_ms:
                    low, high = min(low, cached.start_ms), max(high, cached.end_ms)
            rows = stored.read(connection, held, low, high)
            if len(rows):
                low, high = min(low, int(rows.time[0])), max(high, int(rows.time[-1]) + 1)
            return held, _Window(low, high, rows, held)

        held, window = await self._database.read(load)
        is_current = rewrites == self._rewrites
        if window and is_current and window.rows.nbytes + _ENTRY_BYTES <= self._windows.maxsize:
            self._windows[key] = window
        return held, window


def _without(gaps: Ranges, others: Iterable[Range]) -> Ranges:
    taken = united(others)
    return tuple(part for gap in gaps for part in missing(taken, *gap))


def _newest_first(gaps: Ranges, page_ms: int) -> Iterator[Range]:
    for start_ms, end_ms in reversed(gaps):
        for page_end in range(end_ms, start_ms, -page_ms):
            yield max(start_ms, page_end - page_ms), page_end
