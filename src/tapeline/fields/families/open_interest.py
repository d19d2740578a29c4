"""Open interest, and how accounts are positioned."""

import asyncio
from dataclasses import replace

import numpy as np

from tapeline.core.errors import UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.series import Floats, Series
from tapeline.core.times import HOUR_MS, MINUTE_MS, SECOND_MS, iso
from tapeline.fields.buckets import newest, ratio
from tapeline.fields.field import STEPS, Query, Reading, Unavailable, declare
from tapeline.fields.recorder import Recorder
from tapeline.fields.venues.bars import read_bars
from tapeline.fields.venues.lineup import Held, Lineup, ask_markets, in_usd, line_up, values_at
from tapeline.fields.venues.open_interest import all_states, market_states, open_interest

_CHANGE_COLUMNS = ("oi_change_pct", "oi_change", "oi", "previous_oi")
_RATIOS = ("account_ratio", "top_account_ratio", "top_position_ratio")


@declare(
    family="derivatives",
    contents="open interest, coins and USD",
    route="/v1/oi",
    target="symbol",
    counts="buckets",
    has_history=True,
    timeframes=STEPS,
    finest_chosen=STEPS[1],
    script_columns=("oi", "oi_usd"),
)
async def oi(query: Query) -> Reading:
    lineup, prices = await asyncio.gather(_buckets(query), _prices(query))
    if lineup.rows.available[-1] > query.at_ms:
        prices = await _prices(replace(query, live=True))
    total, close = lineup.total("oi"), values_at(prices, "close", lineup.rows.time)
    return lineup.reading(query, {"oi": total, "oi_usd": in_usd(lineup.unit, total * close)})


async def _prices(query: Query) -> Series:
    wider = replace(query, count=query.count and query.count + 2)
    try:
        return (await read_bars(wider, query.symbol.instrument)).series
    except UpstreamError:
        return Series.empty()


async def _buckets(query: Query) -> Lineup:
    """Where only the recorder has rows and it has none yet, the bucket still forming."""
    step_ms = query.interval.ms
    try:
        return line_up(query, await all_states(query, "open_interest"), step_ms)
    except Unavailable as absent:
        if absent.reason != "no_data" or query.mode in ("history", "script") or query.as_of_ms:
            raise
    times = np.array([query.at_ms // step_ms * step_ms])

    async def forming(market: Instrument) -> Held:
        found = await query.parts[Recorder].read(
            open_interest, market.id, query.at_ms - MINUTE_MS, query.end_ms, fresh=True
        )
        rows = Series(times, times + step_ms, found.rows.last(1).columns)
        return Held(rows if len(found.rows) else found.rows, found.failure, said=found.provenance())

    return line_up(query, await ask_markets(query, "futures", forming), step_ms)


@declare(
    family="derivatives",
    contents="change of open interest",
    route="/v1/oi/change",
    target="symbol",
    counts="buckets",
    has_history=True,
    timeframes=STEPS,
    timeframe_use="unless_current",
    finest_chosen=STEPS[1],
    script_columns=_CHANGE_COLUMNS,
    main_columns=_CHANGE_COLUMNS[:3],
    flows=("oi_change",),
    more_columns="window_s window_start_at",
)
async def oi_change(query: Query) -> Reading:
    if query.timeframe is None:
        return await _latest_change(query)
    step_ms = query.interval.ms
    wider = replace(query, count=query.count and query.count + 1, start_ms=query.start_ms - step_ms)
    lineup = line_up(wider, await all_states(wider, "open_interest"), step_ms)
    total = replace(lineup.rows, columns={"oi": lineup.total("oi")})
    columns = _change(total["oi"], values_at(total, "oi", total.time - step_ms))
    reading = lineup.reading(query, columns)
    rows = newest(query, reading.series)
    return Reading(rows, reading.provenance, {"is_closed": [True] * len(rows)})


def _change(now: Floats, before: Floats) -> dict[str, Floats]:
    return {
        "oi": now,
        "previous_oi": before,
        "oi_change": now - before,
        "oi_change_pct": 100 * ratio(now - before, before),
    }


async def _latest_change(query: Query) -> Reading:
    """Against the last reading a minute or more ago: until one is recorded, the venue's own."""
    at_ms, is_now = query.at_ms, query.as_of_ms is None
    served = replace(query, timeframe=STEPS[1], count=3)

    async def readings(market: Instrument) -> Series:
        recorded, buckets = await asyncio.gather(
            query.parts[Recorder].read(
                open_interest, market.id, at_ms - HOUR_MS, at_ms + MINUTE_MS, fresh=is_now
            ),
            market_states(served, "open_interest", market),
        )
        if recorded.failure:
            raise recorded.failure
        ends = buckets.rows.available
        rows = Series(ends, ends, {"oi": buckets.rows["oi"]}).merged(recorded.rows)
        return rows if is_now else rows.known_at(at_ms)

    answers = await ask_markets(query, "futures", readings)
    pairs = {
        market: (before.last(1), rows.last(1))
        for market, rows in answers.given.items()
        if len(rows) and len(before := rows.known_at(int(rows.time[-1]) - MINUTE_MS))
    }
    if not pairs:
        raise Unavailable("no_data", "It has no earlier reading yet. Ask again in two minutes.")
    start, end = (rows.time for rows in next(iter(pairs.values())))
    markets = {
        market: Held(Series(end, end, {"oi": now["oi"], "before": before["oi"]}))
        for market, (before, now) in pairs.items()
        if max(abs(before.time - start), abs(now.time - end)) < MINUTE_MS // 2
    }
    left_out = {name: error.message for name, error in answers.failed.items()}
    left_out |= {
        m.id: f"It has no reading from {iso(start[0])}." for m in answers.given if m not in markets
    }
    lineup = Lineup(query.symbol.instrument, Series(end, end, {}), markets, left_out)
    columns = _change(lineup.total("oi"), lineup.total("before"))
    columns["window_s"] = (end - start) / SECOND_MS
    return Reading(Series(end, end, columns), lineup.provenance(), {"window_start_at": start})


@declare(
    family="derivatives",
    contents="longs over shorts, by account",
    route="/v1/long-short-ratio",
    target="symbol",
    counts="buckets",
    has_history=True,
    timeframes=STEPS[1:],
    script_columns=_RATIOS,
)
async def long_short_ratio(query: Query) -> Reading:
    answers = await all_states(query, "positioning")
    if not answers.failed and all(market.venue == "HYPERLIQUID" for market in answers.given):
        raise Unavailable("not_applicable", "Hyperliquid does not publish it.")
    lineup = line_up(query, answers, query.interval.ms)
    # No venue tells how many accounts it has, so their ratios cannot be weighed: one stands.
    first, held = next(iter(lineup.markets.items()))
    return lineup.only([first]).reading(query, {name: held.rows[name] for name in _RATIOS})
