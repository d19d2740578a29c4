"""Forced closes of positions, and where the next ones are likely to be."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import MINUTE
from tapeline.core.ranges import Ranges
from tapeline.core.series import Flags, Floats, Series, Times
from tapeline.core.times import HOUR_MS, SECOND_MS, iso
from tapeline.fields.buckets import newest, ratio
from tapeline.fields.field import STEPS, Query, Reading, Unavailable, declare, why_empty
from tapeline.fields.venues import heatmap
from tapeline.fields.venues.bars import held_bars, read_bars
from tapeline.fields.venues.events import LARGE_USD, merged_events, value_usd
from tapeline.fields.venues.lineup import (
    Held,
    Lineup,
    ask_markets,
    first_failure,
    line_up,
    market_provenance,
    reach_back,
)
from tapeline.fields.venues.liquidations import Heard, liquidations_of
from tapeline.market.venues import Answers, no_question
from tapeline.sources.flow.flow import sums_at

_SIDES = ("long_usd", "short_usd", "total_usd")
_SIZES = ("big_count", "big_usd", "small_count", "small_usd")
_LEAST_COVERAGE = 0.95
"""Of a bucket's time. A stream is closed and opened again at least once a day."""
_CURRENT_MINUTES = 5
_BUCKETS: dict[str, Any] = {
    "family": "derivatives",
    "target": "symbol",
    "counts": "buckets",
    "has_history": True,
    "timeframes": STEPS,
}


@declare(
    family="derivatives",
    contents="positions closed by force",
    route="/v1/liquidations/events",
    target="symbol",
    counts="events",
    ceiling=10_000,
    takes=("min_usd",),
    flows=("quantity", "value_usd"),
    more_columns="price side",
)
async def liquidations_events(query: Query) -> Reading:
    count, least, at_ms = query.count or 1, query.options["min_usd"] or 0, query.at_ms

    async def latest(market: Instrument) -> Heard:
        span_ms = HOUR_MS
        while True:
            heard = await liquidations_of(query, market, at_ms - span_ms, at_ms + 1)
            rows = heard.rows.take(value_usd(query, heard.rows) >= least) if least else heard.rows
            is_all = heard.failure or not heard.coverage or heard.coverage[0][0] > at_ms - span_ms
            if is_all or len(rows) >= count:
                return heard._replace(rows=rows)
            span_ms *= 8

    answers = await ask_markets(query, "futures", latest)
    tapes = {market: heard.rows for market, heard in answers.given.items() if heard.coverage}
    rows = merged_events(query, tapes).last(count)
    failure = first_failure(heard.failure for heard in answers.given.values())
    left_out = {name: error.message for name, error in answers.failed.items()} | {
        market.id: heard.failure.message if heard.failure else why_empty(heard.said)
        for market, heard in answers.given.items()
        if market not in tapes
    }
    if not len(rows):
        detail = "None was heard of." if tapes else next(iter(left_out.values()))
        raise first_failure([failure, *answers.failed.values()]) or Unavailable("no_data", detail)
    said = market_provenance(tapes, left_out) | {"as_of": iso(at_ms)}
    said["recorded_since"] = {m.id: iso(answers.given[m].coverage[0][0]) for m in tapes}
    if failure:
        said |= {"stale": True, "stale_cause": {"code": failure.code, "reason": failure.message}}
    columns = {"price": rows["price"], "quantity": rows["quantity"]}
    columns["value_usd"] = value_usd(query, rows)
    sides = np.where(rows["is_long"] == 1, "long", "short")
    return Reading(replace(rows, columns=columns), said, {"side": sides})


