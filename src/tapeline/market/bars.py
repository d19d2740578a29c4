"""The one read path for bars: any timeframe, closed unless `live`, and as of any instant."""

from dataclasses import replace
from typing import NamedTuple

from cachetools import TTLCache

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import MINUTE, Interval
from tapeline.core.ranges import Ranges
from tapeline.core.resample import resample
from tapeline.core.series import Series
from tapeline.core.tasks import SharedTasks
from tapeline.core.times import DAY_MS, EARLIEST_MS, LATEST_MS, SECOND_MS
from tapeline.market.directory import Directory
from tapeline.market.fetching import BARS, bar_fetcher, bars_key
from tapeline.market.history import Fetcher, History, Loaded
from tapeline.market.reading import Bars
from tapeline.market.splits import Splits
from tapeline.store import series as stored
from tapeline.store.database import Database

MAX_BASE_BARS = 6_000_000
_EMPTY_PAGES = 32
"""How many pages beyond the expected ones are searched for the bars of a market gone quiet."""


class _Request(NamedTuple):
    instrument: Instrument
    interval: Interval
    count_wanted: int | None
    start_ms: int
    stop_ms: int
    as_of_ms: int


class BarReader:
    def __init__(
        self, directory: Directory, history: History, database: Database, clock: Clock
    ) -> None:
        self._sources, self._history = directory.sources, history
        self._database, self._clock = database, clock
        self._tasks = SharedTasks()
        self._splits = Splits(database, clock)
        self._newest: TTLCache[tuple[str, Interval, int], Series] = TTLCache(
            5000, SECOND_MS, timer=clock.now_ms
        )
        self._file_intervals: dict[tuple[str, str | None], list[Interval]] = {}
        database.changes.watch(stored.REWRITES, self._forget_files)

    async def read(
        self,
        instrument: Instrument,
        interval: Interval,
        *,
        count: int | None = None,
        start_ms: int = EARLIEST_MS,
        end_ms: int = LATEST_MS,
        as_of_ms: int | None = None,
        live: bool = False,
    ) -> Bars:
        """Bars with `start_ms <= time < end_ms` that had closed by `as_of_ms`; the newest `count`.

        Fewer come back where history is short. If the source fails, stored bars come back with
        the failure; with none stored it is raised.
        """
        now_ms = self._clock.now_ms()
        is_past = as_of_ms is not None and as_of_ms < now_ms
        as_of_ms = now_ms if as_of_ms is None else min(as_of_ms, now_ms)
        forming_ms, closes_ms = instrument.calendar.bar_at(as_of_ms, interval)
        request = _Request(instrument, interval, count, start_ms, min(end_ms, forming_ms), as_of_ms)
        base = await self.base_interval(instrument, interval)
        wants_forming = live and not is_past and start_ms <= forming_ms < end_ms
        failure = await self._check_splits(instrument, base) if wants_forming else None
        bars = await self._closed(
            request, base, None if failure else self._fetcher(instrument, base)
        )
        bars.failure = failure or bars.failure
        if bars.failure:
            bars = await self._best_stored(request, bars)
        if wants_forming and not bars.failure:
            return await self._with_forming(bars, count)
        if not bars.failure and not (bars.not_held and bars.not_held[-1][1] >= request.stop_ms):
            bars.valid_until_ms = LATEST_MS if is_past or end_ms <= forming_ms else closes_ms
        return bars

    async def intervals(self, instrument: Instrument) -> list[Interval]:
        """Those that are read as they are, shortest first. Others are resampled from them."""
        if source := self._sources.get(instrument.source):
            return source.intervals_of(instrument)
        known, key = self._file_intervals, (instrument.id, instrument.account)
        if key not in known:
            known[key] = await self._stored_intervals(instrument)
        return known[key]

    async def finest_interval(self, instrument: Instrument, at_ms: int) -> Interval:
        """The shortest bars, of a minute or more, that the source still serves for that time."""
        own = await self.intervals(instrument)
        for interval in own:
            fetcher = self._fetcher(instrument, interval)
            if interval >= MINUTE and (not fetcher or fetcher.oldest_ms + interval.ms < at_ms):
                return interval
        return own[-1]

    async def base_interval(self, instrument: Instrument, interval: Interval) -> Interval:
        return base_among(await self.intervals(instrument), instrument, interval)

    async def aclose(self) -> None:
        await self._tasks.aclose()

    def _forget_files(self) -> None:
        self._file_intervals = {}

    def _fetcher(self, instrument: Instrument, base: Interval) -> Fetcher | None:
        source = self._sources.get(instrument.source)
        if source and instrument.adjustment == "splits":
            return self._splits.fetcher(source, instrument, base)
        return bar_fetcher(source, instrument, base, self._clock) if source else None

    async def _check_splits(self, instrument: Instrument, base: Interval) -> UpstreamError | None:
        source = self._sources.get(instrument.source)
        if source and instrument.adjustment == "splits":
            try:
                await self._splits.check_now_and_then(source, instrument, base)
            except UpstreamError as error:
                return error
        return None

    async def _stored_intervals(self, instrument: Instrument) -> list[Interval]:
        held = await self._database.read(
            lambda db: stored.holdings(db, BARS, [instrument.id], instrument.account or "")
        )
        return sorted(
            Interval.parse(key.interval) for key in held if held[key].first_ms is not None
        )

    async def _closed(self, request: _Request, base: Interval, fetcher: Fetcher | None) -> Bars:
        instrument, interval, count, start_ms, _, as_of_ms = request
        if count is None:
            rows, loaded = await self._window(request, start_ms, base, fetcher)
        else:
            rows, loaded = await self._newest_rows(request, count, base, fetcher)
        not_held = loaded.gaps if fetcher else ()
        return Bars(
            instrument, interval, rows, as_of_ms, base, failure=loaded.failure, not_held=not_held
        )

    async def _newest_rows(
        self, request: _Request, count: int, base: Interval, fetcher: Fetcher | None
    ) -> tuple[Series, Loaded]:
        """Reach further back until there are `count` bars or no earlier ones can be had."""
        calendar, interval = request.instrument.calendar, request.interval
        low_ms = calendar.bars_back(request.stop_ms, count, interval)
        searched_ms = _EMPTY_PAGES * fetcher.page_ms if fetcher else 0
        give_up_ms = low_ms - 4 * (request.stop_ms - low_ms) - searched_ms
        failure, stride = None, 1
        while True:
            rows, loaded = await self._window(request, max(low_ms, request.start_ms), base, fetcher)
            failure, held = failure or loaded.failure, loaded.holding
            if failure or (fetcher and low_ms <= max(fetcher.oldest_ms, give_up_ms)):
                fetcher = None
            nothing_stored_before = held.first_ms is None or low_ms <= held.first_ms
            known_empty_before = bool(held.coverage) and (
                held.coverage[0][0] == EARLIEST_MS and low_ms <= held.coverage[0][1]
            )
            is_all = nothing_stored_before and (fetcher is None or known_empty_before)
            if len(rows) >= count or is_all or low_ms <= request.start_ms:
                rows = _after_last_hole(rows, loaded.gaps).last(count)
                return rows, loaded._replace(failure=failure)
            if fetcher is None and held.last_ms is not None:
                low_ms = min(low_ms, held.last_ms + 1)
            low_ms = calendar.bars_back(low_ms, (count - len(rows) + 16) * stride, interval)
            stride *= 2

    async def _window(
        self, request: _Request, start_ms: int, base: Interval, fetcher: Fetcher | None
    ) -> tuple[Series, Loaded]:
        instrument, interval, _, _, stop_ms, as_of_ms = request
        calendar, key = instrument.calendar, bars_key(instrument, base)
        low_ms, high_ms = start_ms, stop_ms
        if base != interval:
            # A trading day may begin before midnight UTC of its date.
            low_ms -= DAY_MS if base.is_intraday and not interval.is_intraday else 0
            last_close_ms = calendar.bar_at(stop_ms - 1, interval)[1]
            high_ms = min(max(stop_ms, last_close_ms), calendar.bar_at(as_of_ms, base)[0])
        low_ms = min(max(low_ms, EARLIEST_MS), high_ms)
        if fetcher and request.count_wanted is not None:
            _refuse_if_too_long(request, base, high_ms - max(low_ms, fetcher.oldest_ms))
        loaded = await self._history.read(key, low_ms, high_ms, fetcher)
        if base == interval:
            return loaded.rows.known_at(as_of_ms), loaded
        rows = resample(loaded.rows, base, interval, calendar).between(start_ms, stop_ms)
        opens = rows.time if interval.is_intraday else calendar.session_opens(rows.time)
        for gap_start, gap_end in loaded.gaps:
            whole = (opens >= gap_end) | (rows.available <= gap_start)
            rows, opens = rows.take(whole), opens[whole]
        return rows.known_at(as_of_ms), loaded

    async def _best_stored(self, request: _Request, bars: Bars) -> Bars:
        """With the source away, shorter stored bars may reach further than this timeframe's."""
        failure = bars.failure
        assert failure is not None
        for base in reversed(await self._stored_intervals(request.instrument)):
            if base != bars.base and base.divides(request.interval):
                other = await self._closed(request, base, None)
                if _reach(other.series) > _reach(bars.series):
                    bars = replace(other, failure=failure)
        if not len(bars.series):
            raise failure
        return bars

    async def _with_forming(self, bars: Bars, count: int | None) -> Bars:
        instrument, interval, base = bars.instrument, bars.interval, bars.base
        calendar, now_ms = instrument.calendar, bars.as_of_ms
        closed = bars.series
        # From the last closed bar on: one that has ended but is not final yet is also forming.
        since_ms = calendar.bar_at(int(closed.available[-1]) if len(closed) else now_ms, interval)[
            0
        ]
        newest, failure = Series.empty(), None
        try:
            if base != interval:
                parts = await self.read(instrument, base, start_ms=since_ms - DAY_MS)
                newest, failure = parts.series, parts.failure
            if instrument.source in self._sources and not failure:
                newest = newest.merged(await self._unsettled(instrument, base, now_ms))
        except UpstreamError as error:
            failure = error
        if failure:
            if not len(closed):
                raise failure
            return replace(bars, failure=failure)
        forming = resample(newest, base, interval, calendar).between(since_ms, LATEST_MS)
        series = Series.joined([closed, forming])
        return replace(
            bars,
            series=series if count is None else series.last(count),
            forming=len(forming),
            valid_until_ms=now_ms,
        )

    async def _unsettled(self, instrument: Instrument, base: Interval, now_ms: int) -> Series:
        """The source's newest bars, fetched at most once a second for all callers."""
        source, calendar = self._sources[instrument.source], instrument.calendar
        start_ms = calendar.bar_at(now_ms - source.settle_ms_of(instrument), base)[0]
        end_ms = calendar.bar_at(now_ms, base)[0] + 1
        key = (instrument.id, base, end_ms)
        rows = self._newest.get(key)
        if rows is None:
            rows = self._newest[key] = await self._tasks.join(
                key, lambda: source.bars(instrument, base, start_ms, end_ms)
            )
        return rows


