"""`tapeline candles` and `tapeline instruments`."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsCsv, AsJson, Flag, FromOrLast, Mode, Timeframe, To
from tapeline.cli.output import print_csv, print_json, print_table, progress_bars
from tapeline.core.caveats import caveats

_COLUMNS = ("time", "open", "high", "low", "close", "volume", "buy_volume", "is_closed")
_PAGE_ROWS, _USUAL_ROWS = 1000, 20


def register(app: App) -> None:
    app.command(candles)
    app.command(instruments)


def candles(
    symbol: str,
    /,
    *,
    timeframe: Annotated[Timeframe, Parameter(alias="-t")] = "1h",
    limit: Annotated[int | None, Parameter(alias="-n")] = None,
    since: FromOrLast = None,
    until: To = None,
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
        How many of the newest: 20, or with --from all.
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
    for page, said in _pages(mode, asked | {"live": live or None}, wanted):
        rows, provenance = [*page[::-1], *rows], said | provenance
    result = {"data": rows, "provenance": provenance}
    if as_json:
        print_json(result)
    elif as_csv:
        print_csv(result | {"data": [{name: row[name] for name in _COLUMNS} for row in rows]})
    else:
        flaws = "".join(f", {name}" for name in caveats(provenance))
        venues = " + ".join(provenance.get("venues", ()))
        print(f"{provenance.get('instrument', symbol)} {timeframe}{flaws}; volume of {venues}")
        print_table(rows, _COLUMNS if live else _COLUMNS[:-1])


def _pages(
    mode: Mode, asked: dict[str, Any], wanted: int
) -> Iterator[tuple[list[dict[str, Any]], dict[str, Any]]]:
    """Rows, newest first, with their provenance."""
    from tapeline.core.times import parse_instant

    with progress_bars() as progress:
        task = progress.add_task("Candles", total=None if wanted == sys.maxsize else wanted)
        while True:
            count = min(wanted, _PAGE_ROWS)
            answer = mode.call("get_market_data", **asked, klines=count)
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
    asked = {"q": text, "venue": venue, "category": category, "limit": limit}
    found = mode.call("list_instruments", **asked)
    if as_json:
        return print_json(found)
    rows = [each | {"stored": each["coverage"]["timeframes"]} for each in found["instruments"]]
    print_table(rows, ("symbol", "name", "kind", "quote", "stored"))
    for source, message in found.get("errors", {}).items():
        print(f"{source} is left out: {message}", file=sys.stderr)
