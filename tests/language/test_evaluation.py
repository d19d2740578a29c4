import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from tapeline.core.calendar import calendar_named
from tapeline.core.errors import TapelineError
from tapeline.core.interval import DAY, Interval
from tapeline.core.series import Series
from tapeline.language import (
    Catalogue,
    FieldRef,
    FieldShape,
    Inputs,
    Other,
    compile_script,
    evaluate,
)
from tests.support.bars import ms, random_bars
from tests.support.scripts import HOUR, fired, inputs_for, outputs_of, values_of

BARS = random_bars(400)
TABLE = pd.DataFrame(dict(BARS.columns), index=pd.to_datetime(BARS.time, unit="ms"))


def closing_at(*closes):
    bars = random_bars(len(closes))
    return Series(bars.time, bars.available, {"close": np.array(closes, float)})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("(close - open) / open * 100", lambda t: (t.close - t.open) / t.open * 100),
        ("close[3]", lambda t: t.close.shift(3)),
        ("-close ** 2 % 7", lambda t: -(t.close**2) % 7),
        ("volume // 10", lambda t: t.volume // 10),
        ("sell_volume", lambda t: t.volume - t.buy_volume),
        ("max(open, close, hl2)", lambda t: np.max([t.open, t.close, (t.high + t.low) / 2], 0)),
        (
            "log(close) + sqrt(abs(open - close))",
            lambda t: np.log(t.close) + abs(t.open - t.close) ** 0.5,
        ),
        ("clip(close, 99, 101)", lambda t: t.close.clip(99, 101)),
        ("high if close > open else low", lambda t: t.high.where(t.close > t.open, t.low)),
        ("sma(high - low, 5)[1]", lambda t: (t.high - t.low).rolling(5).mean().shift()),
        ("highest(10)", lambda t: t.high.rolling(10).max()),
        ("sum(close > open, 4)", lambda t: (t.close > t.open).rolling(4).sum()),
        ("99 < close <= 101", lambda t: (t.close > 99) & (t.close <= 101)),
        ("weekday in (5, 6)", lambda t: t.index.day_of_week >= 5),
        (
            "year * 1e6 + month * 1e4 + day * 100 + hour",
            lambda t: t.index.strftime("%Y%m%d%H").astype(int),
        ),
        (
            "def body(a, b=close):\n  size = abs(a - b)\n  return size * 2\nbody(open)",
            lambda t: abs(t.open - t.close) * 2,
        ),
        (
            "upper, lower = bbands(close, 9, 1)\nupper - lower",
            lambda t: 2 * t.close.rolling(9).std(ddof=0),
        ),
        (
            "sma = sma(close, 3)\nsma - sma(close, 2)",
            lambda t: t.close.rolling(3).mean() - t.close.rolling(2).mean(),
        ),
        ("7", lambda t: np.full(len(t), 7)),
    ],
)
def test_expressions_match_pandas(source, expected):
    assert_allclose(values_of(source, BARS), np.array(expected(TABLE), float), atol=1e-7)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("close > 1", [0, nan, 1]),
        ("not close > 1", [1, nan, 0]),
        ("close != 1", [0, nan, 1]),
        ("close > 1 and hour > 5", [0, 0, 0]),
        ("close > 1 or hour < 5", [1, 1, 1]),
        ("close > 1 and hour < 5", [0, nan, 1]),
        ("5 if close > 1 else 6", [6, nan, 5]),
        ("1 / (close - 1)", [nan, nan, 1]),
        ("log(1 - close)", [nan, nan, nan]),
        ("close ** 0", [1, nan, 1]),
        ("10 ** (close * 200)", [1e200, nan, nan]),
        ("max(close, 1.5)", [1.5, nan, 2]),
        ("nz(close, -1)", [1, -1, 2]),
        ("isnan(close)", [0, 1, 0]),
        ("cum(close * 8e307) > 0", [1, nan, nan]),
        ("nz(cum(close * 8e307))", [8e307, 0, 0]),
    ],
)
def test_unknown_values(source, expected):
    assert_array_equal(values_of(source, closing_at(1, nan, 2)), expected)


def test_rounding_does_not_decide_a_tie():
    bars = closing_at(0.1 + 0.2, 0.3 + 1e-8)
    for source, expected in {"close > 0.3": [0, 1], "close == 0.3": [1, 0]}.items():
        assert_array_equal(values_of(source, bars), expected)
    assert_array_equal(values_of("close - 0.3 > 0", bars), [0, 1])


def test_an_event_is_where_a_condition_turns_true():
    script = compile_script('event("once", close > 100)\nevent("all", close > 100, every_bar=True)')
    results = outputs_of(script, Inputs(closing_at(101, 99, 101, 102, 99, 103), HOUR))
    assert fired(results["once"]) == [2, 5]
    assert fired(results["all"]) == [0, 2, 3, 5]


def test_a_longer_bar_shows_once_it_has_closed():
    bars = random_bars(12, "15m", start="2025-01-06T09:00")
    seen = values_of('at("1h", close)', bars, Interval.parse("15m"))
    assert_array_equal(seen, np.repeat([nan, *bars["close"][3::4]], 4)[1:13])


