"""`tapeline import`, and `tapeline files`."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode, Timeframe
from tapeline.cli.output import print_json, print_table, printable
from tapeline.core.errors import TapelineError


def register(app: App) -> None:
    app.command(import_files, name="import")
    group = App("files", "List and remove imported instruments.")
    app.command(group)
    group.command(list_files, name="list")
    group.command(remove)


def import_files(
    files: Annotated[list[str], Parameter(negative="")],
    /,
    *,
    symbol: str,
    tz: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    day_first: Flag = False,
    month_first: Flag = False,
    decimal: Literal["point", "comma"] | None = None,
    columns: str | None = None,
    timeframe: Timeframe = None,
    stamped: Literal["open", "close"] = "open",
    calendar: str | None = None,
    replace: Flag = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Store your own candles as FILE:NAME. Importing again merges.

    Parameters
    ----------
    files
        CSV, Excel, Parquet, Feather or JSON, zipped or not; or folders of them.
    symbol
        The NAME.
    tz
        The zone of times that state none, like America/New_York or UTC+2.
    day_first
        01/02/2024 is the first of February.
    month_first
        01/02/2024 is the second of January.
    decimal
        The decimal mark, where the file does not show it.
    columns
        What each column holds, like time,open,high,low,close,volume. `skip` leaves one out.
    timeframe
        The bars' length, where the file does not show it.
    stamped
        Whether a time is the bar's open or, as in NinjaTrader, its close.
    calendar
        An exchange's trading hours, like XNYS.
    replace
        Drop the stored bars of this timeframe first.
    """
    if day_first and month_first:
        raise TapelineError("invalid_request", "Give --day-first or --month-first, not both.")
    arguments = {
        "symbol": symbol,
        "files": _uploads(files),
        "tz": tz,
        "date_order": "day_first" if day_first else "month_first" if month_first else None,
        "decimal": decimal,
        "columns": columns,
        "timeframe": timeframe,
        "stamped": stamped,
        "calendar": calendar,
        "replace": replace,
    }
    report = mode.call("import_files", **arguments)
    if as_json:
        print_json(report)
    else:
        print("\n".join(map(printable, _told(report))))


def list_files(*, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """List imported instruments."""
    listed = mode.every_row("list_instruments", "instruments", venue="FILE")
    if as_json:
        print_json(listed)
    else:
        rows = [each | each["coverage"] for each in listed]
        print_table(rows, ("symbol", "timeframes", "start", "end"))


def remove(name: str, /, *, mode: Mode = DEFAULT_MODE) -> None:
    """Delete an imported instrument, with its bars of every timeframe."""
    print(f"Removed {mode.call('remove_file', symbol=name)['symbol']}.")


def _uploads(given: Sequence[str]) -> list[Any]:
    from tapeline.operations.arguments import Upload
    from tapeline.operations.catalogue.files import MAX_UPLOAD_BYTES

    try:
        paths = [path for text in given for path in _paths(text)]
        if sum(path.stat().st_size for path in paths) > MAX_UPLOAD_BYTES:
            limit = f"One import takes up to {MAX_UPLOAD_BYTES // 2**20} MB of files."
            raise TapelineError("too_large", f"{limit} Compress them, or import them in parts.")
        return [Upload(path.name, path.read_bytes()) for path in paths]
    except OSError as error:
        raise TapelineError("not_found", f"{error.filename}: {error.strerror}.") from None


def _paths(text: str) -> list[Path]:
    from tapeline.market.importing.options import is_data_file

    path = Path(text).expanduser()
    if path.is_dir():
        return sorted(each for each in path.iterdir() if each.is_file() and is_data_file(each.name))
    # Windows leaves patterns to the program.
    return [path] if path.exists() else sorted(map(Path, glob.glob(text))) or [path]  # noqa: PTH207


def _told(report: Mapping[str, Any]) -> Iterator[str]:
    yield "{symbol}: {bars:,} {timeframe} bars, {first} to {last}".format(**report)
    yield "  {added:,} new, {changed:,} changed; calendar {calendar}".format(**report)
    for file in report["files"][:5]:
        columns = ", ".join(f"{role} = {label}" for role, label in file["columns"].items())
        order = f"; {file['date_order'].replace('_', ' ')}" if "date_order" in file else ""
        yield f"  {file['name']}: {columns}; zone {file['zone']}{order}"
    for file in report["files"]:
        for aside in file["set_aside"]:
            lines = ", ".join(map(str, aside["lines"]))
            yield f"  {file['name']}: {aside['rows']:,} set aside, {aside['why']} (line {lines})"
    if report["repeated_rows"]:
        yield f"  {report['repeated_rows']:,} rows only repeated another"
    for gap in report["gaps"]["longest"][:1]:
        yield f"  {report['gaps']['count']:,} gaps, the longest {gap['after']} to {gap['next']}"
    yield from (f"Warning: {warning}" for warning in report["warnings"])
