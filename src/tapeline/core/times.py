"""Instants are UTC epoch milliseconds; here they are read from text and written to it."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from tapeline.core.errors import TapelineError, quoted

SECOND_MS = 1_000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
WEEK_MS = 7 * DAY_MS
EARLIEST_MS = -2_208_988_800_000  # 1900
LATEST_MS = 4_102_444_800_000  # 2100

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPAN = re.compile(r"(\d{1,6})\s*(s|min|mo|m|h|d|w|y)")
_SPAN_MS = {
    "s": SECOND_MS,
    "m": MINUTE_MS,
    "min": MINUTE_MS,
    "h": HOUR_MS,
    "d": DAY_MS,
    "w": WEEK_MS,
    "mo": 30 * DAY_MS,
    "y": 365 * DAY_MS,
}


def to_datetime(ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=int(ms))


def to_ms(moment: datetime) -> int:
    """A moment without a zone is UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(milliseconds=1)


@lru_cache(maxsize=1 << 15)
def iso(ms: int) -> str:
    return to_datetime(ms).isoformat(timespec="milliseconds")[:-6] + "Z"


def parse_span(text: str) -> int:
    """Milliseconds in a span such as `90d`."""
    match = _SPAN.fullmatch(text.strip().lower())
    if not match:
        raise TapelineError(
            "invalid_time_range",
            f"{quoted(text)} is not a span. Write it like 30min, 24h, 90d, 12w, 6mo or 1y.",
        )
    return int(match[1]) * _SPAN_MS[match[2]]


def parse_instant(text: str, now_ms: int) -> int:
    """An ISO 8601 time, or a span back from now."""
    if _SPAN.fullmatch(text.strip().lower()):
        instant = now_ms - parse_span(text)
    else:
        try:
            instant = to_ms(datetime.fromisoformat(text.strip().upper()))
        except ValueError:
            raise TapelineError(
                "invalid_time_range",
                f"{quoted(text)} is not a time. Write ISO 8601, like 2025-10-10T20:00:00Z, "
                "or a span back from now, like 90d.",
            ) from None
    if not EARLIEST_MS <= instant <= LATEST_MS:
        raise TapelineError("invalid_time_range", f"{quoted(text)} is outside 1900 to 2100.")
    return instant