async def _buckets(query: Query) -> Lineup:
    """Only those that were listened to: an unheard bucket is unknown, not empty."""
    step_ms = query.interval.ms

    async def buckets(market: Instrument) -> Held:
        async def load(start_ms: int, end_ms: int) -> Held:
            heard = await liquidations_of(query, market, start_ms, end_ms)
            first_ms = heard.coverage[0][0] if heard.coverage else end_ms
            times = np.arange(
                -(-max(start_ms, first_ms - step_ms) // step_ms) * step_ms, end_ms, step_ms
            )
            rows = _sums(query, heard.rows, times, step_ms)
            coverage = _covered_ms(heard.coverage, times, step_ms) / step_ms
            rows = replace(rows, columns={**rows.columns, "coverage": coverage})
            is_over = rows.available <= (heard.coverage[-1][1] if heard.coverage else 0)
            rows = rows.take((coverage >= _LEAST_COVERAGE) & is_over)
            return Held(rows, heard.failure, first_ms, said=heard.said)

        return await reach_back(query, step_ms, load)

    return line_up(query, await ask_markets(query, "futures", buckets), step_ms)


def _sums(query: Query, events: Series, times: Times, step_ms: int) -> Series:
    events = events.between(times[0], times[-1] + step_ms) if len(times) else Series.empty()
    value, places = value_usd(query, events), times.searchsorted(events.time, side="right") - 1
    is_long, is_big = events["is_long"] == 1, value >= LARGE_USD
    parts: dict[str, Floats | Flags] = {
        "long_usd": value * is_long,
        "short_usd": value * ~is_long,
        "total_usd": value,
        "big_count": is_big,
        "big_usd": value * is_big,
        "small_count": ~is_big,
        "small_usd": value * ~is_big,
    }
    sums = {name: sums_at(places, part, len(times)) for name, part in parts.items()}
    return Series(times, times + step_ms, sums)


def _covered_ms(coverage: Ranges, times: Times, step_ms: int) -> Floats:
    if not coverage:
        return np.zeros(len(times))
    edges = np.array(coverage)
    so_far = np.cumsum(np.column_stack([np.zeros(len(edges)), edges[:, 1] - edges[:, 0]]))
    before, after = (np.interp(at, edges.ravel(), so_far) for at in (times, times + step_ms))
    return np.asarray(after - before)


def _totals(lineup: Lineup, names: tuple[str, ...]) -> dict[str, Floats]:
    coverage = np.min([held.rows["coverage"] for held in lineup.markets.values()], axis=0)
    totals = {name: lineup.total(name, is_quantity=False) for name in names}
    return totals | {"coverage_ratio": coverage}


@declare(
    **_BUCKETS,
    contents="liquidated longs, shorts",
    route="/v1/liquidations/cumulative",
    timeframe_use="unless_current",
    script_columns=_SIDES[::-1],
    main_columns=_SIDES,
    flows=_SIDES,
    more_columns="coverage_ratio window_s window_start_at",
)
async def liquidations_cumulative(query: Query) -> Reading:
    if query.timeframe:
        lineup = await _buckets(query)
        return lineup.reading(query, _totals(lineup, _SIDES))
    lineup = await _buckets(replace(query, timeframe=MINUTE, count=_CURRENT_MINUTES))
    end = lineup.rows.available[-1:]
    recent = lineup.rows.time >= end - _CURRENT_MINUTES * MINUTE.ms
    columns = {name: _totals(lineup, _SIDES)[name][recent].sum(keepdims=True) for name in _SIDES}
    start = lineup.rows.time[recent][:1]
    columns["window_s"] = (end - start) / SECOND_MS
    columns["coverage_ratio"] = recent.sum() * MINUTE.ms / (end - start)
    return Reading(Series(end, end, columns), lineup.provenance(), {"window_start_at": start})


@declare(
    **_BUCKETS,
    contents="over and under 100k USD",
    route="/v1/liquidations/big-small-ratio",
    script_columns=("big_small_ratio", *_SIZES),
    main_columns=("big_usd", "small_usd", "big_small_ratio"),
    flows=_SIZES,
    more_columns="coverage_ratio",
)
async def liquidations_big_small_ratio(query: Query) -> Reading:
    wider = query
    while True:
        lineup = await _buckets(wider)
        columns = _totals(lineup, _SIZES)
        columns["big_small_ratio"] = ratio(columns["big_usd"], columns["small_usd"])
        rows = replace(lineup.rows, columns=columns)
        # A script's bar in an empty bucket must not see the last busy one.
        if query.mode != "script":
            rows = newest(query, rows.take(columns["big_count"] + columns["small_count"] != 0))
        if wider.count is None or len(rows) == query.count or len(lineup) < wider.count:
            return Reading(rows, lineup.provenance(), {"is_closed": [True] * len(rows)})
        wider = replace(wider, count=4 * wider.count)


@declare(
    **_BUCKETS,
    contents="estimated liquidation levels",
    route="/v1/heatmap/clusters",
    script_columns=heatmap.COLUMNS,
    closes_with_bar=True,
    main_columns=heatmap.COLUMNS[:4],
)
async def heatmap_clusters(query: Query) -> Reading:
    wider = replace(
        query,
        count=query.count and query.count + heatmap.LOOKBACK,
        start_ms=query.start_ms - heatmap.LOOKBACK * query.interval.ms,
    )
    # One venue's perpetual: leverage is placed against its prices, and volume is only a weight.
    listed = await ask_markets(query, "futures", no_question)
    failed = listed.failed
    for market in listed.given:
        try:
            bars = await read_bars(wider, market)
        except UpstreamError as error:
            failed[market.id] = error
            continue
        shown = len(newest(query, bars.series))
        if shown > heatmap.MAX_ROWS:
            message = f"heatmap_clusters is worked out for up to {heatmap.MAX_ROWS:,} bars at once."
            raise TapelineError("depth_too_large", message)
        rows = await query.parts[Compute].run(partial(heatmap.clusters, bars.series, shown))
        answers = Answers({market: held_bars(bars)._replace(rows=rows)}, failed)
        lineup = line_up(query, answers, query.interval.ms, anchor=market, are_flows=True)
        return lineup.reading(query, rows.columns, estimated=True)
    raise next(iter(failed.values()))
