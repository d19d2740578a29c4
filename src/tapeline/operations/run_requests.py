"""The arguments of a run, and the checks that are made before it starts."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import msgspec
from pydantic import BeforeValidator, Field

from tapeline.core.errors import InvalidArguments, Problem, TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import HOUR, Interval
from tapeline.core.times import EARLIEST_MS, LATEST_MS, iso, parse_span
from tapeline.language import Script
from tapeline.market.bars import BarReader
from tapeline.market.symbols import Symbols
from tapeline.operations.arguments import Arguments, AsOf, Instant, Symbol, Timeframe, checked
from tapeline.operations.registry import Call
from tapeline.research.loader import Window, check_plan
from tapeline.research.runs import request as limits
from tapeline.research.runs.data import check_bar_count
from tapeline.research.runs.request import RunRequest, Span, Terms
from tapeline.research.runs.sweep import check_sweep_size
from tapeline.research.scripts import Program, Scripts
from tapeline.research.watchlists import Watchlists
from tapeline.simulator.statistics import YEAR_MS
from tapeline.sources.hours import extended


def _last_ms(text: str, _now_ms: int) -> int:
    """`6m` is six months here: nobody tests six minutes."""
    return parse_span(re.sub(r"(?i)(?<=[\d\s])m$", "mo", text.strip()))


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_window(value: Any) -> Any:
    """`"90d"` and `2000` can each mean only one thing."""
    return (
        {"last": value}
        if isinstance(value, str)
        else {"bars": value}
        if type(value) is int
        else value
    )


class WindowArguments(Arguments):
    last: Annotated[int, checked(_last_ms)] | None = Field(None, description="90d, 12w, 6mo, 1y")
    bars: int | None = Field(None, ge=1)
    start: Instant | None = Field(None, alias="from")
    to: Instant | None = None

    def window_problems(self, now_ms: int, prefix: str = "") -> Iterable[Problem]:
        if sum(each is not None for each in (self.last, self.bars, self.start)) > 1:
            yield Problem(prefix.rstrip(".") or "from", "Give one of last, bars and from.")
        if self.last == 0:
            yield Problem(f"{prefix}last", "It must be longer than nothing.")
        if self.start is not None and self.start >= min(now_ms, self.to or now_ms):
            before = "`to`" if self.to and self.to <= now_ms else f"now, {iso(now_ms)}"
            yield Problem(f"{prefix}from", f"It must be before {before}.", "invalid_time_range")


class SizeArguments(Arguments):
    equity_pct: float | None = Field(None, gt=0, le=10_000)
    risk_pct: float | None = Field(None, gt=0, le=100)
    max_leverage: float | None = Field(None, gt=0)


class CostArguments(Arguments):
    fee_bps: float | None = Field(None, ge=-100, le=1000)
    slippage_bps: float | None = Field(None, ge=0, le=1000)
    funding: bool = True


class NewRun(Arguments):
    script: str | None = Field(None, max_length=200, description="A saved slug or slug@N")
    source: str | None = Field(None, description="Or the script's text")
    instrument: Symbol | None = None
    instruments: list[Symbol] | None = Field(None, description="Several, on one account")
    watchlist: str | None = Field(None, max_length=200)
    timeframe: Timeframe | None = Field(None, description="Default 1h, or a file's own")
    window: Annotated[WindowArguments, BeforeValidator(_as_window)] = Field(
        default_factory=WindowArguments.model_construct,
        description="Default: 5000 bars, or a whole file",
    )
    settings: dict[str, Any] = Field(default_factory=dict, description="Values for input()")
    capital: float = Field(limits.DEFAULT_CAPITAL, ge=1e-6, le=1e15)
    size: SizeArguments = Field(default_factory=SizeArguments.model_construct)
    costs: CostArguments = Field(default_factory=CostArguments.model_construct)
    sweep: dict[str, Annotated[list[Any], BeforeValidator(_as_list)]] = Field(
        default_factory=dict, description='Try each combination: {"length":[10,20,30]}'
    )
    extended_hours: bool = False
    as_of: AsOf = None
    label: str | None = Field(None, max_length=200)
    wait: float | bool | None = Field(None, description="Seconds; default 20")

    def problems(self, now_ms: int) -> Iterable[Problem]:
        for names in (("script", "source"), ("instrument", "instruments", "watchlist")):
            given = [name for name in names if getattr(self, name)]
            if len(given) != 1:
                code = "invalid_parameter" if given else "missing_parameter"
                yield Problem(names[0], f"Give one of {', '.join(names)}.", code)
        yield from self.window.window_problems(now_ms, "window.")
        if self.size.equity_pct and self.size.risk_pct:
            yield Problem("size", "Give equity_pct or risk_pct, not both.")
        for name, values in self.sweep.items():
            if not values:
                yield Problem("sweep", f"{name[:64]} has no values to try.")
            if name in self.settings:
                yield Problem("sweep", f"{name[:64]} is in settings too. Give it once.")


async def settled(call: Call, args: NewRun) -> tuple[Program, RunRequest]:
    """Everything that can be refused without fetching bars is refused here."""
    plan = call.caller.plan
    sweep = {name: _distinct(values) for name, values in args.sweep.items()}
    check_sweep_size(sweep, plans_limit=plan.run_settings)
    first = args.settings | {name: values[0] for name, values in sweep.items()}
    program = await call.parts[Scripts].compile(
        call.account, source=args.source, ref=args.script or None, settings=first
    )
    _check_kind(args, program.script)
    instruments, notes = await _instruments(call, args)
    interval = await timeframe_for(call, args.timeframe, instruments)
    most_bars = most_bars_of(call)
    span = await span_of(call, args.window, instruments, interval, most_bars, args.as_of)
    needs = program.script.needs
    for script in await _corners(call, program, first, sweep):
        needs |= script.needs
    window = Window(span.count, span.start_ms, span.end_ms, span.as_of_ms)
    check_plan(plan, needs, interval, window, call.now_ms())
    bars = sum(expected_bars(span, each, interval) for each in instruments)
    check_bar_count(bars, most_bars, len(instruments))
    check_sweep_size(sweep, bars)
    return program, RunRequest(
        source=program.source,
        uses=program.script.uses,
        shows_source=program.shows_source(call.account),
        settings={k: each.value for k, each in program.script.settings.items() if k not in sweep},
        instruments=[each.id for each in instruments],
        timeframe=str(interval),
        span=span,
        terms=Terms(args.capital, **args.size.model_dump(), **args.costs.model_dump()),
        sweep=sweep,
        most_bars=most_bars,
        most_events=_least(limits.MOST_EVENTS, plan.run_events),
        notes=notes,
    )


async def timeframe_for(
    call: Call, asked: Interval | None, instruments: Sequence[Instrument]
) -> Interval:
    reader = call.parts[BarReader]
    own = [(await reader.intervals(each))[0] for each in instruments if each.account]
    interval = asked or max(own, default=HOUR)
    for each in instruments:
        await reader.base_interval(each, interval)
    return interval


async def span_of(
    call: Call,
    window: WindowArguments,
    instruments: Sequence[Instrument],
    interval: Interval,
    most_bars: int,
    as_of_ms: int | None = None,
) -> Span:
    now_ms = call.now_ms() if as_of_ms is None else min(as_of_ms, call.now_ms())
    end_ms = LATEST_MS if window.to is None else window.to
    are_files = all(each.account for each in instruments)
    if window.last:
        until_ms = min(now_ms, end_ms)
        if are_files:
            # A file may have ended years ago, so this counts back from its own end.
            reader = call.parts[BarReader]
            newest = [
                await reader.read(i, interval, count=1, end_ms=end_ms, as_of_ms=now_ms)
                for i in instruments
            ]
            until_ms = max(
                (int(b.series.available[-1]) for b in newest if len(b.series)), default=until_ms
            )
        return Span(now_ms, None, max(until_ms - window.last, EARLIEST_MS + 1), end_ms)
    if window.bars or window.start is not None:
        return Span(now_ms, window.bars, EARLIEST_MS if window.bars else window.start or 0, end_ms)
    depth_ms = call.caller.plan.depth_ms(interval)
    if are_files and depth_ms is None:
        return Span(now_ms, None, EARLIEST_MS, end_ms, is_default=True)
    count = min(limits.DEFAULT_BARS, most_bars // len(instruments))
    count = count if depth_ms is None else min(count, depth_ms // interval.ms)
    return Span(now_ms, max(count, 1), EARLIEST_MS, end_ms, is_default=True)


def most_bars_of(call: Call) -> int:
    return _least(limits.MOST_BARS, call.caller.plan.run_bars)


def expected_bars(span: Span, instrument: Instrument, interval: Interval) -> int:
    """A file is counted when it is read, since reading it costs no request."""
    if span.count or instrument.account:
        return span.count or 0
    start_ms = max(span.start_ms, instrument.listed_ms or EARLIEST_MS)
    years = max(0, min(span.end_ms, span.as_of_ms) - start_ms) / YEAR_MS
    return round(years * instrument.calendar.bars_per_year(interval))


async def _instruments(call: Call, args: NewRun) -> tuple[list[Instrument], list[str]]:
    names: Sequence[str] = args.instruments or [args.instrument or ""]
    notes = []
    if args.watchlist:
        listed = await call.parts[Watchlists].find(call.account, args.watchlist, args.as_of)
        names = listed.members
        if listed.is_built_in:
            notes.append(
                f"{listed.name} has its members of {iso(listed.dated_ms)[:10]}. Those that "
                "left it before then are missing, so the past looks too good (survivorship)."
            )
    if len(names) > limits.MOST_INSTRUMENTS:
        message = (
            f"A run may have {limits.MOST_INSTRUMENTS} instruments, and this has {len(names)}."
        )
        raise TapelineError("too_large", message)
    symbols = call.parts[Symbols]
    found = await asyncio.gather(*(symbols.resolve(name, call.account) for name in names))
    instruments = [each.instrument for each in found]
    if args.extended_hours:
        instruments = list(map(extended, instruments))
    return list({each.id: each for each in instruments}.values()), notes


async def _corners(
    call: Call, program: Program, first: dict[str, Any], sweep: dict[str, list[Any]]
) -> list[Script]:
    """The script with each value of the sweep once, so that a bad one is refused now."""
    rounds = range(1, max(map(len, sweep.values()), default=0))
    tried = [
        first | {k: values[min(n, len(values) - 1)] for k, values in sweep.items()} for n in rounds
    ]
    return await call.parts[Scripts].compile_each(call.account, program, tried) if tried else []


def _check_kind(args: NewRun, script: Script) -> None:
    problems = []
    if args.sweep and not script.entries:
        message = f"It ranks the settings of a strategy, and this is a {script.kind}."
        problems.append(Problem("sweep", f"{message} Add enter_long, or run each setting."))
    if args.size.risk_pct and any(not (each.stop or each.trail) for each in script.entries):
        message = "It is what a trade loses at its stop, so each entry needs `stop` or `trail`."
        problems.append(Problem("size.risk_pct", message))
    if problems:
        raise InvalidArguments(problems)


def _least(ours: int, plans: int | None) -> int:
    return ours if plans is None else min(ours, plans)


def _distinct(values: Sequence[Any]) -> list[Any]:
    return list({msgspec.json.encode(value): value for value in values}.values())
