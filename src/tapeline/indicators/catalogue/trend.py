"""The direction and strength of a trend."""

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.catalogue.volatility import atr, atr_memory, donchian
from tapeline.indicators.drawing import Dots, Drawing, Fill, Line, Size, lines
from tapeline.indicators.engines import kernel, ta
from tapeline.indicators.indicator import HLC, OHLC, Indicator
from tapeline.indicators.logic import TIE, at_least, order, turns_true
from tapeline.indicators.memory import UNBOUNDED, decay, lag, wilder, window
from tapeline.indicators.params import number, period, whole
from tapeline.indicators.rolling import STALL_PERIODS, is_stalled, ratio, rma, shifted, true_range

TREND_SIGNALS = ("up", "down", "flip_up", "flip_down")


def trend_signals(up: Floats) -> tuple[Floats, ...]:
    down = 1 - up
    return up, down, turns_true(up), turns_true(down)


def trend_drawing(line: Line, size: Size = "medium") -> Drawing:
    flips = (Dots(f"flip_{way}", line.output, way, size=size) for way in ("up", "down"))
    return Drawing(overlay=True, lines=(line._replace(by_trend=True),), dots=tuple(flips))


def directional_movement(high: Floats, low: Floats) -> tuple[Floats, Floats]:
    """How far a bar reaches above and below the one before; only the larger counts."""
    last_high, last_low = shifted(high), shifted(low)
    larger = order(high + low, last_high + last_low)
    return (
        np.maximum(high - last_high, 0) * (larger > 0),
        np.maximum(last_low - low, 0) * (larger < 0),
    )


@Indicator(
    "adx",
    "Average directional index, with +DI and -DI; smoothing defaults to the period",
    aliases=("dmi",),
    columns=HLC,
    params=(period(14), whole("smoothing", None)),
    outputs=("adx", "plus_di", "minus_di", "dx"),
    synonyms={"plus": "plus_di", "minus": "minus_di"},
    memory=lambda period, smoothing: lag(1) + wilder(period) + wilder(smoothing or period),
    drawing=Drawing(
        lines=(Line("adx", "ADX"), Line("plus_di", "+DI", "up"), Line("minus_di", "-DI", "down")),
        levels=(25,),
    ),
)
def adx(
    high: Floats, low: Floats, close: Floats, period: int, smoothing: int | None
) -> tuple[Floats, ...]:
    ranges = true_range(high, low, close)
    ranges[0] = np.nan
    # Only the first row of these is unknown, which TA-Lib steps over by itself.
    scale = ta.RMA(ranges, period) / 100
    plus, minus = (ratio(ta.RMA(move, period), scale) for move in directional_movement(high, low))
    dx = 100 * ratio(np.abs(plus - minus), plus + minus)
    stalled = is_stalled(high + low, STALL_PERIODS * period)
    if stalled is None:
        return rma(dx, smoothing or period), plus, minus, dx
    dx[period:][stalled[period:]] = 0
    results = rma(dx, smoothing or period), plus, minus, dx
    return tuple(np.where(stalled, np.nan, values) for values in results)


def _ichimoku_drawing(_tenkan: int, kijun: int, _senkou: int, shift: int | None) -> Drawing:
    shift = shift or kijun
    return Drawing(
        overlay=True,
        lines=(
            *lines(tenkan="Tenkan", kijun="Kijun"),
            Line("lead_a", "Senkou A", "up", "thin", shift=shift),
            Line("lead_b", "Senkou B", "down", "thin", shift=shift),
            Line("close", "Chikou", "neutral", "thin", shift=-shift),
        ),
        fills=(Fill("lead_a", "lead_b", "up", "down", shift, 0.18),),
    )


@Indicator(
    "ichimoku",
    "Ichimoku cloud: senkou is the cloud at this bar, lead the one drawn shift (or kijun) ahead",
    columns=("high", "low"),
    params=(whole("tenkan", 9), whole("kijun", 26), whole("senkou", 52), whole("shift", None)),
    outputs=("tenkan", "kijun", "senkou_a", "senkou_b", "lead_a", "lead_b"),
    synonyms={"tenkan_sen": "tenkan", "kijun_sen": "kijun", "span_a": "senkou_a"}
    | {"conversion": "tenkan", "base": "kijun", "span_b": "senkou_b"},
    memory=lambda tenkan, kijun, senkou, shift: (
        window(max(tenkan, kijun, senkou)) + lag(shift or kijun)
    ),
    drawing=_ichimoku_drawing,
    sees_gaps=True,
)
def ichimoku(
    high: Floats, low: Floats, tenkan: int, kijun: int, senkou: int, shift: int | None
) -> tuple[Floats, ...]:
    fast, base, lead_b = (donchian(high, low, bars)[0] for bars in (tenkan, kijun, senkou))
    lead_a, shift = (fast + base) / 2, shift or kijun
    return fast, base, shifted(lead_a, shift), shifted(lead_b, shift), lead_a, lead_b


