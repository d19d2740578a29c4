"""From the times that a file wrote to bars: their zone, their length and their trading dates."""

from datetime import UTC, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tapeline.core.calendar import period_starts
from tapeline.core.interval import DAY, Interval
from tapeline.core.series import Series, Times
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, iso
from tapeline.market.importing.candles import Candles
from tapeline.market.importing.options import BadFile, Options

_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6
_MONTHS_OF_DAYS = {range(27, 33): 1, range(88, 95): 3, range(180, 186): 6, range(363, 369): 12}


class Placed(NamedTuple):
    bars: Series
    """Each is `available` no sooner than its stamp allows; the calendar may make that later."""
    lines: Times
    zone: str
    """How its times were read, in words."""


def instants_of(candles: Candles, zone: tzinfo | None) -> tuple[Times, Times]:
    """Each row's UTC instant, and what the market's clock showed then."""
    wall, offsets = candles.stamps.wall, candles.stamps.offsets
    index = pd.DatetimeIndex(wall.astype("M8[ms]"))
    if offsets is not None:
        instants = wall - offsets
        if _is_dates(wall) or _is_dates(instants):
            return instants, wall if _is_dates(wall) else instants
        if zone is None:
            return instants, wall
        return instants, _as_ms(
            pd.DatetimeIndex(instants.astype("M8[ms]"), tz=UTC).tz_convert(zone)
        )
    if zone is None or _is_dates(wall):
        return wall, wall
    # When clocks go back, the earlier of two equal times is the summer one.
    is_summer = ~index.duplicated(keep="first" if wall[0] <= wall[-1] else "last")
    placed = index.tz_localize(zone, ambiguous=is_summer, nonexistent="NaT")
    if placed.hasnans:
        row = int(placed.isna().argmax())
        cause = f"{index[row]} never was in {zone}, whose clocks went forward. Is `tz` right?"
        raise BadFile(candles.name, cause, int(candles.lines[row]))
    return _as_ms(placed.tz_convert(UTC)), wall


