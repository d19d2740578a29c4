"""What a user may say about a file, where the file itself does not."""

import re
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.interval import Interval

DateOrder = Literal["day_first", "month_first"]
Decimal = Literal["point", "comma"]
Role = Literal[
    "time", "clock", "open", "high", "low", "close", "volume", "buy_volume", "quote_volume",
    "trades", "skip",
]  # fmt: skip
_NOT_DATA = (".checksum", ".md", ".pdf")
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    zone: tzinfo | None = None
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    columns: tuple[Role, ...] = ()
    interval: Interval | None = None
    stamped_at_close: bool = False


def is_data_file(path: str) -> bool:
    """Whether a file in a folder or an archive is meant to be read."""
    name = path.lower().rpartition("/")[2]
    return bool(name) and not (name.startswith((".", "readme", "~$")) or name.endswith(_NOT_DATA))


def parse_offset(text: str) -> timedelta | None:
    """`+02:00`, `-0500` or `UTC-5`."""
    if match := _OFFSET.fullmatch(text.strip()):
        return int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return None


def parse_zone(text: str) -> tzinfo:
    if (offset := parse_offset(text)) is not None:
        return timezone(offset)
    zones = {name.lower(): name for name in available_timezones()}
    if name := zones.get(text.strip().lower().replace(" ", "_")):
        return ZoneInfo(name)
    raise TapelineError(
        "invalid_parameter",
        f"Unknown time zone {quoted(text)}.{did_you_mean(text, zones.values())} "
        "Write it like America/New_York or UTC-5.",
    )


class BadFile(TapelineError):
    def __init__(self, name: str, cause: str, line: int | None = None) -> None:
        place = name if line is None else f"{name}, line {line}"
        super().__init__(
            "invalid_file", f"{place}: {cause} Nothing was stored.", file=name, line=line
        )
