"""Where each bar is, and which are labelled. Closed hours take no room."""

from bisect import bisect, insort
from collections.abc import Callable
from math import ceil
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Times
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, WEEK_MS, to_datetime

_NARROWEST = 2
"""Pixels for a candle and its gap. Narrower bars are merged."""
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_MONTH_MS = 30 * DAY_MS
_STEPS_MS = (
    *(count * _MONTH_MS for count in (600, 240, 120, 60, 24, 12, 6, 3, 2, 1)),
    *(count * DAY_MS for count in (15, 10, 5, 3, 2, 1)),
    *(count * HOUR_MS for count in (12, 6, 4, 3, 2, 1)),
    *(count * unit for unit in (MINUTE_MS, SECOND_MS) for count in (30, 15, 10, 5, 2, 1)),
)


class Slots(NamedTuple):
    """The bars' places across the plot."""

    count_shown: int
    first: float
    pitch: float

    @staticmethod
    def within(left: int, right: int, count: int, ahead: int, widest: float) -> "Slots":
        room = right - left - 0.4 * widest
        pitch = min(room / (count + ahead), widest)
        return Slots(count, left + room - (count + ahead - 0.5) * pitch, pitch)

    def __call__(self, rows: Any) -> Any:
        return self.first + self.pitch * rows

    @property
    def merged(self) -> int:
        """Bars in one candle."""
        return 1 if self.pitch >= 0.75 * _NARROWEST else ceil(_NARROWEST / self.pitch)

    def groups(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The first and the last row of each candle. The newest is a whole one."""
        lasts = np.arange(self.count_shown - 1, -1, -self.merged)[::-1]
        return np.maximum(lasts - self.merged + 1, 0), lasts


class TimeTick(NamedTuple):
    row: int
    label: str
    is_major: bool


def time_ticks(clock: Times, pitch: float, spacing: float) -> list[TimeTick]:
    """The first bars of round periods, at least `spacing` pixels apart. `clock` is local time."""
    apart = spacing / pitch
    span_ms = int(clock[-1] - clock[0])
    starts = _period_starts(clock)
    # With nights left out, the usual gap between bars says more than the span does.
    bar_ms = median(np.diff(clock[-200:]).tolist()) if span_ms else DAY_MS
    steps = [ms for ms in _STEPS_MS if ms >= 0.9 * bar_ms * (apart if ms < DAY_MS else 1)]
    steps = [ms for ms in steps if ms <= span_ms] or steps[-1:]
    chosen = np.empty(0, np.intp)
    for step_ms in steps:
        rows = starts(step_ms)
        if len(chosen) and len(rows) > 2 and median(np.diff(rows).tolist()) < apart:
            break
        if len(rows) >= len(chosen):
            chosen = rows
    if not len(chosen):
        chosen = np.zeros(1, np.intp)
    ranks = {row: _rank(clock, row) for row in chosen.tolist()}
    kept: list[int] = []
    for row in sorted(ranks, key=ranks.__getitem__):
        at = bisect(kept, row)
        if all(abs(row - other) >= 0.7 * apart for other in kept[max(at - 1, 0) : at + 1]):
            insort(kept, row)
    finest = max(ranks[row] for row in kept)
    return [TimeTick(row, _label(int(clock[row]), ranks[row]), ranks[row] < finest) for row in kept]


def date_text(clock_ms: int, with_time: bool) -> str:
    moment = to_datetime(clock_ms)
    date = f"{moment.day} {_MONTHS[moment.month - 1]} {moment.year}"
    return f"{date} {_label(clock_ms, 3)}" if with_time else date


def _period_starts(clock: Times) -> Callable[[int], NDArray[np.intp]]:
    day_rows = np.flatnonzero(np.diff(clock // DAY_MS, prepend=-WEEK_MS))
    dates = (clock[day_rows] // DAY_MS).astype("M8[D]")
    months = dates.astype("M8[M]").astype(np.int64) + 12 * 1970
    days = (dates - dates.astype("M8[M]")).astype(np.int64) + 1

    def starts(step_ms: int) -> NDArray[np.intp]:
        if step_ms < DAY_MS:
            return np.flatnonzero(np.diff(clock // step_ms)) + 1
        periods = months // max(step_ms // _MONTH_MS, 1)
        if step_ms < _MONTH_MS:
            count = step_ms // DAY_MS
            # The 5th, 10th and 15th, but the 3rd, 5th and 7th; and none just before the 1st.
            nth = days // count if count >= 5 else (days - 1) // count
            periods = 32 * months + np.minimum(nth, 29 // count if count > 1 else 31)
        return day_rows[np.flatnonzero(np.diff(periods)) + 1]

    return starts


def _rank(clock: Times, row: int) -> int:
    """What changes with this bar: 0 for the year, 1 the month, 2 the day, 3 only the time."""
    if row == 0:
        return 2
    now, before = (to_datetime(clock[at]).timetuple()[:3] for at in (row, row - 1))
    return next((rank for rank in range(3) if now[rank] != before[rank]), 3)


def _label(clock_ms: int, rank: int) -> str:
    moment = to_datetime(clock_ms)
    month = _MONTHS[moment.month - 1]
    time = moment.time().isoformat("seconds" if moment.second else "minutes")
    return (str(moment.year), month, f"{moment.day} {month}", time)[rank]