def usual_interval(name: str, instants: Times) -> Interval | None:
    """The shortest step that is common. A quiet market skips bars, and any may close at night."""
    steps = np.diff(np.sort(instants, kind="stable"))
    steps = np.where(steps >= 22 * HOUR_MS, (steps + DAY_MS // 2) // DAY_MS * DAY_MS, steps)
    lengths, counts = np.unique(steps[steps > 0], return_counts=True)
    if not len(lengths):
        return None
    step = int(lengths[3 * counts >= counts.max()][0])
    if step % SECOND_MS:
        raise BadFile(name, "Its times are not those of bars. Are these trades or ticks?")
    days = step // DAY_MS
    if months := [count for span, count in _MONTHS_OF_DAYS.items() if days in span]:
        return Interval.parse(f"{months[0]}mo")
    if 1 < days < 7 and (len(lengths) > 1 or counts[0] < 3):
        return DAY if days < 5 else Interval.parse("1w")  # Weekends and holidays, not 3d bars.
    if days > 365:
        raise BadFile(name, "Its rows are years apart. Set `timeframe` if they are bars.")
    return Interval.of_ms(step)


def place(
    candles: Candles, instants: Times, wall: Times, interval: Interval, options: Options
) -> Placed:
    at_close = options.stamped_at_close or "close_time" in candles.labels
    if interval.is_intraday:
        if _is_dates(wall) and len(np.unique(wall)) < len(wall) > 2:
            raise BadFile(candles.name, f"It has dates only, which cannot be {interval} bars.")
        # A close may be written as the bar's last millisecond or second.
        ends = instants + -instants % min(interval.ms, MINUTE_MS)
        times = ends - interval.ms if at_close else instants
        known = times
    else:
        days = _trading_days(wall, interval, at_close)
        times = period_starts(days, interval) if interval.unit != "d" else days
        # Such a bar may close after midnight UTC, and must not be seen before it did.
        known = instants if at_close or interval.unit == "mo" else instants + interval.ms
        is_labelled_by_end = interval.unit == "w" and (_weekdays(days) >= _FRIDAY).mean() > 0.5
        known = days + DAY_MS if is_labelled_by_end else known
    return Placed(
        Series(times, known, candles.columns), candles.lines, _zone_said(candles, options)
    )


def calendar_for(times: Times, interval: Interval, zone: tzinfo | None) -> str:
    """Whole days in the market's zone, without weekends if it never traded on a Saturday."""
    name = zone.key if isinstance(zone, ZoneInfo) else "UTC"
    if isinstance(zone, timezone) and (seconds := zone.utcoffset(None).total_seconds()) % 3600 == 0:
        name = f"Etc/GMT{-int(seconds // 3600):+}"  # Those names have the sign reversed.
    midday = times[(times % DAY_MS >= 8 * HOUR_MS) | (not interval.is_intraday)]
    spans_a_week = interval <= DAY and times[-1] - times[0] >= 7 * DAY_MS
    rests = spans_a_week and not (_weekdays(midday) == _SATURDAY).any()
    return f"24/5 {name}" if rests else "24/7" if name == "UTC" else f"24/7 {name}"


def in_order(files: list[tuple[str, Placed]]) -> tuple[Series, int]:
    """All bars, oldest first, and how many rows only repeated another. A conflict is refused."""
    bars = Series.joined([placed.bars for _, placed in files])
    if (np.diff(bars.time) > 0).all():
        return bars, 0
    order = np.argsort(bars.time, kind="stable")
    bars = bars.take(order)
    repeats = np.flatnonzero(np.diff(bars.time) == 0)
    for column in bars.columns.values():
        one, other = column[repeats], column[repeats + 1]
        for row in repeats[(one != other) & ~(np.isnan(one) & np.isnan(other))][:1]:
            places = [(name, int(line)) for name, placed in files for line in placed.lines]
            (first_name, first_line), (name, line) = places[order[row]], places[order[row + 1]]
            where = f"line {first_line}" + f" of {first_name}" * (first_name != name)
            cause = f"The bar of {iso(bars.time[row])} is also on {where}, with other values."
            raise BadFile(name, f"{cause} A file holds one market, and each bar once.", line)
    return bars.take(np.delete(np.arange(len(bars)), repeats)), len(repeats)


def _trading_days(wall: Times, interval: Interval, at_close: bool) -> Times:
    days: Times = wall - int(at_close and not _is_dates(wall))  # A close at 00:00 ends a day.
    days -= days % DAY_MS
    if at_close:
        return days
    # A bar that opens the evening before, as in FX or east of UTC, is a day early.
    weekdays, is_evening = _weekdays(days), wall % DAY_MS >= 12 * HOUR_MS
    if interval.unit == "w":
        is_early = weekdays == _SUNDAY
    elif interval.unit == "mo":
        is_early = is_evening & (period_starts(days + DAY_MS, interval) == days + DAY_MS).all()
    else:
        is_early = is_evening & (weekdays == _SUNDAY).any() & (weekdays != _FRIDAY).all()
    return np.where(is_early, days + DAY_MS, days)


def _zone_said(candles: Candles, options: Options) -> str:
    if candles.stamps.is_epoch:
        return "UTC"
    if candles.stamps.offsets is not None:
        return "as the file states"
    if _is_dates(candles.stamps.wall):
        return "dates only"
    return str(options.zone) if options.zone else "not stated, taken as UTC"


def _is_dates(wall: Times) -> bool:
    return not (wall[:2] % DAY_MS).any() and not (wall % DAY_MS).any()


def _weekdays(times: Times) -> Times:
    return (times // DAY_MS + 3) % 7


def _as_ms(index: pd.DatetimeIndex) -> Times:
    wall: Times = index.tz_localize(None).to_numpy("M8[ms]").astype(np.int64)
    return wall
