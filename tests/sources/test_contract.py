"""What every source that has an upstream must do, checked against the stand-in exchange."""

import asyncio
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tapeline.core.errors import UpstreamError
from tapeline.core.interval import HOUR, MINUTE
from tapeline.core.resample import resample
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, iso
from tapeline.net.network import Network
from tapeline.sources.catalogue import build_sources
from tests.support.bars import ms, random_bars
from tests.support.exchange.replies import Reply

FLOW = {"volume", "quote_volume", "trades", "buy_volume"}
CASES = {
    "binance-spot": ("BINANCE:BTCUSDT", FLOW),
    "binance-usdm": ("BINANCE:BTCUSDT.P", FLOW),
    "coinbase": ("COINBASE:BTCUSD", {"volume"}),
    "hyperliquid": ("HYPERLIQUID:BTC", {"volume", "trades"}),
    "bybit-spot": ("BYBIT:BTCUSDT", {"volume", "quote_volume"}),
    "bybit-linear": ("BYBIT:BTCUSDT.P", {"volume", "quote_volume"}),
    "okx-spot": ("OKX:BTCUSDT", {"volume", "quote_volume"}),
    "okx-swap": ("OKX:BTCUSDT.P", {"volume", "quote_volume"}),
    "kraken": ("KRAKEN:BTCUSD", {"volume", "trades"}),
    "yahoo": ("YAHOO:BTC-USD", {"volume"}),
}
VENUES = [name for name in CASES if name != "yahoo"]
TODAY, THIS_HOUR = ms("2026-05-01"), ms("2026-05-01T10:00")


def history(count, interval, until="2026-05-02"):
    step = {"1h": HOUR_MS, "1m": MINUTE_MS}[interval]
    bars = random_bars(count, interval, start=iso(ms(until) - count * step))
    return Series(bars.time, bars.available, {**bars.columns, "volume": np.ceil(bars["volume"])})


HOURS = history(2000, "1h")


class Case(NamedTuple):
    source: object
    instrument: object

    def bars(self, start=TODAY, end=TODAY + DAY_MS, interval=HOUR):
        return self.source.bars(self.instrument, interval, start, end)


async def listed(source, ticker):
    if not source.has_listing:
        return await source.find(ticker)
    return {one.ticker: one for one in await source.instruments()}[ticker]


@pytest.fixture(params=CASES)
async def case(request, exchange, sources):
    market, source = exchange.add(CASES[request.param][0], "1h", HOURS), sources[request.param]
    instrument = await listed(source, market.ticker)
    exchange.requests.clear()
    return Case(source, instrument)


async def failure(call):
    with pytest.raises(UpstreamError) as caught:
        await call
    return caught.value


async def test_every_source_is_under_contract(sources):
    assert set(sources) == {*CASES, "sim"}


async def test_pages_join_to_the_whole_history_and_end_with_the_forming_bar(case, clock):
    instrument_id, flows = CASES[case.source.name]
    assert (case.instrument.id, case.instrument.asset) == (instrument_id, "BTC")
    assert case.instrument.order_flow == ("buy_volume" in flows)
    page, reach = case.source.intervals[HOUR]
    start = max(int(HOURS.time[0]), clock.now_ms() - (reach or 2**60))
    pages = [case.bars(at, at + page) for at in range(start, clock.now_ms(), page)]
    bars, expected = Series.joined(await asyncio.gather(*pages)), HOURS.between(start, THIS_HOUR)
    assert set(bars.columns) == {*PRICE_COLUMNS, *flows}
    assert_array_equal(bars.time, [*expected.time, THIS_HOUR])
    assert_array_equal(bars.available, bars.time + HOUR_MS)
    for name in bars.columns:
        assert_array_equal(bars[name][:-1], expected[name])


async def test_every_interval_is_served_on_our_grid(case, exchange):
    minutes = history(3 * 1440, "1m")
    exchange.markets[case.instrument.id].series.clear()
    exchange.add(case.instrument.id, "1m", minutes)
    for interval in [each for each in case.source.intervals if each.ms >= MINUTE_MS]:
        start = TODAY - 2 * interval.ms
        bars = await case.bars(start, TODAY, interval)
        whole = resample(minutes, MINUTE, interval, case.instrument.calendar)
        assert len(bars) == 2
        assert_array_equal(bars["close"], whole.between(start, TODAY)["close"])


