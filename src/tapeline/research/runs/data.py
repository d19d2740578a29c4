"""Loads a run's instruments, and says what the data was."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash

from tapeline.core.caveats import caveats
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.times import DAY_MS, EARLIEST_MS, LATEST_MS, MINUTE_MS, iso
from tapeline.language import Inputs, Needs, Script
from tapeline.market.bars import BarReader
from tapeline.market.flow import FlowReader
from tapeline.market.reading import Bars
from tapeline.market.symbols import Symbols
from tapeline.research.loader import Loaded, Loader, Window
from tapeline.research.runs.request import MOST_BARS, RunRequest, Span
from tapeline.research.runs.work import Progress

_LOADS_AT_ONCE = 8
_WARNINGS_SHOWN = 10
_JUMP = 1.45
"""From a close to the next open. A split of three for two is just over it."""
_REMEMBERED_BYTES = 512 << 20
"""For the results that a run's outputs and settings share, over all of its series."""


@dataclass(slots=True)
class RunData:
    markets: list[Loaded]
    interval: Interval
    funding: dict[str, Series] = field(default_factory=dict)
    """By instrument."""
    warnings: list[str] = field(default_factory=list)

    @property
    def instruments(self) -> list[Instrument]:
        return [each.warm.bars.instrument for each in self.markets]

    @property
    def bar_count(self) -> int:
        return sum(len(each.shown) for each in self.markets)

    def require_prices(self) -> None:
        for instrument, loaded in zip(self.instruments, self.markets, strict=True):
            bars = loaded.shown
            for name in PRICE_COLUMNS:
                if np.isnan(bars[name].sum()):
                    first = iso(bars.time[np.isnan(bars[name])][0])
                    message = (
                        f"{instrument.id} has no {name} at {first}, so nothing can fill there."
                    )
                    raise TapelineError("insufficient_data", message)

    def unadjusted_splits(self) -> Iterator[str]:
        """A file does not say whether it is adjusted, and a split in it counts as a crash."""
        for instrument, bars in zip(self.instruments, (m.shown for m in self.markets), strict=True):
            if not instrument.account:
                continue
            opens, closes = bars["open"][1:], bars["close"][:-1]
            rows = np.flatnonzero((opens < closes / _JUMP) | (opens > closes * _JUMP))
            if len(rows):
                yield (
                    f"{instrument.id} jumps between bars as at a split ({len(rows)} in all), first "
                    f"from {closes[rows[0]]:g} to {opens[rows[0]]:g} at "
                    f"{iso(bars.time[rows[0] + 1])}. Each counts as a real move: if they are "
                    "splits, import adjusted prices."
                )

    def described(self) -> tuple[dict[str, Any], list[str]]:
        """The summary's account of the data, and warnings. Call it off the event loop."""
        sources = [each.provenance() for each in self.markets]
        warnings = list(self.warnings)
        for source in sources:
            if "stale_cause" in source:
                reason = source["stale_cause"]["reason"]
                warnings.append(f"{source['instrument']}: these are stored bars alone. {reason}")
            notes = (source.get(name) for name in ("unsettled", "before_origin"))
            warnings += [f"{source['instrument']}: {note}" for note in notes if note]
        if len(warnings) > _WARNINGS_SHOWN:
            more = len(warnings) - _WARNINGS_SHOWN
            warnings[_WARNINGS_SHOWN:] = [f"There are {more} more such notes on the data."]
        said = {
            "bars": self.bar_count,
            "window": {
                "from": iso(min(each.shown.time[0] for each in self.markets)),
                "to": iso(max(each.shown.available[-1] for each in self.markets)),
            },
            "fingerprint": self._fingerprint(),
            "provenance": sources[0] if len(sources) == 1 else _in_brief(sources),
        }
        return said, warnings

    def _fingerprint(self) -> str:
        digest = xxhash.xxh3_64()

        def add(series: Series) -> None:
            for column in (series.time, *(series[name] for name in sorted(series.columns))):
                digest.update(np.ascontiguousarray(column).data)

        def add_all(inputs: Inputs) -> None:
            for series in (inputs.bars, *inputs.fields.values()):
                add(series)
            for other in inputs.others.values():
                add_all(other)

        for loaded in self.markets:
            add_all(loaded.inputs)
        for series in self.funding.values():
            add(series)
        return digest.hexdigest()


