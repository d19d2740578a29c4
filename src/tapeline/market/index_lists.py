"""Who was in an index on a date, from public lists that are kept once fetched."""

import re
from collections.abc import Awaitable, Callable
from datetime import date
from typing import Any, NamedTuple

from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tapeline.market import names
from tapeline.market.directory import Directory
from tapeline.market.publications import Publications
from tapeline.market.symbols import Symbols
from tapeline.sources.datasets import Publisher, Web, date_ms, day_of
from tapeline.sources.publishers import coingecko, constituents
from tapeline.sources.sim import markets as simulated
from tapeline.store import series as stored
from tapeline.store.database import Database
from tapeline.store.series import SeriesKey

TOP = 100
_DATASET = "members"
_STAND_INS = re.compile(r"\b(wrapped|bridged|staked|restaked|peg)\b|usd|\beur", re.IGNORECASE)
"""In the names of coins that only stand for a currency or another coin."""


class Members(NamedTuple):
    ids: tuple[str, ...]
    dated_ms: int
    provenance: dict[str, Any]


Fetch = Callable[[Web], Awaitable[tuple[int, list[str]]]]


class IndexLists:
    def __init__(
        self, publications: Publications, database: Database, directory: Directory, symbols: Symbols
    ) -> None:
        self._publications, self._database = publications, database
        self._directory, self._symbols = directory, symbols

    async def stocks(self, index: str, as_of_ms: int | None) -> Members:
        """The newest monthly list at that time."""
        if self._publications.is_simulated:
            return self._simulated("stock")
        month = constituents.month_of(self._at_ms(as_of_ms))
        if month < constituents.FIRST_MONTH:
            raise _too_early(index, constituents.FIRST_MONTH)

        async def fetch(web: Web) -> tuple[int, list[str]]:
            dated, symbols = await constituents.members(web, index, month)
            return date_ms(dated), [f"YAHOO:{symbol.upper()}" for symbol in symbols]

        return await self._read(index, date_ms(month), constituents.CONSTITUENTS, fetch)

    async def coins(self, name: str, as_of_ms: int | None) -> Members:
        """The day's most traded coins. Only the days on which it was read are known."""
        if self._publications.is_simulated:
            return self._simulated("spot")
        day_ms = day_of(self._at_ms(as_of_ms))
        is_today = day_ms == day_of(self._at_ms(None))

        async def fetch(web: Web) -> tuple[int, list[str]]:
            coins, markets = await coingecko.by_volume(web), await self._dollar_markets()
            ids = dict.fromkeys(
                markets[symbol].id
                for coin in coins
                if (symbol := coin.symbol.upper()) in markets
                and symbol not in coingecko.STABLECOINS
                and not _STAND_INS.search(f"{symbol} {coin.name}")
            )
            if not ids:
                raise coingecko.COINGECKO.invalid("no coin that a venue lists")
            return day_ms, list(ids)[:TOP]

        return await self._read(name, day_ms, coingecko.COINGECKO, fetch if is_today else None)

    def _at_ms(self, as_of_ms: int | None) -> int:
        now_ms = self._publications.web.now_ms()
        return now_ms if as_of_ms is None else min(as_of_ms, now_ms)

    def _simulated(self, kind: str) -> Members:
        ids = tuple(market.id for market in simulated.listing() if market.kind == kind)
        return Members(ids, day_of(self._at_ms(None)), {"sources": ["SIM"], "simulated": True})

    async def _read(
        self, name: str, wanted_ms: int, publisher: Publisher, fetch: Fetch | None
    ) -> Members:
        said: dict[str, Any] = {"sources": [publisher.title]}
        dated_ms, ids = await self._newest_stored(name, wanted_ms)
        if dated_ms != wanted_ms and fetch:
            try:
                shared = self._publications.recent((name, wanted_ms), publisher, HOUR_MS, fetch)
                dated_ms, ids = (await shared)[1]
            except UpstreamError as error:
                if not ids:
                    raise
                said |= {
                    "stale": True,
                    "stale_cause": {"code": error.code, "reason": error.message},
                }
            else:
                key, notes = SeriesKey(_DATASET, name, str(dated_ms)), {"ids": ids}
                await self._database.write(
                    lambda db: stored.add(db, key, Series.empty(), (), notes=notes)
                )
        if dated_ms is None:
            raise TapelineError(
                "insufficient_data",
                f"{name} is known only from the first day on which this server read it, and "
                f"{iso(wanted_ms)[:10]} is before that. Leave out as_of.",
            )
        return Members(tuple(ids), dated_ms, said)

    async def _newest_stored(self, name: str, by_ms: int) -> tuple[int | None, list[str]]:
        held = await self._database.read(lambda db: stored.holdings(db, _DATASET, [name]))
        lists = {int(key.interval): each.notes["ids"] for key, each in held.items()}
        dated_ms = max((ms for ms in lists if ms <= by_ms), default=None)
        return dated_ms, [] if dated_ms is None else lists[dated_ms]

    async def _dollar_markets(self) -> dict[str, Instrument]:
        """Each coin's spot market on the first venue in the operator's order that has one."""
        markets: dict[str, Instrument] = {}
        failure = None
        for source in self._symbols.crypto_sources:
            if source.lists_perpetuals:
                continue
            try:
                listed = (await self._directory.listing(source, optional=True)).by_ticker.values()
            except UpstreamError as error:
                failure = error
                continue
            for quote in names.DOLLARS:
                for market in listed:
                    if market.active and market.kind == "spot" and market.quote == quote:
                        markets.setdefault(market.asset, market)
        if failure and not markets:
            raise failure
        return markets


def _too_early(index: str, first: date) -> TapelineError:
    message = f"The members of {index} are known from {iso(date_ms(first) + DAY_MS)[:10]} on."
    return TapelineError("insufficient_data", message)
