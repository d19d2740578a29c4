"""FRED's keyless CSV download, and the series that are served from it."""

import asyncio
import csv
from functools import cache
from typing import NamedTuple

import numpy as np

from tapeline.core.series import Floats, Series, Times
from tapeline.core.times import DAY_MS, EARLIEST_MS, HOUR_MS, iso
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Publisher, Web

FRED = Publisher(
    "FRED",
    "macro",
    Rate(60, 1),
    ("macro", "macro_net_liquidity", "macro_correlations", "macro_momentum", "macro_risk"),
)
_STEP_DAYS = {"daily": 1, "weekly": 7, "monthly": 31, "quarterly": 92}
_REVISED_MS = 3 * 365 * DAY_MS


class Described(NamedTuple):
    name: str
    category: str
    frequency: str
    units: str
    lag_weekdays: int
    """From an observation's date to a midnight UTC after its usual release, holidays allowed for.

    A month or a quarter is dated on its first day.
    """
    typical: float


def _rate(name: str, typical: float, category: str = "rates") -> Described:
    return Described(name, category, "daily", "percent", 3, typical)


def _daily(name: str, category: str, units: str, lag: int, typical: float) -> Described:
    return Described(name, category, "daily", units, lag, typical)


def _weekly(name: str, category: str, units: str, lag: int, typical: float) -> Described:
    return Described(name, category, "weekly", units, lag, typical)


def _monthly(name: str, category: str, units: str, lag: int, typical: float) -> Described:
    return Described(name, category, "monthly", units, lag, typical)


_MILLIONS, _BILLIONS = "millions of USD", "billions of USD"
SERIES = {
    "DFF": _rate("Effective federal funds rate", 4.3),
    "SOFR": _rate("Secured overnight financing rate", 4.3),
    "DGS3MO": _rate("3-month Treasury yield", 4.2),
    "DGS2": _rate("2-year Treasury yield", 3.9),
    "DGS5": _rate("5-year Treasury yield", 4.0),
    "DGS10": _rate("10-year Treasury yield", 4.3),
    "DGS30": _rate("30-year Treasury yield", 4.7),
    "DFII10": _rate("10-year real yield", 1.9),
    "T10Y2Y": _rate("10-year less 2-year Treasury yield", 0.4),
    "T10Y3M": _rate("10-year less 3-month Treasury yield", 0.2),
    "FEDFUNDS": _monthly("Federal funds rate, monthly mean", "rates", "percent", 26, 4.3),
    "MORTGAGE30US": _weekly("30-year mortgage rate", "rates", "percent", 2, 6.6),
    "T5YIE": _rate("5-year breakeven inflation", 2.4, "inflation"),
    "T10YIE": _rate("10-year breakeven inflation", 2.3, "inflation"),
    "CPIAUCSL": _monthly("Consumer prices", "inflation", "index", 37, 320),
    "CPILFESL": _monthly("Consumer prices less food and energy", "inflation", "index", 37, 326),
    "PCEPI": _monthly("PCE prices", "inflation", "index", 47, 126),
    "PCEPILFE": _monthly("PCE prices less food and energy", "inflation", "index", 47, 125),
    "PPIACO": _monthly("Producer prices, all commodities", "inflation", "index", 38, 258),
    "WALCL": _weekly("Federal Reserve total assets", "liquidity", _MILLIONS, 3, 6.7e6),
    "WTREGEN": _weekly("Treasury General Account", "liquidity", _MILLIONS, 3, 7e5),
    "RRPONTSYD": _daily("Overnight reverse repos", "liquidity", _BILLIONS, 3, 150),
    "M2SL": _monthly("M2 money stock", "liquidity", _BILLIONS, 44, 21_700),
    "BAMLH0A0HYM2": _rate("High-yield bond spread", 3.2, "credit"),
    "BAMLC0A0CM": _rate("Investment-grade bond spread", 0.9, "credit"),
    "NFCI": _weekly("Chicago Fed financial conditions", "credit", "index", 5, -0.5),
    "UNRATE": _monthly("Unemployment rate", "employment", "percent", 31, 4.1),
    "PAYEMS": _monthly("Nonfarm payrolls", "employment", "thousands of persons", 31, 159_000),
    "ICSA": _weekly("Initial jobless claims", "employment", "persons", 5, 225_000),
    "GDPC1": Described("Real GDP", "growth", "quarterly", "billions of chained USD", 89, 23_500),
    "INDPRO": _monthly("Industrial production", "growth", "index", 38, 103),
    "RSAFS": _monthly("Retail sales", "growth", _MILLIONS, 38, 720_000),
    "UMCSENT": _monthly("Michigan consumer sentiment", "growth", "index", 46, 62),
    "SP500": _daily("S&P 500", "equities", "index", 2, 5800),
    "NASDAQCOM": _daily("Nasdaq Composite", "equities", "index", 3, 18_500),
    "VIXCLS": _daily("VIX", "volatility", "index", 3, 18),
    "DTWEXBGS": _daily("Broad dollar index", "fx", "index", 7, 123),
    "DEXUSEU": _daily("US dollars per euro", "fx", "USD", 7, 1.1),
    "DEXJPUS": _daily("Yen per US dollar", "fx", "JPY", 7, 150),
    "DEXCHUS": _daily("Yuan per US dollar", "fx", "CNY", 7, 7.2),
    "DCOILWTICO": _daily("WTI crude oil", "commodities", "USD a barrel", 9, 70),
    "DCOILBRENTEU": _daily("Brent crude oil", "commodities", "USD a barrel", 9, 74),
    "DHHNGSP": _daily("Henry Hub natural gas", "commodities", "USD a million BTU", 9, 3.3),
}
CATEGORIES = tuple(dict.fromkeys(described.category for described in SERIES.values()))


