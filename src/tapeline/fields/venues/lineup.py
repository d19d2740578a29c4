"""Several markets' rows on one set of times, so that they can be added or weighed.

The set of markets is fixed for all the rows: one that came or went would show as a jump.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY
from tapeline.core.ranges import Ranges
from tapeline.core.series import Floats, Series, Times
from tapeline.core.times import MINUTE_MS, iso
from tapeline.fields.buckets import closed_span, ratio
from tapeline.fields.field import Query, Reading, Unavailable, why_empty
from tapeline.market import names
from tapeline.market.bars import BarReader
from tapeline.market.flow import FIRST_PERPETUAL_MS, PUBLISHED_WITHIN_MS
from tapeline.market.venues import Answers, Market, Venues

T = TypeVar("T")
_MOST_HOLES = 0.1
_SAME_COIN = 2
"""Two coins may have one name. Prices further apart than this factor tell them apart."""
_RETRY_LEFT_OUT_MS = 2000


class Held(NamedTuple):
    """One market's rows."""

    rows: Series
    failure: TapelineError | None = None
    """Why its source could not be asked, so that these are stored rows alone."""
    first_ms: int | None = None
    """The oldest row that is stored, in this window or before it."""
    unknown: Ranges = ()
    said: Mapping[str, Any] = {}
    """For the provenance, if it takes part."""
    valid_until_ms: int = 0


@dataclass(slots=True)
class Lineup:
    unit: Instrument
    """The symbol that was asked for. Prices and quantities are in its units."""
    rows: Series
    markets: dict[Instrument, Held]
    """Each with exactly the rows' times."""
    left_out: dict[str, str] = field(default_factory=dict)
    stale: TapelineError | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, wanted: Iterable[Instrument], why_not: str | None = None) -> "Lineup":
        markets = {market: self.markets[market] for market in wanted}
        others = {m.id: why_not for m in self.markets if why_not and m not in markets}
        return replace(self, markets=markets, left_out=self.left_out | others)

    def of_kind(self, *, futures: bool) -> "Lineup":
        return self.only(m for m in self.markets if (m.kind in ("perpetual", "future")) == futures)

    def quantity(self, market: Instrument, column: str) -> Floats:
        values, scale = self.markets[market].rows[column], self.scale(market)
        return values if scale == 1 else values * scale

    def price(self, market: Instrument) -> Floats:
        return self.markets[market].rows["close"] / self.scale(market)

    def scale(self, market: Instrument) -> float:
        return market.multiplier / self.unit.multiplier

    def total(self, column: str, *, is_quantity: bool = True) -> Floats:
        """Unknown where any market does not know, and where there is none."""
        parts = [
            self.quantity(market, column) if is_quantity else held.rows[column]
            for market, held in self.markets.items()
        ]
        return sum(parts[1:], parts[0]) if parts else np.full(len(self), np.nan)

    def provenance(self) -> dict[str, Any]:
        said: dict[str, Any] = {}
        for held in reversed(self.markets.values()):
            said |= held.said
        said |= market_provenance(self.markets, self.left_out)
        if len(self):
            said["as_of"] = iso(self.rows.available[-1])
        if self.stale:
            cause = {"code": self.stale.code, "reason": self.stale.message}
            said |= {"stale": True, "stale_cause": cause}
        return said

    def reading(self, query: Query, columns: Mapping[str, Floats], **said: Any) -> Reading:
        """Buckets with these columns."""
        rows, at_ms = self.rows, query.at_ms
        provenance = self.provenance() | said
        if len(rows) and rows.available[-1] > at_ms:
            provenance["as_of"] = iso(at_ms)
        return Reading(
            Series(rows.time, rows.available, columns),
            provenance,
            {"is_closed": rows.available <= at_ms},
            self.valid_until_ms(at_ms),
        )

    def valid_until_ms(self, at_ms: int) -> int:
        until_ms = min((held.valid_until_ms for held in self.markets.values()), default=0)
        return min(until_ms, at_ms + _RETRY_LEFT_OUT_MS) if self.left_out else until_ms


