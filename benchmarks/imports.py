"""A million one-minute candles, read, checked and committed to SQLite by the import operation,
beside `pandas.read_csv` only parsing the same bytes. CPU time, median of three.
"""

import io
from itertools import count

import pandas as pd

from benchmarks.measure import median_s
from benchmarks.report import Row
from tapeline.cli.client import call_operation
from tapeline.core.settings import load_settings
from tapeline.operations.arguments import Upload
from tests.support.bars import random_bars

ROWS = 1_000_000


def _files():
    bars = random_bars(ROWS, "1m", start="2022-01-01", price=40_000)
    values = {name: bars[name] for name in ("open", "high", "low", "close", "volume")}
    times = pd.Series(bars.time.astype("M8[ms]"))
    yield "ISO times", pd.DataFrame({"time": times} | values).to_csv(index=False)
    yield "epoch times", pd.DataFrame({"time": bars.time} | values).to_csv(index=False)
    apart = {"date": times.dt.strftime("%Y.%m.%d"), "time": times.dt.strftime("%H:%M")}
    yield "MetaTrader's layout", pd.DataFrame(apart | values).to_csv(index=False, header=False)
    dotted = times.dt.strftime("%d.%m.%Y %H:%M")
    yield "day-first times", pd.DataFrame({"time": dotted} | values).to_csv(index=False)


def rows():
    settings, names = load_settings(offline=True), count()
    for label, text in _files():
        content = text.encode()

        def store(content=content):
            files = [Upload("bars.csv", content)]
            report = call_operation(
                settings, "import_files", {"symbol": next(names), "files": files}
            )
            assert report["added"] == ROWS

        theirs = median_s(lambda content=content: pd.read_csv(io.BytesIO(content)), 3)
        job = f"Import a million rows, {label}"
        yield Row(job, median_s(store, 3), "s", "pandas, parsing only", theirs, 1 / 2.5)
