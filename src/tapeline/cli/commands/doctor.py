"""`tapeline doctor`."""

import sys

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, AsJson, Mode
from tapeline.cli.output import print_json, print_table
from tapeline.core.errors import CODES


def register(app: App) -> None:
    app.command(doctor)


def doctor(*only: str, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Ask each source once, and say what works from here. Exits with 5 if one does not.

    Parameters
    ----------
    only
        Words in the name or family of the checks to make, like binance or onchain.
    """
    report = mode.call("check_sources", only=list(only))
    if as_json:
        print_json(report)
    else:
        print_table(report["data"], ("check", "family", "state", "took_ms", "detail"))
        print(f"{report['failed_count']} of {len(report['data'])} checks failed.", file=sys.stderr)
    if report["failed_count"]:
        sys.exit(CODES["service_unavailable"].exit_code)
