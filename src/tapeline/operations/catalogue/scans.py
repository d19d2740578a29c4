"""`scan_markets` and `save_watchlist`."""

import re
import time
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from tapeline.core.errors import Problem, TapelineError
from tapeline.core.interval import HOUR
from tapeline.core.series import Floats
from tapeline.core.table import Table
from tapeline.core.times import iso
from tapeline.language import Screen
from tapeline.market.directory import Directory
from tapeline.market.search import best_first
from tapeline.market.symbols import Symbols
from tapeline.operations.arguments import Arguments, AsOf, Paged, Symbol, Timeframe
from tapeline.operations.catalogue.instruments import known_venue
from tapeline.operations.registry import Call, operation
from tapeline.research.insights import Insights
from tapeline.research.loader import Window, check_plan
from tapeline.research.scan_inputs import Market, Setting
from tapeline.research.scans import Progress, Request, Scanner
from tapeline.research.scripts import Scripts
from tapeline.research.watchlists import MOST_MEMBERS, Watchlists

Name = Annotated[str, Field(min_length=1, max_length=64)]
Members = Annotated[list[Symbol], Field(max_length=MOST_MEMBERS)]
_DIRECTION = re.compile(r"(.*\S)\s+(asc|desc)(?:ending)?", re.IGNORECASE | re.DOTALL)
_MOST_COLUMNS = 20


class Match(NamedTuple):
    market: Market
    columns: list[float]


class ScanArguments(Paged):
    symbols: Members | None = None
    watchlist: Name | None = None
    venue: Annotated[Name | None, Field(description="All that it lists, like BINANCE")] = None
    quote: Annotated[Name | None, Field(description="With venue, like USDT")] = None
    market: Literal["spot", "perpetual"] | None = None
    timeframe: Timeframe = HOUR
    where: str = Field("", description="Condition, like rsi(close,14) < 30, or a saved script")
    columns: list[str] = Field([], max_length=_MOST_COLUMNS, description="Expressions to show")
    sort: str = Field("", max_length=2000, description="Expression, rising; -x for falling")
    live: bool = Field(False, description="Use the forming bar")
    extended_hours: bool = False
    as_of: AsOf = None
    wait: float = Field(20, ge=0, le=20)

    def problems(self, now_ms: int) -> Iterable[Problem]:
        if sum(map(bool, (self.symbols, self.watchlist, self.venue))) != 1:
            yield Problem(
                "symbols", "Give one of symbols, watchlist and venue.", "missing_parameter"
            )
        for name in ("quote", "market"):
            if getattr(self, name) and not self.venue:
                yield Problem(name, "It narrows a venue. Give venue, or leave it out.")
        if self.live and self.as_of is not None:
            yield Problem("live", "A past instant has no forming bar. Leave out live or as_of.")


class WatchlistArguments(Arguments):
    name: str = Field(pattern=r"^\s*\w[\w .&+-]*$", max_length=64)
    symbols: Members


@operation(
    toolset="data",
    route="POST /v1/scans",
    scope="market:read",
    open_world=True,
    heavy=True,
    example={
        "symbols": ["BTCUSDT", "ETHUSDT", "SOLUSDT"],
        "where": "rsi(close, 14) < 70",
        "columns": ["close", "rsi(close, 14)"],
        "sort": "rsi(close, 14)",
    },
)
async def scan_markets(call: Call, args: ScanArguments) -> dict[str, Any]:
    """Which of many markets meet a rule on their latest closed bar, with any columns.
    Rules are in the script language: read_docs("language")."""
    ends = time.monotonic() + args.wait
    columns = list(dict.fromkeys(args.columns)) or ["close"]
    direction = _DIRECTION.fullmatch(args.sort.strip())
    sort = direction[1] if direction else args.sort.strip()
    expressions = {text: f"columns[{index}]" for index, text in enumerate(columns)}
    screen = await call.parts[Scripts].compile_screen(
        call.account,
        args.where.strip() and args.where,
        ({sort: "sort"} if sort else {}) | expressions,
        may_read_saved="scripts:read" in call.caller.scopes,
    )
    window, now_ms = Window(1, as_of_ms=args.as_of, live=args.live), call.now_ms()
    check_plan(call.caller.plan, screen.needs, args.timeframe, window, now_ms)
    symbols, about = await _universe(call, args)
    setting = Setting(call.account, args.timeframe, window, args.extended_hours)
    request = Request(setting, tuple(dict.fromkeys(symbols)), screen)
    progress = await call.parts[Scanner].scan(request, now_ms, max(0, ends - time.monotonic()))

    judged = {m.instrument: m for symbol in request.symbols if (m := progress.judged.get(symbol))}
    matches = _matches(request, progress)
    if sort:
        sign = -1 if direction and direction[2].lower() == "desc" else 1
        keys = _column(matches, screen, sort) * sign
        matches = [matches[row] for row in np.argsort(keys, kind="stable").tolist()]
    answer = {"timeframe": str(args.timeframe), "scanned": len(judged), "matched": len(matches)}
    insights = await _insights(call, request, args.page(matches))
    answer |= _page(args, matches, screen, columns, insights)
    answer |= _left_out(request, progress)
    if screen.script.warnings:
        answer["warnings"] = [each._asdict() for each in screen.script.warnings]
    return answer | {"provenance": _provenance(list(judged.values()), progress, args.as_of) | about}


