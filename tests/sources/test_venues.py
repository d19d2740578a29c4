"""What is particular to a crypto venue, and the ccxt client that they share."""

import pytest

from tapeline.core.errors import UpstreamError
from tapeline.core.interval import HOUR
from tapeline.core.times import DAY_MS, HOUR_MS
from tests.support.bars import ms, random_bars
from tests.support.exchange.replies import Reply

TODAY = ms("2026-05-01")


async def only_instrument(source):
    [instrument] = await source.instruments()
    return instrument


@pytest.mark.parametrize(
    ("name", "instrument_id", "native", "asset", "multiplier"),
    [
        ("binance-usdm", "BINANCE:1000PEPEUSDT.P", "1000PEPEUSDT", "PEPE", 1000),
        ("binance-usdm", "BINANCE:1000000MOGUSDT.P", "1000000MOGUSDT", "MOG", 1e6),
        ("binance-spot", "BINANCE:1MBABYDOGEUSDT", "1MBABYDOGEUSDT", "BABYDOGE", 1e6),
        ("binance-spot", "BINANCE:1INCHUSDT", "1INCHUSDT", "1INCH", 1),
        ("bybit-linear", "BYBIT:SHIB1000USDT.P", "SHIB1000USDT", "SHIB", 1000),
        ("hyperliquid", "HYPERLIQUID:KPEPE", "kPEPE", "PEPE", 1000),
        ("hyperliquid", "HYPERLIQUID:KAS", "KAS", "KAS", 1),
        ("okx-swap", "OKX:ETHUSDT.P", "ETH-USDT-SWAP", "ETH", 1),
        ("kraken", "KRAKEN:ETHBTC", "XETHXXBT", "ETH", 1),
    ],
)
async def test_names_and_sizes(exchange, sources, name, instrument_id, native, asset, multiplier):
    exchange.add(instrument_id, "1h", random_bars(2, start="2026-05-01"), facts={"coin": native})
    found = await only_instrument(sources[name])
    assert (found.id, found.native) == (instrument_id, native)
    assert (found.asset, found.multiplier) == (asset, multiplier)
    assert len(await sources[name].bars(found, HOUR, TODAY, TODAY + DAY_MS)) == 2


@pytest.mark.parametrize(
    ("name", "instrument_id", "held"),
    [("hyperliquid", "HYPERLIQUID:BTC", 5000), ("kraken", "KRAKEN:BTCUSD", 720)],
)
async def test_a_shallow_history_declares_its_reach(
    exchange, sources, clock, name, instrument_id, held
):
    exchange.add(instrument_id, "1h", random_bars(9000, start="2025-06-01"))
    source, now = sources[name], clock.now_ms()
    start = now - source.intervals[HOUR].reach_ms
    assert len(await source.bars(await only_instrument(source), HOUR, start, now)) == held


@pytest.mark.parametrize(
    ("name", "instrument_id", "reply", "code"),
    [
        ("bybit-spot", "BYBIT:BTCUSDT", Reply({"retCode": 10006}), "rate_limited"),
        ("bybit-spot", "BYBIT:BTCUSDT", "firewall", "rate_limited"),
        ("bybit-spot", "BYBIT:BTCUSDT", "geo_block", "upstream_restricted"),
        ("okx-spot", "OKX:BTCUSDT", Reply({"code": "50011", "data": []}), "rate_limited"),
        (
            "kraken",
            "KRAKEN:BTCUSD",
            Reply({"error": ["EGeneral:Too many requests"]}),
            "rate_limited",
        ),
        ("binance-spot", "BINANCE:BTCUSDT", "ban", "rate_limited"),
    ],
)
async def test_a_venues_own_refusal_stops_further_requests(
    exchange, sources, name, instrument_id, reply, code
):
    exchange.add(instrument_id)
    instrument = await only_instrument(sources[name])
    exchange.requests.clear()
    exchange.fail(reply, times=1)
    for _ in range(2):
        with pytest.raises(UpstreamError) as caught:
            await sources[name].bars(instrument, HOUR, TODAY, TODAY + DAY_MS)
        assert caught.value.code == code
    assert exchange.count() == 1


@pytest.mark.parametrize("stamp", [TODAY + 90 * DAY_MS, TODAY * 1000, TODAY - 90 * DAY_MS])
async def test_a_reply_about_another_time_is_not_an_empty_page(exchange, sources, stamp):
    exchange.add("BYBIT:BTCUSDT")
    instrument = await only_instrument(sources["bybit-spot"])
    exchange.fail(Reply({"retCode": 0, "result": {"list": [[stamp, 1, 1, 1, 1, 1, 1]]}}))
    with pytest.raises(UpstreamError, match="outside the range"):
        await sources["bybit-spot"].bars(instrument, HOUR, TODAY, TODAY + HOUR_MS)
