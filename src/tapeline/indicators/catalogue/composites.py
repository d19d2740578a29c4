"""Panels that join several oscillators."""

from math import sqrt

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.catalogue.momentum import PERCENT, rsi, rsi_memory, stoch
from tapeline.indicators.catalogue.statistics import linreg
from tapeline.indicators.catalogue.volatility import STD, donchian
from tapeline.indicators.catalogue.volume import mfi
from tapeline.indicators.drawing import Dots, Drawing, Fill, Histogram, lines
from tapeline.indicators.engines import kernel, ta
from tapeline.indicators.indicator import HLC, HLCV, Indicator
from tapeline.indicators.logic import above, at_least, at_most, below, crossings, turns_true
from tapeline.indicators.memory import decay, lag, window
from tapeline.indicators.params import flag, number, whole
from tapeline.indicators.rolling import denoised, difference, ratio, shifted, sma, stdev, wma

_SCALE_BARS = 200
_ZONE = 0.6


@kernel
def _filtered(values: Floats, gain: float) -> Floats:
    result = np.full(len(values), np.nan)
    level = 0.0
    for row in range(len(values)):
        if np.isfinite(values[row]):
            level += gain * (values[row] - level)
            result[row] = level
    return result


def _hull(values: Floats, period: int) -> Floats:
    """Unlike `hma`, it rounds the root, as the original does."""
    return wma(2 * wma(values, period // 2) - wma(values, period), round(sqrt(period)))


@Indicator(
    "kalman_volume",
    "Kalman-filtered volume zone oscillator, with its signal line",
    aliases=("kalman", "kvf"),
    columns=("close", "volume"),
    params=(whole("vzo_length", 70, 2), number("k", 0.06, 0.001, 1), whole("sig_length", 10, 2)),
    outputs=("value", "signal", "histogram", "previous"),
    signals=("buy", "sell", "buy_oversold", "sell_overbought"),
    memory=lambda length, gain, signal: (
        lag(2 + length - 1 + round(sqrt(length)) - 1)
        + window(_SCALE_BARS)
        + decay(gain)
        + lag(signal)
    ),
    drawing=Drawing(
        lines=lines(value="KVF", signal="Signal"),
        fills=(Fill("value", "signal", "up", "down"),),
        histograms=(Histogram("histogram", "Volume"),),
        dots=(
            *(Dots(signal, "previous", "up") for signal in ("buy", "buy_oversold")),
            *(Dots(signal, "previous", "down") for signal in ("sell", "sell_overbought")),
        ),
        levels=(-_ZONE, 0, _ZONE),
    ),
)
def kalman_volume(
    close: Floats, volume: Floats, length: int, gain: float, signal_length: int
) -> tuple[Floats, ...]:
    signed = (2 * above(close, shifted(close, 2)) - 1) * volume
    zone = ratio(_hull(signed, length), _hull(volume, length))
    value = _filtered(ratio(zone, denoised(stdev(zone, _SCALE_BARS), 1e4)), gain)
    signal, previous = sma(value, signal_length), shifted(value)
    histogram = ratio(signed, 10 * stdev(volume, _SCALE_BARS))
    histogram[np.abs(histogram) > 0.8] = 0
    up, down = crossings(value, signal)
    between = below(np.abs(previous), _ZONE)
    return (
        *(value, signal, histogram, previous, up * between, down * between),
        *(up * below(previous, -_ZONE), down * above(previous, _ZONE)),
    )


def _combo_drawing(*params: float) -> Drawing:
    overbought, oversold, show_entries, show_trend = params[-4:]
    entries = (
        Dots("rsi_oversold", "rsi", "up"),
        Dots("rsi_overbought", "rsi", "down"),
        Dots("stoch_oversold", "stoch_k", "up"),
        Dots("stoch_overbought", "stoch_k", "down"),
    )
    strip = Dots("bullish", 2, "up", decorative=True), Dots("bearish", 2, "down", decorative=True)
    return Drawing(
        lines=lines(rsi="RSI", mfi="MFI", stoch_k="Stoch K", stoch_d="Stoch D"),
        dots=(*(entries if show_entries else ()), *(strip if show_trend else ())),
        levels=(oversold, 50, overbought),
        y_range=PERCENT,
    )


@Indicator(
    "rsi_mfi_stoch",
    "RSI, MFI and stochastic together; its RSI signals mark leaving a zone",
    aliases=("rsi_combo", "combo"),
    columns=HLCV,
    params=(
        whole("rsi_length", 14, 2),
        whole("mfi_length", 14),
        whole("stoch_k", 14),
        whole("stoch_d", 3),
        whole("stoch_smooth", 3),
        number("overbought", 70, 0, 100),
        number("oversold", 30, 0, 100),
        flag("show_entry_dots", True),
        flag("show_trend_bars", True),
    ),
    outputs=("rsi", "mfi", "stoch_k", "stoch_d"),
    signals=(
        *("rsi_oversold", "rsi_overbought", "stoch_oversold", "stoch_overbought"),
        *("bullish", "bearish"),
    ),
    memory=lambda rsi_length, mfi_length, k, d, smooth, *_: (
        rsi_memory(rsi_length) + lag(1) | lag(mfi_length) | lag(k + smooth + d - 2)
    ),
    drawing=_combo_drawing,
)
def rsi_mfi_stoch(
    high: Floats,
    low: Floats,
    close: Floats,
    volume: Floats,
    rsi_length: int,
    mfi_length: int,
    k_length: int,
    d_length: int,
    smooth: int,
    overbought: float,
    oversold: float,
    *_drawn: bool,
) -> tuple[Floats, ...]:
    strength = rsi(close, rsi_length)
    flow = mfi((high + low + close) / 3, volume, mfi_length)
    k, d = stoch(high, low, close, k_length, smooth, d_length)
    up, down = crossings(k, d)
    return (
        *(strength, flow, k, d),
        *(turns_true(at_least(strength, oversold)), turns_true(at_most(strength, overbought))),
        *(up * below(k, 20), down * above(k, 80)),
        above(np.minimum.reduce([strength, flow, k]), 50),
        below(np.maximum.reduce([strength, flow, k]), 50),
    )


@Indicator(
    "sqzmom",
    "Squeeze momentum; squeeze counts the Keltner channels that hold the Bollinger Bands",
    aliases=("squeeze",),
    columns=HLC,
    params=(
        whole("bb_period", 20, 2),
        STD,
        whole("kc_period", 20, 2),
        number("wide", 2, 0, 100),
        number("normal", 1.5, 0, 100),
        number("narrow", 1, 0, 100),
    ),
    outputs=("momentum", "squeeze"),
    signals=("on", "released"),
    memory=lambda bb, _, kc, *__: lag(bb) | window(kc) * 2 | lag(kc + 1),
    drawing=Drawing(
        histograms=(Histogram("momentum", "Momentum"),),
        dots=(Dots("on", 0, "neutral", decorative=True), Dots("released", 0, "gold")),
        levels=(0,),
    ),
)
def sqzmom(
    high: Floats, low: Floats, close: Floats, bb: int, std: float, kc: int, *widths: float
) -> tuple[Floats, ...]:
    mean, reach = sma(close, bb), std * stdev(close, bb)
    centre, span = sma(close, kc), sma(ta.TRANGE(high, low, close), kc)
    upper, lower = mean + reach, mean - reach
    wide, on, narrow = (
        below(upper, centre + width * span) * above(lower, centre - width * span)
        for width in widths
    )
    outside = above(upper, centre + widths[0] * span) * below(lower, centre - widths[0] * span)
    middle = (donchian(high, low, kc)[0] + centre) / 2
    momentum = denoised(linreg(difference(close, middle), kc, 0)[0], close)
    return momentum, wide + on + narrow - outside, on, turns_true(1 - on)
