"""`tapeline candles` and `tapeline instruments`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsCsv, AsJson, Flag, Mode
from tapeline.cli.output import print_csv, print_json, print_table

if TYPE_CHECKING:
    from tapeline.core.settings import Settings

_COLUMNS = ("time", "open", "high", "low", "close", "volume", "buy_volume", "is_closed")
_CAVEATS = ("simulated", "stale", "estimated")
_PAGE_ROWS, _USUAL_ROWS = 1000, 20


def register(app: App) -> None:
    app.command(candles)
    app.command(instruments)


def candles(
    symbol: str,
    /,
    *,
    timeframe: Annotated[str, Parameter(alias=("--tf", "-t"))] = "1h",
    limit: Annotated[int | None, Parameter(alias="-n")] = None,
    since: Annotated[str | None, Parameter(alias="--last")] = None,
    until: str | None = None,
    as_of: str | None = None,
    live: Flag = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Show a market's candles, oldest first.

    Parameters
    ----------
    symbol
        Like BTCUSDT, AAPL or VENUE:TICKER.
    limit
        How many of the newest: 20, or with --since all.
    since
        An ISO time, or a span back from now, like 90d.
    as_of
        Show only what was known at this time.
    live
        Include the forming bar.
    """
    asked = {"symbol": symbol, "timeframe": timeframe, "since": since, "until": until}
    asked |= {"as_of": as_of}
    wanted = limit if limit is not None else sys.maxsize if since else _USUAL_ROWS
    rows: list[dict[str, Any]] = []
    provenance: dict[str, Any] = {}
    for page, said in _pages(mode.settings(), asked | {"live": live or None}, wanted):
        rows, provenance = [*page[::-1], *rows], said | provenance
    result = {"data": rows, "provenance": provenance}
    if as_json:
        print_json(result)
    elif as_csv:
        print_csv(result | {"data": [{name: row[name] for name in _COLUMNS} for row in rows]})
    else:
        caveats = "".join(f", {name}" for name in _CAVEATS if provenance.get(name))
        venues = " + ".join(provenance.get("venues", ()))
        print(f"{provenance.get('instrument', symbol)} {timeframe}{caveats}; volume of {venues}")
        print_table(rows, _COLUMNS if live else _COLUMNS[:-1])


def _pages(
    settings: "Settings", asked: dict[str, Any], wanted: int
) -> Iterator[tuple[list[dict[str, Any]], dict[str, Any]]]:
    """Rows, newest first, with their provenance."""
    from rich.console import Console
    from rich.progress import Progress

    from tapeline.cli.client import call_operation
    from tapeline.core.times import parse_instant

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Candles", total=None if wanted == sys.maxsize else wanted)
        while True:
            count = min(wanted, _PAGE_ROWS)
            answer = call_operation(settings, "get_market_data", asked | {"klines": count})
            [(key, said)] = answer["provenance"].items()
            rows = answer["data"].get(key) or []
            yield rows, said
            progress.advance(task, len(rows))
            if (wanted := wanted - len(rows)) <= 0 or len(rows) < count:
                return
            before_ms = parse_instant(rows[-1]["time"], 0) - 1
            asked = asked | {"until": None, "live": None, "until_ms": before_ms}


def instruments(
    text: str = "",
    /,
    *,
    venue: str | None = None,
    category: str | None = None,
    limit: Annotated[int, Parameter(alias="-n")] = _USUAL_ROWS,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Find markets by ticker or name.

    Parameters
    ----------
    category
        crypto, stock, fund, index, fx, future or file.
    """
    from tapeline.cli.client import call_operation

    asked = {"q": text, "venue": venue, "category": category, "limit": limit}
    found = call_operation(mode.settings(), "list_instruments", asked)
    if as_json:
        return print_json(found)
    rows = [each | {"stored": each["coverage"]["timeframes"]} for each in found["instruments"]]
    print_table(rows, ("symbol", "name", "kind", "quote", "stored"))
    for source, message in found.get("errors", {}).items():
        print(f"{source} is left out: {message}", file=sys.stderr)
