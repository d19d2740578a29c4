"""Loads markets for scans, and holds them until their next bar closes.

A rule is seldom right at first, and trying it again costs only its arithmetic.
"""

from collections.abc import Iterable
from typing import NamedTuple

from cachetools import LRUCache

from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.language import Needs
from tapeline.market.directory import with_calendar
from tapeline.market.symbols import Symbols
from tapeline.research.loader import Loaded, Loader, Window
from tapeline.sources.hours import extended
from tapeline.store.changes import Changes
from tapeline.store.series import REWRITES

_HELD_BYTES = 128 << 20
_MARKET_BYTES = 4096


class Setting(NamedTuple):
    """All that decides which bars a symbol stands for."""

    account: str
    interval: Interval
    window: Window
    extended_hours: bool


class Market(NamedTuple):
    """What an answer says of one, without its bars."""

    instrument: str
    time_ms: int
    caveats: frozenset[str]
    """Of `stale`, `unsettled`, `forming`, `simulated` and `estimated`."""
    valid_until_ms: int
    bar_count: int


class _Shelf:
    """The markets of one setting, all loaded for the same needs."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self.markets: dict[str, tuple[Market, Loaded]] = {}
        self.nbytes = _MARKET_BYTES


class ScanInputs:
    def __init__(self, symbols: Symbols, loader: Loader, changes: Changes) -> None:
        self.symbols, self.loader = symbols, loader
        self.shelves = _no_shelves()
        changes.watch(REWRITES, self._forget)

    def source(self, needs: Needs, setting: Setting) -> "Source":
        return Source(self, needs, setting)

    def _forget(self) -> None:
        # A new cache, so that a scan that is under way fills the old one.
        self.shelves = _no_shelves()


class Source:
    """The markets of one scan."""

    def __init__(self, inputs: ScanInputs, needs: Needs, setting: Setting) -> None:
        self._inputs, self._shelves, self._needs = inputs, inputs.shelves, needs
        self._key = setting
        shelf = self._shelves.get(self._key)
        self._shelf = (
            shelf if shelf and _serves(shelf.needs, needs, setting.interval) else _Shelf(needs)
        )

    def held(self, symbols: Iterable[str], now_ms: int) -> dict[str, tuple[Market, Loaded]]:
        markets = self._shelf.markets
        return {
            symbol: held
            for symbol in symbols
            if (held := markets.get(symbol)) and now_ms < held[0].valid_until_ms
        }

    async def load(self, symbol: str) -> tuple[Market, Loaded]:
        (account, interval, window, extended_hours), shelf = self._key, self._shelf
        instrument = (await self._inputs.symbols.resolve(symbol, account)).instrument
        if extended_hours:
            instrument = await with_calendar(extended(instrument))
        loaded = await self._inputs.loader.load(account, shelf.needs, instrument, interval, window)
        if not len(loaded.inputs.bars):
            raise TapelineError(
                "insufficient_data", f"{instrument.id} has no closed {interval} bars."
            )
        market = _described(loaded)
        # A shelf has the whole warm-up of its needs, so that it serves any that are less.
        if market.valid_until_ms > loaded.warm.bars.as_of_ms and "unsettled" not in market.caveats:
            self._hold(symbol, market, loaded)
        elif shelf.needs is not self._needs:
            loaded = await self._inputs.loader.load(
                account, self._needs, instrument, interval, window
            )
            market = _described(loaded)
        return market, loaded

    def _hold(self, symbol: str, market: Market, loaded: Loaded) -> None:
        shelf = self._shelf
        size = 0 if symbol in shelf.markets else _MARKET_BYTES + sum(map(_nbytes, loaded.every()))
        if shelf.nbytes + size <= _HELD_BYTES:
            for each in loaded.every():
                each.inputs.memo_room = 0
            shelf.markets[symbol] = market, loaded
            shelf.nbytes += size
            self._shelves[self._key] = shelf


def _no_shelves() -> LRUCache[Setting, _Shelf]:
    return LRUCache(_HELD_BYTES, getsizeof=lambda shelf: shelf.nbytes)


def _serves(held: Needs, wanted: Needs, interval: Interval) -> bool:
    """Not if it is far more than is wanted, which each new bar would have to pay for."""
    lengths = [each.bars.window.to_load(interval) for each in (held, wanted)]
    is_alike = (held.others.keys(), bool(held.bars.origin)) == (
        wanted.others.keys(),
        bool(wanted.bars.origin),
    )
    return (
        is_alike
        and not held.fields
        and held | wanted == held
        and lengths[0] <= 2 * lengths[1] + 1000
    )


def _nbytes(loaded: Loaded) -> int:
    """Of the arrays that its bars are a view of."""
    bars = loaded.inputs.bars
    times = bars.time if bars.time.base is None else bars.time.base
    return times.nbytes * (2 + len(bars.columns))


def _described(loaded: Loaded) -> Market:
    bars = loaded.warm.bars
    said = loaded.provenance() if loaded.others or loaded.fields else {}
    caveats = {
        "stale": said.get("stale") or _is_behind(loaded),
        "unsettled": loaded.is_unsettled,
        "forming": bars.forming,
        "simulated": said.get("simulated") or bars.instrument.is_simulated,
        "estimated": said.get("estimated"),
    }
    every = list(loaded.every())
    return Market(
        bars.instrument.id,
        int(bars.series.time[-1]),
        frozenset(name for name, applies in caveats.items() if applies),
        min(0 if each.fields else each.warm.bars.valid_until_ms for each in every),
        sum(len(each.inputs.bars) for each in every),
    )


def _is_behind(loaded: Loaded) -> bool:
    """Whether a later bar should have closed. An imported file ends where it ends."""
    bars = loaded.warm.bars
    if bars.failure or bars.instrument.account:
        return bars.failure is not None
    closed_ms = int(bars.series.available[-1])
    return bars.instrument.calendar.bar_at(closed_ms, bars.interval)[1] <= bars.as_of_ms
