"""The bars that an indicator runs on."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from tapeline.core.calendar import ALWAYS_OPEN, Calendar, period_starts
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS, Flags, Floats, Series, Times

_DERIVED: dict[str, Callable[[Series], Floats]] = {
    "hl2": lambda bars: (bars["high"] + bars["low"]) / 2,
    "hlc3": lambda bars: (bars["high"] + bars["low"] + bars["close"]) / 3,
    "ohlc4": lambda bars: (bars["open"] + bars["high"] + bars["low"] + bars["close"]) / 4,
    "hlcc4": lambda bars: (bars["high"] + bars["low"] + 2 * bars["close"]) / 4,
    "sell_volume": lambda bars: bars["volume"] - bars["buy_volume"],
}
SOURCES = (*PRICE_COLUMNS, "volume", "buy_volume", *_DERIVED)
"""The series that any bars give."""


class Frame(NamedTuple):
    bars: Series
    interval: Interval
    calendar: Calendar = ALWAYS_OPEN
    fields: Mapping[str, Floats] = MappingProxyType({})
    """The series named in an indicator's `fields`, as known at each bar's close."""

    def source(self, name: str) -> Floats:
        """One of `SOURCES`."""
        derive = _DERIVED.get(name)
        return derive(self.bars) if derive else self.bars[name]


class Timeline(NamedTuple):
    """When each row is, for indicators that follow the calendar."""

    time: Times
    interval: Interval
    calendar: Calendar

    def opens(self, anchor: str) -> Flags:
        """Whether each row is the first of its day, week or other calendar period."""
        periods = self.time
        if (length := Interval.parse(anchor)) > self.interval:
            if self.interval.is_intraday:
                periods = self.calendar.bar_times(self.time, length)
            else:
                periods = period_starts(self.time, length)
        first = np.ones(len(periods), np.bool_)
        first[1:] = periods[1:] != periods[:-1]
        return first
