"""TA-Lib's oscillators of price. Where ours is the TradingView form, they are built on that."""

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.catalogue.library_overlays import JAWS, alligator, jaws_memory
from tapeline.indicators.catalogue.momentum import rsi_memory, stoch
from tapeline.indicators.catalogue.trend import adx, directional_movement
from tapeline.indicators.catalogue.windows import change
from tapeline.indicators.engines import ta
from tapeline.indicators.indicator import CLOSE, HL, HLC, OHLC
from tapeline.indicators.library import average, average_type, declare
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
from tapeline.indicators.rolling import ratio, rma, shifted, total

_OC = ("open", "close")
_FAST, _SLOW, _SIGNAL = whole("fast", 12, 2), whole("slow", 26, 2), whole("signal", 9, 2)
_EMA = average_type("ma_type", "ema")
_MACD = "macd signal histogram"
_KST = (
    *(whole(f"roc{at}", bars) for at, bars in enumerate((10, 15, 20, 30), 1)),
    *(whole(f"ma{at}", bars) for at, bars in enumerate((10, 10, 10, 15), 1)),
    _SIGNAL,
)
_LIMIT_MOVE = number("limit_move", 3, 1e-8, 1e12)


def _same(bars: int, *_: object) -> int:
    return bars


def _one_more(bars: int, *_: object) -> int:
    return bars + 1


def _longer(fast: int, slow: int, kind: str = "sma") -> Memory:
    return average(max(fast, slow), kind)


def _kst_memory(*params: int, kind: str = "sma", signal_kind: str = "sma") -> Memory:
    legs = [lag(params[at]) + average(params[at + 4], kind) for at in range(4)]
    return (legs[0] | legs[1] | legs[2] | legs[3]) + average(params[8], signal_kind)


def _adxr(high: Floats, low: Floats, close: Floats, period: int) -> Floats:
    strength = adx(high, low, close, period, None)[0]
    return (strength + shifted(strength, period - 1)) / 2


def _gator(high: Floats, low: Floats, *params: int) -> tuple[Floats, Floats]:
    jaw, teeth, lips = alligator(high, low, *params)
    return np.abs(jaw - teeth), -np.abs(teeth - lips)


def _imi(opens: Floats, close: Floats, period: int) -> Floats:
    body = close - opens
    return 100 * ratio(total(np.maximum(body, 0), period), total(np.abs(body), period))


# fmt: off
declare("mom momentum", "Momentum: the change over so many bars", CLOSE, "other", lag, period(10),
        function=change)
declare("rocr", "Ratio to the value so many bars ago", CLOSE, "other", lag, period(10),
        function=lambda source, n: source / shifted(source, n))
declare("rocr100", "Ratio to the value so many bars ago, times 100", CLOSE, "other", lag,
        period(10), function=lambda source, n: 100 * source / shifted(source, n))
declare("apo", "Absolute price oscillator", CLOSE, "difference", _longer, _FAST, _SLOW, _EMA)
declare("ppo", "Percentage price oscillator", CLOSE, "ratio", _longer, _FAST, _SLOW, _EMA)
declare("macdext", "MACD with chosen types of average", CLOSE, "difference",
        lambda fast, a, slow, b, signal, c:
            (average(fast, a) | average(slow, b)) + average(signal, c),
        _FAST, average_type("fast_type", "sma"), _SLOW, average_type("slow_type", "sma"),
        _SIGNAL, average_type("signal_type", "sma"), outputs=_MACD)
declare("macdfix", "MACD with Appel's fixed weights, 0.15 and 0.075", CLOSE, "difference",
        lambda signal: exponential(26) + exponential(signal), _SIGNAL, outputs=_MACD)
declare("macdv", "MACD in percent of the ATR", HLC, "ratio",
        lambda fast, slow, signal: lag(1) + wilder(max(fast, slow)) + exponential(signal),
        _FAST, _SLOW, _SIGNAL, outputs=_MACD)
declare("ao awesome", "Awesome oscillator", HL, "difference", _longer,
        whole("fast", 5, 2), whole("slow", 34, 2))
declare("ac", "Accelerator oscillator", HL, "difference",
        lambda fast, slow, signal: _longer(fast, slow) + window(signal),
        whole("fast", 5, 2), whole("slow", 34, 2), whole("signal", 5, 2))
declare("gator", "Gator oscillator, as drawn at the bar", HL, "difference", jaws_memory, *JAWS,
        outputs="upper lower", function=_gator)
declare("trix", "Rate of change of a triple EMA", CLOSE, "ratio",
        lambda n: exponential(n) * 3 + lag(1), period(30))
declare("coppock", "Coppock curve", CLOSE, "ratio", lambda n, a, b: lag(max(a, b)) + window(n),
        period(10), whole("roc1", 11), whole("roc2", 14))
declare("kst", "Know sure thing", CLOSE, "ratio", _kst_memory, *_KST, outputs="value signal")
declare("kstext", "Know sure thing, with chosen types of average", CLOSE, "ratio",
        lambda *params: _kst_memory(*params[:9], kind=params[9], signal_kind=params[10]),
        *_KST, average_type("ma_type", "sma"), average_type("signal_type", "sma"),
        outputs="value signal")
