# /// script
# requires-python = ">=3.11"
# dependencies = ["pandas", "ta-lib"]
# ///
"""Alerts as a loop over frames in memory. Arguments: an .npz of closes, the rules, and how many
of the newest bars to judge."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import talib


def crossing(close, a, b, _level):
    fast, slow = talib.EMA(close, a), talib.EMA(close, b)
    return lambda at: at(fast) > at(slow)


def oversold(close, a, b, level):
    rsi, average = talib.RSI(close, a), talib.SMA(close, b)
    return lambda at: at(rsi) < 25 + level and at(close) > at(average)


def breakout(close, a, b, level):
    average, spread = talib.SMA(close, b), talib.STDDEV(close, a)
    return lambda at: at(close) > at(average) + (1 + level / 10) * at(spread)


KINDS = {"crossing": crossing, "oversold": oversold, "breakout": breakout}
closes = np.load(sys.argv[1])
rules = json.loads(Path(sys.argv[2]).read_text())
frames = {name: pd.DataFrame({"close": closes[name]}) for name in closes}


def judge(back, as_arrays):
    """Each rule gets only the bars that its averages need to settle."""
    columns = {name: frame["close"].iloc[: len(frame) - back] for name, frame in frames.items()}
    if as_arrays:
        columns = {name: column.to_numpy() for name, column in columns.items()}
    fired = []
    for number, (market, kind, a, b, level) in enumerate(rules):
        bars = {"crossing": 12 * b, "oversold": max(24 * a, b), "breakout": b}[kind] + 2
        if as_arrays:
            holds = KINDS[kind](columns[market][-bars:], a, b, level)
            is_new = holds(lambda values: values[-1]) and not holds(lambda values: values[-2])
        else:
            holds = KINDS[kind](columns[market].iloc[-bars:], a, b, level)
            is_new = holds(lambda it: it.iat[-1]) and not holds(lambda it: it.iat[-2])
        if is_new:
            fired.append(number)
    return fired


result = {}
for name, as_arrays in (("pandas", False), ("arrays", True)):
    times, result["fired"] = [], []
    for back in reversed(range(int(sys.argv[3]))):
        started = time.process_time()
        result["fired"].append(judge(back, as_arrays))
        times.append(time.process_time() - started)
    result[name] = statistics.median(times)
print(json.dumps(result))
