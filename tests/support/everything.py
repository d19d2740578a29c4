"""A data folder with a row in every table, and what its owner can read of it.

`python -m tests.support.everything FILE` saves one, for later releases to open.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tapeline.operations.registry import operations
from tapeline.store.backup import back_up
from tests.support.alerts import firings, wait_until_watched
from tests.support.bars import ms, random_bars
from tests.support.clock import ManualClock
from tests.support.examples import Examples
from tests.support.exchange import Exchange
from tests.support.oauth import App
from tests.support.server import Server, eventually

BTC = "BINANCE:BTCUSDT"
NOW_MS = ms("2025-03-03T12:30:00")
PLANS = {"plans": {"basic": {"requests_per_minute": 1000}}, "default_plan": "basic"}
NOT_STORED = (".state", ".waiting")
"""Keys of an answer that tell of the present."""
_STRATEGY = "enter_long(close > 100)\nexit_long(close < 50)"
_CANDLES = {"symbol": BTC, "timeframe": "1m"}


def fill(server, exchange):
    """Returns the paths that show it all."""
    http, examples = server.http, Examples(server)

    def done(reply):
        assert reply.is_success, reply.text
        return reply.json()

    exchange.add(BTC, "1h", random_bars(2000, start="2024-12-10T04:00:00"))
    exchange.add(BTC, "1m", random_bars(600, "1m", start="2025-03-03T02:30:00"))
    exchange.add("BINANCE:ETHUSDT", "1h", random_bars(10, start="2025-03-03T02:00:00"))
    exchange.live.trade(BTC, 99.0)
    made = ("import_files", "save_watchlist", "collect_events", "pin_insight", "update_script")
    for name in (*made, "subscribe_notifications", "create_account", "reset_book"):
        assert name in operations()
        examples.result(name)
    done(server.user("bob").http.get("/v1/alerts"))
    app = App(server)
    done(app.redeem(app.code(server.key)))
    # The relay knows no such service, so a delivery stays pending.
    target = {"name": "phone", "url": "ntfy://made-up-topic", "default": True}
    done(http.post("/v1/targets", json=target, headers={"idempotency-key": "once"}))
    server.call("get_market_data", **_CANDLES, klines=600)
    server.call("get_indicators", symbol=BTC, interval="1h", indicators=["obv"])
    alert = {"symbol": BTC, "interval": "1m"}
    server.call("set_alert", **alert, condition={"price_above": 100}, message="Läuft 🚀")
    server.call("set_alert", **alert, condition={"script": "close > 1000"}, repeat=True)
    server.call("set_alert", **alert, condition={"script": _STRATEGY}, book="trend")
    wait_until_watched(server)
    server.call("place_order", symbol=BTC, side="buy", type="limit", quantity=1, price=10)
    server.call("place_order", symbol=BTC, side="buy", type="market", quantity=1)
    exchange.live.close_bars(BTC, "1m", [101.0, 102.0])
    server.clock.advance(5)
    wait_until_watched(server, judged_ms=server.clock.now_ms() - 5000)
    firings(server, 1)
    eventually(lambda: done(http.get("/v1/targets"))["data"][0]["pending"])
    run, slug = examples.result("run_script")["id"], examples.result("save_script")["slug"]
    return [
        *(f"/v1/{what}" for what in ("keys", "accounts", "apps", "watchlists", "insights")),
        *(f"/v1/{what}" for what in ("alerts", "notifications?since=0", "subscription", "targets")),
        *(f"/v1/{what}" for what in ("orders", "books", "books/default/ledger", "positions")),
        *(f"/v1/scripts/{slug}{more}" for more in ("", "/versions")),
        *(f"/v1/runs{more}" for more in ("", f"/{run}", f"/{run}/results")),
        "/v1/klines?symbol=FILE:MINE&timeframe=1d",
        f"/v1/klines?symbol={BTC}&timeframe=1m&limit=3&as_of=2025-03-03T12:00:00Z",
    ]


def shown(server, paths):
    replies = {path: server.http.get(path) for path in paths}
    assert all(reply.is_success for reply in replies.values()), [
        reply.text for reply in replies.values() if reply.is_error
    ]
    return {path: reply.json() for path, reply in replies.items()}


if __name__ == "__main__":
    import lzma

    clock = ManualClock(NOW_MS)
    with TemporaryDirectory() as folder, Exchange(clock) as exchange:
        home, file = Path(folder, "home"), Path(folder, "backup.db")
        with Server(clock, home=home, upstream_relay=exchange.url, **PLANS) as server:
            paths = fill(server, exchange)
        with Server(clock, home=home, **PLANS) as server:
            seen = shown(server, paths)
            print({name: n for name, n in back_up(home, None, file).items() if not n}, "are empty")
        Path(f"{sys.argv[1]}.db.xz").write_bytes(lzma.compress(file.read_bytes()))
        noted = {"now_ms": clock.now_ms(), "key": server.key, "shown": seen}
        Path(f"{sys.argv[1]}.json").write_text(json.dumps(noted, separators=(",", ":")) + "\n")
