"""DefiLlama: value locked on Ethereum, and the volume of its decentralised exchanges."""

from msgspec import Struct

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, SECOND_MS
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Publisher, Web, after, rows_of

DEFILLAMA = Publisher("DefiLlama", "onchain", Rate(10, 1), ("eth_defi",))


class _Locked(Struct):
    date: int
    tvl: float


class _Overview(Struct, rename="camel"):
    total_data_chart: list[tuple[int, float]]


def _days(points: list[tuple[int, float]]) -> Series:
    rows = rows_of(("value",), [(seconds * SECOND_MS, value) for seconds, value in points])
    return rows.take(rows.time % DAY_MS == 0)


async def _locked(web: Web, _held_ms: int | None) -> Series:
    url = "https://api.llama.fi/v2/historicalChainTvl/Ethereum"
    return _days([(day.date, day.tvl) for day in await DEFILLAMA.get(web, url, list[_Locked])])


async def _traded(web: Web, _held_ms: int | None) -> Series:
    query = {"excludeTotalDataChart": "false", "excludeTotalDataChartBreakdown": "true"}
    url = "https://api.llama.fi/overview/dexs/ethereum"
    return _days((await DEFILLAMA.get(web, url, _Overview, params=query)).total_data_chart)


ETH_LOCKED_USD = Dataset(
    name="defillama/ethereum/tvl",
    publisher=DEFILLAMA,
    fetch=_locked,
    typical={"value": 5.5e10},
    published=after(2 * DAY_MS),
    refresh_ms=3 * HOUR_MS,
)
ETH_DEX_VOLUME_USD = Dataset(
    name="defillama/ethereum/dex-volume",
    publisher=DEFILLAMA,
    fetch=_traded,
    typical={"value": 2.2e9},
    published=after(2 * DAY_MS),
    settles_ms=DAY_MS + 12 * HOUR_MS,  # Its exchanges report one by one after the day's end.
    refresh_ms=3 * HOUR_MS,
)
PROBES = [ETH_LOCKED_USD.probe, ETH_DEX_VOLUME_USD.probe]
