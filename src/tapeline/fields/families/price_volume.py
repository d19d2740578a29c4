"""Candles and price changes."""

import asyncio
from contextlib import suppress

import numpy as np

from tapeline.core.errors import UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.table import Column, rounded
from tapeline.core.times import HOUR_MS
from tapeline.fields.buckets import ratio
from tapeline.fields.field import Query, Reading, Unavailable, declare
from tapeline.fields.venues.bars import held_bars, read_bars
from tapeline.fields.venues.lineup import Held, line_up
from tapeline.market.bars import BarReader
from tapeline.market.reading import Bars
from tapeline.market.venues import Answers, Venues

_CHANGE_WINDOWS = tuple(map(Interval.parse, ("1m", "5m", "15m", "30m", "1h", "4h", "1d", "1w")))
_BLOCK_MS = 4 * HOUR_MS
_VOLUMES = tuple(
    f"{side}volume{market}"
    for market in ("", "_spot", "_futures")
    for side in ("", "buy_", "sell_")
)


@declare(
    contents="OHLC, volume, taker buy/sell",
    route="/v1/klines",
    target="symbol",
    counts="candles",
    has_history=True,
    timeframes="any",
    takes=("live",),
    main_columns=(*PRICE_COLUMNS, "volume"),
    flows=_VOLUMES,
    closes_with_bar=True,
    script_columns=(*PRICE_COLUMNS, *_VOLUMES),
    more_columns="is_volume_estimated buy_ratio",
)
async def klines(query: Query) -> Reading:
    resolved, own = query.symbol, query.symbol.instrument
    read: dict[Instrument, Bars] = {}

    async def ask(market: Instrument) -> Held:
        read[market] = await read_bars(query, market)
        return held_bars(read[market])

    # With a venue named, the volume is that one market's, as its own chart shows it.
    if resolved.is_bare and own.kind in ("spot", "perpetual"):
        answers = await query.parts[Venues].ask(resolved, "all", ask)
    else:
        answers = Answers({own: await ask(own)})
    if own not in answers.given:
        raise answers.failed.get(own.id) or answers.failed[own.source]
    pair, bars = line_up(query, answers, query.interval.ms, anchor=own, are_flows=True), read[own]
    columns = {name: pair.rows[name] for name in PRICE_COLUMNS}
    spot, futures = pair.of_kind(futures=False), pair.of_kind(futures=True)
    for suffix, markets in (("", pair), ("_spot", spot), ("_futures", futures)):
        volume, bought = markets.total("volume"), markets.total("buy_volume")
        columns[f"volume{suffix}"] = volume
        columns[f"buy_volume{suffix}"] = bought
        columns[f"sell_volume{suffix}"] = volume - bought
    provenance = bars.provenance()
    if len(pair.markets) > 1:
        provenance["venues"] = list(dict.fromkeys(market.venue for market in pair.markets))
        provenance["volume_from"] = [market.id for market in pair.markets]
    if pair.left_out:
        provenance["left_out"] = pair.left_out
    if resolved.passed_over:
        provenance["passed_over"] = resolved.passed_over
    sided = pair.only(m for m, held in pair.markets.items() if "buy_volume" in held.rows.columns)
    if 0 < len(sided.markets) < len(pair.markets):
        # The totals are unknown, yet the share on the venues that do tell is worth having.
        columns["buy_ratio"] = ratio(sided.total("buy_volume"), sided.total("volume"))
        provenance["buy_ratio_from"] = [market.id for market in sided.markets]
    flags: dict[str, Column] = {
        "is_closed": np.arange(len(pair)) < len(pair) - bars.forming,
        "is_volume_estimated": [False] * len(pair),
    }
    series = Series(pair.rows.time, pair.rows.available, columns)
    return Reading(series, provenance, flags, pair.valid_until_ms(query.at_ms))


@declare(
    contents="last price, % change 1m-1w",
    route="/v1/price/change",
    target="symbol",
    more_columns="price changes_pct",
)
async def price_change(query: Query) -> Reading:
    reader, instrument = query.parts[BarReader], query.symbol.instrument
    at_ms = query.at_ms
    interval = await reader.finest_interval(instrument, at_ms)
    latest = await reader.read(instrument, interval, count=1, as_of_ms=query.as_of_ms, live=True)
    if not len(latest.series):
        raise Unavailable("no_data", f"{instrument.id} has no bars.")
    price = float(latest.series["close"][-1])
    # Counted back from the last trade, so that a closed market shows its last session's changes.
    priced_ms = min(int(latest.series.available[-1]), latest.as_of_ms)
    earlier = await asyncio.gather(
        *(_price_before(reader, instrument, priced_ms, window) for window in _CHANGE_WINDOWS),
        return_exceptions=True,
    )
    provenance, changes = latest.provenance(), {}
    for window, before in zip(_CHANGE_WINDOWS, earlier, strict=True):
        if isinstance(before, UpstreamError):
            provenance |= {"partial": True, "partial_cause": before.message}
        elif isinstance(before, BaseException):
            raise before
        changes[str(window)] = (
            rounded(100 * (price / before - 1)) if isinstance(before, float) and before else None
        )
    times = np.array([priced_ms])
    series = Series(times, times, {"price": np.array([price])})
    return Reading(series, provenance, {"changes_pct": [changes]})


async def _price_before(
    reader: BarReader, instrument: Instrument, priced_ms: int, window: Interval
) -> float | None:
    """The last close at or before the window's start; None if the bars are too coarse to tell."""
    at_ms = priced_ms - window.ms
    interval = await reader.finest_interval(instrument, at_ms)
    if interval > window:
        return None
    # Whole blocks, so that the next calls find their bars already stored.
    block_ms = at_ms - at_ms % _BLOCK_MS
    with suppress(UpstreamError):
        await reader.read(instrument, interval, start_ms=block_ms, end_ms=block_ms + _BLOCK_MS)
    bars = await reader.read(instrument, interval, count=1, as_of_ms=at_ms)
    if bars.failure:
        raise bars.failure
    return float(bars.series["close"][-1]) if len(bars.series) else None
