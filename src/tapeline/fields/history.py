"""Fields as series for scripts: each row with the time from which it could be known."""

import asyncio
from collections.abc import Mapping

from tapeline.core.errors import InvalidArguments
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.series import Series
from tapeline.core.times import EARLIEST_MS
from tapeline.fields.field import Asked, Field, Query, Reading, Unavailable, catalogue
from tapeline.market.symbols import Resolved

LEAD_ROWS = 10
"""Rows read before the window, since the latest of them may not have been published yet."""


def script_fields() -> Mapping[str, Field]:
    """The fields that a script may read, as `name.column`, or `name("ID")` if it takes a series."""
    return {name: field for name, field in catalogue().items() if field.script_columns}


async def field_history(
    parts: Parts,
    account: str,
    name: str,
    instrument: Instrument,
    interval: Interval,
    *,
    start_ms: int,
    end_ms: int,
    as_of_ms: int | None = None,
    series: str | None = None,
) -> Reading:
    """A field's rows for a run over these bars, led by a few earlier ones.

    An instrument's own venue is read alone, so that the result can be reproduced. A field that
    has nothing gives no rows, and its provenance says why.
    """
    field = catalogue()[name]
    steps = [interval] if field.timeframes == "any" else sorted(field.timeframes)
    timeframe = max((step for step in steps if step <= interval), default=min(steps, default=None))
    if field.timeframe_use == "if_named":
        timeframe = None
    elif timeframe:
        timeframe = max(timeframe, field.finest_chosen)
    target = (series or "").strip().upper() if field.target == "series" else instrument.asset
    options = {name: "all" if name == "market" else None for name in field.takes}
    for problem in field.check(Asked(target, options, True, True)) if field.check else ():
        if field.target == "series":
            raise InvalidArguments([problem])
        return _nothing(Unavailable("not_applicable", problem.message))

    async def read(count: int | None, from_ms: int, to_ms: int) -> Reading:
        query = Query(
            parts,
            account,
            count,
            as_of_ms,
            from_ms,
            to_ms,
            resolved=Resolved(instrument, is_bare=False),
            name=target,
            timeframe=timeframe,
            options=options,
            mode="script",
        )
        try:
            return await field.read(query)
        except Unavailable as absent:
            return _nothing(absent)

    reading, lead = await asyncio.gather(
        read(None, start_ms, end_ms), read(LEAD_ROWS, EARLIEST_MS, start_ms)
    )
    rows = Series.joined([lead.series, reading.series])
    if field.closes_with_bar:
        rows = Series(rows.time, rows.available - 1, rows.columns)
    return Reading(rows, reading.provenance if len(reading.series) else lead.provenance)


def _nothing(absent: Unavailable) -> Reading:
    return Reading(Series.empty(), {"unavailable": absent.reason, "detail": absent.detail})
