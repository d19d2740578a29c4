"""The steps that indicators are made of. Each takes unknown values and follows `gaps`."""

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Flags, Floats
from tapeline.indicators.engines import LONG, kernel, ta
from tapeline.indicators.gaps import around_gaps

_ROUNDING = 1e-13
_DRIFT = 1e-11
STALL_PERIODS = 8


def shifted(values: Floats, bars: int = 1) -> Floats:
    """The value so many bars ago."""
    result = np.empty(len(values))
    result[:bars] = np.nan
    result[bars:] = values[: max(len(values) - bars, 0)]
    return result


def latest_row(flags: Flags) -> NDArray[np.intp]:
    """For each row, the last one so far whose flag is set; -1 before the first."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def taken(values: Floats, rows: NDArray[np.intp]) -> Floats:
    """`values[rows]`, and unknown for a negative row."""
    return np.append(values, np.nan)[np.maximum(rows, -1)]


def ratio(top: Floats, bottom: Floats) -> Floats:
    result = top / bottom
    result[bottom == 0] = np.nan
    return result


def difference(a: Floats, b: Floats) -> Floats:
    """a - b, and exactly 0 where only rounding parts them, as it does averages of a flat series."""
    result = a - b
    result[np.abs(result) < _ROUNDING * np.abs(b)] = 0
    return result


def denoised(values: Floats, scale: Floats | float) -> Floats:
    """Zero in place of what TA-Lib's running sums leave of it, which would have a random sign."""
    return np.where(np.abs(values) < _DRIFT * np.abs(scale), 0, values)


def total(values: Floats, period: int) -> Floats:
    """Each window is added up from its own values only.

    A running sum would carry the rounding of everything before: zeros would not add up to zero,
    and one huge value would spoil the rest.
    """
    count = len(values)
    if count < period:
        return np.full(count, np.nan)
    if period <= 8 or count - period < 400:
        result = np.empty(count)
        result[period - 1 :] = np.correlate(values, np.ones(period))
    elif count >= LONG:
        result = _totals(values, period)
    else:
        # A window is the tail of one block of `period` values and the head of the next.
        blocks = np.concatenate((values, np.zeros(-count % period))).reshape(-1, period)
        heads = blocks.cumsum(axis=1)
        heads[1:, :-1] += blocks[:-1, :0:-1].cumsum(axis=1)[:, ::-1]
        result = heads.ravel()[:count]
    result[: period - 1] = np.nan
    return result


@kernel
def _totals(values: Floats, period: int) -> Floats:
    """`total`'s blocks, added in the same order."""
    result = np.empty(len(values))
    for start in range(0, len(values), period):
        head = tail = 0.0
        for row in range(start, min(start + period, len(values))):
            head += values[row]
            result[row] = head
        for row in range(start - 1, max(start - period, -1), -1):
            tail += values[row]
            if row + period - 1 < len(values):
                result[row + period - 1] += tail
    return result


def sma(values: Floats, period: int) -> Floats:
    result = total(values, period)
    result /= period
    return result


def ema(values: Floats, period: int) -> Floats:
    """Seeded with the mean of its first values, as is `rma`."""
    return around_gaps(ta.EMA, values, period)


def rma(values: Floats, period: int) -> Floats:
    return around_gaps(ta.RMA, values, period)


def wma(values: Floats, period: int) -> Floats:
    return around_gaps(ta.WMA, values, period, period - 1)


def highest(values: Floats, period: int) -> Floats:
    return around_gaps(ta.MAX, values, period, period - 1) if period > 1 else values


def lowest(values: Floats, period: int) -> Floats:
    return around_gaps(ta.MIN, values, period, period - 1) if period > 1 else values


def is_flat(high: Floats, low: Floats, period: int) -> Flags:
    flat: Flags = difference(highest(high, period), lowest(low, period)) == 0
    return flat


def is_stalled(source: Floats, bars: int) -> Flags | None:
    """Where a value has never moved, or not for so many bars; None if that is nowhere.

    A ratio of two decaying averages would rest there on bars that a warm-up does not load. So it
    is unknown after `STALL_PERIODS` of its periods.
    """
    is_still = source[1:] == source[:-1]
    if len(source) > 1 and not is_still[0] and np.count_nonzero(is_still) < bars:
        return None
    moved = latest_row(np.append(False, ~is_still)[: len(source)])
    return (moved < 0) | (np.arange(len(source)) - moved >= bars)


def stdev(values: Floats, period: int) -> Floats:
    """Of the population."""
    return around_gaps(ta.STDDEV, values, period, period - 1)


def stochastic(values: Floats, high: Floats, low: Floats, period: int) -> Floats:
    """Where a value lies in the window's range, from 0 to 100."""
    floor = lowest(low, period)
    return 100 * ratio(difference(values, floor), difference(highest(high, period), floor))


def true_range(high: Floats, low: Floats, close: Floats) -> Floats:
    """The first bar, with no close before it, has its own range."""
    result: Floats = ta.TRANGE(high, low, close)
    result[0] = high[0] - low[0]
    return result
