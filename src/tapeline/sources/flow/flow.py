"""The shape that every venue's order flow comes in, and the checks on the way there.

Prices and quantities are in the units of the instrument's bars, never in contracts.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Flags, Floats, Series, Times
from tapeline.core.times import MINUTE_MS
from tapeline.sources.pages import Layout, columns_of
from tapeline.sources.source import Source

MAX_TRADES = 10_000
_MAX_PAGES = 500
_YEARS_MS = (1_400_000_000_000, 4_102_444_800_000)  # Seconds and microseconds fall outside.
_MAX_RATE = 0.1

S = TypeVar("S", bound=Source)


class Feed(NamedTuple):
    """A history that a venue serves on request."""

    rows: Callable[[int, int], Awaitable[Series]]
    """At least every row with `start_ms <= time < end_ms`."""
    page_ms: int
    reach_ms: int | None = None


class Book(NamedTuple):
    """Each side is rows of price and quantity, the best first. Deeper levels may exist."""

    bids: Floats
    asks: Floats


class NextFunding(NamedTuple):
    time_ms: int
    rate: float
    """A fraction, for one of its periods."""
    period_h: float


class Flow(ABC, Generic[S]):
    """What a venue lacks is None. A reply of another shape raises as `failures.parsing` expects."""

    streams_liquidations = False
    has_all_liquidations = True

    def __init__(self, source: S, clock: Clock) -> None:
        self.source, self.clock = source, clock

    @abstractmethod
    async def book(self, instrument: Instrument) -> Book: ...

    async def top(self, instrument: Instrument) -> Book:
        """Its best levels, where those cost much less of the rate limit than the whole."""
        return await self.book(instrument)

    @abstractmethod
    async def trades(self, instrument: Instrument, count: int, until_ms: int | None) -> Series:
        """The newest that it serves, with no hole: up to `count`, and to `until_ms`, if it can."""

    def funding(self, instrument: Instrument) -> Feed | None:
        """Each settlement's `rate`, a fraction for its own period."""
        return None

    def open_interest(self, instrument: Instrument, interval: Interval) -> Feed | None:
        """`oi` at the end of each bucket: one side of each contract."""
        return None

    def positioning(self, instrument: Instrument, interval: Interval) -> Feed | None:
        """Longs over shorts at the end of each bucket."""
        return None

    def liquidations(self, instrument: Instrument) -> Feed | None:
        return None

    def liquidation_stream(self, instrument: Instrument) -> AsyncGenerator[Series, None]:
        """No rows is a sign of life. The first comes once it is subscribed."""
        raise NotImplementedError

    async def next_funding(self, instrument: Instrument) -> NextFunding:
        raise NotImplementedError

    async def current_open_interest(self, instrument: Instrument) -> float:
        raise NotImplementedError


def sums_at(places: Times, values: Floats | Flags, count: int) -> Floats:
    """For each of `count` places, the sum of the values that belong there."""
    return np.bincount(places, values, count).astype(np.float64)


def instant(value: Any) -> int:
    return int(_instants(np.array([int(value)]))[0])


def amount(value: Any) -> float:
    return float(_amounts(np.array([float(value)]))[0])


def next_funding(time: Any, rate: Any, period_h: Any) -> NextFunding:
    if not (abs(float(rate)) < _MAX_RATE and 0 < float(period_h) <= 24):
        raise ValueError("not a funding rate")
    return NextFunding(instant(time), float(rate), float(period_h))


def settlements(rows: Any, time: str, rate: str) -> Series:
    """Stamps run a little late, so they are rounded. Payments at one time are one settlement."""
    times, columns = columns_of(rows, {"time": time, "rate": rate})
    if not (np.abs(columns["rate"]) < _MAX_RATE).all():
        raise ValueError("not a funding rate")
    rounded = (_instants(times) + MINUTE_MS // 2) // MINUTE_MS * MINUTE_MS
    times, places = np.unique(rounded, return_inverse=True)
    return Series(times, times, {"rate": sums_at(places, columns["rate"], len(times))})


def states(rows: Any, layout: Layout, interval: Interval, *, stamped_at_end: bool) -> Series:
    """Readings of a state, as the buckets that they end."""
    stamps, columns = columns_of(rows, layout)
    if np.any(_instants(stamps) % interval.ms):
        raise ValueError("off the grid")
    times, firsts = np.unique(stamps - stamped_at_end * interval.ms, return_index=True)
    return Series(
        times, times + interval.ms, {name: _amounts(one[firsts]) for name, one in columns.items()}
    )


def events(times: Times, columns: Mapping[str, Floats]) -> Series:
    """Trades or liquidations, given oldest first within each millisecond."""
    _amounts(columns["quantity"])
    if not _amounts(columns["price"]).all():
        raise ValueError("no price")
    return Series(_instants(times), times, columns).take(times.argsort(kind="stable"))


def sides(rows: Sequence[Any], key: str | int, one: object, zero: object) -> Floats:
    """A column of 1 and 0. Any third word is an error, not a guess."""
    values = {one: 1.0, zero: 0.0}
    return np.array([values[row[key]] for row in rows], np.float64)


def book(bids: Any, asks: Any, keys: tuple[Any, Any] = (0, 1), size: float = 1) -> Book:
    def side(levels: Any, sign: int) -> Floats:
        if not isinstance(levels, list):
            raise TypeError("not a list of levels")
        cells = [(float(level[keys[0]]), float(level[keys[1]]) * size) for level in levels]
        table = _amounts(np.array(cells, np.float64).reshape(-1, 2))
        if np.any(sign * np.diff(table[:, 0]) < 0) or not table[:, 0].all():
            raise ValueError("levels out of order")
        return table

    return Book(side(bids, -1), side(asks, 1))


async def all_pages(
    ask: Callable[[int, int], Awaitable[tuple[Series, bool]]],
    start_ms: int,
    end_ms: int,
    *,
    newest_first: bool,
) -> Series:
    """A range from a route that serves one end of it. `ask` also says if its page was full.

    A full page may stop between rows of one time, so that time is asked for again.
    """
    pages: list[Series] = []
    for _ in range(_MAX_PAGES):
        page, is_full = await ask(start_ms, end_ms)
        page = page.between(start_ms, end_ms)
        if not is_full:
            return Series.joined([page, *pages[::-1]] if newest_first else [*pages, page])
        edge = int(page.time[0 if newest_first else -1])
        whole: Flags = page.time != edge
        pages.append(page.take(whole) if whole.any() else page)
        if newest_first:
            end_ms = edge + bool(whole.any())
        else:
            start_ms = edge + (not whole.any())
    raise ValueError("pages without end")


def _instants(times: Times) -> Times:
    if np.any((times < _YEARS_MS[0]) | (times > _YEARS_MS[1])):
        raise ValueError("not epoch milliseconds")
    return times


def _amounts(values: Floats) -> Floats:
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("not an amount")
    return values
