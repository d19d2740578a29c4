"""Each venue, and each way of failing, as a client meets them."""

import pytest

from tapeline.net.network import Network
from tests.support.bars import ms, random_bars
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange

SYMBOLS = [
    "BINANCE:BTCUSDT",
    "BINANCE:BTCUSDT.P",
    "COINBASE:BTCUSD",
    "HYPERLIQUID:BTC",
    "BYBIT:BTCUSDT",
    "BYBIT:BTCUSDT.P",
    "OKX:BTCUSDT",
    "OKX:BTCUSDT.P",
    "KRAKEN:BTCUSD",
    "YAHOO:BTC-USD",
]
FAULTS = {
    "timeout": "upstream_timeout",
    "rate_limit": "rate_limited",
    "restricted": "upstream_restricted",
    "unavailable": "service_unavailable",
    "html": "upstream_invalid",
    "cut": "upstream_invalid",
}
BARS = random_bars(400, start="2025-02-25")


def klines(server, symbol, timeframe="1h", count=3):
    return server.call("get_market_data", symbol=symbol, timeframe=timeframe, klines=count)


def closes(answer):
    return [row["close"] for row in answer["data"]["klines@1h"]][::-1]


def true_closes(clock, count=3):
    return list(BARS.known_at(clock.now_ms()).last(count)["close"])


@pytest.mark.parametrize("symbol", SYMBOLS)
def test_a_fault_is_a_coded_error_or_stale_data_and_stores_nothing(server, exchange, clock, symbol):
    exchange.add(symbol, "1h", BARS)
    network = server.parts[Network]
    for fault, code in FAULTS.items():
        fresh = klines(server, symbol, count=30)
        assert closes(fresh) == true_closes(clock, 30) and "stale" not in str(fresh)
        clock.advance(2 * 3600)
        exchange.fail(fault)
        network.timeout_s = 0.05 if fault == "timeout" else 60
        stale = klines(server, symbol)
        assert closes(stale) == closes(fresh)[-3:]
        assert "'stale': True" in str(stale) and f"'code': '{code}'" in str(stale)
        asked = {"symbol": symbol, "timeframe": "5m", "klines": 3}
        assert f"[code: {code}]" in server.refusal("get_market_data", **asked)
        exchange.heal()
        network.timeout_s = 60
        clock.advance(7 * 3600)
    assert closes(klines(server, symbol, count=80)) == true_closes(clock, 80)


def test_a_user_in_the_united_states_gets_btcusdt_and_is_told_the_venue(server, exchange, clock):
    for symbol in SYMBOLS:
        exchange.add(symbol, "1h", BARS)
    exchange.as_seen_from_the_us()
    answer = klines(server, "BTCUSDT")
    assert closes(answer) == true_closes(clock) and "BINANCE:BTCUSDT'" in str(answer)
    perpetual = klines(server, "BTCUSDT.P")
    assert closes(perpetual) == true_closes(clock) and "OKX:BTCUSDT.P" in str(perpetual)
    refusal = server.refusal("get_market_data", symbol="BINANCE:BTCUSDT.P", klines=1)
    assert "[code: upstream_restricted]" in refusal
    assert exchange.count("fapi.binance.com") == 1


def test_with_all_of_binance_barred_the_next_venue_serves_the_pair(server, exchange, clock):
    exchange.add("COINBASE:BTCUSDT", "1h", BARS)
    exchange.fail("restricted", "binance")
    answer = klines(server, "BTCUSDT")
    assert closes(answer) == true_closes(clock) and "COINBASE:BTCUSDT" in str(answer)


def test_a_fast_clock_stores_no_forming_bar(serve, clock):
    clock.set(ms("2025-03-03T13:00:20"))
    with Exchange(venue_clock := ManualClock(clock.now_ms() - 30_000)) as exchange:
        exchange.add("BINANCE:BTCUSDT", "1h", BARS)
        server = serve(upstream_relay=exchange.url)
        assert closes(klines(server, "BINANCE:BTCUSDT")) == true_closes(venue_clock)
        clock.advance(30)
        venue_clock.advance(30)
        assert closes(klines(server, "BINANCE:BTCUSDT")) == true_closes(venue_clock)
