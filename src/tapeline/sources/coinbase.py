"""Coinbase's spot markets, through its Exchange API."""

from typing import Any, ClassVar

from tapeline.core.interval import Interval
from tapeline.core.times import MINUTE_MS, SECOND_MS, iso
from tapeline.net.network import Rate
from tapeline.sources.streams import CoinbaseStream
from tapeline.sources.venue import Venue

_SECONDS = (60, 300, 900, 3600, 21_600, 86_400)


class Coinbase(Venue):
    name = "coinbase"
    venue = "COINBASE"
    title = "Coinbase"
    exchange_id = "coinbaseexchange"
    kind = "spot"
    rate = Rate(burst=15, per_second=8)  # 10 calls a second, in bursts of 15
    words: ClassVar = {Interval.of_ms(seconds * SECOND_MS): str(seconds) for seconds in _SECONDS}
    page_bars = 300
    layout: ClassVar = {"time": 0, "low": 1, "high": 2, "open": 3, "close": 4, "volume": 5}
    stamp_ms = SECOND_MS
    settle_ms = 5 * MINUTE_MS  # It builds its candles behind the trades.
    stream = CoinbaseStream("wss://ws-feed.exchange.coinbase.com")
    polls_per_second = 2

    async def _rows(self, native: str, interval: Interval, start_ms: int, end_ms: int) -> Any:
        last_ms = max(start_ms, (end_ms - 1) // interval.ms * interval.ms)
        query = {
            "id": native,
            "granularity": self.words[interval],
            "start": iso(start_ms),
            "end": iso(last_ms),
        }
        return (await self.call("publicGetProductsIdCandles", query))[::-1]
