"""blockchain.com's daily charts of the Bitcoin network."""

from typing import Literal

from msgspec import Struct

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, SECOND_MS
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Publisher, Web, after, day_of, rows_of

BLOCKCHAIN = Publisher(
    "blockchain.com",
    "onchain",
    Rate(6, 0.1),
    ("btc_nvt", "btc_active_addresses", "btc_revenue_per_difficulty"),
)


class _Point(Struct):
    x: int
    y: float


class _Chart(Struct):
    period: Literal["day"]
    values: list[_Point]


def _chart(name: str, typical: float) -> Dataset:
    async def fetch(web: Web, held_ms: int | None) -> Series:
        span = "all" if held_ms is None else f"{(web.now_ms() - held_ms) // DAY_MS + 7}days"
        # Left to itself, it thins a long chart to about 1,500 points.
        query = {"timespan": span, "sampled": "false", "format": "json"}
        url = f"https://api.blockchain.info/charts/{name}"
        chart = await BLOCKCHAIN.get(web, url, _Chart, params=query)
        # It writes 0 for the days that it lacks.
        return rows_of(("value",), [(day_of(p.x * SECOND_MS), p.y) for p in chart.values if p.y])

    return Dataset(
        name=f"blockchain.com/{name}",
        publisher=BLOCKCHAIN,
        fetch=fetch,
        typical={"value": typical},
        published=after(2 * DAY_MS),
    )


TRANSFERRED_USD = _chart("estimated-transaction-volume-usd", 1.4e10)
ADDRESSES = _chart("n-unique-addresses", 550_000)
MINER_REVENUE_USD = _chart("miners-revenue", 3.2e7)
DIFFICULTY = _chart("difficulty", 1.1e14)
PROBES = [one.probe for one in (TRANSFERRED_USD, ADDRESSES, MINER_REVENUE_USD, DIFFICULTY)]
