"""`get_market_indicators`."""

from functools import lru_cache
from typing import Annotated, Any

import msgspec
from pydantic import Field, WithJsonSchema

from tapeline.core.interval import HOUR
from tapeline.core.table import Table
from tapeline.core.times import iso
from tapeline.indicators.market_types import TYPES, MarketIndicator, read_indicators
from tapeline.market.symbols import Symbols
from tapeline.operations.arguments import Arguments, AsOf, Symbol, Timeframe, checked
from tapeline.operations.indicator_values import compute_settled, read_warm
from tapeline.operations.registry import Call, operation

MAX_ROWS = 1000
_STABLECOINS = {"USDT", "USDC", "FDUSD", "TUSD", "DAI", "USDP", "USD"}
_ITEM_SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "type": {"type": "string", "enum": list(TYPES)}},
    "required": ["type"],
    "additionalProperties": True,
}
_PARAMETERS = "; ".join(
    f"{name}({', '.join(names)})"
    for name, kind in TYPES.items()
    if (names := list(dict.fromkeys(param.name for param in kind.params.values()))) != ["period"]
)


@lru_cache(maxsize=256)
def _read(encoded: bytes) -> list[MarketIndicator]:
    items = msgspec.json.decode(encoded)
    return read_indicators([item if isinstance(item, dict) else {"type": item} for item in items])


class MarketIndicatorsArguments(Arguments):
    symbol: Symbol
    indicators: Annotated[
        list[MarketIndicator],
        checked(
            lambda items, _: _read(msgspec.json.encode(items)),
            from_type=Annotated[list[Any], Field(max_length=200)],
        ),
        WithJsonSchema({"type": "array", "items": _ITEM_SCHEMA}),
        Field(description=f"Up to 50 {{id, type, ...parameters}}. {_PARAMETERS}; others: period"),
    ]
    timeframe: Timeframe = HOUR
    limit: int = Field(1, ge=1, le=MAX_ROWS)
    as_of: AsOf = None


@operation(
    toolset="data",
    route="POST /v1/indicators",
    scope="market:read",
    open_world=True,
    field_route=True,
    example={
        "symbol": "BTCUSDT",
        "timeframe": "1h",
        "limit": 3,
        "indicators": [{"id": "rsi_7", "type": "rsi", "period": 7}, {"id": "macd", "type": "macd"}],
    },
)
async def get_market_indicators(call: Call, args: MarketIndicatorsArguments) -> dict[str, Any]:
    """Indicator values on one market's closed candles, newest first, fully warmed up."""
    plan = call.caller.plan
    plan.check_family("indicators")
    plan.check_history(args.timeframe, call.now_ms(), until_ms=args.as_of, count=args.limit)
    instrument = (await call.parts[Symbols].resolve(args.symbol, call.account)).instrument
    answer: dict[str, Any] = {
        "status": "ok",
        "server_time": iso(call.now_ms()),
        "data_type": "indicators",
        "symbol": args.symbol,
        "instrument": instrument.id,
        "timeframe": str(args.timeframe),
        "limit": args.limit,
    }
    if (
        instrument.kind in ("spot", "perpetual")
        and {instrument.asset, instrument.quote} <= _STABLECOINS
    ):
        unavailable = {one.id: "not_applicable" for one in args.indicators}
        return answer | {"data": {"indicators": {}}, "unavailable": unavailable}
    # The same bars whatever the limit, so that values agree to the last digit.
    setups = [one.setup for one in args.indicators]
    memories = (setup.memory for setup in setups)
    warm = await read_warm(
        call, instrument, args.timeframe, memories, count=MAX_ROWS, as_of_ms=args.as_of
    )
    computed = await compute_settled(call, warm, setups)
    warm = warm.showing(args.limit)
    bars, newest_first = warm.shown, slice(None, -args.limit - 1, -1)

    def before(shown: int) -> dict[str, str]:
        return {"as_of": iso(int(bars.available[-shown - 1]))}

    indicators = {}
    for one, results in zip(args.indicators, computed, strict=True):
        columns = {name: values[newest_first] for name, values in one.named(results).items()}
        values = Table({"time": bars.time[newest_first], **columns}, before)
        indicators[one.id] = {"type": one.type, "params": one.params, "values": values}
    return answer | {"data": {"indicators": indicators}, "provenance": warm.provenance()}
