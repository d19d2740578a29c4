"""Hyperliquid's trades, books, funding and current open interest."""

from typing import Any

from cachetools import TTLCache

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.series import Series
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import HOUR_MS, MINUTE_MS
from tapeline.sources.flow import flow
from tapeline.sources.flow.flow import Book, Feed, Flow, NextFunding
from tapeline.sources.pages import columns_of
from tapeline.sources.venue import Venue

_PAGE = 500


class HyperliquidFlow(Flow[Venue]):
    def __init__(self, source: Venue, clock: Clock) -> None:
        super().__init__(source, clock)
        self._tasks = SharedTasks()
        self._contexts: TTLCache[None, dict[str, Any]] = TTLCache(1, 2000, clock.now_ms)

    async def _ask(self, kind: str, **body: Any) -> Any:
        return await self.source.call("publicPostInfo", {"type": kind, **body})

    async def _context(self, instrument: Instrument) -> Any:
        """One reply has every coin's."""
        contexts = self._contexts.get(None)
        if contexts is None:
            meta, listed = await self._tasks.join(None, lambda: self._ask("metaAndAssetCtxs"))
            names = (coin["name"] for coin in meta["universe"])
            contexts = self._contexts[None] = dict(zip(names, listed, strict=True))
        return contexts[instrument.native]

    async def book(self, instrument: Instrument) -> Book:
        bids, asks = (await self._ask("l2Book", coin=instrument.native))["levels"]
        return flow.book(bids, asks, ("px", "sz"))

    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        rows = (await self._ask("recentTrades", coin=instrument.native))[::-1]
        layout = {"time": "time", "id": "tid", "price": "px", "quantity": "sz"}
        times, columns = columns_of(rows, layout)
        return flow.events(times, columns | {"is_buy": flow.sides(rows, "side", "B", "A")})

    def funding(self, instrument: Instrument) -> Feed:
        async def page(start_ms: int, end_ms: int) -> tuple[Series, bool]:
            bounds = {"startTime": start_ms, "endTime": end_ms + MINUTE_MS // 2}
            rows = await self._ask("fundingHistory", coin=instrument.native, **bounds)
            return flow.settlements(rows, "time", "fundingRate"), len(rows) >= _PAGE

        page_ms = (_PAGE - 2) * HOUR_MS
        return Feed(lambda a, b: flow.all_pages(page, a, b, newest_first=False), page_ms)

    async def next_funding(self, instrument: Instrument) -> NextFunding:
        rate = (await self._context(instrument))["funding"]
        return flow.next_funding((self.clock.now_ms() // HOUR_MS + 1) * HOUR_MS, rate, 1)

    async def current_open_interest(self, instrument: Instrument) -> float:
        return flow.amount((await self._context(instrument))["openInterest"])
