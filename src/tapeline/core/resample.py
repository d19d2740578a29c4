"""Longer bars from shorter ones."""

import numpy as np

from tapeline.core.calendar import Calendar, period_starts
from tapeline.core.interval import Interval
from tapeline.core.series import Series


def resample(bars: Series, base: Interval, target: Interval, calendar: Calendar) -> Series:
    """Group `base` bars into `target` bars; the first and the last may be unfinished.

    Every column that is not a price is summed, and one unknown part makes its sum unknown.
    """
    if base == target or not len(bars):
        return bars
    times = (
        calendar.bar_times(bars.time, target)
        if base.is_intraday
        else period_starts(bars.time, target)
    )
    firsts = np.flatnonzero(np.diff(times, prepend=times[0] - 1))
    lasts = np.append(firsts[1:], len(bars)) - 1
    columns = {}
    for name, column in bars.columns.items():
        if name in ("open", "close"):
            columns[name] = column[firsts if name == "open" else lasts]
        else:
            combine = {"high": np.maximum, "low": np.minimum}.get(name, np.add)
            columns[name] = combine.reduceat(column, firsts)
    # A part that straddles the bar's end delays it: nothing may be seen before it was known.
    closes = np.maximum(calendar.bar_closes(times[firsts], target), bars.available[lasts])
    return Series(times[firsts], closes, columns)
