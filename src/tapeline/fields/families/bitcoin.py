"""Bitcoin's network, and what it says of the price."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from tapeline.core.errors import Problem, quoted
from tapeline.core.interval import DAY
from tapeline.core.series import Floats, Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from tapeline.fields.buckets import ratio
from tapeline.fields.field import STEPS, Asked, Query, Reading, declare
from tapeline.fields.gauges import (
    MARKET,
    gauge_state,
    newest_details,
    recorded_gauge,
)
from tapeline.fields.published import (
    change_pct,
    days_before,
    instants,
    labels,
    mean_of_days,
    picked,
    published,
    reading_of,
    same_days,
    shown,
    with_columns,
)
from tapeline.fields.recorder import Recorder
from tapeline.sources.publishers import blockchain, coinmetrics, mempool

_readings = partial(declare, family="onchain", counts="readings", has_history=True)
_days = partial(_readings, counts="days", plan_step=DAY)
_NETWORK = recorded_gauge("btc_network", mempool.NETWORK)
_BACKLOG = recorded_gauge("btc_mempool", mempool.BACKLOG)
_FEES = recorded_gauge("btc_fees", mempool.FEES)
_MINING = recorded_gauge("btc_mining", mempool.MINING)
_MINING_SERIES = {
    "rewards": mempool.REWARDS,
    "difficulty": mempool.ADJUSTMENTS,
    "fee_rates": mempool.FEE_RATES,
}
_NETWORK_COLUMNS = ("difficulty", "block_height", "progress_pct", "difficulty_change_pct")
_BLOCK_S = 600
_TREND_HOURS = (1, 4, 24)
_TREND_LEEWAY_MS = 10 * MINUTE_MS


@_readings(
    contents="difficulty, block time",
    route="/v1/btc/network",
    script_columns=_NETWORK_COLUMNS,
    main_columns=_NETWORK_COLUMNS,
    integers=("block_height", "next_adjustment.next_retarget_block_height"),
    more_columns="block_time",
)
async def btc_network(query: Query) -> Reading:
    reading = await gauge_state(query, _NETWORK, mempool.NETWORK)
    rows = reading.series
    block_s, left = ratio(DAY_MS / SECOND_MS, rows["blocks_24h"]), rows["remaining_block_count"]
    late_s, retarget_ms = block_s - _BLOCK_S, rows.time + rows["remaining_s"] * SECOND_MS
    reading.series = with_columns(rows, {name: rows[name] for name in _NETWORK_COLUMNS})
    reading.other_columns = {
        "block_time.avg_24h_s": block_s,
        "block_time.deviation_s": late_s,
        "block_time.label": labels(late_s, "on_target", slow=late_s > 30, fast=late_s < -30),
        "next_adjustment.estimated_retarget_at": instants(retarget_ms),
        "next_adjustment.remaining_block_count": left,
        "next_adjustment.next_retarget_block_height": rows["block_height"] + left,
        "next_adjustment.remaining_s": rows["remaining_s"],
    }
    return reading


@_readings(
    contents="backlog, trend",
    route="/v1/btc/mempool",
    script_columns=tuple(mempool.BACKLOG.typical),
    integers=("vsize", "total_fee_sats", *(f"trend.vsize_change_{h}h" for h in _TREND_HOURS)),
    more_columns="fee_histogram",
)
async def btc_mempool(query: Query) -> Reading:
    reading = await gauge_state(query, _BACKLOG, mempool.BACKLOG)
    rows = reading.series
    if not len(rows):
        return reading
    start_ms, end_ms = int(rows.time[0]) - DAY_MS - _TREND_LEEWAY_MS, int(rows.time[-1])
    earlier = (await query.parts[Recorder].read(_BACKLOG, MARKET, start_ms, end_ms)).rows

    def change(hours: int) -> Floats:
        then = rows.time - hours * HOUR_MS
        places = earlier.time.searchsorted(then + SECOND_MS, side="right") - 1
        is_near = places >= earlier.time.searchsorted(then - _TREND_LEEWAY_MS)
        return rows["vsize"] - picked(earlier["vsize"], places, is_near)

    hourly = change(1)
    reading.other_columns = {
        **{f"trend.vsize_change_{hours}h": change(hours) for hours in _TREND_HOURS},
        "trend.label": labels(hourly, "stable", filling=hourly > 0, draining=hourly < 0),
        "fee_histogram": await newest_details(query, reading, mempool.BACKLOG, "fee_histogram"),
    }
    return reading


@_readings(
    contents="sat/vB",
    route="/v1/btc/fees",
    timeframes=STEPS[-3:],
    timeframe_use="if_named",
    script_columns=tuple(mempool.FEES.typical),
    main_columns=("fastest_fee_sat_vb", "economy_fee_sat_vb"),
    more_columns="fee_pressure",
)
async def btc_fees(query: Query) -> Reading:
    reading = await gauge_state(query, _FEES, mempool.FEES)
    times = ratio(reading.series["fastest_fee_sat_vb"], reading.series["economy_fee_sat_vb"])
    reading.other_columns = {
        "fee_pressure.fastest_economy_ratio": times,
        "fee_pressure.label": labels(times, "normal", congested=times > 5, elevated=times > 2),
        **reading.other_columns,
    }
    return reading


def _dataset(options: dict[str, str | None]) -> str:
    return (options["dataset"] or "concentration").strip().lower()


def _check_dataset(asked: Asked) -> Iterable[Problem]:
    known = ("concentration", *_MINING_SERIES)
    if (name := _dataset(dict(asked.options))) not in known:
        yield Problem("dataset", f"Give one of {', '.join(known)}, not {quoted(name)}.")


_CONCENTRATION = ("total_block_count", "pool_count", "top1_share_pct", "top3_share_pct")


def _rewards(rows: Series) -> dict[str, Floats]:
    sats, price = rows["avg_reward_sats"], rows["btc_price_usd"]
    price = np.where(price > 0, price, np.nan)
    return {
        "block_height": rows["block_height"],
        "avg_reward_sats": sats,
        "avg_reward_usd": sats / mempool.SATS * price,
        "btc_price_usd": price,
    }


@_readings(
    contents="pools; dataset rewards, difficulty, fee_rates",
    route="/v1/btc/mining",
    takes=("dataset",),
    check=_check_dataset,
    script_columns=_CONCENTRATION,
    integers=("block_height", "latest_reward.block_height"),
    more_columns=(
        "concentration pools difficulty adjustment_multiplier previous_difficulty "
        "avg_reward_sats avg_reward_usd btc_price_usd fee_rate_p0_sat_vb "
        "fee_rate_p10_sat_vb fee_rate_p25_sat_vb fee_rate_p50_sat_vb "
        "fee_rate_p75_sat_vb fee_rate_p90_sat_vb fee_rate_p100_sat_vb label"
    ),
)
async def btc_mining(query: Query) -> Reading:
    if (name := _dataset(dict(query.options))) in _MINING_SERIES:
        (held,) = await published(query, _MINING_SERIES[name])
        rows = held.rows
        columns = _rewards(rows) if name == "rewards" else dict(rows.columns)
        if name == "difficulty":
            columns["previous_difficulty"] = np.append(np.nan, rows["difficulty"])[:-1]
        return reading_of(query, shown(query, rows, **columns), [held])
    reading = await gauge_state(query, _MINING, mempool.MINING)
    rows, top3 = reading.series, reading.series["top3_share_pct"]
    numbers = {name: rows[name] for name in _CONCENTRATION}
    label = labels(top3, "healthy", high_risk=top3 > 50, moderate=top3 > 40)
    reading.series, reading.other_columns = with_columns(rows, numbers), {"label": label}
    if query.mode in ("current", "latest"):
        reading.hidden = _CONCENTRATION
        reading.other_columns = {
            **{f"concentration.{name}": column for name, column in numbers.items()},
            "concentration.label": label,
            **{f"latest_reward.{name}": column for name, column in _rewards(rows).items()},
            "pools": await newest_details(query, reading, mempool.MINING, "pools"),
        }
    return reading


@_days(
    contents="cap / realised cap",
    route="/v1/btc/mvrv",
    script_columns=("mvrv", "change_30d_pct"),
    more_columns="label",
)
async def btc_mvrv(query: Query) -> Reading:
    (held,) = await published(query, coinmetrics.BTC_MVRV)
    days = held.rows
    change = change_pct(days["value"], days_before(days, "value", 30))
    rows = shown(query, days, mvrv=days["value"], change_30d_pct=change)
    mvrv = rows["mvrv"]
    label = labels(mvrv, "undervalued", overvalued=mvrv > 3.5, elevated=mvrv > 2.5, fair=mvrv > 1)
    return reading_of(query, rows, [held], {"label": label})


@_days(
    contents="cap / transfers",
    route="/v1/btc/nvt",
    script_columns=("nvt", "nvt_signal"),
    more_columns="label",
)
async def btc_nvt(query: Query) -> Reading:
    inputs = await published(query, coinmetrics.MARKET_CAP["BTC"], blockchain.TRANSFERRED_USD)
    caps, moved = (each.rows for each in inputs)
    usual = with_columns(moved, {"value": mean_of_days(moved, "value", 90)})
    days = same_days(cap=caps, moved=moved, usual=usual)
    cap = days["cap"]
    rows = shown(query, days, nvt=cap / days["moved"], nvt_signal=cap / days["usual"])
    nvt = rows["nvt_signal"]
    label = labels(nvt, "undervalued", bubble=nvt > 150, overvalued=nvt > 100, fair=nvt > 45)
    return reading_of(query, rows, inputs, {"label": label})


_ADDRESSES = ("active_addresses", "active_addresses_sma_7d", "active_addresses_sma_30d")


@_days(
    contents="with means",
    route="/v1/btc/active-addresses",
    script_columns=(*_ADDRESSES, "sma_7d_vs_30d_pct"),
    main_columns=_ADDRESSES[:1],
    integers=_ADDRESSES[:1],
    more_columns="label",
)
async def btc_active_addresses(query: Query) -> Reading:
    (held,) = await published(query, blockchain.ADDRESSES)
    days = held.rows
    week, month = mean_of_days(days, "value", 7), mean_of_days(days, "value", 30)
    columns = dict(zip(_ADDRESSES, (days["value"], week, month), strict=True))
    rows = shown(query, days, **columns, sma_7d_vs_30d_pct=change_pct(week, month))
    pace = rows["sma_7d_vs_30d_pct"]
    label = labels(pace, "stable", accelerating=pace > 5, decelerating=pace < -5)
    return reading_of(query, rows, [held], {"label": label})


_REVENUE = ("revenue_per_difficulty_usd", "revenue_per_difficulty_sma_30d_usd")


@_days(
    contents="miner stress",
    route="/v1/btc/revenue-per-difficulty",
    script_columns=_REVENUE,
    more_columns="label",
)
async def btc_revenue_per_difficulty(query: Query) -> Reading:
    inputs = await published(query, blockchain.MINER_REVENUE_USD, blockchain.DIFFICULTY)
    days = same_days(revenue=inputs[0].rows, difficulty=inputs[1].rows)
    days = with_columns(days, {_REVENUE[0]: days["revenue"] / days["difficulty"]})
    rows = shown(query, days, **days.columns, **{_REVENUE[1]: mean_of_days(days, _REVENUE[0], 30)})
    share = rows[_REVENUE[0]] / rows[_REVENUE[1]]
    label = labels(share, "healthy", capitulation=share < 0.7, stress=share < 1)
    return reading_of(query, rows, inputs, {"label": label})
