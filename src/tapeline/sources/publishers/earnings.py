"""Yahoo Finance's calendar: when a company next reports."""

import asyncio
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote
from weakref import WeakKeyDictionary

from msgspec import Struct

from tapeline.core.times import HOUR_MS, SECOND_MS
from tapeline.net.network import Rate, Upstream
from tapeline.net.transports import Browser
from tapeline.sources.datasets import Gauge, Publisher, Taken, Web

YAHOO = Publisher(
    "Yahoo Finance", "price_volume", Rate(30, 2), ("days_to_earnings",), transport=Browser
)


class _Earnings(Struct, rename="camel"):
    earnings_date: list[int]
    is_earnings_date_estimate: bool | None = None


class _Events(Struct):
    earnings: _Earnings


class _Result(Struct, rename="camel"):
    calendar_events: _Events


class _Summary(Struct):
    result: list[_Result] | None


class _Reply(Struct, rename="camel"):
    quote_summary: _Summary


@dataclass
class _Pass:
    """Unlike the chart, this route wants a cookie, and the token that goes with it."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    crumb: str | None = None

    async def other_than(self, refused: str | None, upstream: Upstream) -> str:
        async with self.lock:
            if self.crumb is None or self.crumb == refused:
                await upstream.send("https://fc.yahoo.com/")  # Answers 404, and sets the cookie.
                self.crumb = await upstream.text(
                    "https://query1.finance.yahoo.com/v1/test/getcrumb"
                )
            return self.crumb


_PASSES: WeakKeyDictionary[Upstream, _Pass] = WeakKeyDictionary()


@lru_cache(maxsize=4096)
def next_report(symbol: str) -> Gauge:
    async def take(web: Web) -> Taken:
        url = f"https://query2.finance.yahoo.com/v10/finance/quoteSummary/{quote(symbol, safe='')}"
        upstream, crumb = YAHOO.upstream(web), None
        for _ in range(2):
            crumb = await _PASSES.setdefault(upstream, _Pass()).other_than(crumb, upstream)
            query = {"modules": "calendarEvents", "formatted": "false", "crumb": crumb}
            reply = await upstream.send(url, params=query)
            if reply.status != 401:
                break
        if reply.status != 404:  # What it has no calendar for.
            upstream.successful(reply)
        found = YAHOO.shaped(upstream.decoded(reply), _Reply).quote_summary.result
        earnings = found[0].calendar_events.earnings if found else _Earnings([])
        dates = [seconds * SECOND_MS for seconds in earnings.earnings_date]
        if any(not 0.9 < ms / web.now_ms() < 1.1 for ms in dates):
            raise YAHOO.invalid("an impossible earnings date")
        # Two dates are the range in which it expects the report.
        is_guess = len(dates) > 1 or earnings.is_earnings_date_estimate
        return Taken({"earnings_ms": min(dates, default=None), "is_estimate": is_guess})

    return Gauge(
        name=f"yahoo/{symbol}/earnings",
        publisher=YAHOO,
        take=take,
        typical={},
        every_ms=12 * HOUR_MS,
    )


PROBES = [next_report("AAPL").probe]
