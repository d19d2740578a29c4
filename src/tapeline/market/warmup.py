"""Bars with enough history before them that a value does not depend on the window asked for."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.times import EARLIEST_MS, LATEST_MS, iso
from tapeline.market.bars import BarReader
from tapeline.market.reading import Bars
from tapeline.store.database import Database, upsert
from tapeline.store.tables.market import PUBLIC, origins

ORIGIN_BARS = 5000
"""An origin is set this many bars before the newest, the first time that one is needed."""


class Warm(NamedTuple):
    bars: Bars
    """The warm-up, then the rows that were asked for."""
    first_row: int
    """Where those that were asked for begin."""
    warmup_wanted: int
    origin_ms: int | None = None
    """Where functions of unbounded memory start, if any was declared."""
    before_origin: bool = False

    @property
    def shown(self) -> Series:
        return self.bars.series.take(slice(self.first_row, None))

    def showing(self, count: int) -> "Warm":
        """With only the newest `count` rows shown, and the others as more warm-up."""
        return self._replace(first_row=max(self.first_row, len(self.bars.series) - count))

    def provenance(self) -> dict[str, Any]:
        said = self.bars.provenance(self.shown)
        if self.first_row < self.warmup_wanted:
            said["unsettled"] = (
                f"History has {self.first_row} bars before the first row, and {self.warmup_wanted} "
                "are needed to settle, so values start from its first bar."
            )
        if self.origin_ms is not None:
            said["origin"] = iso(self.origin_ms)
        if self.before_origin:
            said["before_origin"] = (
                "This window reaches back before the stored origin, so running totals start "
                "from the window's own."
            )
        return said


class WarmReader:
    def __init__(self, reader: BarReader, database: Database) -> None:
        self._reader, self._database = reader, database
        self._origins: dict[tuple[str, str, str], int] = {}

    async def read(
        self,
        instrument: Instrument,
        interval: Interval,
        *,
        warmup: int,
        unbounded: bool = False,
        origin_warmup: int = 0,
        count: int | None = None,
        start_ms: int = EARLIEST_MS,
        end_ms: int = LATEST_MS,
        as_of_ms: int | None = None,
        live: bool = False,
    ) -> Warm:
        """Like `BarReader.read`, with `warmup` more bars before.

        If `unbounded`, the bars reach back to the origin and `origin_warmup` bars before it;
        such functions must then be computed from `origin_ms` on.
        """

        async def read(count: int | None = None, start_ms: int = EARLIEST_MS) -> Bars:
            return await self._reader.read(
                instrument,
                interval,
                count=count,
                start_ms=start_ms,
                end_ms=end_ms,
                as_of_ms=as_of_ms,
                live=live,
            )

        def first_row(bars: Bars) -> int:
            rows = bars.series
            starts = 0 if start_ms == EARLIEST_MS else int(rows.time.searchsorted(start_ms))
            return starts if count is None else max(starts, len(rows) - count)

        async def read_with(before: int, from_ms: int, shown: int | None = None) -> Bars:
            """`before` bars, then those from `from_ms`, or the newest `shown` of them."""
            if shown is not None and from_ms == EARLIEST_MS:
                return await read(shown + before)
            bars = await read(shown, from_ms)
            if not before or (shown is None and from_ms == EARLIEST_MS):
                return bars
            # One to spare, for a bar that closes between the two reads.
            return await read(len(bars.series) + before + 1)

        bars = await read_with(warmup, start_ms, count)
        if not unbounded or not len(bars.series):
            return Warm(bars, first_row(bars), warmup)
        origin_ms = await self._origin(instrument, interval)
        first_shown_ms = int(bars.series.time[min(first_row(bars), len(bars.series) - 1)])
        before_origin = origin_ms is not None and first_shown_ms < origin_ms
        if origin_ms is None or before_origin:
            # A fixed count, so that here too the values do not depend on how many are shown.
            if len(bars.series) < ORIGIN_BARS:
                bars = await read(ORIGIN_BARS)
            origin_ms = int(bars.series.time[0])
        elif origin_ms < bars.series.time[0] or (
            bars.series.time.searchsorted(origin_ms) < origin_warmup
        ):
            bars = await read_with(origin_warmup, origin_ms)
        origin_ms = max(origin_ms, int(bars.series.time[0]))
        return Warm(bars, first_row(bars), warmup, origin_ms, before_origin)

    async def _origin(self, instrument: Instrument, interval: Interval) -> int | None:
        """None while the source is away: what happens to be stored must not decide it for good."""
        key = (instrument.account or PUBLIC, instrument.id, str(interval))
        if key in self._origins:
            return self._origins[key]
        row = dict(zip(("account", "instrument", "interval"), key, strict=True))
        find = select(origins.c.time_ms).filter_by(**row)
        origin_ms: int | None = await self._database.read(lambda db: db.scalar(find))
        if origin_ms is None:
            count = None if instrument.account else ORIGIN_BARS
            bars = await self._reader.read(instrument, interval, count=count)
            if bars.failure or not len(bars.series):
                return None

            def keep_first(connection: Connection) -> int:
                first = upsert(connection, origins).values(**row, time_ms=int(bars.series.time[0]))
                connection.execute(first.on_conflict_do_nothing())
                return int(connection.execute(find).scalar_one())

            origin_ms = await self._database.write(keep_first)
        self._origins[key] = origin_ms
        return origin_ms
