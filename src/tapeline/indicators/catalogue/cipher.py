"""WaveTrend, and Cipher B, which is built on it."""

from typing import NamedTuple

import numpy as np

from tapeline.core.series import Floats
from tapeline.indicators.catalogue.momentum import rsi, rsi_memory, stoch_rsi
from tapeline.indicators.drawing import Divergence, Dots, Drawing, Fill, Line
from tapeline.indicators.indicator import HLC3, OHLC, Indicator
from tapeline.indicators.logic import above, at_least, at_most, below, crossings
from tapeline.indicators.memory import Memory, exponential, lag, window
from tapeline.indicators.params import choice, flag, number, whole
from tapeline.indicators.rolling import denoised, difference, ema, shifted, sma, taken

_ZONE = 53
_PIVOT_AGO = 2
_PIVOTS_APART = 1000
"""The most bars between the pivots of a divergence. It keeps the memory bounded."""
_WAVES = (Line("wt1", "WT1", "light_blue"), Line("wt2", "WT2", "blue"))


def _wave_memory(channel: int, average: int) -> Memory:
    return exponential(channel) + exponential(channel) + exponential(average) + window(3) + lag(1)


def _waves(source: Floats, channel: int, average: int) -> tuple[Floats, Floats]:
    distance = difference(source, ema(source, channel))
    spread = 0.015 * ema(np.abs(distance), channel)
    fast = denoised(ema(np.where(spread == 0, 0, distance / spread), average), 100)
    return fast, sma(fast, 3)


@Indicator(
    "wavetrend",
    "WaveTrend oscillator; a cross beyond ±53 is _os or _ob, any other is plain",
    inputs=HLC3,
    params=(whole("ch_len", 9, 2), whole("avg_len", 12)),
    outputs=("wt1", "wt2"),
    signals=("cross_up_os", "cross_down_ob", "cross_up", "cross_down"),
    memory=_wave_memory,
    drawing=Drawing(
        lines=_WAVES,
        fills=(Fill("wt1", "wt2", "up", "down"),),
        dots=(
            *(Dots(signal, "wt2", "up") for signal in ("cross_up_os", "cross_up")),
            *(Dots(signal, "wt2", "down") for signal in ("cross_down_ob", "cross_down")),
        ),
        levels=(-_ZONE, 0, _ZONE),
    ),
)
def wavetrend(source: Floats, channel: int, average: int) -> tuple[Floats, ...]:
    fast, slow = _waves(source, channel, average)
    up, down = crossings(fast, slow)
    up_in_zone, down_in_zone = up * at_most(slow, -_ZONE), down * at_least(slow, _ZONE)
    return fast, slow, up_in_zone, down_in_zone, up - up_in_zone, down - down_in_zone


class _Divergences(NamedTuple):
    found: Floats
    start_ago: Floats
    """Bars back to the earlier pivot, where one is found."""

    def at_start(self, values: Floats) -> Floats:
        rows = np.arange(len(values)) - self.start_ago
        return taken(values, np.nan_to_num(rows, nan=-1).astype(np.intp))

    def __or__(self, other: "_Divergences") -> "_Divergences":
        start_ago = np.where(self.found == 1, self.start_ago, other.start_ago)
        return _Divergences(np.maximum(self.found, other.found), start_ago)


def _bullish(series: Floats, low: Floats, limit: float) -> _Divergences:
    """A lower low of price at a higher low of the series, each at or under the limit.

    It is dated when the second low is confirmed, two bars after it.
    """
    trough, price = shifted(series, _PIVOT_AGO), shifted(low, _PIVOT_AGO)
    around = np.minimum.reduce([shifted(series, bars) for bars in (0, 1, 3, 4)])
    found = below(trough, around) * at_most(trough, limit)
    rows = np.flatnonzero(found == 1)
    first, second = rows[:-1], rows[1:]
    found[rows] = 0
    found[second] = below(price[second], price[first]) * above(trough[second], trough[first])
    found[second] *= second - first <= _PIVOTS_APART
    start_ago = np.full(len(series), np.nan)
    start_ago[second] = np.where(found[second] == 1, second - first + _PIVOT_AGO, np.nan)
    return _Divergences(found, start_ago)


def _bearish(series: Floats, high: Floats, limit: float) -> _Divergences:
    return _bullish(-series, -high, -limit)


def _gold_buy(divergence: _Divergences, wave: Floats, strength: Floats) -> Floats:
    depth = divergence.at_start(wave)
    recovered = at_most(depth, -75) * above(wave, -75) * at_least(wave - depth, 5)
    was_oversold = below(divergence.at_start(strength), 30)
    return divergence.found * np.nan_to_num(recovered * was_oversold)


def _money_flow(source: Floats) -> Floats:
    distance = difference(source, sma(source, 5))
    spread = 0.015 * sma(np.abs(distance), 5)
    return sma(np.where(spread == 0, 0, distance / spread), 60)


