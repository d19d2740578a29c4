import os
import random
import time

import pytest

from tapeline.core.errors import TapelineError
from tapeline.core.times import HOUR_MS, MINUTE_MS
from tapeline.market.live import Feeds
from tests.support.bars import ms, random_bars
from tests.support.feeds import Watcher
from tests.support.server import eventually

BTC = "BINANCE:BTCUSDT"
STREAMED = [
    BTC,
    "BINANCE:BTCUSDT.P",
    "BYBIT:BTCUSDT",
    "BYBIT:BTCUSDT.P",
    "OKX:BTCUSDT",
    "OKX:BTCUSDT.P",
    "COINBASE:BTCUSD",
    "KRAKEN:BTCUSD",
    "HYPERLIQUID:BTC",
]


@pytest.fixture
def watchful(exchange, serve):
    return serve(upstream_relay=exchange.url, feed_silence_s=0.4)


@pytest.fixture
def suspicious(exchange, serve, monkeypatch):
    """Checks on a quiet market at once, but is patient with pings."""
    monkeypatch.setattr("tapeline.market.live.prices.Shared.spaced_s", lambda *_: 0.05)
    return serve(upstream_relay=exchange.url, feed_silence_s=10)


def live(server, exchange, symbol=BTC, since_ms=None):
    exchange.add(symbol)
    return Watcher(server, symbol).watch_trades(since_ms).until("live")


@pytest.mark.parametrize("symbol", STREAMED)
def test_every_trade_is_heard_and_a_drop_is_backfilled(server, exchange, clock, symbol):
    exchange.add(symbol)
    exchange.live.trade(symbol, 500)  # Some venues replay this to a new subscriber.
    clock.advance(61)
    watcher, start_ms = live(server, exchange, symbol), clock.now_ms()
    exchange.live.trade(symbol, 99.5, 0.00001234, 99)
    eventually(lambda: len(watcher.told) == 3)
    assert watcher.told == [(99.5, start_ms), (0.00001234, start_ms), (99, start_ms)]

    exchange.fail("unavailable", watcher_host(exchange))
    exchange.live.drop()
    assert "Reconnecting" in watcher.until("stale").health.waiting
    clock.advance(60)
    exchange.live.trade(symbol, 101, 98)
    clock.advance(60)
    exchange.heal()
    watcher.until("live")
    exchange.live.trade(symbol, 97)
    eventually(lambda: watcher.prices[-1] == 97 and watcher.watch.owed_ms is None)
    assert watcher.prices == [99.5, 0.00001234, 99, 97]
    assert watcher.saw_high(101) and not watcher.saw_high(500)
    assert (watcher.gaps[0].start_ms, watcher.gaps[-1].end_ms) == (start_ms, clock.now_ms())


def watcher_host(exchange):
    return exchange.live.sessions[0].websocket.request.address


@pytest.mark.parametrize("symbol", [BTC, "OKX:BTCUSDT"], ids=["protocol pings", "text pings"])
def test_a_quiet_feed_goes_stale_keeps_reconnecting_and_is_backfilled(
    watchful, exchange, clock, symbol
):
    watcher = live(watchful, exchange, symbol)
    exchange.live.trade(symbol, 99)
    eventually(lambda: watcher.prices)
    host = watcher_host(exchange)
    exchange.fail("unavailable", host)
    exchange.live.silence()
    exchange.live.close_bars(symbol, "1m", [99, 101])
    watcher.until("stale")
    eventually(lambda: watcher.saw_high(101))  # By polling: the stream is still refused.
    eventually(lambda: exchange.count(host) >= 4)
    exchange.heal()
    watcher.until("live")
    eventually(lambda: watcher.watch.heard_until_ms == clock.now_ms())


@pytest.mark.parametrize("seconds", [0, 60], ids=["same bar", "later bar"])
def test_a_socket_that_answers_pings_but_leaves_out_trades_is_replaced(
    suspicious, exchange, clock, seconds
):
    watcher = live(suspicious, exchange)
    exchange.live.trade(BTC, 99)
    eventually(lambda: watcher.prices)
    exchange.live.silence(pongs=True)
    clock.advance(seconds)
    exchange.live.trade(BTC, 101)
    eventually(lambda: watcher.saw_high(101) and exchange.live.subscribed(BTC))


