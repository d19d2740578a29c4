"""A page of a run's rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from tapeline.core.series import Series
from tapeline.core.table import Later, Rows, Table
from tapeline.research.runs.records import Run
from tapeline.research.runs.rows import event_rows, table_columns

TableName = Literal["trades", "equity", "grid", "events", "path", "outputs"]
_CAVEATS = ("simulated", "stale", "estimated")


def table_page(run: Run, name: str, rows: Series, limit: int, cursor: int) -> dict[str, Any]:
    said = {"run": run.id} | caveats(run.summary["provenance"])
    if name == "equity" and run.layout.get("equity_is_thinned"):
        said["thinned"] = "A long curve keeps the highest and lowest point of each short stretch."
    return said | page(name, rows, run.layout, run.layout["instruments"], limit, cursor)


def caveats(provenance: Mapping[str, Any]) -> dict[str, Any]:
    return {name: True for name in _CAVEATS if provenance.get(name)}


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

    def cursor_after(shown: int) -> str | None:
        return cursor_at(cursor + shown) if cursor + shown < len(rows) else None

    def resume(shown: int) -> dict[str, Any]:
        return {"cursor": cursor_after(shown)}

    part = rows.take(slice(cursor, cursor + limit))
    if name == "events":
        written = Rows(event_rows(part, layout, instruments), resume)
    else:
        written = Table(table_columns(name, part, layout, instruments), resume)
    next_cursor = Later(lambda: cursor_after(written.shown))
    return {"total": len(rows), name: written, "next_cursor": next_cursor}
