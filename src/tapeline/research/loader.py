"""Loads all that a script reads: the one path under scans, runs, charts and alerts."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tapeline.core.caveats import caveats
from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.plans import Plan
from tapeline.core.series import Floats, Series
from tapeline.core.times import EARLIEST_MS, LATEST_MS
from tapeline.fields.field import Reading
from tapeline.fields.history import field_history, script_fields
from tapeline.language import FieldRef, Inputs, Needs, Node, Other, Reach, evaluate, limits
from tapeline.language.unknowns import unknown_inputs
from tapeline.market.directory import Directory
from tapeline.market.symbols import Symbols
from tapeline.market.warmup import Warm, WarmReader


class Window(NamedTuple):
    """Bars with `start_ms <= time < end_ms` that had closed by `as_of_ms`; the newest `count`."""

    count: int | None = None  # type: ignore[assignment]
    start_ms: int = EARLIEST_MS
    end_ms: int = LATEST_MS
    as_of_ms: int | None = None
    live: bool = False


@dataclass(slots=True, eq=False)
class Loaded:
    warm: Warm
    inputs: Inputs
    others: dict[Other, "Loaded"] = field(default_factory=dict)
    fields: dict[FieldRef, Reading] = field(default_factory=dict)

    @property
    def first_row(self) -> int:
        """Where the window begins in `inputs.bars`, after the warm-up."""
        return self.warm.first_row

    @property
    def shown(self) -> Series:
        return self.warm.shown

    def every(self) -> Iterator["Loaded"]:
        """This, and all that `at` and `of` read."""
        yield self
        for there in self.others.values():
            yield from there.every()

    @property
    def is_unsettled(self) -> bool:
        """Whether any history was too short for its warm-up."""
        return any(each.first_row < each.warm.warmup_wanted for each in self.every())

    @property
    def symbols(self) -> dict[str, str]:
        """The instrument that each `of` stood for. Pass it to later loads to keep them so."""
        found: dict[str, str] = {}
        for other, there in self.others.items():
            found |= there.symbols
            if other.symbol:
                found[other.symbol] = there.warm.bars.instrument.id
        return found

    @property
    def complete_until_ms(self) -> int:
        """A bar that closes by then has all of its inputs; a later one may still change."""
        bars = self.warm.bars
        until_ms = LATEST_MS
        known_ms = int(bars.series.available[-1]) if len(bars.series) else EARLIEST_MS
        awaited = [start for start, end in bars.not_held if end > known_ms]
        if awaited or bars.failure:
            from_ms = max(known_ms, min(awaited, default=known_ms))
            until_ms = bars.instrument.calendar.bar_at(from_ms, bars.interval)[1] - 1
        for reading in self.fields.values():
            until_ms = min(until_ms, _field_complete_until(reading))
        return min([until_ms, *(there.complete_until_ms for there in self.others.values())])

    def values(self, nodes: Iterable[Node]) -> list[Floats]:
        """An array for each node, as long as `shown`. Call it off the event loop."""
        return [values[self.first_row :] for values in evaluate(nodes, self.inputs)]

    def provenance(self) -> dict[str, Any]:
        said = self.warm.provenance()
        parts = {str(other): there.provenance() for other, there in self.others.items()}
        parts |= {str(ref): reading.provenance for ref, reading in self.fields.items()}
        said |= caveats(*parts.values())
        return said | {"inputs": parts} if parts else said

    def why_unknown(self, nodes: Iterable[Node]) -> str | None:
        """Names what these nodes read that has no value on any bar."""
        reasons = []
        for path, what, ref in unknown_inputs(nodes, self.inputs):
            there = self
            for other in path:
                there = there.others[other]
            bars = there.warm.bars
            detail = there.fields[ref].provenance.get("detail", "") if ref else ""
            market = f"{bars.instrument.id} on {bars.interval}"
            reasons.append(f"{market} has no {what} in this window. {detail}".strip())
        return " ".join(reasons) or None

    def why_short(self, needs: Needs) -> str | None:
        """Names the history that is too short for some value to exist on its last bar."""
        bars, least = self.warm.bars, needs.bars.window.first + 1
        if len(bars.series) < least:
            has = f"{bars.instrument.id} has {len(bars.series)} {bars.interval} bars"
            return f"{has}, and the script needs {least}. Use shorter periods or a finer timeframe."
        reasons = (self.others[other].why_short(each[1]) for other, each in needs.others.items())
        return next(filter(None, reasons), None)

    def require_known(self, nodes: Iterable[Node]) -> None:
        if reason := self.why_unknown(nodes):
            raise TapelineError("insufficient_data", reason)


class Loader:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._reader, self._symbols = parts, parts[WarmReader], parts[Symbols]

    async def load(
        self,
        account: str,
        needs: Needs,
        instrument: Instrument,
        interval: Interval,
        window: Window,
        symbols: Mapping[str, str] | None = None,
    ) -> Loaded:
        """The window's bars, with the warm-up and the other series that `needs` lists.

        `symbols` is `Loaded.symbols` of an earlier load. With no bars, the window is empty.
        """
        return await self._load(account, needs, instrument, interval, window, symbols or {}, 0)

    async def values(self, loaded: Loaded, nodes: Iterable[Node]) -> list[Floats]:
        return await self._parts[Compute].run(lambda: loaded.values(nodes))

    async def _load(
        self,
        account: str,
        needs: Needs,
        instrument: Instrument,
        interval: Interval,
        window: Window,
        symbols: Mapping[str, str],
        lead: int,
    ) -> Loaded:
        reach = needs.bars
        warmup = reach.window.to_load(interval) + lead
        origin_warmup = reach.origin.to_load(interval) if reach.origin else 0
        _refuse_if_too_long((window.count or 0) + max(warmup, origin_warmup), instrument, interval)
        warm = await self._reader.read(
            instrument,
            interval,
            warmup=warmup,
            unbounded=reach.origin is not None,
            origin_warmup=origin_warmup,
            count=window.count,
            start_ms=window.start_ms,
            end_ms=window.end_ms,
            as_of_ms=window.as_of_ms,
            live=window.live,
        )
        bars = warm.bars.series
        _refuse_if_too_long(len(bars), instrument, interval)
        origin = 0 if warm.origin_ms is None else int(bars.time.searchsorted(warm.origin_ms))
        loaded = Loaded(warm, Inputs(bars, interval, instrument.calendar, origin))
        if needs.others or needs.fields:
            await self._load_the_rest(account, needs, loaded, symbols, lead)
        return loaded

    async def _beside(self, instrument: Instrument, typed: str, account: str) -> Instrument:
        """What `of` names. On an import, another import of that name goes before any venue."""
        if instrument.venue == "FILE" and ":" not in typed:
            files = await self._parts[Directory].files(account)
            typed = f"FILE:{typed}" if typed.strip().upper() in files else typed
        return (await self._symbols.resolve(typed, account)).instrument

    async def _load_the_rest(
        self, account: str, needs: Needs, loaded: Loaded, symbols: Mapping[str, str], lead: int
    ) -> None:
        bars, inputs = loaded.warm.bars, loaded.inputs
        closes = bars.series.available
        last_ms = min(int(closes[-1]), bars.as_of_ms) if len(closes) else bars.as_of_ms

        def first_close(reach: Reach) -> int:
            """Of the earliest bar on which something with this reach is read."""
            row = loaded.first_row - lead - reach.window.to_load(bars.interval)
            if reach.origin:
                row = min(row, inputs.origin - reach.origin.to_load(bars.interval))
            row = max(row, 0)
            return min(int(closes[row]), last_ms) if row < len(closes) else last_ms

        async def load_other(other: Other, reach: Reach, inner: Needs) -> Loaded:
            instrument, interval = bars.instrument, other.interval or bars.interval
            if other.symbol:
                typed = symbols.get(other.symbol, other.symbol)
                instrument = await self._beside(bars.instrument, typed, account)
            # From the last bar to close by then. If that one is missing, the lead stands in.
            forming_ms = instrument.calendar.bar_at(first_close(reach), interval)[0]
            start_ms = instrument.calendar.bars_back(forming_ms, 1, interval)
            is_live = bars.forming > 0
            window = Window(None, start_ms, LATEST_MS, None if is_live else last_ms, is_live)
            return await self._load(account, inner, instrument, interval, window, symbols, 1)

        async def load_field(ref: FieldRef, reach: Reach) -> Reading:
            return await field_history(
                self._parts,
                account,
                ref.name,
                bars.instrument,
                bars.interval,
                start_ms=first_close(reach),
                end_ms=last_ms + 1,
                as_of_ms=last_ms,
                series=ref.key,
            )

        others, readings = await asyncio.gather(
            asyncio.gather(*(load_other(key, *each) for key, each in needs.others.items())),
            asyncio.gather(*(load_field(*each) for each in needs.fields.items())),
        )
        loaded.others = dict(zip(needs.others, others, strict=True))
        loaded.fields = dict(zip(needs.fields, readings, strict=True))
        inputs.others = {other: there.inputs for other, there in loaded.others.items()}
        inputs.fields = {ref: reading.series for ref, reading in loaded.fields.items()}


def check_plan(plan: Plan, needs: Needs, interval: Interval, window: Window, now_ms: int) -> None:
    """Refuses fields, or a window, that the plan leaves out. Warm-up is free."""
    plan.check_family("price_volume")  # Every script reads bars.
    until_ms = min(window.end_ms, now_ms, now_ms if window.as_of_ms is None else window.as_of_ms)
    since_ms = None if window.start_ms == EARLIEST_MS else window.start_ms
    plan.check_history(
        interval, now_ms, since_ms=since_ms, until_ms=until_ms, count=window.count or 1
    )
    for ref in needs.fields:
        plan.check_family(script_fields()[ref.name].family)
    for other, (_, inner) in needs.others.items():
        if since_ms is None and window.count is not None:
            since_ms = until_ms - window.count * interval.ms
        span = Window(None, since_ms or EARLIEST_MS, until_ms)
        check_plan(plan, inner, other.interval or interval, span, now_ms)


def _field_complete_until(reading: Reading) -> int:
    """With its source away, only a bar that closed by the last reading can have missed none."""
    if not reading.provenance.get("stale"):
        return LATEST_MS
    return int(reading.series.available[-1]) if len(reading.series) else EARLIEST_MS


def _refuse_if_too_long(count: int, instrument: Instrument, interval: Interval) -> None:
    if count > limits.BARS:
        raise TapelineError(
            "depth_too_large",
            f"With its warm-up, the script needs {count:,} {interval} bars of {instrument.id}, "
            f"and may have {limits.BARS:,}. Use a shorter window or shorter periods.",
        )
