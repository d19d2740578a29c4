"""The latest trades, from as far back as each venue's route goes."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np

from tapeline.core.instrument import Instrument
from tapeline.core.series import Series
from tapeline.core.times import SECOND_MS, iso
from tapeline.fields.families.microstructure import TRADE_FLOWS, trade_columns
from tapeline.fields.field import Query, Reading, Unavailable, declare
from tapeline.fields.venues.events import LARGE_USD, merged_events, value_usd
from tapeline.fields.venues.lineup import ask_markets, first_failure, market_provenance
from tapeline.market.flow import FlowReader
from tapeline.market.venues import Market
from tapeline.sources.flow.flow import MAX_TRADES, sums_at

_TRADES: dict[str, Any] = {
    "target": "symbol",
    "counts": "trades",
    "ceiling": MAX_TRADES,
    "flows": ("quantity", "value_usd"),
}
_SEARCHED = 5000
_SHORT = "Its latest trades do not reach back as far as these."

Tapes = dict[Instrument, Series]


async def _tapes(query: Query, market: Market, count: int) -> tuple[Tapes, dict[str, str]]:
    reader = query.parts[FlowReader]
    answers = await ask_markets(query, market, lambda m: reader.trades(m, count, query.as_of_ms))
    tapes = {market: rows for market, rows in answers.given.items() if len(rows)}
    if not tapes:
        detail = "No trades are served for this time."
        raise first_failure(answers.failed.values()) or Unavailable("no_data", detail)
    return tapes, {name: error.message for name, error in answers.failed.items()}


def _reaching(tapes: Tapes, start_ms: int, left_out: dict[str, str]) -> Tapes:
    left_out |= {market.id: _SHORT for market, rows in tapes.items() if rows.time[0] > start_ms}
    return {market: rows for market, rows in tapes.items() if rows.time[0] <= start_ms}


def _listed(query: Query, tapes: Tapes, rows: Series, said: Mapping[str, Any]) -> Reading:
    markets = list(tapes)
    ids = [
        blake2b(f"{markets[int(place)].id} {native:.0f}".encode(), digest_size=8).hexdigest()
        for place, native in zip(rows["market"].tolist(), rows["id"].tolist(), strict=True)
    ]
    columns = {"price": rows["price"], "quantity": rows["quantity"]}
    columns["value_usd"] = value_usd(query, rows)
    sides = np.where(rows["is_buy"] == 1, "buy", "sell")
    return Reading(replace(rows, columns=columns), dict(said), {"side": sides, "id": ids})


async def _latest(query: Query, market: Market) -> Reading:
    count = query.count or 1
    tapes, left_out = await _tapes(query, market, count)
    longest_ms = max(tapes.values(), key=len).time[0]
    while True:
        rows = merged_events(query, tapes).between(longest_ms, query.end_ms).last(count)
        if len(reaching := _reaching(tapes, rows.time[0], left_out)) == len(tapes):
            said = market_provenance(tapes, left_out) | {"as_of": iso(query.at_ms)}
            return _listed(query, tapes, rows, said)
        tapes = reaching


@declare(
    **_TRADES,
    contents="spot trades, taker side",
    route="/v1/trades/spot",
    more_columns="price side id",
)
async def trades_spot(query: Query) -> Reading:
    return await _latest(query, "spot")


@declare(
    **_TRADES, contents="perpetual trades", route="/v1/trades/futures", more_columns="price side id"
)
async def trades_futures(query: Query) -> Reading:
    return await _latest(query, "futures")


@declare(
    **_TRADES,
    contents="perp trades over min_usd",
    route="/v1/trades/large",
    takes=("min_usd",),
    more_columns="price side id",
)
async def trades_large(query: Query) -> Reading:
    least = LARGE_USD if query.options["min_usd"] is None else query.options["min_usd"]
    tapes, left_out = await _tapes(query, "futures", max(_SEARCHED, query.count or 1))
    rows = merged_events(query, tapes)
    said = market_provenance(tapes, left_out) | {"as_of": iso(query.at_ms), "min_usd": least}
    said["searched_since"] = {market.id: iso(tape.time[0]) for market, tape in tapes.items()}
    large = rows.take(value_usd(query, rows) >= least).last(query.count or 1)
    if not len(large):
        detail = f"None of the last {len(rows):,} trades was worth {least:,.0f} USD."
        raise Unavailable("no_data", detail)
    return _listed(query, tapes, large, said)


@declare(
    contents="trades_kline per second",
    route="/v1/trades/kline/futures/seconds",
    target="symbol",
    counts="seconds",
    main_columns=("trade_count", "volume", "net_volume"),
    flows=TRADE_FLOWS,
    more_columns="avg_trade_size trade_rate",
)
async def trades_kline_futures_seconds(query: Query) -> Reading:
    # A reply may be a second old, so the second before this one may not be whole in it.
    end_ms = (query.at_ms // SECOND_MS - (query.as_of_ms is None)) * SECOND_MS
    start_ms = end_ms - (query.count or 1) * SECOND_MS
    tapes, left_out = await _tapes(query, "futures", 1000)
    lead = next(iter(tapes.values()))
    if lead.time[0] >= start_ms:
        needed = 1.5 * len(lead) * (query.at_ms - start_ms) / max(query.at_ms - lead.time[0], 1)
        tapes, left_out = await _tapes(query, "futures", min(MAX_TRADES, int(needed)))
    oldest_ms = int(next(iter(tapes.values())).time[0])
    start_ms = min(max(start_ms, (oldest_ms // SECOND_MS + 1) * SECOND_MS), end_ms)
    tapes = _reaching(tapes, max(start_ms - 1, oldest_ms), left_out)
    rows = merged_events(query, tapes).between(start_ms, end_ms)
    times = np.arange(start_ms, end_ms, SECOND_MS)
    fills, places = np.nan_to_num(rows["fills"], nan=1), (rows.time - start_ms) // SECOND_MS
    count, volume, bought = (
        sums_at(places, weights, len(times))
        for weights in (fills, rows["quantity"], rows["quantity"] * rows["is_buy"])
    )
    columns = trade_columns(count, volume, bought, np.ones(len(times)))
    said = market_provenance(tapes, left_out) | {"as_of": iso(end_ms)}
    if len(times) < (query.count or 1):
        said["note"] = f"The trades that are served reach back to {iso(oldest_ms)}."
    return Reading(Series(times, times + SECOND_MS, columns), said, {"is_closed": times < end_ms})
