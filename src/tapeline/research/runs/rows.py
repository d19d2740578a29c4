"""A run's tables are stored as numbers. Here they are filtered, and become rows of an answer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.series import Flags, Floats, Series
from tapeline.core.table import Column, rounded_array
from tapeline.core.times import iso
from tapeline.indicators import logic
from tapeline.simulator import REASONS

MARKET, EVENT = "market", "event"
PLOT, PAYLOAD, SETTING = "plot.", "payload.", "setting."
"""Before a name that the script chose, so that it cannot be taken for a column of ours."""
SIDES = ("short", "flat", "long")

COMPARISONS: dict[str, Callable[[Floats, float], Floats]] = {
    "gt": logic.above,
    "gte": logic.at_least,
    "lt": logic.below,
    "lte": logic.at_most,
    "eq": logic.equal,
    "ne": lambda values, value: 1 - logic.equal(values, value),
}


class Test(NamedTuple):
    key: str
    op: str
    value: float | str


def in_time_order(parts: Sequence[Series]) -> Series:
    rows = Series.joined(parts)
    return rows if len(parts) == 1 else rows.take(np.argsort(rows.time, kind="stable"))


def event_rows(
    events: Series, layout: Mapping[str, Any], instruments: Sequence[str]
) -> list[dict[str, Any]]:
    cells = {name: rounded_array(column).tolist() for name, column in events.columns.items()}

    def value(row: int, key: str, is_condition: bool) -> float | bool | None:
        number: float = cells[PAYLOAD + key][row]
        return None if not np.isfinite(number) else number == 1 if is_condition else number

    rows = []
    for row, time_ms in enumerate(events.time.tolist()):
        name, keys = layout["events"][int(cells[EVENT][row])]
        rows.append(
            {
                "event": name,
                "time": iso(time_ms),
                "instrument": instruments[int(cells[MARKET][row])],
                "payload": {key: value(row, key, keys[key]) for key in keys},
            }
        )
    return rows


def table_columns(
    name: str, rows: Series, layout: Mapping[str, Any], instruments: Sequence[str]
) -> dict[str, Column]:
    """Any table but the events."""
    first = {"trades": "entry_time", "path": "horizon", "grid": "rank"}.get(name, "time")
    columns: dict[str, Column] = {first: rows.time}
    for key, values in rows.columns.items():
        if key == MARKET:
            columns["instrument"] = _labels(values, instruments)
        elif key == "side":
            columns[key] = _labels(values + 1, SIDES)
        elif key == "reason":
            columns[key] = _labels(values, REASONS)
        elif key.startswith(SETTING):
            columns[key] = _labels(values, layout["sweep"][key.removeprefix(SETTING)])
        elif key in ("exit_time", "bars", "n", "trade_count"):
            columns[key] = values.astype(np.int64)
        else:
            # A plot keeps its prefix only where its own name would be read as something else.
            own = key.removeprefix(PLOT)
            columns[key if own in ("time", "instrument") else own] = values
    return columns


def matching(
    rows: Series, layout: Mapping[str, Any], event: str | None, tests: Sequence[Test]
) -> Series:
    """Events by their name and payload, or trades by any of their columns."""
    keep: Flags = np.ones(len(rows), np.bool_)
    names = [name for name, _ in layout.get("events", ())]
    if event is not None:
        keep &= rows[EVENT] == position_of(event, names, "event")
    keys = [key for _, payload in layout.get("events", ()) for key in payload]
    keys = list(dict.fromkeys(keys)) if names else [key for key in rows.columns if key != MARKET]
    for key, op, value in tests:
        position_of(key, keys, "where")
        values = rows[PAYLOAD + key if names else key]
        if isinstance(value, str) and not names and key in ("side", "reason"):
            labels: Sequence[str] = SIDES if key == "side" else REASONS
            value = position_of(value, labels, "where") - (key == "side")
        if isinstance(value, str):
            raise TapelineError(
                "invalid_parameter", f"where: {key} is a number, not {quoted(value)}."
            )
        keep &= COMPARISONS[op](values, float(value)) == 1
    return rows if keep.all() else rows.take(keep)


def position_of(name: str, known: Sequence[str], param: str) -> int:
    if name not in known:
        hint = did_you_mean(name, known) or f" There are: {', '.join(known) or 'none'}."
        raise TapelineError(
            "invalid_parameter", f"{param}: No {quoted(name)} here.{hint}", param=param
        )
    return known.index(name)


def _labels(positions: Floats, labels: Sequence[Any]) -> list[Any]:
    return [labels[position] for position in positions.astype(np.intp).tolist()]
