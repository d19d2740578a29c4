"""Ethereum's supply, gas, stake and use."""

import asyncio
from dataclasses import replace
from functools import partial

import numpy as np

from tapeline.core.errors import UpstreamError
from tapeline.core.interval import DAY
from tapeline.core.series import Floats, Series
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, EARLIEST_MS
from tapeline.fields.buckets import newest, ratio
from tapeline.fields.field import Query, Reading, declare
from tapeline.fields.gauges import MARKET, gauge_state, read_gauge, recorded_gauge
from tapeline.fields.published import (
    at_times,
    change_pct,
    days_before,
    failed_inputs,
    labels,
    mean_of_days,
    published,
    published_or_failed,
    reading_of,
    same_days,
    shown,
    with_columns,
)
from tapeline.fields.recorder import Recorder
from tapeline.market.bars import BarReader
from tapeline.market.publications import Published
from tapeline.market.symbols import Symbols
from tapeline.sources.publishers import coinmetrics, defillama, ethereum

_days = partial(declare, family="onchain", counts="days", plan_step=DAY, has_history=True)
_GAS = recorded_gauge("eth_gas", ethereum.GAS)
_SUPPLY = ("total_supply", "burn_24h", "net_issuance_24h")
_DEFLATION = (*_SUPPLY[1:], "net_issuance_annualized_pct")
_DEFI_BAND_PCT = 5
_FULL_STAKE, _FULL_ISSUANCE_PCT = 0.5, 2
"""The share staked, and the yearly burn net of issuance, at which each half of the index is 100."""


async def _supply(query: Query) -> tuple[Series, list[Published]]:
    inputs = await published(query, coinmetrics.ETH_SUPPLY, coinmetrics.ETH_ISSUED)
    days = same_days(supply=inputs[0].rows, issued=inputs[1].rows)
    net = days["supply"] - days_before(days, "supply", 1)
    burn = days["issued"] - net
    columns = {
        "total_supply": days["supply"],
        # Within a coin of 0 is rounding; less means that the two series disagree.
        "burn_24h": np.where(burn > -1, np.maximum(burn, 0), np.nan),
        "net_issuance_24h": net,
        "net_issuance_annualized_pct": 100 * 365 * net / days["supply"],
    }
    return with_columns(days, columns), inputs


@_days(
    contents="supply, burn",
    route="/v1/eth/supply",
    script_columns=_SUPPLY,
    main_columns=_SUPPLY,
    more_columns=(
        "execution_issuance_cumulative consensus_rewards_cumulative "
        "burnt_fees_cumulative withdrawn_cumulative label"
    ),
)
async def eth_supply(query: Query) -> Reading:
    setting = ethereum.ETHERSCAN.missing_setting(query.parts[Settings])
    keyed = () if setting or query.mode == "script" else (ethereum.SUPPLY_TOTALS,)
    (days, inputs), asked = await asyncio.gather(_supply(query), published_or_failed(query, *keyed))
    held = [outcome for outcome in asked if isinstance(outcome, Published)]
    rows, totals = newest(query, days), held[0].rows if held else Series.empty()
    columns = {name: rows[name] for name in _SUPPLY}
    columns |= {name: at_times(totals, name, rows.time) for name in ethereum.SUPPLY_TOTALS.typical}
    net = rows["net_issuance_24h"]
    label = labels(net, "neutral", deflationary=net < 0, inflationary=net > 0)
    reading = reading_of(query, with_columns(rows, columns), inputs + held, {"label": label})
    failures = {"cumulative": asked[0]} if asked and isinstance(asked[0], UpstreamError) else {}
    reading.provenance |= failed_inputs(failures)
    reading.valid_until_ms *= not failures
    if setting:
        reading.provenance["no_api_key"] = f"The cumulative columns need {setting}, a free key."
    return reading


