"""The promise: history replayed through the live path fires where one pass marks events.

The one pass is a run over the whole window, on another data folder. `REPLAY_SCALE=20` makes the
trial twenty times as long.
"""

import os
import random

import pytest

from tapeline.core.times import HOUR_MS, iso
from tests.support.alerts import firings, wait_until_watched
from tests.support.bars import ms, random_bars
from tests.support.runs import every_row, finished
from tests.support.scripts import ScriptMaker
from tests.support.server import eventually
from tests.support.shared import real_bars

SCALE = int(os.environ.get("REPLAY_SCALE", 1))
WRITTEN = [
    "crossover(ema(close, 5), ema(close, 200))",
    "cipher_b().cross_up",
    'supertrend().flip_up or at("1d", rsi(close, 14) > 50) and crossunder(close, vwap())',
]
HISTORIES = {
    "made": lambda: (random_bars(6500, seed=1), random_bars(6500, seed=2)),
    "btc": lambda: (real_bars("binance_BTCUSDT_1h", "1h"), real_bars("binance_ETHUSDT_1h", "1h")),
    "pepe": lambda: (real_bars("binance_PEPEUSDT_1h", "1h"), real_bars("binance_ETHUSDT_1h", "1h")),
}


def check_replay(start, clock, closes, sources, is_ready=lambda: True):
    """`start(name)` gives a server on the data folder of that name."""
    clock.set(closes[0] + 3000)
    live, source_of, chance = start("live"), {}, random.Random(closes[0])
    for source in sources:
        rule = {"symbol": "BTCUSDT", "condition": {"script": source}, "repeat": True}
        answer = live.http.post("/v1/alerts", json=rule).json()
        assert "alert_id" in answer or "never be true" in answer["error"]["message"], answer
        source_of[answer.get("alert_id")] = source
    # Running totals count from a stored origin, which is set by the first use on a data folder.
    one_pass, market = start("one_pass"), {"instrument": "BTCUSDT", "timeframe": "1h"}
    finished(one_pass, source="obv() > 0", **market, window={"bars": 2})
    eventually(is_ready)
    # Most bars come one by one. Some come several at once, as after an outage.
    for row, closed_ms in enumerate(closes[1:], 1):
        if row == len(closes) // 2:
            live.restart()
        if chance.random() < 0.8 or closed_ms == closes[-1]:
            clock.set(closed_ms + 3000)
            wait_until_watched(live, judged_ms=closed_ms)
    fired = [(source_of[row["alert_id"]], row["bar_time"], row["event"]) for row in firings(live)]
    marked = []
    for source in sources:
        run = finished(one_pass, source=source, **market, window={"from": iso(closes[0])})
        events = every_row(one_pass, "events", run=run["id"])
        marked += [(source, event["time"], event["event"]) for event in events]
    assert len(marked) > 10
    assert sorted(fired) == sorted(marked)
    print(f"{len(sources)} scripts, {len(closes) - 1} bars, {len(marked)} events")


@pytest.mark.parametrize("history", HISTORIES)
def test_replay_fires_on_the_bars_that_a_run_marks(history, serve, exchange, clock, tmp_path):
    bars, other = HISTORIES[history]()
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    exchange.add("BINANCE:ETHUSDT", "1h", other)
    makers = (ScriptMaker(f"{history}{n}", symbols=["ETHUSDT"]) for n in range(4 * SCALE))
    check_replay(
        lambda name: serve(upstream_relay=exchange.url, home=tmp_path / name, database_url=None),
        clock,
        bars.available[-50 * SCALE :].tolist(),
        [*WRITTEN, *(maker.definition() for maker in makers)],
        lambda: "btcusdt@kline_1h" in exchange.live.channels(),
    )


def test_so_does_a_replay_of_scripts_that_read_fields(serve, clock, tmp_path):
    closes = [ms("2025-03-03") + hour * HOUR_MS for hour in range(40)]
    sources = [
        "change(funding_rate.rate_pct) != 0",
        "oi.oi > oi.oi[1] and buy_volume > sell_volume",
        "change(fear_greed.value) != 0",
    ]
    check_replay(lambda name: serve(demo=True, home=tmp_path / name), clock, closes, sources)
