"""Fear and greed, and CoinMarketCap's indices."""

from functools import partial

import numpy as np

from tapeline.core.interval import DAY
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS
from tapeline.fields.buckets import newest
from tapeline.fields.field import Query, Reading, declare
from tapeline.fields.gauges import now_or_daily
from tapeline.fields.published import (
    change_pct,
    days_before,
    labels,
    published,
    reading_of,
    with_columns,
)
from tapeline.sources.publishers import alternative, coinmarketcap

_index = partial(
    declare,
    counts="days",
    plan_step=DAY,
    has_history=True,
    script_columns=("value",),
    main_columns=("value",),
)
_YEAR_DAYS = 365


def _with_moods(reading: Reading) -> Reading:
    rows = reading.series
    reading.other_columns = {"label": [alternative.MOODS[round(m)] for m in rows["mood"].tolist()]}
    reading.series = with_columns(rows, {"value": rows["value"]})
    return reading


@_index(
    contents="alternative.me, 0-100",
    route="/v1/fear-greed",
    integers=("value",),
    more_columns="label",
)
async def fear_greed(query: Query) -> Reading:
    (days,) = await published(query, alternative.FEAR_GREED)
    return _with_moods(reading_of(query, newest(query, days.rows), [days]))


@_index(
    contents="CMC's, 0-100", route="/v1/fear-greed/cmc", integers=("value",), more_columns="label"
)
async def fear_greed_cmc(query: Query) -> Reading:
    gauge, days = coinmarketcap.FEAR_GREED_NOW, coinmarketcap.FEAR_GREED
    return _with_moods(await now_or_daily(query, gauge, days))


@_index(
    contents="0-100",
    route="/v1/altcoin-season",
    integers=("value", "year_low", "year_high"),
    more_columns="altcoin_market_cap_usd label",
)
async def altcoin_season(query: Query) -> Reading:
    def with_year(rows: Series) -> Series:
        """The extremes of a year are known once a year is held."""
        starts = rows.time.searchsorted(rows.time - (_YEAR_DAYS - 1) * DAY_MS)
        years = [rows["value"][start : end + 1] for end, start in enumerate(starts)]
        ends = [(y.min(), y.max()) if len(y) >= _YEAR_DAYS - 5 else (np.nan,) * 2 for y in years]
        lows, highs = np.reshape(ends, (-1, 2)).T
        return with_columns(rows, {**rows.columns, "year_low": lows, "year_high": highs})

    reading = await now_or_daily(query, coinmarketcap.SEASON_NOW, coinmarketcap.SEASON, with_year)
    value = reading.series["value"]
    reading.other_columns = {
        "label": labels(value, "neutral", altcoin_season=value >= 75, bitcoin_season=value <= 25)
    }
    return reading


async def _market_index(query: Query, name: str) -> Reading:
    def with_change(rows: Series) -> Series:
        change = change_pct(rows["value"], days_before(rows, "value", 1))
        return with_columns(rows, {"value": rows["value"], "change_24h_pct": change})

    return await now_or_daily(query, *coinmarketcap.INDICES[name], with_change)


@_index(
    contents="index",
    route="/v1/cmc20",
    script_columns=("value", "change_24h_pct"),
    more_columns="constituents",
)
async def cmc20(query: Query) -> Reading:
    return await _market_index(query, "cmc20")


@_index(
    contents="index",
    route="/v1/cmc100",
    script_columns=("value", "change_24h_pct"),
    more_columns="constituents",
)
async def cmc100(query: Query) -> Reading:
    return await _market_index(query, "cmc100")
