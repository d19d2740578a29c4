"""The promise: history replayed through the live path fires where one pass marks events.

The one pass is a run over the whole window, on another data folder. `REPLAY_SCALE=20` makes the
trial twenty times as long.
"""

import os
import random

import pytest

from tapeline.core.times import iso
from tests.support.alerts import firings, wait_until_watched
from tests.support.bars import random_bars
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


@pytest.mark.parametrize("history", HISTORIES)
def test_replay_fires_on_the_bars_that_a_run_marks(history, serve, exchange, clock, tmp_path):
    bars, other = HISTORIES[history]()
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    exchange.add("BINANCE:ETHUSDT", "1h", other)
    closes, chance = bars.available[-50 * SCALE :].tolist(), random.Random(history)
    makers = (ScriptMaker(f"{history}{n}", symbols=["ETHUSDT"]) for n in range(4 * SCALE))
    sources = [*WRITTEN, *(maker.definition() for maker in makers)]

    clock.set(closes[0] + 3000)
    live, source_of = serve(upstream_relay=exchange.url), {}
    for source in sources:
        rule = {"symbol": "BTCUSDT", "condition": {"script": source}, "repeat": True}
        answer = live.http.post("/v1/alerts", json=rule).json()
        assert "alert_id" in answer or "never be true" in answer["error"]["message"], answer
        source_of[answer.get("alert_id")] = source
    eventually(lambda: "btcusdt@kline_1h" in exchange.live.channels())
    # Most bars come one by one. Some come several at once, as after an outage.
    for row, closed_ms in enumerate(closes[1:], 1):
        if row == len(closes) // 2:
            live.restart()
        if chance.random() < 0.8 or closed_ms == closes[-1]:
            clock.set(closed_ms + 3000)
            wait_until_watched(live, judged_ms=closed_ms)
    fired = [(source_of[row["alert_id"]], row["bar_time"], row["event"]) for row in firings(live)]

    marked = []
    # Running totals count from a stored origin, which is set by the first use on a data folder.
    clock.set(closes[0] + 3000)
    one_pass = serve(upstream_relay=exchange.url, home=tmp_path / "one_pass", database_url=None)
    finished(one_pass, source="obv() > 0", instrument="BTCUSDT", timeframe="1h", window={"bars": 2})
    clock.set(closes[-1] + 3000)
    for source in sources:
        window = {"from": iso(closes[0])}
        run = finished(one_pass, source=source, instrument="BTCUSDT", timeframe="1h", window=window)
        events = every_row(one_pass, "events", run=run["id"])
        marked += [(source, event["time"], event["event"]) for event in events]
    assert len(marked) > 20
    assert sorted(fired) == sorted(marked)
    print(f"{len(sources)} scripts, {len(closes) - 1} bars, {len(marked)} events")
