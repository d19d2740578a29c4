"""mempool.space: Bitcoin's difficulty, waiting transactions, fees and miners."""

import asyncio
from collections.abc import Mapping
from typing import TypeVar

from msgspec import Struct

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Gauge, Publisher, Taken, Web, after, day_of, rows_of

T = TypeVar("T")
MEMPOOL = Publisher(
    "mempool.space",
    "onchain",
    Rate(15, 0.5),
    ("btc_network", "btc_mempool", "btc_fees", "btc_mining"),
)
SATS = 10**8
_BLOCKS_A_DAY = 144


async def _get(web: Web, path: str, shape: type[T]) -> T:
    return await MEMPOOL.get(web, f"https://mempool.space/api/{path}", shape)


class _Adjustment(Struct, rename="camel"):
    progress_percent: float
    difficulty_change: float
    remaining_blocks: int
    remaining_time: float
    next_retarget_height: int


class _Hashrate(Struct, rename="camel"):
    current_difficulty: float


class _Pool(Struct, rename="camel"):
    name: str
    slug: str
    block_count: int
    rank: int


class _Pools(Struct, rename="camel"):
    pools: list[_Pool]
    block_count: int


async def _network(web: Web) -> Taken:
    adjustment, hashrate, day = await asyncio.gather(
        _get(web, "v1/difficulty-adjustment", _Adjustment),
        _get(web, "v1/mining/hashrate/1m", _Hashrate),
        _get(web, "v1/mining/pools/24h", _Pools),
    )
    remaining_s = adjustment.remaining_time / SECOND_MS
    if not 60 < remaining_s / adjustment.remaining_blocks < 6000:
        raise MEMPOOL.invalid("the time to the next adjustment in an unknown unit")
    return Taken(
        {
            "difficulty": hashrate.current_difficulty or None,  # 0 while its node is away
            "block_height": adjustment.next_retarget_height - adjustment.remaining_blocks,
            "progress_pct": adjustment.progress_percent,
            "difficulty_change_pct": adjustment.difficulty_change,
            "blocks_24h": day.block_count,
            "remaining_block_count": adjustment.remaining_blocks,
            "remaining_s": remaining_s,
        }
    )


NETWORK = Gauge(
    name="mempool.space/network",
    publisher=MEMPOOL,
    take=_network,
    typical={
        "difficulty": 1.1e14,
        "block_height": 886_000,
        "progress_pct": 50,
        "difficulty_change_pct": 1,
        "blocks_24h": _BLOCKS_A_DAY,
        "remaining_block_count": 1008,
        "remaining_s": 604_800,
    },
    every_ms=5 * MINUTE_MS,
)


class _Backlog(Struct):
    count: int
    vsize: int
    total_fee: float
    fee_histogram: list[tuple[float, int]]


async def _backlog(web: Web) -> Taken:
    backlog = await _get(web, "mempool", _Backlog)
    return Taken(
        {"tx_count": backlog.count, "vsize": backlog.vsize, "total_fee_sats": backlog.total_fee},
        {"fee_histogram": backlog.fee_histogram},
    )


BACKLOG = Gauge(
    name="mempool.space/mempool",
    publisher=MEMPOOL,
    take=_backlog,
    typical={"tx_count": 40_000, "vsize": 2e7, "total_fee_sats": 4e7},
    every_ms=5 * MINUTE_MS,
)


class _Fees(Struct, rename="camel"):
    fastest_fee: float
    half_hour_fee: float
    hour_fee: float
    economy_fee: float
    minimum_fee: float


async def _fees(web: Web) -> Taken:
    whole, precise = await asyncio.gather(
        _get(web, "v1/fees/recommended", _Fees), _get(web, "v1/fees/precise", _Fees)
    )
    return Taken(
        {
            f"{name}{suffix}_sat_vb": getattr(fees, name)
            for suffix, fees in (("", whole), ("_precise", precise))
            for name in _Fees.__struct_fields__
        }
    )


FEES = Gauge(
    name="mempool.space/fees",
    publisher=MEMPOOL,
    take=_fees,
    typical={
        f"{name}{suffix}_sat_vb": 5 - place
        for suffix in ("", "_precise")
        for place, name in enumerate(_Fees.__struct_fields__)
    },
    every_ms=MINUTE_MS,
)


class _Rewards(Struct, rename="camel"):
    start_block: int
    end_block: int
    total_reward: int


