"""`list_indicators` and `get_indicators`."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema

from tapeline.charts.readout import layer_summary
from tapeline.core.errors import Problem, nearest
from tapeline.core.interval import Interval
from tapeline.indicators import Param
from tapeline.indicators.chart_names import CHART_NAMES, ChartName, Chosen, choose_all
from tapeline.indicators.signals import signal_names
from tapeline.market.symbols import Symbols
from tapeline.operations.arguments import Arguments, AsOf, Paged, Symbol, Timeframe, checked
from tapeline.operations.indicator_values import (
    check_families,
    indicator_layers,
    memory_of,
    read_warm,
)
from tapeline.operations.registry import Call, Resource, Resources, operation

MAX_INDICATORS = 40
FOUR_HOURS = Interval.parse("4h")
_CATALOGUE = "tapeline://catalogue/indicators"

Kind = Literal["overlay", "panel", "external", "pattern", "helper"]
Indicators = Annotated[
    list[Chosen],
    checked(
        lambda items, _: choose_all(items),
        from_type=Annotated[list[Any], Field(max_length=MAX_INDICATORS)],
    ),
    WithJsonSchema({"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "object"}]}}),
]


class ListArguments(Paged):
    query: str = Field("", max_length=200, description="A name or words, like 'volume profile'")
    type: Kind | None = None


async def _catalogue(_call: Call) -> list[Resource]:
    return [Resource(_CATALOGUE, "indicators", "Every indicator, with parameters and outputs")]


@operation(
    toolset="charts",
    route="GET /v1/indicators",
    scope="market:read",
    example={"query": "cipher"},
    resources=(Resources(_CATALOGUE, _catalogue, arguments={"limit": 1000}),),
)
async def list_indicators(_call: Call, args: ListArguments) -> dict[str, Any]:
    """Search the indicators and candle patterns: parameters, outputs, alert signals, and how a
    script calls each."""
    found = [one for one in _matching(args.query) if args.type in (None, _kind(one))]
    page = args.page(found)
    answer = {"total": len(found), **args.answer("indicators", [*map(_entry, page)], len(found))}
    if rest := found[args.cursor + args.limit :]:
        answer["names_on_later_pages"] = " ".join(one.name for one in rest)
    return answer


class IndicatorsArguments(Arguments):
    symbol: Symbol
    indicators: Indicators = Field(
        description='Like "macd", "ema(50)" or {"name": "rsi", "length": 21}'
    )
    interval: Timeframe = FOUR_HOURS
    bars: int = Field(200, ge=1, le=5000, description="How far back to list signals")
    as_of: AsOf = None

    def problems(self, now_ms: int) -> Iterable[Problem]:
        if not self.indicators:
            yield Problem("indicators", "Name at least one.", "invalid_indicator")


@operation(
    toolset="charts",
    route="GET /v1/indicators/latest",
    scope="market:read",
    open_world=True,
    example={"symbol": "BTCUSDT", "indicators": ["rsi", "supertrend"], "interval": "4h"},
)
async def get_indicators(call: Call, args: IndicatorsArguments) -> dict[str, Any]:
    """The latest values, levels and recent signals of any indicators, on closed candles."""
    check_families(call, args.indicators)
    call.caller.plan.check_history(
        args.interval, call.now_ms(), until_ms=args.as_of, count=args.bars
    )
    instrument = (await call.parts[Symbols].resolve(args.symbol, call.account)).instrument
    memories = map(memory_of, args.indicators)
    warm = await read_warm(
        call, instrument, args.interval, memories, count=args.bars, as_of_ms=args.as_of
    )
    layers, bars = await indicator_layers(call, warm, args.indicators), warm.shown
    if not any(one.setup.indicator.fields for one in args.indicators):
        call.valid_until_ms = warm.bars.valid_until_ms
    return {
        "symbol": args.symbol,
        "instrument": instrument.id,
        "interval": str(args.interval),
        "source": "engine_cache" if warm.bars.failure else "fetched",
        "bars": len(bars),
        "indicators": {key: layer_summary(layer, bars) for key, layer in layers.items()},
        "provenance": warm.provenance(),
    }


def _matching(query: str) -> list[ChartName]:
    """Exact names first, then those with every word, or failing that the nearest spellings."""
    words = re.findall(r"[a-z0-9]+", query.lower())
    name = "_".join(words)

    def text(one: ChartName) -> str:
        parts = (one.name, *one.aliases, one.indicator.description, *signal_names(one.indicator))
        return " ".join(("", *parts, *one.indicator.synonyms)).lower().replace("_", " ")

    found = [one for one in CHART_NAMES if all(word in text(one) for word in words)]
    if not found:
        by_name = {name: one for one in CHART_NAMES for name in (one.name, *one.aliases)}
        found = list(dict.fromkeys(by_name[near] for near in nearest(name, by_name, 5)))
    return sorted(found, key=lambda one: (one.name != name, name not in one.aliases))


def _kind(one: ChartName) -> Kind:
    if one.needs_script:
        return "helper"
    if one.indicator.fields or one.name == "cvd":
        return "external"
    if one.name.startswith("cdl_"):
        return "pattern"
    return "overlay" if one.indicator.configure().drawing.overlay else "panel"


def _entry(one: ChartName) -> dict[str, Any]:
    indicator, kind = one.indicator, _kind(one)
    arguments = [f"{x.name}={x.default}" if x.default else x.name for x in indicator.inputs]
    arguments += [f"{x.name}={x.default!r}" for x in indicator.params if x.default is not None]
    entry = {
        "name": one.name,
        "description": indicator.description,
        "type": kind,
        "overlay": kind in ("overlay", "pattern"),
        "aliases": one.aliases,
        "configurable_params": [*map(_parameter, one.params)],
        "outputs": indicator.outputs,
        "signals": signal_names(indicator),
        "script": f"{indicator.name}({', '.join(arguments)})",
    }
    return {key: value for key, value in entry.items() if value not in ((), [])}


def _parameter(param: Param) -> dict[str, Any]:
    said = {"name": param.name, "type": param.type, "default": param.default}
    if param.type in ("integer", "number"):
        return said | {"min": param.min, "max": param.max}
    return said | {"choices": param.choices} if param.choices else said
