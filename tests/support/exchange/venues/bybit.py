"""Bybit v5: instruments and klines. Its errors come with HTTP 200."""

from tests.support.exchange.markets import decimal, rows

INTERVALS = "1 3 5 15 30 60 120 240 360 720 D W"
LISTING_PAGE = 2  # so that a client has to follow the cursor


def answer(result, code=0, message="OK"):
    return {"retCode": code, "retMsg": message, "result": result, "retExtInfo": {}}


def instruments(exchange, request):
    category, first = request.query["category"], int(request.query.get("cursor", 0))
    markets = exchange.listed("BYBIT", perpetual=category == "linear")
    if request.query.get("status") == "PreLaunch":
        markets = []
    end = first + LISTING_PAGE if category == "linear" else len(markets)
    listed = [
        {
            "symbol": market.pair,
            "baseCoin": market.base,
            "quoteCoin": market.quote,
            "status": "Trading" if market.active else "Closed",
            "priceFilter": {"tickSize": decimal(market.tick)},
            "lotSizeFilter": {"qtyStep" if market.perpetual else "basePrecision": "0.001"},
        }
        | ({"contractType": "LinearPerpetual"} if market.perpetual else {})
        for market in markets[first:end]
    ]
    cursor = str(end) if end < len(markets) else ""
    return answer({"category": category, "list": listed, "nextPageCursor": cursor})


def klines(exchange, request):
    query = request.query
    suffix = "" if query["category"] == "spot" else ".P"
    market = exchange.markets.get(f"BYBIT:{query['symbol']}{suffix}")
    if market is None or query["interval"] not in INTERVALS.split():
        return answer({}, 10001, "Not supported symbols" if market is None else "Invalid period!")
    bars = market.bars(query["interval"], exchange.clock.now_ms())
    bars = bars.between(int(query.get("start", 0)), int(query.get("end", 2**62)) + 1)
    bars = bars.last(min(int(query.get("limit", 200)), 1000))
    values = rows(bars, "open", "high", "low", "close", "volume", "quote_volume")
    listed = [[str(time), *row] for time, *row in reversed(values)]
    return answer({"category": query["category"], "symbol": market.pair, "list": listed})


ROUTES = {
    "api.bybit.com/v5/market/instruments-info": instruments,
    "api.bybit.com/v5/market/kline": klines,
}
