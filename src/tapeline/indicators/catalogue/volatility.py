"""Ranges, bands and channels."""

from tapeline.core.series import Floats
from tapeline.indicators.drawing import channel, pane
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import CLOSE, HL, HLC, Indicator
from tapeline.indicators.memory import Memory, exponential, wilder, window
from tapeline.indicators.params import number, period, whole
from tapeline.indicators.rolling import highest, lowest, sma, stdev, true_range

BANDS = ("middle", "upper", "lower")
BAND_SYNONYMS = {"basis": "middle", "mid": "middle"}
MULTIPLIER = number("multiplier", 2, 0, 100, "mult")
STD = number("std", 2, 0, 100, "std_dev", "mult")


def atr_memory(period: int) -> Memory:
    # The first bar's true range lacks the close before it.
    return Memory(0, 1) + wilder(period)


def bands(middle: Floats, reach: Floats) -> tuple[Floats, Floats, Floats]:
    return middle, middle + reach, middle - reach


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
def bbands(source: Floats, period: int, std: float) -> tuple[Floats, Floats, Floats]:
    return bands(sma(source, period), std * stdev(source, period))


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
    return bands(ta.EMA(source, period), multiplier * atr(high, low, close, atr_period))


@Indicator(
    "donchian",
    "Donchian Channels, the current bar included: a breakout is close > donchian().upper[1]",
    columns=HL,
    params=(period(20),),
    outputs=BANDS,
    synonyms=BAND_SYNONYMS,
    memory=window,
    drawing=channel("DC"),
)
def donchian(high: Floats, low: Floats, period: int) -> tuple[Floats, Floats, Floats]:
    upper, lower = highest(high, period), lowest(low, period)
    return (upper + lower) / 2, upper, lower
