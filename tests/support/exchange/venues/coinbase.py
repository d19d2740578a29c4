"""Coinbase's Exchange API: products and candles."""

from tapeline.core.interval import Interval
from tests.support.bars import ms
from tests.support.exchange.markets import decimal, rows
from tests.support.exchange.replies import Reply


def products(exchange, request):
    return [
        {
            "id": f"{market.base}-{market.quote}",
            "base_currency": market.base,
            "quote_currency": market.quote,
            "quote_increment": decimal(market.tick),
            "base_increment": "0.001",
            "status": "online" if market.active else "delisted",
        }
        for market in exchange.listed("COINBASE")
    ]


def candles(exchange, request):
    product, seconds = request.address.split("/")[2], int(request.query["granularity"])
    market = exchange.markets.get(f"COINBASE:{product.replace('-', '')}")
    if market is None or "-" not in product:
        return Reply({"message": "NotFound"}, 404)
    if seconds not in (60, 300, 900, 3600, 21600, 86400):
        return Reply({"message": "Unsupported granularity"}, 400)
    bars = market.bars(Interval.of_ms(seconds * 1000), exchange.clock.now_ms())
    if "start" in request.query and "end" in request.query:
        start, end = ms(request.query["start"]), ms(request.query["end"])
        if end - start > 300 * seconds * 1000:
            return Reply({"message": "Count of aggregations requested exceeds 300"}, 400)
        bars = bars.between(start, end + 1)
    else:
        bars = bars.last(300)
    values = rows(bars, "low", "high", "open", "close", "volume")
    return [[time // 1000, *map(float, row)] for time, *row in reversed(values)]


ROUTES = {
    "api.exchange.coinbase.com/products": products,
    "api.exchange.coinbase.com/products/*/candles": candles,
}
