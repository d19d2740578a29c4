"""What the fields made from publishers' series share: joins, means, labels and provenance."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tapeline.core.clock import Clock
from tapeline.core.errors import UpstreamError
from tapeline.core.series import Flags, Floats, Series, Times
from tapeline.core.table import Column
from tapeline.core.times import DAY_MS, iso
from tapeline.fields.buckets import newest, ratio
from tapeline.fields.field import Query, Reading, Unavailable
from tapeline.market.publications import Publications, Published
from tapeline.sources.datasets import Dataset, Publisher

_ENOUGH_DAYS = 0.8
"""A mean over some days is unknown if less than this share of them is there."""


async def published(query: Query, *datasets: Dataset) -> list[Published]:
    """The series, with only the rows that were known at the query's time."""
    outcomes = await published_or_failed(query, *datasets)
    for outcome in outcomes:
        if isinstance(outcome, UpstreamError):
            raise outcome
    return [outcome for outcome in outcomes if isinstance(outcome, Published)]


async def published_or_failed(query: Query, *datasets: Dataset) -> list[Published | UpstreamError]:
    publications, now_ms = query.parts[Publications], query.parts[Clock].now_ms()

    async def read(dataset: Dataset) -> Published | UpstreamError:
        try:
            held = await publications.read(dataset, now_ms)
        except UpstreamError as error:
            return error
        if query.as_of_ms is None:
            return held
        return held._replace(rows=held.rows.known_at(query.as_of_ms), revised=Series.empty())

    return await asyncio.gather(*map(read, datasets))


def credit(query: Query, publishers: Iterable[Publisher]) -> dict[str, Any]:
    if query.parts[Publications].is_simulated:
        return {"sources": ["SIM"], "simulated": True}
    terms = {publisher.title: publisher.licence for publisher in publishers}
    licences = {title: licence for title, licence in terms.items() if licence}
    return {"sources": list(terms)} | ({"licence": licences} if licences else {})


def stale(failure: UpstreamError, age_ms: int) -> dict[str, Any]:
    cause = {"code": failure.code, "reason": failure.message}
    return {"stale": True, "age_s": age_ms // 1000, "stale_cause": cause}


def reading_of(
    query: Query,
    rows: Series,
    inputs: Sequence[Published],
    others: Mapping[str, Column] | None = None,
    *,
    estimated: str | None = None,
) -> Reading:
    """`estimated` says why the values are; guessed times of publication are told apart here."""
    said = credit(query, (each.dataset.publisher for each in inputs))
    reasons = [estimated] if estimated else []
    if len(rows):
        said["as_of"] = iso(rows.available.max())
        guessed = [each.first_fetched_ms for each in inputs if each.dataset.published]
        # What is known now needs no guess at when it became known.
        is_now = query.mode in ("current", "latest") and query.as_of_ms is None
        is_guess = guessed and not is_now and rows.available.min() <= max(guessed)
        if is_guess and "simulated" not in said:
            reasons.append(f"Publication times before {iso(max(guessed))} are cautious guesses.")
    if reasons:
        said |= {"estimated": True, "estimated_because": " ".join(reasons)}
    at_ms = query.at_ms
    for each in inputs:
        dataset, known = each.dataset, each.rows
        if each.failure:
            said |= stale(each.failure, max(0, at_ms - each.fetched_ms))
        elif len(known) and dataset.is_overdue(known, min(at_ms, query.end_ms)):
            said["overdue"] = message = dataset.overdue_message(known)
            # An alert waits for a stale input, and a release may be put off for months.
            if query.mode != "script":
                late = UpstreamError("data_not_ready", message)
                said |= stale(late, at_ms - int(known.available[-1]))
    valid_ms = min((each.fresh_until_ms for each in inputs), default=0)
    return Reading(rows, said, others or {}, valid_ms)


def failed_inputs(failures: Mapping[str, UpstreamError]) -> dict[str, Any]:
    """The provenance of an answer that does without some of its inputs."""
    missing = {name: failure.message for name, failure in failures.items()}
    return {"partial": True, "missing": missing} if missing else {}


def refuse_in_demo(query: Query, what: str) -> None:
    if query.parts[Publications].is_simulated:
        raise Unavailable("not_applicable", f"The demo does not simulate {what}.")


def same_days(**inputs: Series) -> Series:
    """Each input's `value` under its name, at the times that all have, known once all are."""
    first, *others = inputs.values()
    times = first.time
    for rows in others:
        times = np.intersect1d(times, rows.time, assume_unique=True)
    aligned = {name: rows.take(rows.time.searchsorted(times)) for name, rows in inputs.items()}
    available = np.max([rows.available for rows in aligned.values()], axis=0)
    return Series(times, available, {name: rows["value"] for name, rows in aligned.items()})


def with_columns(rows: Series, columns: Mapping[str, Floats]) -> Series:
    return Series(rows.time, rows.available, columns)


def shown(query: Query, rows: Series, **columns: Floats) -> Series:
    """The query's part of these columns, which run along `rows`."""
    return newest(query, with_columns(rows, columns))


def picked(values: Floats, places: Times, is_there: Flags) -> Floats:
    """The values at these places, and unknown where there is none."""
    return np.append(values, np.nan)[np.where(is_there, places, -1)]


def at_times(rows: Series, column: str, times: Times) -> Floats:
    """A column's values at exactly these times."""
    return picked(rows[column], rows.time.searchsorted(times), np.isin(times, rows.time))


def days_before(rows: Series, column: str, days: int) -> Floats:
    return at_times(rows, column, rows.time - days * DAY_MS)


def mean_of_days(rows: Series, column: str, days: int) -> Floats:
    """For daily rows, the mean over the calendar days that end with each one."""
    if not len(rows):
        return rows[column]
    places = (rows.time - rows.time[0]) // DAY_MS
    grid = np.full(places[-1] + days, np.nan)
    grid[places + days - 1] = rows[column]
    is_known = ~np.isnan(grid)
    counts = sliding_window_view(is_known, days).sum(axis=1)[places]
    sums = sliding_window_view(np.where(is_known, grid, 0), days).sum(axis=1)[places]
    is_enough = (counts >= _ENOUGH_DAYS * days) & (places >= days - 1)
    return ratio(sums, np.where(is_enough, counts, np.nan))


def change_pct(now: Floats, before: Floats) -> Floats:
    return 100 * (ratio(now, before) - 1)


def labels(values: Floats, otherwise: str, **conditions: Flags) -> list[str | None]:
    """For each value the first name whose condition holds; None for an unknown value."""
    names = [None, *conditions, otherwise]
    chosen = np.argmax([np.isnan(values), *conditions.values(), np.ones(len(values), bool)], axis=0)
    return [names[place] for place in chosen.tolist()]


def instants(ms: Floats | Times, length: int | None = None) -> list[str | None]:
    return [iso(int(one))[:length] if one == one else None for one in ms.tolist()]


def dates(ms: Floats | Times) -> list[str | None]:
    return instants(ms, len("YYYY-MM-DD"))


def one_row(time_ms: int, available_ms: int, numbers: Mapping[str, float | None]) -> Series:
    columns = {name: np.array([value], np.float64) for name, value in numbers.items()}
    return Series(np.array([time_ms]), np.array([available_ms]), columns)
