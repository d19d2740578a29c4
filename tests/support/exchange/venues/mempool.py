"""mempool.space."""

from tapeline.core.times import DAY_MS, MINUTE_MS
from tests.support.exchange.daily import FIRST_MS, days

PERCENTILES = (0, 10, 25, 50, 75, 90, 100)
FEES = {"fastestFee": 12, "halfHourFee": 9, "hourFee": 6, "economyFee": 4, "minimumFee": 1}
BLOCKS = {"foundry": 300, "unknown": 250, "antpool": 200, "viabtc": 150, "f2pool": 100}


def vsize_at(now_ms):
    return 5_000_000 + now_ms % DAY_MS // MINUTE_MS * 1000


def pools(_exchange, request):
    ranked = [
        {"name": slug.title(), "slug": slug, "blockCount": count, "rank": rank}
        for rank, (slug, count) in enumerate(BLOCKS.items(), 1)
    ]
    return {"pools": ranked, "blockCount": 135 if request.address.endswith("24h") else 1000}


def daily_means(exchange, request):
    """Stamped with the mean time of the day's blocks, today's so far too."""
    rows = []
    for day, each in days(exchange, "blocks").items():
        row = {
            "avgHeight": 820_000 + (day - FIRST_MS) // DAY_MS * 144,
            "timestamp": day // 1000 + 43_000,
        }
        if "rewards" in request.address:
            rows.append(row | {"avgRewards": round(each * 3e6), "USD": 80_000})
        else:
            rows.append(row | {f"avgFee_{p}": round(each) + p for p in PERCENTILES})
    return rows


def adjustments(exchange, _request):
    times = range(FIRST_MS + 5000, exchange.clock.now_ms(), 14 * DAY_MS)
    return [[t // 1000, 820_512 + 2016 * n, 7e13 * 1.01**n, 1.01] for n, t in enumerate(times)][
        ::-1
    ]


def fixed(body):
    return lambda _exchange, _request: body


ROUTES = {
    f"mempool.space/api/{path}": handler
    for path, handler in {
        "v1/difficulty-adjustment": fixed(
            {
                "progressPercent": 25,
                "difficultyChange": -1.5,
                "remainingBlocks": 1512,
                "remainingTime": 1512 * 610_000,
                "nextRetargetHeight": 887_040,
            }
        ),
        "v1/mining/hashrate/*": fixed({"currentHashrate": 8 * 10**20, "currentDifficulty": 1.1e14}),
        "v1/mining/pools/*": pools,
        "mempool": lambda exchange, _: {
            "count": 30_000,
            "vsize": vsize_at(exchange.clock.now_ms()),
            "total_fee": 25_000_000,
            "fee_histogram": [[12.5, 50_000], [3, 900_000]],
        },
        "v1/fees/recommended": fixed(FEES),
        "v1/fees/precise": fixed({name: fee - 0.25 for name, fee in FEES.items()}),
        "v1/mining/reward-stats/144": fixed(
            {"startBlock": 885_385, "endBlock": 885_528, "totalReward": str(144 * 320_000_000)}
        ),
        "v1/prices": fixed({"time": 1_741_000_000, "USD": 80_000, "EUR": 76_000}),
        "v1/mining/blocks/*/all": daily_means,
        "v1/mining/difficulty-adjustments": adjustments,
    }.items()
}
