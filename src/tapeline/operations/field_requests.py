"""What a call for fields says, what can be wrong with it, and the queries that it comes to."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field as Described

from tapeline.core.errors import Problem
from tapeline.core.interval import HOUR, Interval
from tapeline.core.times import EARLIEST_MS, LATEST_MS, iso
from tapeline.fields.field import Field, Query
from tapeline.market.bars import BarReader
from tapeline.market.symbols import Resolved, Symbols
from tapeline.operations.arguments import Arguments, AsOf, EpochMs, Symbol, Timeframe
from tapeline.operations.envelope import Wanted, envelope
from tapeline.operations.registry import Call

POINT_BUDGET = 1000
_STEPS = tuple(map(Interval.parse, ("1m", "5m", "15m", "30m", "1h", "4h", "1d", "1w")))
_OPTIONS = ("market",)
_EXAMPLE_TARGETS = {"symbol": "BTCUSDT", "asset": "BTC", "series": "DGS10"}

Count = bool | int


class FieldRequest(Arguments):
    symbol: Annotated[Symbol | None, Described(description="BTCUSDT, AAPL or VENUE:TICKER")] = None
    asset: Symbol | None = None
    series: Symbol | None = None
    timeframe: Annotated[Timeframe | None, Described(description="1m, 4h, 1d, 1w, 1mo...")] = None
    market: Literal["all", "spot", "futures"] = "all"
    live: Annotated[bool, Described(description="Include the forming bar")] = False
    since_ms: EpochMs | None = None
    until_ms: EpochMs | None = None
    as_of: AsOf = None

    def counts(self) -> Mapping[Field, Count]:
        """The fields asked for, and how many points of each."""
        raise NotImplementedError

    @property
    def is_history(self) -> bool:
        return self.since_ms is not None or self.until_ms is not None

    def problems(self, now_ms: int) -> Iterable[Problem]:
        counts = self.counts()
        for target, example in _EXAMPLE_TARGETS.items():
            needing = ", ".join(field.name for field in counts if field.target == target)
            if needing and getattr(self, target) is None:
                yield Problem(target, f"Needed by {needing}, like {example}.", "missing_parameter")
            elif counts and not needing and getattr(self, target) is not None:
                yield Problem(target, "None of the fields asked for takes it.")
        for name in ("live", *_OPTIONS):
            is_set = getattr(self, name) != type(self).model_fields[name].default
            if is_set and counts and not any(name in field.takes for field in counts):
                yield Problem(name, "None of the fields asked for takes it.")
        if self.live and self.as_of is not None:
            yield Problem("live", "A past forming bar is not known. Leave out live or as_of.")
        yield from self._window_problems(now_ms)
        for field, count in counts.items():
            yield from self._field_problems(field, count)

    def _window_problems(self, now_ms: int) -> Iterable[Problem]:
        if self.since_ms is None:
            return
        if self.until_ms is not None and self.since_ms > self.until_ms:
            yield Problem("since_ms", "It is after until_ms.", "invalid_time_range")
        elif self.since_ms > min(now_ms, self.as_of or now_ms):
            message = f"{iso(self.since_ms)} is in the future."
            yield Problem("since_ms", message, "invalid_time_range")

    def _field_problems(self, field: Field, count: Count) -> Iterable[Problem]:
        ceiling = field.ceiling if field.counts else 1
        if not 1 <= count <= ceiling:
            more = " Page further back with until_ms." if field.has_history and count > 0 else ""
            message = f"Give true or a count from 1 to {ceiling}, not {count}.{more}"
            yield Problem(field.name, message, "depth_too_large")
        if self.is_history and not field.has_history:
            message = "It has no history. Ask for it without since_ms and until_ms."
            yield Problem(field.name, message, "invalid_time_range")
        steps = field.timeframes
        if self.timeframe and steps and steps != "any" and self.timeframe not in steps:
            message = f"It has {', '.join(map(str, steps))}, but not {self.timeframe}."
            yield Problem(field.name, message, "timeframe_not_served")


async def read_fields(call: Call, request: FieldRequest) -> dict[str, Any]:
    counts = request.counts()
    scopes = {"": "market"} | {
        target: f"{target}:{getattr(request, target)}".replace(" ", "")
        for target in _EXAMPLE_TARGETS
    }
    resolved = None
    if request.symbol is not None:
        resolved = await call.parts[Symbols].resolve(request.symbol, call.account)
        instrument = resolved.instrument
        scopes["symbol"] = f"symbol:{instrument.ticker if resolved.is_bare else instrument.id}"
    timeframe = request.timeframe or await _choose_timeframe(call, request, resolved)
    wanted = [_wanted(call, request, resolved, timeframe, *asked) for asked in counts.items()]
    window = None
    if request.is_history:
        window = {"since_ms": request.since_ms, "until_ms": request.until_ms}
    answer = await envelope(call, wanted, scopes, window)
    if resolved:
        answer["instrument"] = resolved.instrument.id
    return answer


def _wanted(
    call: Call,
    request: FieldRequest,
    resolved: Resolved | None,
    timeframe: Interval,
    field: Field,
    count: Count,
) -> Wanted:
    history = request.is_history
    rows = min(POINT_BUDGET, field.ceiling) if history and count is True else int(count)
    name = getattr(request, field.target) if field.target in ("asset", "series") else None
    query = Query(
        call.parts,
        call.account,
        count=rows + history,  # One more shows whether the window holds more than is shown.
        as_of_ms=request.as_of,
        start_ms=EARLIEST_MS if request.since_ms is None else request.since_ms,
        end_ms=LATEST_MS if request.until_ms is None else request.until_ms + 1,
        live=request.live and "live" in field.takes,
        resolved=resolved,
        name=name and name.strip().upper(),
        timeframe=timeframe if field.timeframes else None,
        options={name: getattr(request, name) for name in _OPTIONS if name in field.takes},
    )
    return Wanted(field, query, rows, history or count is not True or bool(field.timeframes))


async def _choose_timeframe(
    call: Call, request: FieldRequest, resolved: Resolved | None
) -> Interval:
    """For a window, the finest step whose points fit the budget; else an hour, or the nearest."""
    steps: list[Interval] = list(_STEPS)
    for field in request.counts():
        if field.timeframes and field.timeframes != "any":
            steps = [step for step in steps if step in field.timeframes]
    until_ms = min(request.until_ms or LATEST_MS, request.as_of or LATEST_MS, call.now_ms())
    if resolved:
        oldest_ms = until_ms if request.since_ms is None else request.since_ms
        finest = await call.parts[BarReader].finest_interval(resolved.instrument, oldest_ms)
        steps = [step for step in steps if finest.divides(step)] or [finest]
    if request.since_ms is None:
        fitting = [step for step in steps if step >= HOUR]
    else:
        fitting = [s for s in steps if (until_ms - request.since_ms) // s.ms < POINT_BUDGET]
    return fitting[0] if fitting else steps[-1]
