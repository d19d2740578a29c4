"""Named lists of instruments: each account's own, and built-in ones."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, select

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.market.symbols import Symbols
from tapeline.store.changes import bump
from tapeline.store.database import Database, upsert
from tapeline.store.tables.scripts import watchlists

WATCHLISTS = "watchlists"
"""The topic that is bumped when a saved list changes."""
MOST_MEMBERS = 2000
MOST_LISTS = 200
_PROBLEMS_SHOWN = 10


class Watchlist(NamedTuple):
    name: str
    members: tuple[str, ...]
    """Canonical ids."""
    dated_ms: int
    """When it was saved, or the day on which a built-in list had these members."""
    is_built_in: bool = False
    provenance: Mapping[str, Any] = {}


class BuiltInList(NamedTuple):
    description: str
    read: Callable[[int | None], Awaitable[Watchlist]]
    """Takes `as_of_ms`."""


class BuiltInLists(dict[str, BuiltInList]):
    """By name. An account's own list of the same name comes first."""


class Watchlists:
    def __init__(
        self, database: Database, clock: Clock, symbols: Symbols, built_in: BuiltInLists
    ) -> None:
        self.built_in = built_in
        self._database, self._clock, self._symbols = database, clock, symbols
        self._saved: dict[str, dict[str, Watchlist]] = {}
        database.changes.watch(WATCHLISTS, self._forget)

    async def members(self, account: str, name: str, as_of_ms: int | None = None) -> Sequence[str]:
        return (await self.find(account, name, as_of_ms)).members

    async def find(self, account: str, name: str, as_of_ms: int | None = None) -> Watchlist:
        saved, key = await self.saved(account), _key(name)
        if key in saved:
            return saved[key]
        if key in self.built_in:
            return await self.built_in[key].read(as_of_ms)
        known = [*saved, *self.built_in]
        hint = did_you_mean(key, known) or f" There are: {', '.join(known[:20]) or 'none'}."
        raise TapelineError(
            "not_found", f"No watchlist {quoted(name)}.{hint} save_watchlist makes one."
        )

    async def saved(self, account: str) -> Mapping[str, Watchlist]:
        known = self._saved
        if account not in known:
            find = select(watchlists).filter_by(account=account).order_by(watchlists.c.name)
            rows = await self._database.read(lambda db: db.execute(find).all())
            known[account] = {
                row.name: Watchlist(row.name, tuple(row.members), row.updated_ms) for row in rows
            }
        return known[account]

    async def demand(self) -> set[str]:
        """The venues' instruments that are on any account's list."""
        lists = await self._database.read(lambda db: db.scalars(select(watchlists.c.members)).all())
        return {each for members in lists for each in members if not each.startswith("FILE:")}

    async def save(self, account: str, name: str, symbols: Sequence[str]) -> Watchlist:
        """Replaces the list, or with no symbols deletes it. One bad symbol saves nothing."""
        saved = await self.saved(account)
        if symbols and _key(name) not in saved and len(saved) >= MOST_LISTS:
            raise TapelineError("too_large", f"An account may have {MOST_LISTS} watchlists.")
        members = tuple(dict.fromkeys(await self._resolved(account, symbols)))
        result = Watchlist(_key(name), members, self._clock.now_ms())
        key = {"account": account, "name": result.name}

        def work(connection: Connection) -> None:
            bump(connection, WATCHLISTS)
            if members:
                values = {"members": members, "updated_ms": result.dated_ms}
                insert = upsert(connection, watchlists).values(key | values)
                connection.execute(insert.on_conflict_do_update(index_elements=key, set_=values))
            else:
                connection.execute(delete(watchlists).filter_by(**key))

        await self._database.write(work)
        return result

    async def _resolved(self, account: str, symbols: Sequence[str]) -> list[str]:
        problems: list[TapelineError] = []

        async def resolve(symbol: str) -> str:
            try:
                if len(problems) < _PROBLEMS_SHOWN:
                    return (await self._symbols.resolve(symbol, account)).instrument.id
            except TapelineError as error:
                problems.append(error)
            return ""

        ids = await asyncio.gather(*map(resolve, symbols))
        if problems:
            reasons = " ".join(dict.fromkeys(each.message for each in problems[:_PROBLEMS_SHOWN]))
            first = problems[0]
            raise TapelineError(
                first.code, f"Nothing was saved. {reasons}", retry_after_s=first.retry_after_s
            )
        return ids

    def _forget(self) -> None:
        # A new dict, so that a read that is under way fills the old one.
        self._saved = {}


def _key(name: str) -> str:
    return " ".join(name.lower().split())
