"""Bybit's trades and books, and the funding, open interest and liquidations of its perpetuals."""

import asyncio
from collections.abc import AsyncGenerator
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS
from tapeline.sources.flow import flow
from tapeline.sources.flow.flow import Book, Feed, Flow, NextFunding
from tapeline.sources.pages import columns_of
from tapeline.sources.venue import Venue, spelled

_PAGE = 200
_PERIODS = spelled("5min", "15min", "30min", "1h", "4h", "1d")
_PING_S = 20


class BybitFlow(Flow[Venue]):
    streams_liquidations = True

    async def _ask(self, route: str, instrument: Instrument, **query: Any) -> Any:
        query |= {"category": self.source.market_types[0], "symbol": instrument.native}
        return (await self.source.call(f"publicGetV5Market{route}", query))["result"]

    async def book(self, instrument: Instrument) -> Book:
        reply = await self._ask("Orderbook", instrument, limit=1000)
        return flow.book(reply["b"], reply["a"])

    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        limit = 60 if instrument.kind == "spot" else 1000
        rows = (await self._ask("RecentTrade", instrument, limit=limit))["list"][::-1]
        times, columns = columns_of(rows, {"time": "time", "price": "price", "quantity": "size"})
        # Its ids are text, or too long for a float.
        digests = (blake2b(row["execId"].encode(), digest_size=6).digest() for row in rows)
        columns["id"] = np.array([int.from_bytes(digest) for digest in digests], np.float64)
        return flow.events(times, columns | {"is_buy": flow.sides(rows, "side", "Buy", "Sell")})

    def funding(self, instrument: Instrument) -> Feed:
        async def page(start_ms: int, end_ms: int) -> tuple[Series, bool]:
            bounds = {"startTime": start_ms, "endTime": end_ms - 1, "limit": _PAGE}
            rows = (await self._ask("FundingHistory", instrument, **bounds))["list"]
            return flow.settlements(rows, "fundingRateTimestamp", "fundingRate"), len(rows) >= _PAGE

        return Feed(lambda a, b: flow.all_pages(page, a, b, newest_first=True), 66 * DAY_MS)

    async def next_funding(self, instrument: Instrument) -> NextFunding:
        (ticker,) = (await self._ask("Tickers", instrument))["list"]
        return flow.next_funding(
            ticker["nextFundingTime"], ticker["fundingRate"], ticker["fundingIntervalHour"]
        )

    async def current_open_interest(self, instrument: Instrument) -> float:
        (ticker,) = (await self._ask("Tickers", instrument))["list"]
        return flow.amount(_one_side(ticker))

    def open_interest(self, instrument: Instrument, interval: Interval) -> Feed | None:
        async def rows(start_ms: int, end_ms: int) -> Series:
            query = _bounds(interval, start_ms, end_ms) | {"intervalTime": _PERIODS[interval]}
            listed = (await self._ask("OpenInterest", instrument, **query))["list"]
            pairs = [[row["timestamp"], _one_side(row)] for row in listed]
            return flow.states(pairs, {"time": 0, "oi": 1}, interval, stamped_at_end=True)

        return Feed(rows, _PAGE * interval.ms) if interval in _PERIODS else None

    def positioning(self, instrument: Instrument, interval: Interval) -> Feed | None:
        async def rows(start_ms: int, end_ms: int) -> Series:
            query = _bounds(interval, start_ms, end_ms) | {"period": _PERIODS[interval]}
            listed = (await self._ask("AccountRatio", instrument, **query))["list"]
            pairs = [
                [row["timestamp"], float(row["buyRatio"]) / short]
                for row in listed
                if (short := float(row["sellRatio"]))
            ]
            return flow.states(
                pairs, {"time": 0, "account_ratio": 1}, interval, stamped_at_end=True
            )

        return Feed(rows, _PAGE * interval.ms) if interval in _PERIODS else None

    async def liquidation_stream(self, instrument: Instrument) -> AsyncGenerator[Series, None]:
        async with self.source.upstream.socket("wss://stream.bybit.com/v5/public/linear") as socket:

            async def ping() -> None:
                while True:
                    await asyncio.sleep(_PING_S)
                    await socket.send({"op": "ping"})

            await socket.send({"op": "subscribe", "args": [f"allLiquidation.{instrument.native}"]})
            pinging = asyncio.create_task(ping())
            try:
                async for text in socket:
                    frame = msgspec.json.decode(text)
                    if frame.get("success") is False:
                        raise ValueError("the subscription was refused")
                    yield _liquidations(frame["data"] if "topic" in frame else [])
            finally:
                pinging.cancel()
                await asyncio.gather(pinging, return_exceptions=True)


def _bounds(interval: Interval, start_ms: int, end_ms: int) -> dict[str, Any]:
    return {
        "startTime": start_ms + interval.ms,
        "endTime": end_ms + interval.ms - 1,
        "limit": _PAGE,
    }


def _one_side(row: Any) -> float:
    """`openInterest` counts the long and the short side of each contract."""
    return float(row.get("singleOpenInterest") or float(row["openInterest"]) / 2)


def _liquidations(rows: Any) -> Series:
    times, columns = columns_of(rows, {"time": "T", "price": "p", "quantity": "v"})
    # The side is the position's, not the closing order's.
    return flow.events(times, columns | {"is_long": flow.sides(rows, "S", "Buy", "Sell")})
