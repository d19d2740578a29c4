"""Results on a terminal."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def print_csv(result: Any) -> None:
    from tapeline.core.table import encode
    from tapeline.operations.tabular import to_csv

    sys.stdout.flush()
    sys.stdout.buffer.write(to_csv(encode(result)))


def print_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        # As Text, so that brackets in a user's name are not read as markup.
        table.add_row(*(Text(_cell(row.get(name))) for name in columns))
    console = Console()
    # A pipe has no width to fit, and a folded id could not be searched for.
    (console if console.is_terminal else Console(width=10_000)).print(table)


def print_list(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        print_table(rows, columns)


def progress_bars() -> "Progress":
    """On standard error, if that is a terminal. They go when the work is done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console, label = Console(stderr=True), TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _cell(value: Any) -> str:
    text = " ".join(map(str, value)) if isinstance(value, list) else "" if value is None else value
    return printable(str(text))


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(char if char.isprintable() else " " for char in text)
