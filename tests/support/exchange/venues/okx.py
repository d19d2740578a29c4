"""OKX v5: instruments and candles. A swap's contract is a hundredth of its asset."""

from functools import partial

from tests.support.exchange.markets import decimal, rows

INTERVALS = "1m 3m 5m 15m 30m 1H 2H 4H 6Hutc 12Hutc 1Dutc 1Wutc"


def answer(data, code="0", message=""):
    return {"code": code, "msg": message, "data": data}


def inst_id(market):
    return f"{market.base}-{market.quote}{'-SWAP' * market.perpetual}"


def instruments(exchange, request):
    markets = exchange.listed("OKX", perpetual=request.query["instType"] == "SWAP")
    return answer([_instrument(market) for market in markets])


def _instrument(market):
    shared = {
        "instId": inst_id(market),
        "tickSz": decimal(market.tick),
        "state": "live" if market.active else "suspend",
    }
    if not market.perpetual:
        pair = {"baseCcy": market.base, "quoteCcy": market.quote}
        return shared | pair | {"instType": "SPOT", "lotSz": "0.001"}
    contract = {"uly": f"{market.base}-{market.quote}", "settleCcy": market.quote, "ctVal": "0.01"}
    return shared | contract | {"instType": "SWAP", "lotSz": "0.1"}


def candles(exchange, request, *, held):
    query, now_ms = request.query, exchange.clock.now_ms()
    markets = exchange.listed("OKX") + exchange.listed("OKX", perpetual=True)
    market = {inst_id(one): one for one in markets}.get(query["instId"])
    if market is None:
        return answer([], "51001", "Instrument ID does not exist")
    if query["bar"] not in INTERVALS.split():
        return answer([], "51000", "Parameter bar error")
    bars = market.bars(query["bar"].removesuffix("utc"), now_ms).last(held)
    bars = bars.between(int(query.get("before", -1)) + 1, int(query.get("after", 2**62)))
    bars = bars.last(min(int(query.get("limit", 100)), 300))
    values = rows(bars, "open", "high", "low", "close", "volume", "quote_volume")
    data = []
    for (time, *prices, base, quote), closes in zip(values, bars.available, strict=True):
        sizes = (decimal(float(base) * 100), base) if market.perpetual else (base, quote)
        data.append([str(time), *prices, *sizes, quote, "1" if closes <= now_ms else "0"])
    return answer(data[::-1])


ROUTES = {
    "www.okx.com/api/v5/public/instruments": instruments,
    "www.okx.com/api/v5/market/candles": partial(candles, held=1440),
    "www.okx.com/api/v5/market/history-candles": partial(candles, held=2**31),
}
