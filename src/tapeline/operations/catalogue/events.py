"""The rows of a run, and the collected events of a saved script."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from tapeline.core.caveats import caveats
from tapeline.core.errors import Problem, TapelineError
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, EARLIEST_MS, LATEST_MS
from tapeline.language import limits
from tapeline.market.symbols import Symbols
from tapeline.operations.arguments import Arguments, Instant, Offset, Symbol, Timeframe
from tapeline.operations.registry import Call, operation
from tapeline.operations.run_requests import (
    WindowArguments,
    expected_bars,
    most_bars_of,
    span_of,
    timeframe_for,
)
from tapeline.operations.run_tables import TableName, page, table_page
from tapeline.research.loader import Window, check_plan
from tapeline.research.runs.collected import Collected, Collector
from tapeline.research.runs.data import check_bar_count
from tapeline.research.runs.outputs import event_counts, event_layout
from tapeline.research.runs.records import Run, Runs
from tapeline.research.runs.rows import EVENT, MARKET, PLOT, Test, matching, position_of
from tapeline.research.scripts import Scripts

_EXAMPLE = {"script": "{save_script.slug}", "instrument": "BTCUSDT", "last": "30d"}


class Condition(Arguments):
    key: str = Field(max_length=100)
    op: Literal["gt", "gte", "lt", "lte", "eq", "ne"] = "eq"
    value: bool | float | str


class _Filters(Arguments):
    instrument: Symbol | None = None
    event: str | None = Field(None, max_length=200)
    start: Instant | None = Field(None, alias="from")
    to: Instant | None = None
    where: Annotated[list[Condition], Field(max_length=20)] = Field(
        default_factory=list, description="On the payload, or a trade's columns"
    )

    def kept(self, rows: Series, layout: dict[str, Any]) -> Series:
        start_ms = EARLIEST_MS if self.start is None else self.start
        rows = rows.between(start_ms, LATEST_MS if self.to is None else self.to)
        tests = [Test(each.key, each.op, each.value) for each in self.where]
        return matching(rows, layout, self.event, tests)


class Collect(WindowArguments):
    script: str = Field(max_length=200)
    instrument: Symbol
    timeframe: Timeframe | None = None

    def problems(self, now_ms: int) -> Iterable[Problem]:
        return self.window_problems(now_ms)


class Events(_Filters):
    run: str | None = Field(None, max_length=100)
    script: str | None = Field(None, max_length=200, description="Or a saved one, with instrument")
    timeframe: Timeframe | None = None
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,17}$")

    def problems(self, now_ms: int) -> Iterable[Problem]:
        if bool(self.run) == bool(self.script):
            yield Problem("run", "Give one of run and script.", "missing_parameter")
        elif self.script and not self.instrument:
            yield Problem("instrument", "A script's events need one.", "missing_parameter")
        if self.start is not None and self.to is not None and self.start >= self.to:
            yield Problem("from", "It must be before `to`.", "invalid_time_range")


class Results(_Filters):
    run: str = Field(max_length=100)
    table: TableName | None = Field(None, description="Default: the run's main one")
    outputs: list[str] = Field([], description="Of an indicator: only these plots")
    limit: int = Field(5000, ge=1, le=50_000)
    cursor: Offset = 0


@operation(
    route="GET /v1/events",
    scope="scripts:read",
    toolset="research",
    open_world=True,
    example={"run": "{run_script.id}", "limit": 5},
)
async def get_events(call: Call, args: Events) -> dict[str, Any]:
    """Page, oldest first, through a run's events or a strategy run's trades, or through the events
    of a saved script on an instrument.
    """
    if args.run:
        run = await call.parts[Runs].find(call.account, args.run)
        name = "trades" if run.kind == "strategy" else "events"
        rows = await _filtered(call, run, name, args)
        return table_page(run, name, rows, args.limit, min(int(args.cursor or 0), len(rows)))
    asked = Collect.model_construct(
        script=args.script, instrument=args.instrument, timeframe=args.timeframe, to=args.to
    )
    asked.start = args.start
    collected, layout, said = await _collected(call, asked)
    rows, instruments = args.kept(collected.events, layout), [said["instrument"]]
    # The window slides as bars close, so a cursor names an event and not its position.
    keys = (rows.time - EARLIEST_MS) * limits.OUTPUTS + rows[EVENT].astype(np.int64)
    first = int(keys.searchsorted(int(args.cursor or 0)))
    return said | page(
        "events", rows, layout, instruments, args.limit, first, lambda at: str(keys[at])
    )


@operation(
    route="GET /v1/runs/{run}/results", scope="scripts:read", example={"run": "{run_script.id}"}
)
async def get_results(call: Call, args: Results) -> dict[str, Any]:
    """The rows of one of a run's tables. Add `format=csv` or `format=parquet` for a file."""
    run = await call.parts[Runs].find(call.account, args.run)
    call.parts[Runs].require_results(run)
    name = args.table or ("grid" if run.request.sweep else run.layout["tables"][0])
    rows = await _filtered(call, run, name, args)
    if args.outputs:
        plots = [key.removeprefix(PLOT) for key in rows.columns if key.startswith(PLOT)]
        keys = [
            MARKET,
            *(PLOT + plots[position_of(each, plots, "outputs")] for each in args.outputs),
        ]
        rows = Series(rows.time, rows.available, {key: rows[key] for key in keys})
    return table_page(run, name, rows, args.limit, args.cursor)


