"""Hyperliquid's one route. Other modules add request types to `INFO`."""

from tests.support.exchange.markets import rows
from tests.support.exchange.replies import Reply

INTERVALS = "1m 3m 5m 15m 30m 1h 2h 4h 8h 12h 1d 3d 1w"
MALFORMED = Reply("Failed to deserialize the JSON body into the target type", 422)


def coin(market):
    """Add `HYPERLIQUID:KPEPE` with `facts={"coin": "kPEPE"}`."""
    return market.facts.get("coin", market.ticker)


def meta(exchange, body):
    universe = [
        {"name": coin(market), "szDecimals": 3, "maxLeverage": 20}
        | ({} if market.active else {"isDelisted": True})
        for market in exchange.listed("HYPERLIQUID")
    ]
    return {"universe": universe}


def meta_and_contexts(exchange, body):
    return [meta(exchange, body), [{"markPx": "100.0"} for _ in exchange.listed("HYPERLIQUID")]]


def candles(exchange, body):
    asked = body["req"]
    if asked["interval"] not in INTERVALS.split():
        return MALFORMED
    market = {coin(one): one for one in exchange.listed("HYPERLIQUID")}.get(asked["coin"])
    if market is None:
        return Reply(None, 500)
    bars = market.bars(asked["interval"], exchange.clock.now_ms()).last(5000)
    bars = bars.take((bars.available > asked["startTime"]) & (bars.time <= asked["endTime"]))
    values = rows(bars, "open", "high", "low", "close", "volume", "trades")
    return [
        dict(zip("tohlcv", row, strict=True))
        | {"T": closes - 1, "s": asked["coin"], "i": asked["interval"], "n": int(float(trades))}
        for (*row, trades), closes in zip(values, bars.available.tolist(), strict=True)
    ]


INFO = {"meta": meta, "metaAndAssetCtxs": meta_and_contexts, "candleSnapshot": candles}


def info(exchange, request):
    handler = INFO.get((request.body or {}).get("type"))
    return handler(exchange, request.body) if handler else MALFORMED


ROUTES = {"api.hyperliquid.xyz/info": info}
