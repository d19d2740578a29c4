"""Binance spot and USD-M perpetuals. The raw kline routes keep the taker volume."""

from typing import Any, ClassVar

from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY, Interval
from tapeline.core.series import Floats, Times
from tapeline.net import failures
from tapeline.net.network import Rate
from tapeline.sources.pages import OHLC
from tapeline.sources.streams import BinanceStream
from tapeline.sources.venue import Market, Venue, spelled

_INTERVALS = ("1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d")
_OPENED_MS = 1_498_867_200_000  # 2017-07-01
_STEADY_SINCE_MS = 1_519_862_400_000  # 2018-03-01


class _Binance(Venue):
    venue = "BINANCE"
    page_bars = 1000
    polls_per_second = 5
    layout: ClassVar = {**OHLC, "volume": 5, "quote_volume": 7, "trades": 8, "buy_volume": 9}
    _klines: str

    async def _rows(self, native: str, interval: Interval, start_ms: int, end_ms: int) -> Any:
        query = {
            "symbol": native,
            "interval": self.words[interval],
            "startTime": start_ms,
            "endTime": end_ms - 1,
            # A short page of perpetuals weighs less.
            "limit": min(self.page_bars, (end_ms - start_ms) // interval.ms + 1),
        }
        return await self.call(self._klines, query)

    def _columns(self, rows: Any, interval: Interval) -> tuple[Times, dict[str, Floats]]:
        time, columns = super()._columns(rows, interval)
        # After its early outages Binance counted bars from the restart. Such a bar straddles two
        # of ours, so it is left out.
        kept = (time % interval.ms == 0) | (time >= _STEADY_SINCE_MS) | (time < _OPENED_MS)
        return time[kept], {name: column[kept] for name, column in columns.items()}

    async def first_bar_ms(self, instrument: Instrument) -> int | None:
        # The listing's own date can be weeks later than the first bar.
        query = {"symbol": instrument.native, "interval": "1d", "startTime": 0, "limit": 1}
        rows = await self.call(self._klines, query)
        with failures.parsing(self.title):
            time, _ = self._columns(rows, DAY)
        return int(time[0]) if len(time) else None


class BinanceSpot(_Binance):
    name = "binance-spot"
    title = "Binance"
    exchange_id = "binance"
    kind = "spot"
    market_types: ClassVar = ["spot"]
    rate = Rate(burst=600, per_second=10)  # 6,000 weight a minute; ccxt counts a fifth of it
    words: ClassVar = spelled("1s", *_INTERVALS)
    _klines = "publicGetKlines"
    stream = BinanceStream("wss://data-stream.binance.vision/ws")

    def _urls(self) -> dict[str, Any]:
        # Binance's host for public market data, which unlike its main one serves the US too.
        return {"api": {"public": "https://data-api.binance.vision/api/v3"}}

    def _fetch_markets(self, client: Any) -> list[Market]:
        # Permissions are most of the listing's bytes.
        return list(client.fetch_markets({"showPermissionSets": "false"}))


class BinancePerpetuals(_Binance):
    name = "binance-usdm"
    title = "Binance Futures"
    exchange_id = "binanceusdm"
    kind = "perpetual"
    market_types: ClassVar = ["linear"]
    rate = Rate(burst=1200, per_second=20)  # 2,400 weight a minute
    words: ClassVar = spelled(*_INTERVALS)
    _klines = "fapiPublicGetKlines"
    stream = BinanceStream("wss://fstream.binance.com/market/ws")
