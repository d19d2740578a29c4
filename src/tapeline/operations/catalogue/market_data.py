"""`get_market_data`, and a REST route for each field."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlencode

from pydantic import Field as Described
from pydantic import WithJsonSchema, create_model

from tapeline.core.errors import Problem, TapelineError
from tapeline.core.table import Later
from tapeline.core.times import iso
from tapeline.fields.field import Field, catalogue
from tapeline.operations.arguments import checked
from tapeline.operations.field_requests import Count, FieldRequest, read_fields
from tapeline.operations.registry import Call, operation


def _count(value: Any, _now_ms: int) -> Count:
    if isinstance(value, str):
        text = value.strip().lower()
        value = int(text) if text.isdecimal() and len(text) < 10 else _WORDS.get(text)
    if not isinstance(value, int | float) or value != int(value):
        raise TapelineError("invalid_parameter", "Give true for the newest point, or a count.")
    return value if isinstance(value, bool) else int(value)


_WORDS = {"true": True, "false": False}
_FieldCount = Annotated[
    Count, checked(_count, from_type=Any), WithJsonSchema({"type": ["boolean", "integer"]})
]


class _AnyFields(FieldRequest):
    def counts(self) -> Mapping[Field, Count]:
        given = self.model_fields_set
        return {
            field: count
            for name, field in catalogue().items()
            if name in given and (count := getattr(self, name)) is not False
        }

    def problems(self, now_ms: int) -> Iterable[Problem]:
        if not self.counts():
            yield Problem(
                "fields", 'Ask for at least one, like "klines": 100.', "missing_parameter"
            )
        yield from super().problems(now_ms)


if TYPE_CHECKING:
    MarketDataArguments = _AnyFields
else:
    MarketDataArguments = create_model(
        "MarketDataArguments",
        __base__=_AnyFields,
        **{
            name: (_FieldCount, Described(False, description=field.description))
            for name, field in catalogue().items()
        },
    )


@operation(
    toolset="data",
    route="GET /v1/snapshot",
    scope="market:read",
    open_world=True,
    field_route=True,
    example={"symbol": "BTCUSDT", "timeframe": "1h", "klines": 3, "price_change": True},
)
async def get_market_data(call: Call, args: MarketDataArguments) -> dict[str, Any]:
    """Market data, newest first. Each field is a parameter: true for its newest point, N for N
    points. With since_ms or until_ms (inclusive epoch ms), every field gives its history."""
    return await read_fields(call, args)


def _declare_route(field: Field, *, history: bool) -> None:
    path = field.route + "/history" * history

    class OneField(FieldRequest):
        limit: int | None = Described(None, ge=1, le=field.ceiling if field.counts else 1)

        @property
        def is_history(self) -> bool:
            return history or super().is_history

        def counts(self) -> Mapping[Field, Count]:
            return {field: self.limit or (100 if history else True)}

    @operation(
        name=f"get_{field.name}" + "_history" * history,
        description=field.description,
        route=f"GET {path}",
        scope="market:read",
        open_world=True,
        field_route=True,
        example={"symbol": "BTCUSDT"},
    )
    async def read_one(call: Call, args: OneField) -> dict[str, Any]:
        answer = await read_fields(call, args)
        key = next(iter(answer["provenance"]))
        effective = {
            "symbol": args.symbol,
            "timeframe": answer.get("timeframe_applied"),
            "limit": args.limit,
            "since_ms": args.since_ms,
            "as_of": args.as_of and iso(args.as_of),
        }
        effective = {name: value for name, value in effective.items() if value is not None}

        def next_page() -> str | None:
            covered = answer.get("ranges", {}).get(key)
            until_ms = covered and covered.to_json().get("next_until_ms")
            return f"{path}?{urlencode(effective | {'until_ms': until_ms})}" if until_ms else None

        return {
            "data_type": field.name,
            **effective,
            "data": answer["data"].get(key, [] if field.counts else None),
            "step": answer.get("timeframe_applied"),
            "next": Later(next_page),
            "provenance": answer["provenance"][key],
        } | ({"unavailable": answer["unavailable"][key]} if "unavailable" in answer else {})


for _field in catalogue().values():
    _declare_route(_field, history=False)
    if _field.has_history:
        _declare_route(_field, history=True)
