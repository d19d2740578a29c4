"""Yahoo's chart and search routes.

    exchange.add("YAHOO:AAPL", "1d", bars, calendar="XNYS", facts={"splits": [(day_ms, 4)]})

The bars are as traded: once a split's day has opened, earlier ones are served adjusted. The other
facts are `delay_ms`, `lag_ms` (from a split to the rewrite) and
 fields of the chart's `meta`.
"""

import numpy as np

from tapeline.core.calendar import EXTENDED_NEW_YORK, calendar_named
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS
from tapeline.core.times import DAY_MS
from tests.support.exchange.replies import Reply

REACH_DAYS = {"1m": 30, "2m": 60, "5m": 60, "15m": 60, "30m": 60, "1h": 730}
OWN_FACTS = ("splits", "delay_ms", "lag_ms")
STOCK = {"instrumentType": "EQUITY", "exchangeName": "NMS", "currency": "USD", "priceHint": 2}
COIN = STOCK | {"instrumentType": "CRYPTOCURRENCY", "exchangeName": "CCC"}


def error(status, code, description):
    body = {"chart": {"result": None, "error": {"code": code, "description": description}}}
    return Reply(body, status)


def chart(exchange, request):
    query, now_ms = request.query, exchange.clock.now_ms()
    market = exchange.markets.get(f"YAHOO:{request.address.rpartition('/')[2].upper()}")
    if market is None:
        return error(404, "Not Found", "No data found, symbol may be delisted")
    name, interval = query["interval"], Interval.parse(query["interval"])
    start = int(query["period1"]) * 1000 if "period1" in query else now_ms - 5 * DAY_MS
    end = int(query["period2"]) * 1000 if "period2" in query else now_ms + 1
    too_old = name in REACH_DAYS and start < now_ms - REACH_DAYS[name] * DAY_MS
    if too_old or (name == "1m" and end - start > 8 * DAY_MS):
        return error(422, "Unprocessable Entity", f"{name} data not available for this range.")
    calendar = calendar_named(market.calendar)
    seen_ms = now_ms - market.facts.get("delay_ms", 0)
    bars = market.bars(interval, seen_ms)
    meta = _meta(market, calendar) | {"dataGranularity": name}
    if "period2" in query and end < (meta["firstTradeDate"] or 0) * 1000:
        return error(400, "Bad Request", "Data doesn't exist for startDate = 1, endDate = 2")
    stamps = bars.time if interval.is_intraday else calendar.session_opens(bars.time)
    splits = [
        (int(calendar.session_opens(np.array([day]))[0]), ratio)
        for day, ratio in market.facts.get("splits", [])
    ]
    splits = [(at, ratio) for at, ratio in splits if at <= now_ms]
    applied = [split for split in splits if split[0] + market.facts.get("lag_ms", 0) <= now_ms]
    factor = np.prod([np.where(stamps < at, ratio, 1) for at, ratio in applied], axis=0)
    columns = {key: (bars[key] / factor).astype(np.float32) for key in PRICE_COLUMNS}
    columns["volume"] = np.nan_to_num(bars["volume"] * factor).astype(np.int64)
    asked = (start <= stamps) & (stamps < end)
    if market.calendar == EXTENDED_NEW_YORK and interval.is_intraday:
        regular = calendar_named("XNYS").in_session(stamps)
        columns["volume"] *= regular
        asked &= regular | (query.get("includePrePost") == "true")
    times = (stamps[asked] // 1000).tolist()
    quote = {key: column[asked].tolist() for key, column in columns.items()}
    if interval.is_intraday and len(bars):  # The latest trade comes along with any range.
        meta["regularMarketTime"] = int(min(seen_ms, bars.available[-1])) // 1000
        times.append(meta["regularMarketTime"])
        for key, values in quote.items():
            values.append(0 if key == "volume" else float(columns["close"][-1]))
    result = {"meta": meta, "indicators": {"quote": [quote if times else {}]}}
    events = {
        str(at // 1000): {"date": at // 1000, "numerator": ratio, "denominator": 1}
        for at, ratio in splits
        if start <= at < end and "split" in query.get("events", "")
    }
    result |= {"timestamp": times} if times else {}
    result |= {"events": {"splits": events}} if events else {}
    return {"chart": {"result": [result], "error": None}}


def _meta(market, calendar):
    firsts = [int(bars.time[0]) // 1000 for bars in market.series.values() if len(bars)]
    return (
        (COIN if market.calendar == "24/7" else STOCK)
        | {"symbol": market.ticker, "exchangeTimezoneName": calendar.zone}
        | {"firstTradeDate": min(firsts, default=None)}
        | {key: fact for key, fact in market.facts.items() if key not in OWN_FACTS}
    )


def search(exchange, request):
    text = request.query["q"].lower()
    hits = [
        {"symbol": market.ticker, "isYahooFinance": True}
        for market in exchange.listed("YAHOO")
        if text in f"{market.ticker} {market.facts.get('longName', '')}".lower()
    ]
    return {"count": len(hits), "quotes": hits[: int(request.query.get("quotesCount", 6))]}


ROUTES = {
    "query?.finance.yahoo.com/v8/finance/chart/*": chart,
    "query?.finance.yahoo.com/v1/finance/search": search,
}
