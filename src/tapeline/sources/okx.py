"""OKX's spot markets and linear perpetuals."""

from typing import Any, ClassVar

from tapeline.core.interval import Interval
from tapeline.net.network import Rate
from tapeline.sources.pages import OHLC
from tapeline.sources.streams import OkxStream
from tapeline.sources.venue import Market, Venue, spelled

_RECENT_BARS = 1400  # The route for recent bars holds 1,440.


class _Okx(Venue):
    venue = "OKX"
    title = "OKX"
    exchange_id = "okx"
    rate = Rate(burst=10, per_second=5)  # 20 pages of history in 2 s
    # Without `utc`, bars of 6 hours and more follow Hong Kong's day.
    words: ClassVar = spelled("1m", "3m", "5m", "15m", "30m", "1H", "2H", "4H") | {
        Interval.parse(word): f"{word}utc" for word in ("6H", "12H", "1D")
    }
    page_bars = 300
    settle_ms = 5_000
    stream = OkxStream("wss://ws.okx.com/ws/v5/public")
    polls_per_second = 2

    async def _rows(self, native: str, interval: Interval, start_ms: int, end_ms: int) -> Any:
        is_recent = start_ms > self._network.clock.now_ms() - _RECENT_BARS * interval.ms
        route = "publicGetMarketCandles" if is_recent else "publicGetMarketHistoryCandles"
        query = {
            "instId": native,
            "bar": self.words[interval],
            # Both are exclusive, and count from the newest bar: `after` is the later time.
            "before": max(start_ms - 1, 0),
            "after": end_ms,
            "limit": self.page_bars,
        }
        return (await self.call(route, query))["data"][::-1]

    def _pair(self, market: Market) -> str:
        return str(market["id"]).removesuffix("-SWAP")


class OkxSpot(_Okx):
    name = "okx-spot"
    kind = "spot"
    market_types: ClassVar = ["spot"]
    layout: ClassVar = {**OHLC, "volume": 5, "quote_volume": 7}


class OkxPerpetuals(_Okx):
    name = "okx-swap"
    kind = "perpetual"
    market_types: ClassVar = ["swap"]
    layout: ClassVar = {**OHLC, "volume": 6, "quote_volume": 7}  # Column 5 counts contracts.
