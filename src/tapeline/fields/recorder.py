"""Keeps what no source serves later: order books, option chains, liquidations and the like.

A target is recorded while a watchlist or an alert holds it, and for a week after it was asked for.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from cachetools import TTLCache
from sqlalchemy import Connection

from tapeline.core.caller import OWNER
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Parts
from tapeline.core.ranges import Range, Ranges
from tapeline.core.series import Series
from tapeline.core.settings import Settings
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, WEEK_MS, iso
from tapeline.fields.field import catalogue
from tapeline.market.demand import Demand
from tapeline.market.symbols import Symbols
from tapeline.market.venues import Venues
from tapeline.store import series as stored
from tapeline.store.database import Database
from tapeline.store.leases import Lease
from tapeline.store.series import Holding, SeriesKey

log = logging.getLogger(__name__)

ASKED_FOR_MS = WEEK_MS
_PREFIX = "recorded:"
_EARLY_MS = 5000
"""Readings are taken just before the minute, since a bucket takes its last one."""
_MEASURE_EVERY_MS = 10 * MINUTE_MS

Take = Callable[[Parts, str], Awaitable[Series]]


@dataclass(frozen=True, kw_only=True)
class Recording:
    name: str
    """Part of the stored key, so it never changes."""
    take: Take | None = None
    """The target's rows as of now. Several rows may share their time."""
    follow: Callable[[Parts, str], Coroutine[Any, Any, None]] | None = None
    """For a stream: runs for as long as the target is wanted, and calls `Recorder.keep`."""
    every_s: int = 60
    max_targets: int = 120
    """So that it leaves most of a venue's rate limit to callers."""
    targets_of: Callable[[Instrument], Iterable[str]] = lambda _: ()
    """What to record for an instrument that a watchlist or an alert holds."""

    def key(self, target: str) -> SeriesKey:
        return SeriesKey(_PREFIX + self.name, target)


_RECORDINGS: dict[str, Recording] = {}


def register(recording: Recording) -> Recording:
    return _RECORDINGS.setdefault(recording.name, recording)


def recording(**declaration: Any) -> Callable[[Take], Recording]:
    """Declare `async def name(parts, target) -> Series` in a module that a family imports."""
    return lambda take: register(Recording(name=take.__name__, take=take, **declaration))


class Recorded(NamedTuple):
    rows: Series
    since_ms: int | None
    coverage: Ranges
    """When a stream was being followed."""
    stopped: str | None
    failure: UpstreamError | None = None
    """Why there is no reading from just now."""

    def provenance(self) -> dict[str, Any]:
        said: dict[str, Any] = {"recorded_since": self.since_ms and iso(self.since_ms)}
        if len(self.rows):
            said["as_of"] = iso(self.rows.available[-1])
        if self.stopped:
            said["recorder"] = self.stopped
        if self.failure:
            cause = {"code": self.failure.code, "reason": self.failure.message}
            said |= {"stale": True, "stale_cause": cause}
        return said


