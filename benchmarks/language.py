"""Scripts run on a million one-minute bars in memory. Ours includes checking the script; PyneCore's
leaves out its import and writes no output. Both must fire on the same bars after the warm-up.

Scans read 500 hourly instruments that a server has stored from a stand-in exchange, through MCP,
and count all of the server's CPU time. The peer loops over frames that it already holds, cut to the
same warm-up, stops at the first false term, and must give the same symbols in the same order. A
new rule is one that the server has not been sent before: it holds the bars from the scan before,
and computes every indicator afresh.
"""

import json
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.measure import Load, median_s, peer, tool_call, tool_text
from benchmarks.report import Row
from tapeline.core.interval import HOUR, MINUTE
from tapeline.core.times import HOUR_MS, iso
from tapeline.language import Inputs, compile_script, evaluate
from tests.support.bars import random_bars
from tests.support.command import serving
from tests.support.exchange import Exchange

SCRIPTS = {
    "rule": "crossover(ema(close, 20), ema(close, 50)) and rsi(close, 14) < 70"
    " and close > sma(close, 200)",
    "per_bar": """
@each_bar
def ratchet(previous, close, band):
    if isnan(previous) or close < previous:
        return band
    return max(previous, band)

close < ratchet(close, close - 3 * atr(22))[1]
""",
}
RULES = {
    "oversold": "rsi(close, 14) < 45 and close > sma(close, 200)",
    "crossing": "crossover(ema(close, 12), ema(close, 26))",
}
_SETTLED = 2000


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from _scripts(Path(folder))
        yield from _scans(Path(folder))


def _scripts(folder):
    bars = random_bars(1_000_000, "1m", price=50_000)
    np.savez(folder / "bars.npz", time=bars.time, **bars.columns)
    for name, job in (("rule", "A rule of four indicators"), ("per_bar", "An `@each_bar` stop")):

        def run(source=SCRIPTS[name]):
            state = compile_script(source).events["signal"].state
            return np.flatnonzero(evaluate([state], Inputs(bars, MINUTE))[0] == 1)

        theirs = peer("pynecore_scripts.py", folder / "bars.npz", name)
        differing = np.setxor1d(run(), theirs["fired"])
        assert len(run()) > 1000 and not (differing > _SETTLED).any(), differing
        yield Row(f"{job}, a million bars", median_s(run), "s", "PyneCore", theirs["seconds"], 50)


def _scans(folder):
    # An hour's close in the middle of the timing would add fetches to it.
    if (left_s := 3600 - time.time() % 3600) < 240:
        time.sleep(left_s + 5)
    now_ms = int(time.time() * 1000)
    start = iso(now_ms - now_ms % HOUR_MS - 600 * HOUR_MS)
    markets = {f"BINANCE:C{n}USDT": random_bars(600, start=start, seed=n) for n in range(500)}
    with Exchange() as exchange:
        for symbol, bars in markets.items():
            exchange.add(symbol, HOUR, bars)
        with serving(home=folder / "home", upstream_relay=exchange.url) as (process, owner):
            owner.call("save_watchlist", name="all", symbols=list(markets))
            while owner.call("scan_markets", watchlist="all", where="sma(close, 600) > 0").get(
                "pending"
            ):
                pass
            load = Load(f"{owner.url}/mcp", process.pid, owner.key, connections=1)
            for name, rule in RULES.items():
                yield from _scan_rows(folder, load, markets, name, rule)
            key = owner.key
        with serving(home=folder / "home", upstream_relay=exchange.url, key=key) as (
            process,
            owner,
        ):
            load = Load(f"{owner.url}/mcp", process.pid, key, connections=1)
            load.send(
                tool_call("scan_markets", symbols=["BINANCE:C0USDT"], where=RULES["oversold"])
            )
            cold_s, _ = load.per_call([_scan(RULES["oversold"])])
            yield Row("Scan of 500, oversold: the first, read from disk", cold_s)


def _scan(where, **more):
    sort = "rsi(close, 14)"
    return tool_call(
        "scan_markets", watchlist="all", where=where, columns=[sort], sort=sort, limit=500, **more
    )


def _scan_rows(folder, load, markets, name, rule):
    kept = compile_script(f"{rule} and rsi(close, 14) > 0").needs.bars.window.settled
    np.savez(folder / "closes.npz", **{s: bars["close"][-kept:] for s, bars in markets.items()})
    theirs = peer("pandas_scan.py", folder / "closes.npz", name)
    found = [row["symbol"] for row in json.loads(tool_text(load.send(_scan(rule))))["rows"]]
    assert found and found == theirs["matches"]
    fresh = (_scan(f"{rule} and close > {n / 1000}") for n in count())
    ours = float(np.median([load.per_call([next(fresh)])[0] for _ in range(15)]))
    job = f"Scan of 500, {name}: a new rule"
    yield Row(job, ours, "s", "pandas and TA-Lib", theirs["series"], 3)
    yield Row(job, ours, "s", "the same, on the frames' bare arrays", theirs["arrays"])
    # The markets are held for each instant asked about, so a new one has them all put together.
    instants = (iso(int(time.time() * 1000) - 1000 - n) for n in range(7))
    ours = float(np.median([load.per_call([_scan(rule, as_of=at)])[0] for at in instants]))
    job = f"Scan of 500, {name}: not held, from the cache of bars"
    yield Row(job, ours, "s", "pandas and TA-Lib", theirs["series"])
