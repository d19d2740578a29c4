"""Reads several fields at once, and puts them in the envelope of `get_market_data`."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from tapeline.core.errors import TapelineError
from tapeline.core.series import Series
from tapeline.core.table import Later
from tapeline.core.times import DAY_MS, LATEST_MS
from tapeline.fields.field import Field, Query, Reading, Unavailable, why_empty
from tapeline.operations import field_rows
from tapeline.operations.dispatch import MAX_WAIT_S
from tapeline.operations.registry import Call

log = logging.getLogger(__name__)

FIELD_WAIT_S = MAX_WAIT_S - 3
_EMPTY_PAGES = 16
_ROW_LABELS = ("series", "expiry_at")
"""What tells the rows of one moment apart, so it is never left out."""
Detail = Literal["full", "compact", "summary"]
Outcome = Reading | Unavailable | TapelineError


class Wanted(NamedTuple):
    field: Field
    query: Query
    key: str
    scope: str
    rows: int
    as_list: bool
    window: Mapping[str, Any]
    """Arguments that hold a relative window, and a step that was chosen, still for a next page."""
    failure: TapelineError | None = None
    """Why its symbol, one of several, could not be looked up."""


class Form(NamedTuple):
    """How the rows are written."""

    detail: Detail = "full"
    columns: Sequence[str] = ()
    ascending: bool = False


async def envelope(
    call: Call, wanted: list[Wanted], form: Form, window: dict[str, Any] | None
) -> dict[str, Any]:
    """`window` is given in history mode."""
    if len(wanted) == 1:
        outcomes = [await _read(wanted[0], form)]
    else:
        outcomes = await asyncio.gather(*(_read_apart(one, form) for one in wanted))
    if all(isinstance(outcome, TapelineError) for outcome in outcomes):
        raise next(outcome for outcome in outcomes if isinstance(outcome, TapelineError))
    answer: dict[str, Any] = {"mode": "history" if window else "latest", "data": {}, "scopes": {}}
    if timeframe := next((one.query.timeframe for one in wanted if one.query.timeframe), None):
        answer["timeframe_applied"] = str(timeframe)
    if any(one.query.live for one in wanted):
        answer["live"] = True
    if window:
        answer |= {"window": window, "ranges": {}}
    call.valid_until_ms = LATEST_MS
    for one, outcome in zip(wanted, outcomes, strict=True):
        if isinstance(outcome, Reading):
            answer["scopes"].setdefault(one.scope, []).append(one.key)
            _add_reading(answer, one, outcome, form)
            call.valid_until_ms = min(call.valid_until_ms, outcome.valid_until_ms)
            continue
        call.valid_until_ms = 0
        if isinstance(outcome, Unavailable):
            answer.setdefault("unavailable", {})[one.key] = outcome.reason
            answer.setdefault("provenance", {})[one.key] = {"detail": outcome.detail}
        else:
            failure = {"code": outcome.code, "message": outcome.message}
            answer.setdefault("errors", {})[one.key] = failure
            answer["partial"] = True
    if len(wanted) > 1:
        _say_reasons_once(answer.get("provenance", {}))
    return answer


def _say_reasons_once(provenance: dict[str, Any]) -> None:
    """A venue that is away is left out of every field, and for the same reason."""
    first_said: dict[str, str] = {}
    for key, said in provenance.items():
        reasons = {}
        for market, why in said.get("left_out", {}).items():
            first = first_said.setdefault(why, key)
            reasons[market] = why if first == key else f"As for {first}."
        if reasons:
            provenance[key] = said | {"left_out": reasons}


async def _read(one: Wanted, form: Form) -> Outcome:
    try:
        reading = one.failure or await (_oldest(one) if form.ascending else _newest(one))
    except (Unavailable, TapelineError) as outcome:
        return outcome
    if isinstance(reading, Reading) and not len(reading.series):
        return Unavailable("no_data", why_empty(reading.provenance))
    return reading


async def _newest(one: Wanted) -> Reading:
    query = one.query
    reading = await one.field.read(query)
    # A page holds every row of one time, though they may be more than were asked for.
    while query.mode == "history" and query.count and len(times := reading.series.time) > 1:
        if len(times) < query.count or times[0] != times[-1]:
            break
        query = replace(query, count=4 * query.count)
        reading = await one.field.read(query)
    return reading


async def _oldest(one: Wanted) -> Reading:
    """Fields give a window's newest rows, so the window is widened until it holds a page."""
    query, last_ms = one.query, min(one.query.end_ms, one.query.at_ms + 1)
    span_ms = page_ms = (one.rows + 1) * query.timeframe.ms if query.timeframe else DAY_MS
    start_ms, is_found = query.start_ms, query.timeframe is None
    while start_ms + span_ms < last_ms:
        window = replace(query, count=None, start_ms=start_ms, end_ms=start_ms + span_ms)
        reading = await _or_nothing(one.field, window)
        times = reading.series.time
        if len(times) > one.rows and times[0] != times[-1]:
            return reading
        span_ms *= 4
        if not is_found and not len(times) and span_ms > _EMPTY_PAGES * page_ms:
            start_ms = await _before_first_row(one, window.end_ms, last_ms, page_ms)
            span_ms, is_found = page_ms, True
    return await one.field.read(replace(query, count=None, start_ms=start_ms))


