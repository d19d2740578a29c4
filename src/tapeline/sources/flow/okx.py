"""OKX's trades and books, and the funding, open interest and liquidations of its perpetuals."""

import asyncio
from typing import Any

from cachetools import LRUCache

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY, Interval
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from tapeline.net.network import Limit, Rate
from tapeline.sources.flow import flow
from tapeline.sources.flow.flow import Book, Feed, Flow, NextFunding
from tapeline.sources.pages import columns_of
from tapeline.sources.venue import Venue, spelled

_PAGE = 100
_FUNDING_PAGE = 400
_STATISTICS_KEPT = 1400
_SETTLED_MS = 10 * MINUTE_MS
_PERIODS = spelled("5m", "15m", "30m", "1H", "4H") | {DAY: "1Dutc"}
# OKX limits each route apart, and some for each market. These bursts are half of those limits.
_COSTS = {"market/books-full": 2, "public/instruments": 1, "public/liquidation-orders": 1}
_CALLS_FOR_EACH_MARKET = {
    "rubik/stat/contracts/open-interest-history": 5,
    "rubik/stat/contracts/long-short-account-ratio-contract": 2.5,
    "public/funding-rate-history": 5,
}


class OkxFlow(Flow[Venue]):
    has_all_liquidations = False

    def __init__(self, source: Venue, clock: Clock) -> None:
        super().__init__(source, clock)
        self._contract_sizes: dict[str, float] = {}
        self._limits: LRUCache[str, Limit] = LRUCache(1000)

    async def _ask(self, path: str, **query: Any) -> Any:
        if calls := _CALLS_FOR_EACH_MARKET.get(path):
            route_of = f"route {path} for {query['instId']}"
            limit = self.source.upstream.limit(route_of, Rate(calls, calls / 2))
            await self._limits.setdefault(route_of, limit).spend()
        # By path, since ccxt has no name for the route of liquidations.
        route = (path, ["public"], "GET", query, {"cost": _COSTS.get(path, 0.2)})
        return (await self.source.call("fetch2", *route))["data"]

    async def _contract_size(self, instrument: Instrument) -> float:
        name = instrument.native
        if instrument.kind == "perpetual" and name not in self._contract_sizes:
            listed = await self._ask("public/instruments", instType="SWAP", instId=name)
            (size,) = (each["ctVal"] for each in listed if each["instId"] == name)
            self._contract_sizes[name] = flow.amount(size)
        return self._contract_sizes.get(name, 1)

    async def book(self, instrument: Instrument) -> Book:
        (reply,), size = await asyncio.gather(
            self._ask("market/books-full", instId=instrument.native, sz=5000),
            self._contract_size(instrument),
        )
        return flow.book(reply["bids"], reply["asks"], size=size)

    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        rows, size = await asyncio.gather(
            self._ask("market/trades", instId=instrument.native, limit=500),
            self._contract_size(instrument),
        )
        rows = rows[::-1]
        layout = {"time": "ts", "id": "tradeId", "price": "px", "quantity": "sz"}
        times, columns = columns_of(rows, layout)
        columns["quantity"] *= size
        return flow.events(times, columns | {"is_buy": flow.sides(rows, "side", "buy", "sell")})

    def funding(self, instrument: Instrument) -> Feed:
        async def page(start_ms: int, end_ms: int) -> tuple[Series, bool]:
            query = {"instId": instrument.native, "after": end_ms, "limit": _FUNDING_PAGE}
            rows = await self._ask("public/funding-rate-history", **query)
            paid = flow.settlements(rows, "fundingTime", "realizedRate")
            return paid, len(rows) >= _FUNDING_PAGE and bool(paid.time[0] > start_ms)

        reach_ms = 88 * DAY_MS
        return Feed(lambda a, b: flow.all_pages(page, a, b, newest_first=True), reach_ms, reach_ms)

    async def next_funding(self, instrument: Instrument) -> NextFunding:
        (row,) = await self._ask("public/funding-rate", instId=instrument.native)
        # `fundingTime` is the coming settlement, and `nextFundingTime` the one after it.
        period_h = (int(row["nextFundingTime"]) - int(row["fundingTime"])) / HOUR_MS
        return flow.next_funding(row["fundingTime"], row["fundingRate"], period_h)

    async def current_open_interest(self, instrument: Instrument) -> float:
        (row,) = await self._ask("public/open-interest", instType="SWAP", instId=instrument.native)
        return flow.amount(row["oiCcy"])

    def open_interest(self, instrument: Instrument, interval: Interval) -> Feed | None:
        return self._statistics("open-interest-history", instrument, interval, {"oi": 2})

    def positioning(self, instrument: Instrument, interval: Interval) -> Feed | None:
        route = "long-short-account-ratio-contract"
        return self._statistics(route, instrument, interval, {"account_ratio": 1})

    def _statistics(
        self, route: str, instrument: Instrument, interval: Interval, layout: dict[str, int]
    ) -> Feed | None:
        async def rows(start_ms: int, end_ms: int) -> Series:
            query = {"instId": instrument.native, "period": _PERIODS[interval], "limit": _PAGE}
            bounds = {"begin": start_ms - 1, "end": end_ms + interval.ms}
            listed = await self._ask(f"rubik/stat/contracts/{route}", **query, **bounds)
            # OKX does not say which end a stamp is. Read as the start, it is never seen too early.
            found = flow.states(listed, {"time": 0, **layout}, interval, stamped_at_end=False)
            # The last row moves until the next has begun.
            is_final = found.available < self.clock.now_ms() - _SETTLED_MS
            return found.take(is_final | (found.time < found.time[-1:]))

        page_ms, reach_ms = (_PAGE - 2) * interval.ms, _STATISTICS_KEPT * interval.ms
        return Feed(rows, page_ms, reach_ms) if interval in _PERIODS else None

    def liquidations(self, instrument: Instrument) -> Feed:
        family = instrument.native.removesuffix("-SWAP")
        query = {"instType": "SWAP", "instFamily": family, "state": "filled", "limit": _PAGE}

        async def page(start_ms: int, end_ms: int) -> tuple[Series, bool]:
            groups, size = await asyncio.gather(
                self._ask("public/liquidation-orders", **query, after=end_ms),
                self._contract_size(instrument),
            )
            rows = [row for group in groups for row in group["details"]][::-1]
            times, columns = columns_of(rows, {"time": "ts", "price": "bkPx", "quantity": "sz"})
            columns["quantity"] *= size
            # A long is closed by a sale. `posSide` says only `net` for some accounts.
            closed = flow.events(
                times, columns | {"is_long": flow.sides(rows, "side", "sell", "buy")}
            )
            return closed, len(rows) >= _PAGE and bool(closed.time[0] >= start_ms)

        return Feed(
            lambda a, b: flow.all_pages(page, a, b, newest_first=True), DAY_MS, 23 * HOUR_MS
        )
