"""How a field is declared, what it is asked, and what it answers."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

from tapeline.core.clock import Clock
from tapeline.core.errors import Problem
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts, modules_of
from tapeline.core.series import Series
from tapeline.core.table import Column
from tapeline.core.times import EARLIEST_MS, LATEST_MS
from tapeline.market.symbols import Resolved

Target = Literal["symbol", "asset", "series"]
STEPS = tuple(map(Interval.parse, ("1m", "5m", "15m", "30m", "1h", "4h", "1d")))
EXAMPLE_TARGETS = {"symbol": "BTCUSDT", "asset": "BTC", "series": "DGS10"}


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
    """The arguments that the field `takes`; None for one that was not given."""
    mode: Literal["current", "latest", "history", "script"] = "history"
    """`current` is a field asked for with `true`, `latest` one asked for with a count."""

    @property
    def at_ms(self) -> int:
        """The instant that the answer is for."""
        now_ms = self.parts[Clock].now_ms()
        return now_ms if self.as_of_ms is None else min(self.as_of_ms, now_ms)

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
    is_one_point: bool = False
    """Its rows together are the current value, so all are shown, in the order given."""
    hidden: tuple[str, ...] = ()
    """Columns for scripts alone, such as numbers that the answer nests."""


def why_empty(provenance: Mapping[str, Any]) -> str:
    """What to tell a caller whose window has no rows."""
    if "note" in provenance or "recorded_since" not in provenance:
        return str(provenance.get("note", "No rows in this window."))
    began = f"began at {since}" if (since := provenance["recorded_since"]) else "begins now"
    stopped = provenance.get("recorder", "")
    return f"No rows here. Its history is this server's recording, which {began}. {stopped}".strip()


class Unavailable(Exception):
    """The field has no answer here, and nothing failed."""

    def __init__(self, reason: Literal["not_applicable", "no_api_key", "no_data"], detail: str):
        super().__init__(detail)
        self.reason, self.detail = reason, detail


class Asked(NamedTuple):
    """What a field's own check sees of a call, before anything is fetched."""

    name: str | None
    """The asset or series, in upper case."""
    options: Mapping[str, Any]
    is_history: bool
    is_script: bool = False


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
    timeframe_use: Literal["always", "if_named", "unless_current"] = "always"
    """Without a timeframe, the query has none and the key is the bare name."""
    finest_chosen: Interval = STEPS[0]
    """A finer step is served only if the caller names it."""
    takes: tuple[str, ...] = ()
    """Which of `live`, `market`, `min_usd`, `expiry`, `ticker` and `dataset` it uses."""
    target_is_optional: bool = False
    check: Callable[[Asked], Iterable[Problem]] | None = None
    example: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for its routes' examples, beyond or in place of the usual target."""
    history_example: Mapping[str, Any] = field(default_factory=dict)
    script_columns: tuple[str, ...] = ()
    closes_with_bar: bool = False
    """Made from bars, so a script sees a row on the bar that it closes with."""
    plan_step: Interval | None = None
    """The step by which a plan judges its history, if it has no timeframe."""
    main_columns: tuple[str, ...] = ()
    """What the summary and `detail=compact` hold; every number if none is named."""
    flows: tuple[str, ...] = ()
    """Columns that the summary adds up. Of the others it gives the change."""
    integers: tuple[str, ...] = ()
    """Columns written as whole numbers, beside those named `*_count` and `*_s`."""
    more_columns: str = ""
    """The rest that its rows may have, with spaces between. Of a nested value, only its name."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Every name that a row may have."""
        named = (*self.main_columns, *self.script_columns, *self.flows, *self.integers)
        every = ("time", *named, *self.more_columns.split(), "is_closed")
        return tuple(dict.fromkeys(name.partition(".")[0] for name in every))

    @property
    def description(self) -> str:
        """One line for the tool's schema, where every byte is paid for in each conversation."""
        count = f"1-{self.ceiling} {self.counts}" if self.counts else "current"
        said = (self.contents, self.target, count, self.route.removeprefix("/v1"))
        return "; ".join(filter(None, said))

    def example_arguments(self, *, history: bool) -> dict[str, Any]:
        usual = {str(self.target): EXAMPLE_TARGETS[self.target]} if self.target else {}
        return {**usual, **self.example, **(self.history_example if history else {})}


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