def base_among(own: list[Interval], instrument: Instrument, interval: Interval) -> Interval:
    """The longest of an instrument's own intervals, given shortest first, that makes up this."""
    for base in reversed(own):
        if base.divides(interval):
            return base
    raise TapelineError(
        "timeframe_not_served",
        f"{instrument.id} has {', '.join(map(str, own))} bars, and {interval} cannot be made "
        "from them. Use one of those or a multiple.",
        param="timeframe",
    )


def _reach(rows: Series) -> tuple[int, int]:
    return (int(rows.time[-1]), len(rows)) if len(rows) else (EARLIEST_MS, 0)


def _after_last_hole(rows: Series, gaps: Ranges) -> Series:
    """The newest run with no unknown stretch inside it, which indicators would step over."""
    inside = [end for _, end in gaps if len(rows) and rows.time[0] < end <= rows.time[-1]]
    return rows.between(inside[-1], LATEST_MS) if inside else rows


def _refuse_if_too_long(request: _Request, base: Interval, span_ms: int) -> None:
    if span_ms / base.ms > MAX_BASE_BARS:
        raise TapelineError(
            "depth_too_large",
            f"That takes more than {MAX_BASE_BARS:,} {base} bars of {request.instrument.id}. "
            "Ask for fewer bars or a usual timeframe.",
        )
