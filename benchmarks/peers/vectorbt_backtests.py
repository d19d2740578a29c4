# /// script
# requires-python = ">=3.11"
# dependencies = ["vectorbt[rust]==1.2.0"]
# ///
"""Crossing averages in vectorbt, for each pair of lengths: `BARS.npz FAST,... SLOW,...`."""

import json
import statistics
import sys
import time
from itertools import product

import numpy as np
import pandas as pd
import vectorbt as vbt

bars = np.load(sys.argv[1])
index = pd.to_datetime(bars["time"], unit="ms")
opens, close = (pd.Series(bars[name], index) for name in ("open", "close"))
pairs = list(product(*([int(n) for n in each.split(",")] for each in sys.argv[2:4])))
vbt.settings.returns["year_freq"] = "365.25 days"


def job():
    # Each length is computed once, as it is on our side.
    lengths = sorted({length for pair in pairs for length in pair})
    averages = vbt.MA.run(close, lengths).ma.to_numpy()
    fast, slow = (
        pd.DataFrame(averages[:, [lengths.index(pair[side]) for pair in pairs]], index)
        for side in (0, 1)
    )
    portfolio = vbt.Portfolio.from_signals(
        close,
        fast.vbt.crossed_above(slow).vbt.signals.fshift(1),
        fast.vbt.crossed_below(slow).vbt.signals.fshift(1),
        price=opens,
        init_cash=100_000,
        fees=1e-4,
        freq=index[1] - index[0],
    )
    portfolio.max_drawdown(), portfolio.trades.win_rate()
    return {
        "trade_count": portfolio.trades.count().tolist(),
        "return_pct": (100 * portfolio.total_return()).tolist(),
        "sharpe": portfolio.sharpe_ratio().tolist(),
    }


fastest = {}  # "auto" is the Rust engine wherever that has the function.
for engine in ("auto", "numba"):
    vbt.settings["engine"] = engine
    answer, times = job(), []
    for _ in range(5):
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    fastest[engine] = statistics.median(times)
print(json.dumps(answer | {"seconds": fastest}))
