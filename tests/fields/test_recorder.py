"""What the recorder keeps, for whom, and for how long."""

import pytest

from tapeline.core.times import MINUTE_MS, iso
from tapeline.fields.recorder import Recorder
from tapeline.fields.venues import liquidations
from tests.fields import world
from tests.fields.world import BINANCE, BYBIT, HYPERLIQUID, NOW, SPOT
from tests.support.server import eventually

MINUTE = NOW // MINUTE_MS * MINUTE_MS


def rounds(server, count, seconds=60):
    for _ in range(count):
        server.clock.advance(seconds)
        server.run(lambda parts: parts[Recorder].record())


def books(server, symbol=SPOT[0], **arguments):
    asked = {"symbol": symbol, "timeframe": "1m", "orderbook": True, "market": "spot"}
    return server.call("get_market_data", **asked | arguments)


def test_asking_starts_a_history_that_outlives_a_restart(database_url, server, exchange):
    world.fill(exchange, SPOT[:1])
    before = books(server, since="1d")
    assert before["unavailable"] == {"orderbook@1m": "no_data"}
    assert f"began at {iso(NOW)}" in before["provenance"]["orderbook@1m"]["detail"]
    rounds(server, 2)
    server.restart()
    rounds(server, 2)
    answer = books(server, since="1d")
    times = [row["time"] for row in answer["data"]["orderbook@1m"]]
    assert times == [iso(MINUTE + n * MINUTE_MS) for n in (3, 2, 1, 0)]
    assert answer["provenance"]["orderbook@1m"]["recorded_since"] == iso(NOW)


def test_a_watchlist_is_recorded_unasked_with_its_perpetual(server, exchange, clock):
    world.fill(exchange, [SPOT[0], BINANCE])
    server.call("save_watchlist", name="majors", symbols=["BTCUSDT"])

    def has_recorded():
        clock.advance(60)  # The background job notices a new minute by itself.
        return exchange.count("v3/depth") and exchange.count("v1/openInterest")

    eventually(has_recorded)
    eventually(lambda: "btcusdt@forceOrder" in exchange.live.channels())


def test_a_target_is_dropped_a_week_after_it_was_asked_for(server, exchange):
    world.fill(exchange, SPOT[:1])
    books(server)
    rounds(server, 1, 8 * 86_400)
    assert exchange.count("depth") == 1


def test_at_its_budget_it_stops_and_says_so(serve, exchange):
    server = serve(upstream_relay=exchange.url, recorder_budget_mb=0)
    world.fill(exchange, SPOT[:1])
    answer = books(server)
    assert len(answer["data"]["orderbook@1m"]) == 1
    assert "recorder_budget_mb" in answer["provenance"]["orderbook@1m"]["recorder"]
    rounds(server, 2)
    assert exchange.count("depth") == 1
    assert server.run(lambda parts: parts[Recorder].status())["series"] == 0


def test_a_retention_drops_only_older_rows(database_url, serve, exchange):
    server = serve(upstream_relay=exchange.url, recorder_retention_days=0.1)
    world.fill(exchange, SPOT[:1])
    books(server)
    rounds(server, 5, 3600)
    rows = books(server, since="1d")["data"]["orderbook@1m"]
    assert [row["time"] for row in rows] == [iso(MINUTE + n * 60 * MINUTE_MS) for n in (4, 3)]


def test_a_failed_reading_shows_the_last_as_stale(server, exchange, clock):
    world.fill(exchange, SPOT[:1])
    books(server)
    exchange.fail("unavailable", "depth")
    clock.advance(600)
    answer = books(server)
    assert answer["data"]["orderbook@1m"][0]["time"] == iso(MINUTE)
    assert answer["provenance"]["orderbook@1m"]["stale"] and "HTTP 503" in answer["warnings"][0]