def market_provenance(markets: Iterable[Instrument], left_out: Mapping[str, str]) -> dict[str, Any]:
    markets = list(markets)
    said: dict[str, Any] = {
        "venues": list(dict.fromkeys(market.venue for market in markets)),
        "markets": [market.id for market in markets],
    }
    if any(market.is_simulated for market in markets):
        said["simulated"] = True
    return said | {"left_out": dict(left_out)} if left_out else said


def in_usd(unit: Instrument, values: Floats) -> Floats:
    """Values in the quote currency, or unknown if that is no dollar."""
    return values if unit.quote in names.DOLLARS else np.full(len(values), np.nan)


async def ask_markets(
    query: Query, market: Market, ask: Callable[[Instrument], Awaitable[T]]
) -> Answers[T]:
    """At least one market's answer, or else why there is none."""
    answers = await query.parts[Venues].ask(query.symbol, market, ask)
    if not answers.given:
        if failure := first_failure(answers.failed.values()):
            raise failure
        kind = {"all": "crypto market", "spot": "crypto spot market", "futures": "perpetual"}
        where = "" if query.symbol.is_bare else " on its venue"
        detail = f"{query.symbol.instrument.id} has no {kind[market]}{where}."
        raise Unavailable("not_applicable", detail)
    return answers


def first_failure(failures: Iterable[TapelineError | None]) -> TapelineError | None:
    """One that may pass is more use to the caller than being barred from a venue."""
    return min(filter(None, failures), key=lambda f: f.code == "upstream_restricted", default=None)


async def reach_back(
    query: Query,
    step_ms: int,
    load: Callable[[int, int], Awaitable[Held]],
    served_by: Instrument | None = None,
) -> Held:
    """The query's closed buckets and one more, from `load(start_ms, end_ms)`, past any holes.

    Where `served_by`'s venue has no rows, a history goes on back for as long as the market traded.
    """
    count = None if query.count is None else query.count + 1
    start_ms, end_ms = closed_span(replace(query, count=count), step_ms)
    oldest_ms, found = max(query.start_ms, FIRST_PERPETUAL_MS), 0
    while True:
        held = await load(min(max(start_ms, oldest_ms), end_ms), end_ms)
        rows = held.rows.between(query.start_ms, end_ms).known_at(query.at_ms)
        has_grown, found = len(rows) > found and not held.failure, len(rows)
        has_older = has_grown or (held.first_ms is not None and held.first_ms < start_ms - step_ms)
        is_all = query.count is None or found >= query.count or start_ms <= oldest_ms
        if not (is_all or has_older or held.failure) and served_by and query.mode == "history":
            try:
                has_older = await _traded(query, served_by, oldest_ms, start_ms)
            except UpstreamError as error:
                held = held._replace(failure=error)
        if is_all or not has_older:
            return held._replace(rows=rows)
        start_ms -= max(end_ms - start_ms, step_ms)


async def _traded(query: Query, market: Instrument, start_ms: int, end_ms: int) -> bool:
    reader = query.parts[BarReader]
    days = await reader.read(market, DAY, start_ms=start_ms - start_ms % DAY.ms, end_ms=end_ms)
    return len(days.series) > 0


def line_up(
    query: Query,
    answers: Answers[Held],
    step_ms: int,
    *,
    anchor: Instrument | None = None,
    are_flows: bool = False,
) -> Lineup:
    """On the anchor's rows; with none given, on those of the market that has the most.

    Between the rows of a market that has `are_flows`, nothing traded. A state is unknown there.
    """
    given = answers.given
    left_out = {name: error.message for name, error in answers.failed.items()}
    failure = first_failure([*(held.failure for held in given.values()), *answers.failed.values()])
    leader, rows = (anchor, given[anchor].rows) if anchor else _longest(query, given, step_ms)
    if not len(rows):
        if failure and not anchor:
            raise failure
        said = next((held.said for held in given.values() if held.said), {})
        raise Unavailable("no_data", why_empty(said))
    markets = {}
    for market, held in given.items():
        aligned = held.rows if held.rows is rows else _aligned(held, rows, are_flows)
        if are_flows and isinstance(aligned, Series):
            apart = aligned["close"][-1] / rows["close"][-1] * leader.multiplier / market.multiplier
            if apart > _SAME_COIN or apart < 1 / _SAME_COIN:
                aligned = "Its price is too far from the others' for it to be the same coin."
        if isinstance(aligned, str):
            left_out[market.id] = aligned
        else:
            markets[market] = held if aligned is held.rows else held._replace(rows=aligned)
    stale = first_failure(held.failure for held in markets.values())
    if query.mode == "script":
        # An alert waits for a market that failed, unless it bars this server for good.
        is_passing = failure and failure.code != "upstream_restricted"
        stale = failure if is_passing else stale or _overdue(query, rows, step_ms, are_flows)
    return Lineup(query.symbol.instrument, rows, markets, left_out, stale)


