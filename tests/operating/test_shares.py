"""Feeds shared out among replicas."""

from collections import defaultdict

import pytest

from tapeline.alerts.watcher import Watcher
from tapeline.store.database import Database
from tapeline.store.leases import LeaseLost
from tapeline.store.shares import SHARES, Sharing
from tests.support.alerts import firings, wait_until_watched
from tests.support.bars import random_bars
from tests.support.server import eventually

MARKETS = [f"BINANCE:C{number}USDT" for number in range(24)]


def watched(server):
    async def names(parts):
        return set(parts[Watcher].feeds)

    return server.run(names)


def test_each_market_is_watched_by_one_replica_and_taken_over(postgres, serve, exchange, clock):
    for market in MARKETS:
        exchange.add(market, "1m", random_bars(100, "1m", start="2025-03-03T10:50:00"))
        exchange.live.trade(market, 99.0)
    shared = {"database_url": postgres.new_database(), "upstream_relay": exchange.url}
    first, second = serve(**shared), serve(**shared)
    first.call("save_watchlist", name="all", symbols=MARKETS)
    first.call("set_alert", watchlist="all", condition={"price_above": 100}, repeat=True)
    passing = {"watchlist": "all", "condition": {"price_above": 500}, "expires_at": "2m"}
    expiring = first.call("set_alert", **passing)["alert_id"]

    def is_shared_out():
        one, other = watched(first), watched(second)
        return one and other and sorted([*one, *other]) == sorted(MARKETS)

    def cross(*servers):
        for server in servers:
            wait_until_watched(server)
        eventually(lambda: all(map(exchange.live.subscribed, MARKETS)))
        for price in (99.0, 101.0):
            clock.advance(1)
            for market in MARKETS:
                exchange.live.trade(market, price)

    eventually(is_shared_out, 60)
    cross(first, second)
    assert len(firings(first, 24)) == 24

    # It expires once both have judged their markets up to then.
    def has_expired():
        clock.advance(2)
        for market in MARKETS:
            exchange.live.trade(market, 101.0)
        return second.http.get(f"/v1/alerts/{expiring}").json()["status"] == "expired"

    eventually(has_expired, 90)
    first.stop()
    eventually(lambda: watched(second) == set(MARKETS), 60)
    cross(second)
    wait_until_watched(second)
    fired = defaultdict(list)
    for row in firings(second, 48):
        fired[row["symbol"]].append((row["triggered_at"], row["late"], row["value"]))
    assert {market: times for market, times in fired.items() if len(times) != 2} == {}


async def test_a_paused_holder_is_fenced_off(postgres, tmp_path, clock):
    database = Database(tmp_path, postgres.new_database())
    paused, other = (Sharing(database, clock, "job", 6) for _ in range(2))
    _, held = await database.write(lambda db: paused._take_turn(db, []))
    assert len(held.names) == SHARES
    assert await database.write(lambda db: other._take_turn(db, [])) == ([], None)
    await database.write(held.confirm)
    clock.advance(6)
    _, taken = await database.write(lambda db: other._take_turn(db, []))
    assert taken.names == held.names
    with pytest.raises(LeaseLost):
        await database.write(held.confirm)
    await database.aclose()
