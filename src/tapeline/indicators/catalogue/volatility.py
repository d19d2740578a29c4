"""Ranges, bands and channels."""

from math import sqrt

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.drawing import Drawing, Line, channel, pane
from tapeline.indicators.engines import ta
from tapeline.indicators.frame import Timeline
from tapeline.indicators.indicator import CLOSE, HL, HLC, Indicator
from tapeline.indicators.memory import Memory, exponential, lag, wilder, window
from tapeline.indicators.params import flag, number, period, whole
from tapeline.indicators.rolling import (
    difference,
    ema,
    highest,
    lowest,
    ratio,
    shifted,
    sma,
    stdev,
    true_range,
)

BANDS = ("middle", "upper", "lower", "width", "percent_b")
"""The width is a fraction of the middle; percent_b is 0 on the lower band and 1 on the upper."""
BAND_SYNONYMS = {"basis": "middle", "mid": "middle"}
MULTIPLIER = number("multiplier", 2, 0, 100, "mult")
STD = number("std", 2, 0, 100, "std_dev", "mult")


def atr_memory(period: int) -> Memory:
    # The first bar's true range lacks the close before it.
    return Memory(0, 1) + wilder(period)


def bands(source: Floats, middle: Floats, reach: Floats) -> tuple[Floats, ...]:
    lower, height = middle - reach, reach + reach
    width, position = ratio(height, middle), ratio(difference(source, lower), height)
    return middle, middle + reach, lower, width, position


@Indicator(
    "atr",
    "Average true range, with Wilder's smoothing",
    columns=HLC,
    params=(period(14),),
    memory=atr_memory,
    drawing=pane("ATR"),
)
def atr(high: Floats, low: Floats, close: Floats, period: int) -> Floats:
    result: Floats = ta.RMA(true_range(high, low, close), period)
    return result


@Indicator(
    "bbands",
    "Bollinger Bands",
    aliases=("bb", "bollinger"),
    inputs=CLOSE,
    params=(period(20, 2), STD),
    outputs=BANDS,
    synonyms=BAND_SYNONYMS,
    memory=lambda period, _: window(period),
    drawing=channel("BB"),
)
def bbands(source: Floats, period: int, std: float) -> tuple[Floats, ...]:
    return bands(source, sma(source, period), std * stdev(source, period))


@Indicator(
    "keltner",
    "Keltner Channels: an EMA, and a multiple of the ATR on each side",
    inputs=CLOSE,
    columns=HLC,
    params=(period(20), MULTIPLIER, whole("atr_period", 10)),
    outputs=BANDS,
    synonyms=BAND_SYNONYMS,
    memory=lambda period, _, atr_period: exponential(period) | atr_memory(atr_period),
    drawing=channel("KC"),
)
def keltner(
    source: Floats,
    high: Floats,
    low: Floats,
    close: Floats,
    period: int,
    multiplier: float,
    atr_period: int,
) -> tuple[Floats, ...]:
    return bands(source, ta.EMA(source, period), multiplier * atr(high, low, close, atr_period))


@Indicator(
    "donchian",
    "Donchian Channels, the current bar included: a breakout is close > donchian().upper[1]",
    columns=HL,
    params=(period(20),),
    outputs=BANDS[:3],
    synonyms=BAND_SYNONYMS,
    memory=window,
    drawing=channel("DC"),
)
def donchian(high: Floats, low: Floats, period: int) -> tuple[Floats, Floats, Floats]:
    upper, lower = highest(high, period), lowest(low, period)
    return (upper + lower) / 2, upper, lower


@Indicator(
    "kc",
    "Keltner Channels as Pine's ta.kc has them: the range is an EMA of the same period",
    inputs=CLOSE,
    columns=HLC,
    params=(period(20), MULTIPLIER, flag("use_true_range", True)),
    outputs=BANDS,
    synonyms=BAND_SYNONYMS,
    memory=lambda period, _, true: lag(int(true)) + exponential(period),
    drawing=channel("KC"),
)
def kc(
    source: Floats,
    high: Floats,
    low: Floats,
    close: Floats,
    period: int,
    multiplier: float,
    use_true_range: bool,
) -> tuple[Floats, ...]:
    ranges = ta.TRANGE(high, low, close) if use_true_range else high - low
    return bands(source, ema(source, period), multiplier * ema(ranges, period))


Indicator(
    "tr",
    "True range",
    aliases=("trange", "true_range"),
    columns=HLC,
    memory=Memory(0, 1),
    drawing=pane("TR"),
)(true_range)

Indicator(
    "natr",
    "Average true range, in percent of the close",
    columns=HLC,
    params=(period(14),),
    memory=atr_memory,
    drawing=pane("NATR"),
)(lambda high, low, close, period: 100 * ratio(atr(high, low, close, period), close))


@Indicator(
    "chandelier",
    "Chandelier exits: a multiple of the ATR below the highest high and above the lowest low",
    aliases=("ce",),
    columns=HLC,
    params=(period(22), number("multiplier", 3, 0, 100, "mult")),
    outputs=("long", "short"),
    memory=lambda period, _: atr_memory(period),
    drawing=Drawing(
        overlay=True, lines=(Line("long", "Long exit", "up"), Line("short", "Short exit", "down"))
    ),
)
def chandelier(
    high: Floats, low: Floats, close: Floats, period: int, multiplier: float
) -> tuple[Floats, Floats]:
    reach = multiplier * atr(high, low, close, period)
    return highest(high, period) - reach, lowest(low, period) + reach


@Indicator(
    "histvol",
    "Historical volatility: the deviation of log returns, in percent a year",
    aliases=("hv",),
    inputs=CLOSE,
    params=(period(20, 2),),
    memory=lag,
    drawing=pane("HV"),
    timed=True,
)
def histvol(timeline: Timeline, source: Floats, period: int) -> Floats:
    per_year = timeline.calendar.bars_per_year(timeline.interval)
    return 100 * sqrt(per_year) * stdev(np.log(source / shifted(source)), period)