def test_open_interest_that_no_venue_serves_is_recorded(server, exchange):
    world.fill(exchange, [HYPERLIQUID])
    asked = {"symbol": HYPERLIQUID, "timeframe": "1m", "oi": 5}
    (forming,) = server.call("get_market_data", **asked)["data"]["oi@1m"]
    assert (forming["oi"], forming["is_closed"]) == (world.oi(HYPERLIQUID, NOW), False)
    rounds(server, 3)
    rows = server.call("get_market_data", **asked)["data"]["oi@1m"]
    assert [row["oi"] for row in rows] == [
        world.oi(HYPERLIQUID, NOW + n * MINUTE_MS) for n in (2, 1, 0)
    ]
    change = server.call("get_market_data", symbol=HYPERLIQUID, oi_change=True)["data"]["oi_change"]
    assert (change["window_s"], change["previous_oi"]) == (60, rows[0]["oi"])


def test_open_interest_is_kept_past_the_venues_thirty_days(server, exchange, clock):
    world.fill(exchange, [BINANCE])
    server.call("get_market_data", symbol=BINANCE, oi=1)
    clock.set(MINUTE + 29 * MINUTE_MS)
    rounds(server, 2, 3600)
    clock.advance(40 * 86_400)
    window = {"since_ms": NOW, "until_ms": NOW + 600 * MINUTE_MS, "timeframe": "1h"}
    rows = server.call("get_market_data", symbol=BINANCE, oi=True, **window)["data"]["oi@1h"]
    assert [row["oi"] for row in rows] == [
        world.oi(BINANCE, MINUTE + n * MINUTE_MS) for n in (149, 89)
    ]


def binance_frames(time_ms, is_long):
    order = {"S": "SELL" if is_long else "BUY", "p": "1", "ap": "50000", "q": "9", "z": "3"}
    return "btcusdt@forceOrder", {"e": "forceOrder", "o": order | {"T": time_ms}}


def bybit_frames(time_ms, is_long):
    event = {"T": time_ms, "S": "Buy" if is_long else "Sell", "p": "50000", "v": "3"}
    return "allLiquidation.BTCUSDT", {"topic": "allLiquidation.BTCUSDT", "data": [event]}


@pytest.mark.parametrize(("market", "frames"), [(BINANCE, binance_frames), (BYBIT, bybit_frames)])
def test_a_streams_quiet_minute_is_zero_and_its_lost_minute_unknown(
    server, exchange, clock, market, frames
):
    world.fill(exchange, [market])
    channel = frames(0, True)[0]
    alive = {"e": "markPriceUpdate"} if market == BINANCE else {"op": "pong"}

    def minutes():
        asked = {"symbol": market, "timeframe": "1m", "liquidations_cumulative": 9}
        rows = server.call("get_market_data", **asked)["data"].get("liquidations_cumulative@1m", [])
        return [(row["time"], row["long_usd"], row["short_usd"]) for row in rows]

    def kept_until(minute):
        async def coverage(parts):
            found = await parts[Recorder].read(liquidations._streamed, market, 0, 1)
            return found.coverage

        def is_kept():
            exchange.live.publish(channel, alive)
            return any(end >= MINUTE + minute * MINUTE_MS for _, end in server.run(coverage))

        clock.set(MINUTE + minute * MINUTE_MS)
        eventually(is_kept)

    def listen():
        def is_heard():
            clock.advance(1)
            server.run(lambda parts: parts[Recorder].record())
            exchange.live.publish(channel, frames(clock.now_ms(), True)[1])
            asked = {"symbol": market, "liquidations_events": True}
            event = server.call("get_market_data", **asked)["data"].get("liquidations_events")
            return event and event["time"] > iso(began_ms)

        began_ms = clock.now_ms()
        eventually(is_heard)
        return (clock.now_ms() - MINUTE) // MINUTE_MS + 1

    assert minutes() == []
    first = listen()
    kept_until(first)
    exchange.live.publish(*frames(clock.now_ms(), True))
    exchange.live.publish(*frames(clock.now_ms(), False))
    exchange.live.publish(*frames(clock.now_ms(), False))
    kept_until(first + 2)
    exchange.fail("unavailable", "stream")
    exchange.live.drop()
    clock.advance(150)
    exchange.heal()
    again = listen()
    kept_until(again + 1)
    at = [iso(MINUTE + n * MINUTE_MS) for n in (again, first + 1, first)]
    assert minutes() == [(at[0], 0, 0), (at[1], 0, 0), (at[2], 150_000, 300_000)]
