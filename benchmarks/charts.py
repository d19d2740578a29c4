"""The default chart at 1920 by 1080: candles, volume and four EMAs, then Cipher B and MACD panes.
Times are CPU, from bars in memory to PNG bytes, with another window of bars each time. Ours include
computing the indicators; mplfinance is given them, draws no legend, and packs its PNG at level 1.
The rows for a server are on the demo's bars, and none is answered from its cache."""

import io
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import Load, median_s, peer, tool_call
from benchmarks.report import Row
from tapeline.charts.chart import Look
from tapeline.charts.png import to_png
from tapeline.core.interval import HOUR
from tapeline.indicators import Frame
from tapeline.indicators.chart_names import choose_all
from tests.charts.drawing import chart_of
from tests.support.bars import random_bars
from tests.support.command import TAPELINE, environment, serving

USUAL = ("ema_stack", "cipher_b", "macd")
WARM_UP = max(one.setup.memory.to_load(HOUR) for one in choose_all(USUAL))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield _against_mplfinance(200, 20, Path(folder))
        yield _against_mplfinance(5000, 50, Path(folder))
        yield from _served()
        yield _command(Path(folder))


def _against_mplfinance(shown: int, target: int, folder: Path) -> Row:
    history, starts = random_bars(WARM_UP + shown + 100), count()

    def draw() -> bytes:
        start = next(starts)
        bars = history.take(slice(start, start + WARM_UP + shown))
        return to_png(chart_of(bars, *USUAL, count=shown).scene(Look()))

    columns = {"time": history.time, **history.columns}
    for one in choose_all(USUAL):
        columns |= one.setup.compute(Frame(history, HOUR))
    dots = ("buy", "sell", "buy_small", "sell_small", "rsi_oversold", "rsi_overbought")
    columns["dots"] = np.where(sum(columns[name] for name in dots) > 0, columns["wt2"], np.nan)
    np.savez(folder / "bars.npz", **{name: values[-shown:] for name, values in columns.items()})
    theirs = peer("mplfinance_chart.py", folder / "bars.npz", 7 if shown < 1000 else 3)
    assert tuple(theirs["size"]) == Image.open(io.BytesIO(draw())).size
    job = f"A chart of {shown:,} bars"
    return Row(job, median_s(draw, 31), peer="mplfinance", theirs=theirs["seconds"], target=target)


def _served() -> Iterator[Row]:
    sizes = count(180)
    with serving("--demo") as (process, owner):
        mcp, other = (Load(f"{owner.url}/mcp", process.pid, owner.key, 1) for _ in range(2))

        def charts(number: int) -> list[bytes]:
            return [
                tool_call("generate_chart", symbol="BTCUSDT", bars=next(sizes))
                for _ in range(number)
            ]

        yield Row("A server's first chart, with imports and simulating", mcp.per_call(charts(1))[0])
        yield Row("A chart through MCP", mcp.per_call(charts(20))[0])
        paths = [f"/v1/chart?symbol=BTCUSDT&bars={next(sizes)}" for _ in range(20)]
        yield Row("A chart through REST", mcp.per_call(paths)[0])

        waits = []
        with ThreadPoolExecutor(1) as pool:
            drawing = pool.submit(mcp.per_call, charts(60))
            while not drawing.done():
                candles = tool_call("get_market_data", symbol="BTCUSDT", timeframe="4h", klines=100)
                waits.append(other.per_call([candles])[1])
                time.sleep(0.005)
        job = "A candle call's wall time while charts are drawn without pause"
        yield Row(f"{job}, median", statistics.median(waits))
        yield Row(f"{job}, 99th percentile", float(np.percentile(waits, 99)))


def _command(folder: Path) -> Row:
    command = [*TAPELINE, "chart", "--demo", "-o", str(folder / "chart.png")]

    def run() -> None:
        subprocess.run(command, env=environment(), check=True, capture_output=True)

    return Row("`tapeline chart` with no server, wall time", median_s(run, 3, time.perf_counter))