@_days(
    contents="gwei",
    route="/v1/eth/gas",
    script_columns=tuple(ethereum.GAS.typical),
    main_columns=("base_fee_gwei", "gas_used_ratio"),
    more_columns="label sample_count",
)
async def eth_gas(query: Query) -> Reading:
    """The current value and a script get the readings; a count or a window gets each day's last."""
    is_daily = query.mode in ("latest", "history")
    reading = await gauge_state(
        replace(query, timeframe=DAY if is_daily else None), _GAS, ethereum.GAS
    )
    used = reading.series["gas_used_ratio"]
    label = labels(used, "normal", low=used < 0.5, high=used > 0.8)
    reading.other_columns = {"label": label, **reading.other_columns}
    return reading


async def _staking(query: Query) -> tuple[Series, Published]:
    (held,) = await published(query, ethereum.STAKING)
    days = held.rows
    share = days["total_staked"] / days["total_supply"]
    return with_columns(days, {**days.columns, "staking_ratio": share}), held


@_days(
    contents="stake, APR",
    route="/v1/eth/staking",
    script_columns=(*ethereum.STAKING.typical, "staking_ratio"),
)
async def eth_staking(query: Query) -> Reading:
    days, held = await _staking(query)
    return reading_of(query, newest(query, days), [held])


@_days(
    contents="net issuance",
    route="/v1/eth/deflation",
    script_columns=_DEFLATION,
    more_columns="label",
)
async def eth_deflation(query: Query) -> Reading:
    days, inputs = await _supply(query)
    rows = shown(query, days, **{name: days[name] for name in _DEFLATION})
    net = rows["net_issuance_24h"]
    label = labels(net, "inflationary", deflationary=net < 0)
    return reading_of(query, rows, inputs, {"label": label})


_DEFI = (
    *("tvl_usd", "dex_volume_24h_usd", "dex_volume_7d_usd", "eth_market_cap_usd"),
    *("defi_health_ratio", "defi_health_change_30d_pct"),
)


@_days(contents="TVL, DEX volume", route="/v1/eth/defi", script_columns=_DEFI, more_columns="label")
async def eth_defi(query: Query) -> Reading:
    inputs = await published(
        query, defillama.ETH_LOCKED_USD, defillama.ETH_DEX_VOLUME_USD, coinmetrics.MARKET_CAP["ETH"]
    )
    locked, traded, caps = (each.rows for each in inputs)
    week = with_columns(
        traded, {"value": np.sum([days_before(traded, "value", n) for n in range(7)], 0)}
    )
    days = same_days(locked=locked, traded=traded, week=week, cap=caps)
    health = with_columns(days, {"value": ratio(days["locked"], days["cap"])})
    change = change_pct(health["value"], days_before(health, "value", 30))
    columns = (*days.columns.values(), health["value"], change)
    rows = shown(query, days, **dict(zip(_DEFI, columns, strict=True)))
    change = rows[_DEFI[-1]]
    label = labels(
        change, "stable", growing=change > _DEFI_BAND_PCT, declining=change < -_DEFI_BAND_PCT
    )
    return reading_of(query, rows, inputs, {"label": label})


_MOMENTUM = ("base_fee_gwei", "gas_sma_7d_gwei", "gas_sma_30d_gwei", "sma_7d_vs_30d_pct")


@_days(
    contents="base fee trend",
    route="/v1/eth/gas-momentum",
    script_columns=_MOMENTUM,
    more_columns="gas_used_ratio label",
)
async def eth_gas_momentum(query: Query) -> Reading:
    (held,) = await published(query, ethereum.BASE_FEE_GWEI)
    days = held.rows
    week, month = mean_of_days(days, "value", 7), mean_of_days(days, "value", 30)
    columns = (days["value"], week, month, change_pct(week, month))
    rows = shown(query, days, **dict(zip(_MOMENTUM, columns, strict=True)))
    failures = {}
    used = await _mean_gas_used(query, rows)
    if query.mode == "current" and query.as_of_ms is None:
        try:
            now, _ = await read_gauge(query.parts, ethereum.GAS)
            rows = with_columns(now, {**rows.columns, "base_fee_gwei": now["base_fee_gwei"]})
            used = now["gas_used_ratio"]
        except UpstreamError as error:
            failures["current gas"] = error
    pace = rows["sma_7d_vs_30d_pct"]
    busy, idle = (used > 0.8) & (pace > 0), (used < 0.5) & (pace < 0)
    label = labels(used + pace, "normal", high_demand=busy, low_demand=idle)
    rows = with_columns(rows, {**rows.columns, "gas_used_ratio": used})
    reading = reading_of(query, rows, [held], {"label": label})
    reading.provenance |= failed_inputs(failures)
    reading.valid_until_ms *= query.mode != "current"
    return reading


