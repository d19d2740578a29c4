import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tapeline.core.interval import DAY, HOUR, MINUTE
from tapeline.core.resample import resample
from tapeline.core.series import PRICE_COLUMNS
from tapeline.core.times import DAY_MS
from tapeline.sources.pages import checked
from tapeline.sources.sim.markets import PROFILES, listing
from tapeline.sources.sim.source import simulated_bars
from tests.support.bars import ms

SIM = {instrument.ticker: instrument for instrument in listing()}
SAMPLE = st.sampled_from([SIM[name] for name in ("BTCUSDT", "BTCUSDT.P", "PEPEUSDT", "AAPL")])
START = ms("2025-11-24")  # a week with a holiday and a half day in New York
NOW = st.integers(START + DAY_MS, START + 6 * DAY_MS)


def assert_same(actual, expected):
    assert_array_equal(actual.time, expected.time)
    assert_array_equal(actual.available, expected.available)
    for name in expected.columns:
        assert_allclose(actual[name], expected[name], rtol=0 if name in PRICE_COLUMNS else 1e-13)


@given(SAMPLE, NOW)
def test_minutes_hours_and_days_agree_up_to_the_forming_bar(instrument, now):
    minutes = simulated_bars(instrument, MINUTE, START, now + DAY_MS, now)
    assert minutes.time[-1] <= now
    for interval in (HOUR, DAY):
        bars = simulated_bars(instrument, interval, START, now + DAY_MS, now)
        assert_same(bars, resample(minutes, MINUTE, interval, instrument.calendar))


@given(SAMPLE, st.sampled_from([MINUTE, HOUR, DAY]), NOW, NOW)
def test_any_window_gives_the_same_bars(instrument, interval, start, end):
    now = START + 7 * DAY_MS
    whole = simulated_bars(instrument, interval, START, now, now)
    assert_same(simulated_bars(instrument, interval, start, end, now), whole.between(start, end))


def test_a_forming_bar_holds_nothing_from_after_now():
    def day_at(seconds):
        return simulated_bars(SIM["BTCUSDT"], DAY, START, START + 1, START + seconds * 1000)

    days = [day_at(seconds) for seconds in (0, 20, 40, 4000, 86_399, 86_400)]
    assert days[0]["high"] == days[0]["low"] == days[-1]["open"]
    assert days[0]["volume"] == 0
    assert np.all(np.diff([day["volume"][0] for day in days]) > 0)
    assert np.all(np.diff([day["high"][0] for day in days]) >= 0)


def test_stocks_keep_new_york_hours():
    bars = simulated_bars(SIM["AAPL"], MINUTE, START, START + 7 * DAY_MS, ms("2026-01-01"))
    assert len(bars) == 3 * 390 + 210
    assert (bars.time[0], bars.available[-1]) == (ms("2025-11-24T14:30"), ms("2025-11-28T18:00"))


@pytest.mark.parametrize("instrument", SIM.values(), ids=SIM)
def test_prices_are_plausible_and_on_the_tick(instrument):
    now, profile = ms("2030-01-01"), PROFILES[instrument.asset]
    days = simulated_bars(instrument, DAY, 0, now, now)
    assert 0.7 < np.diff(np.log(days["close"])).std() / profile.daily_swing < 1.4
    assert profile.price / 15 < days["low"].min() < days["high"].max() < profile.price * 15
    minutes = simulated_bars(instrument, MINUTE, START, START + DAY_MS, now)
    for bars, interval in ((days, DAY), (minutes, MINUTE)):
        checked("sim", bars, interval, instrument.calendar)
        assert np.all(bars["high"] >= np.maximum(bars["open"], bars["close"]))
        assert np.all(bars["low"] <= np.minimum(bars["open"], bars["close"]))
        assert not np.any(bars["buy_volume"] > bars["volume"])
        assert_array_equal(bars["close"], np.round(bars["close"], profile.price_decimals))
