"""Where a file's candles are: its separator, its header and what each column holds."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from tapeline.core.errors import quoted
from tapeline.core.series import PRICE_COLUMNS
from tapeline.market.importing import names
from tapeline.market.importing.formats import MAX_ROWS, Text, too_large
from tapeline.market.importing.options import BadFile, Options
from tapeline.market.importing.stamps import CLOCK, is_epoch, is_serial, is_stamp

_SEPARATORS = ",;\t| "
_SAMPLE_BYTES, _SAMPLE_LINES = 200_000, 100
_MAX_COLUMNS = 500
_MAX_CELLS = 100_000_000
_NUMBER = re.compile(r"\D{0,4}\d[\d.,'’\s]*(?:e[+-]?\d+)?\D{0,5}", re.IGNORECASE)
_USUAL_ORDER = (*PRICE_COLUMNS, "volume")
# The kline, as Binance and the venues that copy it send it: 11 or 12 columns, the 7th a time.
_KLINE_REST = ("skip", "quote_volume", "trades", "buy_volume")
_NAME_THEM = "Say what each is with `columns`, like time,open,high,low,close,volume."

Row = list[str]


class Layout(NamedTuple):
    separator: str
    first_line: int
    """Of the first row that may be a candle, counted from 0."""
    header: Row
    """Empty if there is none."""
    first_row: Row
    columns: dict[str, int]
    tick_volume: int | None = None
    """Stands in where the volume is all zero."""

    def label(self, role: str) -> str:
        column = self.columns[role]
        name = self.header[column][:60] if column < len(self.header) else ""
        return name or f"column {column + 1}"


def find_layout(file: Text, options: Options) -> Layout:
    start = file.content[:_SAMPLE_BYTES].decode(errors="ignore")
    lines = list(islice(io.StringIO(start, newline=None), _SAMPLE_LINES))
    splits = {each: [_cells(line, each) for line in lines] for each in _SEPARATORS}
    values = {each: sum(map(_values_in, rows)) for each, rows in splits.items()}
    # Spaces stand inside times and after other separators, so they are the last resort.
    separator = max(values, key=lambda each: min(values[each], 1) if each == " " else values[each])
    rows = splits[separator]
    if not any(map(_values_in, rows)):
        raise BadFile(
            file.name, "No candles were found: no row near its start has a time and a price."
        )
    if (widest := max(map(len, rows))) > _MAX_COLUMNS:
        raise BadFile(file.name, f"It has {widest:,} columns, and {_MAX_COLUMNS} is the most.")
    header_at = max(range(len(rows)), key=lambda at: _prices_named(rows[at]))
    if not _prices_named(rows[header_at]):
        header_at = -1
    # A title may hold a date and a number too, but fewer values than a candle.
    enough = min(3, max(map(_values_in, rows[header_at + 1 :]), default=0))
    first = next(
        (at for at in range(header_at + 1, len(rows)) if _values_in(rows[at]) >= enough), 0
    )
    if not enough:
        raise BadFile(file.name, "There is a header, and no candle below it.", header_at + 1)
    header = rows[header_at] if header_at >= 0 else []
    layout = Layout(separator, header_at + 1 if header else first, header, rows[first], {})
    if options.columns:
        return layout._replace(columns=_as_told(file, layout, options.columns))
    if header:
        return _by_name(file, layout)
    if first and sum(map(bool, rows[first - 1])) >= max(3, sum(map(bool, rows[first]))):
        seen = quoted(", ".join(rows[first - 1]))
        raise BadFile(file.name, f"No column of {seen} is named as a close. {_NAME_THEM}", first)
    return layout._replace(columns=_by_position(file, layout))


def read_cells(file: Text, layout: Layout, types: Mapping[int, Any], others: Any) -> pd.DataFrame:
    """Every row from the first, indexed by line number. ValueError if a cell is not of its type."""
    width = len(layout.header or layout.first_row)
    most_rows = min(MAX_ROWS, _MAX_CELLS // width)
    above = islice(re.finditer(rb"\r\n|\n|\r", file.content), layout.first_line)
    body = memoryview(file.content)[max((end.end() for end in above), default=0) :]
    # A first line of full width, so that pandas holds every row to it.
    widest = layout.separator.join("x" * (width + 1)) + "\n"
    try:
        cells = pd.read_csv(
            io.BytesIO(b"".join([widest.encode(), body])),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=0,
            names=range(width + 1),
            nrows=most_rows + 1,
            dtype={column: types.get(column, others) for column in range(width)} | {width: "S1"},
            skipinitialspace=others is object,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        if match := re.search(r"in line (\d+), saw", str(error)):
            raise _too_many_cells(file, layout.first_line + int(match[1]) - 1) from None
        match = re.search(r"row (\d+)", str(error))
        line = layout.first_line + int(match[1]) if match else None
        raise BadFile(file.name, "A quotation mark is never closed.", line) from None
    if len(cells) > most_rows:
        raise too_large(file.name, f"{MAX_ROWS:,} rows and {_MAX_CELLS:,} cells")
    if not isinstance(cells.index, pd.RangeIndex):
        raise _too_many_cells(file, layout.first_line + 1)
    cells.index += layout.first_line + 1
    if (is_long := cells.pop(width).to_numpy().view("u1") > ord(" ")).any():
        raise _too_many_cells(file, int(cells.index[is_long.argmax()]))
    _refuse_if_cut(file, layout, cells)
    return cells


def _too_many_cells(file: Text, line: int) -> BadFile:
    cause = "It has more cells than there are columns. Is a number with a comma in it unquoted?"
    return BadFile(file.name, cause, line)


def _refuse_if_cut(file: Text, layout: Layout, cells: pd.DataFrame) -> None:
    """A download that broke off may end in the middle of a price."""
    end = file.content[-_SAMPLE_BYTES:].decode(errors="ignore")
    last = _cells(re.split(r"[\r\n]", end)[-1], layout.separator)
    if _values_in(last) and len(last) < len(layout.first_row) and layout.first_row[-1]:
        raise BadFile(file.name, "The file ends in the middle of this row.", int(cells.index[-1]))


def _cells(line: str, separator: str) -> Row:
    reader = csv.reader([line.strip("\n ")[:100_000]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _values_in(row: Row) -> int:
    """How many cells are times or numbers, in a row that has both."""
    short = [cell for cell in row[:_MAX_COLUMNS] if len(cell) < 60]
    count = sum(bool(is_stamp(cell) or _NUMBER.fullmatch(cell)) for cell in short)
    return count if count > 1 and (is_serial(short[0]) or any(map(is_stamp, short))) else 0


def _prices_named(row: Row) -> int:
    found = {} if _values_in(row) else names.candidates(row)
    return sum(role in found for role in _USUAL_ORDER) if "close" in found and len(row) > 1 else 0


def _as_told(file: Text, layout: Layout, roles: Sequence[str]) -> dict[str, int]:
    if len(roles) > len(layout.first_row):
        cause = f"`columns` names {len(roles)}, and this row has {len(layout.first_row)}."
        raise BadFile(file.name, cause, layout.first_line + 1)
    return {role: column for column, role in enumerate(roles) if role != "skip"}


def _by_name(file: Text, layout: Layout) -> Layout:
    found, row = names.candidates(layout.header), [*layout.first_row, *[""] * len(layout.header)]

    def first_of(role: str) -> list[int]:
        return [column for group in found.get(role, []) for column in group]

    stamps = [column for column, cell in enumerate(row) if is_stamp(cell)]
    priced = {found[role][0][0] for role in _USUAL_ORDER if role in found}
    named = [*first_of("time"), *first_of("close_time")]
    named = [column for column in named if column in stamps or is_serial(row[column])]
    # A volume or a market cap looks like an epoch, so one with no name must come first in its row.
    unnamed = [column for column in stamps if not is_epoch(row[column])]
    unnamed += [0] * (0 in stamps and 0 not in priced)
    if not (named or unnamed):
        raise BadFile(file.name, f"No column holds a time. {_NAME_THEM}", layout.first_line)
    time = (named or unnamed)[0]
    columns = {"close_time" if time in first_of("close_time") else "time": time}
    clocks = [column for column in first_of("clock") if column != time]
    if not re.search(r":|^\d{9}", row[time]):
        clocks = clocks or [time + 1] * bool(re.match(r"\d\d?:\d\d", row[time + 1]))
        if clocks and CLOCK.fullmatch(row[clocks[0]]):
            columns["clock"] = clocks[0]
    for role in (*_USUAL_ORDER, "buy_volume", "quote_volume", "trades"):
        groups = [[each for each in group if each != time] for group in found.get(role, [])]
        for group in list(filter(None, groups))[:1]:
            if len(group) > 1 and role in PRICE_COLUMNS:
                cause = f"{len(group)} columns could be the {role}; a file holds one market."
                raise BadFile(file.name, f"{cause} {_NAME_THEM}", layout.first_line)
            columns[role] = group[0]
    lacking = [role for role in PRICE_COLUMNS if role not in columns]
    is_closes_only = lacking == ["open", "high", "low"] and _values_in(row) <= len(PRICE_COLUMNS)
    if lacking and not is_closes_only:
        cause = f"No column is named as the {' or the '.join(lacking)}. {_NAME_THEM}"
        raise BadFile(file.name, cause, layout.first_line)
    others = [column for column in first_of("volume") if column != columns.get("volume")]
    return layout._replace(columns=columns, tick_volume=next(iter(others), None))


def _by_position(file: Text, layout: Layout) -> dict[str, int]:
    row = layout.first_row
    time = next((column for column, cell in enumerate(row) if is_stamp(cell)), None)
    if time is None:
        raise BadFile(file.name, f"No column holds a time. {_NAME_THEM}", layout.first_line + 1)
    has_clock = (
        re.fullmatch(r"\d\d?:\d\d.*|0\d{3}(\d\d)?", row[time + 1]) if row[time + 1 :] else None
    )
    roles = ["skip"] * time + ["time"] + ["clock"] * bool(has_clock)
    rest = sum(map(bool, row[len(roles) :]))
    if rest == 1:
        roles += ["close"]
    elif rest >= len(PRICE_COLUMNS):
        roles += _USUAL_ORDER[:rest]
        roles += _KLINE_REST if rest >= 10 and is_stamp(row[len(roles)]) else ()
    else:
        cause = f"There is no header, and too few columns for a candle. {_NAME_THEM}"
        raise BadFile(file.name, cause, layout.first_line + 1)
    return _as_told(file, layout, roles)
