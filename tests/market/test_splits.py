import numpy as np
import pytest

from tapeline.core.calendar import calendar_named
from tapeline.core.caller import OWNER
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.times import DAY_MS
from tapeline.market.bars import BarReader
from tapeline.market.symbols import Symbols
from tests.support.bars import ms, session_bars
from tests.support.shared import real_bars

ACME, SPLIT_MS = "YAHOO:ACME", ms("2025-03-05")


def as_traded(interval):
    """From 400, with a 4-for-1 split."""
    bars = session_bars("XNYS", interval, "2025-01-02", "2025-06-01", price=100)
    ratios = np.where(bars.time < SPLIT_MS, 4, 1)
    columns = {name: bars[name] * ratios for name in PRICE_COLUMNS}
    volume = np.round(bars["volume"]) * 4 / ratios
    return Series(bars.time, bars.available, columns | {"volume": volume})


@pytest.fixture
def acme(exchange):
    exchange.add(ACME, "1d", as_traded("1d"))
    return exchange.add(
        ACME, "1m", as_traded("1m"), calendar="XNYS", facts={"splits": [(SPLIT_MS, 4)]}
    )


def read(server, interval, **window):
    async def work(parts):
        instrument = (await parts[Symbols].resolve(ACME, OWNER)).instrument
        return await parts[BarReader].read(instrument, Interval.parse(interval), **window)

    return server.run(work)


def assert_adjusted(bars, interval):
    traded = as_traded(interval)
    traded = traded.take(np.isin(traded.time, bars.time))
    ratios = np.where(traded.time < SPLIT_MS, 4, 1)
    assert len(bars) > 0
    np.testing.assert_allclose(bars["close"], traded["close"] / ratios, rtol=1e-6)
    np.testing.assert_array_equal(bars["volume"], traded["volume"] * ratios)


def test_stored_days_follow_a_split_and_the_answer_names_the_adjustment(
    server, acme, clock, database_url
):
    asked = {"symbol": "ACME", "timeframe": "1d", "klines": 30}
    before = server.call("get_market_data", **asked)["data"]["klines@1d"]
    clock.set(ms("2025-03-07T12:00"))
    answer = server.call("get_market_data", **asked)
    after = answer["data"]["klines@1d"]
    assert [row["close"] * 4 for row in after[4:]] == [row["close"] for row in before[:-4]]
    assert "'adjustment': 'splits'" in str(answer)
    assert_adjusted(read(server, "1d", count=40).series, "1d")


@pytest.mark.parametrize("later", ["2025-03-12T12:00", "2025-05-01T12:00"])
def test_minutes_that_cannot_be_fetched_again_are_rescaled_once(server, acme, clock, later):
    start_ms, end_ms = ms("2025-02-05"), ms("2025-03-01")
    count = len(read(server, "1m", start_ms=start_ms).series)
    clock.set(ms(later))
    for _ in range(2):
        read(server, "1m", count=5)
        kept = read(server, "1m", start_ms=start_ms, end_ms=end_ms).series
        assert len(kept) == count == 17 * 390
        assert_adjusted(kept, "1m")
        clock.advance(24 * 3600)
        server.restart()


def test_minutes_that_were_fetched_after_a_split_are_not_rescaled_for_it(server, acme, clock):
    window = {"start_ms": ms("2025-02-24"), "end_ms": ms("2025-02-26")}
    clock.set(ms("2025-03-10T12:00"))
    read(server, "1m", **window)
    clock.set(ms("2025-05-01T12:00"))
    read(server, "1m", count=5)
    assert_adjusted(read(server, "1m", **window).series, "1m")


def test_a_rewrite_that_comes_days_after_the_split_is_followed(server, acme, clock):
    acme.facts["lag_ms"] = 2 * DAY_MS
    for day in ("03", "06", "10"):
        clock.set(ms(f"2025-03-{day}T12:00"))
        bars = read(server, "1d", count=30).series
    assert_adjusted(bars, "1d")


def test_other_intervals_follow_without_a_fetch_of_their_own(server, acme, clock):
    window = {"start_ms": ms("2025-02-24"), "end_ms": ms("2025-02-26")}
    read(server, "1m", **window)
    read(server, "1d", count=5)
    clock.set(ms("2025-03-07T12:00"))
    read(server, "1d", count=5)
    assert_adjusted(read(server, "1m", **window).series, "1m")


def test_the_forming_bar_of_the_splits_day_joins_adjusted_ones(server, acme, clock):
    clock.set(ms("2025-03-05T14:25"))
    assert read(server, "1d", count=5, live=True).series["close"].min() > 200
    clock.set(ms("2025-03-05T14:31"))
    bars = read(server, "1d", count=5, live=True)
    assert bars.forming == 1
    assert_adjusted(bars.series.take(slice(4)), "1d")


def test_a_rewrite_that_cannot_be_finished_changes_nothing(server, exchange, acme, clock):
    before = read(server, "1d", count=30).series
    clock.set(ms("2025-03-07T12:00"))
    exchange.fail("delay", times=1, seconds=0)  # The comparison passes, and the refetch does not.
    exchange.fail("cut")
    stale = read(server, "1d", count=30)
    assert stale.failure and list(stale.series["close"]) == list(before["close"])
    exchange.heal()
    assert_adjusted(read(server, "1d", count=30).series, "1d")


def test_a_day_without_a_split_costs_one_request(server, exchange, acme, clock):
    read(server, "1d", count=30)
    clock.advance(24 * 3600)
    exchange.requests.clear()
    assert read(server, "1d", count=30).series.time[-1] == ms("2025-03-03")
    assert exchange.count() == 1


def test_apples_split_of_2020_is_a_small_move(server, exchange, clock):
    bars = real_bars("AAPL_1d_unadjusted", "1d", calendar_named("XNYS"))
    exchange.add(ACME, "1d", bars, calendar="XNYS", facts={"splits": [(ms("2020-08-31"), 4)]})
    clock.set(ms("2020-08-29"))
    assert read(server, "1d", count=2).series["close"][-1] == pytest.approx(499.23, abs=0.2)
    clock.set(ms("2020-09-01"))
    closes = read(server, "1d", count=2).series["close"]
    assert list(closes) == pytest.approx([124.81, 129.04], abs=0.05)
