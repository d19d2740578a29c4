"""Prices from a venue's stream, and from its bars for as long as the stream is down."""

import asyncio
import random

from tapeline.core.instrument import Instrument
from tapeline.core.series import Series
from tapeline.core.times import MINUTE_MS, SECOND_MS
from tapeline.market.live.health import Health
from tapeline.market.live.hub import Hub, Listener
from tapeline.market.live.prices import OnGap, OnTrade, PriceFeed, Quote, Shared, TradeWatch
from tapeline.sources.stream import TRADES

_POLL_WHILE_DOWN_S = 5
_BRIEF_GAP_MS = 2 * SECOND_MS
"""No trade waits for the backfill of a gap as short as that of connecting."""
_LAGGING_MS = 10 * SECOND_MS


class StreamedPrices(PriceFeed, Listener):
    def __init__(self, instrument: Instrument, shared: Shared, hub: Hub) -> None:
        super().__init__(instrument, shared)
        self._hub, self._topic = hub, (hub.stream.symbol(instrument), TRADES)
        self._lags = self._settle_ms > _LAGGING_MS
        self._is_up, self._down_reason = False, ""
        self._drops = self._trades = self._trades_at_up = 0
        self._price, self._time_ms, self._arrived_ms = 0.0, 0, 0
        hub.subscribe(self._topic, self)

    def on_trade(self, price: float, time_ms: int) -> None:
        for watch in self.watches:
            watch.tell(price, time_ms)
        self._price, self._time_ms, self._arrived_ms = price, time_ms, self._clock.now_ms()
        self.heard_ms = min(time_ms, self._arrived_ms)
        self._trades += 1

    def on_up(self) -> None:
        now_ms = self._clock.now_ms()
        for watch in self.watches:
            if watch.owed_ms is None and watch.from_ms < now_ms:
                watch.owed_ms = watch.from_ms
            self._hold_behind_gap(watch)
        self._is_up, self.heard_ms, self._trades_at_up = True, now_ms, self._trades
        self._wake.set()

    def on_down(self, reason: str) -> None:
        for watch in self.watches:
            if watch.owed_ms is None:
                watch.owed_ms = min(max(self.heard_ms, watch.from_ms), self._clock.now_ms())
        if self._is_up or not self._down_reason:
            self._wake.set()
        self._is_up, self._down_reason = False, reason
        self._drops += 1

    def add(self, on_trade: OnTrade, on_gap: OnGap, since_ms: int | None) -> TradeWatch:
        watch = super().add(on_trade, on_gap, since_ms)
        if self._is_up:
            self._hold_behind_gap(watch)
        elif self._down_reason:
            watch.owed_ms = watch.from_ms
        return watch

    def quote(self) -> Quote | None:
        """Only a recent one: a socket that has just gone silent still counts as up."""
        is_recent = self._clock.now_ms() - self._arrived_ms < _BRIEF_GAP_MS
        return Quote(self._price, self._time_ms) if self._is_flowing and is_recent else None

    def health(self) -> Health:
        last = (self._time_ms, max(0, self._arrived_ms - self._time_ms))
        last_ms, delay_ms = last if self._trades else (None, None)
        if not self._is_up and not self._down_reason:
            return Health("starting", waiting=f"Connecting to {self._hub.name}.")
        if not self._is_up:
            meanwhile = "Its bars are polled meanwhile."
            if self._failure:
                meanwhile = "" if self._failure == self._down_reason else self._failure
            waiting = f"{self._down_reason} Reconnecting. {meanwhile}"
            return Health("stale", last_ms, delay_ms, waiting.strip())
        if self._failure and self._owed():
            return Health("stale", last_ms, delay_ms, f"A gap is not yet filled. {self._failure}")
        return Health("live", last_ms, delay_ms)

    @property
    def _is_flowing(self) -> bool:
        return self._is_up and self._trades > self._trades_at_up

    def _owed(self) -> list[tuple[TradeWatch, int]]:
        return [(watch, watch.owed_ms) for watch in self.watches if watch.owed_ms is not None]

    def _hold_behind_gap(self, watch: TradeWatch) -> None:
        if watch.owed_ms is not None and self._clock.now_ms() - watch.owed_ms > _BRIEF_GAP_MS:
            watch.hold()

    def _stop(self) -> None:
        self._hub.unsubscribe(self._topic)
        super()._stop()

    async def _step(self) -> None:
        shared, silence_s = self._shared, self._hub.silence_s
        await self._read_unsure_again()
        if not self._is_up:
            # It is usually back before the first poll, and then one backfill does for the drop.
            pause_s = shared.spaced_s(min(_POLL_WHILE_DOWN_S, silence_s))
            self._wake.clear()
            await shared.alarms.wait(self._wake, seconds=pause_s * random.uniform(0.8, 1))
            if self._is_up or self._down_reason:
                await self._backfill()
        elif self._owed():
            await self._backfill()
        else:
            before = (self._trades, self._drops)
            self._wake.clear()
            await shared.alarms.wait(self._wake, seconds=shared.spaced_s(silence_s))
            if before == (self._trades, self._drops) and not self._owed():
                await self._check_silence()

    async def _backfill(self) -> None:
        if not (owed := self._owed()):
            return
        end_ms, was_up, drops = self._clock.now_ms(), self._is_up, self._drops
        bars = await self._bars_since(min(start_ms for _, start_ms in owed))
        for watch, start_ms in owed:
            await self._tell_gap(watch, (start_ms, end_ms), bars)
            watch.owed_ms = None if was_up and drops == self._drops else end_ms
            if self._lags:
                lagging_ms = max(start_ms, end_ms - self._settle_ms)
                watch.unsure = (watch.unsure[0] if watch.unsure else lagging_ms, end_ms)
            if watch.owed_ms is None:
                watch.release()
        self._failure = None

    async def _read_unsure_again(self) -> None:
        settled_ms = self._clock.now_ms() - self._settle_ms
        for watch in self.watches:
            if watch.unsure and settled_ms >= min(watch.unsure[1], watch.unsure[0] + MINUTE_MS):
                start_ms, end_ms = watch.unsure
                bars = await self._bars_since(start_ms)
                await self._tell_gap(watch, (start_ms, min(end_ms, settled_ms)), bars, again=True)
                watch.unsure = (settled_ms, end_ms) if settled_ms < end_ms else None

    async def _check_silence(self) -> None:
        """The socket answers pings but brings no trades: the bars tell whether there were none."""
        before = (self._trades, self._drops)
        bars, self._failure = await self._bars_since(self.heard_ms), None
        if self._shows_unheard_trades(bars):
            await asyncio.sleep(self._hub.silence_s / 10)  # One may be on its way.
            if before == (self._trades, self._drops):
                self._hub.reconnect(self._topic)

    def _shows_unheard_trades(self, bars: Series) -> bool:
        traded = bars.take(bars["volume"] > 0)
        if not len(traded):
            return False
        if traded.time[-1] > max(self.heard_ms, self._time_ms):
            return True
        return self._is_flowing and not self._lags and bool(traded["close"][-1] != self._price)
