import asyncio
import random

import pytest

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.interval import MINUTE, Interval
from tapeline.core.resample import resample
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from tapeline.market.bars import BarReader
from tests.support.bars import ms, random_bars
from tests.support.feeds import Watcher
from tests.support.server import eventually

BTC = "BINANCE:BTCUSDT"
BARS = random_bars(400, "1m", start="2025-03-03T12:00")


def assert_same(bars, expected, names=("open", "high", "low", "close", "volume")):
    assert list(bars.time) == list(expected.time)
    for name in names:
        assert list(bars[name]) == pytest.approx(list(expected[name]), rel=1e-12), name


@pytest.mark.parametrize("symbol", [BTC, "BINANCE:BTCUSDT.P", "BYBIT:BTCUSDT"])
def test_bars_that_a_stream_closes_are_stored_and_never_fetched(
    server, exchange, clock, symbol, monkeypatch
):
    monkeypatch.setattr("tapeline.market.live.closes._STREAM_GRACE_MS", 60_000)
    exchange.add(symbol, "1m", BARS)
    watcher, start_ms = Watcher(server, symbol).watch_bars("1m"), clock.now_ms()
    Watcher(server, symbol).watch_trades().until("live")
    for count in (1, 2, 3):
        clock.advance(60)
        eventually(lambda count=count: len(watcher.bars) == count)
    names = BARS.columns if "BINANCE" in symbol else ("high", "low", "volume", "quote_volume")
    assert_same(watcher.bars, BARS.take(slice(30, 33)), names)
    assert watcher.health.describe() == {
        "state": "live",
        "last_tick": "2025-03-03T12:33:00.000Z",
        "delay_ms": 0,
        "waiting": "The next 1m bar closes at 2025-03-03T12:34:00.000Z.",
    }
    server.restart()
    read = server.run(lambda p: p[BarReader].read(watcher.instrument, MINUTE, start_ms=start_ms))
    assert_same(read.series, watcher.bars, names)
    assert exchange.count("kline") == 0


@pytest.mark.parametrize(
    ("symbol", "interval"),
    [
        (BTC, "1m"),
        (BTC, "10m"),
        ("BYBIT:BTCUSDT.P", "5m"),
        ("OKX:BTCUSDT", "3m"),
        ("COINBASE:BTCUSD", "30m"),
        ("KRAKEN:BTCUSD", "15m"),
        ("HYPERLIQUID:BTC", "7m"),
    ],
)
def test_each_bar_comes_once_and_in_order_through_faults(
    server, exchange, clock, symbol, interval, monkeypatch
):
    monkeypatch.setattr("tapeline.market.live.closes._STREAM_GRACE_MS", 20)
    exchange.add(symbol, "1m", BARS)
    after_ms, luck = ms("2025-03-03T12:20"), random.Random(symbol + interval)
    watcher = Watcher(server, symbol).watch_bars(interval, after_ms)
    whole = resample(BARS, MINUTE, Interval.parse(interval), ALWAYS_OPEN)
    for _ in range(7):
        if (fault := luck.choice(["html", "cut", "socket", "watcher", None])) == "socket":
            exchange.live.drop()
        elif fault == "watcher":
            watcher.failures = 1
        elif fault:
            exchange.fail(fault, times=1)
        clock.advance(luck.choice([60, 90, 600, 1800]))
        due = whole.take((whole.available > after_ms) & (whole.available <= clock.now_ms()))
        eventually(lambda due=due: len(watcher.bars) >= len(due))
        assert_same(watcher.bars, due)


def test_the_last_bar_waits_until_it_is_final(server, exchange, clock):
    exchange.add("OKX:BTCUSDT")
    watcher = Watcher(server, "OKX:BTCUSDT").watch_bars("1m")
    exchange.live.close_bars("OKX:BTCUSDT", "1m", [99])
    eventually(lambda: exchange.count("candles"))
    assert "is not yet final" in watcher.health.waiting
    exchange.markets["OKX:BTCUSDT"].trades.append((clock.now_ms() - 1, 101))  # A late report.
    assert list(eventually(lambda: clock.advance(0.5) or watcher.bars)["close"]) == [101]


def test_minutes_without_trades_hold_up_no_later_bar(server, exchange, clock):
    exchange.add("OKX:BTCUSDT")
    watcher = Watcher(server, "OKX:BTCUSDT").watch_bars("1m")
    clock.advance(120)
    eventually(lambda: exchange.count("candles"))
    exchange.live.close_bars("OKX:BTCUSDT", "1m", [99, 101])
    assert eventually(lambda: clock.advance(0.5) or watcher.bars)["close"][0] == 99


def test_no_streamed_bar_passes_one_that_cannot_be_fetched(server, exchange, clock):
    exchange.add(BTC, "1m", BARS)
    watcher = Watcher(server, BTC)
    exchange.fail("unavailable", "klines")
    watcher.watch_bars("1m", clock.now_ms() - 2 * MINUTE_MS)
    Watcher(server, BTC).watch_trades().until("live")
    clock.advance(60)
    assert "HTTP 503" in watcher.until("stale").health.waiting
    assert not watcher.batches
    exchange.heal()
    eventually(lambda: len(watcher.bars) == 3)
    assert_same(watcher.bars, BARS.take(slice(28, 31)))


def test_bars_beyond_a_venues_reach_hold_up_nothing(server, exchange, clock):
    exchange.add("KRAKEN:BTCUSD", "1m", random_bars(1500, "1m", start="2025-03-02T12:30"))
    watcher = Watcher(server, "KRAKEN:BTCUSD").watch_bars("1m", clock.now_ms() - DAY_MS)
    bars = eventually(lambda: watcher.bars)
    assert (bars.time[0], len(bars)) == (clock.now_ms() - 12 * HOUR_MS, 720)


def test_closing_a_watch_lets_its_callback_finish_and_ends_the_subscription(
    server, exchange, clock
):
    exchange.add(BTC, "1m", BARS)
    watcher, finished = Watcher(server, BTC), []

    async def on_bars(bars):
        watch.close()
        await asyncio.sleep(0.01)
        finished.append(len(bars))

    watch = watcher.on_loop(lambda feeds: feeds.bars(watcher.instrument, MINUTE, on_bars))
    eventually(exchange.live.channels)
    clock.advance(60)
    eventually(lambda: not exchange.live.sessions)
    assert finished == [1]


def test_a_stocks_bars_close_with_its_session(serve, clock):
    clock.set(ms("2025-03-07T20:00"))  # The Friday before New York's clocks change.
    server = serve(demo=True)
    hours, days = (Watcher(server, "AAPL").watch_bars(each) for each in ("1h", "1d"))
    clock.set(ms("2025-03-07T21:00"))
    eventually(lambda: len(hours.bars) == 2 and len(days.bars) == 1)
    clock.set(ms("2025-03-10T14:30"))
    eventually(lambda: len(hours.bars) == 3)
    closes = ["2025-03-07T20:30", "2025-03-07T21:00", "2025-03-10T14:30"]
    assert list(hours.bars.available) == list(map(ms, closes))
    assert days.health.waiting == "The next 1d bar closes at 2025-03-10T20:00:00.000Z."
