"""Reads several fields at once, and puts them in the envelope of `get_market_data`."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from tapeline.core.errors import TapelineError
from tapeline.core.table import Later, Table
from tapeline.core.times import LATEST_MS, iso
from tapeline.fields.field import Field, Query, Reading, Unavailable
from tapeline.operations.dispatch import MAX_WAIT_S
from tapeline.operations.registry import Call

_FIELD_WAIT_S = MAX_WAIT_S - 3


class Wanted(NamedTuple):
    field: Field
    query: Query
    rows: int
    as_list: bool

    @property
    def key(self) -> str:
        timeframe = self.query.timeframe
        return f"{self.field.name}@{timeframe}" if timeframe else self.field.name


async def envelope(
    call: Call, wanted: list[Wanted], scopes: Mapping[str, str], window: dict[str, Any] | None
) -> dict[str, Any]:
    """`scopes` labels each kind of target; `window` is given in history mode."""
    if len(wanted) == 1:
        outcomes = [await _read(wanted[0])]
    else:
        outcomes = await asyncio.gather(*map(_read_in_time, wanted))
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
            answer["scopes"].setdefault(scopes[one.field.target or ""], []).append(one.key)
            _add_reading(answer, one, outcome)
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
    return answer


async def _read(one: Wanted) -> Reading | Unavailable | TapelineError:
    try:
        reading = await one.field.read(one.query)
    except (Unavailable, TapelineError) as outcome:
        return outcome
    if not len(reading.series):
        return Unavailable("no_data", reading.provenance.get("note", "No rows in this window."))
    return reading


async def _read_in_time(one: Wanted) -> Reading | Unavailable | TapelineError:
    """A slow source costs only its own field."""
    try:
        async with asyncio.timeout(_FIELD_WAIT_S):
            return await _read(one)
    except TimeoutError:
        return TapelineError("data_not_ready", "Still being fetched: ask again.", retry_after_s=5)


def _add_reading(answer: dict[str, Any], one: Wanted, reading: Reading) -> None:
    series = reading.series
    columns = {"time": series.time, **series.columns, **reading.other_columns}
    times = series.time[::-1][: one.rows]
    table = Table(
        {name: column[::-1][: one.rows] for name, column in columns.items()},
        lambda shown: {"until_ms": int(times[shown - 1]) - 1},
    )
    answer["data"][one.key] = table if one.as_list else Later(lambda: table.to_json()[0])
    answer.setdefault("provenance", {})[one.key] = reading.provenance
    if "ranges" in answer:
        answer["ranges"][one.key] = Later(
            lambda: _range(one, times[: table.shown].tolist(), len(series))
        )


def _range(one: Wanted, times: list[int], read: int) -> dict[str, Any]:
    said: dict[str, Any] = {
        "step": one.query.timeframe and str(one.query.timeframe),
        "points": len(times),
        "first": iso(times[-1]) if times else None,
        "last": iso(times[0]) if times else None,
        "truncated": len(times) < read,
    }
    if times and len(times) < read:
        said["next_until_ms"] = times[-1] - 1
    return said
