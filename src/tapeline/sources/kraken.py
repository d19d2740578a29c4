"""Kraken's spot markets."""

from typing import Any, ClassVar

from tapeline.core.interval import Interval
from tapeline.core.times import DAY_MS, SECOND_MS
from tapeline.net.network import Rate
from tapeline.sources.pages import OHLC
from tapeline.sources.streams import KrakenStream
from tapeline.sources.venue import Market, Venue, spelled


class Kraken(Venue):
    name = "kraken"
    venue = "KRAKEN"
    title = "Kraken"
    exchange_id = "kraken"
    kind = "spot"
    rate = Rate(burst=15, per_second=1)
    words: ClassVar = spelled("1", "5", "15", "30", "60", "240", "1440")
    reach_bars = 720
    page_bars = 750  # One reply holds all that it has.
    layout: ClassVar = {**OHLC, "volume": 6, "trades": 7}
    stamp_ms = SECOND_MS
    stream = KrakenStream("wss://ws.kraken.com/v2")
    polls_per_second = 0.3

    async def _rows(self, native: str, interval: Interval, start_ms: int, end_ms: int) -> Any:
        since_s = max(start_ms - interval.ms, 0) // SECOND_MS
        query = {"pair": native, "interval": self.words[interval], "since": since_s}
        rows = (await self.call("publicGetOHLC", query))["result"][native]
        # The route takes no end. A time that cannot be Kraken's stays in, to be refused.
        horizon_ms = self._network.clock.now_ms() + DAY_MS
        return [row for row in rows if not end_ms <= row[0] * SECOND_MS < horizon_ms]

    def _lists(self, market: Market) -> bool:
        return str(market["id"]).isalnum()  # Not its dark pools or synthetic pairs.

    def _pair(self, market: Market) -> str:
        return f"{market['base']}{market['quote']}"  # BTCUSD, where Kraken says XXBTZUSD
