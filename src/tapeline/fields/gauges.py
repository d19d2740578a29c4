"""Readings of which a publisher has only the current one, and the history recorded from them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tapeline.core.clock import Clock
from tapeline.core.errors import UpstreamError
from tapeline.core.parts import Parts
from tapeline.core.series import Series
from tapeline.core.times import MINUTE_MS
from tapeline.fields.buckets import newest, recorded_readings, state_buckets
from tapeline.fields.field import Query, Reading
from tapeline.fields.published import credit, one_row, published, reading_of, stale
from tapeline.fields.recorder import Recorded, Recording, register
from tapeline.market.publications import Publications
from tapeline.sources.datasets import Dataset, Gauge, Publisher, Taken, Web

MARKET = "market"
"""The target that a gauge of the whole market is recorded under."""


def shared_for_ms(every_ms: int) -> int:
    """Short of the recorder's step, so that each of its rounds gets a new reading."""
    return every_ms * 3 // 4


async def read_gauge(parts: Parts, gauge: Gauge) -> tuple[Series, Mapping[str, Any]]:
    """The current reading as a row, and its details."""
    publications = parts[Publications]

    async def typical(_web: Web) -> Taken:
        return Taken(gauge.typical)

    ask = typical if publications.is_simulated else gauge.checked
    keep_ms = shared_for_ms(gauge.every_ms)
    taken_ms, taken = await publications.recent(gauge.name, gauge.publisher, keep_ms, ask)
    return one_row(taken_ms, taken_ms, taken.numbers), taken.details


def recorded_gauge(name: str, gauge: Gauge) -> Recording:
    async def take(parts: Parts, _target: str) -> Series:
        return (await read_gauge(parts, gauge))[0]

    return register(Recording(name=name, take=take, every_s=gauge.every_ms // 1000))


def recorded_reading(
    query: Query, found: Recorded, publisher: Publisher, reading: Reading
) -> Reading:
    """The reading with the provenance of what was recorded, good until the minute's end."""
    said, at_ms = credit(query, [publisher]) | found.provenance(), query.at_ms
    if found.failure and len(found.rows):
        said |= stale(found.failure, at_ms - int(found.rows.available[-1]))
    now_ms = query.parts[Clock].now_ms()
    valid_ms = 0 if found.failure else now_ms - now_ms % MINUTE_MS + MINUTE_MS
    return replace(reading, provenance=said, valid_until_ms=valid_ms)


async def gauge_state(query: Query, recording: Recording, gauge: Gauge) -> Reading:
    found = await recorded_readings(query, recording, MARKET)
    return recorded_reading(query, found, gauge.publisher, state_buckets(query, found.rows))


async def newest_details(query: Query, reading: Reading, gauge: Gauge, name: str) -> list[Any]:
    """A column of a detail, which only a row from just now has."""
    column: list[Any] = [None] * len(reading.series)
    if column and is_current(query) and not reading.provenance.get("stale"):
        column[-1] = (await read_gauge(query.parts, gauge))[1].get(name)
    return column


def is_current(query: Query) -> bool:
    return query.mode in ("current", "latest") and query.as_of_ms is None


async def now_or_daily(
    query: Query,
    gauge: Gauge,
    dataset: Dataset,
    derive: Callable[[Series], Series] = lambda rows: rows,
) -> Reading:
    """The gauge for the current value, and otherwise the daily rows with `derive`'s columns."""
    publications = query.parts[Publications]
    if query.mode != "current" or query.as_of_ms is not None:
        (days,) = await published(query, dataset)
        return reading_of(query, newest(query, derive(days.rows)), [days])
    try:
        row, details = await read_gauge(query.parts, gauge)
    except UpstreamError as error:
        if (held := await publications.stored(dataset)) is None:
            raise
        return reading_of(query, derive(held.rows).last(1), [held._replace(failure=error)])
    reading = reading_of(query, row, [], {name: [detail] for name, detail in details.items()})
    reading.provenance = credit(query, [gauge.publisher]) | {"as_of": reading.provenance["as_of"]}
    reading.valid_until_ms = int(row.time[0]) + shared_for_ms(gauge.every_ms)
    return reading
