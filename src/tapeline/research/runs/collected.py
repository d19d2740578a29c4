"""The events of saved scripts, kept so that each stretch of history is computed once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from tapeline.core.compute import Compute
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.ranges import Range, Ranges, missing, united
from tapeline.core.series import Series
from tapeline.core.times import iso
from tapeline.language import Script
from tapeline.market.bars import BarReader
from tapeline.research.loader import Loaded, Loader, Window
from tapeline.research.runs.data import check_bar_count, not_covered, shorter_than_asked
from tapeline.research.runs.outputs import check_event_count, events_of
from tapeline.research.runs.request import MOST_EVENTS, Span
from tapeline.research.scripts import Program
from tapeline.store.chunks import pack, unpack
from tapeline.store.database import Database, upsert
from tapeline.store.series import REWRITES
from tapeline.store.tables.coordination import counters
from tapeline.store.tables.runs import collected_events


class Collected(NamedTuple):
    events: Series
    window: Range
    computed_bars: int
    provenance: dict[str, Any]
    warnings: list[str]

    def described(self) -> dict[str, Any]:
        return {
            "window": {"from": iso(self.window[0]), "to": iso(self.window[1])},
            "computed_bars": self.computed_bars,
            "provenance": self.provenance,
            "warnings": self.warnings,
        }


class _Kept(NamedTuple):
    rewrites: int
    """How often stored series had been rewritten. After another time, these may be wrong."""
    covered: Ranges
    events: Series
    caveats: Mapping[str, bool] = {}


class Collector:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._database, self._compute = parts, parts[Database], parts[Compute]

    async def events(
        self,
        account: str,
        program: Program,
        instrument: Instrument,
        interval: Interval,
        span: Span,
        most_bars: int,
    ) -> Collected:
        bars = await self._parts[BarReader].read(
            instrument,
            interval,
            count=span.count,
            start_ms=span.start_ms,
            end_ms=span.end_ms,
            as_of_ms=span.as_of_ms,
        )
        if not len(bars.series):
            raise await not_covered(self._parts, bars, span)
        check_bar_count(len(bars.series), most_bars, 1)
        start_ms, end_ms = int(bars.series.time[0]), int(bars.series.time[-1]) + 1
        key = {
            "account": account,
            "script": program.ref,
            "instrument": instrument.id,
            "timeframe": str(interval),
        }
        kept = await self._database.read(lambda db: _read(db, key))
        events, covered, computed = kept.events, kept.covered, 0
        provenance, script = {**bars.provenance(), **kept.caveats}, program.script
        for start, end in missing(kept.covered, start_ms, end_ms):
            if not len(bars.series.between(start, end)):
                continue
            window = Window(None, start, end, span.as_of_ms)
            loaded = await self._parts[Loader].load(
                account, script.needs, instrument, interval, window
            )
            is_whole = (start, end) == (start_ms, end_ms)
            found = await self._compute.run(lambda: _evaluate(script, loaded, is_whole))  # noqa: B023
            events = _without(events, start, end).merged(found)
            covered = united([*covered, _final_part(loaded, start, end)])
            computed += len(loaded.shown)
            provenance = loaded.provenance() | provenance
        shown = events.between(start_ms, end_ms)
        check_event_count(shown, MOST_EVENTS)
        if covered != kept.covered and len(events) <= MOST_EVENTS:
            data = await self._compute.run(lambda: pack(events) if len(events) else b"")
            values = {"rewrites": kept.rewrites, "covered": covered, "data": data}
            values["caveats"] = {k: True for k in ("simulated", "estimated") if provenance.get(k)}
            await self._database.write(lambda db: _write(db, key, values))
        shown_span = start_ms, int(bars.series.available[-1])
        warnings = shorter_than_asked(bars, bars.series, span)
        return Collected(shown, shown_span, computed, provenance, warnings)


def _evaluate(script: Script, loaded: Loaded, is_whole_window: bool) -> Series:
    events = script.named_events
    if is_whole_window:
        loaded.require_known(each.fires for each in events.values())
    return events_of(events, loaded)


def _final_part(loaded: Loaded, start_ms: int, end_ms: int) -> Range:
    """The bars whose events no later or earlier data can change."""
    warm, bars = loaded.warm, loaded.shown.known_at(loaded.complete_until_ms)
    unsettled = max(0, warm.warmup_wanted - warm.first_row)
    if warm.before_origin or warm.bars.failure or len(bars) <= unsettled:
        return start_ms, start_ms
    start_ms = int(bars.time[unsettled]) if unsettled else start_ms
    holes = [start for start, end in warm.bars.not_held if end > start_ms]
    return start_ms, min(end_ms, int(bars.time[-1]) + 1, *holes)


def _without(events: Series, start_ms: int, end_ms: int) -> Series:
    return events.take((events.time < start_ms) | (events.time >= end_ms))


def _read(connection: Connection, key: dict[str, Any]) -> _Kept:
    rewrites = connection.scalar(select(counters.c.value).filter_by(topic=REWRITES)) or 0
    row = connection.execute(select(collected_events).filter_by(**key, rewrites=rewrites)).first()
    if row is None:
        return _Kept(rewrites, (), Series.empty())
    covered = tuple((start, end) for start, end in row.covered)
    return _Kept(rewrites, covered, unpack(row.data) if row.data else Series.empty(), row.caveats)


def _write(connection: Connection, key: dict[str, Any], values: dict[str, Any]) -> None:
    """Each row is true by itself, so of two callers at once the later may replace the earlier."""
    insert = upsert(connection, collected_events).values(key | values)
    connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=values))
