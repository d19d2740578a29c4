"""`tapeline run`, `tapeline runs` and `tapeline events`."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode
from tapeline.cli.output import print_json
from tapeline.core.errors import TapelineError, quoted

if TYPE_CHECKING:
    from tapeline.cli.running import Ask

Pairs = Annotated[list[str] | None, Parameter(negative="", json_list=False)]
From = Annotated[str | None, Parameter("--from")]
Timeframe = Annotated[str | None, Parameter(alias="--tf")]
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?::{_NUMBER})?")
_LONGEST_RANGE = 100_000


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
    to: str | None = None,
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
    out: Path | None = None,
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
    values
        An input's value, like length=20. Give it once for each.
    sweep
        Values to try: length=10,20,30 or length=10..100:5. Give it once for each input.
    out
        Write the trades, events, values or settings to a .csv, .parquet or .json file.
    """
    from tapeline.cli.project import Project
    from tapeline.cli.run_report import print_runs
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
        "settings": {name: _value(text) for name, text in _pairs(values, "--set")},
        "sweep": {name: _values(text) for name, text in _pairs(sweep, "--sweep")},
        "capital": capital,
        "size": {"equity_pct": equity_pct, "risk_pct": risk_pct, "max_leverage": max_leverage},
        "costs": {"fee_bps": fee_bps, "slippage_bps": slippage_bps, "funding": not no_funding},
        "label": label,
    }
    requests = [request | {"instrument": symbol} for symbol in symbols]
    if watchlist or together:
        requests = [request | {"watchlist": watchlist, "instruments": symbols if on else None}]
    if out and no_wait:
        raise TapelineError("invalid_request", "--out needs the run's end. Leave out --no-wait.")
    _check_destination(out)
    settings = mode.settings()

    async def work(ask: "Ask") -> list[dict[str, Any]]:
        runs = await run_each(ask, settings, requests, waits=not no_wait)
        if out and (done := [each for each in runs if each["status"] == "succeeded"]):
            _write(await _rows_of(ask, done), out)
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
    from tapeline.cli.client import call_operation
    from tapeline.cli.run_report import print_rows

    arguments = {"script": script, "status": status, "limit": limit}
    runs = call_operation(mode.settings(), "list_runs", arguments)["data"]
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
    out: Path | None = None,
    csv: Flag = False,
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
    _deliver(mode, "get_results", {"run": run_id, "table": table}, out, csv, as_json)


def cancel(run_id: str, /, *, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Stop a run that is queued or running."""
    from tapeline.cli.client import call_operation

    found = call_operation(mode.settings(), "cancel_run", {"run": run_id})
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
    start: From = None,
    to: str | None = None,
    out: Path | None = None,
    csv: Flag = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Print a saved script's events. They are kept, so only new history is computed.

    Parameters
    ----------
    start
        A time, or a span back from now like 90d. Default: the last 5,000 bars.
    """
    arguments = {"script": script, "instrument": on, "timeframe": timeframe, "event": event}
    _deliver(mode, "get_events", arguments | {"from": start, "to": to}, out, csv, as_json)


def _deliver(
    mode: Mode, name: str, arguments: Mapping[str, Any], out: Path | None, csv: bool, as_json: bool
) -> None:
    from tapeline.cli.run_report import print_rows
    from tapeline.cli.running import every_row, in_one_session

    _check_destination(out)
    rows = in_one_session(mode.settings(), lambda ask: every_row(ask, name, arguments))
    if out:
        _write(rows, out)
    elif csv:
        sys.stdout.buffer.write(_encoded(rows, ".csv"))
    elif as_json:
        print_json(rows)
    else:
        print_rows(rows, digits=10)


async def _rows_of(ask: "Ask", runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    from tapeline.cli.running import every_row

    return [
        ({"instrument": each["instrument"]} if len(runs) > 1 else {}) | row
        for each in runs
        for row in await every_row(ask, "get_results", {"run": each["id"]})
    ]


def _check_destination(path: Path | None) -> None:
    """Before the work, which may be long."""
    if path and path.suffix.lower() not in (".csv", ".parquet", ".json"):
        raise TapelineError("invalid_request", f"--out {path}: end it in .csv, .parquet or .json.")
    if path and not path.expanduser().parent.is_dir():
        raise TapelineError("invalid_request", f"--out {path}: there is no folder {path.parent}.")


def _encoded(rows: Sequence[Mapping[str, Any]], suffix: str) -> bytes:
    from tapeline.core.table import encode
    from tapeline.operations.tabular import FORMATS

    return encode(rows) if suffix == ".json" else FORMATS[suffix[1:]][1](encode({"data": rows}))


def _write(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    try:
        path.expanduser().write_bytes(_encoded(rows, path.suffix.lower()))
    except OSError as error:
        raise TapelineError("invalid_request", f"{path}: {error.strerror}.") from None
    print(f"Wrote {len(rows):,} rows to {path}.", file=sys.stderr)


def _script_argument(text: str) -> dict[str, Any]:
    from tapeline.cli.project import read_text, script_file
    from tapeline.research.library import Ref

    with suppress(OSError):  # A script's text can be too long for a file's name.
        if path := script_file(text):
            return {"source": read_text(path)}
    if re.fullmatch(r"[^()<>=\n]+\.(tl|py|txt)", text):
        raise TapelineError("not_found", f"There is no file {text}.")
    return {"script": text} if Ref.match(text) else {"source": text}


def _pairs(given: Sequence[str] | None, flag: str) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in given or ()]
    for name, equals, _ in pairs:
        if not equals:
            raise TapelineError("invalid_request", f"{flag} takes name=value, not {quoted(name)}.")
    return [(name.strip(), text.strip()) for name, _, text in pairs]


def _value(text: str) -> Any:
    """A number or a flag where it reads as one; otherwise the text."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _values(text: str) -> list[Any]:
    from decimal import Decimal

    if not (match := _RANGE.fullmatch(text)):
        return [_value(each.strip()) for each in text.split(",") if each.strip()]
    first, last, step = (Decimal(each or 1) for each in match.groups())
    if step <= 0 or not 0 <= (last - first) / step < _LONGEST_RANGE:
        message = f"--sweep {quoted(text)}: write first..last:step, rising, in fewer steps."
        raise TapelineError("invalid_request", message)
    return [_value(f"{first + n * step:f}") for n in range(int((last - first) / step) + 1)]
