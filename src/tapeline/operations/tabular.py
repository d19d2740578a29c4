"""The rows of any JSON answer, as CSV or Parquet."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import msgspec

from tapeline.core.caveats import CAVEATS
from tapeline.core.errors import TapelineError

_NOT_DATA = {"provenance", "ranges", "scopes", "errors", "warnings", "assumptions"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(body: bytes) -> bytes:
    columns = _columns(body)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    safe = (map(_inert, cells) if str in _kinds(cells) else cells for cells in columns.values())
    writer.writerows(zip(*safe, strict=True))
    return text.getvalue().encode()


def to_parquet(body: bytes) -> bytes:
    from arro3.core import Array, DataType, Table
    from arro3.io import write_parquet

    def typed(name: str, values: list[Any]) -> Array:
        kinds = _kinds(values)
        if kinds <= {int, float}:
            return Array(values, DataType.int64() if kinds == {int} else DataType.float64())
        if kinds == {bool}:
            return Array(values, DataType.bool())
        text = Array([None if value is None else str(value) for value in values], DataType.string())
        return text.cast(DataType.timestamp("ms", tz="+00:00")) if name == "time" else text

    file = io.BytesIO()
    table = Table.from_pydict({name: typed(name, each) for name, each in _columns(body).items()})
    write_parquet(table, file, compression="zstd(3)")
    return file.getvalue()


FORMATS: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "csv": ("text/csv; charset=utf-8", to_csv),
    "parquet": ("application/vnd.apache.parquet", to_parquet),
}


def _columns(body: bytes) -> dict[str, list[Any]]:
    """Several lists become one, with a `series` column that tells them apart."""
    answer = msgspec.json.decode(body)
    lists = dict(_row_lists(answer, ""))
    if not lists:
        raise TapelineError("invalid_request", "This answer has no rows. Ask for it as JSON.")
    lists = {path: rows for path, rows in lists.items() if rows}
    rows = list(chain.from_iterable(lists.values()))
    paths = [path for path, each in lists.items() for _ in each]
    columns = ({"series": paths} if len(lists) > 1 else {}) | dict(_flat_columns(rows, ""))
    # A file has no provenance, so what must never go unsaid becomes a column.
    caveats = [name for name in CAVEATS if b'"%b":true' % name.encode() in body]
    return (columns or {"time": []}) | dict.fromkeys(caveats, [True] * len(rows))


def _row_lists(value: Any, path: str) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):
        yield path.removeprefix(".data").lstrip("."), value
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _NOT_DATA:
                yield from _row_lists(item, f"{path}.{key}")


def _flat_columns(rows: list[dict[str, Any]], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """An object becomes a column for each of its keys, and a list becomes its JSON."""
    for name in dict.fromkeys(chain.from_iterable(rows)):
        cells = [row.get(name) for row in rows]
        kinds = _kinds(cells)
        if list in kinds:
            cells = [msgspec.json.encode(c).decode() if type(c) is list else c for c in cells]
        if kinds != {dict}:
            yield prefix + name, [None if type(c) is dict else c for c in cells]
        if dict in kinds:
            inner = [cell if type(cell) is dict else {} for cell in cells]
            yield from _flat_columns(inner, f"{prefix}{name}.")


def _kinds(cells: list[Any]) -> set[type]:
    return set(map(type, cells)) - {type(None)}


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula stays text."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
