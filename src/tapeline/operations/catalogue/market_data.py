"""`get_market_data`, and a REST route for each field."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal
from urllib.parse import urlencode

from pydantic import Field as Described
from pydantic import WithJsonSchema, create_model, model_validator
from pydantic.json_schema import SkipJsonSchema

from tapeline.core.errors import Problem, TapelineError, did_you_mean, quoted
from tapeline.core.interval import Interval
from tapeline.core.table import Later
from tapeline.core.times import iso
from tapeline.fields.field import Field, catalogue
from tapeline.operations.arguments import EpochMs, Symbol, checked
from tapeline.operations.envelope import Form
from tapeline.operations.field_requests import OPTIONS, Choice, Count, FieldRequest, read_fields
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


class _OneField(FieldRequest):
    field: ClassVar[Field]
    always_history: ClassVar[bool]
    page_rows: ClassVar[int] = 100

    limit: int | None = None
    before_ms: Annotated[EpochMs | None, Described(description="Like until_ms, but exclusive")] = (
        None
    )
    order: Literal["desc", "asc"] = "desc"
    fields: Annotated[list[Symbol], Described(max_length=50)] | None = None

    @property
    def to_ms(self) -> int | None:
        return super().to_ms if self.before_ms is None else self.before_ms - 1

    @property
    def is_history(self) -> bool:
        return self.always_history or super().is_history

    def choices(self) -> Sequence[Choice]:
        return [Choice(self.field, True if self.limit is None else self.limit, self.timeframe)]

    def form(self) -> Form:
        return Form(self.detail, self.fields or self.columns or (), self.order == "asc")

    def problems(self, now_ms: int) -> Iterable[Problem]:
        for problem in super().problems(now_ms):
            yield problem._replace(param="limit") if problem.code == "depth_too_large" else problem
        if len(self.symbols) > 1:
            yield Problem("symbol", "This route takes one. /v1/snapshot takes several.")
        if self.before_ms is not None and super().to_ms is not None:
            yield Problem("before_ms", "Give one of until_ms and before_ms.", "invalid_time_range")
        if self.order == "asc" and self.from_ms is None and self.last is None:
            yield Problem("since_ms", "Needed by order=asc.", "missing_parameter")


async def _read_one(call: Call, args: _OneField, path: str) -> dict[str, Any]:
    answer = await read_fields(call, args)
    key, step = next(iter(answer["provenance"])), answer.get("timeframe_applied")
    given = {name: getattr(args, name) for name in ("symbol", "asset", "series", *OPTIONS, "limit")}
    effective = given | answer.get("window", {})
    effective |= {
        "market": args.market if "market" in args.field.takes else None,
        "timeframe": step,
        "as_of": args.as_of and iso(args.as_of),
        "order": "asc" if args.order == "asc" else None,
    }
    effective = {name: value for name, value in effective.items() if value is not None}

    def next_page() -> str | None:
        covered = answer["ranges"][key].to_json() if key in answer.get("ranges", ()) else {}
        bound = {name[5:]: value for name, value in covered.items() if name.startswith("next_")}
        if columns := args.form().columns:
            effective["fields"] = ",".join(columns)
        if args.detail != "full":
            effective["detail"] = args.detail
        return f"{path}?{urlencode(effective | bound)}" if bound else None

    is_list = args.is_history or args.limit is not None or step is not None
    return {
        "data_type": args.field.name,
        **effective,
        "data": answer["data"].get(key, [] if is_list else None),
        "step": step,
        "next": Later(next_page),
    } | {part: answer[part][key] for part in _PER_KEY if key in answer.get(part, ())}


_PER_KEY = ("summary", "provenance", "unavailable")


def _declare_routes(field: Field, *, history: bool) -> None:
    class OneField(_OneField):
        pass

    OneField.field, OneField.always_history = field, history

    def declare(market: str | None) -> None:
        suffixes = [suffix for suffix in (market, "history" if history else None) if suffix]
        path = "/".join([field.route, *suffixes])

        @operation(
            name="_".join(["get", field.name, *suffixes]),
            description=field.description,
            route=f"GET {path}",
            scope="market:read",
            open_world=True,
            field_route=True,
            example=field.example_arguments(history=history),
        )
        async def read_one(call: Call, args: OneField) -> dict[str, Any]:
            if market and args.market not in ("all", market):
                raise TapelineError("invalid_parameter", f"market: This route is {market}'s.")
            return await _read_one(
                call, args.model_copy(update={"market": market or args.market}), path
            )

    for market in (None, "spot", "futures") if "market" in field.takes else (None,):
        declare(market)


for _field in catalogue().values():
    _declare_routes(_field, history=False)
    if _field.has_history:
        _declare_routes(_field, history=True)