@kernel
def _parabolic(
    high: Floats, low: Floats, close: Floats, start: float, step: float, maximum: float
) -> tuple[Floats, Floats]:
    stops, ups = np.full(len(high), np.nan), np.full(len(high), np.nan)
    if len(high) < 2:
        return stops, ups
    up = close[1] > close[0]
    stop, extreme = (low[0], high[1]) if up else (high[0], low[1])
    speed = start
    for bar in range(1, len(high)):
        stop += speed * (extreme - stop)
        if (stop - low[bar] if up else high[bar] - stop) > TIE * abs(stop):
            stop = max(high[bar], extreme) if up else min(low[bar], extreme)
            up = not up
            extreme, speed = high[bar] if up else low[bar], start
        elif high[bar] > extreme if up else low[bar] < extreme:
            extreme, speed = high[bar] if up else low[bar], min(speed + step, maximum)
        earlier = max(bar - 2, 0)
        if up:
            stop = min(stop, low[bar - 1], low[earlier])
        else:
            stop = max(stop, high[bar - 1], high[earlier])
        stops[bar], ups[bar] = stop, up
    return stops, ups


@Indicator(
    "sar",
    "Parabolic stop and reverse",
    aliases=("parabolic_sar", "psar"),
    columns=HLC,
    params=(
        number("start", 0.02, 0.0001, 1),
        number("step", 0.02, 0, 1, "increment"),
        number("maximum", 0.2, 0.0001, 1),
    ),
    signals=TREND_SIGNALS,
    memory=lag(2) + UNBOUNDED,
    drawing=trend_drawing(Line("value", "SAR", style="dots"), "small"),
)
def sar(
    high: Floats, low: Floats, close: Floats, start: float, step: float, maximum: float
) -> tuple[Floats, ...]:
    stops, up = _parabolic(high, low, close, min(start, maximum), step, maximum)
    return stops, *trend_signals(up)


@kernel
def _trailing_bands(close: Floats, uppers: Floats, lowers: Floats) -> tuple[Floats, Floats]:
    stops, ups = np.full(len(close), np.nan), np.full(len(close), np.nan)
    upper, lower, up = np.inf, -np.inf, False
    for bar in range(len(close)):
        if np.isnan(uppers[bar]):
            continue
        started, slack = upper < np.inf, TIE * abs(close[bar])
        if uppers[bar] < upper or close[bar - 1] > upper + slack:
            upper = uppers[bar]
        if lowers[bar] > lower or close[bar - 1] < lower - slack:
            lower = lowers[bar]
        if started:
            up = close[bar] >= lower - slack if up else close[bar] > upper + slack
        stops[bar], ups[bar] = lower if up else upper, up
    return stops, ups


@Indicator(
    "supertrend",
    "Supertrend; the ATR's period comes first, where Pine has the multiplier first",
    columns=HLC,
    params=(period(10), number("multiplier", 3, 0.01, 100, "mult", "factor")),
    signals=TREND_SIGNALS,
    memory=lambda period, _: atr_memory(period) + lag(1) + UNBOUNDED,
    drawing=trend_drawing(Line("value", "Supertrend")),
)
def supertrend(
    high: Floats, low: Floats, close: Floats, period: int, multiplier: float
) -> tuple[Floats, ...]:
    middle, reach = (high + low) / 2, multiplier * atr(high, low, close, period)
    stops, up = _trailing_bands(close, middle + reach, middle - reach)
    return stops, *trend_signals(up)


@Indicator(
    "heikin_ashi",
    "Heikin-Ashi candles",
    aliases=("ha",),
    columns=OHLC,
    outputs=("close", "open", "high", "low"),
    signals=TREND_SIGNALS,
    # A tie between open and close is judged to 1e-9, so the seed must weigh far less.
    memory=decay(0.5) + decay(0.5) + lag(1),
    drawing=Drawing(
        overlay=True,
        lines=(Line("close", "HA Close", style="dots", by_trend=True),),
        dots=(
            Dots("flip_up", "low", "up", size="small"),
            Dots("flip_down", "high", "down", size="small"),
        ),
        candles=True,
    ),
)
def heikin_ashi(*prices: Floats) -> tuple[Floats, ...]:
    opens, high, low, close = ta.HA(*prices)
    return close, opens, high, low, *trend_signals(at_least(close, opens))
