"""CoinMarketCap's own indices, on its keyless routes."""

import asyncio
from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, iso, to_ms
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Gauge, Publisher, Taken, Web, after, day_of, rows_of
from tapeline.sources.publishers.alternative import DatedMood, Mood, Percent, mood_rows

T = TypeVar("T")
COINMARKETCAP = Publisher(
    "CoinMarketCap",
    "sentiment",
    Rate(20, 0.4),
    ("fear_greed_cmc", "altcoin_season", "cmc20", "cmc100"),
    "credit CoinMarketCap",
)
_MOOD_PAGE, _MOST_MOOD_PAGES = 500, 20
_INDEX_PAGE_MS = 10 * DAY_MS
_INDEX_REACH_MS = 90 * DAY_MS  # At ten rows a request, more would meet the rate limit.
_RATE_LIMIT_CODES = range(1008, 1012)


class _Status(Struct):
    error_code: int
    error_message: str | None = None


class _Reply(Struct):
    status: _Status
    data: Any = None


async def _get(web: Web, path: str, shape: type[T], **query: Any) -> T:
    url = f"https://pro-api.coinmarketcap.com/public-api/{path}"
    reply = await COINMARKETCAP.get(web, url, _Reply, params=query)
    if reply.status.error_code in _RATE_LIMIT_CODES:
        raise COINMARKETCAP.upstream(web).pause()
    if reply.status.error_code:
        raise COINMARKETCAP.invalid(f"the error {str(reply.status.error_message)[:200]!r}")
    return COINMARKETCAP.shaped(reply.data, shape)


def _gauge(name: str, take: Any, **typical: float) -> Gauge:
    name = f"coinmarketcap/{name}/now"
    return Gauge(
        name=name, publisher=COINMARKETCAP, take=take, typical=typical, every_ms=5 * MINUTE_MS
    )


def _daily(name: str, fetch: Any, **typical: float) -> Dataset:
    # It does not say when in the day a row was taken, so the row counts as the day's last value.
    return Dataset(
        name=f"coinmarketcap/{name}/daily",
        publisher=COINMARKETCAP,
        fetch=fetch,
        typical=typical,
        published=after(DAY_MS + 6 * HOUR_MS),
        refresh_ms=3 * HOUR_MS,
    )


async def _mood_now(web: Web) -> Taken:
    latest = await _get(web, "v3/fear-and-greed/latest", Mood)
    return Taken({"value": latest.value, "mood": latest.mood})


async def _moods(web: Web, held_ms: int | None) -> Series:
    days: list[DatedMood] = []
    for _ in range(_MOST_MOOD_PAGES):
        path = "v3/fear-and-greed/historical"
        page = await _get(web, path, list[DatedMood], start=len(days) + 1, limit=_MOOD_PAGE)
        days += page
        rows = mood_rows(days)
        if len(page) < _MOOD_PAGE or (held_ms is not None and rows.time[0] <= held_ms):
            return rows
    raise COINMARKETCAP.invalid("pages without end")


FEAR_GREED_NOW = _gauge("fear-greed", _mood_now, value=50, mood=2)
FEAR_GREED = _daily("fear-greed", _moods, value=50, mood=2)


class _Season(Struct):
    altcoin_index: Percent
    altcoin_marketcap: float | None


class _SeasonNow(_Season):
    yearly_high: Percent
    yearly_low: Percent


class _SeasonDay(_Season):
    timestamp: datetime


class _SeasonDays(Struct):
    points: list[_SeasonDay]


async def _season_now(web: Web) -> Taken:
    now = await _get(web, "v1/altcoin-season-index/latest", _SeasonNow)
    return Taken(
        {
            "value": now.altcoin_index,
            "altcoin_market_cap_usd": now.altcoin_marketcap or None,
            "year_low": now.yearly_low,
            "year_high": now.yearly_high,
        }
    )


async def _seasons(web: Web, _held_ms: int | None) -> Series:
    days = await _get(web, "v1/altcoin-season-index/historical", _SeasonDays, timeframe="90d")
    return rows_of(
        ("value", "altcoin_market_cap_usd"),
        [
            (day_of(to_ms(day.timestamp)), day.altcoin_index, day.altcoin_marketcap or None)
            for day in days.points
        ],
    )


SEASON_NOW = _gauge(
    "altcoin-season", _season_now, value=40, altcoin_market_cap_usd=1e12, year_low=12, year_high=80
)
SEASON = _daily("altcoin-season", _seasons, value=40, altcoin_market_cap_usd=1e12)


class _Constituent(Struct):
    symbol: str
    name: str
    weight: Percent


class _IndexNow(Struct):
    value: float
    value_24h_percentage_change: float
    constituents: list[_Constituent]


class _IndexDay(Struct):
    update_time: datetime
    value: float


def _index(name: str) -> tuple[Gauge, Dataset]:
    async def take(web: Web) -> Taken:
        now = await _get(web, f"v3/index/{name}-latest", _IndexNow)
        members = [
            {"symbol": one.symbol, "name": one.name, "weight_pct": one.weight}
            for one in now.constituents
        ]
        numbers = {"value": now.value, "change_24h_pct": now.value_24h_percentage_change}
        return Taken(numbers, {"constituents": members})

    async def page(web: Web, start_ms: int) -> list[_IndexDay]:
        end_ms = min(start_ms + _INDEX_PAGE_MS - 1, web.now_ms())
        query = {"time_start": iso(start_ms), "time_end": iso(end_ms), "interval": "daily"}
        return await _get(web, f"v3/index/{name}-historical", list[_IndexDay], **query, count=10)

    async def fetch(web: Web, held_ms: int | None) -> Series:
        today_ms = day_of(web.now_ms())
        starts = range(max(held_ms or 0, today_ms - _INDEX_REACH_MS), today_ms, _INDEX_PAGE_MS)
        pages = await asyncio.gather(*(page(web, start_ms) for start_ms in starts))
        days = [(day_of(to_ms(day.update_time)), day.value) for one in pages for day in one]
        return rows_of(("value",), days)

    return _gauge(name, take, value=180, change_24h_pct=0.5), _daily(name, fetch, value=180)


INDICES = {name: _index(name) for name in ("cmc20", "cmc100")}
PROBES = [
    one.probe
    for one in (
        FEAR_GREED_NOW,
        FEAR_GREED,
        SEASON_NOW,
        SEASON,
        INDICES["cmc20"][0],
        *INDICES["cmc100"],
    )
]
