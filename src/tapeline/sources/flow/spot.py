"""The trades and books of Coinbase and Kraken."""

from datetime import datetime

from tapeline.core.instrument import Instrument
from tapeline.core.series import Series
from tapeline.core.times import SECOND_MS, to_ms
from tapeline.sources.flow import flow
from tapeline.sources.flow.flow import Book, Flow
from tapeline.sources.pages import columns_of
from tapeline.sources.venue import Venue


class CoinbaseFlow(Flow[Venue]):
    async def book(self, instrument: Instrument) -> Book:
        query = {"id": instrument.native, "level": 2}
        reply = await self.source.call("publicGetProductsIdBook", query)
        return flow.book(reply["bids"], reply["asks"])

    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        query = {"id": instrument.native, "limit": 1000}
        listed = await self.source.call("publicGetProductsIdTrades", query)
        rows = [row | {"time": to_ms(datetime.fromisoformat(row["time"]))} for row in listed[::-1]]
        layout = {"time": "time", "id": "trade_id", "price": "price", "quantity": "size"}
        times, columns = columns_of(rows, layout)
        # The side is the maker's.
        return flow.events(times, columns | {"is_buy": flow.sides(rows, "side", "sell", "buy")})


class KrakenFlow(Flow[Venue]):
    async def book(self, instrument: Instrument) -> Book:
        query = {"pair": instrument.native, "count": 500}
        reply = (await self.source.call("publicGetDepth", query))["result"][instrument.native]
        return flow.book(reply["bids"], reply["asks"])

    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        reply = await self.source.call("publicGetTrades", {"pair": instrument.native})
        rows = [[*row, float(row[2]) * SECOND_MS] for row in reply["result"][instrument.native]]
        times, columns = columns_of(rows, {"time": -1, "id": 6, "price": 0, "quantity": 1})
        return flow.events(times, columns | {"is_buy": flow.sides(rows, 3, "b", "s")})
