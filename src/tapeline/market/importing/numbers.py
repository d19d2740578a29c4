"""Numbers as people write them: 1,234.5 or 1.234,5 or $1 234.50 or 8,73M."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from tapeline.core.errors import quoted
from tapeline.core.series import Floats
from tapeline.market.importing.options import BadFile, Decimal

# Nothing, a dash, a word for nothing, or a spreadsheet's error.
_NO_VALUE = re.compile(r"[-–—.]*|n[/.]?a\.?|nan|null|none|nil|#[a-z/0]+[!?]?", re.IGNORECASE)
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₽₩₺]|[A-Z]{3,4}|zł|kr)"
_SPACED_GROUP = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_NUMBER = re.compile(
    rf"'?(?P<sign>[-−+(])?\s*{_CURRENCY}?\s*(?P<late_sign>[-−])?(?P<digits>[.,]?\d[\d.,]*)"
    rf"(?:[eE](?P<exponent>[+-]?\d{{1,3}}))?\s*(?P<scale>[KkMmBbT])?\s*{_CURRENCY}?\)?"
)
_SCALES = {None: 0, "k": 3, "m": 6, "b": 9, "t": 12}
# Groups of two are the Indian lakh and crore.
_WRITTEN_WITH: dict[Decimal, re.Pattern[str]] = {
    "point": re.compile(r"(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?"),
    "comma": re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?"),
}
_TO_PLAIN = {"point": str.maketrans("", "", ","), "comma": str.maketrans(",", ".", ".")}


def read_numbers(
    name: str, columns: Mapping[str, pd.Series], told: Decimal | None, others: Iterable[str]
) -> dict[str, Floats]:
    """Columns of text. `others` are cells of other columns, which may show the decimal mark."""
    distinct = {role: column.factorize() for role, column in columns.items()}
    parsed = {
        role: [_parts(name, columns[role], role, cell) for cell in cells]
        for role, (_, cells) in distinct.items()
    }
    mark = told or _decimal_mark(name, columns, parsed, others)
    numbers = {}
    for role, (codes, _) in distinct.items():
        values = []
        for parts in parsed[role]:
            if parts and not _WRITTEN_WITH[mark].fullmatch(parts["digits"]):
                cause = f"The {role} {quoted(parts.string)} is no number with a decimal {mark}."
                raise BadFile(name, cause, _line_of(columns[role], parts.string))
            values.append(_value(parts, mark) if parts else np.nan)
        numbers[role] = np.array([*values, np.nan])[codes]  # An absent cell has the code -1.
    return numbers


def _match(cell: str) -> re.Match[str] | None:
    plain = unicodedata.normalize("NFKC", cell.strip()[:61])
    return _NUMBER.fullmatch(_SPACED_GROUP.sub("", plain)) if len(plain) <= 60 else None


def _parts(name: str, column: pd.Series, role: str, cell: str) -> re.Match[str] | None:
    parts = _match(cell)
    if parts is None and not _NO_VALUE.fullmatch(cell.strip()):
        line = int((column == cell).idxmax())
        raise BadFile(name, f"The {role} {quoted(cell)} is not a number.", line)
    return parts


def _value(parts: re.Match[str], mark: Decimal) -> float:
    power = int(parts["exponent"] or 0) + _SCALES[parts["scale"] and parts["scale"].lower()]
    value = float(f"{parts['digits'].translate(_TO_PLAIN[mark])}e{power}")
    return -value if parts["late_sign"] or parts["sign"] not in (None, "+") else value


def _decimal_mark(
    name: str,
    columns: Mapping[str, pd.Series],
    parsed: Mapping[str, list[re.Match[str] | None]],
    others: Iterable[str],
) -> Decimal:
    """The mark that the first telling cell shows. Any cell against it is refused later."""
    own = [(role, parts) for role, column in parsed.items() for parts in column if parts]
    more = (parts for cell in others if (parts := _match(cell.removesuffix("%"))))
    for cells in ((parts for _, parts in own), more):
        for parts in cells:
            fits = [mark for mark, form in _WRITTEN_WITH.items() if form.fullmatch(parts["digits"])]
            if len(fits) == 1:
                return fits[0]
    for role, parts in own:
        if "," in parts["digits"]:
            raise BadFile(
                name,
                f"The {role} {quoted(parts.string)} could have a decimal comma or a thousands "
                "comma, and nothing in the file decides it. Set `decimal` to comma or point.",
                _line_of(columns[role], parts.string),
            )
    return "point"


def _line_of(column: pd.Series, number: str) -> int:
    return next(
        int(line) for line, cell in column.dropna().items() if number in (_match(cell) or [""])[0]
    )
