"""When a company next reports."""

from dataclasses import replace

import numpy as np

from tapeline.core.interval import DAY
from tapeline.core.parts import Parts
from tapeline.core.series import Series
from tapeline.core.table import Column
from tapeline.core.times import DAY_MS, EARLIEST_MS, LATEST_MS
from tapeline.fields.buckets import newest, recorded_readings
from tapeline.fields.field import Query, Reading, Unavailable, declare
from tapeline.fields.gauges import read_gauge, recorded_reading
from tapeline.fields.published import dates, refuse_in_demo
from tapeline.fields.recorder import recording
from tapeline.sources.datasets import day_of
from tapeline.sources.publishers.earnings import YAHOO, next_report


@recording(every_s=12 * 3600)
async def earnings_date(parts: Parts, symbol: str) -> Series:
    return (await read_gauge(parts, next_report(symbol)))[0]


@declare(
    family="price_volume",
    contents="of a stock",
    route="/v1/days-to-earnings",
    target="symbol",
    counts="days",
    plan_step=DAY,
    has_history=True,
    example={"symbol": "AAPL"},
    script_columns=("days",),
    integers=("days",),
    more_columns="earnings_date is_date_estimated",
)
async def days_to_earnings(query: Query) -> Reading:
    """A row for each day, by the date that was announced when the day began or was first read."""
    refuse_in_demo(query, "earnings dates")
    instrument = query.symbol.instrument
    if instrument.kind != "stock" or instrument.venue != "YAHOO":
        raise Unavailable("not_applicable", f"{instrument.id} is not a company's stock.")
    # It is read afresh for a script too, which is what starts its record.
    everything = replace(query, count=None, start_ms=EARLIEST_MS, end_ms=LATEST_MS, mode="latest")
    found = await recorded_readings(everything, earnings_date, instrument.native)
    readings = found.rows
    if not len(readings):
        return recorded_reading(query, found, YAHOO, Reading(readings, {}))
    days = np.arange(day_of(int(readings.time[0])), query.at_ms + 1, DAY_MS)
    available = np.maximum(days, readings.time[0])
    if query.mode == "current":
        days, available = days[-1:], np.maximum(days[-1:], readings.time[-1])
    known = readings.take(readings.time.searchsorted(available, side="right") - 1)
    report_days = known["earnings_ms"] // DAY_MS * DAY_MS
    report_days = np.where(report_days >= days, report_days, np.nan)
    columns = {"days": (report_days - days) / DAY_MS, "is_estimate": known["is_estimate"]}
    rows = newest(query, Series(days, available, columns))
    others: dict[str, Column] = {
        "earnings_date": dates(rows.time + rows["days"] * DAY_MS),
        "is_date_estimated": [bool(one) if one == one else None for one in rows["is_estimate"]],
    }
    return recorded_reading(query, found, YAHOO, Reading(rows, {}, others, hidden=("is_estimate",)))
