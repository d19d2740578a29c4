"""SIGKILL at random moments, with feed drops and a failing receiver. `KILLS=100` is the long trial.

What must have fired is worked out here, from the trades alone.
"""

import os
import random
import threading
import time
from collections import defaultdict
from itertools import pairwise

import pytest

from tests.support.alerts import firings, wait_until_watched
from tests.support.bars import ms, random_bars
from tests.support.clocked import SharedClock, start_server
from tests.support.receiver import Receiver
from tests.support.server import eventually

KILLS = int(os.environ.get("KILLS", 2))
BTC, ETH = "BINANCE:BTCUSDT", "BINANCE:ETHUSDT"
LEVELS = range(110, 110 + 8 * KILLS, 2)


@pytest.fixture
def clock(tmp_path):
    return SharedClock(tmp_path / "clock", ms("2025-03-03T12:30:00"))


class Market:
    """Each minute BTC has a wick, a little higher than the last, and ETH one trade."""

    def __init__(self, exchange, clock, chance):
        self.live, self.clock, self.chance = exchange.live, clock, chance
        self.bars = [(clock.now_ms(), 99.0, 99.0, 99.0)]
        for market in (BTC, ETH):
            exchange.add(market, "1m", random_bars(100, "1m", start="2025-03-03T10:50:00"))
        self.minute(99.0, 99.0)

    def minute(self, btc=None, eth=None):
        wick = btc or 108.0 + len(self.bars)
        btc, eth = (price or float(self.chance.randint(95, 105)) for price in (btc, eth))
        opened_ms = self.clock.now_ms() // 60_000 * 60_000
        self.clock.set(opened_ms + 30_000)
        self.live.trade(BTC, wick, btc)
        self.live.trade(ETH, eth)
        self.clock.set(opened_ms + 63_000)
        self.bars.append((opened_ms, wick, btc, eth))

    def expected(self):
        """Each firing as its alert's message and the opening of its bar."""
        fired = [
            (f"level {level}", next((bar[0] for bar in self.bars if bar[1] >= level), None))
            for level in LEVELS
        ]
        for (_, _, btc_before, eth_before), (opened_ms, _, btc, eth) in pairwise(self.bars):
            happened = {
                "script": btc > 100 >= btc_before,
                "two markets": btc > eth and btc_before <= eth_before,
                "crossings": eth >= 102 > eth_before,
            }
            fired += [(name, opened_ms) for name in happened if happened[name]]
        return sorted(each for each in fired if each[1])


def set_alerts(server):
    rules = {f"level {level}": ("BTCUSDT", {"price_above": level}, False) for level in LEVELS}
    rules["script"] = ("BTCUSDT", {"script": "close > 100"}, True)
    rules["two markets"] = ("BTCUSDT", {"script": 'close > of("ETHUSDT", close)'}, True)
    rules["crossings"] = ("ETHUSDT", {"price_above": 102}, True)
    for message, (symbol, condition, repeat) in rules.items():
        settings = {"interval": "1m", "repeat": repeat, "message": message}
        server.call("set_alert", symbol=symbol, condition=condition, **settings)


@pytest.mark.timeout(120 + 40 * KILLS)
def test_no_firing_is_lost_or_logged_twice(serve, exchange, clock):
    chance, while_down = random.Random(KILLS), set()
    market = Market(exchange, clock, chance)
    server = serve(upstream_relay=exchange.url, delivery_allow="127.0.0.1", log_level="error")
    settings = server.settings.model_dump(include=server.settings.model_fields_set)
    with Receiver() as receiver:
        receiver.answer = lambda _: (chance.choice([200, 200, 200, 500, 503]), {}, b"")
        server.http.post("/v1/targets", json={"name": "hook", "url": receiver.url, "default": True})
        set_alerts(server)
        server.stop()
        for kill in range(KILLS):
            for _ in range(chance.randint(1, 3)):
                market.minute()
                while_down.add(market.bars[-1][0])
            process = start_server(clock, **settings)
            try:
                if kill % 10 == 9:
                    time.sleep(chance.uniform(0, 3))  # Somewhere in its start.
                    continue
                eventually(exchange.live.channels, 100)
                if kill % 2:  # Once it has judged a bar; else while it is still catching up.
                    heard = len(receiver.requests)
                    for _ in range(20):
                        if any(
                            "bar_time" in each.json["data"] for each in receiver.requests[heard:]
                        ):
                            break
                        market.minute()
                        time.sleep(0.5)
                threading.Timer(chance.uniform(0, 0.8), process.kill).start()
                while process.poll() is None:
                    market.minute()
                    if chance.random() < 0.1:
                        exchange.live.drop()
                    time.sleep(chance.uniform(0.02, 0.2))
            finally:
                process.kill()
                process.wait()
            eventually(lambda: not exchange.live.sessions)

        receiver.answer = lambda _: (200, {}, b"")
        market.minute(99.0, 99.0)
        server.start()
        wait_until_watched(server, judged_ms=clock.now_ms() - 3000)
        clock.advance(600)
        eventually(lambda: not server.http.get("/v1/targets").json()["data"][0]["pending"], 200)

    logged, ids = firings(server), defaultdict(set)
    bar_of = {
        row["notification_id"]: ms(row.get("bar_time", row["triggered_at"])) // 60_000 * 60_000
        for row in logged
    }
    found = sorted((row["message"], bar_of[row["notification_id"]]) for row in logged)
    assert found == market.expected()
    missed = [row for row in logged if bar_of[row["notification_id"]] in while_down]
    assert missed and all(row["late"] for row in missed)
    for request in receiver.requests:
        ids[request.json["data"]["notification_id"]].add(request.headers["webhook-id"])
    taken = [it.json["data"]["notification_id"] for it in receiver.requests if it.status == 200]
    assert set(taken) == set(bar_of)
    assert all(len(each) == 1 for each in ids.values())
    print(
        f"{KILLS} kills, {len(market.bars)} bars, {len(logged)} firings, {len(missed)} while down, "
        f"{sum(not row['late'] for row in logged)} on time, {len(taken) - len(bar_of)} taken twice"
    )
