"""100 hourly candles over stdio from the stand-in exchange, which lists 1,000 markets. Figures are
the server's CPU time or the caller's wait, as a median of 25 calls. The npm server spaces all its
calls 300 ms apart.

*From launch* is a new process, on a data folder that holds neither the
listing nor the candles, or after a restart both; the peers keep nothing. A *new market* is fetched
by all three, and tapeline also checks its bars and commits them to disk; its recorder is off.
*Cached* is the same call again. The size is of the result's text, for Binance's BTCUSDT where
`../shared/data` has it. All three answers hold the same prices; ours has volumes to five digits.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from benchmarks.measure import Stdio, cpu_s, peer_command, tool_call, tool_text
from benchmarks.report import Row
from tapeline.core.clock import Clock
from tapeline.core.series import Series
from tapeline.core.times import HOUR_MS
from tests.support.bars import random_bars
from tests.support.command import TAPELINE, environment
from tests.support.exchange import Exchange
from tests.support.shared import DATA, real_bars

COINS = ["BTC", *(f"K{n}" for n in range(999))]
NPM, PYPI = "@mcpfun/mcp-server-ccxt", "mcp-ccxt"


def _up_to_now(bars):
    shift_ms = Clock().now_ms() // HOUR_MS * HOUR_MS + HOUR_MS - bars.available[-1]
    return Series(bars.time + shift_ms, bars.available + shift_ms, bars.columns)


def _proxied(exchange, request):
    """The npm server puts the whole URL after its proxy's address."""
    url = urlsplit(request.address)
    inner = replace(request, address=url.netloc + url.path, query=dict(parse_qsl(url.query)))
    return exchange.routes[inner.address](exchange, inner)


@contextmanager
def stand_in():
    with Exchange() as exchange:
        for seed, coin in enumerate(COINS):
            is_real = coin == "BTC" and DATA.exists()
            bars = real_bars("binance_BTCUSDT_1h", "1h") if is_real else random_bars(200, seed=seed)
            exchange.add(f"BINANCE:{coin}USDT", "1h", _up_to_now(bars.last(200)))
        exchange.routes["dapi.binance.com/dapi/v1/exchangeInfo"] = lambda *_: {"symbols": []}
        exchange.routes["https:*"] = _proxied
        yield exchange


def _ours(coin):
    return tool_call("get_market_data", symbol=f"BINANCE:{coin}USDT", klines=100, detail="compact")


def _theirs(tool):
    asked = {"exchange": "binance", "timeframe": "1h", "limit": 100}
    return lambda coin: tool_call(tool, symbol=f"{coin}/USDT", **asked)


def _measured(command, env, call):
    """Seconds by job, and the answer for BTC."""
    with Stdio(command, env) as server:
        answer = tool_text(server.send(call("BTC")))
        found = {"from launch, CPU": cpu_s(server.pid)}

        def timed(coin):
            cpu, wall = cpu_s(server.pid), time.perf_counter()
            tool_text(server.send(call(coin)))
            return cpu_s(server.pid) - cpu, time.perf_counter() - wall

        for job, coins in {"a new market": COINS[1:26], "cached": [COINS[25]] * 25}.items():
            found[f"{job}, CPU"], found[f"{job}, wall"] = np.median([*map(timed, coins)], axis=0)
    return found, answer


def _check_alike(ours, npm, pypi):
    """The peers' newest candle is the forming one."""
    rows = np.array(json.loads(ours)["data"]["klines@1h"]["rows"])[::-1][1:]
    listed, objects = np.array(json.loads(npm))[:-1], json.loads(pypi)["candles"][:-1]
    np.testing.assert_array_equal(rows[:, :4], listed[:, 1:5])
    np.testing.assert_allclose(rows[:, 4], listed[:, 5], rtol=1e-4)
    np.testing.assert_array_equal(rows[:, 3], [candle["close"] for candle in objects])


def rows():
    find = [shutil.which("npm"), "exec", "-y", "--package", NPM, "-c", "command -v mcp-server-ccxt"]
    npm = ["node", subprocess.check_output(find, text=True).strip()]
    pypi = peer_command("mcp_ccxt_server.py")
    with stand_in() as exchange, tempfile.TemporaryDirectory() as home:
        env = environment(home=home, upstream_relay=exchange.url, recorder_budget_mb=0)
        ours, text = _measured([*TAPELINE, "mcp", "stdio"], env, _ours)
        with Stdio([*TAPELINE, "mcp", "stdio"], env) as server:
            tool_text(server.send(_ours("BTC")))
            ours["after a restart, CPU"] = cpu_s(server.pid)
        proxy = {"USE_PROXY": "true", "PROXY_URL": f"{exchange.url}/"}
        peers = {
            NPM: _measured(npm, os.environ | proxy, _theirs("get-ohlcv")),
            PYPI: _measured([*pypi, exchange.url], None, _theirs("fetch_ohlcv")),
        }
    _check_alike(text, *(answer for _, answer in peers.values()))
    for job in ours:
        for peer, (theirs, _) in peers.items():
            its = theirs.get(job, theirs["from launch, CPU"])
            yield Row(f"100 candles, {job}", ours[job], "s", peer, its, 2)
    for peer, (_, answer) in peers.items():
        yield Row("100 compact candles", len(text), "bytes", peer, len(answer), 2)