@cache
def series(series_id: str) -> Dataset:
    described = SERIES[series_id]

    async def fetch(web: Web, held_ms: int | None) -> Series:
        query = {"id": series_id}
        if held_ms is not None:
            query["cosd"] = iso(held_ms - _REVISED_MS)[:10]
        url = "https://fred.stlouisfed.org/graph/fredgraph.csv"
        text = await FRED.upstream(web).text(url, params=query)
        return await asyncio.to_thread(_parsed, series_id, text)  # Up to 25,000 lines.

    def published(times: Times) -> Times:
        days = times.astype("M8[ms]").astype("M8[D]")
        released = np.busday_offset(days, described.lag_weekdays, roll="forward")
        return released.astype("M8[ms]").astype(np.int64)

    return Dataset(
        name=f"fred/{series_id}",
        publisher=FRED,
        fetch=fetch,
        typical={"value": described.typical},
        swing=0.15 if described.frequency == "daily" else 0.03,
        published=published,
        step_ms=_STEP_DAYS[described.frequency] * DAY_MS,
        settles_ms=0,
        refresh_ms=HOUR_MS,
        is_revised=True,
        earliest_ms=EARLIEST_MS,
    )


def _parsed(series_id: str, text: str) -> Series:
    header, *lines = (line for line in csv.reader(text.splitlines()) if line)
    if header not in (["observation_date", series_id], ["DATE", series_id]):
        raise FRED.invalid(f"other columns than a date and {series_id}")
    known = sorted((date, float(value)) for date, value in lines if value not in ("", "."))
    times = np.array([date for date, _ in known], "M8[D]").astype("M8[ms]").astype(np.int64)
    values = np.array([value for _, value in known])
    if len(values) and SERIES[series_id].units in (_MILLIONS, _BILLIONS):
        values = _in_declared_units(series_id, values)
    return Series(times, times, {"value": values})


def _in_declared_units(series_id: str, values: Floats) -> Floats:
    """FRED has moved series between billions and millions, and its CSV does not name the unit."""
    size = values.max() / SERIES[series_id].typical
    if series_id == "WTREGEN" and size < 0.005:
        return values * 1000
    # Reverse repos do fall to almost nothing.
    if size > 50 or (size < 0.02 and series_id != "RRPONTSYD"):
        raise FRED.invalid(f"{series_id} in another unit than {SERIES[series_id].units}")
    return values


PROBES = [series("WALCL").probe]
