"""Which instruments exist: each source's listing, kept in the store, and each account's files."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache
from msgspec.structs import replace
from sqlalchemy import Connection

from tapeline.core.calendar import calendar_named
from tapeline.core.clock import Clock
from tapeline.core.errors import UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import DAY_MS, MINUTE_MS
from tapeline.sources.source import Source
from tapeline.store import instruments as stored
from tapeline.store.database import Database
from tapeline.store.series import REWRITES

FILE_SOURCE = "file"
_REFRESH_MS = DAY_MS
_REFRESH_ON_MISS_MS = 10 * MINUTE_MS
_FAILURE_MEMORY_MS = MINUTE_MS
_SEPARATORS = re.compile(r"[\s/_-]")


def pair_key(ticker: str) -> str:
    """`btc/usdt` and `BTC-USDT` are `BTCUSDT`."""
    return _SEPARATORS.sub("", ticker).upper()


@dataclass(slots=True)
class Listing:
    by_ticker: dict[str, Instrument]
    fetched_ms: int | None


class Directory:
    def __init__(self, sources: Sequence[Source], database: Database, clock: Clock) -> None:
        self.sources = {source.name: source for source in sources}
        self.failures: dict[str, tuple[int, UpstreamError]] = {}
        """For each source whose listing last failed: when, and how."""
        self._database, self._clock = database, clock
        self._listings: dict[str, Listing] = {}
        self._files: LRUCache[str, dict[str, Instrument]] = LRUCache(1000)
        self._tasks = SharedTasks()
        database.changes.watch(REWRITES, self._forget_files)

    async def listing(self, source: Source, *, optional: bool = False) -> Listing:
        """The source's instruments. If `optional`, one that just failed is not asked again."""
        listing = await self.stored_listing(source)
        if not source.has_listing:
            return listing
        if listing.fetched_ms is None:
            if optional and (failure := self._recent_failure(source)):
                raise failure
            return await self._tasks.join(source.name, lambda: self._refresh(source))
        is_old = self._clock.now_ms() - listing.fetched_ms > _REFRESH_MS
        if is_old and not self._recent_failure(source):
            self._tasks.start(source.name, lambda: self._refresh(source))
        return listing

    async def stored_listing(self, source: Source) -> Listing:
        if source.name not in self._listings:
            loaded = await self._tasks.join(
                ("stored", source.name),
                lambda: self._database.read(lambda db: _load_listing(db, source)),
            )
            self._listings.setdefault(source.name, loaded)
        return self._listings[source.name]

    async def find(self, source: Source, ticker: str) -> Instrument | None:
        listing = await self.listing(source)
        key = _key(source, ticker)
        found = listing.by_ticker.get(key)
        if found is None and not source.has_listing:
            found = await self._tasks.join((source.name, key), lambda: self._look_up(source, key))
        elif found is None and self._may_have_new_names(source, listing):
            try:
                listing = await self._tasks.join(source.name, lambda: self._refresh(source))
            except UpstreamError:
                return None  # The listing that is held still says so.
            found = listing.by_ticker.get(key)
        return await with_calendar(found) if found else None

    async def files(self, account: str) -> dict[str, Instrument]:
        """The account's imported instruments, by upper-case name."""
        files = self._files
        if account not in files:
            found = await self._database.read(lambda db: stored.load(db, FILE_SOURCE, account))
            files[account] = {instrument.ticker.upper(): instrument for instrument in found}
        return files[account]

    async def aclose(self) -> None:
        await self._tasks.aclose()
        for source in self.sources.values():
            await source.aclose()

    def _forget_files(self) -> None:
        # A new cache, so that a read that is under way fills the old one.
        self._files = LRUCache(self._files.maxsize)

    def _recent_failure(self, source: Source) -> UpstreamError | None:
        failed_ms, failure = self.failures.get(source.name, (0, None))
        return failure if self._clock.now_ms() - failed_ms < _FAILURE_MEMORY_MS else None

    def _may_have_new_names(self, source: Source, listing: Listing) -> bool:
        age_ms = self._clock.now_ms() - (listing.fetched_ms or 0)
        return age_ms > _REFRESH_ON_MISS_MS and not self._recent_failure(source)

    async def _refresh(self, source: Source) -> Listing:
        try:
            listed = await source.instruments()
            if not listed:
                raise UpstreamError("upstream_invalid", f"{source.name} listed no instruments.")
        except UpstreamError as error:
            self.failures[source.name] = (self._clock.now_ms(), error)
            raise
        self.failures.pop(source.name, None)
        # One that has left the listing keeps its id, so that its stored history stays in reach.
        known = self._listings[source.name].by_ticker
        by_ticker = {key: replace(old, active=False) for key, old in known.items()}
        by_ticker |= {_key(source, instrument.ticker): instrument for instrument in listed}
        changed = [new for key, new in by_ticker.items() if known.get(key) != new]
        now_ms = self._clock.now_ms()

        def save(connection: Connection) -> None:
            stored.mark_listed(connection, source.name, now_ms)
            if changed:
                stored.save(connection, changed)

        await self._database.write(save)
        listing = self._listings[source.name] = Listing(by_ticker, now_ms)
        return listing

    async def _look_up(self, source: Source, key: str) -> Instrument | None:
        found = await source.find(key)
        if found:
            await self._database.write(lambda db: stored.save(db, [found]))
            self._listings[source.name].by_ticker[key] = found
        return found


_ready_calendars = {"24/7"}


async def with_calendar(instrument: Instrument) -> Instrument:
    """Build the instrument's calendar now, off the event loop."""
    if instrument.calendar_name not in _ready_calendars:
        await asyncio.to_thread(calendar_named, instrument.calendar_name)
        _ready_calendars.add(instrument.calendar_name)
    return instrument


def _key(source: Source, ticker: str) -> str:
    return pair_key(ticker) if source.has_listing else ticker.upper()


def _load_listing(connection: Connection, source: Source) -> Listing:
    found = stored.load(connection, source.name)
    by_ticker = {_key(source, instrument.ticker): instrument for instrument in found}
    return Listing(by_ticker, stored.listed_ms(connection, source.name))