async def load_data(
    parts: Parts,
    account: str,
    request: RunRequest,
    script: Script,
    needs: Needs,
    progress: Progress,
) -> RunData:
    """An instrument with no bars is left out with a warning, if there are others."""
    data, span = RunData([], request.interval, {}, list(request.notes)), request.span
    window = Window(span.count, span.start_ms, span.end_ms, span.as_of_ms)
    turns, bar_counts = asyncio.Semaphore(_LOADS_AT_ONCE), []

    async def load(name: str) -> Loaded:
        async with turns:
            instrument = (await parts[Symbols].resolve(name, account)).instrument
            loaded = await parts[Loader].load(account, needs, instrument, data.interval, window)
            bar_counts.append(len(loaded.shown))
            check_bar_count(sum(bar_counts), request.most_bars, len(request.instruments))
            pays = script.entries and request.terms.funding and instrument.kind == "perpetual"
            if pays and len(loaded.shown):
                paid = data.funding[instrument.id] = await funding_paid(
                    parts, instrument, loaded.shown
                )
                data.warnings += _unknown_funding(instrument, paid, loaded.shown)
            progress.reach("loading", len(bar_counts) / len(request.instruments))
            return loaded

    loads = [asyncio.ensure_future(load(name)) for name in request.instruments]
    try:
        every = await asyncio.gather(*loads)
    finally:
        for each in loads:
            each.cancel()
    data.funding = dict(sorted(data.funding.items()))
    for loaded in every:
        if len(loaded.shown):
            data.markets.append(loaded)
            _share_memory(loaded.inputs, _REMEMBERED_BYTES // len(every))
            data.warnings += shorter_than_asked(loaded.warm.bars, loaded.shown, span)
        else:
            data.warnings.append(f"{loaded.warm.bars.instrument.id} has no bars in this window.")
    if not data.markets:
        raise await not_covered(parts, every[0].warm.bars, span)
    return data


def _share_memory(inputs: Inputs, room: int) -> None:
    inputs.memo_room = room // (1 + len(inputs.others))
    for other in inputs.others.values():
        _share_memory(other, inputs.memo_room)


def check_bar_count(bars: int, most: int, instruments: int) -> None:
    if bars > most:
        is_plans = most < MOST_BARS
        each = f" for each of {instruments} instruments" if instruments > 1 else ""
        raise TapelineError(
            "plan_limit" if is_plans else "too_large",
            f"This window holds about {bars:,} bars, and a run may have {most:,}. What fits: "
            f'window {{"bars": {most // instruments}}}{each}, or a longer timeframe.',
            limit=most,
        )


async def not_covered(parts: Parts, bars: Bars, span: Span) -> TapelineError:
    if bars.failure:
        return bars.failure
    start = "" if span.start_ms == EARLIEST_MS else f" from {iso(span.start_ms)}"
    end = iso(min(span.end_ms, span.as_of_ms))
    message = f"{bars.instrument.id} has no closed {bars.interval} bars{start} up to {end}."
    count = None if bars.instrument.account else 1
    held = (await parts[BarReader].read(bars.instrument, bars.interval, count=count)).series
    if len(held) and count is None:
        message += f" It covers {iso(held.time[0])} to {iso(held.available[-1])}."
    elif len(held):
        message += f" Its newest bar is {iso(held.time[-1])}; try a window nearer to that."
    return TapelineError("insufficient_data", message)


def shorter_than_asked(read: Bars, bars: Series, span: Span) -> list[str]:
    """`bars` are those of `read` that are in the window."""
    instrument, interval = read.instrument, read.interval
    calendar, end_ms = instrument.calendar, min(span.end_ms, span.as_of_ms)
    is_short = len(bars) < (span.count or 0)
    if span.start_ms != EARLIEST_MS and len(bars) == len(read.series):
        is_short |= bars.time[0] >= calendar.bar_at(span.start_ms, interval)[1] + 1
    if span.end_ms != LATEST_MS or not instrument.account:
        is_short |= calendar.bar_at(int(bars.available[-1]), interval)[1] + interval.ms <= end_ms
    if not is_short or (span.is_default and len(bars) < (span.count or 0)):
        return []
    return [
        f"{instrument.id} covers a shorter window than was asked for: {len(bars):,} bars, from "
        f"{iso(bars.time[0])} to {iso(bars.available[-1])}."
    ]


async def funding_paid(parts: Parts, instrument: Instrument, bars: Series) -> Series:
    """A perpetual's settlements during these bars, as the simulator takes them."""
    flows = parts[FlowReader]
    if not flows.serves(instrument):
        return Series.empty()
    start_ms, end_ms = int(bars.time[0]), int(bars.available[-1])
    loaded = await flows.funding(instrument, start_ms, end_ms + MINUTE_MS)
    if (error := loaded.failure) and not len(loaded.rows):
        raise TapelineError(
            error.code,
            f"{instrument.id} pays funding, and its history cannot be read. {error.message} "
            'To test without it, send costs {"funding": false}.',
            retry_after_s=error.retry_after_s,
        )
    # Venues stamp a settlement a few milliseconds after the hour that it belongs to.
    times = loaded.rows.time - loaded.rows.time % MINUTE_MS
    return Series(times, times, {"rate": loaded.rows["rate"]}).between(start_ms + 1, end_ms + 1)


def _unknown_funding(instrument: Instrument, paid: Series, bars: Series) -> list[str]:
    waits = np.diff(np.concatenate([bars.time[:1], paid.time, bars.available[-1:]]))
    days = int(waits[waits > DAY_MS].sum()) / DAY_MS
    said = f"{instrument.id}: funding is unknown for {days:,.0f} days of the window."
    return [f"{said} None is charged for them."] if days else []


def _in_brief(sources: Sequence[dict[str, Any]]) -> dict[str, Any]:
    said: dict[str, Any] = {"venues": sorted({v for each in sources for v in each["venues"]})}
    said |= caveats(*sources)
    if gaps := {each["instrument"]: each["gap_count"] for each in sources if "gaps" in each}:
        said["gap_counts"] = gaps
    return said
