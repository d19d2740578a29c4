"""TA-Lib's averages, bands, filters and cycles."""

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.drawing import Drawing, Line
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import CLOSE, HL, HLC, OHLC, Input
from tapeline.indicators.library import AVERAGES, average, average_type, declare
from tapeline.indicators.memory import (
    NONE,
    UNBOUNDED,
    Memory,
    decay,
    exponential,
    lag,
    wilder,
    window,
)
from tapeline.indicators.params import MAX_SCANNED_PERIOD, number, period, whole
from tapeline.indicators.rolling import shifted

_BANDS = "upper middle lower"
_SMA = average_type("ma_type", "sma")
_CYCLE_SETTLES = Memory(0, 1500)
"""The Hilbert transforms feed back on themselves. They settle in about 400 bars of real prices."""
JAWS = (
    *(whole("jaw", 13, 2), whole("jaw_shift", 8, 0)),
    *(whole("teeth", 8, 2), whole("teeth_shift", 5, 0)),
    *(whole("lips", 5, 2), whole("lips_shift", 3, 0)),
)


def jaws_memory(*params: int) -> Memory:
    jaw, teeth, lips = (wilder(params[at]) + lag(params[at + 1]) for at in (0, 2, 4))
    return jaw | teeth | lips


def alligator(high: Floats, low: Floats, *params: int) -> tuple[Floats, ...]:
    """Each line as it is drawn at the bar, which is its value from some bars before."""
    middle = (high + low) / 2
    return tuple(shifted(ta.RMA(middle, params[at]), params[at + 1]) for at in (0, 2, 4))


def _zigzag(high: Floats, low: Floats, percent: float, least_bars: int) -> tuple[Floats, ...]:
    level, trend, row = ta.ZIGZAG(high, low, percent, least_bars)
    return level, trend, np.arange(len(high)) - row


def _filter_memory(period: int) -> Memory:
    return Memory(0, 8 * period + 100)


# fmt: off
for _name, _kind in (("dema", "Double exponential"), ("tema", "Triple exponential"),
                     ("trima", "Triangular")):
    declare(_name, f"{_kind} moving average", CLOSE, "price", AVERAGES[_name].memory, period(30))
declare("ma", "A moving average of a chosen type", CLOSE, "price", average, period(30), _SMA)
declare("mavp", "Moving average whose period is a series", (Input("source"), Input("periods")),
        "price", lambda least, most, kind: average(max(least, most), kind),
        whole("min_period", 2, 2, 200), whole("max_period", 30, 2, 200), _SMA,
        function=lambda source, periods, least, most, kind:
            ta.MAVP(source, np.clip(periods, 1, 200), least, max(least, most), kind))
declare("t3", "Tillson's T3 moving average", CLOSE, "price", lambda n, _: exponential(n) * 6,
        period(5), number("volume_factor", 0.7, 0, 1, "vfactor"))
