"""The same pair on every venue, for figures that are added up across them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.market import names
from tapeline.market.directory import Directory, Listing
from tapeline.market.symbols import Resolved, Symbols
from tapeline.sources.source import Source

T = TypeVar("T")
Market = Literal["all", "spot", "futures"]
PATIENCE_S = 4
"""How long the venues that an answer can do without are waited for."""
_KINDS = {"all": ("spot", "perpetual"), "spot": ("spot",), "futures": ("perpetual",)}


@dataclass(slots=True)
class Answers(Generic[T]):
    given: dict[Instrument, T] = field(default_factory=dict)
    """The symbol's own market or venue first, then in the operator's order."""
    failed: dict[str, TapelineError] = field(default_factory=dict)
    """By market, or by source if its listing failed."""


async def no_question(_: Instrument) -> None:
    return


class Venues:
    def __init__(self, directory: Directory, symbols: Symbols) -> None:
        self._directory, self._symbols = directory, symbols
        self._by_asset: dict[str, tuple[Listing, dict[str, list[Instrument]]]] = {}

    async def ask(
        self, resolved: Resolved, market: Market, ask: Callable[[Instrument], Awaitable[T]]
    ) -> Answers[T]:
        """Ask each of the pair's markets at once. The first is waited for, the others a while.

        A bare pair reaches every venue. One with a venue stays there, where spot has a perpetual.
        """
        own, kinds = resolved.instrument, _KINDS[market]
        answers: Answers[T] = Answers()

        async def ask_source(source: Source) -> Answers[T]:
            mine: Answers[T] = Answers()
            name = source.name
            try:
                found = await self._same_pair(source, own)
                for instrument in (each for each in found if each.kind in kinds):
                    name = asking[source] = instrument.id
                    mine.given[instrument] = await ask(instrument)
            except TapelineError as error:
                mine.failed[name] = error
            return mine

        asking: dict[Source, str] = {}
        tasks = {s: asyncio.create_task(ask_source(s)) for s in self._sources(resolved, market)}
        try:
            if tasks:
                await asyncio.wait(tasks.values(), timeout=PATIENCE_S)
            for source, task in tasks.items():
                if answers.given and not task.done():
                    message = f"No answer within {PATIENCE_S} s; it is still being fetched."
                    late = UpstreamError("data_not_ready", message, retry_after_s=5)
                    answers.failed[asking.get(source, source.name)] = late
                else:
                    mine = await task
                    answers.given |= mine.given
                    answers.failed |= mine.failed
        finally:
            for task in tasks.values():
                task.cancel()
        return answers

    async def markets(self, resolved: Resolved, market: Market) -> list[Instrument]:
        """Those on the venues whose listing can be had."""
        return list((await self.ask(resolved, market, no_question)).given)

    def _sources(self, resolved: Resolved, market: Market) -> list[Source]:
        own, symbols = resolved.instrument, self._symbols
        if own.kind not in _KINDS["all"]:
            return []
        sources = symbols.crypto_sources if resolved.is_bare else symbols.sources_of(own.venue)
        unwanted = {"spot": True, "futures": False}.get(market, "neither")
        return sorted(
            (source for source in sources if source.lists_perpetuals != unwanted),
            key=lambda source: (source.name != own.source, source.venue != own.venue),
        )

    async def _same_pair(self, source: Source, instrument: Instrument) -> Sequence[Instrument]:
        """The source's spot market and perpetual for the pair.

        A perpetual in any dollar stands for a dollar pair, since few venues have more than one.
        """
        is_own = source.name == instrument.source
        if is_own and source.lists_perpetuals is not None:
            return [instrument]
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
        return sorted(found, key=lambda market: market.id != instrument.id)
