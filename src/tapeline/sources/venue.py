"""What the crypto venues share. ccxt knows their routes, weights, listings and error codes.

Its requests leave through `net`, so the relay, the offline switch, pauses and errors are the same
as for every other upstream.
"""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from tapeline.core.calendar import ALWAYS_OPEN
from tapeline.core.instrument import Instrument, Kind
from tapeline.core.interval import Interval
from tapeline.core.series import Floats, Series, Times
from tapeline.net import failures
from tapeline.net.network import Network, Rate
from tapeline.net.transports import Reply
from tapeline.sources.pages import Layout, checked, columns_of
from tapeline.sources.source import Paging, Source
from tapeline.sources.stream import Stream

Market = Mapping[str, Any]
"""ccxt's description of an instrument."""

FIREWALL_PAUSE_S = 600
_SIZED = re.compile(r"(?P<before>10{3,}|1M)?(?P<asset>.+?)(?P<after>10{3,})?")


def spelled(*words: str) -> dict[Interval, str]:
    """A venue's word for each interval, where we read its words as it does."""
    return {Interval.parse(word): word for word in words}


# A download waits for the loop, which needs the default pool itself to resolve names.
_LISTING_THREADS = ThreadPoolExecutor(32, "listing")


class Venue(Source):
    title: str
    """Its name in messages."""
    exchange_id: str
    """ccxt's name for it."""
    kind: Kind
    """The markets that this source lists: spot, or perpetuals that settle in their quote."""
    market_types: ClassVar[list[str]] = []
    """What ccxt calls those markets, where it would download others too."""
    rate: Rate
    """In ccxt's units of cost."""
    words: ClassVar[Mapping[Interval, str]]
    page_bars: int
    reach_bars: int | None = None
    layout: ClassVar[Layout]
    stamp_ms = 1
    """Milliseconds in the unit of a row's time."""
    settle_ms = 2_000
    stream: Stream

    def __init__(self, network: Network) -> None:
        self._network = network
        self.upstream = network.upstream(self.title, self.rate)
        self.lists_perpetuals = self.kind == "perpetual"
        self.intervals = {
            interval: Paging(
                self.page_bars * interval.ms, self.reach_bars and self.reach_bars * interval.ms
            )
            for interval in self.words
        }
        self._client: Any = None
        self._opening = asyncio.Lock()

    @abstractmethod
    async def _rows(self, native: str, interval: Interval, start_ms: int, end_ms: int) -> Any:
        """The venue's rows for a range, oldest first, laid out as `layout` says."""

    def clock_ahead_ms(self) -> int:
        return self.upstream.clock_ahead_ms

    async def bars(
        self, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int
    ) -> Series:
        start_ms = max(start_ms, 0)
        if end_ms <= start_ms:
            return Series.empty()
        with failures.parsing(self.title):
            rows = await self._rows(instrument.native, interval, start_ms, end_ms)
            time, columns = self._columns(rows, interval)
            bars = self._checked(time, columns, interval)
        # Venues add neighbours. But a reply about some other time must not pass for an empty one.
        if np.any(
            (time < start_ms - self.intervals[interval].page_ms) | (time > end_ms + interval.ms)
        ):
            raise failures.invalid(self.title, "bars from outside the range asked for")
        return bars.between(start_ms, end_ms)

    def streamed_bar(self, row: Any, interval: Interval) -> Series:
        """A closed bar of its stream, checked like those of a reply."""
        with failures.parsing(self.title):
            return self._checked(*columns_of([row], self.stream.bar_layout or {}), interval)

    def _checked(self, time: Times, columns: dict[str, Floats], interval: Interval) -> Series:
        bars = checked(self.title, Series(time, time + interval.ms, columns), interval, ALWAYS_OPEN)
        if np.any(bars["low"] <= 0):
            raise failures.invalid(self.title, "a bar without a price")
        return bars

    def _columns(self, rows: Any, interval: Interval) -> tuple[Times, dict[str, Floats]]:
        time, columns = columns_of(rows, self.layout)
        return time * self.stamp_ms, columns

    async def instruments(self) -> list[Instrument]:
        markets = await self._markets()
        with failures.parsing(self.title):
            listed = [self._instrument(market) for market in markets if self._lists(market)]
        if not listed:
            raise failures.invalid(self.title, "an empty list of markets")
        # Where two markets come to one id, the one that still trades keeps it.
        return list({one.id: one for one in sorted(listed, key=lambda one: one.active)}.values())

    def _lists(self, market: Market) -> bool:
        return bool(market["spot"] if self.kind == "spot" else market["swap"] and market["linear"])

    def _instrument(self, market: Market) -> Instrument:
        asset, multiplier = self._asset(market)

        def in_units(contracts: float | None) -> float | None:
            return contracts and float(f"{contracts * (market['contractSize'] or 1):.12g}")

        return Instrument(
            id=f"{self.venue}:{self._ticker(market)}",
            source=self.name,
            native=self._native(market),
            kind=self.kind,
            asset=asset,
            quote=market["quote"],
            multiplier=multiplier,
            tick=market["precision"]["price"],
            lot=in_units(market["precision"]["amount"]),
            min_quantity=in_units(market["limits"]["amount"]["min"]),
            min_value=market["limits"]["cost"]["min"],
            order_flow="buy_volume" in self.layout,
            active=market["active"] is not False,
        )

    def _ticker(self, market: Market) -> str:
        pair = re.sub(r"[\W_]", "", self._pair(market)).upper()
        return pair if self.kind == "spot" else f"{pair}.P"

    def _pair(self, market: Market) -> str:
        return str(market["id"])

    def _native(self, market: Market) -> str:
        return str(market["id"])

    def _asset(self, market: Market) -> tuple[str, float]:
        """`1000PEPE`, `SHIB1000` and `1MBABYDOGE` are priced by the thousand or million."""
        parts = _SIZED.fullmatch(market["base"])
        if parts is None:
            return market["base"], 1.0
        size = parts["before"] or parts["after"] or "1"
        return parts["asset"], float(size.replace("M", "e6"))

    async def call(self, method: str, *arguments: Any) -> Any:
        """One of ccxt's raw routes, like `publicGetKlines`. They need no list of markets."""
        self.upstream.check_open()
        async with self._opening:
            if self._client is None:
                self._client = await asyncio.to_thread(self._open)
        with self._translated():
            return await getattr(self._client, method)(*arguments)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Turns ccxt's errors, which come from a venue's own codes, into ours."""
        import ccxt

        try:
            with failures.parsing(self.title):
                yield
        except (ccxt.RateLimitExceeded, ccxt.DDoSProtection):
            raise self.upstream.pause() from None
        except ccxt.RestrictedLocation:
            raise self.upstream.restrict() from None
        except ccxt.RequestTimeout:
            raise failures.timed_out(self.title, self._network.timeout_s) from None
        except ccxt.NetworkError as error:
            raise failures.unavailable(self.title, "is not available") from error
        except ccxt.BaseError as error:
            said = str(error).removeprefix(f"{self.exchange_id} ")
            raise failures.invalid(self.title, f"the error {said[:200]!r}") from None

    def _open(self) -> Any:
        """A raw route returns what `fetch` does, so ccxt's async half need not be imported."""
        import ccxt

        async def fetch(path: str, *route: Any) -> Any:
            return self._read(client, await self._send(client, path, *route))

        client = self._configured(getattr(ccxt, self.exchange_id), fetch)
        return client

    async def _markets(self) -> list[Market]:
        """ccxt takes about a second over a long listing, so that runs in a thread."""
        self.upstream.check_open()
        loop = asyncio.get_running_loop()

        def download() -> list[Market]:
            import ccxt

            def fetch(path: str, *route: Any) -> Any:
                sending = asyncio.run_coroutine_threadsafe(self._send(client, path, *route), loop)
                return self._read(client, sending.result())

            client = self._configured(getattr(ccxt, self.exchange_id), fetch)
            with self._translated():
                return self._fetch_markets(client)

        return await asyncio.get_running_loop().run_in_executor(_LISTING_THREADS, download)

    def _fetch_markets(self, client: Any) -> list[Market]:
        return list(client.fetch_markets())

    def _configured(self, exchange: type, fetch: Callable[..., Any]) -> Any:
        options = {"fetchMarkets": {"types": self.market_types}} if self.market_types else {}
        client = exchange({"options": options, "urls": self._urls()})
        client.has["fetchCurrencies"] = False
        client.fetch2 = fetch  # Every REST route of ccxt ends in this method.
        return client

    def _urls(self) -> dict[str, Any]:
        """Addresses that replace ccxt's."""
        return {}

    async def _send(
        self, client: Any, path: str, api: Any, method: str, params: Any, config: Any
    ) -> Reply:
        cost = client.calculate_rate_limiter_cost(api, method, path, params, config)
        weight = self._weight(cost, params)
        request = client.sign(path, api, method, params)
        return await self.upstream.send(
            request["url"], body=request["body"], headers=request["headers"], weight=weight
        )

    def _weight(self, cost: float, params: Any) -> float:
        """What a request counts towards `rate`, given ccxt's cost for its route."""
        return cost

    def _read(self, client: Any, reply: Reply) -> Any:
        if reply.status == 403:  # A venue's firewall, after too many requests.
            raise self.upstream.pause(FIREWALL_PAUSE_S)
        answer = self.upstream.decoded(self.upstream.successful(reply))
        if isinstance(answer, dict):  # Several venues send their errors with HTTP 200.
            client.handle_errors(200, "OK", "", "GET", {}, reply.text, answer, {}, None)
        return answer
