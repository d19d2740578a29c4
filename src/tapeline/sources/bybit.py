"""Bybit's spot markets and linear perpetuals."""

from typing import Any, ClassVar

from tapeline.core.interval import Interval
from tapeline.net.network import Rate
from tapeline.sources.pages import OHLC
from tapeline.sources.streams import BybitStream
from tapeline.sources.venue import Venue, spelled

_MINUTES = ("1", "3", "5", "15", "30", "60", "120", "240", "360", "720")


class _Bybit(Venue):
    venue = "BYBIT"
    title = "Bybit"
    exchange_id = "bybit"
    rate = Rate(burst=500, per_second=100)  # 600 calls in 5 s; ccxt counts 5 for each
    words: ClassVar = spelled(*_MINUTES, "D")
    page_bars = 1000
    polls_per_second = 5
    layout: ClassVar = {**OHLC, "volume": 5, "quote_volume": 6}

    async def _rows(self, native: str, interval: Interval, start_ms: int, end_ms: int) -> Any:
        query = {
            "category": self.market_types[0],
            "symbol": native,
            "interval": self.words[interval],
            "start": start_ms,
            "end": end_ms - 1,
            "limit": self.page_bars,
        }
        return (await self.call("publicGetV5MarketKline", query))["result"]["list"][::-1]


class BybitSpot(_Bybit):
    name = "bybit-spot"
    kind = "spot"
    market_types: ClassVar = ["spot"]
    stream = BybitStream("wss://stream.bybit.com/v5/public/spot")


class BybitPerpetuals(_Bybit):
    name = "bybit-linear"
    kind = "perpetual"
    market_types: ClassVar = ["linear"]
    stream = BybitStream("wss://stream.bybit.com/v5/public/linear")
