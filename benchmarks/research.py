"""A long-only crossing of two averages with a fee, filled at the next open. Each side computes
the indicators, the trades' records and the statistics from bars that are in memory; the numbers of
trades must agree. CPU time of all threads, warm, as a median.

A run here also checks the script, fingerprints the data and compares with buy-and-hold; a sweep
adds its walk-forward and deflated Sharpe ratio. Through MCP it is the server's CPU time, which
includes storing the job and its results. vectorbt gets the faster of its two engines, and computes
each average once. tradingview-mcp-server's function is called without its MCP layer; it fetches
the bars from loopback on each call, as it always does, and fills at the signal's own close.
"""

import json
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.measure import Load, median_s, peer, tool_call, tool_text
from benchmarks.report import Row
from tapeline.core.caller import OWNER
from tapeline.research.runs.execute import execute
from tapeline.research.runs.request import RunRequest, Span, Terms
from tapeline.research.runs.work import Progress
from tests.support.bars import random_bars
from tests.support.command import serving
from tests.support.runs import imported
from tests.support.server import Server

SCRIPT = """
fast_length, slow_length = input(20), input(50)
fast, slow = sma(close, fast_length), sma(close, slow_length)
enter_long(crossover(fast, slow))
exit_long(crossunder(fast, slow))
"""
GRID = {"fast_length": list(range(2, 42, 2)), "slow_length": list(range(45, 245, 10))}
COSTS = {"fee_bps": 1, "slippage_bps": 0}
BARS = {"MILLION": (1_000_000, "1m"), "SWEPT": (10_000, "1h"), "YEARS": (17_520, "1h")}


def _bars(name):
    return random_bars(*BARS[name], start="2022-01-01", price=30_000)


def _in_process(server, name, sweep):
    request = RunRequest(
        source=SCRIPT,
        instruments=[f"FILE:{name}"],
        timeframe=BARS[name][1],
        span=Span(time.time_ns() // 10**6),
        terms=Terms(**COSTS),
        sweep=sweep,
    )

    def job():
        return server.run(lambda parts: execute(parts, OWNER, request, Progress()))

    return median_s(job, 9), job()


def _through_mcp(load, name, source=SCRIPT, **arguments):
    """The first call's time, the usual time, and the summary."""
    call = tool_call(
        "run_script", source=source, instrument=f"FILE:{name}", costs=COSTS, **arguments
    )
    first, *later = (load.per_call([call])[0] for _ in range(12))
    return first, median(later), json.loads(tool_text(load.send(call)))["summary"]


def _peer_on(script, name, before, after):
    bars = _bars(name)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "bars.npz"), time=bars.time, **bars.columns)
        return peer(script, *before, path, *after)


@contextmanager
def _as_yahoo(bars):
    quote = {name: bars[name].tolist() for name in ("open", "high", "low", "close", "volume")}
    result = {"timestamp": (bars.time // 1000).tolist(), "indicators": {"quote": [quote]}}
    body = json.dumps({"chart": {"result": [result]}}).encode()

    class Chart(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Chart) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _assert_alike(ours, theirs):
    # Averages that tie are equal here; elsewhere rounding decides, which can add a crossing.
    np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=1)


def rows():
    with tempfile.TemporaryDirectory() as home:
        with Server(home=home) as server:
            for name in BARS:
                imported(server, name, _bars(name))
            single_s, single = _in_process(server, "MILLION", {})
            sweep_s, swept = _in_process(server, "SWEPT", GRID)
            key = server.key
        with serving(home=home, key=key) as (process, owner):
            load = Load(f"{owner.url}/mcp", process.pid, key, connections=1)
            cold_s, single_mcp_s, _ = _through_mcp(load, "MILLION")
            _, sweep_mcp_s, _ = _through_mcp(load, "SWEPT", sweep=GRID)
            _, small_mcp_s, small = _through_mcp(load, "YEARS", SCRIPT.replace("sma", "ema"))

    job = "Backtest on a million bars"
    theirs = _peer_on("vectorbt_backtests.py", "MILLION", [], [20, 50])
    _assert_alike([single.summary["trade_count"]], theirs["trade_count"])
    best_s = min(theirs["seconds"].values())
    yield Row(job, single_s, "s", "vectorbt", best_s, 3)
    yield Row(f"{job}, through MCP", single_mcp_s, "s", "vectorbt, in process", best_s)
    yield Row(f"{job}, a new server's first call", cold_s)
    theirs = _peer_on("backtesting_backtests.py", "MILLION", ["time"], [20, 50])
    _assert_alike(single.summary["trade_count"], theirs["trade_count"])
    yield Row(job, single_s, "s", "backtesting.py", theirs["seconds"], 2)

    job = "Sweep of 400 settings on 10,000 bars"
    lengths = [",".join(map(str, values)) for values in GRID.values()]
    theirs, grid = _peer_on("vectorbt_backtests.py", "SWEPT", [], lengths), swept.tables["grid"]
    in_order = np.lexsort((grid["setting.slow_length"], grid["setting.fast_length"]))
    _assert_alike(grid["trade_count"][in_order], theirs["trade_count"])
    best_s = min(theirs["seconds"].values())
    yield Row(job, sweep_s, "s", "vectorbt", best_s, 20)
    yield Row(f"{job}, through MCP", sweep_mcp_s, "s", "vectorbt, in process", best_s)

    with _as_yahoo(_bars("YEARS")) as url:
        theirs = peer("tradingview_mcp_backtests.py", url)
    _assert_alike(small["trade_count"], theirs["trade_count"])
    job = "Backtest on two years of hourly bars, through MCP"
    yield Row(job, small_mcp_s, "s", "tradingview-mcp-server", theirs["seconds"], 2)
