"""One file's rows as checked candles, with the times as it wrote them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tapeline.core.series import PRICE_COLUMNS, Flags, Floats, Times
from tapeline.market.importing import names
from tapeline.market.importing.formats import Text
from tapeline.market.importing.layout import Layout, find_layout, read_cells
from tapeline.market.importing.numbers import read_numbers
from tapeline.market.importing.options import BadFile, Options
from tapeline.market.importing.stamps import Stamps, is_epoch, is_stamp, read_stamps, text_of

_TIME_ROLES = ("time", "close_time", "clock")
_MOST_OUTSIDE = 0.02
"""How far, as a share of its price, an open or close may lie outside its bar's range."""
_STAMP_BYTES = "S48"
_LINES_NAMED = 10
_FOOTER_ROWS = 8


@dataclass
class Candles:
    name: str
    lines: Times
    stamps: Stamps
    columns: dict[str, Floats]
    labels: dict[str, str]
    """For each role, the file's own name for it."""
    set_aside: list[dict[str, Any]]
    warnings: list[str]


def read_candles(file: Text, options: Options) -> Candles:
    layout = find_layout(file, options)
    roles = layout.columns
    time = roles.get("time", roles.get("close_time"))
    assert time is not None
    cells = _cells(file, layout, time)
    is_blank, is_text = _rows_of_no_candle(file, layout, cells, time)
    aside = [_aside("a title, header, total or note", cells.index[is_text])]
    cells = cells[~(is_text | is_blank)] if (is_text | is_blank).any() else cells

    columns = _numbers(file, layout, cells, options)
    # A flow that is never anything but 0 is one that the vendor does not know.
    columns = {role: v for role, v in columns.items() if role in PRICE_COLUMNS or _has_any(v)}
    if (ticks := columns.pop("tick_volume", None)) is not None and "volume" not in columns:
        columns["volume"], roles["volume"] = ticks, layout.tick_volume or 0
    prices = [columns[role] for role in PRICE_COLUMNS if role in columns]
    is_unpriced = np.any([np.isnan(each) for each in prices], axis=0) | ~np.any(prices, axis=0)
    aside.append(_aside("a price is missing", cells.index[is_unpriced]))
    if is_unpriced.all():
        raise BadFile(file.name, "No row has all of its prices.", layout.first_line + 1)
    if is_unpriced.any():
        cells = cells[~is_unpriced]
        columns = {role: column[~is_unpriced] for role, column in columns.items()}

    lines = cells.index.to_numpy()
    clocks = cells[roles["clock"]].to_numpy() if "clock" in roles else None
    stamps = read_stamps(file.name, lines, cells[time].to_numpy(), clocks, options.date_order)
    labels = {role: layout.label(role) for role in roles if role in (*columns, *_TIME_ROLES)}
    if stamps.offsets is None and names.stated_zone(next(iter(labels.values()))):
        stamps = stamps._replace(offsets=np.zeros(len(cells), np.int64))
    warnings = _check(file.name, lines, columns)
    set_aside = [each for each in aside if each["rows"]]
    return Candles(file.name, lines, stamps, columns, labels, set_aside, warnings)


def _value_columns(layout: Layout) -> dict[str, int]:
    spare = {} if layout.tick_volume is None else {"tick_volume": layout.tick_volume}
    return {role: at for role, at in layout.columns.items() if role not in _TIME_ROLES} | spare


def _cells(file: Text, layout: Layout, time: int) -> pd.DataFrame:
    """Values come as numbers if all are plain. If any is not, 1.234 may mean something else."""
    stamps = {at: _STAMP_BYTES for role, at in layout.columns.items() if role in _TIME_ROLES}
    values = dict.fromkeys(_value_columns(layout).values(), float)
    epochs = {time: float} if is_epoch(layout.first_row[time]) else {}
    with suppress(ValueError, OverflowError):
        return read_cells(file, layout, stamps | values | epochs, others="S1")
    return read_cells(file, layout, stamps, others=object)


def _rows_of_no_candle(
    file: Text, layout: Layout, cells: pd.DataFrame, time: int
) -> tuple[Flags, Flags]:
    """The blank rows, and those of text."""
    close, times = cells[layout.columns["close"]], cells[time].to_numpy()
    has_close = close.str.match(r"\W*[A-Z]{0,4}\W*\d") if close.dtype == object else close.notna()
    is_other = ~has_close.to_numpy(bool, na_value=False)
    is_other[is_other] = [not is_stamp(text_of(cell)) for cell in times[is_other]]
    # Below the candles there may be a row of totals or averages.
    for row in range(len(times))[-_FOOTER_ROWS:] if times.dtype != float else ():
        is_other[row] |= bool(re.fullmatch(r"\D+", text_of(times[row])))
    has_no_time = np.isnan(times) if times.dtype == float else times == b""
    if (is_lost := has_no_time & ~is_other).any():
        raise BadFile(file.name, "This row has prices and no time.", int(cells.index[is_lost][0]))
    return has_no_time, is_other & ~has_no_time


def _numbers(
    file: Text, layout: Layout, cells: pd.DataFrame, options: Options
) -> dict[str, Floats]:
    wanted = {role: cells[at] for role, at in _value_columns(layout).items()}
    if wanted["close"].dtype != object:
        return {role: column.to_numpy(float) for role, column in wanted.items()}
    unused = cells.drop(columns=list(layout.columns.values())).head(1000).to_numpy().ravel()
    others = [cell for cell in unused if isinstance(cell, str) and not is_stamp(cell[:60])]
    return read_numbers(file.name, wanted, options.decimal, others)


def _has_any(column: Floats) -> bool:
    return bool((np.abs(column) > 0).any())


def _aside(why: str, lines: pd.Index) -> dict[str, Any]:
    return {"why": why, "rows": len(lines), "lines": lines[:_LINES_NAMED].tolist()}


def _check(name: str, lines: Times, columns: dict[str, Floats]) -> list[str]:
    """Refuse what cannot be a candle; what is only a little off is kept, with a warning."""
    for role, column in columns.items():
        wrong = np.isinf(column) if role in PRICE_COLUMNS else np.isinf(column) | (column < 0)
        if wrong.any():
            row = wrong.argmax()
            raise BadFile(name, f"The {role} cannot be {column[row]:g}.", int(lines[row]))
    if "open" not in columns:
        return ["It has closes only, so the open, high and low are unknown."]
    opens, high, low, close = (columns[role] for role in PRICE_COLUMNS)
    beyond = np.maximum(np.maximum(opens, close) - high, low - np.minimum(opens, close))
    is_outside = beyond > 1e-9 * np.abs(close)
    is_broken = (high < low) | (beyond > _MOST_OUTSIDE * np.abs(close))
    is_usual = is_outside.sum() > max(2, len(lines) / 5)
    if is_usual or is_broken.any():
        row = (is_outside if is_usual else is_broken).argmax()
        values = ", ".join(f"{role} {columns[role][row]:.10g}" for role in PRICE_COLUMNS)
        cause = f"With {values}, the high is not the highest or the low not the lowest."
        if is_usual:
            cause += (
                f" {is_outside.sum():,} rows are like that, so the columns are not what they seem."
                " Give their true order with `columns`, like time,open,high,low,close,volume."
            )
        raise BadFile(name, cause, int(lines[row]))
    if is_outside.any():
        return [
            f"In {is_outside.sum():,} rows, from line {lines[is_outside.argmax()]}, the open or "
            "close is a little outside the high and low. They are kept as written."
        ]
    return []
