"""Real market data beside the repository, read in place. Tests that need it skip without it."""

import gzip
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.interval import Interval
from tapeline.core.series import Series

DATA = Path(__file__).parents[3] / "shared" / "data"
_COLUMNS = {"taker_buy_volume": "buy_volume"} | {
    name: name for name in ("open", "high", "low", "close", "volume", "quote_volume", "trades")
}


def shared_file(relative):
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{relative}")
    return path


@cache
def real_bars(name, interval, calendar=ALWAYS_OPEN):
    """A file of `candles/`, such as `real_bars("binance_BTCUSDT_1h", "1h")`."""
    with gzip.open(shared_file(f"candles/{name}.csv.gz"), "rt") as file:
        header = file.readline().strip().split(",")
        table = dict(zip(header, np.loadtxt(file, delimiter=",").T.copy(), strict=True))
    time = table["open_time"].astype(np.int64)
    columns = {ours: table[theirs] for theirs, ours in _COLUMNS.items() if theirs in table}
    return Series(time, calendar.bar_closes(time, Interval.parse(interval)), columns)