def test_a_variable_moves_to_the_other_timeframe_with_at():
    seen = values_of('mean = sma(close, 3)\nat("1d", mean)', BARS)
    daily = TABLE.close.resample("1D").last().rolling(3).mean()
    daily.index += pd.Timedelta(hours=23)
    assert_allclose(seen, daily.reindex(TABLE.index, method="ffill"))


def test_another_symbol_holds_its_last_bar_through_a_gap():
    other = closing_at(10, 20, 30, 40).take(np.array([0, 1, 3]))
    seen = values_of('close / of("ETH", close)', closing_at(1, 2, 3, 4), symbols={"ETH": other})
    assert_allclose(seen, [0.1, 0.1, 0.15, 0.1])


def test_at_around_of_is_one_series():
    script = compile_script('at("1d", of("ETH", close)) > of("ETH", at("1d", open))')
    assert list(script.needs.others) == [Other("ETH", DAY)]


def test_a_field_shows_on_bars_that_close_strictly_after_it_was_published():
    bars = closing_at(1, 2, 3, 4)
    published = np.array([bars.available[0], bars.available[2] - 1])
    readings = Series(published - 1000, published, {"rate_pct": np.array([0.01, 0.02])})
    seen = values_of(
        "funding_rate.rate_pct",
        bars,
        catalogue=Catalogue({"funding_rate": FieldShape(("rate_pct", "apr_pct"))}),
        fields={FieldRef("funding_rate"): readings},
    )
    assert_array_equal(seen, [nan, 0.01, 0.02, 0.02])


def test_a_session_grows_and_is_then_held():
    inside = TABLE.between_time("02:00", "05:00", inclusive="left")
    so_far = inside.high.groupby(inside.index.date).cummax().reindex(TABLE.index).ffill()
    assert_array_equal(values_of('session("02:00-05:00").high', BARS), so_far)
    lows = TABLE.low.resample("1D").min().shift().reindex(TABLE.index, method="ffill")
    assert_array_equal(values_of("session().previous.low", BARS), lows)


def test_hours_are_local_across_a_change_of_the_clocks_and_midnight():
    bars = random_bars(96, start="2025-03-07")
    local = pd.to_datetime(bars.time, unit="ms", utc=True).tz_convert("America/New_York")
    seen = values_of('in_session("22:00-04:00", tz="America/New_York")', bars)
    assert_array_equal(seen, (local.hour >= 22) | (local.hour < 4))
    new_york = calendar_named("24/7 America/New_York")
    assert_array_equal(values_of("hour", bars, HOUR, new_york), local.hour)


def test_daily_bars_have_a_date_but_no_hours():
    bars = random_bars(2, "1d", start="2025-01-06")
    new_york = calendar_named("24/7 America/New_York")
    assert bars.time[0] == ms("2025-01-06")
    assert_array_equal(values_of("weekday", bars, DAY, new_york), [0, 1])
    with pytest.raises(TapelineError, match="intraday"):
        values_of('in_session("09:30-10:00")', bars, DAY)
    with pytest.raises(TapelineError, match="at most 30m"):
        values_of('session("09:30-10:00").high', BARS)


def test_unbounded_functions_count_from_the_origin_on_warm_inputs():
    seen = values_of("cum(close[1])", closing_at(1, 2, 3, 4), origin=2)
    assert_array_equal(seen, [nan, nan, 2, 5])


def test_scripts_and_settings_share_what_they_have_in_common():
    source = "n = input(5)\nema(close, n) > sma(close, 50)"
    inputs = Inputs(BARS, HOUR)
    evaluate([compile_script(source).events["signal"].state], inputs)
    before = len(inputs.memo)
    evaluate([compile_script(source, settings={"n": 6}).events["signal"].state], inputs)
    assert len(inputs.memo) == before + 3  # the EMA, its output and the comparison
    evaluate([compile_script("sma(length=50) < ema(6)").events["signal"].state], inputs)
    assert len(inputs.memo) == before + 3


def test_warm_up_adds_up_through_nesting():
    needs = compile_script(
        'plot(sma(highest(high, 10), 5)[2] + at("1d", sma(close, 200))[1])'
    ).needs
    assert needs.bars.window.settled == 9 + 4 + 2
    assert needs.bars.origin is None
    reach, daily = needs.others[Other(None, DAY)]
    assert (reach.window.settled, daily.bars.window.settled) == (1, 199)
    needs = compile_script("plot(sma(cum(sma(close, 30)), 8))").needs
    assert needs.bars.origin.settled == 29
    assert (needs | daily).bars.window.settled == 199


@pytest.mark.parametrize("count", [0, 1, 2])
def test_very_few_bars(count):
    script = compile_script(
        'plot(1)\nplot(session().high + at("4h", obv())[3])\n'
        "close > sma(3, 2) if False else close > 0"
    )
    results = outputs_of(script, inputs_for(script.needs, BARS.take(slice(count))))
    assert [len(values) for values in results.values()] == [count] * 3
