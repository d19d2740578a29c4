"""One source's stream, shared by all of its topics on as few sockets as it allows."""

import asyncio
import math
import time
from itertools import count
from typing import Any

from aiolimiter import AsyncLimiter

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.tasks import SharedTasks
from tapeline.market.live.health import reason_for
from tapeline.net import failures
from tapeline.net.network import Upstream
from tapeline.net.retry import Backoff
from tapeline.net.sockets import Socket
from tapeline.sources.stream import TRADES, ClosedBar, Numbered, Stream, Subscribed, Topic, Trade

_LONGEST_PING_GAP_S = 15  # OKX drops a socket that is idle for 30 s.
_REFUSED_PAUSE_S = 600


class Listener:
    """Hears one topic. Between `on_up` and `on_down` it misses nothing that the socket carries."""

    def on_up(self) -> None: ...

    def on_down(self, reason: str) -> None: ...

    def on_trade(self, price: float, time_ms: int) -> None: ...

    def on_bar(self, row: Any) -> None: ...


class Hub:
    def __init__(
        self, stream: Stream, upstream: Upstream, clock: Clock, tasks: SharedTasks, silence_s: float
    ) -> None:
        self.stream, self.upstream, self.clock, self.silence_s = stream, upstream, clock, silence_s
        self.name = f"{upstream.name}'s stream"
        self.connections = AsyncLimiter(15, 30)  # The strictest venue allows 30 a minute.
        self._tasks = tasks
        self._lines: list[_Line] = []
        self._line_of: dict[Topic, _Line] = {}

    def subscribe(self, topic: Topic, listener: Listener) -> None:
        room = self.stream.topics_per_socket
        line = next((line for line in self._lines if len(line.listeners) < room), None)
        if line is None:
            self._lines.append(line := _Line(self))
            line.task = self._tasks.start(line, line.run)
        self._line_of[topic] = line
        line.add(topic, listener)

    def unsubscribe(self, topic: Topic) -> None:
        line = self._line_of.pop(topic)
        line.remove(topic)
        if not line.listeners:
            self._lines.remove(line)
            line.task.cancel()

    def reconnect(self, topic: Topic) -> None:
        """The topic's socket is open, but has been found to leave out trades."""
        self._line_of[topic].distrust()


