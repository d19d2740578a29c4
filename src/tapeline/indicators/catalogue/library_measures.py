"""TA-Lib's measures of volatility, distribution and volume."""

import numpy as np

from tapeline.indicators.catalogue.statistics import linreg
from tapeline.indicators.catalogue.volatility import STD, bbands
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import CLOSE, HL, HLCV, OHLC
from tapeline.indicators.library import average, average_type, declare
from tapeline.indicators.memory import NONE, UNBOUNDED, Memory, exponential, lag, wilder, window
from tapeline.indicators.params import MAX_SCANNED_PERIOD, number, period, whole
from tapeline.indicators.rolling import highest, lowest, shifted, sma

_CV, _HLV = ("close", "volume"), (*HL, "volume")
_PER_YEAR = number("bars_per_year", 252, 0, 1e8)
_SCANNED = MAX_SCANNED_PERIOD

# fmt: off
declare("bbw", "Bollinger bandwidth, in percent of the middle band", CLOSE, "other",
        lambda n, _: window(n), period(20, 2), STD,
        function=lambda source, n, std: 100 * bbands(source, n, std)[3])
declare("percentb", "Bollinger %B: 0 on the lower band, 1 on the upper", CLOSE, "other",
        lambda n, _: window(n), period(20, 2), STD,
        function=lambda source, n, std: bbands(source, n, std)[4])
declare("adr", "Average range of a bar", HL, "other", window, period(14),
        function=lambda high, low, n: sma(high - low, n))
declare("window_range", "A window's highest value less its lowest", CLOSE, "other", window,
        period(20), function=lambda source, n: highest(source, n) - lowest(source, n))
declare("cvi", "Chaikin's volatility", HL, "ratio", lambda n, roc: exponential(n) + lag(roc),
        period(10, 2), whole("roc_period", 10))
declare("massi mass_index", "Mass index", HL, "other",
        lambda fast, slow: exponential(fast) * 2 + window(slow),
        whole("fast", 9, 2), whole("slow", 25, 2))
declare("rvi", "Relative volatility index", CLOSE, "other", lambda n, std: window(std) + wilder(n),
        period(14), whole("stdev_period", 10, 2), flat=lambda n, std: n + std - 1)
declare("rvir", "Relative volatility index of highs and lows", HL, "other",
        lambda n, std: window(std) + wilder(n), period(14), whole("stdev_period", 10, 2),
        flat=lambda n, std: n + std - 1)
declare("rogerssatchell", "Rogers-Satchell volatility", OHLC, "other", lambda n, _: window(n),
        period(10), _PER_YEAR)
declare("ulcer", "Ulcer index", CLOSE, "other", window, period(14, 2, _SCANNED // 2))
declare("ulcer_roll", "Ulcer index, from a rolling high", CLOSE, "other", lambda n: window(n) * 2,
        period(14, 2, _SCANNED))

declare("avgdev dev", "Mean absolute deviation", CLOSE, "difference", window,
        period(14, 2, _SCANNED))
declare("skew", "Skewness of a window", CLOSE, "ratio", window, period(30, 3, _SCANNED),
        flat=lambda n: n)
declare("kurtosis", "Excess kurtosis of a window", CLOSE, "ratio", window, period(30, 4, _SCANNED),
        flat=lambda n: n)
declare("sharpe", "Sharpe ratio of a window's returns", CLOSE, "ratio", lambda n, *_: lag(n),
        period(20, 2, _SCANNED), number("risk_free", 0, -1, 1), _PER_YEAR)
declare("sortino", "Sortino ratio of a window's returns", CLOSE, "ratio", lambda n, *_: lag(n),
        period(20, 2, _SCANNED), number("target", 0, -1, 1), _PER_YEAR)
declare("linearreg_slope slope", "The regression line's rise per bar", CLOSE, "other", window,
        period(14, 2), function=lambda source, n: linreg(source, n, 0)[1])
declare("linearreg_angle", "The regression line's slope, in degrees", CLOSE, "other", window,
        period(14, 2), function=lambda source, n: np.degrees(np.arctan(linreg(source, n, 0)[1])))

declare("rvol relative_volume", "Volume over the mean of the bars before", ("volume",), "other",
        lag, period(20), function=lambda volume, n: volume / shifted(sma(volume, n)))
declare("pvo", "Percentage volume oscillator", ("volume",), "ratio",
        lambda fast, slow, kind: average(max(fast, slow), kind),
        whole("fast", 12, 2), whole("slow", 26, 2), average_type("ma_type", "ema"))
declare("efi force_index", "Elder's force index", _CV, "other",
        lambda n: lag(1) + exponential(n), period(13))
declare("emv eom", "Ease of movement", _HLV, "other", lambda n, _: lag(n),
        period(14), number("divisor", 10_000, 1, 1e12),
        function=lambda high, low, volume, n, divisor:
            sma(np.where(volume > 0, ta.EMV(high, low, volume, 1, divisor), np.nan), n))
declare("marketfi", "Market facilitation index", _HLV, "other", NONE,
        function=lambda high, low, volume: (high - low) / volume)
declare("kvo klinger", "Klinger volume oscillator", HLCV, "other",
        lambda fast, slow, signal: Memory(1, 200) + exponential(max(fast, slow))
            + Memory(0, exponential(signal).settled),
        whole("fast", 34, 2), whole("slow", 55, 2), whole("signal", 13, 2), outputs="value signal")
declare("nvi", "Negative volume index, from 1000", _CV, "other", UNBOUNDED)
declare("pvi", "Positive volume index, from 1000", _CV, "other", UNBOUNDED)
declare("pvt", "Price-volume trend", _CV, "other", UNBOUNDED)
# fmt: on
