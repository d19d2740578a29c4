"""Binance's trades and books, and the funding, open interest and liquidations of its perpetuals."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import msgspec
import numpy as np

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from tapeline.net.network import Rate
from tapeline.sources.flow import flow
from tapeline.sources.flow.flow import Book, Feed, Flow, NextFunding
from tapeline.sources.pages import columns_of
from tapeline.sources.venue import Venue, spelled

_PAGE = 1000
_STATISTICS_PAGE = 500
_STATISTICS_REACH_MS = 30 * DAY_MS - 2 * HOUR_MS  # An older start is an error.
_PERIODS = spelled("5m", "15m", "30m", "1h", "4h", "1d")
_RATIO_ROUTES = {
    "account_ratio": "fapiDataGetGlobalLongShortAccountRatio",
    "top_account_ratio": "fapiDataGetTopLongShortAccountRatio",
    "top_position_ratio": "fapiDataGetTopLongShortPositionRatio",
}


class BinanceSpotFlow(Flow[Venue]):
    _api = "publicGet"

    async def book(self, instrument: Instrument) -> Book:
        # Five times the weight, so only where 1,000 levels end within a fraction of a percent.
        is_dense = instrument.kind == "spot" and instrument.asset in ("BTC", "ETH")
        return await self._depth(instrument, 5000 if is_dense else 1000)

    async def top(self, instrument: Instrument) -> Book:
        return await self._depth(instrument, 100)

    async def _depth(self, instrument: Instrument, levels: int) -> Book:
        query = {"symbol": instrument.native, "limit": levels}
        reply = await self.source.call(f"{self._api}Depth", query)
        return flow.book(reply["bids"], reply["asks"])

    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        async def page(**bounds: int) -> Series:
            query = {"symbol": instrument.native, "limit": _PAGE} | bounds
            return _trades(await self.source.call(f"{self._api}AggTrades", query))

        # Ids are consecutive, so the trade after an instant leads to those before it.
        after = Series.empty() if until_ms is None else await page(startTime=until_ms + 1, limit=1)
        newest = Series.empty() if len(after) else await page()
        if not len(after) and not len(newest):
            return newest
        end_id = int((after if len(after) else newest)["id"][0])
        ends = range(end_id, max(0, end_id - count + len(newest)), -_PAGE)
        older = await asyncio.gather(
            *(page(fromId=max(0, end - _PAGE), limit=min(end, _PAGE)) for end in reversed(ends))
        )
        rows = Series.joined([*older, newest])
        return rows.take(np.unique(rows["id"], return_index=True)[1])


class BinancePerpetualFlow(BinanceSpotFlow):
    _api = "fapiPublicGet"
    streams_liquidations = True
    has_all_liquidations = False  # One for each symbol and second.

    def __init__(self, source: Venue, clock: Clock) -> None:
        super().__init__(source, clock)
        # These routes have limits of their own: 500 and 1,000 calls in five minutes.
        self._funding_calls = source.upstream.limit("funding route", Rate(240, 0.8))
        self._statistics_calls = source.upstream.limit("statistics route", Rate(480, 1.6))

    def funding(self, instrument: Instrument) -> Feed:
        async def page(start_ms: int, end_ms: int) -> tuple[Series, bool]:
            query = {"symbol": instrument.native, "limit": _PAGE}
            query |= {"startTime": start_ms, "endTime": end_ms + MINUTE_MS // 2}
            await self._funding_calls.spend()
            rows = await self.source.call("fapiPublicGetFundingRate", query)
            return flow.settlements(rows, "fundingTime", "fundingRate"), len(rows) >= _PAGE

        return Feed(lambda a, b: flow.all_pages(page, a, b, newest_first=False), 330 * DAY_MS)

    async def next_funding(self, instrument: Instrument) -> NextFunding:
        await self._funding_calls.spend()
        index, adjusted = await asyncio.gather(
            self.source.call("fapiPublicGetPremiumIndex", {"symbol": instrument.native}),
            self.source.call("fapiPublicGetFundingInfo", {}),
        )
        hours = {each["symbol"]: each["fundingIntervalHours"] for each in adjusted}
        period_h = hours.get(instrument.native, 8)
        return flow.next_funding(index["nextFundingTime"], index["lastFundingRate"], period_h)

    async def current_open_interest(self, instrument: Instrument) -> float:
        reply = await self.source.call("fapiPublicGetOpenInterest", {"symbol": instrument.native})
        return flow.amount(reply["openInterest"])

    def open_interest(self, instrument: Instrument, interval: Interval) -> Feed | None:
        routes = {"oi": "fapiDataGetOpenInterestHist"}
        return self._statistics(instrument, interval, routes, "sumOpenInterest")

    def positioning(self, instrument: Instrument, interval: Interval) -> Feed | None:
        return self._statistics(instrument, interval, _RATIO_ROUTES, "longShortRatio")

    def _statistics(
        self, instrument: Instrument, interval: Interval, routes: dict[str, str], key: str
    ) -> Feed | None:
        async def column(name: str, start_ms: int, end_ms: int) -> Series:
            query = {"symbol": instrument.native, "period": _PERIODS[interval]}
            bounds = {"startTime": start_ms, "endTime": end_ms + interval.ms - 1}
            await self._statistics_calls.spend()
            rows = await self.source.call(
                routes[name], query | bounds | {"limit": _STATISTICS_PAGE}
            )
            return flow.states(
                rows, {"time": "timestamp", name: key}, interval, stamped_at_end=True
            )

        async def rows(start_ms: int, end_ms: int) -> Series:
            parts = await asyncio.gather(*(column(name, start_ms, end_ms) for name in routes))
            times = parts[0].time
            for part in parts[1:]:
                times = np.intersect1d(times, part.time)
            shared = [part.take(np.isin(part.time, times)) for part in parts]
            columns = {name: part[name] for name, part in zip(routes, shared, strict=True)}
            return Series(times, times + interval.ms, columns)

        page_ms = (_STATISTICS_PAGE - 2) * interval.ms
        return Feed(rows, page_ms, _STATISTICS_REACH_MS) if interval in _PERIODS else None

    async def liquidation_stream(self, instrument: Instrument) -> AsyncGenerator[Series, None]:
        # The mark price comes every three seconds, and shows that the socket still delivers.
        name = instrument.native.lower()
        async with self.source.upstream.socket("wss://fstream.binance.com/market/ws") as socket:
            channels = [f"{name}@forceOrder", f"{name}@markPrice"]
            await socket.send({"method": "SUBSCRIBE", "params": channels, "id": 1})
            async for frame in socket:
                event = msgspec.json.decode(frame)
                if "e" in event:
                    yield _liquidations([event["o"]] if event["e"] == "forceOrder" else [])


def _trades(rows: Any) -> Series:
    layout = {"time": "T", "id": "a", "price": "p", "quantity": "q", "first": "f", "last": "l"}
    times, columns = columns_of(rows, layout)
    columns["fills"] = columns.pop("last") - columns.pop("first") + 1
    # `m` says that the buyer was the maker.
    return flow.events(times, columns | {"is_buy": flow.sides(rows, "m", False, True)})


def _liquidations(orders: list[Any]) -> Series:
    orders = [order for order in orders if float(order["z"])]
    times, columns = columns_of(orders, {"time": "T", "price": "ap", "quantity": "z"})
    return flow.events(times, columns | {"is_long": flow.sides(orders, "S", "SELL", "BUY")})
