"""Rules as traders put them, each against the same rule in pandas, on real and seeded bars."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tapeline.core.calendar import calendar_named
from tests.support.bars import random_bars
from tests.support.scripts import HOUR, values_of
from tests.support.shared import real_bars

SETTLED = 1300


def sma(x, n):
    return x.rolling(n).mean()


def ema(x, n):
    return x.ewm(span=n, adjust=False).mean()


def wilder(x, n):
    return x.ewm(alpha=1 / n, adjust=False).mean()


def rsi(t):
    gain, loss = (wilder((sign * t.close.diff()).clip(lower=0), 14) for sign in (1, -1))
    return 100 * gain / (gain + loss)


def rises_over(a, b):
    gap = (a - b).round(7)
    return (gap > 0) & (gap.shift() <= 0)


def in_a_row(holds, n):
    return holds.astype(float).rolling(n).sum() == n


def macd_cross(t):
    line = ema(t.close, 12) - ema(t.close, 26)
    return rises_over(line, ema(line, 9)) & (line < 0) & (ema(line, 9) < 0)


def squeeze_ends(t):
    true_range = np.fmax(t.high, t.close.shift()) - np.fmin(t.low, t.close.shift())
    room = 1.5 * wilder(true_range, 10) - 2 * t.close.rolling(20).std(ddof=0)
    inside = (sma(t.close, 20) - ema(t.close, 20)).abs() < room
    return ~inside & in_a_row(inside.shift(), 6)


def pullback(t):
    daily = t.close.resample("1D").last()
    trend = (daily > sma(daily, 50)).shift(freq="23h").reindex(t.index, method="ffill")
    return (t.low <= ema(t.close, 21)) & (t.close > ema(t.close, 21)) & trend.eq(True)


def over_yesterday(t):
    high = t.high.resample("1D").max().shift().reindex(t.index, method="ffill")
    return rises_over(t.close, high) & t.index.hour.isin(range(13, 17)) & (t.index.day_of_week < 5)


def stochastic_cross(t):
    low, high = t.low.rolling(14).min(), t.high.rolling(14).max()
    k = sma(100 * (t.close - low) / (high - low), 3)
    return rises_over(k, sma(k, 3)) & (k < 20) & (rsi(t).rolling(6).min() < 30)


def cloud_cross(t):
    fast, slow, long = ((t.high.rolling(n).max() + t.low.rolling(n).min()) / 2 for n in (9, 26, 52))
    return (t.close > np.maximum((fast + slow) / 2, long).shift(26)) & rises_over(fast, slow)


def divergence(t):
    at_lows = rsi(t)[t.low < t.low.shift().rolling(20).min()]
    return (at_lows.diff() > 0).reindex(t.index, fill_value=False)


def takers_buy(t):
    paid = (t.high + t.low + t.close) / 3 * t.volume
    vwap = paid.groupby(t.index.date).cumsum() / t.volume.groupby(t.index.date).cumsum()
    return in_a_row(t.buy_volume > 0.6 * t.volume, 3) & (t.close > vwap)


def narrow_inside(t):
    span = (t.high - t.low).round(6)
    return (t.high.diff() < 0) & (t.low.diff() > 0) & (span == span.rolling(7).min())


RULES = {
    "crossover(rsi(close, 14), 30)": lambda t: rises_over(rsi(t), 30),
    "crossover(sma(close, 50), sma(close, 200))": lambda t: rises_over(
        sma(t.close, 50), sma(t.close, 200)
    ),
    "close > highest(high, 55)[1] and volume >= 2 * sma(volume, 20)[1]": lambda t: (
        (t.close > t.high.shift().rolling(55).max()) & (t.volume >= 2 * sma(t.volume.shift(), 20))
    ),
    "sum(close < open, 3)[1] == 3 and close > open and close > open[1]": lambda t: (
        in_a_row((t.close < t.open).shift(), 3) & (t.close > np.maximum(t.open, t.open.shift()))
    ),
    "high < high[1] and low > low[1] and high - low <= lowest(high - low, 7)": narrow_inside,
    "m = macd(close)\ncrossover(m.macd, m.signal) and m.macd < 0 and m.signal < 0": macd_cross,
    "b, k = bbands(close, 20, 2), keltner(close, 20, 1.5)\n"
    "inside = b.upper < k.upper and b.lower > k.lower\n"
    "not inside and sum(inside, 6)[1] == 6": squeeze_ends,
    'low <= ema(close, 21) < close and at("1d", close > sma(close, 50))': pullback,
    "close <= highest(close, 30) * 0.92": lambda t: t.close <= 0.92 * t.close.rolling(30).max(),
    'crossover(close, session().previous.high) and in_session("13:00-17:00") and weekday < 5': (
        over_yesterday
    ),
    "s = stoch(14, 3, 3)\n"
    "crossover(s.k, s.d) and s.k < 20 and bars_since(rsi(close, 14) < 30) <= 5": stochastic_cross,
    "i = ichimoku()\n"
    "close > max(i.senkou_a, i.senkou_b) and crossover(i.tenkan, i.kijun)": cloud_cross,
    "r, new_low = rsi(close, 14), low < lowest(low, 20)[1]\n"
    "new_low and r > value_when(new_low, r)[1]": divergence,
    "sum(buy_volume / volume > 0.6, 3) == 3 and close > vwap()": takers_buy,
}


def table_of(bars):
    return pd.DataFrame(dict(bars.columns), index=pd.to_datetime(bars.time, unit="ms", utc=True))


@pytest.fixture(scope="module", params=["seeded", "real"])
def bars(request):
    return real_bars("binance_BTCUSDT_1h", "1h") if request.param == "real" else random_bars(9000)


@pytest.mark.parametrize("source", RULES, ids=lambda source: source[-30:])
def test_a_rule_marks_the_bars_that_pandas_does(bars, source):
    expected = RULES[source](table_of(bars)).to_numpy()[SETTLED:]
    assert expected.any()
    assert_array_equal(values_of(source, bars)[SETTLED:] == 1, expected)


def hours_stamped_on_the_clock():
    """As some vendors cut a stock's day: the bar stamped 09:00 holds 09:30 to 10:00."""
    bars = random_bars(24 * 30, start="2025-02-24")
    is_traded = calendar_named("XNYS").in_session(bars.time + HOUR.ms - 1)
    return bars.take(is_traded)


@pytest.mark.parametrize("is_real", [False, True])
def test_the_first_close_over_the_opening_range_once_a_day(is_real):
    new_york = calendar_named("XNYS")
    bars = real_bars("SPY_1h", "1h", new_york) if is_real else hours_stamped_on_the_clock()
    table = table_of(bars).tz_convert("America/New_York")
    days = table.index.date
    opening_high = table.high.where(table.index.hour <= 10).groupby(days).transform("max")
    above = table.close > opening_high
    source = 'once_a_day(close > session("09:30-10:30").high)'
    seen = values_of(source, bars, HOUR, new_york) == 1
    assert_array_equal(seen, above & (above.groupby(days).cumsum() == 1))
    assert 0 < seen.sum() < above.sum()
    assert_array_equal(values_of("minute", bars, HOUR, new_york), 30 * (table.index.hour == 9))
