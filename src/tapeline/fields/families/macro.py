"""Economic series from FRED, and the candles of markets that crypto traders watch."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tapeline.core.errors import Problem, UpstreamError, did_you_mean, quoted
from tapeline.core.interval import DAY, Interval
from tapeline.core.series import PRICE_COLUMNS, Series, Times
from tapeline.fields.buckets import newest
from tapeline.fields.field import STEPS, Asked, Query, Reading, declare
from tapeline.fields.published import (
    at_times,
    dates,
    failed_inputs,
    published,
    published_or_failed,
    reading_of,
    refuse_in_demo,
    shown,
    with_columns,
)
from tapeline.market.bars import BarReader
from tapeline.market.publications import Published
from tapeline.market.symbols import Symbols
from tapeline.sources.publishers import fred


class Market(NamedTuple):
    symbol: str
    name: str
    units: str
    volume_kind: str = "none"


MARKETS = {
    "DXY_ICE": Market("YAHOO:DX-Y.NYB", "ICE US dollar index", "index"),
    "PAXGUSDT": Market("PAXGUSDT", "PAX Gold", "USDT", "base"),
    "GOLD": Market("YAHOO:GC=F", "Gold futures", "USD an ounce", "contracts"),
    "SILVER": Market("YAHOO:SI=F", "Silver futures", "USD an ounce", "contracts"),
    "WTI": Market("YAHOO:CL=F", "WTI crude oil futures", "USD a barrel", "contracts"),
    "BRENT": Market("YAHOO:BZ=F", "Brent crude oil futures", "USD a barrel", "contracts"),
    "EURUSD": Market("YAHOO:EURUSD=X", "Euro", "USD"),
    "GBPUSD": Market("YAHOO:GBPUSD=X", "Pound sterling", "USD"),
    "USDJPY": Market("YAHOO:JPY=X", "US dollar in yen", "JPY"),
    "US3M": Market("YAHOO:^IRX", "13-week Treasury bill yield", "percent"),
    "US5Y": Market("YAHOO:^FVX", "5-year Treasury yield", "percent"),
    "US10Y": Market("YAHOO:^TNX", "10-year Treasury yield", "percent"),
    "US30Y": Market("YAHOO:^TYX", "30-year Treasury yield", "percent"),
    "VIX": Market("YAHOO:^VIX", "VIX", "index"),
    "SP500": Market("YAHOO:^GSPC", "S&P 500", "index", "shares"),
    "NASDAQ": Market("YAHOO:^IXIC", "Nasdaq Composite", "index", "shares"),
    "NASDAQ100": Market("YAHOO:^NDX", "Nasdaq-100", "index", "shares"),
}
INTRADAY_STEPS = tuple(step for step in STEPS if step != Interval.parse("30m"))


def _unknown(name: str | None, known: Iterable[str], catalog: str) -> Iterable[Problem]:
    if name is not None and name not in known:
        message = f"Unknown series {quoted(name)}.{did_you_mean(name, known)}"
        where = f' get_system_info lists them, with catalogs ["{catalog}"].'
        yield Problem("series", message + where, "invalid_series")


def _check_series(asked: Asked) -> Iterable[Problem]:
    if asked.name is None and asked.is_history:
        yield Problem("series", "Needed by the history of macro, like DGS10.", "missing_parameter")
    yield from _unknown(asked.name, fred.SERIES, "macro_series")


@declare(
    contents="FRED series; none: the latest of all",
    route="/v1/macro",
    target="series",
    target_is_optional=True,
    counts="observations",
    plan_step=DAY,
    has_history=True,
    check=_check_series,
    script_columns=("value",),
    main_columns=("value",),
    more_columns="series name category frequency units revised_value",
)
async def macro(query: Query) -> Reading:
    ids = [query.name] if query.name else list(fred.SERIES)
    outcomes = dict(zip(ids, await published_or_failed(query, *map(fred.series, ids)), strict=True))
    found = {name: one for name, one in outcomes.items() if isinstance(one, Published)}
    failures = {name: one for name, one in outcomes.items() if isinstance(one, UpstreamError)}
    if not found:
        raise next(iter(failures.values()))
    each = {
        name: _with_revisions(newest(query, one.rows) if query.name else one.rows.last(1), one)
        for name, one in found.items()
    }
    names = [name for name, rows in each.items() for _ in range(len(rows))]
    others = {"series": names} | {
        trait: [getattr(fred.SERIES[name], trait) for name in names]
        for trait in ("name", "category", "frequency", "units")
    }
    reading = reading_of(query, Series.joined(list(each.values())), list(found.values()), others)
    reading.provenance |= failed_inputs(failures)
    reading.is_one_point = query.name is None
    reading.valid_until_ms *= not failures
    return reading


def _with_revisions(rows: Series, held: Published) -> Series:
    """`revised_value` is there only if one of the rows has changed since it was first seen."""
    revised = at_times(held.revised, "value", rows.time)
    revised[revised == rows["value"]] = np.nan
    if np.isnan(revised).all():
        return rows
    return with_columns(rows, {"value": rows["value"], "revised_value": revised})


@declare(
    contents="OHLCV of DXY_ICE, VIX, GOLD...",
    route="/v1/macro/intraday",
    target="series",
    counts="candles",
    has_history=True,
    timeframes=INTRADAY_STEPS,
    check=lambda asked: _unknown(asked.name, MARKETS, "macro_intraday_series"),
    example={"series": "DXY_ICE"},
    script_columns=("close", "open", "high", "low", "volume"),
)
async def macro_intraday(query: Query) -> Reading:
    refuse_in_demo(query, "these markets")
    market = MARKETS[str(query.name)]
    resolved = await query.parts[Symbols].resolve(market.symbol, query.account)
    bars = await query.parts[BarReader].read(
        resolved.instrument,
        query.interval,
        count=query.count,
        start_ms=query.start_ms,
        end_ms=query.end_ms,
        as_of_ms=query.as_of_ms,
    )
    rows = bars.series
    rows = with_columns(rows, {name: rows[name] for name in (*PRICE_COLUMNS, "volume")})
    return Reading(rows, bars.provenance(), {"is_closed": [True] * len(rows)}, bars.valid_until_ms)


_LIQUIDITY = ("net_liquidity_usd", "walcl_usd", "tga_usd", "rrp_usd")


@declare(
    contents="Fed assets - TGA - RRP",
    route="/v1/macro/net-liquidity",
    counts="days",
    plan_step=DAY,
    has_history=True,
    script_columns=_LIQUIDITY,
    main_columns=_LIQUIDITY[:1],
    more_columns="walcl_date tga_date",
)
async def macro_net_liquidity(query: Query) -> Reading:
    inputs = await published(query, *map(fred.series, ("WALCL", "WTREGEN", "RRPONTSYD")))
    assets, account, repos = (each.rows for each in inputs)
    repos = repos.take((_carried(assets, repos) >= 0) & (_carried(account, repos) >= 0))
    assets, account = assets.take(_carried(assets, repos)), account.take(_carried(account, repos))
    walcl, tga, rrp = assets["value"] * 1e6, account["value"] * 1e6, repos["value"] * 1e9
    rows = shown(
        query,
        repos,
        **dict(zip(_LIQUIDITY, (walcl - tga - rrp, walcl, tga, rrp), strict=True)),
        walcl_date=assets.time.astype(float),
        tga_date=account.time.astype(float),
    )
    others = {name: dates(rows[name]) for name in ("walcl_date", "tga_date")}
    return reading_of(query, with_columns(rows, {n: rows[n] for n in _LIQUIDITY}), inputs, others)


def _carried(weekly: Series, daily: Series) -> Times:
    """For each day, the newest week by then that was out when the day's own figure was."""
    by_date = weekly.time.searchsorted(daily.time, side="right")
    return np.minimum(by_date, weekly.available.searchsorted(daily.available, side="right")) - 1
