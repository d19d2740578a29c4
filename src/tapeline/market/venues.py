"""The same pair on the other venues, for figures that are added up across them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from tapeline.core.errors import TapelineError
from tapeline.core.instrument import Instrument
from tapeline.market import names
from tapeline.market.directory import Directory
from tapeline.market.symbols import Resolved, Symbols
from tapeline.sources.source import Source

T = TypeVar("T")
PATIENCE_S = 4
"""How long the venues that an answer can do without are waited for."""


class Venues:
    def __init__(self, directory: Directory, symbols: Symbols) -> None:
        self._directory, self._symbols = directory, symbols
        self._by_asset: dict[str, tuple[object, dict[str, list[Instrument]]]] = {}

    async def ask_others(
        self, resolved: Resolved, ask: Callable[[Instrument], Awaitable[T]]
    ) -> tuple[dict[Instrument, T], dict[str, str]]:
        """Ask each source's market for the same pair; say why those that are left out are.

        A bare pair reaches every venue. One with a venue stays there, where spot has a perpetual.
        """
        own = resolved.instrument
        if own.kind not in ("spot", "perpetual"):
            return {}, {}
        symbols = self._symbols
        sources = symbols.crypto_sources if resolved.is_bare else symbols.sources_of(own.venue)
        given: dict[Instrument, T] = {}
        left_out: dict[str, str] = {}

        async def ask_source(source: Source) -> None:
            name = source.name
            try:
                async with asyncio.timeout(PATIENCE_S):
                    for market in await self.same_pair(source, own):
                        if market.id != own.id:
                            name = market.id
                            given[market] = await ask(market)
            except TimeoutError:
                left_out[name] = f"No answer within {PATIENCE_S} s; it is still being fetched."
            except TapelineError as error:
                left_out[name] = error.message

        await asyncio.gather(*map(ask_source, sources))
        return dict(sorted(given.items(), key=lambda item: item[0].id)), left_out

    async def same_pair(self, source: Source, instrument: Instrument) -> Sequence[Instrument]:
        """The source's spot market and perpetual for the pair.

        A perpetual in any dollar stands for a dollar pair, since few venues have more than one.
        """
        listing = await self._directory.listing(source, optional=True)
        indexed, by_asset = self._by_asset.get(source.name, (None, {}))
        if indexed is not listing:
            by_asset = {}
            for market in listing.by_ticker.values():
                if market.active:
                    by_asset.setdefault(market.asset, []).append(market)
            self._by_asset[source.name] = (listing, by_asset)
        markets = by_asset.get(instrument.asset, [])
        found = [market for market in markets if market.quote == instrument.quote]
        if instrument.quote in names.DOLLARS and all(m.kind != "perpetual" for m in found):
            found += [
                market
                for quote in names.DOLLARS
                for market in markets
                if market.kind == "perpetual" and market.quote == quote
            ][:1]
        return found
