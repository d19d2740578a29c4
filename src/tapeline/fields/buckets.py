"""Readings and events as buckets of a timeframe."""

import numpy as np

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.clock import Clock
from tapeline.core.interval import Interval
from tapeline.core.ranges import Range
from tapeline.core.series import Floats, Series
from tapeline.core.times import DAY_MS, EARLIEST_MS, MINUTE_MS
from tapeline.fields.field import Query, Reading
from tapeline.fields.recorder import Recorded, Recorder, Recording


def closed_span(query: Query, step_ms: int, spare: int = 0) -> Range:
    """The opening times of the query's closed buckets, and of `spare` earlier ones."""
    end_ms = min(-(-query.end_ms // step_ms), query.at_ms // step_ms) * step_ms
    start_ms = -(-query.start_ms // step_ms) * step_ms
    if query.count is not None:
        start_ms = max(start_ms, end_ms - query.count * step_ms)
    return min(start_ms, end_ms) - spare * step_ms, end_ms


def last_per_bucket(readings: Series, interval: Interval) -> Series:
    """Each bucket's last reading, dated at the bucket's start, with its `sample_count`."""
    if not len(readings):
        return readings
    times = ALWAYS_OPEN.bar_times(readings.time, interval)
    lasts = np.flatnonzero(np.diff(times, append=times[-1] + 1))
    rows, times = readings.take(lasts), times[lasts]
    counts = np.diff(lasts, prepend=-1).astype(float)
    closes = np.maximum(ALWAYS_OPEN.bar_closes(times, interval), rows.available)
    return Series(times, closes, {**rows.columns, "sample_count": counts})


async def recorded_readings(query: Query, recording: Recording, target: str) -> Recorded:
    """The readings behind the query's rows, ending with a fresh one if it reaches the present."""
    recorder, at_ms = query.parts[Recorder], query.at_ms
    step_ms = query.timeframe.ms if query.timeframe else recording.every_s * 1000
    end_ms = min(query.end_ms + (step_ms if query.timeframe else 0), at_ms + MINUTE_MS)
    is_now = query.as_of_ms is None or query.as_of_ms >= query.parts[Clock].now_ms()
    fresh = is_now and query.end_ms > at_ms and query.mode != "script"
    span_ms = at_ms - EARLIEST_MS if query.count is None else (query.count + 2) * step_ms
    while True:
        start_ms = max(query.start_ms, (end_ms - span_ms) // step_ms * step_ms)
        found = await recorder.read(recording, target, start_ms, end_ms, fresh=fresh)
        rows = found.rows if is_now else found.rows.known_at(at_ms)
        points = len(np.unique(rows.time // step_ms if query.timeframe else rows.time))
        is_all = found.since_ms is None or start_ms <= max(found.since_ms, query.start_ms)
        if is_all or query.count is None or points > query.count + 1:
            return found._replace(rows=rows)
        span_ms = max(4 * span_ms, DAY_MS)


def state_buckets(query: Query, readings: Series) -> Reading:
    """The query's buckets of a state, or the readings themselves if it has no timeframe.

    The current value is the bucket still forming, and so is the answer while none has closed.
    """
    if query.timeframe is None:
        return Reading(newest(query, readings), {})
    rows = last_per_bucket(readings, query.timeframe)
    closed = rows.known_at(query.at_ms)
    if not (query.mode == "current" or (query.mode == "latest" and not len(closed))):
        rows = closed
    rows = newest(query, rows)
    return Reading(rows, {}, {"is_closed": rows.available <= query.at_ms})


def newest(query: Query, rows: Series) -> Series:
    """The rows in the query's window; the newest `count` of them."""
    rows = rows.between(query.start_ms, query.end_ms)
    return rows if query.count is None else rows.last(query.count)


def ratio(above: Floats | float, below: Floats) -> Floats:
    """Unknown where it would divide by 0."""
    return above / np.where(below == 0, np.nan, below)
