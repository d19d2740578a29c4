"""The bars of one or several markets and a strategy's signals on them, as the kernel reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapeline.core.calendar import ALWAYS_OPEN, Calendar
from tapeline.core.series import PRICE_COLUMNS, Flags, Floats, Series, Times
from tapeline.indicators.engines import kernel

_NO_ROWS = np.empty(0, np.int64)
_NO_LEVELS = np.empty((0, 0))


class Market(NamedTuple):
    bars: Series
    calendar: Calendar = ALWAYS_OPEN
    funding: Series | None = None
    """A `rate` for each settlement, as a share of the position's value, at its `time`."""


class Signals(NamedTuple):
    """One market's values on each of its bars."""

    when: Sequence[Floats]
    """For each rule, 1 where it holds."""
    levels: Sequence[Floats] = ()
    """The prices and distances that the rules point to."""


@dataclass(slots=True)
class Tape:
    """Rows in the order in which the bars close. Make it once for any number of strategies."""

    markets: Sequence[Market]
    prices: tuple[NDArray[Any], ...]
    funding: Floats
    market: NDArray[np.int64]
    step_ends: NDArray[np.int64]
    closes_at: Times
    """For each step."""
    _order: NDArray[np.intp] | None
    _ends_session: Flags | None = None

    @staticmethod
    def of(markets: Sequence[Market]) -> "Tape":
        closes, order, market, step_ends = markets[0].bars.available, None, _NO_ROWS, _NO_ROWS
        if len(markets) > 1:
            closes = np.concatenate([each.bars.available for each in markets])
            order = np.argsort(closes, kind="stable")
            counts = [len(each.bars) for each in markets]
            market = np.repeat(np.arange(len(markets), dtype=np.int64), counts)[order]
            closes, sizes = np.unique(closes, return_counts=True)
            step_ends = np.cumsum(sizes, dtype=np.int64)
        columns: list[list[NDArray[Any]]] = [[each.bars.time for each in markets]]
        columns += [[each.bars[name] for each in markets] for name in PRICE_COLUMNS]
        pays = any(each.funding is not None for each in markets)
        funding = (
            _merged([_funding_rates(each) for each in markets], order) if pays else np.empty(0)
        )
        prices = tuple(_frozen(_merged(column, order)) for column in columns)
        return Tape(markets, prices, funding, market, step_ends, closes, order)

    def ends_session(self) -> Flags:
        if self._ends_session is None:
            self._ends_session = _merged(list(map(_last_of_session, self.markets)), self._order)
        return self._ends_session

    def pack(self, signals: Sequence[Signals]) -> tuple[NDArray[np.int64], Floats]:
        """A bit for each rule, and a row for each level."""
        bits = [np.zeros(len(market.bars), np.int64) for market in self.markets]
        for each, market_bits in zip(signals, bits, strict=True):
            for number, when in enumerate(each.when):
                _set_bit(market_bits, when, number)
        rows = zip(*(each.levels for each in signals), strict=True)
        levels = (
            np.array([_merged(row, self._order) for row in rows])
            if signals[0].levels
            else _NO_LEVELS
        )
        return _merged(bits, self._order), levels


def _frozen(values: NDArray[Any]) -> NDArray[Any]:
    """Contiguous and read-only: numba compiles again for each other kind of array."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


@kernel
def _set_bit(bits: NDArray[np.int64], when: Floats, number: int) -> None:
    for row in range(len(bits)):
        bits[row] |= np.int64(when[row] == 1) << number


def _merged(columns: Sequence[NDArray[Any]], order: NDArray[np.intp] | None) -> NDArray[Any]:
    return columns[0] if order is None else np.concatenate(columns)[order]


def _funding_rates(market: Market) -> Floats:
    """Added up for each bar. A settlement at a bar's close is owed by what is held through it."""
    bars, settlements = market.bars, market.funding
    if settlements is None or not len(bars):
        return np.zeros(len(bars))
    settlements = settlements.between(bars.time[0] + 1, bars.available[-1] + 1)
    rows = bars.available.searchsorted(settlements.time)
    return np.bincount(rows, np.nan_to_num(settlements["rate"]), len(bars)).astype(np.float64)


def _last_of_session(market: Market) -> Flags:
    """By the calendar; or the day's last bar, where the data ends the day sooner."""
    bars, calendar = market.bars, market.calendar
    days = calendar.days(bars.available - 1)
    closes = calendar.session_closes(days)
    last: Flags = (bars.time < closes) & (closes <= bars.available)
    last[:-1] |= days[1:] != days[:-1]
    return last
