"""A run's rows, on the terminal or in a file."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tapeline.cli.options import Mode
from tapeline.cli.output import print_json
from tapeline.cli.run_report import print_rows
from tapeline.cli.running import Ask, every_row, in_one_session
from tapeline.core.errors import TapelineError
from tapeline.core.table import encode
from tapeline.operations.tabular import FORMATS


def deliver(
    mode: Mode, name: str, arguments: Mapping[str, Any], out: Path | None, csv: bool, as_json: bool
) -> None:
    check_destination(out)
    rows = in_one_session(mode.settings(), lambda ask: every_row(ask, name, arguments))
    if out:
        write_rows(rows, out)
    elif csv:
        sys.stdout.buffer.write(_encoded(rows, ".csv"))
    elif as_json:
        print_json(rows)
    else:
        print_rows(rows, digits=10)


async def rows_of(ask: Ask, runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [
        ({"instrument": each["instrument"]} if len(runs) > 1 else {}) | row
        for each in runs
        for row in await every_row(ask, "get_results", {"run": each["id"]})
    ]


def check_destination(path: Path | None) -> None:
    """Before the work, which may be long."""
    if path and path.suffix.lower() not in (".csv", ".parquet", ".json"):
        raise TapelineError("invalid_request", f"--out {path}: end it in .csv, .parquet or .json.")
    if path and not path.expanduser().parent.is_dir():
        raise TapelineError("invalid_request", f"--out {path}: there is no folder {path.parent}.")


def _encoded(rows: Sequence[Mapping[str, Any]], suffix: str) -> bytes:
    return encode(rows) if suffix == ".json" else FORMATS[suffix[1:]][1](encode({"data": rows}))


def write_rows(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    try:
        path.expanduser().write_bytes(_encoded(rows, path.suffix.lower()))
    except OSError as error:
        raise TapelineError("invalid_request", f"{path}: {error.strerror}.") from None
    print(f"Wrote {len(rows):,} rows to {path}.", file=sys.stderr)
