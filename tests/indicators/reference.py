"""Reads the files of independent indicator values."""

import csv
import gzip
import html
import re
from datetime import datetime
from decimal import Decimal
from functools import cache

import numpy as np

from tapeline.core.calendar import SessionCalendar
from tapeline.core.times import DAY_MS, HOUR_MS, to_ms
from tests.indicators.harness import bars_of
from tests.support.shared import shared_file

_NUMBER = re.compile(r"-?\d*\.?\d+(e-?\d+)?|-?\d+\.", re.IGNORECASE)


def numbers(cells):
    return np.array([float(cell) if _NUMBER.fullmatch(cell.strip()) else np.nan for cell in cells])


def last_digit(cells):
    """The unit of the finest digit that is printed."""
    digits = [Decimal(f"{x:.15g}").as_tuple().exponent for x in numbers(cells) if np.isfinite(x)]
    return 10.0 ** min(0, *digits)


class Sheet:
    def __init__(self, name):
        path = shared_file(f"reference/{name}")
        with (gzip.open if name.endswith(".gz") else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            header, *rows = filter(None, csv.reader(file))
        self.cells = {
            html.unescape(title): [row[at] if at < len(row) else "" for row in rows]
            for at, title in enumerate(header)
        }

    def __getitem__(self, column):
        return numbers(self.cells[column])

    def instants(self, column):
        cells = self.cells[column]
        if cells[0].isdigit():
            return np.array(cells, np.int64) * 1000
        return np.array([to_ms(datetime.fromisoformat(cell)) for cell in cells])

    @property
    def bars(self):
        names = ("open", "high", "low", "close", "volume")
        columns = {title.lower(): self[title] for title in self.cells if title.lower() in names}
        stamp = next((title for title in ("time", "date") if title in self.cells), None)
        is_iso = stamp and self.cells[stamp][0][:4].isdigit()
        return bars_of(self.instants(stamp) if is_iso else None, **columns)


sheet = cache(Sheet)


def forex_calendar(open_hour):
    """Days that begin at 17:00 in New York, which is this hour in UTC."""
    days = np.arange(19_000, 21_000) * DAY_MS
    opens = days - (24 - open_hour) * HOUR_MS
    return SessionCalendar("forex", "UTC", days, opens, opens + DAY_MS)


def assert_reproduces(got, cells, *, first_row=0, slack=1.0):
    """Each printed value, to its last digit, or to 1e-9 of the column's size if it has all."""
    cells = cells[first_row:]
    got, printed = got[first_row:], numbers(cells)
    known = ~np.isnan(printed)
    assert known.any()
    tolerance = max(slack * 0.5001 * last_digit(cells), 1e-9 * np.abs(printed[known]).mean())
    np.testing.assert_allclose(got[known], printed[known], rtol=0, atol=tolerance)
