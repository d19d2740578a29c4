"""The members of stock indices, from the monthly lists of the index-constituents project."""

import csv
from datetime import date

from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, to_datetime
from tapeline.net import failures
from tapeline.net.network import Network, Rate
from tapeline.sources.datasets import Publisher, Web
from tapeline.sources.probes import Probe

CONSTITUENTS = Publisher("yfiua/index-constituents", "watchlists", Rate(10, 1), ())
SIZES = {"sp500": range(480, 520), "nasdaq100": range(95, 110)}
FIRST_MONTH = date(2023, 7, 1)
_MONTHS_TRIED = 6


def month_of(at_ms: int) -> date:
    """The month of the newest list at that time. A list is made during its month's first day."""
    return to_datetime(at_ms - DAY_MS).date().replace(day=1)


async def members(web: Web, index: str, month: date) -> tuple[date, list[str]]:
    """Yahoo's symbols in the list of that month, or else of the last one before it that has one."""
    upstream = CONSTITUENTS.upstream(web)
    for _ in range(_MONTHS_TRIED):
        url = f"https://yfiua.github.io/index-constituents/{month:%Y/%m}/constituents-{index}.csv"
        reply = await upstream.send(url)
        if reply.status != 404:
            with failures.parsing(CONSTITUENTS.title):
                rows = csv.DictReader(upstream.successful(reply).text.splitlines())
                symbols = [row["Symbol"].strip().replace(".", "-") for row in rows]
                symbols = list(dict.fromkeys(filter(None, symbols)))
            if len(symbols) not in SIZES[index]:
                raise CONSTITUENTS.invalid(f"{len(symbols)} members of {index}")
            return month, symbols
        month = date.fromordinal(month.toordinal() - 1).replace(day=1)
    raise failures.unavailable(CONSTITUENTS.title, f"has no recent list of {index}")


async def _probe(network: Network, settings: Settings) -> str:
    web = Web(network, settings)
    month, symbols = await members(web, "sp500", month_of(web.now_ms()))
    return f"{len(symbols)} members on {month}"


PROBES = [Probe("index-constituents/sp500", CONSTITUENTS.family, _probe)]
