from tests.support.bars import random_bars


def test_candles_reach_a_client_and_survive_a_restart(server, exchange, database_url):
    bars = random_bars(1356)  # The last one closes half an hour before the clock's time.
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    asked = {"symbol": "BINANCE:BTCUSDT", "timeframe": "1h", "klines": 3}
    first = server.call("get_market_data", **asked)
    assert [row["close"] for row in first["data"]["klines@1h"]] == list(bars["close"][:-4:-1])
    fetches = exchange.count()
    server.restart()
    assert server.call("get_market_data", **asked) == first
    assert exchange.count() == fetches
