"""Every request to the stand-in exchange takes 0.4 s. A *cold* call finds nothing of its pair
stored, on a server that has answered for another pair and records nothing; the figure is wall time,
the median of three pairs. Its chain is the longest run of requests, each sent after the last one's
reply, that any of its fields needs when asked for alone.
"""

import gc
import json
import statistics
import tempfile
import time

from benchmarks.measure import Load, tool_call, tool_text
from benchmarks.report import Row
from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tests.fields import world
from tests.support.bars import random_bars
from tests.support.command import serving
from tests.support.exchange import Exchange

LATENCY_S = 0.4
FIELDS = dict.fromkeys(
    (
        *("klines", "oi", "oi_change", "long_short_ratio", "basis", "heatmap_clusters", "cvd"),
        *("buy_sell_ratio", "trades_avg_size", "trades_kline", "trades_kline_spot"),
        *("trades_kline_futures", "spread_interexchange", "funding_rate", "funding_cumulative"),
        *("trades_spot", "trades_futures"),
    ),
    5,
) | dict.fromkeys(("price_change", "funding_next", "orderbook"), True)


class Arrivals(list):
    """The stand-in's log of requests, with when each came."""

    def append(self, request):
        super().append((time.perf_counter(), request))

    def longest_chain(self):
        length, answered = 0, 0
        for arrived, _ in self:
            if arrived >= answered:
                length, answered = length + 1, arrived + LATENCY_S
        return length


def _list_everywhere(exchange, coin):
    now_ms = exchange.clock.now_ms()
    start = iso((now_ms // DAY_MS - 9) * DAY_MS)
    hours, minutes = random_bars(24 * 11, start=start), random_bars(1440 * 11, "1m", start=start)
    for market in world.MARKETS:
        step_ms = world.FUNDING_HOURS.get(market, 8) * HOUR_MS
        traits = {
            "book": world.book(market),
            "tape": [(t - world.NOW + now_ms, *rest) for t, *rest in world.tape(market)[-500:]],
            "funding": [((now_ms // step_ms - n) * step_ms, 1e-5) for n in range(99, -3, -1)],
            "oi": lambda _: 1000,
            "longs": lambda _: 0.6,
        }
        exchange.add(market.replace("BTC", coin), "1h", hours, **traits)
        exchange.add(market.replace("BTC", coin), "1m", minutes)


def _cold(home):
    coins = [f"CO{first}{second}" for first in "AB" for second in "ABCDEFGHIJKL"]
    with Exchange() as exchange:
        for coin in coins:
            _list_everywhere(exchange, coin)
        gc.freeze()  # The stand-in must not pause to look through its markets.
        with serving(home=home, upstream_relay=exchange.url, recorder_budget_mb=0) as (
            process,
            owner,
        ):
            ours = Load(f"{owner.url}/mcp", process.pid, owner.key)

            def cold(fields):
                time.sleep(4)  # A wait for a rate limit must not pass for a link of a chain.
                exchange.requests = Arrivals()
                began = time.perf_counter()
                call = tool_call("get_market_data", symbol=f"{coins.pop()}USDT", **fields)
                answer = json.loads(tool_text(ours.send(call)))
                took = time.perf_counter() - began
                assert len(answer["data"]) == len(fields), answer
                return took, exchange.requests.longest_chain()

            cold(FIELDS)
            exchange.fail("delay", seconds=LATENCY_S)
            chain = max(cold({name: count})[1] for name, count in FIELDS.items())
            took = [cold(FIELDS)[0] for _ in range(3)]
    job, peer = (
        f"A cold call for {len(FIELDS)} fields, six venues",
        f"Its chain of {chain} requests",
    )
    yield Row(job, statistics.median(took), "s", peer, chain * LATENCY_S, 1 / 1.5)


def rows():
    with tempfile.TemporaryDirectory() as home:
        yield from _cold(home)
