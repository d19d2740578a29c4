"""What the takers did, from the bars that tell it, and how far the venues' prices were apart."""

import asyncio
from dataclasses import replace
from typing import Any

import numpy as np

from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.core.interval import MINUTE
from tapeline.core.series import Floats, Series
from tapeline.core.table import Table, rounded_array
from tapeline.core.times import DAY_MS, MINUTE_MS, SECOND_MS
from tapeline.fields.buckets import ratio
from tapeline.fields.field import STEPS, Query, Reading, Unavailable, declare
from tapeline.fields.venues.bars import market_bars, read_bars
from tapeline.fields.venues.lineup import Lineup, first_failure, line_up, weighted
from tapeline.fields.venues.open_interest import known_weights, open_interest_weights
from tapeline.market.venues import Answers, Market, Venues

TRADE_FLOWS = ("trade_count", "volume", "buy_volume", "sell_volume", "net_volume")
_BUCKETS: dict[str, Any] = {
    "target": "symbol",
    "counts": "buckets",
    "has_history": True,
    "timeframes": STEPS,
    "closes_with_bar": True,
}
_TRADE_BUCKETS = _BUCKETS | {
    "ceiling": 1440,
    "takes": ("live",),
    "script_columns": (*TRADE_FLOWS, "avg_trade_size", "trade_rate"),
    "main_columns": ("trade_count", "volume", "net_volume"),
    "flows": TRADE_FLOWS,
}
_MINUTES_SHOWN_MS = DAY_MS


async def _telling(query: Query, market: Market, column: str) -> tuple[Lineup, Floats]:
    """The markets whose bars have a column, and their share of all the markets' volume."""
    answers, step_ms = await market_bars(query, market), query.interval.ms
    given = {m: held for m, held in answers.given.items() if column in held.rows.columns}
    if not given:
        if failure := first_failure(answers.failed.values()):
            raise failure
        if all(len(held.rows) for held in answers.given.values()):
            what = "taker side" if column == "buy_volume" else "count of trades"
            ids = ", ".join(market.id for market in answers.given)
            raise Unavailable("not_applicable", f"The bars of {ids} have no {what}.")
    lineup = line_up(query, Answers(given, answers.failed), step_ms, are_flows=True)
    whole = lineup
    if len(given) < len(answers.given):
        anchor = next(iter(lineup.markets))
        everyone = Answers(answers.given | {anchor: lineup.markets[anchor]})
        whole = line_up(query, everyone, step_ms, anchor=anchor, are_flows=True)
    return lineup, ratio(lineup.total("volume"), whole.total("volume"))


def _sides(lineup: Lineup) -> dict[str, Floats]:
    bought = lineup.total("buy_volume")
    return {"buy_volume": bought, "sell_volume": lineup.total("volume") - bought}


@declare(
    **_BUCKETS,
    contents="taker buys minus sells",
    route="/v1/cvd",
    takes=("market", "live"),
    script_columns=("net_volume", "buy_volume", "sell_volume"),
    main_columns=("buy_volume", "sell_volume", "net_volume"),
    flows=("buy_volume", "sell_volume", "net_volume"),
    more_columns="cumulative_net_volume buy_sell_coverage_ratio cvd_series",
)
async def cvd(query: Query) -> Reading:
    (lineup, coverage), minutes = await asyncio.gather(
        _telling(query, query.options["market"], "buy_volume"), _minutes(query)
    )
    columns = _sides(lineup)
    net = columns["net_volume"] = columns["buy_volume"] - columns["sell_volume"]
    # A history reads one row more than it shows, which is no part of the running total.
    unshown = int(query.mode == "history" and len(net) == query.count)
    columns["cumulative_net_volume"] = np.cumsum(np.append(np.zeros(unshown), net[unshown:]))
    reading = lineup.reading(query, columns | {"buy_sell_coverage_ratio": coverage})
    if query.mode != "script":
        running = _running_net(lineup, minutes, query.at_ms)
        reading.other_columns = {**reading.other_columns, "cvd_series": running}
    return reading


