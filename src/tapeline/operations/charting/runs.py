"""A run as a picture: its trades and equity on the prices, its forward path, or its sweep."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from tapeline.charts.chart import Look
from tapeline.charts.layer import Band, Curve, Layer, Link, Marks
from tapeline.charts.results import Axis, Heading, forward_path, heat_map
from tapeline.charts.scales import percent
from tapeline.charts.scene import Scene
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.instrument import Instrument
from tapeline.core.interval import USUAL, Interval
from tapeline.core.series import Series
from tapeline.core.table import Table
from tapeline.core.times import parse_instant
from tapeline.indicators.rolling import taken
from tapeline.market.symbols import Symbols
from tapeline.operations.charting.market import CAVEATS, MAX_BARS, Market, Scripted
from tapeline.operations.registry import Call
from tapeline.research.loader import Window
from tapeline.research.runs.backtest import SMALL_SAMPLE
from tapeline.research.runs.records import Run, Runs
from tapeline.research.runs.rows import MARKET, SETTING
from tapeline.research.scripts import Scripts
from tapeline.simulator.state import OPEN

View = Literal["prices", "path", "heatmap"]
MOST_TRADES = 1000
TIP = 0.65
"""Sets a triangle's tip on its price."""
_HINDSIGHT = "BEST SETTING, IN HINDSIGHT"


class Drawn(NamedTuple):
    scene: Callable[[Look], Scene]
    data: dict[str, Any]


def view_of(run: Run, asked: View | None) -> View:
    own: View = "heatmap" if run.request.sweep else "path" if run.kind == "study" else "prices"
    if asked not in (None, "prices", own):
        needs = "a study" if asked == "path" else "a sweep"
        raise TapelineError(
            "invalid_parameter", f"view: {asked} needs {needs}, and {run.id} is not."
        )
    return asked or own


async def without_prices(call: Call, run: Run, view: View) -> Drawn:
    rows = await call.parts[Runs].table(run, "path" if view == "path" else "grid")
    markets, summary = run.layout["instruments"], run.summary
    where = markets[0] if len(markets) == 1 else f"{len(markets)} markets"
    window = summary["window"]
    details = [f"{where} {run.request.interval}", f"{window['from'][:10]} to {window['to'][:10]}"]
    caveats = [text for name, text in CAVEATS.items() if summary["provenance"].get(name)]
    data = {"run": run.id, "view": view, "provenance": summary["provenance"]}
    if view == "path":
        details.append(f"{summary['events_total']:,} events")
        caveats += ["SMALL SAMPLE"] * (summary["events_total"] < SMALL_SAMPLE)
        scene = partial(forward_path, rows, Heading(_name(run), details, caveats))
        return Drawn(scene, data | {"path": Table({"bars_ahead": rows.time, **rows.columns})})

    # The two settings with the most values; a cell shows the best over any others.
    axes = [Axis(*each) for each in run.layout["sweep"].items()]
    across, *others = sorted(axes, key=lambda axis: -len(axis.values))
    down = others[0] if others else None
    places = {axis.name: rows[SETTING + axis.name].astype(np.intp) for axis in axes}
    cells = np.full((len(down.values) if down else 1, len(across.values)), np.nan)
    at_row = places[down.name] if down else 0
    np.fmax.at(cells.ravel(), at_row * len(across.values) + places[across.name], rows["sharpe"])
    details.append(f"{len(rows):,} settings tried")
    details += [f"each cell at its best {axis.name}" for axis in others[1:]]
    caveats += [] if summary["sweep"]["significant"] else ["BEST IS NOT SIGNIFICANT"]
    settings = {x.name: [x.values[at] for at in places[x.name].tolist()] for x in axes}
    figures = {name: each for name, each in rows.columns.items() if not name.startswith(SETTING)}
    chosen = [dict(zip(settings, row, strict=True)) for row in zip(*settings.values(), strict=True)]
    scene = partial(heat_map, cells, across, down, Heading(_name(run), details, caveats))
    return Drawn(scene, data | {"grid": Table({"settings": chosen, **figures})})


async def market_of(call: Call, run: Run, symbol: str | None) -> Instrument:
    markets = run.layout["instruments"]
    instrument = (await call.parts[Symbols].resolve(symbol or markets[0], call.account)).instrument
    if instrument.id not in markets:
        message = f"{quoted(symbol)} is not in {run.id}, which has {', '.join(markets[:20])}."
        raise TapelineError("invalid_symbol", message)
    return instrument


def within(run: Run, window: Window) -> Window:
    """The part of the window that the run covers."""
    start_ms, end_ms = (parse_instant(run.summary["window"][x], 0) for x in ("from", "to"))
    return Window(
        window.count, max(start_ms, window.start_ms), min(end_ms, window.end_ms), window.as_of_ms
    )


