"""`generate_chart`."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from tapeline.charts import readout
from tapeline.charts.chart import Look
from tapeline.charts.layer import PriceLevel
from tapeline.charts.scene import Scene
from tapeline.core.errors import Problem
from tapeline.core.times import EARLIEST_MS, LATEST_MS
from tapeline.indicators.chart_names import Chosen, choose_all
from tapeline.market.symbols import Symbols
from tapeline.operations.arguments import Arguments, AsOf, Instant, Symbol, Timeframe, checked
from tapeline.operations.catalogue.indicators import FOUR_HOURS, Indicators
from tapeline.operations.catalogue.paper import BookName
from tapeline.operations.charting import books, runs
from tapeline.operations.charting.app import CHART_APP_URI
from tapeline.operations.charting.market import (
    MAX_BARS,
    Market,
    Scripted,
    Subject,
    check_subject,
    load_market,
    read_field,
)
from tapeline.operations.charting.pictures import picture
from tapeline.operations.charting.scripts import implied_indicators
from tapeline.operations.dispatch import authorize
from tapeline.operations.indicator_values import FieldPath
from tapeline.operations.registry import Call, operation, operations
from tapeline.research.loader import Window
from tapeline.research.runs.records import Run, Runs
from tapeline.research.scripts import Scripts

SAMPLE_SYMBOL = "SIM:BTCUSDT"
_SYNONYMS = (("symbol", "ticker"), ("timeframe", "interval"), ("indicators", "panels"))


class Level(Arguments):
    price: float
    label: str = Field("", max_length=100)


def _as_level(item: object) -> object:
    return item if isinstance(item, dict) else {"price": item}


class ChartArguments(Arguments):
    symbol: Symbol | None = Field(None, description="None draws a simulated market")
    timeframe: Timeframe | None = Field(None, description="Default 4h")
    indicators: Indicators | None = Field(
        None,
        description='Like "bbands", "ema(50)", {"name": "rsi", "length": 21}. '
        "Default ema_stack, cipher_b, macd",
    )
    bars: int | None = Field(None, ge=1, le=MAX_BARS, description="Default 200")
    start: Instant | None = Field(None, alias="from", description="ISO time, or a span like 90d")
    to: Instant | None = None
    script: str | None = Field(None, description="Source or slug: draws its plots and events")
    settings: dict[str, Any] | None = None
    fields: list[Annotated[FieldPath, checked(lambda text, _: read_field(text))]] = Field(
        [], max_length=20, description="As panes: funding_rate, oi.oi_usd, macro(DGS10)"
    )
    levels: Annotated[
        list[Annotated[Level, BeforeValidator(_as_level)]],
        WithJsonSchema(
            {"type": "array", "items": {"anyOf": [{"type": "number"}, {"type": "object"}]}}
        ),
    ] = Field([], max_length=20, description="Prices, or {price, label}")
    compare: list[Symbol] = Field([], max_length=5, description="Other symbols, rebased")
    run: str | None = Field(
        None, description="A run's id: trades and equity, a study's path or a sweep's heat map"
    )
    view: runs.View | None = Field(None, description="Of a run")
    book: BookName | None = Field(
        None, description="A paper book, like main: its fills, position and orders"
    )
    format: Literal["png", "summary", "both", "series", "svg"] = Field(
        "png", description="summary and series are JSON; both is png and summary; svg is for files"
    )
    width: int = Field(1920, ge=320, le=4096)
    height: int = Field(1080, ge=200, le=4096)
    theme: Literal["dark", "light"] = "dark"
    log: bool = False
    live: bool = Field(False, description="Include the forming bar")
    as_of: AsOf = None
    ticker: Symbol | None = Field(None, description="Same as symbol")
    interval: Timeframe | None = Field(None, description="Same as timeframe")
    panels: Indicators | None = Field(None, description="Same as indicators")

    def problems(self, now_ms: int) -> Iterable[Problem]:
        for name, synonym in _SYNONYMS:
            one, other = getattr(self, name), getattr(self, synonym)
            if one is not None and other is not None and one != other:
                yield Problem(synonym, f"It is another name for {name}; give one of them.")
        if self.start is not None and self.start >= min(now_ms, self.to or LATEST_MS):
            yield Problem("from", "It must be before `to` and before now.", "invalid_time_range")
        if self.settings and not self.script:
            yield Problem("settings", "These are a script's; give `script` too.")
        if self.view and not self.run:
            yield Problem("view", "It chooses a picture of a run; give `run` too.")
        if self.run and self.script:
            yield Problem("script", "A run is drawn with its own script; give one of the two.")

    @property
    def is_now(self) -> bool:
        return self.to is None and self.as_of is None and not self.run

    @property
    def window(self) -> Window:
        count = self.bars or (200 if self.start is None and not self.run else None)
        # A book's newest fills are in the forming bar.
        live = self.live if "live" in self.model_fields_set else bool(self.book) and self.is_now
        start_ms = EARLIEST_MS if self.start is None else self.start
        return Window(count, start_ms, LATEST_MS if self.to is None else self.to, self.as_of, live)


@cache
def _usual_indicators() -> list[Chosen]:
    return choose_all(["ema_stack", "cipher_b", "macd"])


@operation(
    name="post_chart",
    route="POST /v1/chart",
    scope="market:read",
    open_world=True,
    example={"symbol": "BTCUSDT", "script": "plot(ema(close, 50))", "format": "summary"},
)
@operation(
    toolset="charts",
    route="GET /v1/chart",
    app=CHART_APP_URI,
    scope="market:read",
    open_world=True,
    example={"symbol": "BTCUSDT", "indicators": ["bbands", "rsi"], "format": "both"},
)
async def generate_chart(call: Call, args: ChartArguments) -> Any:
    """A candlestick chart as an image, or its numbers as JSON, with indicators, a script's plots
    and events, fields, levels and comparisons; a run; or a paper book."""
    run = await finished_run(call, args.run) if args.run else None
    if run and (view := runs.view_of(run, args.view)) != "prices":
        scene, data = await runs.without_prices(call, run, view)
        return await _answer(call, args, scene, lambda: data)
    market = await chart_market(call, args, run)
    if not (run or args.script or args.book):
        call.valid_until_ms = market.valid_until_ms
    return await _answer(call, args, market.chart(log=args.log).scene, lambda: _data(market, args))


async def chart_market(call: Call, args: ChartArguments, run: Run | None) -> Market:
    if args.book:
        authorize(call, operations()["get_positions"])
    subject = await _subject(call, args, run)
    check_subject(call, subject)
    market = await load_market(call, subject)
    if run:
        await runs.add_trading(call, run, market)
    if args.book:
        await books.add_book(call, args.book, market, is_now=args.is_now)
    return market


async def _answer(
    call: Call, args: ChartArguments, scene: Callable[[Look], Scene], data: Callable[[], Any]
) -> Any:
    if args.format in ("summary", "series"):
        return data()
    look = Look(args.width, args.height, args.theme)
    drawn = await picture(call.parts, lambda: scene(look), as_svg=args.format == "svg")
    return drawn._replace(data=data()) if args.format == "both" else drawn


async def finished_run(call: Call, run_id: str) -> Run:
    authorize(call, operations()["get_run"])
    run = await call.parts[Runs].find(call.account, run_id)
    call.parts[Runs].require_results(run)
    return run


async def _subject(call: Call, args: ChartArguments, run: Run | None) -> Subject:
    symbol, interval, window = (
        args.symbol or args.ticker,
        args.timeframe or args.interval,
        args.window,
    )
    script, is_readable = None, False
    if run:
        instrument, window = await runs.market_of(call, run, symbol), runs.within(run, window)
        interval = interval or runs.fitting_interval(run, instrument, window)
        if interval == run.request.interval:
            script, is_readable = await runs.script_of(call, run), run.request.shows_source
    else:
        if args.book and not symbol:
            symbol = await books.latest_market(call, args.book)
        resolved = await call.parts[Symbols].resolve(symbol or SAMPLE_SYMBOL, call.account)
        instrument = resolved.instrument
    if args.script:
        program = await call.parts[Scripts].compile_either(call.account, args.script, args.settings)
        if program.ref or program.script.uses:
            authorize(call, operations()["get_script"])
        script = Scripted(program.script, program.ref or "Script")
        is_readable = program.shows_source(call.account)
    indicators = args.panels if args.indicators is None else args.indicators
    if indicators is None and script and is_readable:
        indicators = implied_indicators(script.script)
    elif indicators is None:
        has_a_topic = run or script or args.book or args.fields or args.compare
        indicators = [] if has_a_topic else _usual_indicators()
    levels = [PriceLevel(level.price, level.label, "gold") for level in args.levels]
    return Subject(
        instrument,
        interval or FOUR_HOURS,
        window,
        indicators,
        script,
        args.fields,
        levels,
        args.compare,
    )


def _data(market: Market, args: ChartArguments) -> dict[str, Any]:
    bars, layers = market.bars, market.layers.items()
    said: dict[str, Any] = {
        "symbol": args.symbol or args.ticker or market.instrument.id,
        "instrument": market.instrument.id,
        "interval": str(market.interval),
    }
    if args.format == "series":
        said["bars"] = rows = readout.series_bars(bars)
        said["indicators"] = {key: readout.layer_series(one, bars, rows) for key, one in layers}
    else:
        said["price"] = readout.price_summary(bars)
        said["indicators"] = {key: readout.layer_summary(one, bars) for key, one in layers}
    return said | {"provenance": market.provenance}