async def _before_first_row(one: Wanted, low_ms: int, high_ms: int, within_ms: int) -> int:
    """Found by halving: a window that grew until it met the rows could take in years of them."""
    while high_ms - low_ms > within_ms:
        middle_ms = (low_ms + high_ms) // 2
        probe = replace(one.query, count=1, start_ms=low_ms, end_ms=middle_ms)
        if len((await _or_nothing(one.field, probe)).series):
            high_ms = middle_ms
        else:
            low_ms = middle_ms
    return low_ms


async def _or_nothing(field: Field, query: Query) -> Reading:
    try:
        return await field.read(query)
    except Unavailable as absent:
        if absent.reason != "no_data":
            raise
        return Reading(Series.empty(), {})


async def _read_apart(one: Wanted, form: Form) -> Outcome:
    """A slow source or a fault costs only its own field."""
    try:
        async with asyncio.timeout(FIELD_WAIT_S):
            return await _read(one, form)
    except TimeoutError:
        return TapelineError("data_not_ready", "Still being fetched: ask again.", retry_after_s=5)
    except Exception:
        log.exception("%s failed", one.key)
        return TapelineError("internal_error", "It failed on the server; its log has the cause.")


def _add_reading(answer: dict[str, Any], one: Wanted, reading: Reading, form: Form) -> None:
    field, series, is_paged = one.field, reading.series, "ranges" in answer
    order = slice(None, None, 1 if form.ascending or reading.is_one_point else -1)
    times = series.time[order]
    count = len(times) if reading.is_one_point else min(one.rows, len(times))
    if is_paged and count < len(times) and times[count] == times[0]:
        count = int((times == times[0]).sum())
    as_list = one.as_list or reading.is_one_point
    is_compact = as_list and form.detail == "compact"
    columns = field_rows.all_columns(reading)
    if names := form.columns or (field.main_columns if is_compact else ()):
        labels = _ROW_LABELS if reading.is_one_point else ()
        columns = field_rows.picked(columns, [*names, *labels, *["is_closed"] * one.query.live])
    cells = {n: field_rows.written(field, n, each[order][:count]) for n, each in columns.items()}
    kind = field_rows.CompactTable if is_compact else field_rows.FieldTable
    window = one.window if field.has_history and not reading.is_one_point else None
    table = kind(field_rows.nested(cells), times, window, ascending=form.ascending)
    is_series = as_list and not reading.is_one_point
    if form.detail != "summary" or not is_series:
        answer["data"][one.key] = table if as_list else Later(lambda: table.to_json()[0])
    if is_series and (form.detail == "summary" or (form.detail == "full" and table.total > 1)):
        page = slice(table.total) if form.ascending else slice(-table.total, None)
        numbers = {
            name: series.columns[name][page]
            for name in form.columns or field.main_columns or columns
            if name in series.columns
        }
        summary = field_rows.summary(field, series.time[page], numbers)
        answer.setdefault("summary", {})[one.key] = summary
    answer.setdefault("provenance", {})[one.key] = reading.provenance
    if reading.provenance.get("stale"):
        reason = reading.provenance.get("stale_cause", {}).get("reason", "")
        answer.setdefault("warnings", []).append(f"{one.key} is stale. {reason}".strip())
    if is_paged:
        step = {"step": one.query.timeframe and str(one.query.timeframe)}
        answer["ranges"][one.key] = Later(lambda: step | table.covered())
