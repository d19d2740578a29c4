"""Published series, read through the store, and the newest reading of each gauge.

A row keeps the value that was first seen, and the time from which a caller could have seen it.
"""

from collections.abc import Awaitable, Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache, TTLCache
from sqlalchemy import Connection

from tapeline.core.errors import UpstreamError
from tapeline.core.series import Series
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import DAY_MS, HOUR_MS, SECOND_MS
from tapeline.sources.datasets import Dataset, Publisher, Web
from tapeline.sources.sim.markets import LISTED_MS
from tapeline.sources.sim.noise import fading_sum, shocks
from tapeline.store import series as stored
from tapeline.store.database import Database
from tapeline.store.series import SeriesKey

T = TypeVar("T")
_RETRY_MS = 30 * SECOND_MS


class Published(NamedTuple):
    dataset: Dataset
    rows: Series
    revised: Series
    """The publisher's newest values, if it revises its past."""
    first_fetched_ms: int
    """For the rows that came out before then, the time of publication is a guess."""
    fetched_ms: int
    fresh_until_ms: int
    failure: UpstreamError | None = None


class Contact(NamedTuple):
    """How asking a publisher has gone, in this process."""

    answered_ms: int | None
    expected_ms: int | None
    failure: UpstreamError | None


class Publications:
    def __init__(self, web: Web, database: Database) -> None:
        self.web, self.is_simulated = web, web.settings.demo
        self._answered: dict[Publisher, tuple[int, int]] = {}
        self._failed: TTLCache[tuple[Publisher, Hashable], UpstreamError] = TTLCache(
            1024, HOUR_MS, web.now_ms
        )
        self._database = database
        self._tasks = SharedTasks()
        self._held: LRUCache[str, Published] = LRUCache(512)
        self._recent: LRUCache[Hashable, tuple[int, Any]] = LRUCache(2048)

    async def read(self, dataset: Dataset, now_ms: int) -> Published:
        """The whole series. If the publisher fails, what is stored; with nothing, the failure."""
        held = self._held.get(dataset.name)
        if held is None or now_ms >= held.fresh_until_ms:
            if self.is_simulated:
                held = _simulated(dataset, now_ms)
            else:
                held = await self._tasks.join(dataset.name, lambda: self._refresh(dataset, now_ms))
            self._held[dataset.name] = held
        return held

    async def recent(
        self, key: Hashable, publisher: Publisher, keep_ms: int, ask: Callable[[Web], Awaitable[T]]
    ) -> tuple[int, T]:
        """A publisher's answer, `shared`."""
        return await self.shared(
            key, keep_ms, lambda: self._noting(publisher, key, keep_ms, ask(self.web))
        )

    async def shared(
        self, key: Hashable, keep_ms: int, ask: Callable[[], Awaitable[T]]
    ) -> tuple[int, T]:
        """When it came and the result, which all callers share for a while."""
        known = self._recent.get(key)
        if known is None or self.web.now_ms() >= known[0] + keep_ms:

            async def work() -> tuple[int, T]:
                answer = await ask()
                self._recent[key] = (self.web.now_ms(), answer)
                return self._recent[key]

            known = await self._tasks.join(key, work)
        return known

    async def stored(self, dataset: Dataset) -> Published | None:
        """What is held, without asking the publisher."""
        if self.is_simulated:
            return await self.read(dataset, self.web.now_ms())
        return await self._database.read(lambda db: _load(db, dataset))

    async def aclose(self) -> None:
        await self._tasks.aclose()

    async def _refresh(self, dataset: Dataset, now_ms: int) -> Published:
        held = await self.stored(dataset)
        if held and now_ms < held.fresh_until_ms:
            return held
        asking = dataset.final_rows(self.web, int(held.rows.time[-1]) if held else None)
        try:
            rows = await self._noting(dataset.publisher, dataset.name, dataset.refresh_ms, asking)
            kept = await self._database.write(lambda db: _keep(db, dataset, rows, now_ms))
            if kept is None:
                raise dataset.publisher.invalid(f"no finished rows of {dataset.name}")
        except UpstreamError as error:
            if held is None:
                raise
            return held._replace(failure=error, fresh_until_ms=self.web.now_ms() + _RETRY_MS)
        return kept

    def contact(self, publisher: Publisher) -> Contact:
        """Its newest answer, and the failure of any of its routes that has not answered since."""
        answered_ms, expected_ms = self._answered.get(publisher, (None, None))
        failed = (error for (of, _), error in self._failed.items() if of is publisher)
        return Contact(answered_ms, expected_ms, next(failed, None))

    async def _noting(
        self, publisher: Publisher, key: Hashable, expected_ms: int, asking: Awaitable[T]
    ) -> T:
        try:
            answer = await asking
        except UpstreamError as error:
            self._failed[publisher, key] = error
            raise
        self._failed.pop((publisher, key), None)
        self._answered[publisher] = (self.web.now_ms(), expected_ms)
        return answer


def _keys(dataset: Dataset) -> tuple[SeriesKey, SeriesKey]:
    return SeriesKey("published", dataset.name), SeriesKey("revised", dataset.name)


def _load(connection: Connection, dataset: Dataset) -> Published | None:
    first_seen, revised = _keys(dataset)
    held = stored.holding(connection, first_seen)
    if held.first_ms is None:
        return None
    newest = Series.empty()
    if dataset.is_revised:
        newest = stored.read(connection, stored.holding(connection, revised))
    first_ms, last_ms = held.notes["first_fetched_ms"], held.notes["fetched_ms"]
    rows = stored.read(connection, held)
    return Published(dataset, rows, newest, first_ms, last_ms, last_ms + dataset.refresh_ms)


def _keep(connection: Connection, dataset: Dataset, rows: Series, now_ms: int) -> Published | None:
    first_seen, revised = _keys(dataset)
    held = stored.lock(connection, first_seen)
    new, available = rows, rows.available
    if held.last_ms is not None:
        new = rows.take(rows.time > held.last_ms)
        # Until the last fetch ran out, callers were answered without these rows.
        available = np.maximum(new.available, held.notes["fetched_ms"] + dataset.refresh_ms)
    now_ms = max(now_ms, held.notes.get("fetched_ms", now_ms))
    new = Series(new.time, np.maximum.accumulate(np.minimum(available, now_ms)), new.columns)
    notes = {"first_fetched_ms": held.notes.get("first_fetched_ms", now_ms), "fetched_ms": now_ms}
    stored.add(connection, first_seen, new, (), notes=notes)
    if dataset.is_revised:
        stored.add(connection, revised, rows, ())
    return _load(connection, dataset)


def _simulated(dataset: Dataset, now_ms: int) -> Published:
    times = np.arange(LISTED_MS, now_ms, dataset.step_ms)
    wander = 1 + dataset.swing * np.tanh(fading_sum(shocks(dataset.name, times), 60) / 8)
    columns = {name: size * wander for name, size in dataset.typical.items()}
    available = dataset.published(times) if dataset.published else times + DAY_MS
    rows = Series(times, available, columns).known_at(now_ms)
    following_ms = int(available[len(rows)]) if len(rows) < len(times) else now_ms + 1
    return Published(dataset, rows, Series.empty(), now_ms, now_ms, following_ms)