@operation(
    toolset="data",
    route="PUT /v1/watchlists/{name}",
    scope="market:write",
    effect="set",
    open_world=True,
    example={"name": "majors", "symbols": ["BTCUSDT", "ETHUSDT"]},
)
async def save_watchlist(call: Call, args: WatchlistArguments) -> dict[str, Any]:
    """Save or replace a named list of symbols for scans, runs and alerts. No symbols deletes it."""
    watchlists = call.parts[Watchlists]
    before = await watchlists.saved(call.account)
    saved = await watchlists.save(call.account, args.name, args.symbols)
    answer = {"name": saved.name, "count": len(saved.members), "symbols": list(saved.members)}
    return answer if saved.members else answer | {"deleted": saved.name in before}


async def _universe(call: Call, args: ScanArguments) -> tuple[Sequence[str], dict[str, Any]]:
    if args.watchlist:
        found = await call.parts[Watchlists].find(call.account, args.watchlist, args.as_of)
        about = {"name": found.name, "dated": iso(found.dated_ms), **found.provenance}
        return found.members, {"watchlist": about}
    if not args.venue:
        return args.symbols or (), {}
    directory, venue = call.parts[Directory], known_venue(call, args.venue)
    listed = list((await directory.files(call.account)).values()) if venue == "FILE" else []
    for source in call.parts[Symbols].sources_of(venue):
        if not source.has_listing:
            raise TapelineError(
                "invalid_parameter",
                f"{venue} publishes no list of its symbols. Scan a watchlist, such as sp500.",
            )
        if args.market is None or source.lists_perpetuals in (None, args.market == "perpetual"):
            listed += (await directory.listing(source)).by_ticker.values()
    quote = args.quote and args.quote.strip().upper()
    ids = [
        each.id
        for each in best_first(listed, "")
        if each.active and args.market in (None, each.kind) and quote in (None, each.quote)
    ]
    if not ids:
        raise TapelineError("not_found", f"{venue} lists nothing like that. See list_instruments.")
    return ids, {}


def _matches(request: Request, progress: Progress) -> list[Match]:
    """In the order given, and once each, though two symbols may name one instrument."""
    found = (
        Match(progress.judged[symbol], progress.matches[symbol])
        for symbol in request.symbols
        if symbol in progress.matches
    )
    return list({each.market.instrument: each for each in found}.values())


def _column(matches: Sequence[Match], screen: Screen, expression: str) -> Floats:
    index = list(screen.columns).index(expression)
    return np.array([each.columns[index] for each in matches], np.float64)


async def _insights(call: Call, request: Request, page: Sequence[Match]) -> list[Any]:
    insights = call.parts[Insights]
    if request.setting.window.live or not await insights.listed(call.account):
        return []
    where, interval = request.screen.where, request.setting.interval
    return [
        await insights.card(call.account, market.instrument, interval, where, market.time_ms)
        for market, _ in page
    ]


def _page(
    args: ScanArguments,
    matches: Sequence[Match],
    screen: Screen,
    columns: Sequence[str],
    insights: Sequence[Any],
) -> dict[str, Any]:
    page = args.page(matches)
    cells: dict[str, Any] = {
        "symbol": [market.instrument for market, _ in page],
        "time": np.array([market.time_ms for market, _ in page], np.int64),
    }
    for expression in columns:
        cells[expression] = values = _column(page, screen, expression)
        if screen.columns[expression].kind == "condition":
            cells[expression] = [None if np.isnan(each) else bool(each) for each in values]
    for caveat in ("forming", "stale"):
        if any(flags := [caveat in market.caveats for market, _ in page]):
            cells[caveat] = flags
    if any(insights):
        cells["insight"] = insights
    return args.answer("rows", Table(cells), len(matches))


def _left_out(request: Request, progress: Progress) -> dict[str, Any]:
    skipped, judged = progress.skipped, progress.judged
    said: dict[str, Any] = {
        "skipped": [{"symbol": s} | skipped[s]._asdict() for s in request.symbols if s in skipped]
    }
    if pending := len(request.symbols) - len(skipped) - len(judged):
        said |= {"partial": True, "pending": pending}
        said["rest"] = f"{pending} markets are still being fetched. Repeat this call for them all."
    return said


def _provenance(
    markets: Sequence[Market], progress: Progress, as_of_ms: int | None
) -> dict[str, Any]:
    at_ms = progress.started_ms if as_of_ms is None else min(as_of_ms, progress.started_ms)
    venues = sorted({each.instrument.partition(":")[0] for each in markets})
    said: dict[str, Any] = {"venues": venues, "as_of": iso(at_ms)}
    for caveat in sorted(frozenset().union(*{each.caveats for each in markets})):
        said[caveat] = True
        if caveat in ("stale", "unsettled"):
            said[f"{caveat}_symbols"] = [m.instrument for m in markets if caveat in m.caveats]
    return said
