"""Runs on a terminal: one in full, or several side by side."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tapeline.cli.output import print_table, printable
from tapeline.core.caveats import caveats

Run = Mapping[str, Any]
_STUDY_COLUMNS = ("horizon", "group", "n", "mean_pct", "median_pct", "hit_rate_pct")
_COMPARED = ("difference_pct", "interval_pct", "significant")
_TERMS = ("capital", "size", "fee_bps", "slippage_bps")
_NOT_FIGURES = ("fingerprint", "ruined")


def print_runs(runs: Sequence[Run]) -> None:
    if done := [run for run in runs if run["status"] == "succeeded"]:
        _print_side_by_side(done)
    for run in done:
        for title, rows in _tables(run["summary"]):
            print("\n" + printable(title + (f", {_name(run)}" if len(done) > 1 else "")))
            print_rows(rows)
    notes = dict.fromkeys(note for run in runs for note in _notes(run, len(runs) > 1))
    sys.stdout.flush()
    print("\n".join(map(printable, ["", *notes] if done else notes)), file=sys.stderr)


def print_rows(rows: Sequence[Mapping[str, Any]], digits: int = 6) -> None:
    cells = [{name: _shown(value, digits) for name, value in row.items()} for row in rows]
    print_table(cells, list(dict.fromkeys(name for row in rows for name in row)))


def _print_side_by_side(runs: Sequence[Run]) -> None:
    columns = {_name(run): dict(_figures(run)) for run in runs}
    names = dict.fromkeys(name for figures in columns.values() for name in figures)
    print_rows(
        [{"": name} | {key: each.get(name) for key, each in columns.items()} for name in names]
    )


def _figures(run: Run) -> Iterator[tuple[str, Any]]:
    summary = run["summary"]
    yield from (("run", run["id"]), ("timeframe", run["timeframe"]), *summary["window"].items())
    for name, value in summary.items():
        if not isinstance(value, dict | list) and name not in _NOT_FIGURES:
            yield name, "-" if value is None else value
    assumed = summary.get("assumptions", {})
    yield from ((name, assumed[name]) for name in _TERMS if name in assumed)
    for part in ("buy_and_hold", "by_event"):
        yield from ((f"{part}.{name}", value) for name, value in summary.get(part, {}).items())


def _tables(summary: Run) -> Iterator[tuple[str, Sequence[Mapping[str, Any]]]]:
    if outputs := summary.get("outputs"):
        yield "Outputs", [{"name": name} | figures for name, figures in outputs.items()]
    if "horizons" in summary:
        baseline = [row | {"group": "every bar"} for row in summary["baseline"]]
        rows = [*summary["horizons"], *summary.get("groups", ()), *baseline]
        rows.sort(key=lambda row: row["horizon"])
        columns = (*_STUDY_COLUMNS, *_COMPARED)
        yield "What followed", [{name: row.get(name) for name in columns} for row in rows]
    titles = {
        "measures": "Measures",
        "by_instrument": "Instruments",
        "latest_events": "Latest events",
    }
    yield from ((title, summary[key]) for key, title in titles.items() if summary.get(key))
    if sweep := summary.get("sweep"):
        yield f"Best of {sweep['settings_tried']:,} settings", sweep["top"]
        if forward := sweep["walk_forward"]:
            yield "Walk-forward", [*forward["folds"], {"from": "all"} | forward["out_of_sample"]]


def _notes(run: Run, is_one_of_many: bool) -> Iterator[str]:
    about = f"{_name(run)}: " if is_one_of_many else ""
    if failure := run.get("failure"):
        ended = "was cancelled" if run["status"] == "cancelled" else "failed"
        yield f"{about}The run {ended}. {failure['message']}"
    elif run["status"] != "succeeded":
        yield f"{about}It is {run['status']}. Follow it: tapeline runs get {run['id']} --wait"
    else:
        summary = run["summary"]
        for name, value in summary.get("assumptions", {}).items():
            if name not in _TERMS:
                yield f"Assumes {name}: {_shown(value)}"
        if "sweep" in summary:
            yield about + summary["sweep"]["verdict"]
        yield from (f"Warning: {about}{each}" for each in summary["warnings"])
        yield from (f"The data is {word}." for word in caveats(summary["provenance"]))


def _name(run: Run) -> str:
    return str(run.get("instrument") or f"{len(run['instruments'])} instruments")


def _shown(value: Any, digits: int = 6) -> Any:
    if isinstance(value, dict):
        return " ".join(f"{name}={_shown(each, digits)}" for name, each in value.items())
    if isinstance(value, list):
        return f"[{', '.join(str(_shown(each, digits)) for each in value)}]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 10 ** (digits - 2) else f"{value:.{digits}g}"
    return value
