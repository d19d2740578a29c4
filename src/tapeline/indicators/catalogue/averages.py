"""Moving averages."""

from math import isqrt

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators import rolling
from tapeline.indicators.drawing import Drawing, lines, overlay
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import CLOSE, Indicator
from tapeline.indicators.memory import Memory, exponential, wilder, window
from tapeline.indicators.params import MAX_SCANNED_PERIOD, flag, number, period
from tapeline.indicators.rolling import ratio, shifted, total

Indicator(
    "sma",
    "Simple moving average",
    inputs=CLOSE,
    params=(period(20),),
    memory=window,
    drawing=overlay("SMA"),
)(rolling.sma)

Indicator(
    "ema",
    "Exponential moving average",
    inputs=CLOSE,
    params=(period(20),),
    memory=exponential,
    drawing=overlay("EMA"),
)(lambda source, period: ta.EMA(source, period))

Indicator(
    "rma",
    "Wilder's moving average, as inside RSI and ATR",
    aliases=("smma",),
    inputs=CLOSE,
    params=(period(14),),
    memory=wilder,
    drawing=overlay("RMA"),
)(lambda source, period: ta.RMA(source, period))

Indicator(
    "wma",
    "Weighted moving average",
    inputs=CLOSE,
    params=(period(20),),
    memory=window,
    drawing=overlay("WMA"),
    sees_gaps=True,
)(rolling.wma)


def hull_memory(period: int) -> Memory:
    return window(period) + window(isqrt(period))


@Indicator(
    "hma",
    "Hull moving average",
    inputs=CLOSE,
    params=(period(20, 2),),
    memory=hull_memory,
    drawing=overlay("HMA"),
)
def hma(source: Floats, period: int) -> Floats:
    lagless = 2 * rolling.wma(source, period // 2) - rolling.wma(source, period)
    return rolling.wma(lagless, isqrt(period))


@Indicator(
    "alma",
    "Arnaud Legoux moving average",
    inputs=CLOSE,
    params=(
        period(9, 1, MAX_SCANNED_PERIOD),
        number("offset", 0.85, 0, 1),
        number("sigma", 6, 0.01, 30),
        flag("floor", False),
    ),
    memory=lambda period, *_: window(period),
    drawing=overlay("ALMA"),
)
def alma(source: Floats, period: int, offset: float, sigma: float, floor: bool) -> Floats:
    peak = offset * (period - 1)
    weights = np.exp(
        -0.5 * ((np.arange(period) - (int(peak) if floor else peak)) * sigma / period) ** 2
    )
    result = np.full(len(source), np.nan)
    if len(source) >= period:
        result[period - 1 :] = np.correlate(source, weights / weights.sum())
    return result


@Indicator(
    "swma",
    "Symmetrically weighted average of four bars",
    inputs=CLOSE,
    memory=window(4),
    drawing=overlay("SWMA"),
)
def swma(source: Floats) -> Floats:
    return (source + 2 * shifted(source) + 2 * shifted(source, 2) + shifted(source, 3)) / 6


@Indicator(
    "vwma",
    "Volume-weighted moving average",
    inputs=CLOSE,
    columns=("volume",),
    params=(period(20),),
    memory=window,
    drawing=overlay("VWMA"),
)
def vwma(source: Floats, volume: Floats, period: int) -> Floats:
    return ratio(total(source * volume, period), total(volume, period))


_STACK = (8, 21, 50, 200)

Indicator(
    "ema_stack",
    "EMAs of 8, 21, 50 and 200 bars",
    inputs=CLOSE,
    outputs=tuple(f"ema_{bars}" for bars in _STACK),
    memory=exponential(max(_STACK)),
    drawing=Drawing(overlay=True, lines=lines(**{f"ema_{n}": f"EMA {n}" for n in _STACK})),
)(lambda source: tuple(ta.EMA(source, bars) for bars in _STACK))