declare("dpo", "Detrended price oscillator, not centred: the value less an earlier average",
        CLOSE, "difference", lambda n: window(n) + lag(n // 2 + 1), period(20, 2),
        function=lambda source, n: source - shifted(total(source, n), n // 2 + 1) / n)
declare("fosc", "Forecast oscillator", CLOSE, "ratio", lag, period(5, 2, MAX_SCANNED_PERIOD))
declare("qstick", "Mean of close less open", _OC, "difference", window, period(10))
declare("eri elder_ray", "Elder ray", HLC, "difference", exponential, period(13),
        outputs="bull_power bear_power")

declare("stochf", "Fast stochastic", HLC, "other", lambda n, d: window(n) + window(d),
        period(5), whole("d", 3), outputs="k d",
        function=lambda high, low, close, n, d: stoch(high, low, close, n, 1, d))
declare("kdj", "KDJ stochastic", HLC, "other", lambda n, k, d: window(n) + wilder(k) + wilder(d),
        period(9), whole("k", 3), whole("d", 3), outputs="k d j", flat=_same,
        function=lambda high, low, close, n, k, d: ta.KDJ(high, low, close, n, k, 13, d, 13))
declare("smi", "Stochastic momentum index", HLC, "ratio",
        lambda n, fast, slow, signal:
            window(n) + exponential(fast) + exponential(slow) + exponential(signal),
        period(13, 2), whole("fast", 2, 2), whole("slow", 25, 2), _SIGNAL,
        outputs="value signal", flat=_same)
declare("pso", "Premier stochastic oscillator", HLC, "ratio",
        lambda n, smooth: window(n) + exponential(smooth) * 2, period(8), whole("smooth", 5),
        flat=_same)
declare("stc schaff", "Schaff trend cycle", CLOSE, "ratio",
        lambda fast, slow, n: window(max(fast, slow)) + window(n) * 2 + UNBOUNDED,
        whole("fast", 23, 2), whole("slow", 50, 2), whole("cycle", 10, 2, MAX_SCANNED_PERIOD))
declare("fisher", "Fisher transform", HL, "ratio", lambda n: window(n) + decay(0.33) + decay(0.5),
        period(10, 2, MAX_SCANNED_PERIOD), outputs="value trigger", flat=_same)
declare("crsi connors_rsi", "Connors RSI", CLOSE, "other",
        lambda n, streak, rank: rsi_memory(n) | Memory(1, 200) + rsi_memory(streak) | lag(rank + 1),
        period(3, 2), whole("streak_period", 2, 2),
        whole("rank_period", 100, 2, MAX_SCANNED_PERIOD), flat=lambda _, __, rank: rank)
declare("dosc", "Derivative oscillator", CLOSE, "ratio",
        lambda n, a, b, signal: rsi_memory(n) + exponential(a) + exponential(b) + window(signal),
        period(14, 2), whole("first", 5, 2), whole("second", 3, 2), _SIGNAL)
declare("ultosc uo", "Ultimate oscillator", HLC, "ratio", lambda *periods: lag(max(periods)),
        whole("short", 7), whole("medium", 14), whole("long", 28),
        flat=lambda *periods: min(periods) + 1)
declare("imi", "Intraday momentum index", _OC, "other", window, period(14, 2), function=_imi)
declare("psy", "Psychological line: percent of bars that rose", CLOSE, "other", lag, period(12))
declare("cog cg", "Centre of gravity", CLOSE, "other", window, period(10, 2, MAX_SCANNED_PERIOD),
        function=lambda source, n: ta.CG(source, n))
declare("bop", "Balance of power", OHLC, "other", NONE, flat=lambda: 1)
declare("ibs", "Internal bar strength: the close's place in the bar", HLC, "other", NONE,
        flat=lambda: 1)
declare("si", "Wilder's swing index", OHLC, "other", lag(1), _LIMIT_MOVE)
declare("asi", "Wilder's accumulative swing index", OHLC, "other", UNBOUNDED, _LIMIT_MOVE)
declare("wad", "Williams accumulation/distribution", HLC, "other", UNBOUNDED)

for _at, (_name, _text) in enumerate((("plus_di", "+DI"), ("minus_di", "-DI"), ("dx", "DX")), 1):
    declare(_name, f"The {_text} of adx", HLC, "other", rsi_memory, period(14),
            function=lambda high, low, close, n, at=_at: adx(high, low, close, n, None)[at])
for _at, _name in enumerate(("plus", "minus")):
    declare(f"{_name}_dm", f"Wilder's sum of {_name} directional movement", HL, "other", rsi_memory,
            period(14), function=lambda high, low, n, at=_at:
                n * rma(directional_movement(high, low)[at], n))
declare("adxr", "Average directional index rating", HLC, "other",
        lambda n: rsi_memory(n) + wilder(n) + window(n), period(14, 2), function=_adxr)
declare("aroon", "Aroon", HL, "other", lag, period(14, 2, MAX_SCANNED_PERIOD), outputs="up down",
        function=lambda high, low, n: ta.AROON(high, low, n)[::-1])
declare("aroonosc", "Aroon oscillator", HL, "other", lag, period(14, 2, MAX_SCANNED_PERIOD))
declare("vortex", "Vortex indicator", HLC, "other", lag, period(14), outputs="plus minus",
        flat=_one_more)
declare("chop choppiness", "Choppiness index", HLC, "other", lag,
        period(14, 2, MAX_SCANNED_PERIOD), flat=_same)
declare("choptr", "Choppiness index, over true highs and lows", HLC, "other", lag,
        period(14, 2, MAX_SCANNED_PERIOD), flat=_one_more)
declare("vhf", "Vertical horizontal filter", CLOSE, "other", lag,
        period(28, 2, MAX_SCANNED_PERIOD), flat=_one_more)
declare("er efficiency_ratio", "Kaufman's efficiency ratio", CLOSE, "other", lag, period(10, 2),
        flat=_one_more)
declare("cti", "Correlation trend indicator", CLOSE, "ratio", window,
        period(20, 2, MAX_SCANNED_PERIOD), flat=_same)
# fmt: on
