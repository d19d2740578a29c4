"""A field's reading as the rows of an answer: which rows, which columns, and their summary."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tapeline.core.series import Floats, Times
from tapeline.core.table import Column, Table, rounded_array
from tapeline.core.times import iso
from tapeline.fields.field import Field, Reading

COMPACT_VOLUME_DIGITS = 5


class FieldTable(Table):
    """One page. It never ends between rows that share a time, since the next is found by time."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        times: Times,
        window: Mapping[str, Any] | None,
        *,
        ascending: bool,
    ) -> None:
        """`times` goes on past the page, by as many rows as were read.

        `window` is the arguments that fix the bounds for the next page; None if there can be none.
        """
        self._times, self._is_paged, self._ascending = times, window is not None, ascending
        super().__init__(columns, None if window is None else lambda n: {**window, **self._rest(n)})
        self.total = self.shown

    @property
    def shown(self) -> int:
        return self._shown

    @shown.setter
    def shown(self, count: int) -> None:
        times = self._times
        if self._is_paged and 0 < count < len(times) and times[count] == times[count - 1]:
            count = int(np.argmax(times == times[count])) or count
        self._shown = count

    def _rest(self, shown: int) -> dict[str, int]:
        last_ms = int(self._times[shown - 1])
        return {"since_ms": last_ms + 1} if self._ascending else {"until_ms": last_ms - 1}

    def covered(self) -> dict[str, Any]:
        count = self.shown
        ends = sorted(self._times[[0, count - 1]].tolist()) if count else None
        said: dict[str, Any] = {
            "points": count,
            "first": ends and iso(ends[0]),
            "last": ends and iso(ends[1]),
            "truncated": count < len(self._times),
        }
        if 0 < count < len(self._times):
            said |= {f"next_{name}": bound for name, bound in self._rest(count).items()}
        return said


class CompactTable(FieldTable):
    """Column names once, then a list of values for each row. Evenly spaced rows omit their time."""

    def to_json(self) -> Any:
        times, columns = self._times[: self.shown], self.columns
        steps = np.diff(times)
        head: dict[str, Any] = {}
        if len(times) > 2 and steps[0] and not steps[0] % 1000 and (steps == steps[0]).all():
            head = {"first_row_time": iso(times[0]), "next_row_s": int(steps[0]) // 1000}
            columns = {name: column for name, column in columns.items() if name != "time"}
        shown = {name: column[: self.shown] for name, column in columns.items()}
        shown |= {name: _fewer_digits(shown[name]) for name in shown if name.endswith("volume")}
        cells = map(_without_zero_fractions, Table(shown).cells().values())
        return head | {"columns": list(columns), "rows": list(zip(*cells, strict=True))}


def _fewer_digits(column: Column) -> Column:
    form = f"%.{COMPACT_VOLUME_DIGITS}g"
    return np.array([float(form % cell) for cell in np.asarray(column).tolist()])


def _without_zero_fractions(cells: Sequence[Any]) -> list[Any]:
    return [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in cells]


def all_columns(reading: Reading) -> dict[str, Column]:
    numbers = reading.series.columns
    if reading.hidden:
        numbers = {name: each for name, each in numbers.items() if name not in reading.hidden}
    return {"time": reading.series.time, **numbers, **reading.other_columns}


def nested(columns: dict[str, Column]) -> dict[str, Column]:
    """Columns named `a.b` and `a.c` become one, `a`, of objects."""
    if not any("." in name for name in columns):
        return columns
    joined: dict[str, Column] = {}
    for name in dict.fromkeys(name.partition(".")[0] for name in columns):
        inner = {n.partition(".")[2]: c for n, c in columns.items() if n.startswith(f"{name}.")}
        joined[name] = Table(nested(inner)).to_json() if inner else columns[name]
    return joined


def written(field: Field, name: str, column: Column) -> Column:
    """Counts are held as floats, so that they can be unknown, and written as whole numbers."""
    is_count = name.endswith(("_count", "_s")) or name in field.integers
    if is_count and isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return [round(cell) if cell - cell == 0 else None for cell in column.tolist()]
    return column


def picked(columns: Mapping[str, Column], names: Sequence[str]) -> dict[str, Column]:
    """`time` and the named columns. `a.b` keeps only `b` of the nested value `a`."""
    paths = [name.split(".") for name in ("time", *names)]
    heads, kept = {path[0] for path in paths}, {}
    for name, column in columns.items():
        if (own := name.split("."))[0] not in heads:
            continue
        inner = [path[len(own) :] for path in paths if path[: len(own)] == own[: len(path)]]
        if inner:
            kept[name] = column if [] in inner else [_within(cell, inner) for cell in column]
    return kept


def _within(value: Any, paths: list[list[str]]) -> Any:
    if isinstance(value, list):
        return [_within(item, paths) for item in value]
    if [] in paths or not isinstance(value, dict):
        return value
    return {
        key: _within(item, inner)
        for key, item in value.items()
        if (inner := [path[1:] for path in paths if path[0] == key])
    }


def summary(field: Field, times: Times, columns: Mapping[str, Floats]) -> dict[str, Any]:
    """Of rows given oldest first. A sum over rows of which some are unknown is unknown."""
    said: dict[str, Any] = {"points": len(times), "first": iso(times[0]), "last": iso(times[-1])}
    if "high" in columns and "low" in columns:
        extremes = np.array([np.fmax.reduce(columns["high"]), np.fmin.reduce(columns["low"])])
        said["high_max"], said["low_min"] = rounded_array(extremes).tolist()
        columns = {n: each for n, each in columns.items() if n not in ("open", "high", "low")}
    for name, column in columns.items():
        known, at, total = column, times, column.sum()
        if not np.isfinite(total):
            known, at = column[np.isfinite(column)], times[np.isfinite(column)]
            if not len(known):
                continue
        low, high, oldest, latest = known.argmin(), known.argmax(), known[0], known[-1]
        figures = {"latest": latest, "oldest": oldest, "min": known[low], "max": known[high]}
        figures["mean"] = known.sum() / len(known)
        if name in field.flows:
            figures["sum"] = total
        else:
            figures["change"] = latest - oldest
            figures["change_pct"] = 100 * (latest / oldest - 1) if known[low] > 0 else np.nan
        values = rounded_array(np.array(list(figures.values()))).tolist()
        said[name] = dict(zip(figures, values, strict=True))
        said[name] |= {"min_at": iso(at[low]), "max_at": iso(at[high])}
    return said
