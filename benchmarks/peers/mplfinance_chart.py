# /// script
# dependencies = ["mplfinance", "six"]
# ///
"""mplfinance drawing the default chart from computed columns. Prints its CPU time and size."""

import io
import json
import statistics
import sys
import time

import matplotlib
import mplfinance as mpf
import numpy as np
import pandas as pd
from PIL import Image

matplotlib.use("Agg")
import matplotlib.pyplot as plt

columns = dict(np.load(sys.argv[1]))
frame = pd.DataFrame(columns, index=pd.to_datetime(columns.pop("time"), unit="ms"))
waves = ("wt1", "wt2", "rsi", "stoch_k", "stoch_d")
fills = [{"y1": columns[x], "alpha": 0.4} for x in ("wt1", "wt2", "vwap", "money_flow")]


def draw():
    plots = [
        *(mpf.make_addplot(frame[f"ema_{n}"], secondary_y=False) for n in (8, 21, 50, 200)),
        mpf.make_addplot(frame["wt1"], panel=1, secondary_y=False, fill_between=fills),
        *(mpf.make_addplot(frame[x], panel=1, secondary_y=False) for x in waves[1:]),
        mpf.make_addplot(frame["dots"], panel=1, secondary_y=False, type="scatter"),
        mpf.make_addplot(frame["histogram"], panel=2, secondary_y=False, type="bar"),
        *(mpf.make_addplot(frame[x], panel=2, secondary_y=False) for x in ("macd", "signal")),
    ]
    figure, _ = mpf.plot(
        frame,
        type="candle",
        volume=True,
        volume_panel=0,
        addplot=plots,
        panel_ratios=(3.2, 1.4, 1),
        figsize=(19.2, 10.8),
        warn_too_much_data=10**6,
        returnfig=True,
    )
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100, pil_kwargs={"compress_level": 1})
    plt.close(figure)
    return file


size, times = Image.open(draw()).size, []
for _ in range(int(sys.argv[2])):
    started = time.process_time()
    draw()
    times.append(time.process_time() - started)
print(json.dumps({"seconds": statistics.median(times), "size": size}))
