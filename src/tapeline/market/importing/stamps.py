"""Times as files write them: epochs, ISO, dates in any order, and a clock in a second column."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil import parser

from tapeline.core.errors import quoted
from tapeline.core.series import Times
from tapeline.core.times import DAY_MS, EARLIEST_MS, LATEST_MS
from tapeline.market.importing.options import BadFile, DateOrder, parse_offset

CLOCK = re.compile(
    r"(\d\d?)(?:[:.]?(\d\d)(?:[:.]?(\d\d)(?:[.,](\d+))?)?)?\s*(?:([ap])\.?m\.?)?\s*"
    r"(z|utc|gmt|(?:utc|gmt)?\s*[+-]\d\d?(?::?\d\d)?)?",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(r"(\d{1,4})\s?[-/.年]\s?(\d\d?)\s?[-/.月]\s?(\d{1,4})[.日]?")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_STAMP = re.compile(
    rf"'?(?:{_NUMERIC_DATE.pattern}(?:[\sT_,].*)?|(?:19|20)\d\d-\d\d"
    r"|(?:19|20)\d\d[01]\d[0-3]\d(?:[\sT_-][\d:]+Z?)?|\d{9,19}(?:\.\d+)?|\d[.,]\d+e\+?(?:09|1\d)"
    rf"|(?:\w+,? )?(?:\d\d?\w{{0,2}}\W?(?:{_MONTH})\w*|(?:{_MONTH})\w*\W+\d\d?\w{{0,2}})\W*\d\d.*)",
    re.IGNORECASE,
)
_CLOCK_STARTS = re.compile(r"[\sT_,]+(?=\d\d?:\d\d)|(?<=^\d{8})[\sT_-]?(?=\d{4})")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,7})?e\+?\d+", re.IGNORECASE)
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?")
_SERIAL_OF_1970 = 25_569
_UNKNOWN = np.iinfo(np.int64).min
_ORDERS: tuple[DateOrder, DateOrder] = ("day_first", "month_first")


class Stamps(NamedTuple):
    wall: Times
    """What is written, as if it were UTC."""
    offsets: Times | None
    """How far ahead of UTC each is, where the file says so."""
    is_epoch: bool = False
    date_order: DateOrder | None = None
    """Set if it had to be decided."""


def is_stamp(cell: str) -> bool:
    return bool(_STAMP.fullmatch(cell))


def is_serial(cell: str) -> bool:
    """A spreadsheet's count of days, which only a header can tell from a price."""
    return bool(re.fullmatch(r"[1-6]\d{4}([.,]\d+)?", cell))


def is_epoch(cell: str) -> bool:
    return bool(re.fullmatch(r"\d{9,19}(\.\d+)?", cell)) and not _COMPACT.fullmatch(cell)


def read_stamps(
    name: str, times: pd.Series, clocks: pd.Series | None, told: DateOrder | None
) -> Stamps:
    first = str(times.iloc[0]).strip()
    if times.dtype == object and (rounded := times.iloc[:100].str.fullmatch(_ROUNDED)).any():
        line = int(rounded.idxmax())
        cause = f"A spreadsheet has rounded the time to {times[line]}. Use the original file."
        raise BadFile(name, cause, line)
    if times.dtype != object or is_epoch(first):
        stamps = _epochs(pd.to_numeric(times, errors="coerce").to_numpy(float))
    elif is_serial(first) and clocks is None:
        days = pd.to_numeric(times.str.replace(",", "."), errors="coerce").to_numpy(float)
        seconds = np.rint((days - _SERIAL_OF_1970) * 86_400)
        stamps = Stamps(_epochs(seconds).wall, None)
    else:
        stamps = (clocks is None and _iso(times, first)) or _written(name, times, clocks, told)
    if (wrong := (stamps.wall < EARLIEST_MS) | (stamps.wall > LATEST_MS)).any():
        row = int(wrong.argmax())
        cells = [column.iloc[row] for column in (times, clocks) if column is not None]
        cause = f"{quoted(' '.join(map(str, cells)))} is not a time between 1900 and 2100."
        raise BadFile(name, cause, int(times.index[row]))
    return stamps


def _epochs(values: np.ndarray) -> Stamps:
    """Seconds, milliseconds, microseconds or nanoseconds, each told by its size."""
    per_ms = np.array([1e-3, 1, 1e3, 1e6])[np.searchsorted([5e9, 5e12, 5e15], np.abs(values))]
    ms = np.nan_to_num(np.rint(values / per_ms), nan=2 * LATEST_MS).clip(-(2**62), 2**62)
    return Stamps(ms.astype(np.int64), np.zeros(len(ms), np.int64), is_epoch=True)


def _iso(times: pd.Series, first: str) -> Stamps | None:
    """pandas reads ISO 8601 with one offset throughout many times faster than `_written`."""
    if not re.match(r"\d{4}-\d\d", first):
        return None
    try:
        parsed = pd.to_datetime(times, format="ISO8601").dt
    except ValueError:
        return None
    wall = parsed.tz_localize(None).to_numpy("M8[ms]").astype(np.int64)
    if parsed.tz is None:
        return Stamps(wall, None)
    return Stamps(wall, np.full(len(wall), _ms(parsed.tz.utcoffset(None))))