async def test_a_range_holds_its_start_but_not_its_end(case):
    assert list((await case.bars(TODAY, TODAY + HOUR_MS)).time) == [TODAY]
    assert list((await case.bars(TODAY + 1, TODAY + HOUR_MS + 1)).time) == [TODAY + HOUR_MS]
    assert len(await case.bars(TODAY + 1, TODAY + 2)) == 0


async def test_holes_and_the_time_before_the_listing_are_empty(case, exchange):
    exchange.add(case.instrument.id, "1h", HOURS.take(HOURS.time != TODAY + HOUR_MS))
    assert list((await case.bars(TODAY, TODAY + 3 * HOUR_MS)).time) == [TODAY, TODAY + 2 * HOUR_MS]
    assert len(await case.bars(ms("2026-01-01"), ms("2026-01-05"))) == 0


async def test_a_spoilt_reply_is_an_error_that_names_the_source(case, exchange):
    for fault, code in [
        ("html", "upstream_invalid"),
        ("cut", "upstream_invalid"),
        ("shape", "upstream_invalid"),
        (Reply(b""), "upstream_invalid"),
        (Reply(None), "upstream_invalid"),
        (Reply({}), "upstream_invalid"),
        (Reply([["soon", "dear"]]), "upstream_invalid"),
        (Reply("Not found", 404), "upstream_invalid"),
        ("unavailable", "service_unavailable"),
        ("drop", "service_unavailable"),
    ]:
        exchange.fail(fault)
        error = await failure(case.bars())
        assert error.code == code, fault
        assert case.source.venue.lower() in error.message.lower()
        exchange.heal()
    assert len(await case.bars()) == 11


async def test_a_spoilt_listing_is_never_an_empty_one(case, exchange):
    for fault in ("html", "shape", Reply([]), Reply({})):
        exchange.fail(fault)
        assert (await failure(listed(case.source, "ETHUSDT"))).code == "upstream_invalid", fault
        exchange.heal()


async def test_a_rate_limit_pauses_the_source_for_as_long_as_it_asks(case, exchange, clock):
    exchange.fail("rate_limit", times=1, seconds=30)
    assert (await failure(case.bars())).retry_after_s == 30
    clock.advance(20)
    error = await failure(case.bars())
    assert (error.code, error.retry_after_s, exchange.count()) == ("rate_limited", 10, 1)
    clock.advance(10)
    assert len(await case.bars()) == 11


async def test_an_instrument_that_is_gone_is_an_error(case, exchange):
    exchange.markets.clear()
    assert (await failure(case.bars())).code in ("upstream_invalid", "service_unavailable")


async def test_bars_need_no_listing_and_offline_nothing_is_sent(case, exchange, clock):
    for offline in (True, False):
        network = Network(Settings(upstream_relay=exchange.url, offline=offline), clock)
        fresh = {one.name: one for one in build_sources(network, Settings(), clock)}
        again = Case(fresh[case.source.name], case.instrument)
        if offline:
            assert (await failure(again.bars())).code == "offline"
            assert (await failure(listed(again.source, "BTCUSD"))).code == "offline"
        else:
            assert len(await again.bars()) == 11
        assert exchange.count() == (not offline)
        await again.source.aclose()
        await network.aclose()


@pytest.mark.parametrize("case", VENUES, indirect=True)
async def test_false_bars_are_refused(case, exchange):
    bars = HOURS.between(TODAY, TODAY + 3 * HOUR_MS)
    for spoilt, complaint in [
        (Series(bars.time + MINUTE_MS, bars.available, bars.columns), "off the 1h grid"),
        (bars.take(np.array([0, 1, 1, 2])), "out of order"),
        (Series(bars.time, bars.available, {**bars.columns, "low": bars["high"] + 1}), "its low"),
        (Series(bars.time, bars.available, {**bars.columns, "low": np.zeros(3)}), "a price"),
        (Series(bars.time, bars.available, {**bars.columns, "volume": -np.ones(3)}), "volume"),
    ]:
        exchange.add(case.instrument.id, "1h", spoilt)
        assert complaint in (await failure(case.bars())).message


@pytest.mark.parametrize("case", VENUES, indirect=True)
async def test_a_delisted_instrument_stays_listed(case, exchange):
    others = [case.instrument.id.replace("BTC", coin) for coin in ("SOL", "XRP", "LUNC")]
    for other in others:
        exchange.add(other, active="LUNC" not in other)
    active = {one.id: one.active for one in await case.source.instruments()}
    assert active == {case.instrument.id: True, others[0]: True, others[1]: True, others[2]: False}
    assert (case.instrument.tick, case.instrument.lot) == (0.01, 0.001)
