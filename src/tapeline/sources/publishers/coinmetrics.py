"""Coin Metrics' community API: daily network metrics."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, iso, to_ms
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Publisher, Web, after, rows_of

COIN_METRICS = Publisher(
    "Coin Metrics",
    "onchain",
    Rate(5, 0.8),
    ("btc_mvrv", "btc_nvt", "eth_supply", "eth_deflation", "eth_defi", "eth_squeeze"),
    "CC BY-NC 4.0",
)
_URL = "https://community-api.coinmetrics.io/v4/timeseries/asset-metrics"
_MOST_PAGES = 100


class _Page(Struct):
    data: list[dict[str, str | None]]
    next_page_token: str | None = None


def _metric(
    asset: str, metric: str, typical: float, lag_days: int = 2, swing: float = 0.3
) -> Dataset:
    """One metric to a request, since one that stops being free fails all that are asked with it."""

    async def fetch(web: Web, held_ms: int | None) -> Series:
        query: dict[str, Any] = {"assets": asset, "metrics": metric, "frequency": "1d"}
        query |= {"paging_from": "start", "page_size": 10_000}
        if held_ms is not None:
            query["start_time"] = iso(held_ms)[:10]
        rows = []
        for _ in range(_MOST_PAGES):
            page = await COIN_METRICS.get(web, _URL, _Page, params=query)
            rows += [
                (to_ms(datetime.fromisoformat(row["time"] or "")), float(value))
                for row in page.data
                if (value := row.get(metric)) is not None
            ]
            if not page.next_page_token:
                return rows_of(("value",), rows)
            query["next_page_token"] = page.next_page_token
        raise COIN_METRICS.invalid("pages without end")

    return Dataset(
        name=f"coinmetrics/{asset}/{metric}",
        publisher=COIN_METRICS,
        fetch=fetch,
        typical={"value": typical},
        swing=swing,
        published=after(lag_days * DAY_MS),
    )


BTC_MVRV = _metric("btc", "CapMVRVCur", 2, lag_days=8)
MARKET_CAP = {
    "BTC": _metric("btc", "CapMrktCurUSD", 1.3e12),
    "ETH": _metric("eth", "CapMrktCurUSD", 3.4e11),
}
PRICE = {"BTC": _metric("btc", "PriceUSD", 65_000), "ETH": _metric("eth", "PriceUSD", 2_800)}
ETH_SUPPLY = _metric("eth", "SplyCur", 1.205e8, swing=1e-4)
ETH_ISSUED = _metric("eth", "IssTotNtv", 2_600)
PROBES = [one.probe for one in (BTC_MVRV, MARKET_CAP["BTC"], ETH_SUPPLY, ETH_ISSUED)]
