"""Funding, scaled to eight hours whatever a venue's own period, and the basis."""

import asyncio
from dataclasses import replace

import numpy as np

from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import Floats, Series
from tapeline.core.times import DAY_MS, HOUR_MS, SECOND_MS, iso
from tapeline.fields.buckets import ratio
from tapeline.fields.field import STEPS, Query, Reading, Unavailable, declare
from tapeline.fields.venues.bars import market_bars
from tapeline.fields.venues.lineup import (
    Held,
    Lineup,
    ask_markets,
    line_up,
    market_provenance,
    reach_back,
    values_at,
    weighted,
)
from tapeline.fields.venues.open_interest import open_interest_weights, weigh
from tapeline.market.flow import FlowReader
from tapeline.market.venues import Answers
from tapeline.sources.flow.flow import NextFunding, sums_at

_PERIOD = Interval.parse("8h")
_HALF_PERIOD = Interval.parse("4h")
_PERIODS_A_YEAR = 1095


@declare(
    family="derivatives",
    contents="settled rate per 8 h, APR",
    route="/v1/funding/rate",
    target="symbol",
    counts="periods",
    has_history=True,
    plan_step=_HALF_PERIOD,
    script_columns=("rate_pct", "apr_pct"),
    main_columns=("rate_pct",),
    flows=("rate_pct",),
    more_columns="period_end_at settled_at",
)
async def funding_rate(query: Query) -> Reading:
    lineup, rates, said = await _settled(query)
    rows = lineup.rows
    columns = {"rate_pct": 100 * rates, "apr_pct": 100 * _PERIODS_A_YEAR * rates}
    ends = {"period_end_at": rows.available, "settled_at": rows.available}
    return Reading(replace(rows, columns=columns), lineup.provenance() | said, ends)


@declare(
    family="derivatives",
    contents="funding of the last 24 h",
    route="/v1/funding/cumulative",
    target="symbol",
    counts="steps",
    has_history=True,
    plan_step=_HALF_PERIOD,
    script_columns=("rolling_24h_rate_pct", "apr_pct"),
    main_columns=("rolling_24h_rate_pct",),
    more_columns="window_s window_start_at",
)
async def funding_cumulative(query: Query) -> Reading:
    periods = replace(
        query,
        count=query.count and query.count + 2,
        start_ms=query.start_ms - DAY_MS,
        end_ms=query.end_ms - _PERIOD.ms,
    )
    lineup, rates, said = await _settled(periods)
    ends = lineup.rows.available
    by_end = Series(ends, ends, {"rate": rates})
    total = 100 * (rates + sum(values_at(by_end, "rate", ends - n * _PERIOD.ms) for n in (1, 2)))
    columns = {"rolling_24h_rate_pct": total, "apr_pct": 365 * total}
    columns["window_s"] = np.full(len(ends), DAY_MS / SECOND_MS)
    rows = Series(ends, ends, columns).take(slice(2, None)).between(query.start_ms, query.end_ms)
    return Reading(rows, lineup.provenance() | said, {"window_start_at": rows.time - DAY_MS})


async def _settled(query: Query) -> tuple[Lineup, Floats, dict[str, str]]:
    async def periods(market: Instrument) -> Held:
        async def load(start_ms: int, end_ms: int) -> Held:
            loaded = await query.parts[FlowReader].funding(market, start_ms + 1, end_ms + 1)
            rows = _per_period(loaded.rows)
            for gap_start, gap_end in loaded.gaps:
                rows = rows.take((rows.available < gap_start) | (rows.time + 1 >= gap_end))
            return Held(rows, loaded.failure, loaded.holding.first_ms)

        return await reach_back(query, _PERIOD.ms, load, market)

    # In steps of four hours, which every venue has, up to the end of the last period.
    halves = replace(
        query,
        timeframe=_HALF_PERIOD,
        count=query.count and 2 * query.count + 4,
        end_ms=query.end_ms + _PERIOD.ms,
    )
    answers, found = await asyncio.gather(
        ask_markets(query, "futures", periods), _weights_if_several(halves)
    )
    lineup, weights = weigh(line_up(query, answers, _PERIOD.ms), found)
    said = {"weighting": "oi"}
    if len(lineup.markets) == 1:
        return lineup, next(iter(lineup.markets.values())).rows["rate"], {}
    if weights is None:
        lineup, weights = await _weigh_by_volume(query, lineup)
        said = {"weighting": "volume"}
    rates = (held.rows["rate"] for held in lineup.markets.values())
    return lineup, weighted(rates, weights.values()), said


async def _weights_if_several(query: Query) -> dict[Instrument, Series]:
    return await open_interest_weights(query) if query.symbol.is_bare else {}


