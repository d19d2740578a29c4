"""How a source's bars enter the history: the one place that decides that a bar is closed."""

import asyncio

from sqlalchemy import Connection

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.times import EARLIEST_MS, MINUTE_MS
from tapeline.market.history import Fetcher, History, Page
from tapeline.sources.source import Source
from tapeline.store import series as stored
from tapeline.store.database import Database
from tapeline.store.series import SeriesKey
from tapeline.store.tables.market import PUBLIC

BARS = "bars"
_LATE_BAR_MS = 5 * MINUTE_MS
"""How long after settling a bar that has not appeared is taken to have had no trades."""


def bars_key(instrument: Instrument, interval: Interval) -> SeriesKey:
    account = instrument.account or PUBLIC
    return SeriesKey(BARS, instrument.id, str(interval), instrument.adjustment, account)


def closed_page(
    reply: Series, instrument: Instrument, interval: Interval, asked_ms: int, settle_ms: int
) -> Page:
    """The final bars of a reply to a request that was sent at `asked_ms`.

    A bar is final once its time is up and either a later bar exists or it has had time to settle.
    """
    final = len(reply.known_at(asked_ms))
    if final == len(reply) > 0 and reply.available[-1] > asked_ms - settle_ms:
        final -= 1
    if final < len(reply):
        return Page(reply.take(slice(final)), int(reply.time[final]))
    silent_ms = asked_ms - settle_ms - _LATE_BAR_MS
    heard_ms = int(reply.available[-1]) if final else silent_ms
    return Page(reply, instrument.calendar.bar_at(max(heard_ms, silent_ms), interval)[0])


def recheck_ms(source: Source, instrument: Instrument) -> int:
    """How long a source is left alone after a bar was not yet final."""
    return max(500, source.settle_ms_of(instrument) // 60)


def bar_fetcher(
    source: Source, instrument: Instrument, interval: Interval, clock: Clock
) -> Fetcher:
    paging, calendar = source.intervals[interval], instrument.calendar

    async def page(start_ms: int, end_ms: int) -> Page:
        asked_ms = clock.now_ms()
        # Near the present, the bar after the last shows at once that the last is final.
        recent = end_ms > asked_ms - source.settle_ms_of(instrument) - 2 * interval.ms
        reply = await source.bars(instrument, interval, start_ms, end_ms + recent * interval.ms)
        asked_ms -= source.clock_ahead_ms()  # Or a fast clock would take a forming bar as closed.
        return closed_page(reply, instrument, interval, asked_ms, source.settle_ms_of(instrument))

    async def first_ms() -> int | None:
        first = await source.first_bar_ms(instrument)
        return None if first is None else min(first, calendar.bar_at(first, interval)[0])

    return Fetcher(
        page,
        max(paging.page_ms - interval.ms, interval.ms),
        oldest_ms=clock.now_ms() - paging.reach_ms if paging.reach_ms else EARLIEST_MS,
        recheck_ms=recheck_ms(source, instrument),
        first_ms=first_ms,
    )


class StreamedBars:
    """Stores the bars that a venue's stream has marked closed, so that nobody fetches them."""

    def __init__(self, database: Database, history: History) -> None:
        self._database, self._history = database, history
        self._waiting: list[tuple[SeriesKey, Series]] = []
        self._turn = asyncio.Lock()

    async def keep(self, instrument: Instrument, interval: Interval, bar: Series) -> None:
        """A whole market closes its bars at once, so those that wait share one transaction."""
        self._waiting.append((bars_key(instrument, interval), bar))
        async with self._turn:
            batch, self._waiting = sorted(self._waiting, key=lambda item: item[0]), []

            def add(connection: Connection) -> None:
                for key, rows in batch:
                    stored.add(connection, key, rows, [(rows.time[0], rows.available[0])])

            if batch:
                await self._database.write(add)
            for key, _ in batch:
                self._history.forget(key)
