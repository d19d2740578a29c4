"""`get_market_data`."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field as Described
from pydantic import WithJsonSchema, create_model, model_validator
from pydantic.json_schema import SkipJsonSchema

from tapeline.core.errors import Problem, TapelineError, did_you_mean, quoted
from tapeline.core.interval import Interval
from tapeline.fields.field import catalogue
from tapeline.operations.arguments import checked
from tapeline.operations.field_requests import Choice, Count, FieldRequest, read_fields
from tapeline.operations.registry import Call, operation


def _count(value: Any, _now_ms: int = 0) -> Count:
    if isinstance(value, str):
        text = value.strip().lower()
        value = int(text) if text.isdecimal() and len(text) < 10 else _WORDS.get(text)
    if not isinstance(value, int | float) or value != int(value):
        raise TapelineError("invalid_parameter", "Give true for the newest point, or a count.")
    return value if isinstance(value, bool) else int(value)


_WORDS = {"true": True, "false": False}
_SNAPSHOT_NAMES = {"global": "global_market"}
_FieldCount = Annotated[
    Count, checked(_count, from_type=Any), WithJsonSchema({"type": ["boolean", "integer"]})
]


class _AnyFields(FieldRequest):
    spelled: SkipJsonSchema[dict[str, Any] | None] = None
    """The fields that were asked for as the REST snapshot has them: `klines@4h`, `global`."""

    @model_validator(mode="before")
    @classmethod
    def _set_spelled_apart(cls, given: dict[str, Any]) -> dict[str, Any]:
        spelled = {key: given[key] for key in given if "@" in key or key in _SNAPSHOT_NAMES}
        if not spelled:
            return given
        return {key: given[key] for key in given if key not in spelled} | {"spelled": spelled}

    @cached_property
    def _chosen(self) -> tuple[list[Choice], list[Problem]]:
        fields, problems = catalogue(), []
        names = sorted(self.model_fields_set.intersection(fields), key=_places().__getitem__)
        choices = [Choice(fields[name], getattr(self, name), self.timeframe) for name in names]
        for key, count in (self.spelled or {}).items():
            try:
                choices.append(self._spelled_choice(key, count))
            except TapelineError as error:
                problems.append(Problem(key[:64], error.message, error.code))
        return [choice for choice in choices if choice.points is not False], problems

    def _spelled_choice(self, key: str, count: Any) -> Choice:
        name, at, step = key.partition("@")
        field = catalogue().get(_SNAPSHOT_NAMES.get(name, name))
        if field is None:
            message = f"Unknown field {quoted(name)}.{did_you_mean(name, catalogue())}"
            raise TapelineError("unknown_field", message)
        if at and not field.timeframes:
            raise TapelineError("timeframe_not_served", f"{name} has no timeframe.")
        return Choice(field, _count(count), Interval.parse(step) if at else self.timeframe)

    def choices(self) -> Sequence[Choice]:
        return self._chosen[0]

    def problems(self, now_ms: int) -> Iterable[Problem]:
        choices, problems = self._chosen
        if not choices and not problems:
            message = 'Ask for at least one, like "klines": 100.'
            yield Problem("fields", message, "missing_parameter")
        yield from problems
        yield from super().problems(now_ms)


@cache
def _places() -> dict[str, int]:
    return {name: place for place, name in enumerate(catalogue())}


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
    points. With a window (since_ms, until_ms: inclusive epoch ms; or last), every field gives its
    history. Field lines: contents; target if any; N; REST route under /v1."""
    answer = await read_fields(call, args)
    if any(key.partition("@")[0] == "global" for key in args.spelled or ()):
        _rename_global(answer)
    return answer


def _rename_global(answer: dict[str, Any]) -> None:
    def renamed(key: str) -> str:
        return key.replace("global_market", "global")

    for part in ("data", "summary", "ranges", "provenance", "unavailable", "errors"):
        if part in answer:
            answer[part] = {renamed(key): value for key, value in answer[part].items()}
    answer["scopes"] = {scope: list(map(renamed, keys)) for scope, keys in answer["scopes"].items()}