def test_a_market_without_trades_keeps_its_socket(suspicious, exchange, clock):
    watcher = live(suspicious, exchange)
    exchange.live.trade(BTC, 99)
    eventually(lambda: watcher.prices)
    clock.advance(300)
    exchange.requests.clear()
    eventually(lambda: exchange.count("klines") >= 3)
    assert (exchange.count("data-stream"), watcher.gaps) == (0, [])
    assert watcher.health == ("live", clock.now_ms() - 300_000, 0, None)


def test_what_was_missed_while_stopped_comes_before_new_trades(
    server, exchange, clock, monkeypatch
):
    monkeypatch.setattr("tapeline.market.live.prices.HOLD_S", 60)
    bars = random_bars(600, "1m", start="2025-03-03T02:30")
    exchange.add(BTC, "1m", bars)
    exchange.fail("delay", "klines", seconds=0.2)
    since_ms = clock.now_ms() - 5 * HOUR_MS + 30_000
    watcher = live(server, exchange, since_ms=since_ms)
    exchange.live.trade(BTC, 77)
    eventually(lambda: watcher.prices)
    gap, trade = watcher.told
    assert list(gap.bars["high"][:300]) == list(bars["high"][300:])
    assert trade == (77, clock.now_ms())


def test_trades_go_on_while_the_backfill_fails(server, exchange, clock, monkeypatch):
    monkeypatch.setattr("tapeline.market.live.prices.HOLD_S", 0.05)
    exchange.add(BTC)
    exchange.live.close_bars(BTC, "1m", [101, 99])
    exchange.fail("html", "klines")
    since_ms = clock.now_ms() - 2 * MINUTE_MS
    watcher = Watcher(server, BTC).watch_trades(since_ms)
    assert "gap is not yet filled" in watcher.until("stale").health.waiting
    exchange.live.trade(BTC, 98)
    eventually(lambda: watcher.prices == [98])
    assert watcher.watch.heard_until_ms == since_ms
    watcher.failures = 1
    exchange.heal()
    eventually(lambda: watcher.saw_high(101))
    assert len(watcher.until("live").gaps) == 1


def test_a_gap_beyond_the_reach_of_minute_bars_gets_longer_ones(server, exchange, clock):
    exchange.add("KRAKEN:BTCUSD", "1m", random_bars(1440, "1m", start="2025-03-02T12:30"))
    watcher = live(server, exchange, "KRAKEN:BTCUSD", clock.now_ms() - 20 * HOUR_MS)
    bars = eventually(lambda: watcher.gaps)[0].bars
    assert list(bars.time) == list(range(ms("2025-03-02T16:30"), clock.now_ms(), 5 * MINUTE_MS))


def test_a_gap_is_read_again_where_bars_lag_the_trades(suspicious, exchange, clock):
    symbol, since_ms = "COINBASE:BTCUSD", clock.now_ms() - MINUTE_MS
    watcher = live(suspicious, exchange, symbol, since_ms)
    eventually(lambda: watcher.watch.unsure)
    assert watcher.watch.heard_until_ms == since_ms
    exchange.markets[symbol].trades.append((since_ms + 1000, 101))
    clock.advance(300)
    eventually(lambda: watcher.saw_high(101))
    assert [gap.again for gap in watcher.gaps] == [False, True]


def test_a_trade_that_a_venue_numbered_but_left_out_is_a_gap(server, exchange, clock):
    symbol = "COINBASE:BTCUSD"
    watcher = live(server, exchange, symbol)
    exchange.live.trade(symbol, 99, 98)
    eventually(lambda: len(watcher.prices) == 2)
    assert not watcher.gaps
    exchange.markets[symbol].trades.append((clock.now_ms(), 101))
    exchange.live.trade(symbol, 97)
    eventually(lambda: watcher.saw_high(101))
    assert watcher.prices == [99, 98, 97]


@pytest.mark.parametrize("symbol", [BTC, "OKX:BTCUSDT"])
def test_no_bars_high_is_lost_whatever_goes_wrong(watchful, exchange, clock, symbol):
    """Set FEED_TRIAL_BARS for a long trial."""
    watcher, luck, highs = live(watchful, exchange, symbol), random.Random(symbol), set()
    faults = [
        exchange.live.drop,
        exchange.live.silence,
        lambda: exchange.live.silence(pongs=True),
        lambda: exchange.fail(luck.choice(["unavailable", "html", "drop"]), times=1),
        lambda: setattr(watcher, "failures", 1),
        lambda: time.sleep(0.2),  # Long enough for some recoveries to finish.
    ]
    for high in range(101, 101 + int(os.environ.get("FEED_TRIAL_BARS", 30))):
        for price in (100, high, 99):
            if luck.random() < 0.4:
                luck.choice(faults)()
            exchange.live.trade(symbol, price)
            clock.advance(20)
            time.sleep(0.005)
        highs.add(high)
    exchange.heal()
    eventually(lambda: all(high in watcher.prices or watcher.saw_high(high) for high in highs), 90)
    heard = [price for price in watcher.prices if price > 100]
    assert heard == sorted(set(heard))