class Recorder:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._database, self._clock = parts[Database], parts[Clock]
        self._settings = parts[Settings]
        self._tasks = SharedTasks()
        self._noted: TTLCache[SeriesKey, bool] = TTLCache(10_000, HOUR_MS, self._clock.now_ms)
        self._fresh: TTLCache[SeriesKey, Series] = TTLCache(1000, _EARLY_MS, self._clock.now_ms)
        self._size: tuple[int, int] | None = None
        self._streams: dict[SeriesKey, asyncio.Task[None]] = {}
        self._lease: Lease | None = None
        self._trimmed_ms = 0

    async def read(
        self, recording: Recording, target: str, start_ms: int, end_ms: int, *, fresh: bool = False
    ) -> Recorded:
        """Rows with `start_ms <= time < end_ms`. Asking keeps the target recorded.

        If `fresh`, they end with a reading from just now; with no rows, a failure of it is raised.
        """
        key, newest, failure = recording.key(target), Series.empty(), None
        if fresh:
            try:
                newest = await self.take(recording, target)
            except UpstreamError as error:
                failure = error
        await self.want(recording, target)

        def load(connection: Connection) -> tuple[Holding, Series]:
            held = stored.holding(connection, key)
            return held, stored.read(connection, held, start_ms, end_ms)

        held, rows = await self._database.read(load)
        rows = rows.merged(newest).between(start_ms, end_ms)
        if failure and held.first_ms is None:
            raise failure
        since_ms = held.coverage[0][0] if held.coverage else held.first_ms
        return Recorded(rows, since_ms, held.coverage, await self.stopped(), failure)

    async def want(self, recording: Recording, target: str) -> None:
        key = recording.key(target)
        if key not in self._noted:
            self._noted[key] = True
            notes = {"asked_ms": self._clock.now_ms()}
            await self._database.write(
                lambda db: stored.add(db, key, Series.empty(), (), notes=notes)
            )

    async def take(self, recording: Recording, target: str) -> Series:
        """A reading from the last few seconds, which is kept unless the recorder has stopped."""
        key = recording.key(target)

        async def work() -> Series:
            assert recording.take is not None
            rows = self._fresh[key] = await recording.take(self._parts, target)
            await self.keep(recording, target, rows)
            return rows

        return self._fresh[key] if key in self._fresh else await self._tasks.join(key, work)

    async def keep(
        self, recording: Recording, target: str, rows: Series, covered: Range | None = None
    ) -> None:
        """`covered` is for a stream's events, which only the holder of the lease may store."""
        lease = self._lease

        def write(connection: Connection) -> None:
            if covered and lease:
                lease.confirm(connection)
            merge = _with_events if covered else Series.merged
            stored.add(
                connection, recording.key(target), rows, filter(None, [covered]), merge=merge
            )

        if not await self.stopped():
            await self._database.write(write)

    async def stopped(self) -> str | None:
        """Why nothing more is kept, if that is so."""
        budget_mb = self._settings.recorder_budget_mb
        if budget_mb and self._settings.recorder_retention_days:
            return None
        if await self._size_bytes() < budget_mb * 2**20:
            return None
        return (
            f"Stopped at its budget of {budget_mb} MB. Raise recorder_budget_mb, or set "
            "recorder_retention_days to drop the oldest rows."
        )

    async def status(self) -> dict[str, Any]:
        held = await self._database.read(lambda db: stored.public_holdings(db, _PREFIX))
        return {
            "size_mb": round(await self._size_bytes() / 2**20, 1),
            "budget_mb": self._settings.recorder_budget_mb,
            "retention_days": self._settings.recorder_retention_days,
            "series": sum(each.first_ms is not None for each in held.values()),
            "stopped": await self.stopped(),
        }

    async def run(self, lease: Lease) -> None:
        self._lease = lease
        try:
            while True:
                minute = self._minute()
                while self._minute() == minute:
                    await asyncio.sleep(0.5)
                await self.record()
        finally:
            await self._follow({})

    async def record(self) -> None:
        """One minute's round."""
        await self._trim()
        wanted = {} if await self.stopped() else await self._wanted()
        await self._follow({key: one for key, one in wanted.items() if one.follow})
        minute = self._minute()
        await asyncio.gather(
            *(
                self._take_quietly(one, key.target)
                for key, one in wanted.items()
                if one.take and minute % max(1, one.every_s // 60) == 0
            )
        )

    async def aclose(self) -> None:
        await self._follow({})
        await self._tasks.aclose()

    def _minute(self) -> int:
        return (self._clock.now_ms() + _EARLY_MS) // MINUTE_MS

    async def _take_quietly(self, recording: Recording, target: str) -> None:
        try:
            # One slow source must not hold up the next round; its reading is kept when it comes.
            async with asyncio.timeout(30):
                await self.take(recording, target)
        except (TapelineError, TimeoutError) as error:
            log.info("No %s recorded for %s: %s", recording.name, target, error)
        except Exception:
            log.exception("Recording %s for %s failed", recording.name, target)

    async def _wanted(self) -> dict[SeriesKey, Recording]:
        catalogue()
        held = await self._database.read(lambda db: stored.public_holdings(db, _PREFIX))
        asked = {key: each.notes.get("asked_ms", 0) for key, each in held.items()}
        since_ms = self._clock.now_ms() - ASKED_FOR_MS
        recent = sorted((key for key in asked if asked[key] > since_ms), key=lambda k: -asked[k])
        watched = await self._watched()
        wanted: dict[SeriesKey, Recording] = {}
        for one in _RECORDINGS.values():
            asked_for = [key for key in recent if key == one.key(key.target)]
            held_for = [one.key(target) for each in watched for target in one.targets_of(each)]
            # In turns, so that neither a wide scan nor a long watchlist crowds out the other.
            keys = dict.fromkeys(filter(None, chain(*zip_longest(asked_for, held_for))))
            wanted |= dict.fromkeys(list(keys)[: one.max_targets], one)
        return wanted

    async def _watched(self) -> list[Instrument]:
        """What watchlists and alerts hold, and the other market of each pair on its venue."""
        found: list[Instrument] = []
        for instrument_id in sorted(await self._parts[Demand].ids()):
            if instrument_id.partition(":")[0] not in ("YAHOO", "FILE"):
                with suppress(TapelineError):
                    resolved = await self._parts[Symbols].resolve(instrument_id, OWNER)
                    found += await self._parts[Venues].markets(resolved, "all")
        return found

    async def _follow(self, wanted: dict[SeriesKey, Recording]) -> None:
        ended = [key for key, task in self._streams.items() if key not in wanted or task.done()]
        tasks = [self._streams.pop(key) for key in ended]
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                log.info("A recorded stream ended: %r", outcome)
        for key, one in wanted.items():
            if one.follow and key not in self._streams:
                self._streams[key] = asyncio.create_task(one.follow(self._parts, key.target))

    async def _size_bytes(self) -> int:
        now_ms = self._clock.now_ms()
        if self._size is None or now_ms - self._size[0] >= _MEASURE_EVERY_MS:
            self._size = (
                now_ms,
                await self._database.read(lambda db: stored.size_bytes(db, _PREFIX)),
            )
        return self._size[1]

    async def _trim(self) -> None:
        days, now_ms = self._settings.recorder_retention_days, self._clock.now_ms()
        if days is None or now_ms - self._trimmed_ms < HOUR_MS:
            return
        self._trimmed_ms, oldest_ms = now_ms, now_ms - round(days * DAY_MS)

        def trim(connection: Connection) -> None:
            for key, held in stored.public_holdings(connection, _PREFIX).items():
                if held.first_ms is not None and held.first_ms < oldest_ms:
                    stored.drop_before(connection, key, oldest_ms)

        await self._database.write(trim)


def _with_events(held: Series, new: Series) -> Series:
    """Events that share a millisecond may come in two batches, so none replaces another."""
    both = Series.joined([held, new])
    return both.take(both.time.argsort(kind="stable"))