def _per_period(paid: Series) -> Series:
    """What was paid in each period that ended with a settlement, dated at the period's start."""
    starts, places = np.unique((paid.time - 1) // _PERIOD.ms * _PERIOD.ms, return_inverse=True)
    rates = sums_at(places, paid["rate"], len(starts))
    rows = Series(starts, starts + _PERIOD.ms, {"rate": rates})
    return rows.take(np.isin(rows.available, paid.time))


async def _weigh_by_volume(query: Query, lineup: Lineup) -> tuple[Lineup, dict[Instrument, Floats]]:
    """For periods older than the venues' open interest."""
    times = lineup.rows.time
    window = replace(query, count=None, start_ms=int(times[0]), end_ms=int(times[-1]) + 1)
    try:
        bars = await market_bars(replace(window, timeframe=_PERIOD), "futures")
    except TapelineError:
        bars = Answers()
    weights = {
        market: volume * lineup.scale(market)
        for market, held in bars.given.items()
        if market in lineup.markets
        and not np.isnan(volume := values_at(held.rows, "volume", times)).any()
    } or {next(iter(lineup.markets)): np.ones(len(times))}
    return lineup.only(weights, "It has no volume to weigh these rows by."), weights


@declare(
    family="derivatives",
    contents="coming rate per 8 h, APR",
    route="/v1/funding/next",
    target="symbol",
    more_columns="estimated_rate_pct apr_pct is_past",
)
async def funding_next(query: Query) -> Reading:
    if query.as_of_ms is not None:
        raise Unavailable("no_data", "Past estimates are not kept. funding_rate has what was paid.")
    reader = query.parts[FlowReader]

    async def coming(market: Instrument) -> tuple[NextFunding, float]:
        funding, size = await asyncio.gather(
            reader.next_funding(market), reader.open_interest(market)
        )
        return funding, size * market.multiplier

    answers = await ask_markets(query, "futures", coming)
    fundings, sizes = zip(*answers.given.values(), strict=True)
    rates = [np.array([one.rate * _PERIOD.ms / HOUR_MS / one.period_h]) for one in fundings]
    rate = weighted(rates, (np.array([size]) for size in sizes))
    times = np.array([fundings[0].time_ms])
    columns = {"estimated_rate_pct": 100 * rate, "apr_pct": 100 * _PERIODS_A_YEAR * rate}
    left_out = {name: error.message for name, error in answers.failed.items()}
    said = market_provenance(answers.given, left_out) | {
        "as_of": iso(query.at_ms),
        "weighting": "oi",
    }
    return Reading(Series(times, times, columns), said, {"is_past": times <= query.at_ms})


@declare(
    family="derivatives",
    contents="perpetual minus spot price",
    route="/v1/basis",
    target="symbol",
    counts="buckets",
    has_history=True,
    timeframes=STEPS,
    script_columns=("basis_pct", "basis_value", "futures_price", "spot_price"),
    closes_with_bar=True,
    main_columns=("basis_value", "basis_pct"),
)
async def basis(query: Query) -> Reading:
    futures, spot, found = await asyncio.gather(
        market_bars(query, "futures"), market_bars(query, "spot"), _weights_if_several(query)
    )
    step_ms = query.interval.ms
    sides = [line_up(query, side, step_ms, are_flows=True) for side in (futures, spot)]
    # Only while both traded.
    start_ms = max(int(side.rows.time[0]) for side in sides)
    end_ms = min(int(side.rows.time[-1]) for side in sides) + 1
    shared = replace(query, start_ms=start_ms, end_ms=end_ms)
    perpetuals, spots = (
        line_up(shared, _within(side, start_ms, end_ms), step_ms, are_flows=True)
        for side in (futures, spot)
    )
    perpetuals, weights = weigh(perpetuals, found)
    futures_price = _price(perpetuals, weights)
    spot_price = replace(spots.rows, columns={"price": _price(spots, None)})
    price = values_at(spot_price, "price", perpetuals.rows.time)
    columns = {
        "futures_price": futures_price,
        "spot_price": price,
        "basis_value": futures_price - price,
        "basis_pct": 100 * ratio(futures_price - price, price),
    }
    both = replace(
        perpetuals,
        markets=perpetuals.markets | spots.markets,
        left_out=perpetuals.left_out | spots.left_out,
        stale=perpetuals.stale or spots.stale,
    )
    return both.reading(query, columns, weighting="oi" if weights else "volume")


def _within(answers: Answers[Held], start_ms: int, end_ms: int) -> Answers[Held]:
    given = {m: h._replace(rows=h.rows.between(start_ms, end_ms)) for m, h in answers.given.items()}
    return Answers(given, answers.failed)


def _price(lineup: Lineup, weights: dict[Instrument, Floats] | None) -> Floats:
    weights = weights or {market: lineup.quantity(market, "volume") for market in lineup.markets}
    return weighted(map(lineup.price, weights), weights.values())
