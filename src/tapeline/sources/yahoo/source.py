"""The `YAHOO:` source, on the chart and search routes, which need no cookie."""

import asyncio
from typing import Any
from urllib.parse import quote

from cachetools import TTLCache

from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY, HOUR, MINUTE, Interval
from tapeline.core.resample import resample
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from tapeline.net import failures
from tapeline.net.network import Network, Rate
from tapeline.net.transports import Browser
from tapeline.sources.hours import SUFFIX, extended, is_extended
from tapeline.sources.pages import checked, off_grid
from tapeline.sources.source import Paging, Source, Split
from tapeline.sources.yahoo.chart import Chart, bars_of, splits_of
from tapeline.sources.yahoo.symbols import instrument_of, is_priced_overnight, spellings

_TITLE = "Yahoo Finance"
_HOST = "https://query2.finance.yahoo.com"
_SEARCH_HITS = 6
_FIVE_MINUTES = Interval.parse("5m")
# Each leaves room under Yahoo's limit, because a request is wider than its range.
_MINUTE_BARS_REACH_MS = 58 * DAY_MS
_INTERVALS = {
    MINUTE: Paging(6 * DAY_MS, 28 * DAY_MS),
    _FIVE_MINUTES: Paging(_MINUTE_BARS_REACH_MS + DAY_MS, _MINUTE_BARS_REACH_MS),
    Interval.parse("15m"): Paging(_MINUTE_BARS_REACH_MS + DAY_MS, _MINUTE_BARS_REACH_MS),
    HOUR: Paging(729 * DAY_MS, 728 * DAY_MS),
    DAY: Paging(200 * 365 * DAY_MS),
}


