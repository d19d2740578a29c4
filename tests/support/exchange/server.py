"""The stand-in's server: routing, the request log and faults."""

import asyncio
import importlib
import pkgutil
import socket
import threading
from dataclasses import dataclass
from email.utils import formatdate
from fnmatch import fnmatchcase

import msgspec
from aiohttp import web

from tapeline.core.clock import Clock
from tapeline.core.interval import Interval
from tests.support.exchange import venues
from tests.support.exchange.live import Live
from tests.support.exchange.markets import Market
from tests.support.exchange.replies import FAULTS, Reply


@dataclass
class Request:
    address: str
    """`host/path`"""
    query: dict
    body: object
    headers: dict

    def __str__(self):
        query = "&".join(f"{name}={value}" for name, value in self.query.items())
        return f"{self.address}?{query} {self.body or ''}"


@dataclass
class Fault:
    what: object
    where: str
    times: float
    seconds: float


class Socket(web.WebSocketResponse):
    request = transport = None


class Exchange:
    def __init__(self, clock=None, port=0):
        self.clock = clock or Clock()
        self.markets = {}
        self.requests = []
        self.data = {}
        """For venue modules that hold more than bars, each under a key of its own."""
        self.live = Live(self)
        self.routes, self.sockets = {}, {}
        for found in pkgutil.iter_modules(venues.__path__):
            module = importlib.import_module(f"{venues.__name__}.{found.name}")
            self.routes |= getattr(module, "ROUTES", {})
            self.sockets |= getattr(module, "SOCKETS", {})
        self._faults = []
        self._listener = socket.create_server(("127.0.0.1", port))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def add(self, instrument_id, interval=None, bars=None, **traits):
        """List an instrument and give it bars. Longer intervals are resampled from them."""
        market = self.markets.setdefault(instrument_id, Market(instrument_id))
        vars(market).update(traits)
        if bars is not None:
            market.series[Interval.parse(str(interval))] = bars
        return market

    def listed(self, venue, *, perpetual=False):
        markets = list(self.markets.values())
        return [one for one in markets if one.venue == venue and one.perpetual == perpetual]

    def fail(self, what, where="", *, times=float("inf"), seconds=30):
        """Spoil the requests whose host, path, query or body holds `where`.

        `what` is a `Reply`, a name in `FAULTS`, or `timeout`, `cut`, `drop` or `delay`.
        `seconds` is the delay, or the rate limit's Retry-After.
        """
        assert isinstance(what, Reply) or what in (*FAULTS, "timeout", "cut", "drop", "delay")
        self._faults.append(Fault(what, where, times, seconds))

    def heal(self):
        self._faults = []

    def as_seen_from_the_us(self):
        for host in ("api.binance.com", "stream.binance.com"):  # fapi. and fstream. too
            self.fail("restricted", host)
        self.fail("geo_block", "bybit.com")

    def count(self, where=""):
        return sum(where in str(request) for request in self.requests)

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self._runner = web.ServerRunner(
            web.Server(self._handle, loop=self.loop, handler_cancellation=True, access_log=None),
            shutdown_timeout=0.01,
        )
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._runner.setup())
        self.run(web.SockSite(self._runner, self._listener).start())
        return self

    def __exit__(self, *_):
        self.run(self._runner.cleanup())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def run(self, coroutine):
        """Run a coroutine on the stand-in's own loop, where its sockets live."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    async def _handle(self, incoming):
        content = await incoming.read()
        body = msgspec.json.decode(content) if content else None
        request = Request(incoming.path[1:], dict(incoming.query), body, dict(incoming.headers))
        self.requests.append(request)
        fault = self._fault_for(request)
        what = fault and fault.what
        if isinstance(what, Reply):
            return what.response()
        if what in FAULTS:
            return FAULTS[what](fault.seconds).response()
        if what in ("timeout", "delay"):
            await asyncio.sleep(3600 if what == "timeout" else fault.seconds)
        if what != "drop" and (handler := _matching(self.sockets, request)):
            websocket = Socket(autoping=getattr(handler, "answers_pings", True), compress=False)
            websocket.request, websocket.transport = request, incoming.transport
            await websocket.prepare(incoming)
            await handler(self, websocket)
            return websocket
        response = self._answer(request).response()
        response.headers["Date"] = formatdate(self.clock.now_ms() // 1000, usegmt=True)
        if what == "cut":
            head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(response.body)}\r\n\r\n"
            incoming.transport.write(head.encode() + response.body[: len(response.body) // 2])
        if what in ("cut", "drop"):
            incoming.transport.close()
        return response

    def _answer(self, request):
        handler = _matching(self.routes, request)
        answer = handler(self, request) if handler else Reply("Not found", 404)
        return answer if isinstance(answer, Reply) else Reply(answer)

    def _fault_for(self, request):
        for fault in self._faults:
            if fault.times > 0 and fault.where in str(request):
                fault.times -= 1
                return fault
        return None


def _matching(handlers, request):
    patterns = (pattern for pattern in handlers if fnmatchcase(request.address, pattern))
    return handlers.get(max(patterns, key=len, default=None))
