"""How a field is declared, what it is asked, and what it answers."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from tapeline.core.interval import Interval
from tapeline.core.parts import Parts, modules_of
from tapeline.core.series import Series
from tapeline.core.table import Column
from tapeline.core.times import EARLIEST_MS, LATEST_MS
from tapeline.market.symbols import Resolved

Target = Literal["symbol", "asset", "series"]


@dataclass(frozen=True, slots=True)
class Query:
    """Rows with `start_ms <= time < end_ms` that were known at `as_of_ms`; the newest `count`."""

    parts: Parts
    account: str
    count: int | None
    as_of_ms: int | None = None
    start_ms: int = EARLIEST_MS
    end_ms: int = LATEST_MS
    live: bool = False
    resolved: Resolved | None = None
    """The target of a field that takes a symbol."""
    name: str | None = None
    """The target of a field that takes an asset or a series."""
    timeframe: Interval | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def symbol(self) -> Resolved:
        assert self.resolved is not None
        return self.resolved

    @property
    def interval(self) -> Interval:
        assert self.timeframe is not None
        return self.timeframe


@dataclass(slots=True)
class Reading:
    series: Series
    """Oldest first. Its columns go into the answer in their order, and scripts read them."""
    provenance: dict[str, Any]
    other_columns: Mapping[str, Column] = field(default_factory=dict)
    """For each row, what is not a number: flags, labels, nested values."""
    valid_until_ms: int = 0
    """Until then, the same query gives the same reading."""


class Unavailable(Exception):
    """The field has no answer here, and nothing failed."""

    def __init__(self, reason: Literal["not_applicable", "no_api_key", "no_data"], detail: str):
        super().__init__(detail)
        self.reason, self.detail = reason, detail


Reader = Callable[[Query], Awaitable[Reading]]


@dataclass(frozen=True, kw_only=True)
class Field:
    name: str
    family: str
    contents: str
    route: str
    read: Reader
    target: Target | None = None
    counts: str | None = None
    """What N counts; None for a field that has only its current value."""
    ceiling: int = 1000
    has_history: bool = False
    timeframes: Literal["any"] | tuple[Interval, ...] = ()
    takes: tuple[str, ...] = ()
    """Which of the call's other arguments it uses, like `live`."""
    script_columns: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        count = f"N {self.counts}, max {self.ceiling}" if self.counts else "current only"
        return f"{self.contents} ({self.target or 'no target'}; {count}; {self.route})"


_FIELDS: dict[str, Field] = {}


def declare(**declaration: Any) -> Callable[[Reader], Reader]:
    """Add the decorated function to the catalogue, under its own name."""

    def add(read: Reader) -> Reader:
        family = read.__module__.rpartition(".")[2]
        derived: dict[str, Any] = {"name": read.__name__, "family": family}
        declared = Field(**derived | declaration, read=read)
        _FIELDS[declared.name] = declared
        return read

    return add


@cache
def catalogue() -> Mapping[str, Field]:
    modules_of("tapeline.fields.families")
    return _FIELDS
