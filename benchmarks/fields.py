"""Every request to the stand-in exchange takes 0.4 s. A *cold* call finds nothing of its pair
stored, on a server that has answered for another pair and records nothing; the figure is wall time,
the median of three pairs. Its chain is the longest run of requests, each sent after the last one's
reply, that any of its fields needs when asked for alone. Candles are Binance's hourly BTCUSDT where
`../shared/data` has them, else a seeded walk. All three answers hold the same prices, ours has
volumes to five digits, and sizes are of the result's text.
"""

import asyncio
import gc
import json
import os
import statistics
import tempfile
import time
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from mcp import Client, StdioServerParameters

from benchmarks.measure import Load, peer_command, tool_call, tool_text
from benchmarks.report import Row
from tapeline.core.clock import Clock
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tests.fields import world
from tests.support.bars import random_bars
from tests.support.command import serving
from tests.support.exchange import Exchange
from tests.support.shared import DATA, real_bars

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


def _peer_text(server, tool, **arguments):
    async def call():
        async with Client(server, mode="legacy") as client:
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return result.content[0].text

    return asyncio.run(call())


def _candles_up_to_now():
    bars = random_bars(200, price=80_000)
    if DATA.exists():
        bars = real_bars("binance_BTCUSDT_1h", "1h").last(200)
    shift_ms = Clock().now_ms() // HOUR_MS * HOUR_MS - bars.available[-1]
    return Series(bars.time + shift_ms, bars.available + shift_ms, bars.columns)


def _proxied(exchange, request):
    """The npm server puts the whole URL after its proxy's address."""
    url = urlsplit(request.address)
    inner = replace(request, address=url.netloc + url.path, query=dict(parse_qsl(url.query)))
    return exchange.routes[inner.address](exchange, inner)


def _compact(home):
    asked = {"exchange": "binance", "symbol": "BTC/USDT", "timeframe": "1h", "limit": 100}
    with Exchange() as exchange:
        exchange.add("BINANCE:BTCUSDT", "1h", _candles_up_to_now())
        exchange.routes["dapi.binance.com/dapi/v1/exchangeInfo"] = lambda *_: {"symbols": []}
        exchange.routes["https:*"] = _proxied
        proxy = {"USE_PROXY": "true", "PROXY_URL": f"{exchange.url}/"}
        npx = ["-y", "@mcpfun/mcp-server-ccxt"]
        npm = StdioServerParameters(command="npx", args=npx, env=os.environ | proxy)
        python, script = peer_command("mcp_ccxt_server.py")
        pypi = StdioServerParameters(
            command=python, args=[script, exchange.url], env={**os.environ}
        )
        texts = {
            "@mcpfun/mcp-server-ccxt": _peer_text(npm, "get-ohlcv", **asked),
            "mcp-ccxt": _peer_text(pypi, "fetch_ohlcv", **asked),
        }
        with serving(home=home, upstream_relay=exchange.url) as (process, owner):
            call = tool_call(
                "get_market_data", symbol="BINANCE:BTCUSDT", klines=100, detail="compact"
            )
            ours = tool_text(Load(f"{owner.url}/mcp", process.pid, owner.key).send(call))
    rows = np.array(json.loads(ours)["data"]["klines@1h"]["rows"])[::-1]
    listed, objects = map(json.loads, texts.values())
    np.testing.assert_array_equal(rows[:, :4], np.array(listed)[:, 1:5])
    np.testing.assert_allclose(rows[:, 4], np.array(listed)[:, 5], rtol=1e-4)
    np.testing.assert_array_equal(rows[:, 3], [candle["close"] for candle in objects["candles"]])
    for peer, text in texts.items():
        yield Row("100 compact candles", len(ours), "bytes", peer, len(text), 2)


def rows():
    for job in (_compact, _cold):
        with tempfile.TemporaryDirectory() as home:
            yield from job(home)
