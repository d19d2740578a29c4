"""What every source of bars offers. Vendor quirks end behind this shape.

A source raises `UpstreamError` for every failure, and never answers one with an empty result.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series


class Paging(NamedTuple):
    """How a source serves one interval."""

    page_ms: int
    """The longest range that one call of `bars` may ask for."""
    reach_ms: int | None = None
    """How far back from now it serves; None is back to the listing."""


class Split(NamedTuple):
    time_ms: int
    """Midnight UTC of the first trading date at the new price."""
    ratio: float
    """New shares for each old one: 4 for a 4-for-1 split."""


class Source(ABC):
    name: str
    """Like `binance-spot`. One venue may have several sources, which fail apart."""
    venue: str
    """The prefix of its instruments' ids."""
    intervals: Mapping[Interval, Paging]
    """The intervals that it serves itself, on the grid of the instrument's calendar."""
    settle_ms: int
    """How long after its close a bar may still change, unless a later bar has appeared."""
    has_listing = True
    """Whether `instruments` is complete. If not, `find` and `search` ask for the rest."""
    lists_perpetuals: bool | None = None
    """Whether its instruments are all perpetuals, or none is; None if it has both kinds."""
    polls_per_second: float = 1
    """The part of its rate limit that live feeds may spend on asking for prices."""

    @abstractmethod
    async def instruments(self) -> list[Instrument]: ...

    @abstractmethod
    async def bars(
        self, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int
    ) -> Series:
        """Every bar with `start_ms <= time < end_ms`, the forming one too: sorted and checked."""

    def intervals_of(self, instrument: Instrument) -> list[Interval]:
        """Those of `intervals` that it serves for one instrument, shortest first."""
        return sorted(self.intervals)

    def clock_ahead_ms(self) -> int:
        """How far our clock is ahead of the source's, at the least, going by its last reply."""
        return 0

    def settle_ms_of(self, instrument: Instrument) -> int:
        """`settle_ms` for one instrument, where some are quoted with a delay."""
        return self.settle_ms

    async def find(self, ticker: str) -> Instrument | None:
        """The instrument that a ticker names, or None if the source says that it has none."""
        return None

    async def search(self, text: str) -> list[Instrument]:
        return []

    async def first_bar_ms(self, instrument: Instrument) -> int | None:
        """When the instrument's history starts, if the source can tell."""
        return instrument.listed_ms

    async def splits(self, instrument: Instrument, since_ms: int) -> list[Split]:
        """The splits since then, for which the source has rewritten its earlier bars."""
        return []

    async def aclose(self) -> None:
        return