@operation(
    route="POST /v1/scripts/{script:path}/collect",
    scope="runs:write",
    effect="set",
    open_world=True,
    heavy=True,
    example=_EXAMPLE,
)
async def collect_events(call: Call, args: Collect) -> dict[str, Any]:
    """Compute and keep a saved script's events, for the part of a window not yet covered."""
    return await summarise_events(call, args)


@operation(
    route="GET /v1/scripts/{script:path}/events/summary",
    scope="scripts:read",
    open_world=True,
    example=_EXAMPLE,
)
async def summarise_events(call: Call, args: Collect) -> dict[str, Any]:
    """How many events a saved script has in a window."""
    collected, layout, said = await _collected(call, args)
    days = (collected.window[1] - collected.window[0]) / DAY_MS
    return said | {"days": round(days, 2)} | event_counts(collected.events, layout, days)


@operation(
    route="GET /v1/scripts/{script:path}/events",
    scope="scripts:read",
    open_world=True,
    example={"script": "tapeline/average-cross", "instrument": "BTCUSDT", "from": "30d"},
)
async def get_script_events(call: Call, args: Events) -> dict[str, Any]:
    """A saved script's events on an instrument, oldest first."""
    return await get_events(call, args)


async def _filtered(call: Call, run: Run, name: str, filters: _Filters) -> Series:
    rows = await call.parts[Runs].table(run, name)
    if filters.instrument and MARKET in rows.columns:
        ids = run.layout["instruments"]
        asked = (await call.parts[Symbols].resolve(filters.instrument, call.account)).instrument.id
        if asked not in ids:
            message = f"instrument: {asked} is not in this run, which has {', '.join(ids[:20])}."
            raise TapelineError("invalid_parameter", message)
        rows = rows.take(rows[MARKET] == ids.index(asked))
    return (
        filters.kept(rows, dict(run.layout) if name == "events" else {}) if rows.columns else rows
    )


async def _collected(call: Call, args: Collect) -> tuple[Collected, dict[str, Any], dict[str, Any]]:
    program = await call.parts[Scripts].compile(call.account, ref=args.script)
    if not (events := program.script.named_events):
        raise TapelineError(
            "invalid_request",
            f"{program.ref} has no events. Run it with run_script, and pass that run's id.",
        )
    instrument = (await call.parts[Symbols].resolve(args.instrument, call.account)).instrument
    interval = await timeframe_for(call, args.timeframe, [instrument])
    most_bars = most_bars_of(call)
    span = await span_of(call, args, [instrument], interval, most_bars)
    window = Window(span.count, span.start_ms, span.end_ms)
    check_plan(call.caller.plan, program.script.needs, interval, window, span.as_of_ms)
    check_bar_count(expected_bars(span, instrument, interval), most_bars, 1)
    collected = await call.parts[Collector].events(
        call.account, program, instrument, interval, span, most_bars
    )
    said = {"script": program.ref, "instrument": instrument.id, "timeframe": str(interval)}
    said |= caveats(collected.provenance) | collected.described()
    return collected, event_layout(events), said
