"""SEC EDGAR: the quarterly balance sheets of the US spot Bitcoin and Ether funds."""

from collections.abc import Iterator
from datetime import date
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from tapeline import __version__
from tapeline.core.errors import UpstreamError
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS
from tapeline.net.network import Rate
from tapeline.sources.datasets import Dataset, Publisher, Web, date_ms, rows_of

EDGAR = Publisher("SEC EDGAR", "etf", Rate(5, 4), ("etf_fundamentals",), needs="sec_contact")
FORMS = ("10-Q", "10-K", "10-KT")
"""A stored `form` is a place in this list."""


class Fund(NamedTuple):
    asset: str
    issuer: str
    cik: int


FUNDS = {
    "IBIT": Fund("BTC", "BlackRock", 1980994),
    "FBTC": Fund("BTC", "Fidelity", 1852317),
    "GBTC": Fund("BTC", "Grayscale", 1588489),
    "BTC": Fund("BTC", "Grayscale", 2015034),
    "BITB": Fund("BTC", "Bitwise", 1763415),
    "ARKB": Fund("BTC", "ARK 21Shares", 1869699),
    "HODL": Fund("BTC", "VanEck", 1838028),
    "BRRR": Fund("BTC", "CoinShares", 1841175),
    "EZBC": Fund("BTC", "Franklin Templeton", 1992870),
    "BTCO": Fund("BTC", "Invesco Galaxy", 1855781),
    "BTCW": Fund("BTC", "WisdomTree", 1850391),
    "ETHA": Fund("ETH", "BlackRock", 2000638),
    "FETH": Fund("ETH", "Fidelity", 2000046),
    "ETHE": Fund("ETH", "Grayscale", 1725210),
    "ETH": Fund("ETH", "Grayscale", 2020455),
    "ETHW": Fund("ETH", "Bitwise", 2013744),
    "ETHV": Fund("ETH", "VanEck", 1860788),
    "EZET": Fund("ETH", "Franklin Templeton", 2011535),
    "QETH": Fund("ETH", "Invesco Galaxy", 1995569),
    "TETH": Fund("ETH", "21Shares", 1992508),
}

# Each sponsor tags its figures in its own way; the first tag that a filing has is taken.
_TAGS = {
    "net_assets_usd": (
        "AssetsNet",
        "FairValueNetAssetLiability",
        "StockholdersEquity",
        "InvestmentOwnedAtFairValue",
        "CryptoAssetFairValue",
    ),
    "shares_outstanding": (
        "SharesOutstanding",
        "CommonStockSharesOutstanding",
        "TemporaryEquitySharesOutstanding",
    ),
    "nav_per_share_usd": ("NetAssetValuePerShare",),
    "holdings": (
        "CryptoAssetNumberOfUnits",
        "InvestmentOwnedBalanceContracts",
        "InvestmentOwnedBalanceShares",
    ),
}
# An accession number has 18 digits, which is more than one float holds.
_COLUMNS = (*_TAGS, "form", "filed_ms", "filer", "serial")


class _Fact(Struct):
    end: date
    val: float
    accn: str
    form: str
    filed: date
    start: date | None = None


class _Concept(Struct):
    units: dict[str, list[_Fact]]


class _Company(Struct):
    facts: dict[str, dict[str, _Concept]]


def _balances(company: _Company, column: str) -> Iterator[_Fact]:
    concepts = company.facts.get("us-gaap", {})
    for tag in _TAGS[column]:
        for unit, facts in concepts[tag].units.items() if tag in concepts else ():
            if unit.startswith("USD") == column.endswith("_usd"):
                yield from (fact for fact in facts if fact.start is None and fact.form in FORMS)


def _filings(company: _Company) -> Series:
    """A row for each report's own balance-sheet day. The days that it compares with are left."""
    reports = {
        fact.accn: fact
        for fact in sorted(_balances(company, "net_assets_usd"), key=lambda fact: fact.end)
    }
    values = [
        {(fact.accn, fact.end): fact.val for fact in reversed(list(_balances(company, column)))}
        for column in _TAGS
    ]
    rows = rows_of(
        _COLUMNS,
        [
            (
                date_ms(report.end),
                *(column.get((accession, report.end)) for column in values),
                FORMS.index(report.form),
                date_ms(report.filed),
                *divmod(int(accession.replace("-", "")), 10**8),
            )
            for accession, report in sorted(
                reports.items(), key=lambda item: item[1].filed, reverse=True
            )
        ],
    )
    # A filing is dated in New York, and accepted there until the evening.
    return Series(rows.time, rows["filed_ms"].astype("i8") + DAY_MS + 3 * HOUR_MS, rows.columns)


@cache
def filings(ticker: str) -> Dataset:
    async def fetch(web: Web, _held_ms: int | None) -> Series:
        url = f"https://data.sec.gov/api/xbrl/companyfacts/CIK{FUNDS[ticker].cik:010}.json"
        contact = str(web.settings.sec_contact).strip()
        # It answers a request without an address as if its rate limit had been passed.
        if "@" not in contact or not (contact.isascii() and contact.isprintable()):
            message = "SEC EDGAR was not asked: TAPELINE_SEC_CONTACT must be an e-mail address."
            raise UpstreamError("service_unavailable", message)
        agent = {"User-Agent": f"tapeline/{__version__} {contact}"}
        upstream = EDGAR.upstream(web)
        reply = await upstream.send(url, headers=agent)
        if reply.status == 403 and b"Request Rate Threshold" in reply.content:
            raise upstream.pause(600)
        return _filings(EDGAR.shaped(upstream.decoded(upstream.successful(reply)), _Company))

    return Dataset(
        name=f"edgar/{ticker}",
        publisher=EDGAR,
        fetch=fetch,
        typical={},
        published=None,
        step_ms=92 * DAY_MS,
        refresh_ms=12 * HOUR_MS,
    )


def filing_url(ticker: str, filer: float, serial: float) -> str:
    folder = f"{filer:010.0f}{serial:08.0f}"
    return f"https://www.sec.gov/Archives/edgar/data/{FUNDS[ticker].cik}/{folder}/"


PROBES = [filings("IBIT").probe]
