"""Each server is a process of its own, on SQLite, fed by the stand-in exchange's Binance stream.

*Tick to frame* is wall time from handing a trade to the stand-in until the client has read the
SSE frame, with the commit of the firing in between. One server has a single alert and one stream.
The other has 100,000 price alerts on 20 markets, for 2,000 accounts with a stream each, and each
trade reaches one alert. The two take turns, 1,000 times.

*A bar's close* is the server's CPU time from the close until every firing is committed: it takes
the bar from the stream, stores it, loads the history and judges 10,000 different scripts. The
figure is the median of nine bars. The peer only evaluates the same rules, on closes that it holds
in memory, each on no more bars than it needs. Both must fire the same alerts. *Evaluation alone*
is the part of the server's work that the peer does.
"""

import asyncio
import json
import random
import resource
import socket
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import cpu_s, median_s, peer
from benchmarks.report import Row
from tapeline import app
from tapeline.access.keys import Keys
from tapeline.alerts import store
from tapeline.alerts.conditions import read_condition
from tapeline.alerts.rules import Level, Rule
from tapeline.core.caller import SCOPES, Caller
from tapeline.core.clock import Clock
from tapeline.core.interval import MINUTE
from tapeline.core.settings import load_settings
from tapeline.core.table import encode
from tapeline.language import Inputs, compile_script
from tapeline.language.stacked import Stacked
from tapeline.notify.subscriptions import Subscriptions
from tapeline.research.scripts import Scripts
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.tables.alerts import alerts
from tests.support.alerts import stream_request
from tests.support.bars import random_bars
from tests.support.clocked import SharedClock, start_server
from tests.support.command import serving
from tests.support.exchange import Exchange
from tests.support.server import User, eventually

PRICE_ALERTS, STREAMS, TICKS, SCRIPT_ALERTS, BARS = 100_000, 2_000, 1_000, 10_000, 9
SOURCES = {
    "crossing": "ema(close, {a}) > ema(close, {b})",
    "oversold": "rsi(close, {a}) < 25 + {level} and close > sma(close, {b})",
    "breakout": "close > sma(close, {b}) + (1 + {level} / 10) * stdev(close, {a})",
}


def rows() -> Iterator[Row]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    yield from tick_rows()
    for markets in (1, 20):
        yield from close_rows(markets)


def market(number: int) -> str:
    return f"BINANCE:COIN{number}USDT"


def populate(home: Path, clock: Clock, accounts: int, make_rules) -> list[str]:
    """Alert `n` is account `n % accounts`'s, and is called `n`. Gives the accounts' keys."""

    async def work() -> list[str]:
        async with aclosing(app.build(load_settings(home=home, offline=True), clock)) as parts:
            keys = [await parts[Keys].create(f"a{n}", "key", SCOPES) for n in range(accounts)]
            for key in keys:
                caller = Caller(key["account"], key["id"], frozenset(SCOPES))
                await parts[Subscriptions].subscribe(caller, [], frozenset(), [])
            rules, now_ms = await make_rules(parts), clock.now_ms()

            def save(connection) -> None:
                bump(connection, store.ALERTS, len(rules))
                alike = {
                    "version": 1,
                    "status": "active",
                    "created_ms": now_ms,
                    "changed_ms": now_ms,
                }
                stored, arms = [], []
                for n, rule in enumerate(rules):
                    own = {
                        "id": str(n),
                        "account": f"a{n % accounts}",
                        "rule": encode(rule).decode(),
                    }
                    stored.append(alike | own | {"number": n + 1, "revision": n + 1})
                    arms.append(store.new_arm(str(n), own["account"], 1, rule, rule.symbol, now_ms))
                connection.execute(alerts.insert(), stored)
                store.add_arms(connection, arms)

            await parts[Database].write(save)
            return [key["key"] for key in keys]

    return asyncio.run(work())


@contextmanager
def price_server(rules: list[Rule], accounts: int):
    async def given(_parts):
        return rules

    with tempfile.TemporaryDirectory() as home, Exchange() as exchange, ExitStack() as stack:
        markets = {rule.symbol for rule in rules}
        for each in markets:
            exchange.add(each)
            exchange.live.trade(each, 100.0)
        keys = populate(Path(home), Clock(), accounts, given)
        process, owner = stack.enter_context(serving(home=home, upstream_relay=exchange.url))
        eventually(lambda: all(map(exchange.live.subscribed, markets)), 300)

        def connect(key: str) -> socket.socket:
            address, request = stream_request(User(owner.url, key))
            stream = stack.enter_context(socket.create_connection(address, timeout=120))
            stream.sendall(request)
            read_until(stream, b"keepalive")
            return stream

        yield exchange.live, process.pid, keys, connect


def read_until(stream: socket.socket, mark: bytes) -> None:
    heard = b""
    while mark not in heard:
        heard = heard[-len(mark) :] + stream.recv(1 << 16)


def time_to_frames(live, symbol: str, price: float, awaited) -> float:
    started = time.perf_counter()
    live.trade(symbol, price)
    for stream, number in awaited:
        read_until(stream, b'"alert_id":"%d"' % number)
    return time.perf_counter() - started


