"""What a market offers now: its order book where the venue has one, else its last trade."""

import asyncio
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import MINUTE
from tapeline.core.parts import Parts
from tapeline.core.times import MINUTE_MS, iso
from tapeline.market.flow import FlowReader
from tapeline.market.live import Feeds
from tapeline.paper.amounts import exact
from tapeline.paper.filling import Lot
from tapeline.paper.views import Mark
from tapeline.sources.flow.flow import Book as Depth

STALE_MS = 5 * MINUTE_MS
_DEPTH_WAIT_S = 3


class Offer(NamedTuple):
    bid: Decimal
    ask: Decimal
    """With no order book, both are the last trade's price."""
    depth: Depth | None = None
    opens_ms: int | None = None
    """Set while the market is closed."""
    note: str | None = None
    is_whole: bool = False

    def best(self, side: int) -> Decimal:
        return self.ask if side > 0 else self.bid


class NeedsWholeBook(Exception):
    """An order goes through all of the best levels."""


def walk(depth: Depth, side: int, quantity: Decimal, limit: Decimal | None = None) -> list[Lot]:
    """As much of the quantity as the book holds, at no worse than the limit."""
    lots = []
    for level, size in depth.asks if side > 0 else depth.bids:
        price = exact(float(level))
        if not quantity or (limit is not None and side * (price - limit) > 0):
            break
        if taken := min(quantity, exact(float(size))):
            lots.append(Lot(price, taken))
            quantity -= taken
    return lots


def rejected(message: str, reason: str) -> TapelineError:
    return TapelineError(
        "order_rejected", f"Paper order rejected. {message}", reason=reason, paper=True
    )


class Offers:
    def __init__(self, parts: Parts) -> None:
        self._feeds, self._flows, self._clock = parts[Feeds], parts[FlowReader], parts[Clock]

    async def offer(self, instrument: Instrument, *, whole: bool = False) -> Offer:
        """With the order book's best levels, unless the `whole` of it is wanted."""
        if depth := await self._depth(instrument, whole=whole):
            bid, ask = (exact(float(side[0, 0])) for side in depth)
            return Offer(bid, ask, depth, is_whole=whole)
        if whole:
            raise rejected(f"The order book of {instrument.id} cannot be read.", "stale_price")
        mark = await self.mark(instrument)
        if mark.price is None or mark.problem:
            raise rejected(f"The price of {instrument.id} is stale. {mark.problem}", "stale_price")
        note = None
        if self._flows.serves(instrument):
            note = "The order book could not be read, so the last trade stood in for it."
        return Offer(mark.price, mark.price, None, self._opens_ms(instrument), note)

    async def depth(self, instrument: Instrument, quantity: float) -> Depth | None:
        """Enough of the order book for this quantity, if it has as much."""
        top = await self._depth(instrument, whole=False)
        if top and min(side[:, 1].sum() for side in top) < quantity:
            return await self._depth(instrument, whole=True) or top
        return top

    async def mark(self, instrument: Instrument) -> Mark:
        try:
            price, time_ms = await self._feeds.price(instrument)
        except TapelineError as error:
            return Mark(None, problem=error.message)
        is_old = self._clock.now_ms() - time_ms > STALE_MS and not self._opens_ms(instrument)
        return Mark(
            exact(price), time_ms, f"Its last trade was at {iso(time_ms)}." if is_old else None
        )

    async def _depth(self, instrument: Instrument, *, whole: bool) -> Depth | None:
        if not self._flows.serves(instrument):
            return None
        try:
            async with asyncio.timeout(_DEPTH_WAIT_S):
                depth = await (self._flows.book if whole else self._flows.top)(instrument)
        except (TapelineError, TimeoutError):
            return None
        return depth if len(depth.bids) and len(depth.asks) else None

    def _opens_ms(self, instrument: Instrument) -> int | None:
        now_ms, calendar = self._clock.now_ms(), instrument.calendar
        is_open = calendar.in_session(np.array([now_ms]))[0]
        return None if is_open else calendar.bar_at(now_ms, MINUTE)[0]
