"""Indicators on a market's bars, with their warm-up loaded unasked."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Floats
from tapeline.indicators import Frame, Indicator, Memory, Setup
from tapeline.market.warmup import Warm, WarmReader
from tapeline.operations.registry import Call

_INLINE_CELLS = 50_000
"""Bars times indicators, up to which computing takes less than handing it to a thread."""
_has_run: set[Indicator] = set()


async def compute_settled(
    call: Call,
    instrument: Instrument,
    interval: Interval,
    indicators: Sequence[Setup],
    **window: Any,
) -> tuple[Warm, list[dict[str, Floats]]]:
    """Each indicator's outputs, as long as the warm bars. `window` is that of `WarmReader.read`."""
    memory = reduce(or_, (one.memory for one in indicators), Memory())
    warm = await call.parts[WarmReader].read(
        instrument, interval, warmup=memory.to_load(interval), unbounded=memory.unbounded, **window
    )
    bars = warm.bars.series
    if not len(bars):
        raise TapelineError(
            "insufficient_data", f"{instrument.id} has no closed {interval} bars in this window."
        )

    def outputs(one: Setup) -> dict[str, Floats]:
        skipped = int(bars.time.searchsorted(warm.origin_ms or 0)) if one.memory.unbounded else 0
        rows = bars.take(slice(skipped, None)) if skipped else bars
        results = one.compute(Frame(rows, interval, instrument.calendar))
        if not skipped:
            return results
        return {name: np.append(np.full(skipped, np.nan), each) for name, each in results.items()}

    # The first run of an indicator may import or compile its kernel.
    kinds = {one.indicator for one in indicators}
    if kinds <= _has_run and len(bars) * len(indicators) <= _INLINE_CELLS:
        return warm, list(map(outputs, indicators))
    results = await call.parts[Compute].run(lambda: list(map(outputs, indicators)))
    _has_run.update(kinds)
    return warm, results
