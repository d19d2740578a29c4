"""A page of a list, with a `next_cursor` that holds even if the page is cut to fit."""

from collections.abc import Callable, Sequence
from typing import Any

from tapeline.core.table import Later, Rows


def paged(key: str, rows: Rows, total: int, cursor_at: Callable[[int], object]) -> dict[str, Any]:
    """`total` counts from the page's first row. `cursor_at(n)` continues after n of its rows."""

    def cursor_after(shown: int) -> str | None:
        return str(cursor_at(shown)) if shown < total else None

    rows.resume = lambda shown: {"cursor": cursor_after(shown)}
    return {key: rows, "next_cursor": Later(lambda: cursor_after(rows.shown))}


def numbered(rows: Sequence[Any], numbers: Sequence[int], total: int) -> dict[str, Any]:
    """Newest first. The list grows at its head, so a cursor is the last number shown."""
    return paged("data", Rows(rows), total, lambda n: numbers[n - 1] if n else numbers[0] + 1)
