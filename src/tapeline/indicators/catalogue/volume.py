"""Indicators of volume and money flow."""

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.drawing import pane
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import CLOSE, HLC3, HLCV, OHLC, Indicator
from tapeline.indicators.logic import order
from tapeline.indicators.memory import NONE, UNBOUNDED, exponential, lag, window
from tapeline.indicators.params import period, whole
from tapeline.indicators.rolling import ratio, shifted, total


def money_flow_volume(high: Floats, low: Floats, close: Floats, volume: Floats) -> Floats:
    """Volume, signed by where the bar closed in its range. A flat bar adds nothing."""
    return np.where(high == low, 0, ((close - low) - (high - close)) / (high - low)) * volume


@Indicator(
    "obv",
    "On-balance volume, from 0 at the origin",
    inputs=CLOSE,
    columns=("volume",),
    memory=UNBOUNDED,
    drawing=pane("OBV"),
)
def obv(source: Floats, volume: Floats) -> Floats:
    signed = order(source, shifted(source)) * volume
    signed[0] = 0
    return signed.cumsum()


@Indicator(
    "ad",
    "Accumulation/distribution line",
    aliases=("ad_line", "accdist"),
    columns=HLCV,
    memory=UNBOUNDED,
    drawing=pane("A/D"),
)
def ad(high: Floats, low: Floats, close: Floats, volume: Floats) -> Floats:
    return money_flow_volume(high, low, close, volume).cumsum()


@Indicator(
    "adosc",
    "Chaikin oscillator: a fast less a slow EMA of the accumulation/distribution line",
    columns=HLCV,
    params=(whole("fast", 3), whole("slow", 10)),
    memory=lambda fast, slow: exponential(max(fast, slow, 2)),
    drawing=pane("Chaikin Osc", 0),
)
def adosc(high: Floats, low: Floats, close: Floats, volume: Floats, fast: int, slow: int) -> Floats:
    line = ad(high, low, close, volume)
    result: Floats = ta.EMA(line, fast) - ta.EMA(line, slow)
    return result


@Indicator(
    "mfi",
    "Money flow index",
    inputs=HLC3,
    columns=("volume",),
    params=(period(14),),
    memory=lag,
    drawing=pane("MFI", 20, 80, y_range=(0, 100)),
)
def mfi(source: Floats, volume: Floats, period: int) -> Floats:
    side, flow = order(source, shifted(source)), source * volume
    return 100 * ratio(total(np.maximum(side, 0) * flow, period), total(side * side * flow, period))


@Indicator(
    "cmf",
    "Chaikin money flow",
    columns=HLCV,
    params=(period(20),),
    memory=window,
    drawing=pane("CMF", 0),
)
def cmf(high: Floats, low: Floats, close: Floats, volume: Floats, period: int) -> Floats:
    return ratio(total(money_flow_volume(high, low, close, volume), period), total(volume, period))


Indicator(
    "cvd",
    "Cumulative volume delta: taker buys less taker sells, since the origin",
    columns=("buy_volume", "sell_volume"),
    memory=UNBOUNDED,
    drawing=pane("CVD"),
)(lambda buys, sells: (buys - sells).cumsum())

Indicator(
    "wvad",
    "Williams variable accumulation/distribution",
    columns=(*OHLC, "volume"),
    memory=NONE,
    drawing=pane("WVAD", 0),
)(lambda opens, high, low, close, volume: ratio(close - opens, high - low) * volume)

Indicator(
    "iii",
    "Intraday intensity index, as Pine has it: the close's place in the bar, divided by volume",
    columns=HLCV,
    memory=NONE,
    drawing=pane("III", 0),
)(lambda high, low, close, volume: ratio((close - low) - (high - close), (high - low) * volume))
