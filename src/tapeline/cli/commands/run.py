"""`tapeline run`, `tapeline runs` and `tapeline events`."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from tapeline.cli.options import (
    DEFAULT_MODE,
    AsCsv,
    AsJson,
    Flag,
    From,
    FromOrLast,
    Mode,
    Timeframe,
    To,
)
from tapeline.cli.output import print_json
from tapeline.core.errors import TapelineError

if TYPE_CHECKING:
    from tapeline.cli.running import Ask

Pairs = Annotated[list[str] | None, Parameter(negative="", json_list=False)]
Out = Annotated[Path | None, Parameter(("--out", "--output", "-o"))]


def register(app: App) -> None:
    app.command(run)
    app.command(events)
    group = App("runs", "List runs, read their results, or cancel one.")
    app.command(group)
    group.default(list_runs)
    group.command(list_runs, name="list")
    for command in (get, results, cancel):
        group.command(command)


def run(
    script: str,
    /,
    *,
    on: str | None = None,
    together: Flag = False,
    watchlist: str | None = None,
    timeframe: Timeframe = None,
    last: str | None = None,
    bars: int | None = None,
    start: From = None,
    to: To = None,
    as_of: str | None = None,
    extended_hours: Flag = False,
    values: Annotated[Pairs, Parameter("--set")] = None,
    sweep: Pairs = None,
    capital: float | None = None,
    equity_pct: float | None = None,
    risk_pct: float | None = None,
    max_leverage: float | None = None,
    fee_bps: float | None = None,
    slippage_bps: float | None = None,
    no_funding: Flag = False,
    label: str | None = None,
    no_wait: Flag = False,
    out: Out = None,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Run a script over history: its values, its events, a study or a backtest.

    Parameters
    ----------
    script
        A file, a saved script like tapeline/ema-cross, or a script's text.
    on
        Symbols, with commas between. Each has a run of its own, shown side by side.
    together
        One run, with the symbols on one account.
    last
        Like 90d, 12w, 6mo or 1y. With no window: 5,000 bars, or all of an imported file.
    as_of
        Use only what was known at this time.
    extended_hours
        For stocks, with the hours before and after the regular session.
    values
        An input's value, like length=20. Give it once for each.
    sweep
        Values to try: length=10,20,30 or length=10..100:5. Give it once for each input.
    out
        Write the trades, events, values or settings to a .csv, .parquet or .json file.
    """
    from tapeline.cli.project import Project
    from tapeline.cli.run_report import print_runs
    from tapeline.cli.run_rows import check_destination, rows_of, write_rows
    from tapeline.cli.run_settings import settings_of, sweep_of
    from tapeline.cli.running import exit_code, in_one_session, run_each

    project = Project.find()
    usual = project.defaults if project else {}
    typed = (on or usual.get("instrument") or "").split(",")
    symbols = list(dict.fromkeys(filter(None, map(str.strip, typed))))
    if not symbols and not watchlist:
        raise TapelineError("invalid_request", "Name a market: --on BTCUSDT, or --watchlist NAME.")
    if any(each.upper().startswith("FILE:") for each in symbols):
        usual = {}  # A file has a timeframe and a window of its own.
    window = {"last": last, "bars": bars, "from": start, "to": to}
    request = _script_argument(script) | {
        "timeframe": timeframe or usual.get("timeframe"),
        "window": window
        if any(v is not None for v in window.values())
        else {"last": usual.get("last")},
        "settings": settings_of(values),
        "sweep": sweep_of(sweep),
        "capital": capital,
        "size": {"equity_pct": equity_pct, "risk_pct": risk_pct, "max_leverage": max_leverage},
        "costs": {"fee_bps": fee_bps, "slippage_bps": slippage_bps, "funding": not no_funding},
        "as_of": as_of,
        "extended_hours": extended_hours,
        "label": label,
    }
    requests = [request | {"instrument": symbol} for symbol in symbols]
    if watchlist or together:
        requests = [request | {"watchlist": watchlist, "instruments": symbols if on else None}]
    if out and no_wait:
        raise TapelineError("invalid_request", "--out needs the run's end. Leave out --no-wait.")
    check_destination(out)
    settings = mode.settings()

    async def work(ask: "Ask") -> list[dict[str, Any]]:
        runs = await run_each(ask, settings, requests, waits=not no_wait)
        if out and (done := [each for each in runs if each["status"] == "succeeded"]):
            write_rows(await rows_of(ask, done), out)
        return runs

    runs = in_one_session(settings, work)
    if as_json:
        print_json(runs if len(requests) > 1 else runs[0])
    else:
        print_runs(runs)
    sys.exit(max(map(exit_code, runs)))


def list_runs(
    *,
    script: str | None = None,
    status: str | None = None,
    limit: int = 20,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """List runs, newest first."""
    from tapeline.cli.run_report import print_rows

    arguments = {"script": script, "status": status, "limit": limit}
    runs = mode.call("list_runs", **arguments)["data"]
    if as_json:
        print_json(runs)
    else:
        print_rows([{k: v for k, v in each.items() if k != "failure"} for each in runs])


def get(
    run_id: str, /, *, wait: Flag = False, as_json: AsJson = False, mode: Mode = DEFAULT_MODE
) -> None:
    """Show a run.

    Parameters
    ----------
    wait
        Follow it to its end. With no server running, this does the work.
    """
    from tapeline.cli.run_report import print_runs
    from tapeline.cli.running import exit_code, follow, in_one_session

    settings = mode.settings()

    async def work(ask: "Ask") -> dict[str, Any]:
        found: dict[str, Any] = await ask("get_run", {"run": run_id})
        return await follow(ask, settings, found) if wait else found

    found = in_one_session(settings, work)
    if as_json:
        print_json(found)
    else:
        print_runs([found])
    sys.exit(exit_code(found))


def results(
    run_id: str,
    /,
    *,
    table: str | None = None,
    out: Out = None,
    csv: AsCsv = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Print a run's rows.

    Parameters
    ----------
    table
        trades, equity, grid, events, path or outputs. Default: the run's main one.
    out
        A .csv, .parquet or .json file.
    """
    from tapeline.cli.run_rows import deliver

    deliver(mode, "get_results", {"run": run_id, "table": table}, out, csv, as_json)


def cancel(run_id: str, /, *, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Stop a run that is queued or running."""
    found = mode.call("cancel_run", run=run_id)
    if as_json:
        print_json(found)
    else:
        print(f"{found['id']}: {found['status']}.")


def events(
    script: str,
    /,
    *,
    on: str,
    timeframe: Timeframe = None,
    event: str | None = None,
    start: FromOrLast = None,
    to: To = None,
    out: Out = None,
    csv: AsCsv = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Print a saved script's events. They are kept, so only new history is computed.

    Parameters
    ----------
    start
        A time, or a span back from now like 90d. Default: the last 5,000 bars.
    """
    from tapeline.cli.run_rows import deliver

    arguments = {"script": script, "instrument": on, "timeframe": timeframe, "event": event}
    deliver(mode, "get_events", arguments | {"from": start, "to": to}, out, csv, as_json)


def _script_argument(text: str) -> dict[str, Any]:
    from tapeline.cli.project import read_text, script_file
    from tapeline.research.library import Ref

    with suppress(OSError):  # A script's text can be too long for a file's name.
        if path := script_file(text):
            return {"source": read_text(path)}
    if re.fullmatch(r"[^()<>=\n]+\.(tl|py|txt)", text):
        raise TapelineError("not_found", f"There is no file {text}.")
    return {"script": text} if Ref.match(text) else {"source": text}