class _Prices(Struct, rename="upper"):
    usd: float


async def _mining(web: Web) -> Taken:
    week, rewards, prices = await asyncio.gather(
        _get(web, "v1/mining/pools/1w", _Pools),
        _get(web, f"v1/mining/reward-stats/{_BLOCKS_A_DAY}", _Rewards),
        _get(web, "v1/prices", _Prices),
    )
    pools = [
        {
            "name": pool.name,
            "slug": pool.slug,
            "block_count": pool.block_count,
            "rank": pool.rank,
            "share_pct": round(100 * pool.block_count / week.block_count, 4),
        }
        for pool in week.pools
    ]
    # Blocks of unknown miners are listed as if one pool had found them.
    named = sorted((p.block_count for p in week.pools if p.slug != "unknown"), reverse=True)
    numbers = {
        "total_block_count": week.block_count,
        "pool_count": len(named),
        "top1_share_pct": 100 * named[0] / week.block_count,
        "top3_share_pct": 100 * sum(named[:3]) / week.block_count,
        "block_height": rewards.end_block,
        "avg_reward_sats": rewards.total_reward / (rewards.end_block - rewards.start_block + 1),
        "btc_price_usd": prices.usd if prices.usd > 0 else None,  # -1 while it has none
    }
    return Taken(numbers, {"pools": pools})


MINING = Gauge(
    name="mempool.space/mining",
    publisher=MEMPOOL,
    take=_mining,
    typical={
        "total_block_count": 1008,
        "pool_count": 20,
        "top1_share_pct": 30,
        "top3_share_pct": 60,
        "block_height": 886_000,
        "avg_reward_sats": 3.16e8,
        "btc_price_usd": 65_000,
    },
    every_ms=30 * MINUTE_MS,
)


def _daily_means(path: str, columns: Mapping[str, tuple[str, float]]) -> Dataset:
    """`columns` has, for each of ours, their name and its typical size."""

    async def fetch(web: Web, _held_ms: int | None) -> Series:
        # Only `all` is averaged over whole days.
        days = await _get(web, f"v1/mining/blocks/{path}/all", list[dict[str, float | None]])
        return rows_of(
            tuple(columns),
            [
                (
                    day_of(int(day["timestamp"] or 0) * SECOND_MS),
                    *(
                        day.get(theirs) if theirs == "USD" else day[theirs]
                        for theirs, _ in columns.values()
                    ),
                )
                for day in days
            ],
        )

    return Dataset(
        name=f"mempool.space/{path}",
        publisher=MEMPOOL,
        fetch=fetch,
        typical={ours: typical for ours, (_, typical) in columns.items()},
        published=after(DAY_MS + 6 * HOUR_MS),
        settles_ms=DAY_MS + 2 * HOUR_MS,  # A block's stamp may be two hours off.
        refresh_ms=3 * HOUR_MS,
    )


REWARDS = _daily_means(
    "rewards",
    {
        "block_height": ("avgHeight", 886_000),
        "avg_reward_sats": ("avgRewards", 3.16e8),
        "btc_price_usd": ("USD", 65_000),
    },
)
FEE_RATES = _daily_means(
    "fee-rates",
    {"block_height": ("avgHeight", 886_000)}
    | {f"fee_rate_p{p}_sat_vb": (f"avgFee_{p}", 1 + p / 10) for p in (0, 10, 25, 50, 75, 90, 100)},
)


async def _adjustments(web: Web, _held_ms: int | None) -> Series:
    shape = list[tuple[int, int, float, float]]
    adjustments = await _get(web, "v1/mining/difficulty-adjustments", shape)
    return rows_of(
        tuple(ADJUSTMENTS.typical),
        [
            (seconds * SECOND_MS, height, difficulty, factor or None)
            for seconds, height, difficulty, factor in adjustments
        ],
    )


ADJUSTMENTS = Dataset(
    name="mempool.space/difficulty",
    publisher=MEMPOOL,
    fetch=_adjustments,
    typical={"block_height": 886_000, "difficulty": 1.1e14, "adjustment_multiplier": 1},
    published=after(3 * HOUR_MS),
    step_ms=14 * DAY_MS,
    settles_ms=0,
)
PROBES = [one.probe for one in (NETWORK, BACKLOG, FEES, MINING, REWARDS, FEE_RATES, ADJUSTMENTS)]
