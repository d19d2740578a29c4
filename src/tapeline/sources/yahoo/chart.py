"""A reply of Yahoo's chart route as bars on the instrument's calendar."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tapeline.core.calendar import Calendar, wall_clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS, Flags, Floats, Series, Times
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from tapeline.sources.hours import is_extended
from tapeline.sources.source import Split

Chart = Mapping[str, Any]

_OVERNIGHT_CALENDARS = ("CMES", "IEPA")


def bars_of(chart: Chart, instrument: Instrument, interval: Interval) -> Series:
    """Call it inside `failures.parsing`, and off the event loop, since it may load a calendar."""
    rows, calendar = _rows(chart, instrument), instrument.calendar
    if not len(rows):
        return rows
    if interval.is_intraday:
        rows = _with_last_trade_folded_in(rows, chart, calendar, interval)
        # Hours are fuzzy for what trades overnight, so there every bar is kept.
        if not _trades_overnight(calendar):
            rows = rows.take(calendar.in_session(rows.time))
        times = rows.time
    else:
        times = _trading_days(rows.time, chart, calendar)
        # A session in progress may come twice; a weekend's currency quotes move on to Monday.
        kept = np.diff(times, append=times[-1] + 1) != 0
        if instrument.kind == "fx":
            kept &= np.is_busday(times.astype("M8[ms]").astype("M8[D]"))
        rows, times = rows.take(kept), times[kept]
    return Series(times, calendar.bar_closes(times, interval), rows.columns)


def splits_of(chart: Chart, instrument: Instrument) -> list[Split]:
    events = list(chart.get("events", {}).get("splits", {}).values())
    stamps = np.array([event["date"] for event in events], np.int64) * SECOND_MS
    ratios = [event["numerator"] / event["denominator"] for event in events]
    if not all(0 < ratio < np.inf for ratio in ratios):
        raise ValueError("a split without a ratio")
    return sorted(map(Split, _trading_days(stamps, chart, instrument.calendar).tolist(), ratios))


def _rows(chart: Chart, instrument: Instrument) -> Series:
    """The rows that hold a bar, under Yahoo's own stamps."""
    quote = chart["indicators"]["quote"][0]
    if "timestamp" not in chart and not any(quote.values()):
        return Series.empty()
    stamps = np.array(chart["timestamp"], np.int64) * SECOND_MS
    if np.any(np.abs(stamps) > 10**13):
        raise ValueError("stamps that are not seconds")
    columns = {name: _prices(quote[name]) for name in PRICE_COLUMNS}
    if instrument.kind != "fx":
        volume = np.array(quote["volume"], np.float64)
        # Many indices and most extended hours have no volume, which Yahoo writes as 0.
        unknown = (volume == 0) & (instrument.kind == "index" or is_extended(instrument))
        columns["volume"] = np.where(unknown, np.nan, volume)
    if any(column.shape != stamps.shape for column in columns.values()):
        raise ValueError("columns of different lengths")
    if len(stamps) and np.isnan(columns["close"][-1]) and _holds_last_trade(stamps[-1], chart):
        # For hours after a session, its close may be only in the description.
        columns["close"][-1] = chart["meta"]["regularMarketPrice"]
    return Series(stamps, stamps, columns).take(_are_bars(columns))


def _prices(values: list[float | None]) -> Floats:
    """Yahoo keeps 32-bit floats. The shortest decimal for each is the price: 34.55, not 34.5499."""
    return np.array(values, np.float32).astype(str).astype(np.float64)


def _holds_last_trade(stamp_ms: int, chart: Chart) -> bool:
    meta = chart["meta"]
    since_ms = meta.get("regularMarketTime", 0) * SECOND_MS - stamp_ms
    return bool(meta["dataGranularity"] == "1d" and 0 <= since_ms < 18 * HOUR_MS)


def _are_bars(columns: Mapping[str, Floats]) -> Flags:
    """Yahoo writes a price that it lacks as null or as 0."""
    prices = np.array([columns[name] for name in PRICE_COLUMNS])
    return np.asarray((np.abs(prices) > 0).all(axis=0) & (columns["high"] >= columns["low"]))


def _with_last_trade_folded_in(
    rows: Series, chart: Chart, calendar: Calendar, interval: Interval
) -> Series:
    """The last row may be only the latest trade. It updates its bar, but cannot stand for one."""
    stamp_ms, bar_ms = rows.time[-1], calendar.bar_times(rows.time[-1:], interval)[0]
    is_flat = rows["high"][-1] == rows["low"][-1] and not rows["volume"][-1] > 0
    is_latest = stamp_ms == chart["meta"].get("regularMarketTime", 0) * SECOND_MS
    if not (stamp_ms % MINUTE_MS or (is_flat and (is_latest or stamp_ms != bar_ms))):
        return rows
    bars = rows.take(np.arange(len(rows) - 1))
    if len(bars) and bars.time[-1] == bar_ms:
        price = rows["close"][-1]
        bars["high"][-1], bars["low"][-1] = (
            max(bars["high"][-1], price),
            min(bars["low"][-1], price),
        )
        bars["close"][-1] = price
    return bars


def _trades_overnight(calendar: Calendar) -> bool:
    return calendar.name.startswith("24/") or calendar.name in _OVERNIGHT_CALENDARS


def _trading_days(stamps: Times, chart: Chart, calendar: Calendar) -> Times:
    local = wall_clock(stamps, chart["meta"]["exchangeTimezoneName"])
    # Around changes of the clocks, Yahoo stamps some days at 23:00 on the evening before.
    local = np.where(local % DAY_MS == 23 * HOUR_MS, local + HOUR_MS, local)
    days = local - local % DAY_MS
    if calendar.name not in _OVERNIGHT_CALENDARS:
        return days
    return np.where(calendar.in_session(stamps), calendar.days(stamps), days)
