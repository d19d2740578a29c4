"""Each venue's order flow, in its own units and order. Give a market what a test needs:

exchange.add(
    "OKX:BTCUSDT.P",
    book=([(99, 2)], [(101, 3)]),  # bids and asks, in coins
    tape=[(time_ms, price, quantity, is_buy)],
    funding=[(time_ms, rate)],
    coming=(rate, hours),
    oi=lambda time_ms: 1000,  # None where the venue has no reading
    longs=lambda time_ms: 0.6,  # the share of accounts
    liquidations=[(time_ms, price, quantity, is_long)],
)
exchange.data["archive"] = {"spot/monthly/klines/...zip": csv_text}
"""

import io
import zipfile
from functools import partial
from hashlib import sha256

from tapeline.core.interval import Interval
from tapeline.core.times import DAY_MS, HOUR_MS
from tests.support.exchange.replies import Reply
from tests.support.exchange.venues import binance, bybit, hyperliquid, kraken, okx
from tests.support.exchange.venues.streams import stamp

CONTRACTS = 100  # OKX's, in one coin


def text(value):
    return f"{value:.12g}"


class Flow:
    """A market's traits as they stand at the stand-in's time."""

    def __init__(self, exchange, market):
        self.market, self.now_ms = market, exchange.clock.now_ms()
        traits = vars(market)
        self.bids, self.asks = traits.get("book", ([], []))
        self.rate, self.hours = traits.get("coming", (0.0001, 8))
        self.oi, self.longs = (traits.get(name, lambda _: None) for name in ("oi", "longs"))
        self.next_ms = (self.now_ms // (self.hours * HOUR_MS) + 1) * self.hours * HOUR_MS

    def past(self, name, start_ms=0, end_ms=2**62):
        last_ms = min(int(end_ms), self.now_ms)
        return [
            row for row in vars(self.market).get(name, []) if int(start_ms) <= row[0] <= last_ms
        ]

    def readings(self, state, period, start_ms, end_ms):
        step = Interval.parse(period.removesuffix("utc")).ms
        times = range(-(-int(start_ms) // step) * step, min(int(end_ms), self.now_ms) + 1, step)
        return [(time, value) for time in times if (value := state(time)) is not None]

    def levels(self, limit, size=1):
        sides = (self.bids, self.asks)
        return [[[text(p), text(q * size)] for p, q in side[: int(limit)]] for side in sides]


def on_binance(answer, perpetual=True):
    def handle(exchange, request):
        market = exchange.markets.get(f"BINANCE:{request.query['symbol']}{'.P' * perpetual}")
        if market is None:
            return binance.error(-1121, "Invalid symbol.")
        return answer(Flow(exchange, market), request.query)

    return handle


def binance_depth(flow, query):
    return dict(zip(("bids", "asks"), flow.levels(query["limit"]), strict=True))


def binance_trades(flow, query):
    rows = [
        {"a": n, "p": text(p), "q": text(q), "f": 2 * n, "l": 2 * n + 1, "T": t, "m": not is_buy}
        for n, (t, p, q, is_buy) in enumerate(flow.past("tape"))
    ]
    limit = min(int(query["limit"]), 1000)
    if "startTime" in query:
        return [row for row in rows if row["T"] >= int(query["startTime"])][:limit]
    return rows[int(query["fromId"]) :][:limit] if "fromId" in query else rows[-limit:]


def binance_funding(flow, query):
    paid = flow.past("funding", query["startTime"], query["endTime"])[: int(query["limit"])]
    return [{"fundingTime": t + t // HOUR_MS % 7, "fundingRate": text(rate)} for t, rate in paid]


def binance_funding_info(exchange, request):
    flows = [Flow(exchange, market) for market in exchange.listed("BINANCE", perpetual=True)]
    return [
        {"symbol": f.market.pair, "fundingIntervalHours": f.hours} for f in flows if f.hours != 8
    ]


def binance_statistics(flow, query, *, key, lean=0):
    if int(query["startTime"]) < flow.now_ms - 30 * DAY_MS:
        return binance.error(-1130, "parameter 'startTime' is invalid.")
    is_ratio = key == "longShortRatio"
    found = flow.readings(
        flow.longs if is_ratio else flow.oi, query["period"], query["startTime"], query["endTime"]
    )
    return [
        {"timestamp": time, key: text(value / (1 - value) + lean if is_ratio else value)}
        for time, value in found[-int(query["limit"]) :]
    ]


def archive(exchange, request):
    path = request.address.partition("/data/")[2]
    held = exchange.data.get("archive", {}).get(path.removesuffix(".CHECKSUM"))
    if held is None:
        return Reply("<Error><Code>NoSuchKey</Code></Error>", 404)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as files:
        files.writestr(zipfile.ZipInfo("rows.csv"), held)
    if path.endswith(".CHECKSUM"):
        return f"{sha256(file.getvalue()).hexdigest()}  rows.zip"
    return file.getvalue()


def on_bybit(answer):
    def handle(exchange, request):
        suffix = "" if request.query["category"] == "spot" else ".P"
        market = exchange.markets.get(f"BYBIT:{request.query['symbol']}{suffix}")
        if market is None:
            return bybit.answer({}, 10001, "Not supported symbols")
        result = answer(Flow(exchange, market), request.query)
        if isinstance(result, list):
            result = {"list": result[::-1][: int(request.query.get("limit", 50))]}
        return bybit.answer(result)

    return handle


def bybit_trades(flow, query):
    return [
        {"execId": f"id-{n}", "time": str(t), "price": text(p), "size": text(q)}
        | {"side": "Buy" if is_buy else "Sell"}
        for n, (t, p, q, is_buy) in enumerate(flow.past("tape"))
    ]


def bybit_funding(flow, query):
    paid = flow.past("funding", query["startTime"], query["endTime"])
    return [{"fundingRateTimestamp": str(t), "fundingRate": text(rate)} for t, rate in paid]


def bybit_sides(value):
    return {"openInterest": text(2 * value), "singleOpenInterest": text(value)}


def bybit_ticker(flow, query):
    coming = {"nextFundingTime": str(flow.next_ms), "fundingIntervalHour": str(flow.hours)}
    return [coming | {"fundingRate": text(flow.rate)} | bybit_sides(flow.oi(flow.now_ms) or 0)]


def bybit_open_interest(flow, query):
    found = flow.readings(flow.oi, query["intervalTime"], query["startTime"], query["endTime"])
    return [{"timestamp": str(time)} | bybit_sides(value) for time, value in found]


def bybit_ratio(flow, query):
    found = flow.readings(flow.longs, query["period"], query["startTime"], query["endTime"])
    return [{"timestamp": str(t), "buyRatio": text(v), "sellRatio": text(1 - v)} for t, v in found]


def on_okx(answer):
    def handle(exchange, request):
        query = request.query
        markets = exchange.listed("OKX") + exchange.listed("OKX", perpetual=True)
        name = query.get("instId") or f"{query['instFamily']}-SWAP"
        market = {okx.inst_id(one): one for one in markets}.get(name)
        if market is None:
            return okx.answer([], "51001", "Instrument ID does not exist")
        rows = answer(Flow(exchange, market), query, CONTRACTS if market.perpetual else 1)
        return okx.answer(rows[::-1][: int(query.get("limit", 100))])

    return handle


def okx_book(flow, query, size):
    return [dict(zip(("bids", "asks"), flow.levels(query["sz"], size), strict=True))]


def okx_trades(flow, query, size):
    return [
        {"tradeId": str(n), "ts": str(t), "px": text(p), "sz": text(q * size)}
        | {"side": "buy" if is_buy else "sell"}
        for n, (t, p, q, is_buy) in enumerate(flow.past("tape"))
    ]


def okx_funding(flow, query, size):
    paid = flow.past("funding", flow.now_ms - 92 * DAY_MS, int(query["after"]) - 1)
    return [
        {"fundingTime": str(t), "realizedRate": text(rate), "fundingRate": text(1.01 * rate)}
        for t, rate in paid
    ]


def okx_coming(flow, query, size):
    after_ms = flow.next_ms + flow.hours * HOUR_MS
    times = {"fundingTime": str(flow.next_ms), "nextFundingTime": str(after_ms)}
    return [times | {"fundingRate": text(flow.rate)}]


def okx_open_interest(flow, query, size):
    value = flow.oi(flow.now_ms) or 0
    return [{"oi": text(value * size), "oiCcy": text(value)}]


def okx_statistics(flow, query, size, *, is_ratio):
    """Like candles: stamped at the period's start, and the last is still moving."""
    step = Interval.parse(query["period"].removesuffix("utc")).ms
    state = flow.longs if is_ratio else flow.oi
    start_ms = max(int(query["begin"]) + 1, flow.now_ms - 1440 * step)
    found = flow.readings(
        lambda time: state(min(time + step, flow.now_ms)),
        query["period"],
        start_ms,
        int(query["end"]) - 1,
    )
    if is_ratio:
        return [[str(time), text(value / (1 - value))] for time, value in found]
    return [[str(time), text(value * size), text(value), "1"] for time, value in found]


def okx_liquidations(flow, query, size):
    found = flow.past("liquidations", flow.now_ms - DAY_MS, int(query["after"]) - 1)
    details = [
        {"ts": str(t), "bkPx": text(p), "sz": text(q * size), "side": "sell" if is_long else "buy"}
        for t, p, q, is_long in found[::-1][: int(query["limit"])]
    ]
    return [{"details": details}] if details else []


def on_hyperliquid(answer):
    def handle(exchange, body):
        markets = {hyperliquid.coin(one): one for one in exchange.listed("HYPERLIQUID")}
        market = markets.get(body["coin"])
        return answer(Flow(exchange, market), body) if market else Reply(None, 500)

    return handle


def hyperliquid_book(flow, body):
    return {"levels": [[{"px": p, "sz": q, "n": 1} for p, q in side] for side in flow.levels(20)]}


def hyperliquid_trades(flow, body):
    return [
        {"tid": n, "time": t, "px": text(p), "sz": text(q), "side": "B" if is_buy else "A"}
        for n, (t, p, q, is_buy) in enumerate(flow.past("tape"))
    ][::-1][:10]


def hyperliquid_funding(flow, body):
    paid = flow.past("funding", body["startTime"], body["endTime"])[:500]
    return [{"time": t + 48, "fundingRate": text(rate)} for t, rate in paid]


def hyperliquid_contexts(exchange, body):
    meta, contexts = hyperliquid.meta_and_contexts(exchange, body)
    for context, market in zip(contexts, exchange.listed("HYPERLIQUID"), strict=True):
        flow = Flow(exchange, market)
        context |= {"funding": text(flow.rate), "openInterest": text(flow.oi(flow.now_ms) or 0)}
    return [meta, contexts]


def coinbase(exchange, request):
    _, _, product, what = request.address.split("/")
    market = exchange.markets.get(f"COINBASE:{product.replace('-', '')}")
    if market is None:
        return Reply({"message": "NotFound"}, 404)
    flow = Flow(exchange, market)
    if what == "book":
        return dict(zip(("bids", "asks"), flow.levels(10**6), strict=True))
    return [
        {"trade_id": n, "time": stamp(t), "price": text(p), "size": text(q)}
        | {"side": "sell" if is_buy else "buy"}
        for n, (t, p, q, is_buy) in enumerate(flow.past("tape"))
    ][::-1][:1000]


def on_kraken(answer):
    def handle(exchange, request):
        market = kraken._pairs(exchange).get(request.query["pair"])
        if market is None:
            return {"error": ["EQuery:Unknown asset pair"]}
        return {"error": [], "result": {request.query["pair"]: answer(Flow(exchange, market))}}

    return handle


def kraken_trades(flow):
    return [
        [text(p), text(q), t / 1000 + 0.0001, "b" if is_buy else "s", "m", "", n]
        for n, (t, p, q, is_buy) in enumerate(flow.past("tape"))
    ][-1000:]


hyperliquid.INFO |= {
    "l2Book": on_hyperliquid(hyperliquid_book),
    "recentTrades": on_hyperliquid(hyperliquid_trades),
    "fundingHistory": on_hyperliquid(hyperliquid_funding),
    "metaAndAssetCtxs": hyperliquid_contexts,
}
FAPI, DATA = "fapi.binance.com/fapi/v1", "fapi.binance.com/futures/data"
BYBIT, OKX = "api.bybit.com/v5/market", "www.okx.com/api/v5"
binance_ratio = partial(binance_statistics, key="longShortRatio")
ROUTES = {
    "data-api.binance.vision/api/v3/depth": on_binance(binance_depth, perpetual=False),
    "data-api.binance.vision/api/v3/aggTrades": on_binance(binance_trades, perpetual=False),
    f"{FAPI}/depth": on_binance(binance_depth),
    f"{FAPI}/aggTrades": on_binance(binance_trades),
    f"{FAPI}/fundingRate": on_binance(binance_funding),
    f"{FAPI}/fundingInfo": binance_funding_info,
    f"{FAPI}/premiumIndex": on_binance(
        lambda flow, _: {"lastFundingRate": text(flow.rate), "nextFundingTime": flow.next_ms}
    ),
    f"{FAPI}/openInterest": on_binance(
        lambda flow, _: {"openInterest": text(flow.oi(flow.now_ms) or 0)}
    ),
    f"{DATA}/openInterestHist": on_binance(partial(binance_statistics, key="sumOpenInterest")),
    f"{DATA}/globalLongShortAccountRatio": on_binance(binance_ratio),
    f"{DATA}/topLongShortAccountRatio": on_binance(partial(binance_ratio, lean=1)),
    f"{DATA}/topLongShortPositionRatio": on_binance(partial(binance_ratio, lean=2)),
    "data.binance.vision/data/*": archive,
    f"{BYBIT}/orderbook": on_bybit(
        lambda flow, query: dict(zip("ba", flow.levels(query["limit"]), strict=True))
    ),
    f"{BYBIT}/recent-trade": on_bybit(bybit_trades),
    f"{BYBIT}/funding/history": on_bybit(bybit_funding),
    f"{BYBIT}/tickers": on_bybit(bybit_ticker),
    f"{BYBIT}/open-interest": on_bybit(bybit_open_interest),
    f"{BYBIT}/account-ratio": on_bybit(bybit_ratio),
    f"{OKX}/market/books-full": on_okx(okx_book),
    f"{OKX}/market/trades": on_okx(okx_trades),
    f"{OKX}/public/funding-rate-history": on_okx(okx_funding),
    f"{OKX}/public/funding-rate": on_okx(okx_coming),
    f"{OKX}/public/open-interest": on_okx(okx_open_interest),
    f"{OKX}/public/liquidation-orders": on_okx(okx_liquidations),
    f"{OKX}/rubik/stat/contracts/open-interest-history": on_okx(
        partial(okx_statistics, is_ratio=False)
    ),
    f"{OKX}/rubik/stat/contracts/long-short-account-ratio-contract": on_okx(
        partial(okx_statistics, is_ratio=True)
    ),
    "api.exchange.coinbase.com/products/*/book": coinbase,
    "api.exchange.coinbase.com/products/*/trades": coinbase,
    "api.kraken.com/0/public/Depth": on_kraken(
        lambda flow: dict(zip(("bids", "asks"), flow.levels(500), strict=True))
    ),
    "api.kraken.com/0/public/Trades": on_kraken(kraken_trades),
}
