"""Finding instruments by ticker or name."""

import asyncio
from collections.abc import Iterable

from tapeline.core.errors import UpstreamError
from tapeline.core.instrument import Instrument
from tapeline.market import names
from tapeline.market.directory import Directory, pair_key
from tapeline.market.venues import PATIENCE_S
from tapeline.sources.source import Source

_COIN_RANK = {coin: rank for rank, coin in enumerate(names.COINS)}
_QUOTE_RANK = {quote: rank for rank, quote in enumerate(names.QUOTES)}


def is_crypto(instrument: Instrument) -> bool:
    return instrument.kind in ("spot", "perpetual")


def display_name(instrument: Instrument) -> str:
    coin = names.COINS.get(instrument.asset) if is_crypto(instrument) else None
    return coin or instrument.name or instrument.asset


async def gather_instruments(
    directory: Directory, sources: Iterable[Source], text: str
) -> tuple[list[Instrument], dict[str, UpstreamError]]:
    """What the sources list, or find for the text; and why any of them could not be asked."""
    failed: dict[str, UpstreamError] = {}

    async def ask(source: Source) -> list[Instrument]:
        found: list[Instrument] = []
        try:
            async with asyncio.timeout(2 * PATIENCE_S):
                found += (await directory.listing(source, optional=True)).by_ticker.values()
                if text and not source.has_listing:
                    found += await source.search(text)
        except TimeoutError:
            failed[source.name] = UpstreamError(
                "upstream_timeout", f"{source.name} has not answered yet. Ask again shortly."
            )
        except UpstreamError as error:
            failed[source.name] = error
        return found

    listed = await asyncio.gather(*map(ask, sources))
    return list({found.id: found for each in listed for found in each}.values()), failed


def best_first(instruments: Iterable[Instrument], text: str) -> list[Instrument]:
    """Those that match: whole names before parts, large coins and dollar pairs first."""
    key = pair_key(text.rpartition(":")[2])
    ranked = []
    for instrument in instruments:
        ticker, name = pair_key(instrument.ticker), pair_key(display_name(instrument))
        if key in ticker or key in name:
            is_whole = key in (ticker.removesuffix(".P"), ticker, instrument.asset, name)
            coin = instrument.asset if is_crypto(instrument) else ""
            rank = (
                not is_whole,
                not (ticker.startswith(key) or name.startswith(key)),
                instrument.account is None,
                not instrument.active,
                _COIN_RANK.get(coin, len(_COIN_RANK)),
                _QUOTE_RANK.get(instrument.quote or "", len(_QUOTE_RANK)) if coin else 0,
            )
            ranked.append((rank, instrument))
    # A stable sort, which keeps the operator's order of venues among equals.
    return [instrument for _, instrument in sorted(ranked, key=lambda pair: pair[0])]
