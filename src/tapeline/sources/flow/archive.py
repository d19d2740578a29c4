"""Binance's bulk files: a month of bars, or a day of open interest, in one download."""

import asyncio
import csv
import io
import zipfile
from collections.abc import Callable
from datetime import datetime
from hashlib import sha256

import numpy as np

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, iso, to_ms
from tapeline.net import failures
from tapeline.net.network import Network, Rate
from tapeline.sources.binance import BinanceSpot
from tapeline.sources.pages import checked

METRICS_STEP = Interval.parse("5m")
_NAME = "Binance's archive"
_MAX_CSV_BYTES = 64 * 2**20
_METRICS = {
    "oi": "sum_open_interest",
    "account_ratio": "count_long_short_ratio",
    "top_account_ratio": "count_toptrader_long_short_ratio",
    "top_position_ratio": "sum_toptrader_long_short_ratio",
}


class Archive:
    """A file that does not exist gives no rows."""

    def __init__(self, network: Network) -> None:
        self._upstream = network.upstream(_NAME, Rate(burst=100, per_second=40))

    async def month_of_bars(self, instrument: Instrument, interval: Interval, at_ms: int) -> Series:
        market, name = "spot" if instrument.kind == "spot" else "futures/um", instrument.native
        path = f"{market}/monthly/klines/{name}/{interval}/{name}-{interval}-{iso(at_ms)[:7]}.zip"
        return await self._read(path, lambda lines: _bars(lines, interval))

    async def day_of_metrics(self, instrument: Instrument, day_ms: int) -> Series:
        """Open interest and positioning at the end of each five minutes."""
        name = instrument.native
        path = f"futures/um/daily/metrics/{name}/{name}-metrics-{iso(day_ms)[:10]}.zip"
        return await self._read(path, lambda lines: _metrics(lines, day_ms))

    async def _read(self, path: str, parse: Callable[[list[str]], Series]) -> Series:
        url = f"https://data.binance.vision/data/{path}"
        reply = await self._upstream.send(url)
        if reply.status == 404:
            return Series.empty()
        content = self._upstream.successful(reply).content
        if not (await self._upstream.text(f"{url}.CHECKSUM")).startswith(
            sha256(content).hexdigest()
        ):
            raise failures.invalid(_NAME, "a file that does not match its checksum")
        with failures.parsing(_NAME):
            return await asyncio.to_thread(lambda: parse(_lines(content)))


def _lines(content: bytes) -> list[str]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as files:
            (file,) = files.infolist()
            if file.file_size > _MAX_CSV_BYTES:
                raise ValueError("too large")
            return files.read(file).decode().splitlines()
    except zipfile.BadZipFile as error:
        raise ValueError(error) from None


def _bars(lines: list[str], interval: Interval) -> Series:
    rows = [line for line in lines if line[:1].isdigit()]  # Only some files have a header.
    if not rows:
        return Series.empty()
    layout = {name: int(place) for name, place in BinanceSpot.layout.items()}
    table = np.loadtxt(rows, delimiter=",", usecols=list(layout.values()), ndmin=2)
    columns = dict(zip(layout, table.T.copy(), strict=True))
    stamps = columns.pop("time").astype(np.int64)
    times = np.where(stamps > 10**14, stamps // 1000, stamps)  # Spot has microseconds from 2025.
    bars = Series(times, times + interval.ms, columns).take(times % interval.ms == 0)
    return checked(_NAME, bars, interval, ALWAYS_OPEN)


def _metrics(lines: list[str], day_ms: int) -> Series:
    rows, step_ms = list(csv.DictReader(lines)), METRICS_STEP.ms
    stamps = np.array([to_ms(datetime.fromisoformat(row["create_time"])) for row in rows], np.int64)
    # Some files stamp each period's end, up to the next midnight, and others its start.
    are_ends = len(stamps) and stamps.max() >= day_ms + DAY_MS
    times, places = np.unique((stamps // step_ms - are_ends) * step_ms, return_index=True)
    columns = {}
    for name, heading in _METRICS.items():
        column = np.array([float(row[heading] or "nan") for row in rows])[places]
        columns[name] = np.where(column > 0, column, np.nan)  # An outage is filled with zeros.
    return Series(times, times + step_ms, columns)
