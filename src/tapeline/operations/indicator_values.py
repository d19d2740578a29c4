"""Indicators on a market's bars, with their warm-up loaded unasked."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tapeline.charts.indicator_layer import indicator_layer
from tapeline.charts.layer import Layer
from tapeline.core.caveats import CAVEATS
from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Floats
from tapeline.fields.field import catalogue
from tapeline.fields.history import field_history
from tapeline.indicators import Frame, Indicator, Memory, Setup
from tapeline.indicators.chart_names import Chosen
from tapeline.indicators.engines import LONG, watching_kernels
from tapeline.indicators.rolling import taken
from tapeline.market.warmup import Warm, WarmReader
from tapeline.operations.registry import Call

T = TypeVar("T")

_INLINE_CELLS = 50_000
"""Bars times indicators, up to which computing takes less than handing it to a thread."""
_are_quick: set[Indicator] = set()
"""Those that have run, so that TA-Lib is loaded, and have no kernel, which may stop to compile."""


class FieldPath(NamedTuple):
    name: str
    column: str
    key: str | None = None
    """The series, for a field that has many."""

    def __str__(self) -> str:
        name = f"{self.name}({self.key})" if self.key else self.name
        return name if self.column in ("value", self.name) else f"{name}.{self.column}"


async def read_warm(
    call: Call,
    instrument: Instrument,
    interval: Interval,
    memories: Iterable[Memory],
    **window: Any,
) -> Warm:
    """`window` is that of `WarmReader.read`."""
    memory = reduce(or_, memories, Memory())
    warm = await call.parts[WarmReader].read(
        instrument, interval, warmup=memory.to_load(interval), unbounded=memory.unbounded, **window
    )
    if warm.first_row >= len(warm.bars.series):
        raise TapelineError(
            "insufficient_data", f"{instrument.id} has no closed {interval} bars in this window."
        )
    return warm


async def compute_settled(
    call: Call, warm: Warm, setups: Sequence[Setup]
) -> list[dict[str, Floats]]:
    """Each indicator's outputs, as long as the warm bars."""
    frame = _frame(warm)
    return await _run(call, warm, setups, lambda: [_outputs(one, frame, warm) for one in setups])


def check_families(call: Call, chosen: Sequence[Chosen], paths: Sequence[FieldPath] = ()) -> None:
    """Refuses what the caller's plan leaves out."""
    if chosen:
        call.caller.plan.check_family("indicators")
    for path in (*paths, *_field_paths(chosen).values()):
        call.caller.plan.check_family(catalogue()[path.name].family)


def memory_of(chosen: Chosen) -> Memory:
    """A profile of the bars that are shown needs none before them."""
    return Memory() if chosen.spans_the_chart else chosen.setup.memory


async def indicator_layers(call: Call, warm: Warm, chosen: Sequence[Chosen]) -> dict[str, Layer]:
    paths = _field_paths(chosen)
    read = await asyncio.gather(*(at_each_close(call, warm, path) for path in paths.values()))
    fields = dict(zip(paths, read, strict=True))
    frame = _frame(warm)._replace(fields={path: one.values for path, one in fields.items()})

    def layer(one: Chosen) -> Layer:
        one = one.spanning(len(frame.bars) - warm.first_row)
        setup = one.setup
        results = {} if setup.is_only_a_figure else _outputs(setup, frame, warm, one.source)
        made = indicator_layer(one, frame, results, warm.first_row)
        for path in setup.indicator.fields:
            add_provenance(made, fields[path].provenance, warm.provenance())
        return made

    setups = [one.setup for one in chosen]
    return await _run(call, warm, setups, lambda: {one.key: layer(one) for one in chosen})


def add_provenance(layer: Layer, provenance: dict[str, Any], of_bars: dict[str, Any]) -> None:
    """The legend gets the caveats that the bars do not already have."""
    layer.facts["provenance"] = provenance
    caveats = [word for word in CAVEATS if provenance.get(word) and not of_bars.get(word)]
    if provenance.get("estimated_because", "").startswith("Publication times"):
        caveats[-1:] = ["release times estimated"]  # The values are the publisher's own.
    if reason := provenance.get("unavailable"):
        caveats.append(reason.replace("_", " "))
    layer.note = ", ".join(caveats)


class Aligned(NamedTuple):
    values: Floats
    provenance: dict[str, Any]


async def at_each_close(call: Call, warm: Warm, path: FieldPath) -> Aligned:
    """A field's last reading that was published before each bar closed."""
    bars, closes = warm.bars, warm.bars.series.available
    reading = await field_history(
        call.parts,
        call.account,
        path.name,
        bars.instrument,
        bars.interval,
        start_ms=int(bars.series.time[warm.first_row]),
        end_ms=int(closes[-1]),
        as_of_ms=bars.as_of_ms,
        series=path.key,
    )
    rows = reading.series.available.searchsorted(closes) - 1
    return Aligned(taken(reading.series[path.column], rows), reading.provenance)


def _field_paths(chosen: Sequence[Chosen]) -> dict[str, FieldPath]:
    texts = (text for one in chosen for text in one.setup.indicator.fields)
    return {text: FieldPath(*text.split(".")) for text in texts}


def _frame(warm: Warm) -> Frame:
    return Frame(warm.bars.series, warm.bars.interval, warm.bars.instrument.calendar)


def _outputs(
    setup: Setup, frame: Frame, warm: Warm, source: str | None = None
) -> dict[str, Floats]:
    skipped = int(frame.bars.time.searchsorted(warm.origin_ms or 0)) * setup.memory.unbounded
    if skipped:
        frame = frame._replace(bars=frame.bars.take(slice(skipped, None)))
    results = setup.compute(frame, *([frame.source(source)] if source else ()))
    if not skipped:
        return results
    return {name: np.append(np.full(skipped, np.nan), each) for name, each in results.items()}


async def _run(call: Call, warm: Warm, setups: Sequence[Setup], job: Callable[[], T]) -> T:
    kinds = {one.indicator for one in setups}
    cells = len(warm.bars.series) * len(setups)
    if kinds <= _are_quick and cells <= _INLINE_CELLS and len(warm.bars.series) < LONG:
        return job()
    result, ran_kernels = await call.parts[Compute].run(lambda: watching_kernels(job))
    if not ran_kernels:
        _are_quick.update(kinds)
    return result
