"""Formulas with no file of reference values, against plain loops that follow their definitions."""

from itertools import pairwise
from math import sqrt

import numpy as np
import pytest
import talib
from numpy.testing import assert_allclose, assert_array_equal

from tapeline.core.interval import DAY, HOUR
from tapeline.indicators import INDICATORS, Frame
from tapeline.indicators.chart_names import CHART_NAMES, choose
from tapeline.indicators.signals import signal_names, signal_script
from tapeline.language import Catalogue, Inputs, compile_script, evaluate
from tests.indicators.harness import bars_of, output, run
from tests.support.bars import random_bars
from tests.support.shared import real_bars

BARS = random_bars(6000, seed=3)
CHARTGEN_SIGNALS = {
    "cipher_b": """buy sell buy_small sell_small rsi_oversold rsi_overbought wt_bull_div wt_bear_div
        any_bull_div any_bear_div gold_buy rsi_bull_div rsi_bear_div stoch_bull_div stoch_bear_div
        green_dot""",
    "wavetrend": "cross_up_os cross_down_ob cross_up cross_down",
    "rsi_mfi_stoch": "rsi_oversold rsi_overbought stoch_oversold stoch_overbought",
    "kalman_volume": "buy sell buy_oversold sell_overbought",
    **dict.fromkeys(("supertrend", "sar", "heikin_ashi"), "flip_up flip_down"),
}


def rows(signal):
    return np.flatnonzero(signal == 1).tolist()


def where(test, start=300):
    found = [t for t in range(start, len(BARS)) if test(t)]
    assert found
    return found


def late(signal, start=300):
    return [row for row in rows(signal) if row >= start]


def crosses(a, b):
    return lambda t: a[t - 1] <= b[t - 1] and a[t] > b[t]


@pytest.mark.parametrize("name", CHARTGEN_SIGNALS)
def test_each_of_chartgens_signals_fires_on_real_bars(name):
    setup = choose(name).setup
    found = setup.compute(Frame(real_bars("binance_BTCUSDT_1h", "1h"), HOUR))
    for word in CHARTGEN_SIGNALS[name].split():
        signal = setup.indicator.synonyms.get(word, word)
        assert signal in setup.indicator.signals
        assert rows(found[signal]), signal


def firings(name, signal):
    script = compile_script(signal_script(choose(name), signal), Catalogue(), {})
    return evaluate([script.events["signal"].fires], Inputs(BARS, HOUR))[0]


@pytest.mark.parametrize(
    "name",
    [
        one.name
        for one in CHART_NAMES
        if signal_names(one.indicator) and not (one.needs_script or one.name.startswith("cdl_"))
    ],
)
def test_every_signal_is_a_script_that_fires(name):
    for signal in {*signal_names(choose(name).setup.indicator)} - {"gold_buy"}:
        assert rows(firings(name, signal)), signal


def test_the_signals_of_plain_indicators():
    line, trigger, _ = talib.MACD(BARS["close"])
    rsi = talib.RSI(BARS["close"], 7)
    assert late(firings("macd", "cross_up")) == where(crosses(line, trigger))
    assert late(firings("rsi(7)", "oversold")) == where(lambda t: rsi[t] < 30 <= rsi[t - 1])


@pytest.mark.parametrize("strict", [False, True])
def test_cipher_dots(strict):
    found = run("cipher_b", BARS, dot_mode="strict" if strict else "classic")
    wt1, wt2, k, rsi = found["wt1"], found["wt2"], found["stoch_k"], talib.RSI(BARS["close"])
    up, down, loose = crosses(wt1, wt2), crosses(wt2, wt1), not strict
    expected = {
        "buy": lambda t: up(t) and wt2[t] <= -53 and (loose or (rsi[t] < 30 and k[t] < 20)),
        "sell": lambda t: down(t) and wt2[t] >= 53 and (loose or (rsi[t] > 70 and k[t] > 80)),
        "buy_small": lambda t: up(t) and wt2[t] > -53 and (loose or rsi[t] < 40),
        "sell_small": lambda t: down(t) and wt2[t] < 53 and (loose or rsi[t] > 60),
        "rsi_overbought": lambda t: rsi[t] >= 60,
    }
    for name, test in expected.items():
        assert late(found[name]) == where(test), name


def divergences(series, low, limit):
    """For each bar that confirms one, its two pivots."""
    pivots = [
        p
        for p in range(2, len(series) - 2)
        if series[p] <= limit and all(series[p] < series[p + k] for k in (-2, -1, 1, 2))
    ]
    pairs = pairwise(pivots)
    return {p + 2: q for q, p in pairs if low[p] < low[q] and series[p] > series[q]}


def test_divergences_are_dated_when_their_pivot_is_confirmed():
    bars = random_bars(30_000, seed=5)
    found = run("cipher_b", bars)
    wt2, rsi = found["wt2"], found["rsi"]
    deep = divergences(wt2, bars["low"], -65)
    bullish = divergences(wt2, bars["low"], -40) | deep
    bearish = divergences(-wt2, -bars["high"], -15) | divergences(-wt2, -bars["high"], -45)
    assert {t: t - found["bull_div_start"][t] for t in rows(found["wt_bull_div"])} == bullish
    assert {t: t - found["bear_div_start"][t] for t in rows(found["wt_bear_div"])} == bearish
    gold = [t for t, q in deep.items() if wt2[q] <= -75 < wt2[t] >= wt2[q] + 5 and rsi[q] < 30]
    assert rows(found["gold_buy"]) == gold != []


