import numpy as np

from tapeline.core.interval import MINUTE
from tapeline.core.times import MINUTE_MS
from tapeline.market.bars import BarReader
from tests.support.bars import ms, random_bars
from tests.support.feeds import Watcher
from tests.support.server import eventually

ACME = "YAHOO:ACME"


def after_poll(watcher, clock, seconds):
    clock.advance(seconds)
    eventually(lambda: watcher.watch._feed._polled_ms == clock.now_ms())


def test_simulated_prices_touch_every_high_and_low_of_their_bars(serve, clock):
    server, start_ms = serve(demo=True), clock.now_ms()
    watcher = Watcher(server, "BTCUSDT").watch_trades().until("polling")
    for _ in range(9):
        after_poll(watcher, clock, 20)
    read = server.run(lambda p: p[BarReader].read(watcher.instrument, MINUTE, start_ms=start_ms))
    prices, times = np.array(watcher.told).T
    assert len(read.series) == 3
    for row, time_ms in enumerate(read.series.time):
        heard = prices[(times >= time_ms) & (times < time_ms + MINUTE_MS)]
        expected = [read.series[name][row] for name in ("high", "low", "close")]
        assert [heard.max(), heard.min(), heard[-1]] == expected


def test_a_wick_between_polls_is_heard_and_one_from_before_the_watch_is_not(
    server, exchange, clock
):
    clock.set(ms("2025-03-03T15:00:01"))
    exchange.add(ACME, calendar="XNYS")
    exchange.live.trade(ACME, 120, 100)
    clock.advance(1)
    watcher = Watcher(server, ACME).watch_trades().until("polling")
    exchange.live.trade(ACME, 90, 101)
    after_poll(watcher, clock, 15)
    after_poll(watcher, clock, 15)
    assert watcher.prices == [100, 90, 101]


def test_a_bar_that_opens_during_a_poll_has_no_price_from_before_it(
    server, exchange, clock, monkeypatch
):
    opens_ms, answer = ms("2025-03-03T15:01"), exchange._answer
    clock.set(opens_ms - 20_000)
    exchange.add(ACME, calendar="XNYS")
    exchange.live.trade(ACME, 100)
    watcher = Watcher(server, ACME).watch_trades().until("polling")

    def answer_late(request):
        clock.set(opens_ms + 1000)
        exchange.markets[ACME].trades.append((opens_ms + 500, 90))
        return answer(request)

    monkeypatch.setattr(exchange, "_answer", answer_late)
    clock.set(opens_ms - 1000)
    eventually(lambda: watcher.watch._feed.heard_ms == opens_ms)
    assert min(time_ms for price, time_ms in watcher.told if price == 90) == opens_ms


def test_a_closed_market_is_not_polled_and_says_when_it_opens(server, exchange, clock):
    exchange.add(ACME, calendar="XNYS")
    watcher = Watcher(server, ACME).watch_trades().until("closed")
    assert watcher.health.waiting.startswith("The market opens at 2025-03-03T14:30")
    requests, other = exchange.count(), Watcher(server, "SIM:BTCUSDT").watch_trades()
    clock.set(ms("2025-03-03T14:29:58"))
    after_poll(other, clock, 1)
    assert exchange.count() == requests
    exchange.markets[ACME].trades.append((ms("2025-03-03T14:30"), 50))
    after_poll(watcher, clock, 2)
    assert (set(watcher.prices), watcher.gaps) == ({50}, [])


def test_a_delayed_market_says_by_how_much_and_tells_nothing_from_before(server, exchange, clock):
    clock.set(ms("2025-03-03T15:00"))
    bars = random_bars(120, "1m", start="2025-03-03T14:30")
    exchange.add(ACME, "1m", bars, calendar="XNYS", facts={"delay_ms": 15 * MINUTE_MS})
    watcher = Watcher(server, ACME).watch_trades().until("polling")
    for _ in range(16):
        after_poll(watcher, clock, 60)
    assert watcher.told[0] == (bars["open"][30], ms("2025-03-03T15:00"))
    assert watcher.health.delay_ms == 14 * MINUTE_MS


def test_polls_that_fail_for_long_leave_a_gap(server, exchange, clock):
    clock.set(ms("2025-03-03T15:00"))
    exchange.add(ACME, calendar="XNYS")
    watcher = Watcher(server, ACME).watch_trades().until("polling")
    exchange.fail("rate_limit", times=1, seconds=300)
    clock.advance(15)
    assert "rate limit" in watcher.until("stale").health.waiting
    exchange.live.close_bars(ACME, "1m", [99, 101, 98, 98, 98, 98])
    watcher.until("polling")
    assert watcher.saw_high(101) and 101 not in watcher.prices
