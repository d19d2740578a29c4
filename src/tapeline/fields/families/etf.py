"""The US spot funds, from their quarterly filings."""

from collections.abc import Iterable, Sequence

import numpy as np

from tapeline.core.errors import Problem, UpstreamError, quoted
from tapeline.core.interval import DAY
from tapeline.core.series import Series
from tapeline.core.settings import Settings
from tapeline.fields.buckets import newest, ratio
from tapeline.fields.field import Asked, Query, Reading, Unavailable, declare
from tapeline.fields.option_records import check_asset
from tapeline.fields.published import (
    at_times,
    dates,
    failed_inputs,
    published_or_failed,
    reading_of,
    refuse_in_demo,
    with_columns,
)
from tapeline.market.publications import Published
from tapeline.sources.publishers import coinmetrics
from tapeline.sources.publishers.edgar import EDGAR, FORMS, FUNDS, filing_url, filings

_NUMBERS = ("shares_outstanding", "nav_per_share_usd", "net_assets_usd", "holdings")
_TOTALS = ("net_assets_usd", "holdings")


def _tickers(asset: str | None) -> list[str]:
    return [ticker for ticker, fund in FUNDS.items() if fund.asset == asset]


def _check(asked: Asked) -> Iterable[Problem]:
    yield from check_asset(asked)
    ticker, known = asked.options["ticker"], _tickers(asked.name)
    if ticker and known and ticker.strip().upper() not in known:
        yield Problem("ticker", f"Give one of {', '.join(known)}, not {quoted(ticker)}.")


@declare(
    contents="spot ETFs' quarterly holdings",
    route="/v1/etf/fundamentals",
    target="asset",
    counts="filings",
    plan_step=DAY,
    has_history=True,
    takes=("ticker",),
    check=_check,
    script_columns=(*_TOTALS, "fund_count"),
    main_columns=_TOTALS,
    more_columns=(
        "shares_outstanding nav_per_share_usd ticker issuer is_holdings_estimated form "
        "filed_date filing_url"
    ),
)
async def etf_fundamentals(query: Query) -> Reading:
    """The current value is each fund's newest filing. A script reads their sums."""
    refuse_in_demo(query, "filings")
    if setting := EDGAR.missing_setting(query.parts[Settings]):
        raise Unavailable("no_api_key", f"SEC EDGAR asks for your e-mail address: set {setting}.")
    asked = query.options["ticker"]
    tickers = [asked.strip().upper()] if asked else _tickers(query.name)
    price = coinmetrics.PRICE[str(query.name)]
    *outcomes, prices = await published_or_failed(query, *map(filings, tickers), price)
    by_ticker = dict(zip(tickers, outcomes, strict=True))
    funds = {ticker: one for ticker, one in by_ticker.items() if isinstance(one, Published)}
    failures = {ticker: one for ticker, one in by_ticker.items() if isinstance(one, UpstreamError)}
    # A fund that is missing from a script's sum would look like an outflow.
    if not funds or (failures and query.mode == "script"):
        raise next(iter(failures.values()))
    closes = prices.rows if isinstance(prices, Published) else Series.empty()
    each = [_completed(one.rows, place, closes) for place, one in enumerate(funds.values())]
    if query.mode == "script":
        return reading_of(query, newest(query, _sums(each)), list(funds.values()))
    rows = Series.joined([one.last(1) if query.mode == "current" else one for one in each])
    if query.mode == "current":
        rows = rows.take(np.argsort(-rows["net_assets_usd"]))
    else:
        rows = newest(query, rows.take(np.lexsort((rows["net_assets_usd"], rows.time))))
    shown = [list(funds)[int(place)] for place in rows["fund"]]
    others = {
        "ticker": shown,
        "issuer": [FUNDS[ticker].issuer for ticker in shown],
        "is_holdings_estimated": rows["is_estimated"] == 1,
        "form": [FORMS[int(form)] for form in rows["form"]],
        "filed_date": dates(rows["filed_ms"]),
        "filing_url": list(map(filing_url, shown, rows["filer"], rows["serial"])),
    }
    inputs = list(funds.values())
    if isinstance(prices, UpstreamError):
        failures |= {"price": prices} if np.isnan(rows["holdings"]).any() else {}
    elif rows["is_estimated"].any():
        inputs.append(prices._replace(first_fetched_ms=0))
    numbers = with_columns(rows, {name: rows[name] for name in _NUMBERS})
    reading = reading_of(query, numbers, inputs, others)
    reading.provenance |= failed_inputs(failures)
    reading.is_one_point = query.mode == "current"
    reading.valid_until_ms *= not failures
    return reading


def _completed(rows: Series, place: int, closes: Series) -> Series:
    """With the figures that a filing leaves out worked out from the others."""
    assets, shares, nav = (rows[name] for name in ("net_assets_usd", *_NUMBERS[:2]))
    guessed = ratio(assets, at_times(closes, "value", rows.time))
    # Some sponsors use the tags for coins for something else.
    is_estimated = np.isnan(rows["holdings"]) | (abs(ratio(rows["holdings"], guessed) - 1) > 0.2)
    columns = {
        "shares_outstanding": np.where(np.isnan(shares), np.rint(ratio(assets, nav)), shares),
        "nav_per_share_usd": np.where(np.isnan(nav), ratio(assets, shares), nav),
        "holdings": np.where(is_estimated, guessed, rows["holdings"]),
        "is_estimated": 1.0 * (is_estimated & np.isfinite(guessed)),
        "fund": np.full(len(rows), float(place)),
    }
    return with_columns(rows, {**rows.columns, **columns})


def _sums(funds: Sequence[Series]) -> Series:
    """At each filing, the sums over every fund's newest one."""
    times = np.unique(np.concatenate([fund.available for fund in funds]))
    columns = {name: np.zeros(len(times)) for name in (*_TOTALS, "fund_count")}
    for fund in funds:
        filed = fund.available.searchsorted(times, side="right")
        columns["fund_count"] += filed > 0
        for name in _TOTALS:
            columns[name] += np.insert(fund[name], 0, 0)[filed]
    return Series(times, times, columns)