def _written(
    name: str, times: pd.Series, clocks: pd.Series | None, told: DateOrder | None
) -> Stamps:
    if clocks is None:
        halves = [[*_CLOCK_STARTS.split(cell.strip()[:80], 1), "00:00"] for cell in times]
        dates, clocks = (pd.Series([h[at] for h in halves], dtype=object) for at in (0, 1))
    else:
        dates = times
        # A clock that was a number has lost its zeros: 93000 is 09:30:00.
        if clocks.str.isdigit().all():
            clocks = clocks.str.zfill(6 if clocks.str.len().max() > 4 else 4)
    in_day, offsets = _each(clocks.fillna(""), _clock).T
    is_stated = offsets != _UNKNOWN
    if is_stated.any() and not (is_stated | (in_day == _UNKNOWN)).all():
        line = int(times.index[is_stated.argmin()])
        raise BadFile(name, "This time has no zone, while others have one.", line)
    readings = {}
    for order in [told] if told else _ORDERS:
        days = _each(dates, lambda cell, order=order: _day(cell, order))  # type: ignore[misc]
        readings[order] = np.where(
            (days == _UNKNOWN) | (in_day == _UNKNOWN), _UNKNOWN, days + in_day
        )
    wall, decided = next(iter(readings.values())), None
    if not told and (readings["day_first"] != readings["month_first"]).any():
        decided = _date_order(name, times, readings)
        wall = readings[decided]
    return Stamps(wall, offsets if is_stated.any() else None, date_order=decided)


def _each(cells: pd.Series, read: Callable[[str], object]) -> Times:
    """A file has few distinct dates and clocks, so each is read once."""
    codes, distinct = cells.factorize()
    values: Times = np.array([read(cell.strip(" '\xa0")[:80]) for cell in distinct], np.int64)[
        codes
    ]
    return values


def _clock(cell: str) -> tuple[int, int]:
    """Milliseconds into the day, and the offset from UTC."""
    match = CLOCK.fullmatch(cell)
    if not match:
        return _UNKNOWN, _UNKNOWN
    hour, minute, second = (int(part or 0) for part in match.group(1, 2, 3))
    if hour > (12 if match[5] else 24) or max(minute, second) > 59:
        return _UNKNOWN, _UNKNOWN
    if match[5]:
        hour = hour % 12 + 12 * (match[5].lower() == "p")
    in_day = timedelta(hours=hour, minutes=minute, seconds=float(f"{second}.{match[4] or 0}"))
    return _ms(in_day), _ms(parse_offset(match[6]) or timedelta()) if match[6] else _UNKNOWN


def _day(cell: str, order: DateOrder) -> int:
    try:
        if match := _NUMERIC_DATE.fullmatch(cell):
            first, second, last = map(int, match.groups())
            if len(match[1]) == 4:
                day = date(first, second, last)
            else:
                year = last if len(match[3]) == 4 else last + (1900 if last >= 70 else 2000)
                day = date(year, *((second, first) if order == "day_first" else (first, second)))
        elif is_stamp(cell) and not is_epoch(cell):
            day = parser.parse(cell, default=pd.Timestamp(1, 1, 1).to_pydatetime()).date()
        else:
            return _UNKNOWN
    except (ValueError, OverflowError):
        return _UNKNOWN
    return _ms(day - date(1970, 1, 1))


def _date_order(name: str, times: pd.Series, readings: dict[DateOrder, Times]) -> DateOrder:
    """The reading with no impossible date; else the one that is in order; else the unbroken one."""
    one, other = sorted(readings, key=lambda order: int((readings[order] == _UNKNOWN).sum()))
    if (readings[other] == _UNKNOWN).any():
        return one
    steps = {order: np.diff(wall) for order, wall in readings.items()}
    in_order = [order for order, step in steps.items() if (step >= 0).all() or (step <= 0).all()]
    if len(in_order) == 1:
        return in_order[0]
    narrow, wide = sorted(readings, key=lambda order: int(np.ptp(readings[order])))
    # The first twelve days of a month read just as well as the first days of twelve months.
    could_be_monthly = np.isin(np.abs(steps[wide]) // DAY_MS, (28, 29, 30, 31)).all()
    if 5 * np.ptp(readings[narrow]) < np.ptp(readings[wide]) and not could_be_monthly:
        return narrow
    row = int((readings[one] != readings[other]).argmax())
    raise BadFile(
        name,
        f"{quoted(times.iloc[row])} could have the day or the month first, and nothing in the "
        "file decides it. Say which: --day-first or --month-first, or `date_order` over REST.",
        int(times.index[row]),
    )


def _ms(span: timedelta) -> int:
    return span // timedelta(milliseconds=1)
