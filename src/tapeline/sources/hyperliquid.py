"""Hyperliquid's perpetuals."""

from typing import Any, ClassVar

from tapeline.core.interval import Interval
from tapeline.net.network import Rate
from tapeline.sources.streams import HyperliquidStream
from tapeline.sources.venue import Market, Venue, spelled

_LIGHT_REQUESTS = ("l2Book", "allMids")


class Hyperliquid(Venue):
    name = "hyperliquid"
    venue = "HYPERLIQUID"
    title = "Hyperliquid"
    exchange_id = "hyperliquid"
    kind = "perpetual"
    market_types: ClassVar = ["swap"]
    rate = Rate(burst=600, per_second=10)  # 1,200 weight a minute
    words: ClassVar = spelled("1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "8h", "12h", "1d")
    page_bars = reach_bars = 5000
    stream = HyperliquidStream("wss://api.hyperliquid.xyz/ws")
    polls_per_second = 0.15
    layout: ClassVar = {
        "time": "t",
        "open": "o",
        "high": "h",
        "low": "l",
        "close": "c",
        "volume": "v",
        "trades": "n",
    }

    async def _rows(self, native: str, interval: Interval, start_ms: int, end_ms: int) -> Any:
        asked = {
            "coin": native,
            "interval": self.words[interval],
            "startTime": start_ms,
            "endTime": end_ms - 1,
        }
        return await self.call("publicPostInfo", {"type": "candleSnapshot", "req": asked})

    def _weight(self, cost: float, params: Any) -> float:
        # ccxt's costs are below the venue's, which also charges for every 60 candles.
        if params["type"] != "candleSnapshot":
            return 2 if params["type"] in _LIGHT_REQUESTS else 20
        asked = params["req"]
        bars = (asked["endTime"] - asked["startTime"]) / Interval.parse(asked["interval"]).ms
        return float(20 + min(bars, self.page_bars) / 60)

    def _ticker(self, market: Market) -> str:
        return self._native(market).upper()

    def _native(self, market: Market) -> str:
        return str(market["baseName"])

    def _asset(self, market: Market) -> tuple[str, float]:
        name = self._native(market)
        return (name[1:], 1000.0) if name.startswith("k") else (name, 1.0)
