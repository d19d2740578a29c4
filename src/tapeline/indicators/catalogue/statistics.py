"""Statistics of a moving window."""

from math import floor, sqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tapeline.core.series import Floats
from tapeline.indicators import rolling
from tapeline.indicators.drawing import overlay, pane
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import CLOSE, Indicator, Input
from tapeline.indicators.logic import TIE
from tapeline.indicators.memory import lag, window
from tapeline.indicators.params import MAX_PERIOD, MAX_SCANNED_PERIOD, flag, number, period, whole
from tapeline.indicators.rolling import difference, is_flat, ratio, sma, stochastic

_SPREAD = (period(20, 2), flag("sample", False))
_PERCENTILE = (period(100, 2, MAX_SCANNED_PERIOD), number("percent", 50, 0, 100, "percentage"))
_ROWS_AT_ONCE = 1024


@Indicator(
    "stdev",
    "Standard deviation of the population, as in Pine; sample=True gives pandas' default",
    aliases=("stddev", "std"),
    inputs=CLOSE,
    params=_SPREAD,
    memory=lambda period, _: window(period),
    drawing=pane("StDev"),
)
def stdev(source: Floats, period: int, sample: bool) -> Floats:
    return rolling.stdev(source, period) * sqrt(period / (period - sample))


Indicator(
    "variance",
    "Variance of the population, or of a sample",
    aliases=("var",),
    inputs=CLOSE,
    params=_SPREAD,
    memory=lambda period, _: window(period),
    drawing=pane("Variance"),
)(lambda source, period, sample: stdev(source, period, sample) ** 2)


@Indicator(
    "zscore",
    "Distance from the window's mean, in standard deviations",
    inputs=CLOSE,
    params=(period(20, 2),),
    memory=window,
    drawing=pane("Z-score", -2, 0, 2),
)
def zscore(source: Floats, period: int) -> Floats:
    return ratio(difference(source, sma(source, period)), rolling.stdev(source, period))


Indicator(
    "range_position",
    "Where a value lies in its own window's range, from 0 to 100: the stochastic of any series",
    inputs=CLOSE,
    params=(period(14, 2),),
    memory=window,
    drawing=pane("Range position", 20, 80, y_range=(0, 100)),
)(lambda source, period: stochastic(source, source, source, period))


@Indicator(
    "percent_rank",
    "Percent of the previous values that are at or below the current one",
    aliases=("percentrank",),
    inputs=CLOSE,
    params=(period(100, 1, MAX_SCANNED_PERIOD),),
    memory=lag,
    drawing=pane("Percent rank", y_range=(0, 100)),
)
def percent_rank(source: Floats, period: int) -> Floats:
    counts = np.full(len(source), np.nan)
    limits = (source + TIE * np.abs(source))[:, None]
    for start in range(period, len(source), _ROWS_AT_ONCE):
        end = min(start + _ROWS_AT_ONCE, len(source))
        earlier = sliding_window_view(source[start - period : end - 1], period)
        counts[start:end] = (earlier <= limits[start:end]).sum(axis=1, dtype=np.int16)
    counts *= 100 / period
    return counts


@Indicator(
    "percentile",
    "A window's percentile, interpolated as in Pine",
    aliases=("percentile_linear_interpolation",),
    inputs=CLOSE,
    params=_PERCENTILE,
    memory=lambda period, _: window(period),
    drawing=overlay("Percentile"),
)
def percentile(source: Floats, period: int, percent: float) -> Floats:
    position = min(max(period * percent / 100 - 0.5, 0), period - 1)
    rank = floor(position)
    lower: Floats = ta.PERCENTILE(source, period, 100 * (rank + 0.5) / period)
    if position == rank:
        return lower
    upper: Floats = ta.PERCENTILE(source, period, 100 * (rank + 1.5) / period)
    return lower + (position - rank) * (upper - lower)


Indicator(
    "percentile_nearest_rank",
    "A window's percentile, which is one of its values",
    inputs=CLOSE,
    params=_PERCENTILE,
    memory=lambda period, _: window(period),
    drawing=overlay("Nearest-rank percentile"),
)(lambda source, period, percent: ta.PERCENTILE(source, period, percent))


@Indicator(
    "correlation",
    "Pearson's correlation of two series; unknown while either is flat",
    aliases=("correl", "corr"),
    inputs=(Input("a"), Input("b")),
    params=(period(20, 2),),
    memory=window,
    drawing=pane("Correlation", 0, y_range=(-1, 1)),
)
def correlation(a: Floats, b: Floats, period: int) -> Floats:
    result = rolling.denoised(ta.CORREL(a, b, period), 1)
    result[is_flat(a, a, period) | is_flat(b, b, period)] = np.nan
    return result


@Indicator(
    "beta",
    "Slope of a's returns on those of b, the benchmark",
    inputs=(Input("a"), Input("b")),
    params=(period(20, 2),),
    memory=lag,
    drawing=pane("Beta", 0, 1),
)
def beta(a: Floats, b: Floats, period: int) -> Floats:
    result = rolling.denoised(ta.BETA(b, a, period), 1)
    result[is_flat(b, b, period + 1)] = np.nan
    return result


@Indicator(
    "linreg",
    "The least-squares line through a window, read `offset` bars ago",
    aliases=("linearreg", "lsma"),
    inputs=CLOSE,
    params=(period(14, 2), whole("offset", 0, -MAX_PERIOD)),
    outputs=("value", "slope", "intercept"),
    memory=lambda period, _: window(period),
    drawing=overlay("LinReg"),
)
def linreg(source: Floats, period: int, offset: int) -> tuple[Floats, Floats, Floats]:
    end = ta.LINEARREG(source, period)
    slope = rolling.denoised(ta.LINEARREG_SLOPE(source, period), source / period)
    return end - offset * slope, slope, end - (period - 1) * slope
