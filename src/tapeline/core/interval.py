"""The length of a bar."""

import re
from functools import lru_cache
from typing import NamedTuple

from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, WEEK_MS

MONTH_MS = 2_629_746_000  # the mean Gregorian month; a real one comes from the calendar
USUAL = ("1m", "5m", "15m", "30m", "1h", "2h", "4h", "12h", "1d", "1w", "1mo")

_UNIT_MS = {"w": WEEK_MS, "d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS}
_SPELLINGS = {
    spelling: unit
    for unit, spellings in {
        "s": "s sec secs second seconds",
        "m": "m min mins minute minutes",
        "h": "h hr hrs hour hours hourly",
        "d": "d day days daily",
        "w": "w wk week weeks weekly",
        "mo": "mo mon month months monthly",
    }.items()
    for spelling in spellings.split()
}
_TEXT = re.compile(r"(\d{0,5})\s*([a-z]*)")
_MONTHS_ELSEWHERE = {"M", "1M", "2M", "3M", "6M", "12M"}


class Interval(NamedTuple):
    """Sorts by length. Make one with `parse` or `of_ms`, so that 60m and 1h are equal."""

    ms: int
    count_of_unit: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count_of_unit}{self.unit}"

    @property
    def is_intraday(self) -> bool:
        return self.ms < DAY_MS

    def divides(self, longer: "Interval") -> bool:
        """Whether whole bars of this interval make up each bar of `longer`."""
        if longer.is_intraday or self.unit == longer.unit:
            return longer.ms % self.ms == 0
        return self.ms <= DAY_MS

    @staticmethod
    def of_ms(ms: int) -> "Interval":
        unit = next(unit for unit, size in _UNIT_MS.items() if ms % size == 0)
        return Interval(ms, ms // _UNIT_MS[unit], unit)

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(text: str) -> "Interval":
        text = text.strip()
        if text in _MONTHS_ELSEWHERE:
            count = text[:-1] or "1"
            raise TapelineError(
                "invalid_timeframe",
                f"{text} could be minutes or months. Write {count}m or {count}mo.",
            )
        match = _TEXT.fullmatch(text.lower())
        # A bare number is minutes, as on charting sites.
        if text and match and (unit := _SPELLINGS.get(match[2] or "m")):
            length = int(match[1] or 1)
            if unit == "mo" and length in (1, 2, 3, 4, 6, 12):
                return Interval(length * MONTH_MS, length, unit)
            ms = length * _UNIT_MS.get(unit, 0)
            if 0 < ms <= 52 * WEEK_MS and (ms < DAY_MS or ms % DAY_MS == 0):
                return Interval.of_ms(ms)
        raise TapelineError(
            "invalid_timeframe",
            f"Unknown timeframe {quoted(text)}.{did_you_mean(text, USUAL)} "
            f"Usual ones: {', '.join(USUAL)}.",
        )


MINUTE = Interval.parse("1m")
HOUR = Interval.parse("1h")
DAY = Interval.parse("1d")
WEEK = Interval.parse("1w")
MONTH = Interval.parse("1mo")
