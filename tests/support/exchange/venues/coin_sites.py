"""CoinGecko, CoinMarketCap and alternative.me."""

from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tests.support.exchange.daily import days
from tests.support.exchange.replies import Reply

COINS = {
    "usdt": ("tether", "Tether", 1.0004, 1.4e11, 1.4e11, None),
    "btc": ("bitcoin", "Bitcoin", 80_000, 19_800_000, 19_850_000, 21_000_000),
    "wbtc": ("wrapped-bitcoin", "Wrapped Bitcoin", 79_990, 130_000, 130_000, None),
    "eth": ("ethereum", "Ethereum", 2_000, 120_000_000, 120_500_000, None),
    "rare": ("rare", "Listed Nowhere", 1, 0, None, None),
    "sol": ("solana", "Solana", 140, 5e8, 6e8, None),
}
"""By volume."""


def mood(value):
    bounds = {25: "Extreme Fear", 46: "Fear", 54: "Neutral", 75: "Greed", 100: "Extreme Greed"}
    return next(name for most, name in bounds.items() if value <= most)


def moods(exchange, name, lag_ms=0):
    return [
        {"value": each, "value_classification": mood(each), "timestamp": str(day // 1000)}
        for day, each in reversed(days(exchange, name, lag_ms).items())
    ]


def fear_and_greed(exchange, request):
    rows = moods(exchange, "fng")[: int(request.query.get("limit", 1)) or None]
    return {
        "data": [row | {"value": str(row["value"])} for row in rows],
        "metadata": {"error": None},
    }


def total_cap_at(now_ms):
    return 3e12 + now_ms % DAY_MS * 100


def whole_market(exchange, _request):
    return {
        "data": {
            "active_cryptocurrencies": 17_000,
            "total_market_cap": {"btc": 3e7, "usd": total_cap_at(exchange.clock.now_ms())},
            "total_volume": {"usd": 1e11},
            "market_cap_percentage": {"btc": 58.5, "eth": 9.25, "usdt": 5},
        }
    }


def markets(exchange, request):
    keys = ("id", "name", "current_price", "circulating_supply", "total_supply", "max_supply")
    return [
        dict(zip(keys, coin, strict=True))
        | {"symbol": symbol, "last_updated": iso(exchange.clock.now_ms() - 60_000)}
        for symbol, coin in COINS.items()
        if request.query.get("symbols", symbol) == symbol
    ]


def supply_on(day_ms):
    return 10_000_000 + day_ms // DAY_MS * 450


def market_chart(exchange, request):
    if int(request.query["days"]) > 365:
        return Reply({"error": {"status": {"error_code": 10012}}}, 401)
    prices = list(days(exchange, "btc/PriceUSD").items())[-365:]
    prices.append((exchange.clock.now_ms() - 7000, 80_000))
    return {"prices": prices, "market_caps": [[t, price * supply_on(t)] for t, price in prices]}


def cmc(exchange, request):
    path, query = request.address.partition("/public-api/")[2], request.query
    if path == "v3/fear-and-greed/latest":
        data = {"value": 81, "value_classification": "Extreme greed"}
    elif path == "v3/fear-and-greed/historical":
        data = moods(exchange, "cmc-fng", DAY_MS)[int(query["start"]) - 1 :][: int(query["limit"])]
    elif path == "v1/altcoin-season-index/latest":
        data = {
            "altcoin_index": 22,
            "altcoin_marketcap": 1.2e12,
            "yearly_high": 87,
            "yearly_low": 12,
        }
    elif path == "v1/altcoin-season-index/historical":
        points = [
            {"timestamp": iso(day), "altcoin_index": each, "altcoin_marketcap": each * 1e10}
            for day, each in days(exchange, "season").items()
        ]
        data = {"points": points[-int(query["timeframe"][:-1]) :]}
    elif path.endswith("0-latest"):
        members = [{"id": 1, "symbol": "BTC", "name": "Bitcoin", "weight": 65.8}]
        data = {"value": 190.5, "value_24h_percentage_change": 2.5, "constituents": members}
    elif path.endswith("0-historical") and int(query["count"]) <= 10:
        data = [
            {"update_time": iso(day), "value": each, "constituents": []}
            for day, each in days(exchange, path.split("/")[2].split("-")[0], HOUR_MS).items()
            if query["time_start"] <= iso(day) <= query["time_end"]
        ][: int(query["count"])]
    else:
        return {"status": {"error_code": "500", "error_message": "The system is busy"}}
    return {"data": data, "status": {"error_code": "0", "error_message": ""}}


ROUTES = {
    "api.alternative.me/fng/": fear_and_greed,
    "api.coingecko.com/api/v3/global": whole_market,
    "api.coingecko.com/api/v3/coins/markets": markets,
    "api.coingecko.com/api/v3/coins/*/market_chart": market_chart,
    "pro-api.coinmarketcap.com/public-api/*": cmc,
}
