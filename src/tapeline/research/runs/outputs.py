"""Runs of indicators and definitions: the values and the events themselves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tapeline.core.errors import TapelineError
from tapeline.core.series import Floats, Series
from tapeline.core.table import rounded
from tapeline.core.times import DAY_MS, iso
from tapeline.language import Script
from tapeline.language.script import Event
from tapeline.research.loader import Loaded
from tapeline.research.runs.data import RunData
from tapeline.research.runs.request import MOST_EVENTS
from tapeline.research.runs.rows import EVENT, MARKET, PAYLOAD, PLOT, event_rows, in_time_order
from tapeline.research.runs.work import Progress, Result, tidy

_LATEST_SHOWN = 5
_MOST_VALUES = 20_000_000


def indicator_result(script: Script, data: RunData, progress: Progress) -> Result:
    if (most := _MOST_VALUES // len(script.plots)) < data.bar_count:
        raise TapelineError(
            "too_large",
            f"A run keeps {_MOST_VALUES:,} plotted values. With {len(script.plots)} plots, "
            f"{most:,} bars would fit.",
            limit=most,
        )
    parts = []
    for number, loaded in enumerate(data.markets):
        progress.reach("computing", number / len(data.markets))
        values = loaded.values(plot.values for plot in script.plots.values())
        columns = {PLOT + name: each for name, each in zip(script.plots, values, strict=True)}
        bars = loaded.shown
        parts.append(
            Series(bars.time, bars.available, {MARKET: np.full(len(bars), float(number))} | columns)
        )
    figures = [{name: _figures(part[PLOT + name]) for name in script.plots} for part in parts]
    summary: dict[str, Any] = {"outputs": figures[0]}
    if len(parts) > 1:
        named = zip(data.instruments, figures, strict=True)
        summary = {"by_instrument": [{"instrument": i.id, "outputs": f} for i, f in named]}
    unknown = [name for name in script.plots if not any(each[name]["count"] for each in figures)]
    warnings = [f"{name} has no value on any bar of this window." for name in unknown]
    return Result(summary, {"outputs": in_time_order(parts)}, warnings=warnings)


def definition_result(
    script: Script, data: RunData, most_events: int, progress: Progress
) -> Result:
    parts = []
    for number, loaded in enumerate(data.markets):
        progress.reach("computing", number / len(data.markets))
        parts.append(events_of(script.events, loaded, number))
    events, layout = in_time_order(parts), event_layout(script.events)
    check_event_count(events, most_events)
    ids = [each.id for each in data.instruments]
    latest = event_rows(events.last(_LATEST_SHOWN), layout, ids)
    days = max(int(m.shown.available[-1] - m.shown.time[0]) for m in data.markets) / DAY_MS
    summary = event_counts(events, layout, days)
    summary["latest_events"] = latest
    if len(ids) > 1:
        summary["by_instrument"] = [
            {"instrument": name, "events_total": len(part)}
            for name, part in zip(ids, parts, strict=True)
        ]
    silent = [name for name, count in summary["by_event"].items() if not count]
    warnings = [f"The event {name} never happened in this window." for name in silent]
    return Result(summary, {"events": events}, layout, warnings)


def events_of(events: Mapping[str, Event], loaded: Loaded, market: int = 0) -> Series:
    """A row for each event, oldest first. Call it off the event loop."""
    bars, parts = loaded.shown, []
    for number, event in enumerate(events.values()):
        fires, *payload = loaded.values([event.fires, *event.payload.values()])
        rows = np.flatnonzero(fires == 1)
        columns = {
            MARKET: np.full(len(rows), float(market)),
            EVENT: np.full(len(rows), float(number)),
        }
        columns |= {
            PAYLOAD + key: each[rows] for key, each in zip(event.payload, payload, strict=True)
        }
        parts.append(Series(bars.time[rows], bars.available[rows], columns))
    return in_time_order(parts)


def event_layout(events: Mapping[str, Event]) -> dict[str, Any]:
    """For each event, in order: its name, and whether each value of its payload is a condition."""
    return {
        "events": [
            [name, {key: node.kind == "condition" for key, node in event.payload.items()}]
            for name, event in events.items()
        ]
    }


def event_counts(events: Series, layout: Mapping[str, Any], days: float) -> dict[str, Any]:
    names: Sequence[str] = [name for name, _ in layout["events"]]
    counts = np.bincount(events[EVENT].astype(np.intp), minlength=len(names)).tolist()
    return {
        "events_total": len(events),
        "by_event": dict(zip(names, counts, strict=True)),
        "events_per_day": tidy(len(events) / days, 4) if days else None,
    }


def check_event_count(events: Series, most: int) -> None:
    if len(events) > most:
        raise TapelineError(
            "too_large" if most == MOST_EVENTS else "plan_limit",
            f"This window holds {len(events):,} events, and a run may have {most:,}. What fits: "
            f'window {{"from": "{iso(events.time[-most - 1] + 1)}"}}, or a stricter condition.',
            limit=most,
        )


def _figures(values: Floats) -> dict[str, Any]:
    known = values[np.isfinite(values)]
    return {
        "last": rounded(values[-1]),
        "min": rounded(known.min()) if len(known) else None,
        "max": rounded(known.max()) if len(known) else None,
        "count": len(known),
    }
