"""What a call for fields says, what can be wrong with it, and the queries that it comes to."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field as Described

from tapeline.core.errors import Problem, TapelineError, UpstreamError, did_you_mean, quoted
from tapeline.core.interval import HOUR, WEEK, Interval
from tapeline.core.times import EARLIEST_MS, LATEST_MS, iso, parse_span
from tapeline.fields.field import EXAMPLE_TARGETS, STEPS, Asked, Field, Query
from tapeline.market.bars import BarReader
from tapeline.market.symbols import Resolved, Symbols, coin_in
from tapeline.operations.arguments import (
    Arguments,
    AsOf,
    EpochMs,
    Instant,
    Symbol,
    Timeframe,
    checked,
)
from tapeline.operations.envelope import Detail, Form, Wanted, envelope
from tapeline.operations.registry import Call

POINT_BUDGET = 1000
MAX_SYMBOLS = 10
OPTIONS = ("market", "min_usd", "expiry", "ticker", "dataset")
_RELATIVE = {"last", "since", "until"}

Count = bool | int


class Choice(NamedTuple):
    field: Field
    points: Count
    timeframe: Interval | None
    """The one that the caller named for it."""


def _date(text: str, _now_ms: int) -> str:
    try:
        return date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        message = f"{quoted(text)} is not a date. Write YYYY-MM-DD."
        raise TapelineError("invalid_parameter", message) from None


_Span = Annotated[int, checked(lambda text, _: parse_span(text))]


class FieldRequest(Arguments):
    page_rows: ClassVar[int] = POINT_BUDGET
    """How many rows a history gives if no count is named."""

    symbol: Annotated[
        Annotated[str, Described(min_length=1, max_length=400)] | None,
        Described(description="BTCUSDT, AAPL or VENUE:TICKER; up to 10 with commas"),
    ] = None
    asset: Symbol | None = None
    series: Symbol | None = None
    timeframe: Annotated[Timeframe | None, Described(description="1m, 4h, 1d, 1w...")] = None
    market: Literal["all", "spot", "futures"] = "all"
    live: Annotated[bool, Described(description="Include the forming bar")] = False
    since_ms: EpochMs | None = None
    until_ms: EpochMs | None = None
    since: Annotated[Instant | None, Described(description="ISO time, or 90d ago")] = None
    until: Instant | None = None
    last: Annotated[_Span | None, Described(description="Window like 24h")] = None
    as_of: AsOf = None
    min_usd: Annotated[float, Described(ge=0)] | None = None
    expiry: Annotated[
        Annotated[str, checked(_date)] | None, Described(description="YYYY-MM-DD")
    ] = None
    ticker: Symbol | None = None
    dataset: Symbol | None = None
    detail: Detail = "full"
    columns: Annotated[list[Symbol], Described(max_length=50)] | None = None

    def choices(self) -> Sequence[Choice]:
        raise NotImplementedError

    def form(self) -> Form:
        return Form(self.detail, self.columns or ())

    @property
    def symbols(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, (self.symbol or "").split(",")))))

    @property
    def from_ms(self) -> int | None:
        return self.since if self.since_ms is None else self.since_ms

    @property
    def to_ms(self) -> int | None:
        return self.until if self.until_ms is None else self.until_ms

    @property
    def is_history(self) -> bool:
        return not (self.from_ms is None and self.to_ms is None and self.last is None)

    def name_for(self, field: Field) -> str | None:
        name = getattr(self, field.target) if field.target in ("asset", "series") else None
        if name is None and field.target == "asset" and len(self.symbols) == 1:
            name = coin_in(self.symbols[0])
        return name and name.strip().upper()

    def options_for(self, field: Field) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS if name in field.takes}

    def problems(self, now_ms: int) -> Iterable[Problem]:
        choices = self.choices()
        if choices:
            yield from self._target_problems([choice.field for choice in choices])
            yield from self._column_problems(choices)
        if self.live and self.as_of is not None:
            yield Problem("live", "A past forming bar is not known. Leave out live or as_of.")
        yield from self._window_problems(now_ms)
        for choice in choices:
            yield from self._field_problems(choice)

    def _target_problems(self, fields: list[Field]) -> Iterable[Problem]:
        symbols = self.symbols
        names_the_asset = self.asset is None and any(field.target == "asset" for field in fields)
        for target, example in EXAMPLE_TARGETS.items():
            taking = [field for field in fields if field.target == target]
            is_given = bool(symbols) if target == "symbol" else getattr(self, target) is not None
            lacking = [f for f in taking if not (f.target_is_optional or self.name_for(f))]
            if is_given and not taking and not (target == "symbol" and names_the_asset):
                yield Problem(target, "None of the fields asked for takes it.")
            elif not is_given and (names := [field.name for field in lacking]):
                message = f"Needed by {', '.join(names)}, like {example}."
                yield Problem(target, message, "missing_parameter")
        if len(symbols) > MAX_SYMBOLS:
            yield Problem("symbol", f"Give up to {MAX_SYMBOLS}, not {len(symbols)}.")
        for name in self.model_fields_set.intersection(("live", *OPTIONS)):
            is_set = getattr(self, name) not in (False, "all")
            if is_set and not any(name in field.takes for field in fields):
                yield Problem(name, "None of the fields asked for takes it.")

    def _column_problems(self, choices: Sequence[Choice]) -> Iterable[Problem]:
        for name in self.form().columns:
            known = dict.fromkeys(column for one in choices for column in one.field.columns)
            if name.partition(".")[0] not in known:
                hint = did_you_mean(name, known) or f" They have {', '.join(known)}."
                yield Problem("columns", f"None of the fields has {quoted(name)}.{hint}")

    def _window_problems(self, now_ms: int) -> Iterable[Problem]:
        given = self.model_fields_set
        for names in (("since_ms", "since", "last"), ("until_ms", "until")):
            if len(both := [name for name in names if name in given]) > 1:
                yield Problem(both[1], f"Give one of {' and '.join(both)}.", "invalid_time_range")
        if self.last == 0:
            yield Problem("last", "The window is empty.", "invalid_time_range")
        if (from_ms := self.from_ms) is None:
            return
        name = "since" if self.since_ms is None else "since_ms"
        if self.to_ms is not None and from_ms > self.to_ms:
            yield Problem(name, "It is after until_ms.", "invalid_time_range")
        elif from_ms > min(now_ms, self.as_of or now_ms):
            yield Problem(name, f"{iso(from_ms)} is in the future.", "invalid_time_range")

    def _field_problems(self, choice: Choice) -> Iterable[Problem]:
        field, count, timeframe = choice
        ceiling = field.ceiling if field.counts else 1
        if not 1 <= count <= ceiling:
            more = " Page further back with until_ms." if field.has_history and count > 0 else ""
            message = f"Give true or a count from 1 to {ceiling}, not {count}.{more}"
            yield Problem(field.name, message, "depth_too_large")
        if self.is_history and not field.has_history:
            message = "It has no history. Ask for it without a window."
            yield Problem(field.name, message, "invalid_time_range")
        steps = field.timeframes
        if timeframe and steps and steps != "any" and timeframe not in steps:
            message = f"It has {', '.join(map(str, steps))}, but not {timeframe}."
            yield Problem(field.name, message, "timeframe_not_served")
        if field.check:
            name = self.name_for(field)
            if name or field.target_is_optional or field.target not in ("asset", "series"):
                yield from field.check(Asked(name, self.options_for(field), self.is_history))


async def read_fields(call: Call, request: FieldRequest) -> dict[str, Any]:
    plan, asked = call.caller.plan, request.choices()
    choices = [choice for choice in asked if plan.has_family(choice.field.family)]
    if not choices:
        plan.check_family(asked[0].field.family)
    symbols = await _resolve(call, request.symbols)
    found = [each for each in symbols.values() if isinstance(each, Resolved)]
    chosen = request.timeframe or await _choose_timeframe(call, request, choices, found)
    wanted = []
    for choice in choices:
        if choice.field.target != "symbol" or not symbols:
            wanted.append(_wanted(call, request, choice, chosen, None))
            continue
        for label, each in symbols.items():
            one = _wanted(
                call, request, choice, chosen, each if isinstance(each, Resolved) else None
            )
            key = f"{label}/{one.key}" if len(request.symbols) > 1 else one.key
            failure = None if isinstance(each, Resolved) else each
            wanted.append(one._replace(key=key, scope=f"symbol:{label}", failure=failure))
    window = None
    if request.is_history:
        from_ms = min(one.query.start_ms for one in wanted)
        window = {
            "since_ms": None if from_ms == EARLIEST_MS else from_ms,
            "until_ms": request.to_ms,
        }
    answer = await envelope(call, wanted, request.form(), window)
    if len(choices) < len(asked):
        answer["out_of_plan_fields"] = [one.field.name for one in asked if one not in choices]
    if request.model_fields_set & _RELATIVE:
        call.valid_until_ms = 0  # A relative window moves with the clock.
    if len(request.symbols) > 1:
        answer["instruments"] = {_label(each): each.instrument.id for each in found}
    elif found:
        answer["instrument"] = found[0].instrument.id
    return answer


def _label(resolved: Resolved) -> str:
    return resolved.instrument.ticker if resolved.is_bare else resolved.instrument.id


async def _resolve(call: Call, texts: list[str]) -> dict[str, Resolved | UpstreamError]:
    """By label. Of several symbols, one whose source is away costs only its own fields."""

    async def resolve(text: str) -> tuple[str, Resolved | UpstreamError]:
        try:
            resolved = await call.parts[Symbols].resolve(text, call.account)
        except UpstreamError as error:
            if len(texts) == 1:
                raise
            return text.upper(), error
        return _label(resolved), resolved

    if len(texts) == 1:
        return dict([await resolve(texts[0])])
    return dict(await asyncio.gather(*map(resolve, texts)))


def _ends_ms(call: Call, request: FieldRequest) -> int:
    return min(each for each in (request.to_ms, request.as_of, call.now_ms()) if each is not None)


def _wanted(
    call: Call, request: FieldRequest, choice: Choice, chosen: Interval, resolved: Resolved | None
) -> Wanted:
    field, count, timeframe = choice
    history, name = request.is_history, request.name_for(field)
    is_current = count is True and not history
    use = field.timeframe_use
    if not field.timeframes:
        timeframe = None
    elif use == "always" or (use == "unless_current" and not is_current):
        timeframe = timeframe or chosen
    start_ms = EARLIEST_MS if request.from_ms is None else request.from_ms
    if request.last is not None:
        ends_ms = _ends_ms(call, request)
        if timeframe and timeframe.is_intraday:  # Whole buckets: the last 24h are 24 closed hours.
            ends_ms -= ends_ms % timeframe.ms
        elif timeframe:
            ends_ms -= ends_ms % STEPS[-1].ms
        start_ms = max(EARLIEST_MS, ends_ms - request.last)
    rows = min(request.page_rows, field.ceiling) if history and count is True else int(count)
    plan = call.caller.plan
    if plan.history or plan.rows:
        step, now_ms = timeframe or field.plan_step, call.now_ms()
        if count is True:
            rows = min(rows, plan.rows.get(field.name, rows))
        since_ms = None if start_ms == EARLIEST_MS else start_ms
        if request.last is not None:
            since_ms = _ends_ms(call, request) - request.last
        plan.check_history(
            step,
            now_ms,
            since_ms=since_ms,
            until_ms=_ends_ms(call, request),
            count=int(count),
            field_name=field.name,
        )
        if history and since_ms is None:  # A window with no start has the plan's, and says so.
            start_ms = plan.earliest_ms(step, now_ms, field.name)
    query = Query(
        call.parts,
        call.account,
        count=rows + history,  # One more shows whether the window holds more than is shown.
        as_of_ms=request.as_of,
        start_ms=start_ms,
        end_ms=LATEST_MS if request.to_ms is None else request.to_ms + 1,
        live=request.live and "live" in field.takes,
        resolved=resolved,
        name=name,
        timeframe=timeframe,
        options=request.options_for(field),
        mode="history" if history else "current" if is_current else "latest",
    )
    key = f"{field.name}@{timeframe}" if timeframe else field.name
    scope = f"{field.target}:{name}" if name else "market"
    window: dict[str, Any] = dict.fromkeys(request.model_fields_set & _RELATIVE)
    if window and start_ms > EARLIEST_MS:
        window["since_ms"] = start_ms
    if timeframe and not choice.timeframe:
        window["timeframe"] = str(timeframe)
    return Wanted(field, query, key, scope, rows, not is_current or timeframe is not None, window)


async def _choose_timeframe(
    call: Call, request: FieldRequest, choices: Sequence[Choice], symbols: list[Resolved]
) -> Interval:
    """For a window, the finest step whose points fit the budget; else an hour, or the nearest."""
    steps = [*STEPS, WEEK]
    fields = [one.field for one in choices if one.field.timeframes and not one.timeframe]
    if not fields:
        return HOUR
    for field in fields:
        if field.timeframes != "any" and field.timeframe_use != "if_named":
            steps = [s for s in steps if s in field.timeframes and s >= field.finest_chosen]
    ends_ms = _ends_ms(call, request)
    from_ms = request.from_ms if request.last is None else ends_ms - request.last
    for resolved in symbols if any(field.target == "symbol" for field in fields) else ():
        oldest_ms = ends_ms if from_ms is None else from_ms
        finest = await call.parts[BarReader].finest_interval(resolved.instrument, oldest_ms)
        steps = [step for step in steps if finest.divides(step)] or [finest]
    if from_ms is not None:
        plan, now_ms = call.caller.plan, call.now_ms()
        steps = [step for step in steps if plan.earliest_ms(step, now_ms) <= from_ms] or steps
    if from_ms is None:
        fitting = [step for step in steps if step >= HOUR]
    else:
        fitting = [step for step in steps if (ends_ms - from_ms) // step.ms < POINT_BUDGET]
    return fitting[0] if fitting else steps[-1]
