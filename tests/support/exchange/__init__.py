"""A stand-in for every upstream, on loopback, reached through `TAPELINE_UPSTREAM_RELAY`.

    with Exchange(clock) as exchange:
        exchange.add("BINANCE:BTCUSDT", "1h", random_bars(500))
        settings = Settings(upstream_relay=exchange.url)
        exchange.fail("rate_limit", "klines", times=1)
        assert exchange.count("klines") == 0

Each module in `venues/` has `ROUTES`, from `host/path` to `handler(exchange, request)`, and may
have `SOCKETS`, from `host/path` to `async handler(exchange, websocket)`. `*` matches anything.
`exchange.live` drives the streams.
"""

from tests.support.exchange.server import Exchange

__all__ = ["Exchange"]
