"""Loads one market's bars, and each layer that is drawn with them."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tapeline.charts.chart import Chart, check_pane_count
from tapeline.charts.layer import Columns, Curve, Layer, PriceLevel, keyed
from tapeline.charts.scales import percent
from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Floats, Series
from tapeline.core.table import rounded
from tapeline.fields.history import script_fields
from tapeline.indicators.chart_names import Chosen
from tapeline.indicators.rolling import taken
from tapeline.language import Needs, Script
from tapeline.market.bars import BarReader
from tapeline.market.symbols import Symbols
from tapeline.market.warmup import Warm
from tapeline.operations import indicator_values
from tapeline.operations.charting.scripts import drawn_nodes, script_layers
from tapeline.operations.indicator_values import FieldPath, add_provenance, at_each_close
from tapeline.operations.registry import Call
from tapeline.research.loader import Loader, Window, check_plan

MAX_BARS = 20_000
CAVEATS = {"simulated": "SIMULATED DATA", "stale": "STALE DATA"}
_FIELD = re.compile(r"""\s*(\w+)(?:[(:]["']?([^"'()]{1,64})["']?\)?)?(?:\.(\w+))?\s*""")
_SIGNED_FLOWS = {"rate_pct", "net_volume", "oi_change_pct", "oi_change"}


class Scripted(NamedTuple):
    script: Script
    label: str
    symbols: Mapping[str, str] | None = None
    """What each `of` was pinned to."""
    shows_orders: bool = True
    """Marks the bars on which it would enter and leave."""


class Subject(NamedTuple):
    instrument: Instrument
    interval: Interval
    window: Window
    indicators: Sequence[Chosen] = ()
    script: Scripted | None = None
    fields: Sequence[FieldPath] = ()
    levels: Sequence[PriceLevel] = ()
    compare: Sequence[str] = ()


@dataclass(slots=True)
class Market:
    instrument: Instrument
    interval: Interval
    bars: Series
    provenance: dict[str, Any]
    layers: dict[str, Layer] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    valid_until_ms: int = 0

    def add(self, layers: Mapping[str, Layer]) -> None:
        self.layers = keyed((*self.layers.items(), *layers.items()))

    def chart(self, *, log: bool = False) -> Chart:
        caveats = [text for name, text in CAVEATS.items() if self.provenance.get(name)]
        return Chart(
            self.instrument.id,
            self.bars,
            self.interval,
            list(self.layers.values()),
            self.instrument.calendar,
            [*caveats, *self.caveats],
            log,
        )


def read_field(text: str) -> FieldPath:
    """Reads `funding_rate`, `oi.oi_usd` or `macro(DGS10)`."""
    fields, match = script_fields(), _FIELD.fullmatch(text[:200])
    name, key, column = match.groups() if match else (text, None, None)
    known = fields.get(name.lower())
    if known is None:
        message = f"{quoted(name)} is not a field with history.{did_you_mean(name, fields)}"
        raise TapelineError("unknown_field", message)
    if column and column not in known.script_columns:
        message = f"{known.name} has no {quoted(column)}. It has {', '.join(known.script_columns)}."
        raise TapelineError("unknown_field", message)
    if (known.target == "series") != bool(key):
        fix = "takes no series" if key else f"needs a series, like {known.name}(ID)"
        raise TapelineError("invalid_series", f"{known.name} {fix}.")
    return FieldPath(known.name, column or known.script_columns[0], key)


def check_subject(call: Call, subject: Subject) -> None:
    """What can be refused before anything is fetched."""
    panes = sum(not one.setup.drawing.overlay for one in subject.indicators)
    check_pane_count(panes + len(subject.fields))
    call.caller.plan.check_family("price_volume")
    needs = subject.script.script.needs if subject.script else Needs()
    check_plan(call.caller.plan, needs, subject.interval, subject.window, call.now_ms())
    indicator_values.check_families(call, subject.indicators, subject.fields)


async def load_market(call: Call, subject: Subject) -> Market:
    window = subject.window._replace(count=subject.window.count or MAX_BARS + 1)
    memories = map(indicator_values.memory_of, subject.indicators)
    warm = await indicator_values.read_warm(
        call, subject.instrument, subject.interval, memories, **window._asdict()
    )
    bars = warm.shown
    if subject.window.count is None and len(bars) > MAX_BARS:
        raise TapelineError(
            "too_large",
            f"This window has over {MAX_BARS:,} {subject.interval} bars, the most that a chart "
            "takes. Shorten it, or use a longer timeframe.",
        )
    market = Market(subject.instrument, subject.interval, bars, warm.provenance())
    if warm.bars.forming:
        market.caveats.append("LAST BAR STILL OPEN")
        market.provenance["forming"] = True
    # The very same bars, even if another has closed meanwhile.
    same = Window(len(bars), end_ms=int(bars.time[-1]) + 1, as_of_ms=window.as_of_ms)
    same = same._replace(live=bool(warm.bars.forming))
    loads = [indicator_values.indicator_layers(call, warm, subject.indicators)]
    if subject.script:
        loads.append(_script(call, market, subject.script, same))
    loads += [_field(call, warm, path) for path in subject.fields]
    loads += [_compared(call, market, symbol, same) for symbol in subject.compare]
    for layers in await asyncio.gather(*loads):
        market.add(layers)
    if subject.levels:
        market.add({"levels": Layer("", True, levels=list(subject.levels), in_view=True)})
    if not any("provenance" in layer.facts for layer in market.layers.values()):
        market.valid_until_ms = warm.bars.valid_until_ms
    return market


async def _script(call: Call, market: Market, given: Scripted, window: Window) -> dict[str, Layer]:
    script = given.script if given.shows_orders else replace(given.script, entries=[], exits=[])
    loader, nodes = call.parts[Loader], drawn_nodes(script)
    if not nodes:
        return {}
    loaded = await loader.load(
        call.account, script.needs, market.instrument, market.interval, window, given.symbols
    )
    loaded.require_known(nodes)
    results = await loader.values(loaded, nodes)
    values = {
        node: _latest(loaded.shown, each, market.bars)
        for node, each in zip(nodes, results, strict=True)
    }
    layers = script_layers(script, given.label, values, market.bars)
    for layer in layers.values():
        add_provenance(layer, loaded.provenance(), market.provenance)
    return layers


async def _field(call: Call, warm: Warm, path: FieldPath) -> dict[str, Layer]:
    values, provenance = await at_each_close(call, warm, path)
    layer, shown = Layer(str(path)), values[warm.first_row :]
    if path.column in _SIGNED_FLOWS:
        layer.columns, layer.guides = [Columns(layer.label, shown, "sign")], (0,)
    else:
        layer.curves = [Curve(layer.label, shown)]
    add_provenance(layer, provenance, warm.provenance())
    return {layer.label: layer}


async def _compared(call: Call, market: Market, symbol: str, window: Window) -> dict[str, Layer]:
    """Its closes, scaled to meet ours on the first bar that both have."""
    bars, interval = market.bars, market.interval
    other = (await call.parts[Symbols].resolve(symbol, call.account)).instrument
    start_ms = other.calendar.bars_back(int(bars.time[0]), 1, interval)
    window = window._replace(count=None, start_ms=start_ms)
    read = await call.parts[BarReader].read(other, interval, **window._asdict())
    closes = _latest(read.series, read.series["close"], bars)
    if len(read.series):
        # Its last close holds over a weekend, but not after it stopped trading.
        next_close_ms = other.calendar.bar_at(int(read.series.available[-1]), interval)[1]
        closes[bars.time >= next_close_ms] = np.nan
    shared = np.flatnonzero((closes > 0) & (bars["close"] > 0))
    if not len(shared):
        message = f"compare: {other.id} has no {interval} bars in this window."
        raise TapelineError("insufficient_data", message)
    first, last = shared[[0, -1]]
    theirs, ours = (100 * (each[last] / each[first] - 1) for each in (closes, bars["close"]))
    reading = f"{percent(theirs)} against {percent(ours)}"
    curve = Curve(other.id, closes * bars["close"][first] / closes[first], reading=reading)
    facts = {"change_pct": rounded(theirs), "chart_change_pct": rounded(ours)}
    layer = Layer(f"{other.id} (rebased)", True, [curve], in_view=True, facts=facts)
    add_provenance(layer, read.provenance(), market.provenance)
    return {symbol: layer}


def _latest(rows: Series, values: Floats, onto: Series) -> Floats:
    return taken(values, rows.time.searchsorted(onto.time, side="right") - 1)
