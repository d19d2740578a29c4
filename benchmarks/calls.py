"""Server CPU for each call over HTTP, on eight connections, with hourly bars already stored.
tapeline checks a key and the arguments; the peers check no credential. A *repeated* call is
answered from tapeline's cache of answers, and the TypeScript SDK sends the same bytes from memory.
With a *moving* window nothing is cached, and FastMCP works on a pandas frame in memory. The start
is wall time from launch to the reply to `tools/list`, on an existing data folder. tapeline answers
that from the list that it kept, and loads the rest afterwards; the first start after an upgrade has
no such list.
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import HELLO, Load, Stdio, message, peer_command, tool_call, tool_text
from benchmarks.report import Row
from tapeline.core.times import iso
from tests.support.bars import random_bars
from tests.support.command import TAPELINE, environment, serving
from tests.support.exchange import Exchange
from tests.support.node import node_command

BARS = random_bars(12_000, start="2024-01-01", price=60_000)
MARKET = {"symbol": "BINANCE:BTCUSDT", "timeframe": "1h"}
FOUR = [
    {"id": "rsi_7", "type": "rsi", "period": 7},
    {"id": "rsi_21", "type": "rsi", "period": 21},
    {"id": "macd", "type": "macd", "fast": 12, "slow": 26, "signal": 9},
    {"id": "adx_14", "type": "adx", "period": 14},
]


@contextmanager
def peer_server(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Load(process.stdout.readline().strip(), process.pid)
        finally:
            process.terminate()


def cpu_per_call(load, requests):
    """The median of five parts, after a sixth to warm up."""
    return statistics.median([load.per_call(requests[part::6])[0] for part in range(6)][1:])


def moving(tool, **arguments):
    return [tool_call(tool, **MARKET, **arguments, as_of=iso(t)) for t in BARS.available[2000:8000]]


def figures(reply):
    data = json.loads(tool_text(reply))["data"]
    if "indicators" not in data:
        return [[row["close"], row["volume"]] for row in data["klines@1h"]]
    rows = [row for each in data["indicators"].values() for row in each["values"]]
    return [value for row in rows for value in row.values() if isinstance(value, float)]


def _repeated(ours, folder):
    as_of = iso(BARS.available[-1])
    calls = [tool_call("get_market_data", **MARKET, klines=100, as_of=as_of) for _ in range(24_000)]
    (folder / "text").write_text(text := tool_text(ours.send(calls[0])))
    with peer_server(*node_command("fixed_text_server.mjs", folder / "text")) as theirs:
        theirs.send(message("initialize", HELLO, id=0))
        assert tool_text(theirs.send(calls[0])) == text
        both = cpu_per_call(ours, calls), cpu_per_call(theirs, calls)
    yield Row("100 candles over MCP, repeated", both[0], "s", "TypeScript SDK", both[1], 2)


def _moving(ours, folder):
    times = {"time": [iso(each) for each in BARS.time]}
    pd.DataFrame(times | dict(BARS.columns)).to_csv(folder / "bars.csv", index=False)
    jobs = {
        "100 candles": (moving("get_market_data", klines=100), 2),
        "Four indicators, 60 rows": (moving("get_market_indicators", limit=60, indicators=FOUR), 5),
    }
    with peer_server(*peer_command("fastmcp_indicators.py"), folder / "bars.csv") as theirs:
        for job, (calls, target) in jobs.items():
            answers = [figures(side.send(calls[0])) for side in (ours, theirs)]
            np.testing.assert_allclose(*answers, rtol=1e-6)
            both = cpu_per_call(ours, calls), cpu_per_call(theirs, calls)
            yield Row(f"{job} over MCP, moving", both[0], "s", "FastMCP", both[1], target)
    route = "/v1/klines?symbol=BINANCE:BTCUSDT&timeframe=1h&limit=100&as_of="
    yield Row(
        "100 candles over REST, moving",
        cpu_per_call(ours, [route + t for t in times["time"][2000:8000]]),
    )


def _start(command):
    """Seconds from launch to the list of tools, and that list."""
    started = time.perf_counter()
    with Stdio(command, environment()) as server:
        tools = json.loads(server.send(message("tools/list", id=2)))["result"]["tools"]
        return time.perf_counter() - started, tools


def _stdio(folder):
    ours = [*TAPELINE, "mcp", "stdio"]
    (folder / "tools.json").write_text(json.dumps(tools := _start(ours)[1]))
    theirs = [*peer_command("fastmcp_stdio.py"), folder / "tools.json"]
    assert len(_start(theirs)[1]) == len(tools)
    both = np.median([[_start(ours)[0], _start(theirs)[0]] for _ in range(9)], axis=0)
    yield Row(f"Start over stdio, {len(tools)} tools", both[0], "s", "FastMCP", both[1], 1)
    unkept = []
    for _ in range(5):
        Path(os.environ["TAPELINE_HOME"], "tools.cache").unlink()
        unkept.append(_start(ours)[0])
    yield Row("The same, after an upgrade", np.median(unkept), "s", "FastMCP", both[1], 1)


def rows():
    with tempfile.TemporaryDirectory() as name, Exchange() as exchange:
        exchange.add(MARKET["symbol"], "1h", BARS)
        with serving(upstream_relay=exchange.url) as (process, owner):
            ours = Load(f"{owner.url}/mcp", process.pid, owner.key)
            for as_of in BARS.available[999::500]:
                ours.send(tool_call("get_market_data", **MARKET, klines=1000, as_of=iso(as_of)))
            yield from _repeated(ours, Path(name))
            yield from _moving(ours, Path(name))
        yield from _stdio(Path(name))
