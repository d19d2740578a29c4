"""What publishers other than the trading venues serve, and the watchlists made from it."""

from collections.abc import Awaitable, Callable

from tapeline.core.parts import Builders, Parts
from tapeline.core.settings import Settings
from tapeline.market.directory import Directory
from tapeline.market.index_lists import IndexLists, Members
from tapeline.market.publications import Publications
from tapeline.market.symbols import Symbols
from tapeline.net.network import Network
from tapeline.research.watchlists import BuiltInList, BuiltInLists, Watchlist
from tapeline.sources.datasets import Web
from tapeline.store.database import Database


def _built_in_lists(parts: Parts) -> BuiltInLists:
    lists = IndexLists(parts[Publications], parts[Database], parts[Directory], parts[Symbols])

    def built_in(
        name: str, description: str, members: Callable[[str, int | None], Awaitable[Members]]
    ) -> dict[str, BuiltInList]:
        async def read(as_of_ms: int | None) -> Watchlist:
            ids, dated_ms, provenance = await members(name, as_of_ms)
            return Watchlist(name, ids, dated_ms, is_built_in=True, provenance=provenance)

        return {name: BuiltInList(description, read)}

    return BuiltInLists(
        built_in("sp500", "The S&P 500, by month since July 2023", lists.stocks)
        | built_in("nasdaq100", "The Nasdaq-100, by month since July 2023", lists.stocks)
        | built_in("top100", "The 100 most traded coins, without stablecoins", lists.coins)
    )


BUILDERS: Builders = {
    Publications: lambda p: Publications(Web(p[Network], p[Settings]), p[Database]),
    BuiltInLists: _built_in_lists,
}
