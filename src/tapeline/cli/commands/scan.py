"""`tapeline scan`, and `tapeline watchlists`."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode, Timeframe
from tapeline.cli.output import print_json, print_list, print_table, printable
from tapeline.core.errors import CODES, TapelineError

Expression = Annotated[str, Parameter(allow_leading_hyphen=True)]


def register(app: App) -> None:
    app.command(scan)
    group = App("watchlists", "Save, list and remove named lists of symbols.")
    app.command(group)
    group.command(save)
    group.command(list_watchlists, name="list")
    group.command(remove)


def scan(
    where: str = "",
    /,
    *,
    on: Annotated[str | None, Parameter(alias="--symbols")] = None,
    watchlist: str | None = None,
    venue: str | None = None,
    quote: str | None = None,
    market: Literal["spot", "perpetual"] | None = None,
    timeframe: Timeframe = "1h",
    column: Annotated[list[str] | None, Parameter(negative="", json_list=False)] = None,
    sort: Expression = "",
    limit: int = 50,
    live: Flag = False,
    extended_hours: Flag = False,
    as_of: str | None = None,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """List the markets that meet a rule on their latest closed bar.

    Parameters
    ----------
    where
        A condition like "rsi(close, 14) < 30", a script's file, or a saved script.
    on
        Symbols, with commas between.
    venue
        All that it lists; --quote and --market narrow it.
    column
        An expression to show. Give it once for each.
    sort
        An expression, smallest first; -volume is largest first.
    live
        Use the forming bar.
    extended_hours
        For stocks, with the hours before and after the regular session.
    as_of
        A past time, like 2025-10-10T20:00Z.
    """
    from rich.console import Console

    from tapeline.cli.project import script_text

    arguments = {
        "where": script_text(where),
        "symbols": on,
        "watchlist": watchlist,
        "venue": venue,
        "quote": quote,
        "market": market,
        "timeframe": timeframe,
        "columns": column,
        "sort": sort,
        "limit": limit,
        "live": live,
        "extended_hours": extended_hours,
        "as_of": as_of,
    }
    with Console(stderr=True).status("Scanning") as status:
        while (answer := mode.call("scan_markets", **arguments)).get("pending"):
            status.update(f"{answer['scanned']:,} scanned, {answer['pending']:,} to fetch")
    if as_json:
        print_json(answer)
    else:
        if rows := answer["rows"]:
            print_table(rows, list(rows[0]))
        print("\n".join(map(printable, _notes(answer))), file=sys.stderr)
    if not answer["scanned"] and answer["skipped"]:
        exits = {code.general_name or name: code.exit_code for name, code in CODES.items()}
        sys.exit(max(exits[each["code"]] for each in answer["skipped"]))


def save(name: str, /, *symbols: str, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Save or replace a watchlist.

    Parameters
    ----------
    symbols
        With spaces or commas between.
    """
    members = [each for text in symbols for each in re.split(r"\s*[,\n]\s*", text) if each]
    if not members:
        raise TapelineError("invalid_request", "Name its symbols. `remove` deletes a watchlist.")
    saved = mode.call("save_watchlist", name=name, symbols=members)
    if as_json:
        print_json(saved)
    else:
        print(printable(f"Saved {saved['name']}: {' '.join(saved['symbols'])}"))


def list_watchlists(*, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """List watchlists."""
    lists = mode.call("list_watchlists")["data"]
    print_list(lists, ("name", "count", "symbols", "description"), as_json)


def remove(name: str, /, *, mode: Mode = DEFAULT_MODE) -> None:
    """Delete a watchlist."""
    gone = mode.call("save_watchlist", name=name, symbols=[])
    if not gone["deleted"]:
        raise TapelineError("not_found", f"There is no saved watchlist {gone['name']}.")
    print(f"Removed {gone['name']}.")


def _notes(answer: Mapping[str, Any]) -> Iterator[str]:
    said = answer["provenance"]
    shown = f"; {len(answer['rows'])} shown, --limit gives more" if answer["next_cursor"] else ""
    yield f"{answer['matched']:,} of {answer['scanned']:,} match{shown}."
    yield from (f"Warning: {each['message']} {each['fix']}" for each in answer.get("warnings", ()))
    yield from (f"Skipped {each['symbol']}: {each['reason']}" for each in answer["skipped"])
    yield from (f"The data is {word}." for word in ("simulated", "estimated") if word in said)
    if "stale_symbols" in said:
        yield f"Judged on an old bar: {' '.join(said['stale_symbols'])}"
    if "unsettled_symbols" in said:
        yield f"Too little history to settle: {' '.join(said['unsettled_symbols'])}"