def test_kalman_volume():
    def hull(x):
        return talib.WMA(2 * talib.WMA(x, 35) - talib.WMA(x, 70), round(sqrt(70)))

    close, volume = BARS["close"], BARS["volume"]
    signed = np.r_[np.nan, np.nan, np.where(close[2:] > close[:-2], 1, -1) * volume[2:]]
    zone, value = hull(signed) / hull(volume), np.zeros(len(BARS))
    for t in range(277, len(BARS)):
        value[t] = 0.06 * zone[t] / zone[t - 199 : t + 1].std() + 0.94 * value[t - 1]
    found, up = run("kalman_volume", BARS), crosses(value, talib.SMA(value, 10))
    assert_allclose(found["value"][277:], value[277:], atol=1e-8)
    assert late(found["buy"]) == where(lambda t: up(t) and abs(value[t - 1]) < 0.6)
    assert late(found["buy_oversold"]) == where(lambda t: up(t) and value[t - 1] < -0.6)


def test_the_combos_signals():
    found, rsi = run("combo", BARS), talib.RSI(BARS["close"])
    k, d = talib.STOCH(BARS["high"], BARS["low"], BARS["close"], 14, 3, 0, 3, 0)
    assert late(found["rsi_oversold"]) == where(lambda t: rsi[t - 1] < 30 <= rsi[t])
    assert late(found["rsi_overbought"]) == where(lambda t: rsi[t - 1] > 70 >= rsi[t])
    assert late(found["stoch_oversold"]) == where(lambda t: crosses(k, d)(t) and k[t] < 20)


def value_area(bars, bins, weights=None):
    edges = np.linspace(bars["low"].min(), bars["high"].max(), bins + 1)
    high, low = bars["high"][:, None], bars["low"][:, None]
    overlap = (np.minimum(high, edges[1:]) - np.maximum(low, edges[:-1])).clip(0) / (high - low)
    cells = (bars["volume"] if weights is None else weights) @ overlap
    top = bottom = poc = cells.argmax()
    while cells[bottom : top + 1].sum() < 0.7 * cells.sum():
        if bottom and (top == bins - 1 or cells[bottom - 1] >= cells[top + 1]):
            bottom -= 1
        else:
            top += 1
    return edges[poc : poc + 2].mean(), edges[top + 1], edges[bottom]


@pytest.mark.parametrize("row", [130, 777, 4000])
def test_profiles_as_of_a_bar(row):
    def levels(name, prefix=""):
        found = run(name, BARS.take(slice(row + 50)))
        return [found[prefix + level][row] for level in ("poc", "vah", "val")]

    window, today = BARS.take(slice(row - 99, row + 1)), row - row % 24
    assert_allclose(levels("vp"), value_area(window, 24))
    assert_allclose(levels("tpo"), value_area(window, 32, np.ones(100)))
    assert_allclose(levels("svp"), value_area(BARS.take(slice(today, row + 1)), 24))
    assert_allclose(levels("svp", "previous_"), value_area(BARS.take(slice(today - 24, today)), 24))


def test_a_naked_level_lives_from_its_sessions_close_to_its_first_touch():
    low = np.array([10, 20, 21, 10.0])
    bars = bars_of(np.arange(4) * DAY.ms, high=low + 0.5, low=low, close=low + 0.4, volume=[1] * 4)
    found = run("npoc", bars, interval=DAY, bins=5)
    assert_allclose(found["below"], [np.nan, 10.05, 20.05, np.nan])
    assert_allclose(found["above"], [np.nan, np.nan, np.nan, 20.05])
    assert rows(found["touched"]) == [3]


def test_volume_nodes_stand_out_from_their_neighbours():
    low = np.arange(7.0)
    bars = bars_of(high=low + 1, low=low, close=low + 0.5, volume=[5, 5, 9, 5, 1, 4, 4])
    setup = INDICATORS["hvn_lvn"].configure({"bins": 7, "neighborhood": 1})
    assert setup.figure(Frame(bars, HOUR)).levels == ((2.5, "HVN"), (4.5, "LVN"))


def test_weekly_sessions_start_on_monday():
    found = output("vwap(1w)", BARS.take(slice(400)))  # The bars begin on a Monday.
    typical = (BARS["high"] + BARS["low"] + BARS["close"])[:400] / 3
    assert rows(np.isclose(found, typical, rtol=1e-12)) == [0, 168, 336]


def test_volatility_is_for_a_year_of_the_bars_own_interval():
    deviation = np.diff(np.log(BARS["close"][-21:])).std()
    assert output("hv", BARS)[-1] == pytest.approx(100 * deviation * sqrt(365.25 * 24))


def test_cvd_adds_up_taker_volume_and_is_unknown_without_it():
    assert_array_equal(output("cvd", bars_of(volume=[10, 4], buy_volume=[7, 0])), [4, 0])
    assert np.isnan(output("cvd", bars_of(volume=[10, 4]))).all()


@pytest.mark.parametrize("function", talib.get_function_groups()["Pattern Recognition"])
def test_a_candle_pattern_is_talibs(function):
    # In whole cents, no rounding can part the two.
    prices = {name: np.round(100 * BARS[name]) for name in ("open", "high", "low", "close")}
    found = output(function.lower(), bars_of(**prices))
    assert_array_equal(np.nan_to_num(found), getattr(talib, function)(*prices.values()))


def test_a_doji_has_no_side_and_a_gravestone_is_bearish():
    doji, gravestone = run("cdl_doji", BARS), run("cdl_gravestone_doji", BARS)
    assert rows(doji["found"]) and not rows(doji["bullish"]) and not rows(doji["bearish"])
    assert rows(gravestone["bearish"]) == rows(gravestone["found"]) != []


def test_every_function_of_talib_is_here():
    groups = talib.get_function_groups()
    names = {f.lower() for group in groups if "Math" not in group for f in groups[group]}
    assert names - {*INDICATORS} == set()
