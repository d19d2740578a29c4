"""How a condition stands on one market as it is set: whether it holds, and how often it did."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tapeline.alerts.rules import Level, Signal
from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import MINUTE, Interval
from tapeline.core.parts import Parts
from tapeline.core.series import Flags, Series
from tapeline.core.times import LATEST_MS, iso
from tapeline.language import Script
from tapeline.market.bars import BarReader
from tapeline.market.live import Feeds
from tapeline.research.loader import Loader, Window, check_plan

RECENT_BARS = 500
_OPTIONAL_S = 4


@dataclass(slots=True)
class Preview:
    price: float | None = None
    holds: bool | None = None
    bars: int = 0
    first_ms: int = 0
    fired_ms: list[int] = field(default_factory=list)
    clear_from_ms: int | None = None
    """The opening of the forming bar, if that has not been at the level so far."""
    symbols: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def count(self, bars: Series, fired: list[Flags]) -> None:
        if len(bars):
            self.bars, self.first_ms = len(bars), int(bars.time[0])
            self.fired_ms = [ms for mask in fired for ms in bars.available[mask].tolist()]


def recent_history(previews: list[Preview]) -> dict[str, Any] | None:
    if not (known := [preview for preview in previews if preview.bars]):
        return None
    fired_ms = [ms for preview in known for ms in preview.fired_ms]
    return {
        "fired": len(fired_ms),
        "bars": sum(preview.bars for preview in known),
        "since": iso(min(preview.first_ms for preview in known)),
        "last_fired_at": iso(max(fired_ms)) if fired_ms else None,
    }


async def preview_level(
    parts: Parts, level: Level, instrument: Instrument, interval: Interval, count: int
) -> Preview:
    """A source that is away does not keep a level from being set."""
    preview, reader = Preview(), parts[BarReader]
    sign, extreme = (1, "high") if level.kind == "price_above" else (-1, "low")

    async def history() -> None:
        bars = (await reader.read(instrument, interval, count=count)).series
        reached = sign * bars[extreme] >= sign * level.threshold
        before = np.concatenate([bars["open"][:1], bars["close"][:-1]])
        preview.count(bars, [reached & (sign * before < sign * level.threshold)])

    async def forming() -> None:
        bars = await reader.read(instrument, MINUTE, count=1, live=True)
        opened_ms = bars.as_of_ms - bars.as_of_ms % MINUTE.ms
        so_far = bars.series.between(opened_ms, LATEST_MS)[extreme].tolist()
        if not bars.failure and not any(map(level.is_reached, so_far)):
            preview.clear_from_ms = opened_ms

    async def optional(work: Any) -> None:
        with suppress(TapelineError, TimeoutError):
            async with asyncio.timeout(_OPTIONAL_S):
                await work

    await asyncio.gather(optional(history()), optional(forming()))
    try:
        preview.price = (await parts[Feeds].price(instrument)).price
        preview.holds = level.is_reached(preview.price)
    except UpstreamError as error:
        preview.warnings.append(f"The price of {instrument.id} is not known now. {error.message}")
    return preview


async def preview_signal(
    parts: Parts,
    caller: Caller,
    signal: Signal,
    script: Script,
    instrument: Instrument,
    interval: Interval,
    count: int,
    now_ms: int,
) -> Preview:
    """Refuses a script that has an input with no value on any recent bar."""
    loader = parts[Loader]
    check_plan(caller.plan, script.needs, interval, Window(1), now_ms)
    loaded = await loader.load(caller.account, script.needs, instrument, interval, Window(count))
    events = [script.signals[name] for name in signal.events]
    states = [event.state for event in events] or [entry.when for entry in script.entries]
    loaded.require_known(states)
    values = await loader.values(loaded, [*states, *(event.fires for event in events)])
    preview, bars = Preview(symbols=loaded.symbols), loaded.shown
    newest = np.array([state[-1] for state in values[: len(states)]])
    preview.price = float(bars["close"][-1])
    preview.holds = True if (newest == 1).any() else None if np.isnan(newest).any() else False
    preview.count(bars, [mask == 1 for mask in values[len(states) :] or values])
    if all(np.isnan(state).all() for state in values[: len(states)]):
        preview.warnings.append(
            f"On {instrument.id} the condition has no value yet: its history is too short."
        )
    provenance = loaded.provenance()
    if provenance.get("stale"):
        preview.warnings.append(f"A source is away, so this is from {instrument.id}'s stored data.")
    return preview
