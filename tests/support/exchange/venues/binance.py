"""Binance spot and USD-M: listings and klines."""

from functools import partial

from tapeline.core.interval import Interval
from tests.support.exchange.markets import decimal, rows
from tests.support.exchange.replies import Reply

INTERVALS = "1s 1m 3m 5m 15m 30m 1h 2h 4h 6h 8h 12h 1d 3d 1w 1M"


def error(code, message):
    return Reply({"code": code, "msg": message}, 400)


def exchange_info(exchange, request, *, perpetual):
    symbols = [_symbol(market) for market in exchange.listed("BINANCE", perpetual=perpetual)]
    return {"timezone": "UTC", "serverTime": exchange.clock.now_ms(), "symbols": symbols}


def _symbol(market):
    symbol = {
        "symbol": market.pair,
        "status": "TRADING" if market.active else "SETTLING" if market.perpetual else "BREAK",
        "baseAsset": market.base,
        "quoteAsset": market.quote,
        "baseAssetPrecision": 8,
        "quotePrecision": 8,
        "filters": [
            {"filterType": "PRICE_FILTER", "tickSize": decimal(market.tick)},
            {"filterType": "LOT_SIZE", "stepSize": "0.00100000", "minQty": "0.00100000"},
        ],
    }
    if not market.perpetual:
        return symbol | {"isSpotTradingAllowed": True, "permissions": []}
    return symbol | {
        "pair": market.pair,
        "contractType": "PERPETUAL",
        "deliveryDate": 4133404800000,
        "marginAsset": market.quote,
    }


def klines(exchange, request, *, perpetual):
    query = request.query
    market = exchange.markets.get(f"BINANCE:{query.get('symbol')}{'.P' * perpetual}")
    if market is None:
        return error(-1121, "Invalid symbol.")
    if query.get("interval") not in INTERVALS.split()[perpetual:]:
        return error(-1120, "Invalid interval.")
    if not all(query.get(name, "0").isdecimal() for name in ("startTime", "endTime", "limit")):
        return error(-1100, "Illegal characters found in a parameter.")
    limit = int(query.get("limit", 500))
    if limit < 1 or (perpetual and limit > 1500):
        return error(-1130, "Data sent for parameter 'limit' is not valid.")
    limit = limit if perpetual else min(limit, 1000)
    interval = Interval.parse(query["interval"].replace("M", "mo"))
    bars = market.bars(interval, exchange.clock.now_ms()).between(
        int(query.get("startTime", 0)), int(query.get("endTime", 2**62)) + 1
    )
    bars = bars.take(slice(limit)) if "startTime" in query else bars.last(limit)
    names = ("open", "high", "low", "close", "volume", "quote_volume", "trades", "buy_volume")
    return [
        [*ohlcv, closes - 1, quote, int(float(trades)), bought, "0", "0"]
        for (*ohlcv, quote, trades, bought), closes in zip(
            rows(bars, *names), bars.available.tolist(), strict=True
        )
    ]


ROUTES = {
    f"{root}/{path}": partial(handler, perpetual=root.startswith("fapi"))
    for root in (
        "api.binance.com/api/v3",
        "data-api.binance.vision/api/v3",
        "fapi.binance.com/fapi/v1",
    )
    for path, handler in {"exchangeInfo": exchange_info, "klines": klines}.items()
}