def test_instruments_and_watchers_share_few_sockets(server, exchange):
    symbols = [f"BINANCE:C{number}USDT" for number in range(201)]
    for symbol in symbols:
        exchange.add(symbol)
    watchers = [Watcher(server, symbol).watch_trades() for symbol in [*symbols, symbols[0]]]
    eventually(lambda: len(exchange.live.channels()) == 201)
    assert exchange.count("data-stream") == 2
    exchange.live.trade(symbols[0], 5)
    eventually(lambda: watchers[0].prices == watchers[-1].prices == [5])
    assert not watchers[1].prices
    for watcher in watchers[:-1]:
        watcher.close()
    eventually(lambda: exchange.live.channels() == {"c0usdt@aggTrade"})
    watchers[-1].close()
    eventually(lambda: not exchange.live.sessions)


def test_a_refused_symbol_says_so_and_costs_no_other(watchful, exchange):
    exchange.add("BYBIT:OLDUSDT", active=False)
    exchange.add("BYBIT:BTCUSDT")
    exchange.fail("delay", "stream.bybit", times=1, seconds=0.2)  # So both are in one request.
    old, btc = (Watcher(watchful, f"BYBIT:{name}USDT") for name in ("OLD", "BTC"))
    old.watch_trades()
    btc.watch_trades().until("live")
    eventually(lambda: "has not accepted OLDUSDT" in old.health.waiting)


@pytest.mark.parametrize("frame", ["<html>", "[]", {"e": "aggTrade", "s": "BTCUSDT", "price": 1}])
def test_a_frame_of_another_shape_is_a_gap_and_never_a_price(server, exchange, frame):
    watcher = live(server, exchange)
    exchange.live.publish("btcusdt@aggTrade", frame)
    eventually(lambda: watcher.gaps and exchange.live.subscribed(BTC))
    exchange.live.trade(BTC, 0, float("nan"), 5)
    assert eventually(lambda: watcher.prices) == [5]


def test_one_watchers_fault_costs_the_others_nothing(server, exchange):
    watcher = live(server, exchange)
    watcher.on_loop(lambda feeds: feeds.trades(watcher.instrument, lambda *_: 1 / 0, None))
    exchange.live.trade(BTC, 1, 2)
    eventually(lambda: watcher.prices == [1, 2])
    assert exchange.count("data-stream") == 1


def test_a_stream_that_refuses_the_country_is_left_alone_and_bars_are_polled(watchful, exchange):
    exchange.add(BTC)
    exchange.fail("restricted", "data-stream")
    watcher = Watcher(watchful, BTC).watch_trades().until("stale")
    exchange.live.trade(BTC, 101)
    eventually(lambda: watcher.saw_high(101))
    assert "does not serve this server's country" in watcher.health.waiting
    assert exchange.count("data-stream") == 1


def test_an_offline_server_connects_to_nothing_and_says_why(server, exchange, serve):
    exchange.add(BTC)
    Watcher(server, BTC)
    exchange.requests.clear()
    watcher = Watcher(serve(upstream_relay=exchange.url, offline=True), BTC).watch_trades()
    assert "offline" in watcher.until("stale").health.waiting
    assert not exchange.requests


def test_the_latest_price_is_heard_or_fetched_but_never_a_stored_one(server, exchange, clock):
    exchange.add(BTC)
    exchange.live.close_bars(BTC, "1m", [90])
    exchange.live.trade(BTC, 91)
    watcher = Watcher(server, BTC)

    def price():
        return server.run(lambda parts: parts[Feeds].price(watcher.instrument))

    assert price() == (91, clock.now_ms())
    watcher.watch_trades().until("live")
    exchange.fail("unavailable", "klines")
    exchange.live.trade(BTC, 92)
    eventually(lambda: watcher.prices)
    assert price() == (92, clock.now_ms())
    clock.advance(5)
    with pytest.raises(TapelineError, match="HTTP 503"):
        price()
