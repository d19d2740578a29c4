"""Oscillators of price."""

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.drawing import Drawing, Histogram, lines, pane
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import CLOSE, HLC, HLC3, Indicator
from tapeline.indicators.memory import Memory, exponential, lag, wilder, window
from tapeline.indicators.params import MAX_SCANNED_PERIOD, period, whole
from tapeline.indicators.rolling import (
    STALL_PERIODS,
    difference,
    ema,
    is_stalled,
    ratio,
    shifted,
    sma,
    stochastic,
    total,
)

PERCENT = (0, 100)


def rsi_memory(period: int) -> Memory:
    return lag(1) + wilder(period)


@Indicator(
    "rsi",
    "Relative strength index, with Wilder's smoothing",
    inputs=CLOSE,
    params=(period(14, 2),),
    memory=rsi_memory,
    drawing=pane("RSI", 30, 70, y_range=PERCENT),
)
def rsi(source: Floats, period: int) -> Floats:
    result: Floats = ta.RSI(source, period)
    if (stalled := is_stalled(source, STALL_PERIODS * period)) is not None:
        result[stalled] = np.nan
    return result


@Indicator(
    "macd",
    "Moving average convergence/divergence",
    inputs=CLOSE,
    params=(whole("fast", 12), whole("slow", 26), whole("signal", 9)),
    outputs=("macd", "signal", "histogram"),
    synonyms={"hist": "histogram", "line": "macd"},
    memory=lambda fast, slow, signal: exponential(max(fast, slow)) + exponential(signal),
    drawing=Drawing(
        lines=lines(macd="MACD", signal="Signal"),
        histograms=(Histogram("histogram", "Histogram"),),
        levels=(0,),
    ),
)
def macd(source: Floats, fast: int, slow: int, signal: int) -> tuple[Floats, ...]:
    line = difference(ta.EMA(source, fast), ta.EMA(source, slow))
    trigger = ema(line, signal)
    return line, trigger, line - trigger


@Indicator(
    "stoch",
    "Slow stochastic; smooth=1 gives the fast one",
    aliases=("stochastic",),
    columns=HLC,
    params=(period(14), whole("smooth", 3), whole("d", 3)),
    outputs=("k", "d"),
    memory=lambda period, smooth, d: window(period) + window(smooth) + window(d),
    drawing=Drawing(lines=lines(k="%K", d="%D"), levels=(20, 80), y_range=PERCENT),
)
def stoch(
    high: Floats, low: Floats, close: Floats, period: int, smooth: int, d: int
) -> tuple[Floats, Floats]:
    k = sma(stochastic(close, high, low, period), smooth)
    return k, sma(k, d)


@Indicator(
    "willr",
    "Williams %R, from -100 to 0",
    aliases=("williams_r", "wpr"),
    columns=HLC,
    params=(period(14),),
    memory=window,
    drawing=pane("%R", -80, -20, y_range=(-100, 0)),
)
def willr(high: Floats, low: Floats, close: Floats, period: int) -> Floats:
    return stochastic(close, high, low, period) - 100


@Indicator(
    "cci",
    "Commodity channel index",
    inputs=HLC3,
    params=(period(20, 2, MAX_SCANNED_PERIOD),),
    memory=window,
    drawing=pane("CCI", -100, 100),
)
def cci(source: Floats, period: int) -> Floats:
    mean = sma(source, period)
    deviation = difference(mean + ta.AVGDEV(source, period), mean)
    return ratio(difference(source, mean), 0.015 * deviation)


@Indicator(
    "roc",
    "Rate of change, in percent",
    inputs=CLOSE,
    params=(period(10),),
    memory=lag,
    drawing=pane("ROC", 0),
    sees_gaps=True,
)
def roc(source: Floats, period: int) -> Floats:
    before = shifted(source, period)
    return 100 * ratio(source - before, before)


@Indicator(
    "stoch_rsi",
    "Stochastic of the RSI, from 0 to 100",
    aliases=("stochrsi",),
    inputs=CLOSE,
    params=(period(14, 2), whole("stoch_period", 14, 2), whole("smooth", 3), whole("d", 3)),
    outputs=("k", "d"),
    memory=lambda period, stoch_period, smooth, d: (
        rsi_memory(period) + window(stoch_period) + window(smooth) + window(d)
    ),
    drawing=Drawing(lines=lines(k="%K", d="%D"), levels=(20, 80), y_range=PERCENT),
)
def stoch_rsi(
    source: Floats, period: int, stoch_period: int, smooth: int, d: int
) -> tuple[Floats, Floats]:
    strength = rsi(source, period)
    return stoch(strength, strength, strength, stoch_period, smooth, d)


@Indicator(
    "cmo",
    "Chande momentum oscillator, unsmoothed",
    aliases=("cmou",),
    inputs=CLOSE,
    params=(period(14),),
    memory=lag,
    drawing=pane("CMO", -50, 0, 50, y_range=(-100, 100)),
)
def cmo(source: Floats, period: int) -> Floats:
    travelled = total(np.abs(source - shifted(source)), period)
    return 100 * ratio(source - shifted(source, period), travelled)


@Indicator(
    "tsi",
    "True strength index, from -100 to 100 as charts show it (Pine's ta.tsi is a hundredth)",
    inputs=CLOSE,
    params=(whole("short", 13), whole("long", 25), whole("signal", 13)),
    outputs=("value", "signal"),
    memory=lambda short, long, signal: (
        lag(1) + exponential(long) + exponential(short) + exponential(signal)
    ),
    drawing=Drawing(lines=lines(value="TSI", signal="Signal"), levels=(0,)),
)
def tsi(source: Floats, short: int, long: int, signal: int) -> tuple[Floats, Floats]:
    move = source - shifted(source)
    value = 100 * ratio(ema(ema(move, long), short), ema(ema(np.abs(move), long), short))
    stalled = is_stalled(source, STALL_PERIODS * max(short, long) // 2)
    if stalled is None:
        return value, ema(value, signal)
    value[short + long - 1 :][stalled[short + long - 1 :]] = 0
    trigger = ema(value, signal)
    return np.where(stalled, np.nan, value), np.where(stalled, np.nan, trigger)