async def _minutes(query: Query) -> dict[Instrument, Series]:
    """The minute bars of the newest buckets, up to a day of them, where they tell the side."""
    if query.mode == "script":
        return {}
    step_ms = query.interval.ms
    end_ms = min(-(-query.end_ms // step_ms), query.at_ms // step_ms + query.live) * step_ms
    span_ms = min(_MINUTES_SHOWN_MS, (query.count or 1440) * step_ms)
    start_ms = max(query.start_ms, end_ms - span_ms)
    minutes = replace(query, timeframe=MINUTE, count=None, start_ms=start_ms, end_ms=end_ms)

    async def read(market: Instrument) -> Series:
        return (await read_bars(minutes, market)).series if market.order_flow else Series.empty()

    return (await query.parts[Venues].ask(query.symbol, query.options["market"], read)).given


def _running_net(
    lineup: Lineup, minutes: dict[Instrument, Series], at_ms: int
) -> list[list[float] | None]:
    """For each bucket, the net since its start at each minute; None where a minute is missing."""
    running: list[list[float] | None] = [None] * len(lineup)
    for row in range(len(lineup) - 1, -1, -1):
        start_ms, end_ms = lineup.rows.time[row], min(lineup.rows.available[row], at_ms + 1)
        parts = {
            m: minutes.get(m, Series.empty()).between(start_ms, end_ms) for m in lineup.markets
        }
        if all(len(part) == -(-(end_ms - start_ms) // MINUTE_MS) for part in parts.values()):
            nets = [(2 * p["buy_volume"] - p["volume"]) * lineup.scale(m) for m, p in parts.items()]
            running[row] = rounded_array(np.round(np.sum(nets, axis=0).cumsum(), 8)).tolist()
        elif start_ms < lineup.rows.available[-1] - _MINUTES_SHOWN_MS:
            break
    return running


@declare(
    **_BUCKETS,
    contents="share of taker buys",
    route="/v1/buy-sell-ratio",
    takes=("market",),
    script_columns=("buy_ratio", "buy_volume", "sell_volume"),
    main_columns=("buy_volume", "sell_volume", "buy_ratio"),
    flows=("buy_volume", "sell_volume"),
    more_columns="buy_sell_coverage_ratio",
)
async def buy_sell_ratio(query: Query) -> Reading:
    lineup, coverage = await _telling(query, query.options["market"], "buy_volume")
    columns = _sides(lineup)
    columns["buy_ratio"] = ratio(columns["buy_volume"], lineup.total("volume"))
    return lineup.reading(query, columns | {"buy_sell_coverage_ratio": coverage})


@declare(
    **_BUCKETS,
    contents="volume per trade",
    route="/v1/trades/avg-size",
    takes=("market",),
    script_columns=("avg_trade_size", "volume", "trade_count"),
    flows=("volume", "trade_count"),
)
async def trades_avg_size(query: Query) -> Reading:
    lineup, _ = await _telling(query, query.options["market"], "trades")
    volume, count = lineup.total("volume"), lineup.total("trades", is_quantity=False)
    columns = {"volume": volume, "trade_count": count, "avg_trade_size": ratio(volume, count)}
    return lineup.reading(query, columns)


def trade_columns(
    count: Floats, volume: Floats, bought: Floats, seconds: Floats
) -> dict[str, Floats]:
    return {
        "trade_count": count,
        "volume": volume,
        "buy_volume": bought,
        "sell_volume": volume - bought,
        "net_volume": 2 * bought - volume,
        "avg_trade_size": ratio(volume, count),
        "trade_rate": ratio(count, seconds),
    }


async def _trade_buckets(query: Query, market: Market) -> Reading:
    try:
        lineup, _ = await _telling(query, market, "buy_volume")
    except Unavailable:
        lineup, _ = await _telling(query, market, "trades")
    rows = lineup.rows
    columns = trade_columns(
        lineup.total("trades", is_quantity=False),
        lineup.total("volume"),
        lineup.total("buy_volume"),
        (np.minimum(rows.available, query.at_ms) - rows.time) / SECOND_MS,
    )
    return lineup.reading(query, columns)


@declare(**_TRADE_BUCKETS, contents="trade count, rate, sides", route="/v1/trades/kline")
async def trades_kline(query: Query) -> Reading:
    return await _trade_buckets(query, "all")


@declare(**_TRADE_BUCKETS, contents="trades_kline, spot", route="/v1/trades/kline/spot")
async def trades_kline_spot(query: Query) -> Reading:
    return await _trade_buckets(query, "spot")


@declare(**_TRADE_BUCKETS, contents="trades_kline, perpetuals", route="/v1/trades/kline/futures")
async def trades_kline_futures(query: Query) -> Reading:
    return await _trade_buckets(query, "futures")


@declare(
    **_BUCKETS,
    contents="price gap between venues",
    route="/v1/spread/interexchange",
    takes=("live",),
    script_columns=("max_spread_bps", "ref_price"),
    main_columns=("ref_price", "max_spread_bps"),
    more_columns="high_price low_price weighting high_venue low_venue venues",
)
async def spread_interexchange(query: Query) -> Reading:
    query = replace(query, resolved=query.symbol._replace(is_bare=_is_everywhere(query)))
    lineup, found = await asyncio.gather(_rivals(query), open_interest_weights(query))
    markets, weights = list(lineup.markets), known_weights(lineup, found)
    weighting = "oi" if len(weights) == len(markets) else "volume"
    if weighting == "volume":
        weights = {market: lineup.quantity(market, "volume") for market in markets}
    prices = np.array([lineup.price(market) for market in markets])
    reference = weighted(prices, weights.values())
    high, low = np.fmax.reduce(prices), np.fmin.reduce(prices)
    columns = {"ref_price": reference, "high_price": high, "low_price": low}
    columns["max_spread_bps"] = 1e4 * ratio(high - low, reference)
    reading = lineup.reading(query, columns)
    if query.mode == "script":
        return reading
    venues = np.array([market.venue.lower() for market in markets])
    each_venue = [
        Table(
            {"venue": [name] * len(own), "price": own, "premium_bps": 1e4 * (own / reference - 1)}
        )
        for name, own in zip(venues.tolist(), prices, strict=True)
    ]
    reading.other_columns = {
        "weighting": [weighting] * len(lineup),
        "high_venue": venues[(prices == high).argmax(axis=0)],
        "low_venue": venues[(prices == low).argmax(axis=0)],
        "venues": list(zip(*(table.to_json() for table in each_venue), strict=True)),
        **reading.other_columns,
    }
    return reading


def _is_everywhere(query: Query) -> bool:
    """A script's instrument always has a venue, and this field has no meaning on one."""
    own = query.symbol.instrument
    return query.symbol.is_bare or (query.mode == "script" and not own.is_simulated)


async def _rivals(query: Query) -> Lineup:
    """The perpetuals if two venues have one, or else the spot markets."""
    failures: list[TapelineError] = []
    market: Market
    for market in ("futures", "spot"):
        try:
            answers = await market_bars(query, market)
            failures += answers.failed.values()
            lineup = line_up(query, answers, query.interval.ms, are_flows=True)
        except Unavailable:
            continue
        except TapelineError as error:
            failures.append(error)
            continue
        if len(lineup.markets) > 1:
            return lineup
    detail = "It takes a pair, with no venue named, that two venues traded in this window."
    raise first_failure(failures) or Unavailable("not_applicable", detail)
