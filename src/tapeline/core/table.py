"""Rows in an answer: held as columns until written, and cut on whole rows if too long."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Floats
from tapeline.core.times import iso

SIGNIFICANT_DIGITS = 12
Column = NDArray[Any] | Sequence[Any]
Resume = Callable[[int], Mapping[str, Any]]
"""Given how many rows were shown, the arguments that fetch the rest."""

_POWERS_OF_TEN = 10.0 ** np.arange(23)  # the ones that a float holds exactly
_DECADES = 10.0 ** np.arange(SIGNIFICANT_DIGITS - 22, SIGNIFICANT_DIGITS)
_SCALES = _POWERS_OF_TEN[::-1].copy()


def rounded(value: float | None) -> float | None:
    """One number as an answer shows it."""
    if value is None or not math.isfinite(value):
        return None
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")


def rounded_array(values: Floats) -> Floats:
    """Twelve significant digits, but every whole unit, and no more than 22 decimals."""
    scale = _SCALES[_DECADES.searchsorted(np.abs(values), side="right")]
    result: Floats = np.rint(values * scale) / scale
    return result


class Rows:
    """A list whose end may be cut off to fit an answer."""

    def __init__(self, items: Sequence[Any], resume: Resume | None = None) -> None:
        self._items = items
        self.total = self.shown = len(items)
        self.resume = resume

    def to_json(self) -> Any:
        return self._items[: self.shown]

    def summary(self) -> dict[str, Any]:
        """What stays true of all the rows when some are cut."""
        return {}


class Table(Rows):
    """Rows given as columns, in the order of the answer.

    Float arrays are rounded, and NaN is null. Integer arrays named `time`, `*_time` or `*_at`
    are instants. Any other column is written as it is.
    """

    def __init__(self, columns: Mapping[str, Column], resume: Resume | None = None) -> None:
        self.columns = columns
        self.total = self.shown = len(next(iter(columns.values()), ()))
        self.resume = resume

    def to_json(self) -> Any:
        cells = self.cells()
        return list(map(_row_type(tuple(cells)), *cells.values())) if cells else []

    def cells(self) -> dict[str, Any]:
        """The part of each column that is shown, as the values that are written."""
        count, columns = self.shown, self.columns.items()
        shown: dict[str, Any] = {name: column[:count] for name, column in columns}
        floats = {}
        for name, column in shown.items():
            if not isinstance(column, np.ndarray):
                continue
            if column.dtype.kind == "f":
                floats[name] = column
            elif _is_instant(name, column):
                shown[name] = list(map(iso, column.tolist()))
            else:
                shown[name] = column.tolist()
        rows = rounded_array(np.array(list(floats.values()))).tolist() if floats else ()
        shown.update(zip(floats, rows, strict=True))
        return shown

    def summary(self) -> dict[str, Any]:
        return {
            name: {
                "min": rounded(known.min()),
                "max": rounded(known.max()),
                "mean": rounded(known.mean()),
            }
            for name, column in _float_columns(self.columns).items()
            if len(known := column[np.isfinite(column)])
        }


class Later:
    """A value worked out as the answer is written, because it depends on where rows were cut."""

    def __init__(self, to_json: Callable[[], Any]) -> None:
        self.to_json = to_json


def encode(value: Any) -> bytes:
    """Compact, strict JSON."""
    return _ENCODER.encode(value)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value.to_json()


_ENCODER = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")


def _float_columns(columns: Mapping[str, Column]) -> dict[str, Floats]:
    return {
        name: column
        for name, column in columns.items()
        if isinstance(column, np.ndarray) and column.dtype.kind == "f"
    }


def _is_instant(name: str, column: NDArray[Any]) -> bool:
    return column.dtype.kind == "i" and (name == "time" or name.endswith(("_time", "_at")))


@lru_cache(maxsize=512)
def _row_type(names: tuple[str, ...]) -> Callable[..., Any]:
    if any(re.search(r'["\\\x00-\x1f]', name) for name in names):  # A Struct cannot escape these.
        return lambda *cells: dict(zip(names, cells, strict=True))
    fields = {f"c{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct("Row", fields, rename=fields, gc=False)
