"""Feeds, alerts and calls on a real server and the real clock. `SOAK_S=1800` is the long trial."""

import os
import random
import statistics
import time
from itertools import count

import psutil
import pytest

from tapeline.core.clock import Clock
from tapeline.core.times import MINUTE_MS, iso
from tests.support.alerts import Stream, firings
from tests.support.bars import random_bars
from tests.support.command import serving
from tests.support.exchange import Exchange
from tests.support.receiver import Receiver
from tests.support.server import eventually

SOAK_S = float(os.environ.get("SOAK_S", 0))
LEAST_ROUNDS = 30
MARKETS = ["BINANCE:BTCUSDT", "BINANCE:ETHUSDT", "BYBIT:SOLUSDT", "OKX:XRPUSDT"]


def one_round(number, owner, exchange, chance):
    for market in MARKETS:
        exchange.live.trade(market, *(round(chance.gauss(100, 1), 2) for _ in range(3)))
    symbol, rows = chance.choice(MARKETS), chance.randint(5, 150)
    window = {"symbol": symbol, "timeframe": "1m"}
    owner.call("get_market_data", **window, klines=rows)
    rsi = {"id": "r", "type": "rsi", "period": chance.randint(2, 30)}
    owner.call("get_market_indicators", **window, limit=rows, indicators=[rsi])
    owner.call("get_notifications")
    assert owner.http.get(f"/v1/nothing-{number}").status_code == 404
    passing = {"price_above": 1000 + number}
    alert = owner.call("set_alert", symbol=symbol, condition=passing, interval="1m")
    owner.call("cancel_alert", alert_id=alert["alert_id"])
    with Stream(owner):
        owner.call("scan_markets", symbols=MARKETS, timeframe="1m", where=f"close > {number % 200}")
    if number % 10 == 0 and SOAK_S:
        owner.result("generate_chart", symbol=symbol, interval="1m")
        source = f"enter_long(close > sma(close, {rsi['period']}))\nexit_long(close < open)"
        run = {"source": source, "instrument": symbol, "timeframe": "1m", "window": {"bars": 500}}
        assert owner.call("run_script", **run)["status"] == "succeeded"
    if number % 200 == 5:
        exchange.live.drop()


@pytest.mark.timeout(300 + SOAK_S)
def test_memory_and_open_files_stay_flat():
    chance, samples = random.Random(1), []
    start = iso((Clock().now_ms() // MINUTE_MS - 1500) * MINUTE_MS)
    with Exchange() as exchange, Receiver() as receiver:
        for seed, market in enumerate(MARKETS):
            exchange.add(market, "1m", random_bars(1500, "1m", start=start, seed=seed))
        with serving(upstream_relay=exchange.url, delivery_allow="127.0.0.1") as (process, owner):
            hook = {"name": "hook", "url": receiver.url, "default": True}
            assert owner.http.post("/v1/targets", json=hook).is_success
            owner.call("subscribe_notifications")
            for market in MARKETS:
                for rule in ({"price_above": 101}, {"script": "close > sma(close, 5)"}):
                    owner.call(
                        "set_alert", symbol=market, condition=rule, interval="1m", repeat=True
                    )
            eventually(lambda: all(map(exchange.live.subscribed, MARKETS)), 100)
            server, ends_s = psutil.Process(process.pid), time.monotonic() + SOAK_S
            for number in count():
                one_round(number, owner, exchange, chance)
                samples.append((server.memory_info().rss / 2**20, server.num_fds()))
                if number >= LEAST_ROUNDS and time.monotonic() > ends_s:
                    break
                time.sleep(0.5 if SOAK_S else 0)
            fired = firings(owner, 1)
            receiver.wait_for(len(fired))

    size = len(samples) // 6
    sixths = [samples[n * size : (n + 1) * size] for n in range(6)]
    megabytes = [round(statistics.median(mb for mb, _ in part), 1) for part in sixths]
    files = [min(files for _, files in part) for part in sixths]
    print(f"{len(samples)} rounds, {len(fired)} firings; MB {megabytes}; open files {files}")
    assert megabytes[-1] < megabytes[2] * 1.05
    assert files[-1] <= max(files[:3]) + 8  # Pools fill, and the dropped feeds come back.
