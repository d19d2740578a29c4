"""The size of the whole crypto market, and of one coin."""

import numpy as np

from tapeline.core.interval import DAY
from tapeline.fields.field import STEPS, Query, Reading, Unavailable, declare
from tapeline.fields.gauges import gauge_state, now_or_daily, recorded_gauge
from tapeline.fields.published import instants, with_columns
from tapeline.market.search import is_crypto
from tapeline.sources.publishers import coingecko

_GLOBAL = recorded_gauge("global_market", coingecko.GLOBAL)
_SUPPLIES = ("circulating_supply", "total_supply", "max_supply")


@declare(
    family="price_volume",
    contents="total cap, dominance",
    route="/v1/global",
    counts="readings",
    has_history=True,
    timeframes=STEPS[-3:],
    timeframe_use="if_named",
    script_columns=tuple(coingecko.GLOBAL.typical),
    main_columns=("market_cap_total_usd", "btc_dominance_pct"),
)
async def global_market(query: Query) -> Reading:
    return await gauge_state(query, _GLOBAL, coingecko.GLOBAL)


@declare(
    family="tokenomics",
    contents="supply, cap, FDV",
    route="/v1/tokenomics",
    target="symbol",
    counts="days",
    plan_step=DAY,
    has_history=True,
    script_columns=(*_SUPPLIES, "market_cap_usd", "fdv_usd"),
    main_columns=("circulating_supply", "market_cap_usd"),
    more_columns="price_usd priced_at coin_id name",
)
async def tokenomics(query: Query) -> Reading:
    instrument = query.symbol.instrument
    coin = instrument.asset.upper()
    if not is_crypto(instrument):
        raise Unavailable("not_applicable", f"{instrument.id} is not a coin.")
    try:
        reading = await now_or_daily(query, coingecko.supply(coin), coingecko.supply_history(coin))
    except coingecko.UnknownCoin:
        raise Unavailable("no_data", f"CoinGecko lists no coin {coin}.") from None
    rows, is_stable = reading.series, coin in coingecko.STABLECOINS
    price = np.ones(len(rows)) if is_stable else rows["price_usd"]
    diluted = np.where(np.isnan(rows["max_supply"]), rows["total_supply"], rows["max_supply"])
    columns = {name: rows[name] for name in _SUPPLIES} | {
        "price_usd": price,
        "market_cap_usd": rows["circulating_supply"] * price,
        "fdv_usd": diluted * (np.nan if is_stable else price),
    }
    priced = rows.columns.get("priced_at", rows.time)
    reading.series = with_columns(rows, columns)
    reading.other_columns = {"priced_at": instants(priced), **reading.other_columns}
    return reading
