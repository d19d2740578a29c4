"""The checks between a parsed reply and the store, so that nothing false is kept."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tapeline.core.calendar import Calendar
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS, Flags, Floats, Series, Times
from tapeline.core.times import DAY_MS, iso
from tapeline.net import failures

Layout = Mapping[str, int | str]
"""Where a row keeps its `time` and each of our columns."""


OHLC: Layout = {"time": 0, "open": 1, "high": 2, "low": 3, "close": 4}
"""How most venues start a row."""


def columns_of(rows: Sequence[Any], layout: Layout) -> tuple[Times, dict[str, Floats]]:
    """A reply's rows as columns. Call it inside `failures.parsing`."""
    if not isinstance(rows, list) or not all(isinstance(row, list | dict) for row in rows):
        raise TypeError("not a list of rows")
    columns = {
        name: np.fromiter((float(row[key]) for row in rows), np.float64, len(rows))
        for name, key in layout.items()
        if name != "time"
    }
    return np.array([int(row[layout["time"]]) for row in rows], np.int64), columns


def checked(name: str, bars: Series, interval: Interval, calendar: Calendar) -> Series:
    """The same bars, or an error that names the first bad one.

    Outliers pass, and so does an open outside the range: real histories have both.
    """
    prices = np.array([bars[column] for column in PRICE_COLUMNS])
    flows = [column for key, column in bars.columns.items() if key not in PRICE_COLUMNS]
    faults = {
        "out of order": np.diff(bars.time, prepend=bars.time[:1] - 1) <= 0,
        f"off the {interval} grid": off_grid(bars.time, interval, calendar),
        "without a price": ~np.isfinite(prices).all(axis=0),
        "with its high under its low": bars["high"] < bars["low"],
        "with an impossible volume": np.any([(f < 0) | np.isinf(f) for f in flows], axis=0),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise failures.invalid(name, f"a bar {fault} at {iso(bars.time[rows.argmax()])}")
    return bars


def off_grid(times: Times, interval: Interval, calendar: Calendar) -> Flags:
    # A daily bar's time is its date, not an instant at the exchange.
    grid = calendar.bar_times(times, interval) if interval.is_intraday else times // DAY_MS * DAY_MS
    return np.asarray(times != grid)