class Yahoo(Source):
    name = "yahoo"
    venue = "YAHOO"
    intervals = _INTERVALS
    settle_ms = 40 * MINUTE_MS  # Its longest delay of 30 minutes, and a closing auction.
    has_listing = False
    lists_perpetuals = False

    def __init__(self, network: Network) -> None:
        self._clock = network.clock
        self._upstream = network.upstream(_TITLE, Rate(burst=30, per_second=2), Browser)
        self._found: TTLCache[str, Instrument | None] = TTLCache(
            2048, 10 * MINUTE_MS, network.clock.now_ms
        )

    def intervals_of(self, instrument: Instrument) -> list[Interval]:
        # With extended hours, its hourly bars start afresh at the open and at the close.
        return [each for each in _INTERVALS if each != HOUR or not is_extended(instrument)]

    def clock_ahead_ms(self) -> int:
        return self._upstream.clock_ahead_ms

    def settle_ms_of(self, instrument: Instrument) -> int:
        if is_priced_overnight(instrument):
            return 36 * HOUR_MS
        is_real_time = instrument.calendar_name.startswith("XNYS") and instrument.kind != "index"
        # Even in real time, the closing auction's price takes some minutes to arrive.
        return 20 * MINUTE_MS if is_real_time else self.settle_ms

    async def instruments(self) -> list[Instrument]:
        return []

    async def find(self, ticker: str) -> Instrument | None:
        if ticker.upper().endswith(SUFFIX):
            regular = await self.find(ticker[: -len(SUFFIX)])
            return extended(regular) if regular and extended(regular) != regular else None
        for symbol in spellings(ticker):
            if found := await self._described(symbol):
                return found
        return None

    async def search(self, text: str) -> list[Instrument]:
        query = {"q": text, "quotesCount": _SEARCH_HITS, "newsCount": 0, "listsCount": 0}
        answer = await self._upstream.json(f"{_HOST}/v1/finance/search", params=query)
        with failures.parsing(_TITLE):
            symbols = [str(hit["symbol"]) for hit in answer["quotes"] if "symbol" in hit]
        # A hit has neither currency nor time zone, so each is looked up.
        found = await asyncio.gather(*map(self.find, symbols[:_SEARCH_HITS]))
        return [instrument for instrument in found if instrument]

    async def bars(
        self, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int
    ) -> Series:
        chart = await self._history(instrument, interval, start_ms, end_ms)
        if chart is None:
            return Series.empty()
        with failures.parsing(_TITLE):
            bars = await asyncio.to_thread(bars_of, chart, instrument, interval)
        bars = bars.take((start_ms <= bars.time) & (bars.time < end_ms))
        calendar = instrument.calendar
        if _FIVE_MINUTES < interval < DAY and off_grid(bars.time, interval, calendar).any():
            return await self._rebuilt(instrument, interval, start_ms, end_ms)
        return checked(_TITLE, bars, interval, calendar)

    async def _rebuilt(
        self, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int
    ) -> Series:
        """Yahoo counts some markets' bars from an opening that our calendar does not know."""
        if start_ms < self._clock.now_ms() - _MINUTE_BARS_REACH_MS:
            raise failures.invalid(
                _TITLE,
                f"{interval} bars of {instrument.ticker} at odd times (only its daily bars and "
                f"its last {_MINUTE_BARS_REACH_MS // DAY_MS} days can be served)",
            )
        parts = await self.bars(instrument, _FIVE_MINUTES, start_ms, end_ms + interval.ms)
        return resample(parts, _FIVE_MINUTES, interval, instrument.calendar).between(
            start_ms, end_ms
        )

    async def splits(self, instrument: Instrument, since_ms: int) -> list[Split]:
        if instrument.adjustment != "splits":
            return []
        chart = await self._history(instrument, DAY, since_ms, self._clock.now_ms())
        with failures.parsing(_TITLE):
            splits = await asyncio.to_thread(splits_of, chart, instrument) if chart else []
        return [split for split in splits if split.time_ms >= since_ms]

    async def _described(self, symbol: str) -> Instrument | None:
        if symbol not in self._found:
            chart, error = await self._chart(symbol, {"interval": "1d", "range": "5d"})
            if chart is None and not error.startswith("Not Found"):
                raise failures.invalid(_TITLE, f"the error {error!r}")
            with failures.parsing(_TITLE):
                self._found[symbol] = instrument_of(chart["meta"]) if chart else None
        return self._found.get(symbol)

    async def _history(
        self, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int
    ) -> Chart | None:
        """None if the range is before the listing."""
        # Wider than asked: a day's stamp is not its date, and a range cuts the bars at its ends.
        first_ms = start_ms - (MINUTE_MS if interval == MINUTE else DAY_MS)
        query = {
            "interval": str(interval),
            "period1": first_ms // MINUTE_MS * 60,
            "period2": (end_ms + interval.ms) // SECOND_MS,
            "includePrePost": str(is_extended(instrument) and interval.is_intraday).lower(),
            "events": "splits",
        }
        chart, error = await self._chart(instrument.native, query)
        if chart is None:
            if "Data doesn't exist for startDate" in error:
                return None
            raise failures.invalid(_TITLE, f"the error {error!r} for {instrument.ticker}")
        with failures.parsing(_TITLE):
            sent = chart["meta"]["dataGranularity"].replace("60m", "1h")
        if sent != str(interval):
            raise failures.invalid(_TITLE, f"{sent} bars instead of {interval} bars")
        return chart

    async def _chart(self, symbol: str, query: dict[str, Any]) -> tuple[Chart | None, str]:
        """The chart, or else Yahoo's reason."""
        url = f"{_HOST}/v8/finance/chart/{quote(symbol, safe='=')}"
        reply = await self._upstream.send(url, params=query)
        if reply.status not in (400, 404, 422):
            self._upstream.successful(reply)
        with failures.parsing(_TITLE):
            answer = self._upstream.decoded(reply)["chart"]
            if error := answer["error"]:
                return None, f"{error['code']}: {error['description']}"[:200]
            return dict(answer["result"][0]), ""
