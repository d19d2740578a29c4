"""A page of a run's rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from tapeline.core.caveats import caveats
from tapeline.core.series import Series
from tapeline.core.table import Rows, Table
from tapeline.operations.paging import paged
from tapeline.research.runs.records import Run
from tapeline.research.runs.rows import event_rows, table_columns

TableName = Literal["trades", "equity", "grid", "events", "path", "outputs"]


def table_page(run: Run, name: str, rows: Series, limit: int, cursor: int) -> dict[str, Any]:
    said = {"run": run.id} | caveats(run.summary["provenance"])
    if name == "equity" and run.layout.get("equity_is_thinned"):
        said["thinned"] = "A long curve keeps the highest and lowest point of each short stretch."
    return said | page(name, rows, run.layout, run.layout["instruments"], limit, cursor)


def page(
    name: str,
    rows: Series,
    layout: Mapping[str, Any],
    instruments: Sequence[str],
    limit: int,
    cursor: int,
    cursor_at: Callable[[int], str] = str,
) -> dict[str, Any]:
    """`cursor` is the first row, and `cursor_at` writes a row as the caller will send it back."""
    part = rows.take(slice(cursor, cursor + limit))
    if name == "events":
        written = Rows(event_rows(part, layout, instruments))
    else:
        written = Table(table_columns(name, part, layout, instruments))
    answer = paged(name, written, len(rows) - cursor, lambda shown: cursor_at(cursor + shown))
    return {"total": len(rows)} | answer
