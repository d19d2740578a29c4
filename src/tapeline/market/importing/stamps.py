"""Times as files write them: epochs, ISO, dates in any order, and a clock in a second column."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dateutil import parser
from numpy.typing import NDArray

from tapeline.core.errors import quoted
from tapeline.core.series import Floats, Times
from tapeline.core.times import DAY_MS, EARLIEST_MS, LATEST_MS
from tapeline.market.importing.options import BadFile, DateOrder, parse_offset

Cells = NDArray[Any]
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
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,7})?e\+?\d+", re.IGNORECASE)
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?")
_SERIAL_OF_1970 = 25_569
_NO_DATE = datetime(1, 1, 1, tzinfo=UTC)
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
    name: str, lines: Times, times: Cells, clocks: Cells | None, told: DateOrder | None
) -> Stamps:
    """The cells are numbers or bytes of one width: an object for each would be the most work."""
    first = text_of(times[0])
    if times.dtype == float:
        stamps = _epochs(times)
    elif _ROUNDED.fullmatch(first):
        cause = f"A spreadsheet has rounded the time to {first}. Use the original file."
        raise BadFile(name, cause, int(lines[0]))
    elif is_epoch(first):
        stamps = _epochs(_as_numbers(times))
    elif is_serial(first) and clocks is None:
        seconds = np.rint((_as_numbers(times) - _SERIAL_OF_1970) * 86_400)
        stamps = Stamps(_epochs(seconds).wall, None)
    else:
        stamps = _written(name, lines, times, clocks, told)
    if (wrong := (stamps.wall < EARLIEST_MS) | (stamps.wall > LATEST_MS)).any():
        row = int(wrong.argmax())
        cell = " ".join(text_of(column[row]) for column in (times, clocks) if column is not None)
        raise BadFile(name, f"{quoted(cell)} is not a time from 1900 to 2100.", int(lines[row]))
    return stamps


def text_of(cell: object) -> str:
    return (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip(
        " ',\xa0"
    )


def _as_numbers(cells: Cells) -> Floats:
    numbers = (text_of(cell).replace(",", ".") for cell in cells.tolist())
    return np.array([float(n) if re.fullmatch(r"\d+\.?\d*", n) else np.inf for n in numbers])


def _epochs(values: Cells) -> Stamps:
    """Seconds, milliseconds, microseconds or nanoseconds, each told by its size."""
    per_ms = np.array([1e-3, 1, 1e3, 1e6])[np.searchsorted([5e9, 5e12, 5e15], values)]
    ms = np.rint(values / per_ms).clip(2 * EARLIEST_MS, 2 * LATEST_MS)
    return Stamps(ms.astype(np.int64), np.zeros(len(ms), np.int64), is_epoch=True)


def _written(
    name: str, lines: Times, times: Cells, clocks: Cells | None, told: DateOrder | None
) -> Stamps:
    dates, clocks = _halves(times) if clocks is None else (times, clocks)
    clock_codes, clock_cells = _distinct(clocks)
    if all(cell.isdigit() for cell in clock_cells):  # A number loses its zeros: 93000 is 09:30:00.
        width = 6 if max(map(len, clock_cells)) > 4 else 4
        clock_cells = [cell.zfill(width) for cell in clock_cells]
    in_day, offsets = np.array([*map(_clock, clock_cells)], np.int64).T[:, clock_codes]
    is_stated, is_known = offsets != _UNKNOWN, in_day != _UNKNOWN
    if is_stated.any() and (is_bare := is_known & ~is_stated).any():
        line = int(lines[is_bare.argmax()])
        raise BadFile(name, "This time has no zone, while others have one.", line)
    date_codes, date_cells = _distinct(dates)
    days = {order: [_day(cell, order) for cell in date_cells] for order in _ORDERS}

    def reading(order: DateOrder) -> Times:
        starts = np.array(days[order], np.int64)[date_codes]
        return np.where(is_known & (starts != _UNKNOWN), starts + in_day, _UNKNOWN)

    decided = None
    if not told and days["day_first"] != days["month_first"]:
        decided = _date_order(name, lines, times, {order: reading(order) for order in _ORDERS})
    wall = reading(told or decided or "day_first")
    return Stamps(wall, offsets if is_stated.any() else None, date_order=decided)


def _halves(times: Cells) -> tuple[Cells, Cells]:
    """Each cell's date, and its clock."""
    if re.match(r"\d{8}", text_of(times[0])):
        times = np.strings.lstrip(times, b" '")
        cuts = np.full(len(times), 8)
    else:
        colons = np.strings.find(times, b":")
        cuts = np.max([np.strings.rfind(times, mark, 0, colons) for mark in (b" ", b"T")], axis=0)
        cuts = np.where(colons < 0, times.itemsize, cuts)
    return np.strings.slice(times, 0, cuts), np.strings.slice(times, cuts, times.itemsize)


def _distinct(cells: Cells) -> tuple[Times, list[str]]:
    """A file has few distinct dates and clocks, so each is read once. Told apart 8 bytes a time."""
    words = -(-max(int(np.strings.str_len(cells).max()), 1) // 8)
    codes = np.zeros(len(cells), np.int64)
    for word in cells.astype(f"S{8 * words}").view(np.int64).reshape(-1, words).T:
        word_codes, kinds = pd.factorize(word)
        codes = pd.factorize(codes * len(kinds) + word_codes)[0] if codes.any() else word_codes
    examples = np.empty(codes.max() + 1, np.intp)
    examples[codes] = np.arange(len(cells))
    return codes, [text_of(cell) for cell in cells[examples].tolist()]


def _clock(cell: str) -> tuple[int, int]:
    """Milliseconds into the day, and the offset from UTC."""
    match = CLOCK.fullmatch(cell.lstrip("T_- ") or "0")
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
            day = parser.parse(cell, default=_NO_DATE).date()
        else:
            return _UNKNOWN
    except (ValueError, OverflowError):
        return _UNKNOWN
    return _ms(day - date(1970, 1, 1))


def _date_order(
    name: str, lines: Times, times: Cells, readings: dict[DateOrder, Times]
) -> DateOrder:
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
        f"{quoted(text_of(times[row]))} could have the day or the month first, and nothing in the "
        "file decides it. Say which: --day-first or --month-first, or `date_order` over REST.",
        int(lines[row]),
    )


def _ms(span: timedelta) -> int:
    return span // timedelta(milliseconds=1)