async def _mean_gas_used(query: Query, days: Series) -> Floats:
    """Over each day's recorded readings, since no keyless source has it for the past."""
    if not len(days) or query.mode == "script":
        return days["gas_used_ratio"]
    start_ms, end_ms = int(days.time[0]), int(days.time[-1]) + DAY_MS
    readings = (await query.parts[Recorder].read(_GAS, MARKET, start_ms, end_ms)).rows
    places, size = (readings.time - start_ms) // DAY_MS, (end_ms - start_ms) // DAY_MS
    sums = np.bincount(places, readings["gas_used_ratio"], size)
    means = ratio(sums.astype(float), np.bincount(places, minlength=size).astype(float))
    return means[(days.time - start_ms) // DAY_MS]


_SQUEEZE = ("staking_ratio", "net_issuance_annualized_pct", "squeeze_index")


@_days(
    contents="supply squeeze, 0-100",
    route="/v1/eth/squeeze",
    script_columns=_SQUEEZE,
    more_columns="label",
)
async def eth_squeeze(query: Query) -> Reading:
    (supply, inputs), (staking, held) = await asyncio.gather(_supply(query), _staking(query))
    days = same_days(
        staked=with_columns(staking, {"value": staking["staking_ratio"]}),
        issued=with_columns(supply, {"value": supply["net_issuance_annualized_pct"]}),
    )
    locked = np.clip(days["staked"] / _FULL_STAKE, 0, 1)
    scarce = np.clip((1 - days["issued"] / _FULL_ISSUANCE_PCT) / 2, 0, 1)
    columns = (days["staked"], days["issued"], 50 * (locked + scarce))
    rows = shown(query, days, **dict(zip(_SQUEEZE, columns, strict=True)))
    index = rows["squeeze_index"]
    label = labels(index, "low", high=index >= 66, moderate=index >= 33)
    why = "The index's scales are a choice, which the manual gives."
    return reading_of(query, rows, [*inputs, held], {"label": label}, estimated=why)


_CROSS = ("eth_price_usd", "btc_price_usd", "eth_price_btc", "change_7d_pct")


@_days(contents="ETH/BTC", route="/v1/eth/price-btc", script_columns=_CROSS, more_columns="label")
async def eth_price_btc(query: Query) -> Reading:
    async def closes(symbol: str) -> Reading:
        resolved = await query.parts[Symbols].resolve(symbol, query.account)
        bars = await query.parts[BarReader].read(
            resolved.instrument,
            DAY,
            count=query.count and query.count + 7,
            start_ms=max(query.start_ms - 7 * DAY_MS, EARLIEST_MS),
            end_ms=query.end_ms,
            as_of_ms=query.as_of_ms,
        )
        rows = with_columns(bars.series, {"value": bars.series["close"]})
        return Reading(rows, bars.provenance(), valid_until_ms=bars.valid_until_ms)

    eth, btc = await asyncio.gather(closes("ETHUSDT"), closes("BTCUSDT"))
    days = same_days(eth=eth.series, btc=btc.series)
    cross = with_columns(days, {"value": days["eth"] / days["btc"]})
    change = change_pct(cross["value"], days_before(cross, "value", 7))
    columns = (days["eth"], days["btc"], cross["value"], change)
    rows = shown(query, days, **dict(zip(_CROSS, columns, strict=True)))
    change = rows["change_7d_pct"]
    label = labels(change, "neutral", eth_outperform=change > 0, btc_outperform=change < 0)
    said = eth.provenance | btc.provenance
    said["instruments"] = [eth.provenance["instrument"], said.pop("instrument")]
    return Reading(rows, said, {"label": label}, min(eth.valid_until_ms, btc.valid_until_ms))
