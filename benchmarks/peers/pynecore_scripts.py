# /// script
# requires-python = ">=3.11"
# dependencies = ["pynesys-pynecore>=6.11", "numpy"]
# ///
"""Runs a PyneCore script on bars in memory. Arguments: an .npz of bars, and the script's name."""

import json
import sys
import tempfile
import time
from datetime import time as clock
from pathlib import Path

import numpy as np
from pynecore.core.script_runner import ScriptRunner
from pynecore.core.syminfo import SymInfo, SymInfoInterval, SymInfoSession
from pynecore.types.ohlcv import OHLCV

HEAD = '''"""
@pyne
"""
from pynecore import Persistent
from pynecore.lib import close, na, script, ta


@script.indicator(title="Benchmark")
def main():
'''
BODIES = {
    "rule": """
    crossed = ta.crossover(ta.ema(close, 20), ta.ema(close, 50))
    strength = ta.rsi(close, 14)
    mean = ta.sma(close, 200)
    return {"signal": crossed and strength < 70 and close > mean}
""",
    "per_bar": """
    level: Persistent[float] = na(float)
    band = close - 3 * ta.atr(22)
    broke = close < level
    if na(level) or broke:
        level = band
    else:
        level = max(level, band)
    return {"signal": broke}
""",
}
MARKET = SymInfo(
    prefix="SIM",
    description="Random walk",
    ticker="WALK",
    currency="USD",
    period="1",
    type="crypto",
    mintick=0.01,
    pricescale=100,
    pointvalue=1,
    mincontract=0.001,
    timezone="UTC",
    opening_hours=[SymInfoInterval(day, clock(0), clock(23, 59, 59)) for day in range(7)],
    session_starts=[SymInfoSession(day, clock(0)) for day in range(7)],
    session_ends=[SymInfoSession(day, clock(23, 59, 59)) for day in range(7)],
)

columns = np.load(sys.argv[1])
names = ("time", "open", "high", "low", "close", "volume")
bars = list(map(OHLCV, *(columns[name].tolist() for name in names)))
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "benchmark.py"
    path.write_text(HEAD + BODIES[sys.argv[2]])
    runner = ScriptRunner(path, bars, MARKET, lossless_prices=True, lossless_volume=True)
    started = time.process_time()
    fired = [row for row, (_, plots) in enumerate(runner.run_iter()) if plots["signal"]]
    print(json.dumps({"seconds": time.process_time() - started, "fired": fired}))
