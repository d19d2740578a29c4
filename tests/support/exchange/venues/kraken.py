"""Kraken spot: pairs and OHLC. Its errors come with HTTP 200."""

from tests.support.exchange.markets import rows

OLD_NAMES = {"BTC": "XXBT", "ETH": "XETH", "USD": "ZUSD", "EUR": "ZEUR"}
INTERVALS = "1 5 15 30 60 240 1440"


def _names(market):
    return OLD_NAMES.get(market.base, market.base), OLD_NAMES.get(market.quote, market.quote)


def _pairs(exchange):
    return {"".join(_names(market)): market for market in exchange.listed("KRAKEN")}


def asset_pairs(exchange, request):
    result = {
        name: dict(zip(("base", "quote"), _names(market), strict=True))
        | {"altname": market.pair, "wsname": f"{market.base}/{market.quote}"}
        | {"pair_decimals": 2, "lot_decimals": 3}
        | {"status": "online" if market.active else "delisted"}
        for name, market in _pairs(exchange).items()
    }
    return {"error": [], "result": result}


def ohlc(exchange, request):
    query = request.query
    market = _pairs(exchange).get(query["pair"])
    if market is None:
        return {"error": ["EQuery:Unknown asset pair"]}
    if query["interval"] not in INTERVALS.split():
        return {"error": ["EGeneral:Invalid arguments"]}
    bars = market.bars(query["interval"], exchange.clock.now_ms()).last(721)
    bars = bars.between(int(query.get("since", 0)) * 1000 + 1, 2**62)
    values = rows(bars, "open", "high", "low", "close", "close", "volume", "trades")
    listed = [[time // 1000, *row, int(float(trades))] for time, *row, trades in values]
    return {"error": [], "result": {query["pair"]: listed, "last": listed[-1][0] if listed else 0}}


ROUTES = {"api.kraken.com/0/public/AssetPairs": asset_pairs, "api.kraken.com/0/public/OHLC": ohlc}
