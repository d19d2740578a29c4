"""Moving averages."""

from tapeline.indicators import rolling
from tapeline.indicators.drawing import overlay
from tapeline.indicators.indicator import CLOSE, Indicator
from tapeline.indicators.memory import exponential, wilder, window
from tapeline.indicators.params import period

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
    sees_gaps=True,
)(rolling.ema)

Indicator(
    "rma",
    "Wilder's moving average, as inside RSI and ATR",
    aliases=("smma",),
    inputs=CLOSE,
    params=(period(14),),
    memory=wilder,
    drawing=overlay("RMA"),
    sees_gaps=True,
)(rolling.rma)