def _longest(
    query: Query, given: Mapping[Instrument, Held], step_ms: int
) -> tuple[Instrument, Series]:
    """The newest row waits for the leading market, and a script's for every market."""
    lasts = {market: int(held.rows.time[-1]) for market, held in given.items() if len(held.rows)}
    if not lasts:
        return next(iter(given)), Series.empty()
    end_ms = max(lasts.values())
    if end_ms + step_ms > query.at_ms - PUBLISHED_WITHIN_MS:
        current = [last_ms for last_ms in lasts.values() if last_ms >= end_ms - step_ms]
        end_ms = min(current) if query.mode == "script" else current[0]
    cut = {
        m: given[m].rows.between(query.start_ms, end_ms + 1) for m in lasts if lasts[m] >= end_ms
    }
    return max(
        ((market, rows.last(query.count or len(rows))) for market, rows in cut.items()),
        key=lambda each: len(each[1]),
    )


def _aligned(held: Held, anchor: Series, are_flows: bool) -> Series | str:
    """The market's rows at the anchor's times, or why it cannot take part."""
    rows, times = held.rows, anchor.time
    if not len(rows) or rows.time[0] > times[0] or rows.time[-1] < times[-1]:
        if held.failure:
            return held.failure.message
        if since := held.said.get("recorded_since"):
            return f"Its rows, recorded since {since}, do not span these."
        return "Its rows do not span these." if len(rows) else why_empty(held.said)
    if len(rows) == len(times) and (rows.time == times).all():
        return rows
    if any(start <= times[-1] and end > times[0] for start, end in held.unknown):
        return "Some of its rows among these are no longer served."
    at = rows.time.searchsorted(times)
    is_there, rows = rows.time[at] == times, rows.take(at)
    if is_there.all():
        return rows
    if not are_flows and (~is_there).mean() > _MOST_HOLES:
        return "Too many of its rows among these are missing."
    columns = {
        name: np.where(is_there, column, 0.0 if are_flows and name != "close" else np.nan)
        for name, column in rows.columns.items()
    }
    return Series(times, anchor.available, columns)


def _overdue(query: Query, rows: Series, step_ms: int, are_flows: bool) -> TapelineError | None:
    """An alert waits for a row that its bar would see, and that is still to come."""
    closed_ms = query.at_ms // MINUTE_MS * MINUTE_MS
    due_ms = (closed_ms - (not are_flows)) // step_ms * step_ms
    is_awaited = query.end_ms > due_ms - step_ms and query.at_ms - due_ms < PUBLISHED_WITHIN_MS
    if is_awaited and rows.available[-1] < due_ms:
        return TapelineError("data_not_ready", f"The row due at {iso(due_ms)} is not in yet.")
    return None


def values_at(rows: Series, column: str, times: Times) -> Floats:
    """Unknown where the rows have no such time."""
    if not len(rows):
        return np.full(len(times), np.nan)
    at = np.minimum(rows.time.searchsorted(times), len(rows) - 1)
    return np.where(rows.time[at] == times, rows[column][at], np.nan)


def weighted(values: Iterable[Floats], weights: Iterable[Floats]) -> Floats:
    """A market with no weight in a row does not count there, known or not."""
    table, weight = np.array(list(values)), np.array(list(weights))
    if len(table) == 1:
        return np.asarray(table[0])
    return ratio(np.where(weight == 0, 0, table * weight).sum(axis=0), weight.sum(axis=0))
