"""Rows in time order, held as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Times = NDArray[np.int64]
Flags = NDArray[np.bool_]

PRICE_COLUMNS = ("open", "high", "low", "close")
"""What a bar may hold beside its prices. A source leaves out those that it does not have."""


@dataclass(slots=True)
class Series:
    """Bars, readings or events, oldest first. NaN is unknown. The arrays are never written to."""

    time: Times
    """A bar's opening. Bars of a day or longer carry midnight UTC of their trading date."""
    available: Times
    """From when each row could be known: a bar's close, a reading's publication. Never falls."""
    columns: Mapping[str, Floats]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, name: str) -> Floats:
        """A column; all unknown if the series lacks it."""
        column = self.columns.get(name)
        return np.full(len(self.time), np.nan) if column is None else column

    @property
    def nbytes(self) -> int:
        return 8 * len(self.time) * (2 + len(self.columns))

    def take(self, rows: slice | Flags | NDArray[np.intp]) -> "Series":
        return Series(
            self.time[rows],
            self.available[rows],
            {name: column[rows] for name, column in self.columns.items()},
        )

    def between(self, start_ms: int, end_ms: int) -> "Series":
        """Rows with `start_ms <= time < end_ms`."""
        return self.take(slice(self.time.searchsorted(start_ms), self.time.searchsorted(end_ms)))

    def known_at(self, as_of_ms: int) -> "Series":
        if not len(self) or self.available[-1] <= as_of_ms:
            return self
        return self.take(slice(self.available.searchsorted(as_of_ms, side="right")))

    def last(self, count: int) -> "Series":
        return self if count >= len(self) else self.take(slice(len(self) - count, None))

    @staticmethod
    def empty() -> "Series":
        return Series(np.empty(0, np.int64), np.empty(0, np.int64), {})

    @staticmethod
    def joined(parts: Sequence["Series"]) -> "Series":
        """Parts that follow each other in time, as one series."""
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else Series.empty()
        names = dict.fromkeys(name for part in parts for name in part.columns)
        return Series(
            np.concatenate([part.time for part in parts]),
            np.concatenate([part.available for part in parts]),
            {name: np.concatenate([part[name] for part in parts]) for name in names},
        )

    def merged(self, newer: "Series") -> "Series":
        """Both series in time order. At a time that both have, only `newer`'s rows are kept."""
        if not len(self) or not len(newer) or self.time[-1] < newer.time[0]:
            return Series.joined([self, newer])
        both = Series.joined([self.take(~np.isin(self.time, newer.time)), newer])
        return both.take(np.argsort(both.time, kind="stable"))
