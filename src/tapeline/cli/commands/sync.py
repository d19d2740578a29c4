"""`tapeline sync`."""

import sys
from typing import Any

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, AsJson, FromOrLast, Mode, Timeframe, To
from tapeline.cli.output import print_json, print_table, progress_bars


def register(app: App) -> None:
    app.command(sync)


def sync(
    symbol: str,
    /,
    *more: str,
    timeframe: Timeframe = "1h",
    since: FromOrLast = "1y",
    until: To = None,
    data: str | None = None,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Store history ahead of need. What is already stored is not fetched again.

    Parameters
    ----------
    since
        A date, or a span back from now like 90d.
    data
        Some of bars,funding,open_interest. All of them unless told otherwise.
    """
    held: dict[tuple[str, str], dict[str, Any]] = {}
    with progress_bars() as progress:
        for each in (symbol, *more):
            bar = progress.add_task(each, total=None)
            window = {"timeframe": timeframe, "since": since, "until": until}
            arguments = {"symbol": each, "data": data} | window
            while arguments:
                answer = mode.call("sync_history", **arguments)
                progress.update(bar, total=answer["steps"], advance=1)
                if step := answer["step"]:
                    so_far = held.setdefault((step["market"], step["data"]), step | {"rows": 0})
                    so_far |= {"from": step["from"], "rows": so_far["rows"] + step["rows"]}
                arguments = answer["next"]
            for name, why in answer["skipped"].items():
                print(f"No {name}: {why}", file=sys.stderr)
    if as_json:
        print_json({"data": list(held.values())})
    else:
        print_table(list(held.values()), ("market", "data", "from", "to", "rows"))
