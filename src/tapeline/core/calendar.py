"""When a market trades, and so where its bars open and close."""

from bisect import bisect_left
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from tapeline.core.interval import Interval
from tapeline.core.ranges import Range
from tapeline.core.series import Flags, Times
from tapeline.core.times import (
    DAY_MS,
    EARLIEST_MS,
    HOUR_MS,
    MINUTE_MS,
    SECOND_MS,
    WEEK_MS,
    to_datetime,
    to_ms,
)

EXTENDED_NEW_YORK = "XNYS extended"
"""04:00 to 20:00 in New York, and to 17:00 on half days."""

_FIRST_MONDAY_MS = 4 * DAY_MS
_FIRST_DAY, _LAST_DAY = date(1970, 1, 1), date(2070, 1, 1)


class Calendar:
    """Around the clock, with days in UTC. A *day* is midnight UTC of a trading date."""

    name = "24/7"
    zone = "UTC"
    days_per_year = 365.25
    session_ms = DAY_MS

    def days(self, instants: Times) -> Times:
        """The trading day that each instant belongs to."""
        return instants - instants % DAY_MS

    def session_opens(self, days: Times) -> Times:
        return days

    def session_closes(self, days: Times) -> Times:
        return days + DAY_MS

    def last_day_before(self, days: Times) -> Times:
        return days - DAY_MS

    def in_session(self, instants: Times) -> Flags:
        return np.ones(len(instants), np.bool_)

    def local_times(self, instants: Times) -> Times:
        """What the market's wall clock shows at each instant, as if it were UTC."""
        return wall_clock(instants, self.zone)

    def bars_per_year(self, interval: Interval) -> float:
        if interval.is_intraday:
            return self.days_per_year * -(-self.session_ms // interval.ms)
        days = self.days_per_year if interval.unit == "d" else 365.25
        return days * DAY_MS / interval.ms

    def bar_times(self, instants: Times, interval: Interval) -> Times:
        """The time of the bar that holds each instant. Intraday bars count from the day's open."""
        days = self.days(instants)
        if not interval.is_intraday:
            return period_starts(days, interval)
        return instants - (instants - self.session_opens(days)) % interval.ms

    def bar_closes(self, times: Times, interval: Interval) -> Times:
        if interval.is_intraday:
            day_ends = self.session_closes(self.days(times))
            ends = times + interval.ms
            return np.where(times < day_ends, np.minimum(ends, day_ends), ends)
        last_days = np.maximum(self.last_day_before(_period_ends(times, interval)), times)
        return self.session_closes(last_days)

    def next_bar_times(self, instants: Times, interval: Interval) -> Times:
        """The time of the earliest bar that is still to close at each instant."""
        return self.bar_times(instants, interval)

    def next_due_times(self, instants: Times, interval: Interval) -> Times:
        """Like `next_bar_times`, but past a lunch break, in which no bar is missed."""
        return self.next_bar_times(instants, interval)

    def bar_at(self, instant_ms: int, interval: Interval) -> tuple[int, int]:
        """The time and the close of the earliest bar that is still to close at this instant."""
        if interval.unit != "mo" and DAY_MS % interval.ms == 0:
            opens = instant_ms - instant_ms % interval.ms
            return opens, opens + interval.ms
        return _bar_at(self, instant_ms - instant_ms % SECOND_MS, interval)

    def bars_back(self, time_ms: int, count: int, interval: Interval) -> int:
        """A time early enough to have `count` bars from it up to `time_ms`, if none is missing."""
        if interval.is_intraday and DAY_MS % interval.ms == 0:
            return max(time_ms - count * interval.ms, EARLIEST_MS)
        return max(time_ms - (count + 1) * interval.ms, EARLIEST_MS)


class SessionCalendar(Calendar):
    """A market with a table of sessions. A day that the table lacks is taken as a whole UTC day."""

    def __init__(
        self,
        name: str,
        zone: str,
        days: Times,
        opens: Times,
        closes: Times,
        lunch: Range = (0, 0),
    ) -> None:
        """`lunch` is in milliseconds of the local day."""
        self.name, self.zone, self._lunch = name, zone, lunch
        self._days, self._opens, self._closes = days, opens, closes
        self.session_ms = int(np.median((closes - opens)[-500:]))
        every_day = len(days) > 0.9 * (days[-1] - days[0]) / DAY_MS
        self.days_per_year = 365.25 if every_day else 260 if self.session_ms == DAY_MS else 252

    def days(self, instants: Times) -> Times:
        rows = self._session_rows(instants)
        local = self.local_times(instants)
        return np.where(self.in_session(instants), self._days[rows], local - local % DAY_MS)

    def session_opens(self, days: Times) -> Times:
        return self._look_up(days, self._opens, days)

    def session_closes(self, days: Times) -> Times:
        return self._look_up(days, self._closes, days + DAY_MS)

    def last_day_before(self, days: Times) -> Times:
        rows = self._days.searchsorted(days) - 1
        return np.where(rows >= 0, self._days[rows], days - DAY_MS)

    def in_session(self, instants: Times) -> Flags:
        rows = self._session_rows(instants)
        return (self._opens[rows] <= instants) & (instants < self._closes[rows])

    def next_bar_times(self, instants: Times, interval: Interval) -> Times:
        opens = self._opens[self._session_rows(instants)]
        return self.bar_times(np.maximum(instants, opens), interval)

    def next_due_times(self, instants: Times, interval: Interval) -> Times:
        times, (starts, ends) = self.next_bar_times(instants, interval), self._lunch
        if starts == ends or not interval.is_intraday:
            return times
        clock = self.local_times(times) % DAY_MS
        is_at_lunch = (starts <= clock) & (clock < ends)
        return np.where(is_at_lunch, self.bar_times(times + ends - clock, interval), times)

    def bar_at(self, instant_ms: int, interval: Interval) -> tuple[int, int]:
        return _bar_at(self, instant_ms - instant_ms % SECOND_MS, interval)

    def bars_back(self, time_ms: int, count: int, interval: Interval) -> int:
        if interval.unit in ("w", "mo"):
            return super().bars_back(time_ms, count, interval)
        # One more session makes up for today's part and for half days.
        sessions = int(np.ceil(count * self.days_per_year / self.bars_per_year(interval))) + 1
        row = int(self._days.searchsorted(time_ms)) - sessions - 1
        if row < 0:
            return max(min(time_ms, int(self._days[0])) + 2 * row * DAY_MS, EARLIEST_MS)
        return int((self._opens if interval.is_intraday else self._days)[row])

    def _session_rows(self, instants: Times) -> Times:
        """The session that is open at each instant, or else the next one."""
        return np.minimum(self._closes.searchsorted(instants, side="right"), len(self._days) - 1)

    def _look_up(self, days: Times, values: Times, otherwise: Times) -> Times:
        rows = np.minimum(self._days.searchsorted(days), len(self._days) - 1)
        return np.where(self._days[rows] == days, values[rows], otherwise)


ALWAYS_OPEN = Calendar()


@cache
def calendar_named(name: str) -> Calendar:
    """`24/7`; `24/7 ZONE` or `24/5 ZONE`, whole local days; or an exchange's code, like `XNYS`.

    The first call for an exchange takes about a second: make it off the event loop.
    """
    if name == EXTENDED_NEW_YORK:
        zone, days, opens, closes, _ = _exchange_sessions("XNYS")
        return SessionCalendar(name, zone, days, opens - 330 * MINUTE_MS, closes + 4 * HOUR_MS)
    kind, _, zone = name.partition(" ")
    if kind not in ("24/7", "24/5"):
        return SessionCalendar(name, *_exchange_sessions(name))
    if kind == "24/7" and zone in ("", "UTC"):
        return ALWAYS_OPEN
    sessions = _regular_sessions(_FIRST_DAY, zone, time(0), time(0), weekends=kind == "24/7")
    return SessionCalendar(name, zone, *sessions)


def period_starts(days: Times, interval: Interval) -> Times:
    """The first date of the day, week or month bar that holds each day. Weeks start on Monday."""
    if interval.unit == "mo":
        months = days.astype("M8[ms]").astype("M8[M]").astype(np.int64)
        return _month_starts(months - months % interval.count_of_unit)
    return days - (days - (_FIRST_MONDAY_MS if interval.unit == "w" else 0)) % interval.ms


def wall_clock(instants: Times, zone: str) -> Times:
    """Each instant as the clocks of a time zone show it, as if it were UTC."""
    if zone == "UTC":
        return instants
    changes, offsets = _offset_changes(zone)
    return instants + offsets[changes.searchsorted(instants, side="right")]


@lru_cache(maxsize=1024)  # A scan asks the same of hundreds of instruments within a second.
def _bar_at(calendar: Calendar, instant_ms: int, interval: Interval) -> tuple[int, int]:
    times = calendar.next_bar_times(np.array([instant_ms]), interval)
    return int(times[0]), int(calendar.bar_closes(times, interval)[0])


def _period_ends(starts: Times, interval: Interval) -> Times:
    if interval.unit != "mo":
        return starts + interval.ms
    months = starts.astype("M8[ms]").astype("M8[M]").astype(np.int64)
    return _month_starts(months + interval.count_of_unit)


def _month_starts(months: Times) -> Times:
    return months.astype("M8[M]").astype("M8[ms]").astype(np.int64)


@lru_cache(maxsize=64)
def _offset_changes(zone: str) -> tuple[Times, Times]:
    """When a zone's offset changes, and the offsets before, between and after those instants."""
    info = ZoneInfo(zone)

    def offset(ms: int) -> int:
        shift = to_datetime(ms).astimezone(info).utcoffset() or timedelta()
        return shift // timedelta(milliseconds=1)

    changes, offsets = [], [offset(0)]
    for week_end in range(WEEK_MS, _midnight_ms(_LAST_DAY), WEEK_MS):
        if (current := offset(week_end)) != offsets[-1]:
            steps = range(week_end - WEEK_MS, week_end + 1, 900_000)
            changes.append(
                steps[bisect_left(steps, True, key=lambda ms: offset(ms) != offsets[-1])]
            )
            offsets.append(current)
    return np.array(changes, np.int64), np.array(offsets, np.int64)


def _midnight_ms(day: date) -> int:
    return (day - _FIRST_DAY).days * DAY_MS


def _regular_sessions(
    first: date, zone: str, opens: time, closes: time, *, weekends: bool = False
) -> tuple[Times, Times, Times]:
    info = ZoneInfo(zone)
    overnight = timedelta(days=closes <= opens)
    dates = (first + timedelta(days) for days in range((_LAST_DAY - first).days))
    rows = [
        (
            _midnight_ms(day),
            to_ms(datetime.combine(day, opens, info)),
            to_ms(datetime.combine(day + overnight, closes, info)),
        )
        for day in dates
        if weekends or day.weekday() < 5
    ]
    days, open_times, close_times = np.array(rows, np.int64).T.copy()
    return days, open_times, close_times


@cache
def _exchange_sessions(code: str) -> tuple[str, Times, Times, Times, Range]:
    import exchange_calendars

    exchange = exchange_calendars.get_calendar(code)
    zone = str(exchange.tz)
    known = [
        column.to_numpy("M8[ms]").astype(np.int64)
        for column in (exchange.sessions, exchange.opens, exchange.closes)
    ]
    # Beyond the published holidays, weekdays keep the latest regular hours.
    regular = _regular_sessions(
        _FIRST_DAY, zone, exchange.open_times[-1][1], exchange.close_times[-1][1]
    )
    before, after = regular[0] < known[0][0], regular[0] > known[0][-1]
    days, opens, closes = (
        np.concatenate([assumed[before], listed, assumed[after]])
        for assumed, listed in zip(regular, known, strict=True)
    )
    lunch = 0, 0
    if exchange.break_start_times and (starts := exchange.break_start_times[-1][1]):
        lunch = _clock_ms(starts), _clock_ms(exchange.break_end_times[-1][1])
    return zone, days, opens, closes, lunch


def _clock_ms(clock: time) -> int:
    return clock.hour * HOUR_MS + clock.minute * MINUTE_MS
