"""A stand-in for Binance sends a burst of trades over loopback. The figure is the CPU time of the
receiving thread for each trade, from the socket to the caller's code. ccxt.pro reads the same
frames with `watch_trades`, and both sides add up the prices to check that they heard the same.
"""

import asyncio
import json
import statistics
import tempfile
import time
from contextlib import aclosing

import ccxt.pro
import uvloop

from benchmarks.report import Row
from tapeline import app
from tapeline.core.caller import OWNER
from tapeline.core.settings import load_settings
from tapeline.market.live import Feeds
from tapeline.market.symbols import Symbols
from tests.support.exchange import Exchange
from tests.support.exchange.venues.streams import Binance

SYMBOL = "BINANCE:BTCUSDT"
BURSTS, BURST = 100, 200


def burst(exchange):
    """Written to the socket at once, so that the sender's work is not in the receiver's way."""
    session, market = exchange.live.sessions[-1], exchange.markets[SYMBOL]
    frames = [
        json.dumps(session.trade_frame(market, 60_000 + number, exchange.clock.now_ms())).encode()
        for number in range(BURST)
    ]
    data = b"".join(b"\x81\x7e" + len(frame).to_bytes(2) + frame for frame in frames)
    return lambda: exchange.loop.call_soon_threadsafe(session.websocket.transport.write, data)


async def cpu_per_trade(exchange, prices, heard):
    while not exchange.live.subscribed(SYMBOL):
        await asyncio.sleep(0.01)
    send, costs = burst(exchange), []
    for _ in range(BURSTS):
        prices.clear()
        heard.clear()
        started = time.thread_time()
        send()
        await heard.wait()
        costs.append((time.thread_time() - started) / BURST)
        assert sum(prices) == sum(range(60_000, 60_000 + BURST))
    return statistics.median(costs)


async def both(exchange, home):
    prices, heard = [], asyncio.Event()

    def on_trade(price, _time_ms):
        prices.append(price)
        if len(prices) == BURST:
            heard.set()

    async def on_gap(_gap):
        pass

    async def watch_with_ccxt(client):
        while True:
            for trade in await client.watch_trades("BTC/USDT", params={"name": "aggTrade"}):
                on_trade(trade["price"], trade["timestamp"])

    async with aclosing(app.build(load_settings(home=home, upstream_relay=exchange.url))) as parts:
        instrument = (await parts[Symbols].resolve(SYMBOL, OWNER)).instrument
        watch = parts[Feeds].trades(instrument, on_trade, on_gap)
        ours = await cpu_per_trade(exchange, prices, heard)
        watch.close()
        while exchange.live.sessions:
            await asyncio.sleep(0.01)
        client = ccxt.pro.binance({"options": {"fetchMarkets": {"types": ["spot"]}}})
        client.urls["api"]["public"] = f"{exchange.url}/data-api.binance.vision/api/v3"
        stream = f"{exchange.url}/data-stream.binance.vision/ws"
        client.urls["api"]["ws"]["spot"] = stream.replace("http", "ws", 1)
        watching = asyncio.create_task(watch_with_ccxt(client))
        theirs = await cpu_per_trade(exchange, prices, heard)
        watching.cancel()
        await client.close()
    return ours, theirs


def rows():
    with Exchange() as exchange, tempfile.TemporaryDirectory() as home:
        exchange.add(SYMBOL)
        exchange.sockets["data-stream.binance.vision/ws/*"] = Binance.handler()
        ours, theirs = uvloop.run(both(exchange, home))
    yield Row("A trade, from socket to callback", ours, peer="ccxt.pro", theirs=theirs, target=2)