def fitting_interval(run: Run, instrument: Instrument, window: Window) -> Interval:
    """The run's own, or the shortest usual one in which a chart can hold the window."""
    own, calendar = run.request.interval, instrument.calendar
    if window.count or run.summary["bars"] <= MAX_BARS:
        return own
    longer = (each for each in map(Interval.parse, USUAL) if each > own and own.divides(each))
    for interval in (own, *longer):
        if calendar.bars_back(window.end_ms, int(0.9 * MAX_BARS), interval) <= window.start_ms:
            break
    return interval


async def script_of(call: Call, run: Run) -> Scripted:
    request = run.request
    settings = request.settings | run.summary.get("sweep", {}).get("best", {})
    program = await call.parts[Scripts].compile(
        call.account, source=request.source, uses=request.uses, settings=settings
    )
    return Scripted(program.script, _name(run), shows_orders=False)


async def add_trading(call: Call, run: Run, market: Market) -> None:
    if run.kind != "strategy":
        return
    runs, markets = call.parts[Runs], run.layout["instruments"]
    trades, equity = await runs.table(run, "trades"), await runs.table(run, "equity")
    own = trades.take(trades[MARKET] == markets.index(market.instrument.id))
    market.add({"trades": _trades(own, market.bars), **_equity(run, equity, market.bars)})
    market.caveats += [_HINDSIGHT] * bool(run.request.sweep)
    market.caveats += ["SMALL SAMPLE"] * (len(trades) < SMALL_SAMPLE)


def _name(run: Run) -> str:
    return run.label or run.script or run.kind.title()


def _trades(trades: Series, bars: Series) -> Layer:
    seen = trades.take((trades["exit_time"] >= bars.time[0]) & (trades.time < bars.available[-1]))
    layer, trades = Layer("Trades", overlay=True), seen.last(MOST_TRADES)
    if len(seen) > MOST_TRADES:
        layer.note = f"the last {MOST_TRADES:,} of {len(seen):,}"
    entered, left = (
        bars.time.searchsorted(x, side="right") - 1 for x in (trades.time, trades["exit_time"])
    )
    entry, leave, side = trades["entry_price"], trades["exit_price"], trades["side"]
    has_entry, ends_here = entered >= 0, trades["exit_time"] < bars.available[-1]
    has_exit = ends_here & (trades["reason"] != OPEN)
    longs, shorts = has_entry & (side > 0), has_entry & (side < 0)
    marks = (
        Marks("exit", left[has_exit], leave[has_exit], "text", "square", "small"),
        Marks("long", entered[longs], entry[longs], "light_blue", "up", side=-TIP),
        Marks("short", entered[shorts], entry[shorts], "purple", "down", side=TIP),
    )
    layer.marks = [one._replace(in_legend=True) for one in marks if len(one.rows)]
    layer.trails = [
        Link(
            entered[at],
            entry[at],
            left[at],
            leave[at],
            "up" if trades["pnl"][at] > 0 else "down",
            True,
        )
        for at in np.flatnonzero(has_entry & ends_here)
    ]
    return layer


def _equity(run: Run, equity: Series, bars: Series) -> dict[str, Layer]:
    capital, latest = (
        run.request.terms.capital,
        equity.time.searchsorted(bars.available, "right") - 1,
    )
    ours, held, drawdown = (
        taken(equity[x], latest) for x in ("equity", "buy_and_hold", "drawdown_pct")
    )
    peaks = np.maximum.accumulate(np.maximum(equity["buy_and_hold"], capital))
    held_falls = 100 * (equity["buy_and_hold"] / peaks - 1)
    held_drawdown = taken(held_falls, latest)
    # A longer bar keeps the deepest of the run's own.
    inside = (equity.time > bars.time[0]) & (equity.time <= bars.available[-1])
    rows = bars.available.searchsorted(equity.time[inside])
    np.fmin.at(drawdown, rows, equity["drawdown_pct"][inside])
    np.fmin.at(held_drawdown, rows, held_falls[inside])

    names = {"Strategy": "gold", "Buy and hold": "blue"}
    growth = Layer(f"Equity of {_name(run)}", guides=(capital,), tall=True)
    falls = Layer("Drawdown, %", bands=[Band(drawdown, np.zeros(len(bars)), "gold", opacity=0.2)])
    for (name, color), value, fall in zip(
        names.items(), (ours, held), (drawdown, held_drawdown), strict=True
    ):
        growth.curves.append(
            Curve(name, value, color, reading=percent(100 * (value[-1] / capital - 1)))
        )
        falls.curves.append(
            Curve(name, fall, color, reading=f"deepest {percent(np.fmin.reduce(fall))}")
        )
    if (count := len(run.layout["instruments"])) > 1:
        growth.note = f"all {count} markets"
    return {"equity": growth, "drawdown": falls}
