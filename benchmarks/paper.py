"""A stand-in for Binance sends bursts of trades over loopback to a running server, whose book has
resting limits and stops on both sides that no trade reaches. The figure is the CPU time of the
event loop for each trade, from the socket through the check of the orders. The two sizes take turns
in one process, each with its own database. Calls are timed whole, on the wall clock, with the
commit to disk, through REST.
"""

import asyncio
import statistics
import tempfile
import time
from contextlib import ExitStack
from decimal import Decimal

from benchmarks.feeds import BURST, SYMBOL, burst
from benchmarks.report import Row
from tapeline.core.caller import OWNER
from tapeline.core.clock import Clock
from tapeline.market.live import Feeds
from tapeline.market.symbols import Symbols
from tapeline.paper.offers import Offer
from tapeline.paper.placing import Placing
from tapeline.paper.tickets import Ticket
from tapeline.paper.watcher import OrderWatcher
from tapeline.paper.writing import write
from tapeline.store.database import Database
from tests.support.exchange import Exchange
from tests.support.exchange.venues.streams import Binance
from tests.support.server import Server, eventually

FEW, MANY, BURSTS, CALLS = 4, 10_000, 150, 40
PRICE = Decimal(60_100)


def tickets(count):
    for number in range(count):
        away, size = 1000 + number, {"symbol": SYMBOL, "side": 1, "quantity": Decimal("0.001")}
        if number % 2:
            yield Ticket(type="limit", price=PRICE - away, **size)
        else:
            yield Ticket(type="stop", stop_price=PRICE + away, **size)


def with_orders(stack, count):
    exchange = stack.enter_context(Exchange())
    exchange.add(SYMBOL, book=([(60_099, 50)], [(60_101, 50), (60_102, 50)]))
    exchange.live.trade(SYMBOL, float(PRICE))
    exchange.sockets["data-stream.binance.vision/ws/*"] = Binance.handler()
    home = stack.enter_context(tempfile.TemporaryDirectory())
    server = stack.enter_context(Server(home=home, upstream_relay=exchange.url))
    server.http.put("/v1/books/main", json={"capital": 1e7})
    instrument = server.run(lambda parts: parts[Symbols].resolve(SYMBOL, OWNER)).instrument

    def place_all(writing):
        book = writing.named(OWNER, "main")
        for ticket in tickets(count):
            Placing(book, instrument, ticket, Offer(PRICE, PRICE)).place(None, writing.now_ms)

    server.run(lambda parts: write(parts[Database], parts[Clock], place_all))
    markets = server.parts[OrderWatcher].markets
    eventually(lambda: SYMBOL in markets and markets[SYMBOL].watch and markets[SYMBOL].is_current)
    return server, exchange, instrument


async def cpu_per_trade(parts, exchange, instrument):
    prices, heard = [], asyncio.Event()

    def on_trade(price, _time_ms):
        prices.append(price)
        if len(prices) == BURST:
            heard.set()

    async def on_gap(_gap):
        pass

    # Added last, so it hears each trade after the orders have been checked.
    watch, send = parts[Feeds].trades(instrument, on_trade, on_gap), burst(exchange)
    started = time.thread_time()
    send()
    await heard.wait()
    watch.close()
    return (time.thread_time() - started) / BURST


def call_s(server):
    ticket = {"symbol": SYMBOL, "side": "buy", "type": "market", "quantity": 0.001}
    started = time.perf_counter()
    assert server.http.post("/v1/orders", json=ticket).json()["status"] == "Filled"
    return time.perf_counter() - started


def rows():
    with ExitStack() as stack:
        both = [with_orders(stack, count) for count in (FEW, MANY)]
        ticks = [
            [server.run(lambda p, rest=rest: cpu_per_trade(p, *rest)) for server, *rest in both]
            for _ in range(BURSTS)
        ]
        calls = [[call_s(server) for server, *_ in both] for _ in range(CALLS)]
        for (server, *_), count in zip(both, (FEW, MANY), strict=True):
            assert server.http.get("/v1/balance").json()["open_orders"] == count
    for job, pairs, target in (("A trade", ticks, 1 / 1.2), ("A market order", calls, None)):
        few, many = map(statistics.median, zip(*pairs, strict=True))
        job = f"{job}, with {MANY:,} resting orders"
        yield Row(job, many, peer=f"with {FEW}", theirs=few, target=target)
