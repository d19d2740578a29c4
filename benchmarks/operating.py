"""Capacity of a real `tapeline serve`. *Workers*: repeated calls for 100 candles on 256
connections, as the CPU time of the busiest process for each call, which is what bounds calls a
second when each has a core. *Writes* save a script each, and count tapeline's CPU, not
PostgreSQL's. *Streams* are idle and subscribed. The backup is of a million imported bars, in wall
time.
"""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.measure import Load, cpu_s, tool_call
from benchmarks.report import Row
from tapeline.store import series
from tapeline.store.backup import back_up, restore
from tapeline.store.database import FILE_NAME, migrate, sqlite_engine, transaction
from tests.support.alerts import Stream
from tests.support.bars import random_bars
from tests.support.command import serving
from tests.support.postgres import Postgres

STREAMS = 2000
CANDLES = {"symbol": "BTCUSDT", "klines": 100, "as_of": "2025-01-01T00:00:00Z"}


def _busiest_s(workers, home):
    with serving("--demo", "--workers", str(workers), home=home) as (process, owner):
        load = Load(f"{owner.url}/mcp", process.pid, owner.key, connections=256)
        calls, times = [tool_call("get_market_data", **CANDLES)] * 12_800, []
        load.per_call(calls[:2560])
        pids = [process.pid, *(each.pid for each in psutil.Process(process.pid).children())]
        for _ in range(3):
            before = [cpu_s(pid) for pid in pids]
            load.per_call(calls)
            times.append(max(cpu_s(pid) - was for pid, was in zip(pids, before, strict=True)))
        return statistics.median(times) / len(calls)


def _one_replica(name, **settings):
    with serving(**settings) as (process, owner):
        load = Load(f"{owner.url}/mcp", process.pid, owner.key)
        saves = [tool_call("save_script", slug=f"s{n}", source="close > 1") for n in range(440)]
        load.per_call(saves[:40])
        yield Row(f"A write on {name}", load.per_call(saves[40:])[0])
        if name == "PostgreSQL":
            owner.call("subscribe_notifications")
            memory = psutil.Process(process.pid).memory_info
            before = memory().rss
            with ExitStack() as streams:
                for _ in range(STREAMS):
                    assert streams.enter_context(Stream(owner, paused=True)).reply.status == 200
                each_kb = (memory().rss - before) / STREAMS / 1024
            yield Row(f"Memory for each of {STREAMS:,} streams", each_kb, "KB")


def _moving(folder, url):
    migrate(engine := sqlite_engine(folder / FILE_NAME))
    with transaction(engine, writes=True) as connection:
        key = series.SeriesKey("bars", "FILE:MINE", "1m")
        series.replace(connection, key, random_bars(10**6, "1m"), [])
    engine.dispose()
    began_s = time.perf_counter()
    back_up(folder, None, folder / "backup.db")
    yield Row("Backup of a million bars", time.perf_counter() - began_s)
    began_s = time.perf_counter()
    restore(folder, url, folder / "backup.db", displaced_to=None)
    yield Row("Restoring it to PostgreSQL", time.perf_counter() - began_s)


def rows():
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres:
        folder = Path(name)
        one, two = (_busiest_s(workers, folder / str(workers)) for workers in (1, 2))
        yield Row("A call, with two workers", two, "s", "one worker", one, 1.6)
        yield from _one_replica("SQLite", home=folder / "writes")
        yield from _one_replica("PostgreSQL", home=folder, database_url=postgres.new_database())
        yield from _moving(folder / "bars", postgres.new_database())