def _cipher_drawing(*params: object) -> Drawing:
    show_divergences = params[-1]
    divergences = (
        Divergence("wt_bull_div", "wt2", "bull_div_start", _PIVOT_AGO, "up"),
        Divergence("wt_bear_div", "wt2", "bear_div_start", _PIVOT_AGO, "down"),
    )
    return Drawing(
        lines=(
            *_WAVES,
            Line("rsi", "RSI", "purple", "thin"),
            Line("stoch_k", "Stoch K", "pink", "thin"),
            Line("stoch_d", "Stoch D", "neutral", "thin"),
        ),
        fills=(
            Fill("wt1", 0, "light_blue", opacity=0.35),
            Fill("wt2", 0, "blue", opacity=0.4),
            Fill("vwap", 0, "gold", opacity=0.45),
            Fill("money_flow", 0, "up", "down", opacity=0.5, label="Money Flow"),
        ),
        dots=(
            Dots("buy", "wt2", "up", size="large"),
            Dots("sell", "wt2", "down", size="large"),
            Dots("gold_buy", "wt2", "gold", size="large"),
            *(Dots(signal, "wt2", "up") for signal in ("buy_small", "wt_bull_div")),
            *(Dots(signal, "wt2", "down") for signal in ("sell_small", "wt_bear_div")),
            Dots("any_bull_div", -95, "up"),
            Dots("any_bear_div", 95, "down"),
            Dots("rsi_oversold", "rsi", "up", size="small"),
            Dots("rsi_overbought", "rsi", "down", size="small"),
        ),
        divergences=divergences if show_divergences else (),
        levels=(-60, -_ZONE, 0, _ZONE, 60),
        y_range=(-110, 110),
    )


@Indicator(
    "cipher_b",
    "Cipher B: WaveTrend with money flow, RSI, stochastic RSI, buy and sell dots and divergences",
    columns=(*OHLC, "hlc3"),
    params=(
        choice("dot_mode", "strict", "classic"),
        whole("wt_channel_length", 9, 2),
        whole("wt_average_length", 12),
        number("wt_oversold", -_ZONE, -200, 200),
        number("wt_overbought", _ZONE, -200, 200),
        flag("show_divergences", True),
    ),
    outputs=(
        *("wt1", "wt2", "vwap", "money_flow", "candle_flow", "rsi", "stoch_k", "stoch_d"),
        *("bull_div_start", "bear_div_start"),
    ),
    signals=(
        *("buy", "sell", "buy_small", "sell_small", "cross_up", "cross_down"),
        *("market_cipher_buy", "gold_buy", "rsi_oversold", "rsi_overbought"),
        *("wt_bull_div", "wt_bear_div", "any_bull_div", "any_bear_div"),
        *("rsi_bull_div", "rsi_bear_div", "stoch_bull_div", "stoch_bear_div"),
    ),
    synonyms={"green_dot": "buy", "red_dot": "sell"},
    memory=lambda _, channel, average, *__: (
        (_wave_memory(channel, average) | rsi_memory(14) + lag(15)) + Memory(4, _PIVOTS_APART + 4)
        | lag(67)
    ),
    drawing=_cipher_drawing,
)
def cipher_b(
    opens: Floats,
    high: Floats,
    low: Floats,
    close: Floats,
    typical: Floats,
    dot_mode: str,
    channel: int,
    average: int,
    oversold: float,
    overbought: float,
    _show_divergences: bool,
) -> tuple[Floats, ...]:
    fast, slow = _waves(typical, channel, average)
    strength = rsi(close, 14)
    k, d = stoch_rsi(np.log(np.where(close > 0, close, np.nan)), 14, 14, 3, 3)
    candle_flow = sma(np.where(high == low, 0, 150 * (close - opens) / (high - low)), 60) - 2.5

    up, down = crossings(fast, slow)
    buy, sell = up * at_most(slow, oversold), down * at_least(slow, overbought)
    dots = [buy, sell, up - buy, down - sell]
    if dot_mode == "strict":
        dots[0] = buy * below(strength, 30) * below(k, 20)
        dots[1] = sell * above(strength, 70) * above(k, 80)
        dots[2] *= below(strength, 40)
        dots[3] *= above(strength, 60)

    deep_bull = _bullish(slow, low, -65)
    bull = deep_bull | _bullish(slow, low, -40)
    bear = _bearish(slow, high, 45) | _bearish(slow, high, 15)
    return (
        *(fast, slow, fast - slow, _money_flow(typical), candle_flow, strength, k, d),
        *(bull.start_ago, bear.start_ago),
        *(*dots, up, down, up * at_most(fast, -60), _gold_buy(deep_bull, slow, strength)),
        *(at_most(strength, 30), at_least(strength, 60)),
        *(bull.found, bear.found, bull.found, bear.found),
        *(_bullish(strength, low, 30).found, _bearish(strength, high, 60).found),
        *(_bullish(k, low, 100).found, _bearish(k, high, 0).found),
    )
