"""The clock and trading sessions."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from tapeline.core.calendar import wall_clock
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.interval import Interval
from tapeline.core.series import Flags, Floats, Times
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from tapeline.indicators import Memory
from tapeline.indicators.engines import kernel
from tapeline.language.diagnostics import Mistake
from tapeline.language.graph import Step
from tapeline.language.inputs import Budget, Inputs

CLOCK_PARTS = ("minute", "hour", "weekday", "day", "month", "year")
_HOURS = re.compile(r"(\d{1,2}):?([0-5]\d)\s*[-–]\s*(\d{1,2}):?([0-5]\d)")


class Hours(NamedTuple):
    start_ms: int
    length_ms: int
    zone: str | None
    """None is the market's own."""

    @staticmethod
    def parse(text: str, zone: str | None) -> "Hours":
        match = _HOURS.fullmatch(text.strip())
        start, end = (
            int(match[at]) * HOUR_MS + int(match[at + 1]) * MINUTE_MS if match else -1
            for at in (1, 3)
        )
        if not (0 <= start < DAY_MS and end <= DAY_MS):
            fix = 'Write it like "09:30-16:00", on the 24-hour clock.'
            raise Mistake("bad_argument", f"{quoted(text)} is not a range of hours.", fix)
        if zone is not None:
            try:
                ZoneInfo(zone)
            except (KeyError, ValueError, OSError):
                fix = 'Write it like "America/New_York" or "UTC".'
                raise Mistake("bad_argument", f"Unknown time zone {quoted(zone)}.", fix) from None
        return Hours(start, (end - start) % DAY_MS or DAY_MS, zone)

    def locate(self, inputs: Inputs) -> tuple[Flags, Times]:
        """Whether each bar opens within these hours, and the day on which they last began."""
        if not inputs.interval.is_intraday or inputs.interval.ms > self.length_ms:
            raise TapelineError(
                "invalid_timeframe",
                f"The script names a session's hours, and {inputs.interval} bars do not fit in "
                f"them. Use an intraday timeframe of at most {Interval.of_ms(self.length_ms)}.",
            )
        local = wall_clock(_openings(inputs), self.zone or inputs.calendar.zone)
        days, into = np.divmod(local - self.start_ms, DAY_MS)
        return into < self.length_ms, days


def _openings(inputs: Inputs) -> Times:
    """When trading began in each intraday bar: a file may stamp 09:30 to 10:00 as 09:00."""
    times, calendar = inputs.bars.time, inputs.calendar
    if calendar.session_ms == DAY_MS:
        return times
    bells = calendar.session_opens(calendar.days(times))
    return np.where((times < bells) & (bells < times + inputs.interval.ms), bells, times)


@dataclass(frozen=True, slots=True)
class ClockPart(Step):
    part: str

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        times = inputs.bars.time
        local = (
            inputs.calendar.local_times(_openings(inputs)) if inputs.interval.is_intraday else times
        )
        return _clock_part(local, self.part).astype(np.float64)


def _clock_part(local: Times, part: str) -> Times:
    if part == "minute":
        return local // MINUTE_MS % 60
    if part == "hour":
        return local // HOUR_MS % 24
    if part == "weekday":
        return (local // DAY_MS + 3) % 7  # 1970 began on a Thursday
    months = local.astype("M8[ms]").astype("M8[M]")
    if part == "day":
        return local // DAY_MS - months.astype("M8[D]").astype(np.int64) + 1
    years, month = np.divmod(months.astype(np.int64), 12)
    return month + 1 if part == "month" else years + 1970


@dataclass(frozen=True, slots=True)
class InSession(Step):
    hours: Hours

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        return self.hours.locate(inputs)[0].astype(np.float64)


@dataclass(frozen=True, slots=True)
class SessionPrice(Step):
    """A price of the latest session so far, or of the one before it, held until the next."""

    hours: Hours | None
    """None is the whole trading day."""
    price: str
    previous: bool

    @property
    def memory(self) -> Memory:
        # A day to spare, for one that lacks the session.
        return Memory(settled=1, span_ms=(3 if self.previous else 2) * DAY_MS)

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        inside, days = self.hours.locate(inputs) if self.hours else _trading_days(inputs)
        result = np.full(len(inside), np.nan)
        rows = np.flatnonzero(inside)
        if not len(rows):
            return result
        begins = np.diff(days[rows], prepend=days[rows[0]] - 1) != 0
        firsts, session = np.flatnonzero(begins), np.cumsum(begins) - 1
        prices = inputs.bars[self.price][rows]
        if self.price == "open":
            prices = prices[firsts][session]
        elif self.price != "close":
            prices = _running_extreme(prices, begins, 1.0 if self.price == "high" else -1.0)
        # For each bar, which of `rows` holds its value.
        held = np.cumsum(inside) - 1
        if self.previous:
            held = np.where(held >= 0, firsts[session[held]] - 1, -1)
        # An older session is forgotten, or the value would depend on how much history was loaded.
        age = np.arange(len(inside)) - rows[firsts[session[held]]]
        known = (held >= 0) & (age < self.memory.to_load(inputs.interval))
        result[known] = prices[held[known]]
        return result


@dataclass(frozen=True, slots=True)
class OnceADay(Step):
    """True on the first bar of each trading day on which a condition holds."""

    @property
    def memory(self) -> Memory:
        return Memory(span_ms=DAY_MS + HOUR_MS)  # The day on which the clocks go back.

    def compute(self, inputs: Inputs, budget: Budget, *args: Any) -> Floats:
        holds = args[0]
        rows = np.flatnonzero(np.nan_to_num(holds))
        firsts = np.unique(_trading_days(inputs)[1][rows], return_index=True)[1]
        result = np.where(np.isnan(holds), np.nan, 0.0)
        result[rows[firsts]] = 1.0
        return result


def _trading_days(inputs: Inputs) -> tuple[Flags, Times]:
    times = inputs.bars.time
    days = inputs.calendar.days(times) if inputs.interval.is_intraday else times
    return np.ones(len(times), np.bool_), days


@kernel
def _running_extreme(values: Floats, begins: Flags, sign: float) -> Floats:
    """The highest value (the lowest, with a sign of -1) since the latest beginning."""
    result = np.empty(len(values))
    extreme = np.nan
    for row in range(len(values)):
        if begins[row] or extreme != extreme or sign * values[row] > sign * extreme:
            extreme = values[row]
        result[row] = extreme
    return result
