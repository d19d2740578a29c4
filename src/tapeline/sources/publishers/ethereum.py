"""Ethereum: gas from a node, base fees from ultrasound.money, stake and supply from elsewhere."""

from datetime import date, datetime
from statistics import fmean, median
from typing import Any

from msgspec import Struct, field

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, to_ms
from tapeline.net.network import Rate
from tapeline.sources.datasets import (
    Dataset,
    Gauge,
    Publisher,
    Taken,
    Web,
    after,
    date_ms,
    day_of,
    rows_of,
)

NODE = Publisher("The Ethereum node", "onchain", Rate(10, 1), ("eth_gas", "eth_gas_momentum"))
ULTRASOUND = Publisher("ultrasound.money", "onchain", Rate(5, 0.2), ("eth_gas_momentum",))
VALIDATOR_QUEUE = Publisher(
    "validatorqueue.com", "onchain", Rate(5, 0.2), ("eth_staking", "eth_squeeze")
)
ETHERSCAN = Publisher(
    "Etherscan", "onchain", Rate(2, 1), ("eth_supply",), needs="etherscan_api_key"
)

_GWEI, _ETHER = 10**9, 10**18
_BLOCKS = 20
_TIP_PERCENTILES = {"safe": 10, "propose": 50, "fast": 90}


class _FeeHistory(Struct, rename="camel"):
    base_fee_per_gas: list[str]
    gas_used_ratio: list[float]
    reward: list[tuple[str, str, str]]


class _Answer(Struct):
    result: _FeeHistory | None = None
    error: dict[str, Any] | None = None


async def _gas(web: Web) -> Taken:
    params = [hex(_BLOCKS), "latest", list(_TIP_PERCENTILES.values())]
    call = {"jsonrpc": "2.0", "id": 1, "method": "eth_feeHistory", "params": params}
    answer = await NODE.get(web, web.settings.ethereum_rpc_url, _Answer, body=call)
    if answer.error and answer.error.get("code") == -32005:
        raise NODE.upstream(web).pause()
    if answer.result is None:
        raise NODE.invalid(f"no fee history, but {str(answer.error)[:200]}")
    fees = answer.result
    base = int(fees.base_fee_per_gas[len(fees.gas_used_ratio)], 16)  # That of the next block.
    # An empty block reports tips of 0, which nobody paid.
    tips = [tip for tip, used in zip(fees.reward, fees.gas_used_ratio, strict=True) if used]
    prices = {
        f"{speed}_gas_price_gwei": (base + median(int(tip[place], 16) for tip in tips)) / _GWEI
        for place, speed in enumerate(_TIP_PERCENTILES)
    }
    used = fmean(fees.gas_used_ratio)
    return Taken(prices | {"base_fee_gwei": base / _GWEI, "gas_used_ratio": used})


GAS = Gauge(
    name="ethereum/gas",
    publisher=NODE,
    take=_gas,
    typical={
        "safe_gas_price_gwei": 2.1,
        "propose_gas_price_gwei": 2.6,
        "fast_gas_price_gwei": 4,
        "base_fee_gwei": 2,
        "gas_used_ratio": 0.5,
    },
    every_ms=MINUTE_MS,
)


class _BaseFee(Struct):
    timestamp: datetime
    wei: float


class _BaseFees(Struct):
    since_burn: list[_BaseFee]


async def _base_fees(web: Web, _held_ms: int | None) -> Series:
    url = "https://ultrasound.money/api/v2/fees/base-fee-over-time"
    days = (await ULTRASOUND.get(web, url, _BaseFees)).since_burn
    return rows_of(("value",), [(to_ms(day.timestamp), day.wei / _GWEI) for day in days])


BASE_FEE_GWEI = Dataset(
    name="ultrasound.money/base-fee",
    publisher=ULTRASOUND,
    fetch=_base_fees,
    typical={"value": 2},
    published=after(DAY_MS + 6 * HOUR_MS),
    settles_ms=DAY_MS + 2 * HOUR_MS,  # It serves these from a cache that lasts an hour.
)


class _StakingDay(Struct):
    # From Python 3.14 on, a field called `date` would hide the type in its own annotation.
    on: date = field(name="date")
    staked_amount: float | None = None
    supply: float | None = None
    apr: float | None = None


async def _staking(web: Web, _held_ms: int | None) -> Series:
    repository = "https://raw.githubusercontent.com/etheralpha/validatorqueue-com"
    url = f"{repository}/main/historical_data.json"
    return rows_of(
        tuple(STAKING.typical),
        [
            (date_ms(day.on), day.staked_amount, day.supply, day.apr)
            for day in await VALIDATOR_QUEUE.get(web, url, list[_StakingDay])
            if day.staked_amount and day.supply
        ],
    )


STAKING = Dataset(
    name="validatorqueue.com/staking",
    publisher=VALIDATOR_QUEUE,
    fetch=_staking,
    typical={"total_staked": 3.4e7, "total_supply": 1.205e8, "apr_pct": 3},
    swing=0.01,
    published=after(DAY_MS),
    settles_ms=0,
    refresh_ms=3 * HOUR_MS,
)


class _Totals(Struct, rename="pascal"):
    eth_supply: str
    eth2_staking: str
    burnt_fees: str
    withdrawn_total: str


class _EtherscanAnswer(Struct):
    result: _Totals | str


async def _totals(web: Web, _held_ms: int | None) -> Series:
    query = {"chainid": 1, "module": "stats", "action": "ethsupply2"}
    query["apikey"] = key = web.settings.etherscan_api_key or ""
    url = "https://api.etherscan.io/v2/api"
    totals = (await ETHERSCAN.get(web, url, _EtherscanAnswer, params=query)).result
    if isinstance(totals, str):
        if "rate limit" in totals:
            raise ETHERSCAN.upstream(web).pause()
        raise ETHERSCAN.invalid(f"the error {totals.replace(key, '…')[:200]!r}")
    wei = (totals.eth_supply, totals.eth2_staking, totals.burnt_fees, totals.withdrawn_total)
    # The first reading of a day stands for the end of the day before.
    row = (day_of(web.now_ms()) - DAY_MS, *(int(amount) / _ETHER for amount in wei))
    return rows_of(tuple(SUPPLY_TOTALS.typical), [row])


SUPPLY_TOTALS = Dataset(
    name="etherscan/supply",
    publisher=ETHERSCAN,
    fetch=_totals,
    typical={
        "execution_issuance_cumulative": 1.224e8,
        "consensus_rewards_cumulative": 2.7e6,
        "burnt_fees_cumulative": 4.6e6,
        "withdrawn_cumulative": 7.6e6,
    },
    published=after(2 * DAY_MS),
)
PROBES = [GAS.probe, BASE_FEE_GWEI.probe, STAKING.probe, SUPPLY_TOTALS.probe]
