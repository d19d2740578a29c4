"""All that a run was asked, settled so that any process at any later time does the same."""

from typing import Any

import msgspec

from tapeline.core.interval import Interval
from tapeline.core.times import EARLIEST_MS, LATEST_MS

DEFAULT_BARS = 5_000
DEFAULT_CAPITAL = 100_000.0
MOST_BARS = 5_000_000
"""In one run, over all of its instruments."""
MOST_EVENTS = 1_000_000
MOST_INSTRUMENTS = 200
MOST_SETTINGS = 10_000
MOST_SWEEP_BARS = 5_000_000_000
"""Settings times bars."""


class Span(msgspec.Struct, frozen=True, omit_defaults=True):
    """The newest `count` bars with `start_ms <= time < end_ms` that had closed by `as_of_ms`."""

    as_of_ms: int
    count: int | None = None
    start_ms: int = EARLIEST_MS
    end_ms: int = LATEST_MS
    is_default: bool = False


class Terms(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a strategy trades. A cost that is None is the usual one for each instrument."""

    capital: float = DEFAULT_CAPITAL
    equity_pct: float | None = None
    risk_pct: float | None = None
    max_leverage: float | None = None
    fee_bps: float | None = None
    slippage_bps: float | None = None
    funding: bool = True


class RunRequest(msgspec.Struct, frozen=True, kw_only=True):
    source: str
    uses: dict[str, str] = {}
    shows_source: bool = True
    settings: dict[str, Any] = {}
    instruments: list[str]
    timeframe: str
    span: Span
    terms: Terms = Terms()
    sweep: dict[str, list[Any]] = {}
    most_bars: int = MOST_BARS
    most_events: int = MOST_EVENTS
    notes: list[str] = []
    """Warnings that were known before it started."""

    @property
    def interval(self) -> Interval:
        return Interval.parse(self.timeframe)
