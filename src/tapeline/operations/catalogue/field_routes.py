"""A REST route for each field."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlencode

from pydantic import Field as Described

from tapeline.core.errors import Problem, TapelineError
from tapeline.core.table import Later
from tapeline.core.times import iso
from tapeline.fields.field import Field, catalogue
from tapeline.operations.arguments import EpochMs, Symbol
from tapeline.operations.envelope import Form
from tapeline.operations.field_requests import OPTIONS, Choice, FieldRequest, read_fields
from tapeline.operations.registry import Call, operation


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