class _Line:
    """One socket, opened again whenever it ends."""

    task: asyncio.Task[None]

    def __init__(self, hub: Hub) -> None:
        self.listeners: dict[Topic, Listener] = {}
        self._hub, self._stream = hub, hub.stream
        self._changed = asyncio.Event()
        self._backoff = Backoff()
        self._failure: str | None = None
        self._forget_socket()

    def add(self, topic: Topic, listener: Listener) -> None:
        self.listeners[topic] = listener
        self._changed.set()
        if topic in self._granted:
            self._confirm(topic)
        elif self._failure:
            listener.on_down(self._failure)

    def remove(self, topic: Topic) -> None:
        del self.listeners[topic]
        if topic[1] == TRADES:
            self._flowing.pop(topic[0], None)
        self._changed.set()

    def distrust(self) -> None:
        self._is_distrusted = True
        self._changed.set()

    async def run(self) -> None:
        while True:
            await self._hub.connections.acquire()
            try:
                await self._connect()
            except Exception as error:
                self._failure = reason_for(error)
                pause_s = max(self._backoff.next_s(), _asked_pause_s(error))
                self._forget_socket()
                for listener in list(self.listeners.values()):
                    listener.on_down(self._failure)
                await asyncio.sleep(pause_s)

    def _forget_socket(self) -> None:
        self._asked: dict[Topic, float] = {}
        """The topics requested on this socket, and when to ask again if they are not granted."""
        self._requests: dict[int, list[Topic]] = {}
        self._granted: dict[Topic, int] = {}
        self._flowing: dict[str, Listener] = {}
        """The symbols whose trades need no more checks."""
        self._numbers: dict[str, int] = {}
        self._heard_at = time.monotonic()
        self._is_distrusted = False

    async def _connect(self) -> None:
        hub, stream = self._hub, self._stream
        ping_s = None if stream.ping else hub.silence_s / 2
        async with hub.upstream.socket(stream.url, ping_s=ping_s) as socket:
            self._heard_at = time.monotonic()
            jobs = [self._read(socket), self._keep_subscribed(socket)]
            jobs += [self._keep_alive(socket)] if stream.ping else []
            tasks = [asyncio.create_task(job) for job in jobs]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()

    async def _read(self, socket: Socket) -> None:
        events_of, flowing = self._stream.events, self._flowing
        with failures.parsing(self._hub.name):
            async for frame in socket:
                self._heard_at = time.monotonic()
                events = events_of(frame)
                for event in events:
                    if type(event) is Trade:
                        symbol, price, time_ms = event
                        if listener := flowing.get(symbol):
                            if 0 < price < math.inf:
                                listener.on_trade(price, time_ms)
                        else:
                            self._take_first([each for each in events if type(each) is Trade])
                            break
                    elif type(event) is Numbered:
                        self._count(event)
                    elif type(event) is Subscribed:
                        self._grant(event)
                    elif type(event) is ClosedBar and event.topic in self.listeners:
                        self.listeners[event.topic].on_bar(event.row)

    def _take_first(self, trades: list[Trade]) -> None:
        """A topic's first frame, which may come ahead of the grant or tell of earlier trades."""
        topic = (trades[0].symbol, TRADES)
        self._grant(Subscribed([topic]))
        if topic in self._granted and (listener := self.listeners.get(topic)):
            self._flowing[topic[0]] = listener
            since_ms = self._granted[topic] if self._stream.replays else 0
            for _, price, time_ms in trades:
                if time_ms >= since_ms and 0 < price < math.inf:
                    listener.on_trade(price, time_ms)

    def _count(self, said: Numbered) -> None:
        last = self._numbers.get(said.symbol, said.number)
        self._numbers[said.symbol] = said.number
        if said.number > last + 1 and (listener := self._flowing.get(said.symbol)):
            listener.on_down(f"{self._hub.name} left out trades.")
            listener.on_up()

    def _grant(self, said: Subscribed) -> None:
        for topic in self._requests.pop(said.request_id or 0, said.topics):
            if topic in self._asked and topic not in self._granted:
                self._granted[topic] = self._hub.clock.now_ms()
                self._confirm(topic)

    def _confirm(self, topic: Topic) -> None:
        self._failure = None
        self._backoff.reset()
        if listener := self.listeners.get(topic):
            listener.on_up()

    async def _keep_subscribed(self, socket: Socket) -> None:
        stream, patience_s = self._stream, self._hub.silence_s
        for request_id in count(1):
            while not (work := self._next_request()):
                timer = asyncio.get_running_loop().call_later(patience_s / 2, self._changed.set)
                try:
                    await self._changed.wait()
                finally:
                    timer.cancel()
                    self._changed.clear()
            topics, subscribe = work
            self._requests = {
                number: asked
                for number, asked in self._requests.items()
                if not set(asked) <= set(topics)
            }
            for topic in topics:
                self._granted.pop(topic, None)
                wait_s = _REFUSED_PAUSE_S if topic in self._asked else patience_s
                self._asked[topic] = time.monotonic() + wait_s
                if not subscribe:
                    del self._asked[topic]
            if subscribe and stream.grants_by_id:
                self._requests[request_id] = topics
            await socket.send(stream.request(topics, subscribe, request_id))
            await asyncio.sleep(stream.request_gap_s)

    def _next_request(self) -> tuple[list[Topic], bool] | None:
        if self._is_distrusted:
            raise failures.unavailable(self._hub.name, "left out trades")
        most = self._stream.topics_per_request
        if unwanted := [topic for topic in self._asked if topic not in self.listeners]:
            return unwanted[:most], False
        if new := [topic for topic in self.listeners if topic not in self._asked]:
            return new[:most], True
        now = time.monotonic()
        overdue = [
            topic
            for topic, again_at in self._asked.items()
            if again_at < now and topic not in self._granted
        ]
        if not overdue:
            return None
        for topic in overdue:
            self.listeners[topic].on_down(f"{self._hub.name} has not accepted {topic[0]}.")
        # One at a time, since some venues refuse a whole request over one symbol.
        return [min(overdue, key=self._asked.__getitem__)], True

    async def _keep_alive(self, socket: Socket) -> None:
        gap_s = min(self._hub.silence_s / 2, _LONGEST_PING_GAP_S)
        while True:
            pinged_at = time.monotonic()
            await socket.send(self._stream.ping)
            await asyncio.sleep(gap_s)
            if self._heard_at < pinged_at:
                await asyncio.sleep(gap_s)  # The answer may be behind other work of this process.
            if self._heard_at < pinged_at:
                raise failures.unavailable(self._hub.name, "went silent")


def _asked_pause_s(error: Exception) -> float:
    if not isinstance(error, TapelineError):
        return 0
    return _REFUSED_PAUSE_S if error.code == "upstream_restricted" else error.retry_after_s or 0
