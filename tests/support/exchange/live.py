"""The stand-in's streams, and the controls that drive them.

eventually(lambda: exchange.live.subscribed("BINANCE:BTCUSDT"))
exchange.live.trade("BINANCE:BTCUSDT", 101.0)
exchange.live.close_bars("BINANCE:BTCUSDT", "1m", [99, 101])
exchange.live.drop()
"""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import WSMsgType

from tapeline.core.calendar import calendar_named
from tapeline.core.interval import Interval


class Session:
    """One client's socket. Each venue's dialect is a subclass, in `venues/streams.py`."""

    venue: str

    def __init__(self, exchange, websocket):
        self.exchange, self.websocket = exchange, websocket
        self.channels = set()
        self.is_mute, self.answers_pings = False, True

    @classmethod
    def handler(cls):
        async def handle(exchange, websocket):
            await cls(exchange, websocket).serve()

        handle.answers_pings = False  # A session does, so that it can go silent.
        return handle

    def carries(self, market):
        return market.venue == self.venue

    def trade_channel(self, market):
        raise NotImplementedError

    def trade_frame(self, market, price, time_ms):
        raise NotImplementedError

    def answers(self, message):
        """The replies to a client's message."""
        raise NotImplementedError

    def closed_bars(self, since_ms, now_ms):
        return []

    def change(self, channels, subscribe):
        self.channels = (
            self.channels | set(channels) if subscribe else self.channels - set(channels)
        )

    async def send(self, frame):
        with suppress(ConnectionError):
            text = frame if isinstance(frame, str) else msgspec.json.encode(frame).decode()
            await self.websocket.send_str(text)

    async def serve(self):
        self.exchange.live.sessions.append(self)
        closing = asyncio.create_task(self._close_bars())
        try:
            async for frame in self.websocket:
                if not self.answers_pings:
                    continue
                if frame.type == WSMsgType.PING:
                    await self.websocket.pong(frame.data)
                elif frame.type == WSMsgType.TEXT:
                    is_json = frame.data.startswith("{")
                    for reply in self.answers(frame.json() if is_json else frame.data):
                        await self.send(reply)
        finally:
            closing.cancel()
            self.exchange.live.sessions.remove(self)

    async def _close_bars(self):
        since_ms = self.exchange.clock.now_ms()
        while not self.is_mute:
            now_ms = self.exchange.clock.now_ms()
            if now_ms // 1000 > since_ms // 1000:
                for frame in self.closed_bars(since_ms, now_ms):
                    await self.send(frame)
            since_ms = now_ms
            await asyncio.sleep(0.005)


class Live:
    def __init__(self, exchange):
        self._exchange = exchange
        self.sessions = []

    def subscribed(self, instrument_id):
        """Whether a working socket has subscribed to the instrument's trades."""
        return bool(self._hearing(self._exchange.markets[instrument_id]))

    def channels(self):
        return {name for each in list(self.sessions) if not each.is_mute for name in each.channels}

    def trade(self, instrument_id, *prices):
        """Trades at the clock's time, sent to subscribers and made part of the market's bars."""
        market = self._exchange.markets[instrument_id]

        async def send():
            for price in prices:
                now_ms = self._exchange.clock.now_ms()
                market.trades.append((now_ms, price))
                for session in self._hearing(market):
                    await session.send(session.trade_frame(market, price, now_ms))

        self._exchange.run(send())

    def close_bars(self, instrument_id, interval, closes):
        """For each price: trade at it, then move the clock to the close of the bar."""
        clock = self._exchange.clock
        calendar = calendar_named(self._exchange.markets[instrument_id].calendar)
        for price in closes:
            self.trade(instrument_id, price)
            clock.set(calendar.bar_at(clock.now_ms(), Interval.parse(interval))[1])

    def publish(self, channel, frame):
        """Send a frame as it is to the subscribers of a channel, named as its venue names it."""
        for session in list(self.sessions):
            if channel in session.channels and not session.is_mute:
                self._exchange.run(session.send(frame))

    def drop(self):
        """Cut every open socket."""

        async def cut():
            for session in self.sessions:
                session.is_mute = True
                session.websocket.transport.abort()

        self._exchange.run(cut())

    def silence(self, *, pongs=False):
        """The open sockets stay open and send no more data. Later ones work."""
        for session in list(self.sessions):
            session.is_mute, session.answers_pings = True, pongs

    def _hearing(self, market):
        return [
            session
            for session in list(self.sessions)
            if session.carries(market) and not session.is_mute
            if session.trade_channel(market) in session.channels
        ]
