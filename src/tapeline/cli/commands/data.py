"""`tapeline data`."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, AsCsv, AsJson, Flag, From, Mode, Timeframe, To
from tapeline.cli.output import print_csv, print_json, print_table, printable
from tapeline.core.caveats import CAVEATS
from tapeline.core.errors import CODES

_CAVEATS = (*CAVEATS, "partial")


def register(app: App) -> None:
    app.command(data)


def data(
    *fields: str,
    symbol: str | None = None,
    asset: str | None = None,
    series: str | None = None,
    timeframe: Timeframe = None,
    market: str | None = None,
    live: Flag = False,
    last: str | None = None,
    since: From = None,
    until: To = None,
    as_of: str | None = None,
    min_usd: float | None = None,
    expiry: str | None = None,
    ticker: str | None = None,
    dataset: str | None = None,
    columns: str | None = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Show market-data fields. With no field, list them all.

    Parameters
    ----------
    fields
        A name for its current value, like fear_greed, or with a count, like funding_rate=10.
    symbol
        A market, like BTCUSDT or AAPL; up to ten with commas.
    asset
        BTC or ETH, for options and funds.
    series
        For macro, like DGS10.
    market
        all, spot or futures.
    live
        Include the forming bar.
    last
        A window that ends now, like 30d.
    since
        A window's start, as an ISO time or a span back from now.
    as_of
        Show only what was known at this time.
    columns
        The ones to show, with commas.
    """
    if not fields:
        listed = mode.call("list_fields")
        if as_json:
            print_json(listed)
        else:
            print_table(listed["data"], ("field", "family", "description"))
        return
    given = {"symbol": symbol, "asset": asset, "series": series, "timeframe": timeframe}
    given |= {"last": last, "since": since, "until": until, "as_of": as_of, "market": market}
    given |= {"expiry": expiry, "ticker": ticker, "dataset": dataset, "columns": columns}
    arguments = given | {"min_usd": min_usd, "live": live or None}
    arguments |= {name: count or True for name, _, count in (one.partition("=") for one in fields)}
    answer = mode.call("get_market_data", **arguments)
    if as_json:
        print_json(answer)
    elif as_csv:
        print_csv(answer)
    else:
        _print_answer(answer)
    if errors := answer.get("errors"):
        sys.exit(max(CODES[error["code"]].exit_code for error in errors.values()))


def _print_answer(answer: Mapping[str, Any]) -> None:
    provenance = answer.get("provenance", {})
    for key, value in answer["data"].items():
        caveats = [name for name in _CAVEATS if provenance[key].get(name)]
        print(printable(key) + (f" ({', '.join(caveats)})" if caveats else ""))
        _print_value(value)
        print()
    notes = [*answer.get("warnings", ())]
    notes += [f"{key}: {provenance[key]['detail']}" for key in answer.get("unavailable", ())]
    notes += [f"{key}: {error['message']}" for key, error in answer.get("errors", {}).items()]
    notes += [f"{key}: not in your plan." for key in answer.get("out_of_plan_fields", ())]
    notes += [
        f"{key}: the window has more rows; go on with --until {covered['first']}"
        for key, covered in answer.get("ranges", {}).items()
        if covered["truncated"]
    ]
    for note in notes:
        print(printable(note), file=sys.stderr)


def _print_value(value: Any) -> None:
    """One row goes down the page, and each list of rows inside it becomes a table."""
    rows = [dict(_cells(row)) for row in (value if isinstance(value, list) else [value])]
    tables = {name: cell for row in rows for name, cell in row.items() if _is_table(cell)}
    if len(rows) > 1:
        names = dict.fromkeys(name for row in rows for name in row if name not in tables)
        print_table(rows, list(names))
        if tables:
            print(f"Left out, and shown by --json: {', '.join(tables)}.", file=sys.stderr)
        return
    cells = [
        {"column": name, "value": cell} for name, cell in rows[0].items() if name not in tables
    ]
    print_table(cells, ("column", "value"))
    for name, table in tables.items():
        print(f"\n{name}")
        _print_value(table)


def _cells(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, cell in row.items():
        if isinstance(cell, dict):
            yield from _cells(cell, f"{prefix}{name}.")
        else:
            yield prefix + name, cell


def _is_table(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and isinstance(cell[0], dict)
