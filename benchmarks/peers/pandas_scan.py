# /// script
# requires-python = ">=3.11"
# dependencies = ["pandas", "ta-lib"]
# ///
"""A scan as a loop over frames in memory. Arguments: an .npz of closes, and the rule's name."""

import json
import statistics
import sys
import time

import numpy as np
import pandas as pd
import talib


def oversold(close, last):
    rsi = talib.RSI(close, 14)
    return last(rsi, -1) < 45 and last(close, -1) > last(talib.SMA(close, 200), -1)


def crossing(close, last):
    fast, slow = talib.EMA(close, 12), talib.EMA(close, 26)
    return last(fast, -1) > last(slow, -1) and last(fast, -2) <= last(slow, -2)


def scan(column, last):
    """Columns are computed for the matches alone."""
    closes = {name: column(frame) for name, frame in frames.items()}
    rows = [
        (last(talib.RSI(close, 14), -1), name)
        for name, close in closes.items()
        if rule(close, last)
    ]
    return [name for _, name in sorted(rows)]


rule = {"oversold": oversold, "crossing": crossing}[sys.argv[2]]
frames = {name: pd.DataFrame({"close": close}) for name, close in np.load(sys.argv[1]).items()}
ways = {
    "series": (lambda frame: frame["close"], lambda values, row: values.iloc[row]),
    "arrays": (lambda frame: frame["close"].to_numpy(), lambda values, row: values[row]),
}
result = {}
for way, functions in ways.items():
    times = []
    for _ in range(9):
        started = time.process_time()
        result["matches"] = scan(*functions)
        times.append(time.process_time() - started)
    result[way] = statistics.median(times)
print(json.dumps(result))
