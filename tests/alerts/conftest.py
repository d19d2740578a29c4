import pytest

from tapeline.alerts.watcher import Watcher
from tests.support.alerts import wait_until_watched
from tests.support.bars import ms, random_bars
from tests.support.server import eventually

BTC, ETH = "BINANCE:BTCUSDT", "BINANCE:ETHUSDT"


class Desk:
    """A server on the stand-in exchange, where two markets last traded at 99."""

    def __init__(self, server, exchange, clock):
        self.server, self.live, self.clock = server, exchange.live, clock
        for seed, market in enumerate((BTC, ETH)):
            bars = random_bars(600, "1m", start="2025-03-03T02:30:00", seed=seed, price=90)
            assert bars.available[-1] == ms("2025-03-03T12:30:00")
            exchange.add(market, "1m", bars)
            exchange.live.trade(market, 99.0)
        clock.advance(1)

    def set(self, condition, symbol="BTCUSDT", **settings):
        answer = self.server.call("set_alert", symbol=symbol, condition=condition, **settings)
        wait_until_watched(self.server)
        if "interval" in answer:
            eventually(lambda: "btcusdt@kline_1m" in self.live.channels())
        return answer

    def trade(self, *prices, market=BTC):
        """A second apart. When it returns, each has been judged."""
        for price in prices:
            self.clock.advance(1)
            self.live.trade(market, float(price))
            eventually(lambda: self.server.run(lambda parts: self._has_heard(parts, market)))
        wait_until_watched(self.server)

    def close_bars(self, *closes, market=BTC):
        for close in closes:
            self.live.close_bars(market, "1m", [float(close)])
            wait_until_watched(self.server, judged_ms=self.clock.now_ms())

    def listed(self):
        [alert] = self.server.call("list_alerts", status="all")
        return alert

    async def _has_heard(self, parts, market):
        feed = parts[Watcher].feeds.get(market)
        return feed is None or feed.until_ms >= self.clock.now_ms()


@pytest.fixture
def desk(serve, exchange, clock):
    server = serve(upstream_relay=exchange.url, delivery_allow="127.0.0.1")
    return Desk(server, exchange, clock)