declare("zlema", "Zero-lag exponential moving average", CLOSE, "price",
        lambda n: lag((n - 1) // 2) + exponential(n), period(30))
declare("kama", "Kaufman's adaptive moving average", CLOSE, "price",
        lambda n: lag(n) + decay((2 / 31) ** 2), period(30, 2))
declare("frama", "Fractal adaptive moving average, over two halves of so many bars", HL, "price",
        lambda half: lag(2 * half) + UNBOUNDED, whole("half_period", 8, 1, MAX_SCANNED_PERIOD // 2),
        function=lambda high, low, half: ta.FRAMA(high, low, 2 * half))
declare("vidya", "Variable index dynamic average", CLOSE, "price",
        lambda _, n: lag(n) + UNBOUNDED, period(12, 2), whole("cmo_period", 9, 2))
declare("mcgd mcginley", "McGinley dynamic", CLOSE, "price",
        lambda n: window(n) + UNBOUNDED, period(14, 2))
declare("mama", "MESA adaptive moving average", CLOSE, "price",
        lag(32) + UNBOUNDED,  # On a coarse tick, rounding can flip its phase.
        number("fast_limit", 0.5, 0.01, 0.99), number("slow_limit", 0.05, 0.01, 0.99),
        outputs="mama fama")
declare("tsf", "Time series forecast: the regression line, one bar ahead", CLOSE, "price",
        window, period(14, 2))
declare("linearreg_intercept", "The regression line at its window's first bar", CLOSE, "price",
        window, period(14, 2))
declare("median", "Median of a window", CLOSE, "price", window, period(30, 2, MAX_SCANNED_PERIOD))
declare("midpoint", "Middle of a window's range", CLOSE, "price", window, period(14, 2))
declare("midprice", "Middle of the highest high and lowest low", HL, "price", window, period(14, 2))
declare("avgprice", "Mean of open, high, low and close", OHLC, "price", NONE)
declare("medprice", "Mean of high and low", HL, "price", NONE)
declare("typprice", "Mean of high, low and close", HLC, "price", NONE)
declare("wclprice", "Mean of high, low and twice the close", HLC, "price", NONE)

declare("accbands", "Acceleration bands", HLC, "price", window, period(20, 2), outputs=_BANDS)
declare("maenv envelope", "Moving average envelope", CLOSE, "price",
        lambda n, _, __, kind: average(n, kind),
        period(20), number("percent_up", 10, 0, 100), number("percent_down", 10, 0, 100), _SMA,
        outputs=_BANDS)
declare("cpr", "Central pivot range, from the bar before", HLC, "price", lag(1), outputs=_BANDS,
        drawing=Drawing(overlay=True, lines=(Line("upper", "Top", "pink", "steps"),
            Line("middle", "Pivot", "gold", "steps"), Line("lower", "Bottom", "blue", "steps"))))
declare("cksp", "Chande Kroll stop", HLC, "price",
        lambda n, _, stop: lag(1) + wilder(n) + window(stop),
        period(10, 2), number("multiplier", 1, 0, 100), whole("stop_period", 9),
        outputs="high_stop low_stop")
declare("alligator", "Williams Alligator, each line as drawn at the bar", HL, "price",
        jaws_memory, *JAWS, outputs="jaw teeth lips", function=alligator)
declare("sarext", "TA-Lib's extended parabolic SAR; negative while short", HL, "other",
        lag(1) + UNBOUNDED, number("start_value", 0, -1e12, 1e12), number("offset", 0, 0, 1),
        *(number(f"{name}_{side}", default, 0, 1) for side in ("long", "short")
          for name, default in (("start", 0.02), ("step", 0.02), ("maximum", 0.2))),
        drawing=Drawing(overlay=True, lines=(Line("value", "SAR Ext", style="dots", signed=True),)))
declare("zigzag", "The current swing's extreme so far, its direction and age; never redrawn",
        HL, "other", lambda _, bars: lag(bars) + UNBOUNDED,
        number("percent", 5, 0.001, 100), whole("min_bars", 1),
        outputs="value trend bars_ago", function=_zigzag,
        drawing=Drawing(overlay=True, lines=(Line("value", "ZigZag", style="legs"),)))

declare("ssf", "Ehlers' SuperSmoother", CLOSE, "price",
        lambda n: window(n) + _filter_memory(n), period(10, 2))
declare("swak_butter", "Ehlers' Butterworth filter", CLOSE, "price", _filter_memory, period(20, 5))
declare("swak_gauss", "Ehlers' Gaussian filter", CLOSE, "price", _filter_memory, period(20, 5))
declare("swak_hp", "Ehlers' high-pass filter", CLOSE, "difference", _filter_memory, period(20, 5))
declare("swak_2php", "Ehlers' two-pole high-pass filter", CLOSE, "difference", _filter_memory,
        period(20, 5))
declare("swak_bp", "Ehlers' band-pass filter", CLOSE, "difference",
        lambda n, delta: _filter_memory(round(n / delta)),
        period(20, 10, 2000), number("delta", 0.1, 0.05, 0.5))

declare("ht_trendline", "Hilbert transform: instantaneous trend line", CLOSE, "price",
        lag(63) + _CYCLE_SETTLES)
declare("ht_dcperiod", "Hilbert transform: the dominant cycle's period", CLOSE, "other",
        lag(32) + _CYCLE_SETTLES)
declare("ht_dcphase", "Hilbert transform: the dominant cycle's phase", CLOSE, "other",
        lag(63) + _CYCLE_SETTLES)
declare("ht_phasor", "Hilbert transform: phasor", CLOSE, "difference", lag(32) + _CYCLE_SETTLES,
        outputs="inphase quadrature")
declare("ht_sine", "Hilbert transform: sine wave", CLOSE, "other", lag(63) + _CYCLE_SETTLES,
        outputs="sine lead_sine")
declare("ht_trendmode", "Hilbert transform: 1 in a trend, 0 in a cycle", CLOSE, "other",
        lag(63) + _CYCLE_SETTLES, function=lambda source:
            np.where(np.arange(len(source)) < 63, np.nan, ta.HT_TRENDMODE(source)))
# fmt: on