def tick_rows() -> Iterator[Row]:
    one = [Rule(Level("price_above", 101), market(0), repeat=True)]
    # Half wait above the price and half below it.
    many = [
        Rule(Level("price_above", 101 + n // 20), market(n % 20)) for n in range(PRICE_ALERTS // 2)
    ]
    many += [
        Rule(Level("price_below", 1 + n / 1000), market(n % 20)) for n in range(PRICE_ALERTS // 2)
    ]
    with price_server(one, 1) as quiet, price_server(many, STREAMS) as busy:
        (quiet_live, _, [key], connect), (busy_live, pid, keys, connect_busy) = quiet, busy
        alone, streams = connect(key), [connect_busy(each) for each in keys]
        time.sleep(2)
        single, loaded = [], []
        for n in range(TICKS):
            single.append(time_to_frames(quiet_live, market(0), 101.0, [(alone, 0)]))
            quiet_live.trade(market(0), 100.0)
            time.sleep(0.005)
            awaited = [(streams[n % STREAMS], n)]
            loaded.append(time_to_frames(busy_live, market(n % 20), 101.0 + n // 20, awaited))
            time.sleep(0.005)
        for name, percent, target in (("median", 50, None), ("p99", 99, 1 / 3)):
            ours, theirs = (float(np.percentile(times, percent)) for times in (loaded, single))
            job = f"Tick to frame, {name}, 100,000 alerts and 2,000 streams"
            yield Row(job, ours, "s", "one alert, one stream", theirs, target)
        reached = range(TICKS, TICKS + 20 * 1000, 20)
        awaited = {streams[n % STREAMS]: n for n in reached}.items()
        burst_s = time_to_frames(busy_live, market(0), 101.0 + reached[-1] // 20, awaited)
        yield Row("One trade that reaches 1,000 alerts, to the last frame", burst_s)
        megabytes = psutil.Process(pid).memory_info().rss / 2**20
        yield Row("Memory of that server", megabytes, "MB", "the limit", 500, 1)
        awaited = [(connect(key), 0) for _ in range(STREAMS)]
        time.sleep(2)
        fan_out_s = time_to_frames(quiet_live, market(0), 101.0, awaited)
        yield Row("One firing for 2,000 streams of one account, to the last frame", fan_out_s)


def close_rows(markets: int) -> Iterator[Row]:
    chance, specs = random.Random(markets), {}
    while len(specs) < SCRIPT_ALERTS:
        kind, a, b = chance.choice(list(SOURCES)), chance.randint(5, 50), chance.randint(51, 200)
        level = 0 if kind == "crossing" else chance.randint(0, 20)
        specs[kind, a, b, level] = [market(len(specs) % markets), kind, a, b, level]
    rules = list(specs.values())
    bars = {market(n): random_bars(3000, "1m", seed=n, price=30_000) for n in range(markets)}
    closes = bars[market(0)].available[-BARS - 2 :].tolist()

    async def compiled(parts):
        made = []
        for symbol, kind, a, b, level in rules:
            given = {"script": SOURCES[kind].format(a=a, b=b, level=level)}
            signal, _ = await read_condition(parts[Scripts], "a0", given, MINUTE, has_book=False)
            made.append(Rule(signal, symbol, interval="1m", repeat=True))
        return made

    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        clock = SharedClock(home / "clock", closes[0] + 3000)
        populate(home, clock, 100, compiled)
        with Exchange(clock) as exchange, closing(sqlite3.connect(home / "tapeline.db")) as db:
            for symbol, series in bars.items():
                exchange.add(symbol, "1m", series)
            process, times = start_server(clock, home=home, port=0, upstream_relay=exchange.url), []
            try:
                eventually(lambda: len(exchange.live.channels()) == markets, 300)
                for closed_ms in closes[1:]:
                    before_s = cpu_s(process.pid)
                    clock.set(closed_ms + 100)
                    judged = f"SELECT min(until_ms) = {closed_ms} FROM alert_feeds"
                    eventually(lambda: db.execute(judged).fetchone()[0], 300)  # noqa: B023
                    times.append(cpu_s(process.pid) - before_s)
            finally:
                process.terminate()
                process.wait()
            logged = db.execute("SELECT key FROM notifications").fetchall()
        np.savez(home / "closes.npz", **{symbol: each["close"] for symbol, each in bars.items()})
        (home / "rules.json").write_text(json.dumps(rules))
        theirs = peer("pandas_alerts.py", home / "closes.npz", home / "rules.json", BARS)
    fired = {(int(key.split(":")[0]), int(key.split(":")[-2])) for (key,) in logged}
    marked = {(n, ms) for ms, each in zip(closes[2:], theirs["fired"], strict=True) for n in each}
    assert marked and marked == {each for each in fired if each[1] > closes[1]}
    where = "one market" if markets == 1 else f"{markets} markets"
    job, ours = f"10,000 script alerts on {where} at a bar's close", statistics.median(times[1:])
    yield Row(job, ours, "s", "pandas and TA-Lib loop", theirs["pandas"], 5)
    job, ours = f"The same on {where}, evaluation alone", evaluation_s(rules, bars)
    yield Row(job, ours, "s", "pandas and TA-Lib loop", theirs["pandas"], 5)
    yield Row(job, ours, "s", "TA-Lib loop on bare arrays", theirs["arrays"])


def evaluation_s(rules, bars) -> float:
    events = {symbol: [] for symbol in bars}
    for symbol, kind, a, b, level in rules:
        script = compile_script(SOURCES[kind].format(a=a, b=b, level=level))
        events[symbol].append(script.events["signal"].fires)
    stacks = {symbol: Stacked(roots) for symbol, roots in events.items()}
    return median_s(lambda: [it.run(Inputs(bars[name], MINUTE)) for name, it in stacks.items()])
