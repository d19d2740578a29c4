"""The one rule that turns what a caller typed into an instrument."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import TTLCache

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, UpstreamError, nearest, quoted
from tapeline.core.instrument import Instrument
from tapeline.core.settings import Settings
from tapeline.core.times import MINUTE_MS
from tapeline.market import names
from tapeline.market.directory import Directory, pair_key, with_calendar
from tapeline.sources.source import Source

_TICKER = re.compile(r"[\w^=&.\s/!-]{1,64}")
_PERPETUAL = re.compile(r"(?:\.P|[._-]?PERP|-SWAP)$|(?<=/USD[TC]):USD[TC]$", re.IGNORECASE)
_YAHOO_MARKS = re.compile(r"[\^=]|\.(?!P$)")
_STOCK_TICKER = re.compile(r"[A-Z]{1,5}(-[A-Z])?")


class Resolved(NamedTuple):
    instrument: Instrument
    is_bare: bool
    """No venue was named, so volumes may be added up across venues."""
    passed_over: tuple[str, ...] = ()
    """Why venues that come earlier in the operator's order could not be asked."""


def coin_in(text: str) -> str | None:
    """The well-known coin that a symbol names, by its spelling alone."""
    key = pair_key(_PERPETUAL.sub("", text.strip()).upper().rpartition(":")[2])
    bases = (names.COIN_BY_NAME.get(key, key), *map(key.removesuffix, names.QUOTES))
    return next((base for base in bases if base in names.COINS), None)


class Symbols:
    def __init__(self, directory: Directory, settings: Settings, clock: Clock) -> None:
        self._directory = directory
        self._by_venue: dict[str, list[Source]] = {}
        for source in directory.sources.values():
            self._by_venue.setdefault(source.venue, []).append(source)
        self._demo = settings.demo
        order = ["SIM"] if settings.demo else [venue.upper() for venue in settings.venues]
        self.crypto_sources = [s for venue in order for s in self._by_venue.get(venue, [])]
        """Where a bare pair is looked for, in the operator's order."""
        self.stock_sources = self._by_venue.get("SIM" if settings.demo else "YAHOO", [])
        self.default_sources = list(dict.fromkeys([*self.crypto_sources, *self.stock_sources]))
        self._resolved: TTLCache[str, Resolved] = TTLCache(20_000, MINUTE_MS, timer=clock.now_ms)

    @property
    def venues(self) -> list[str]:
        return [*self._by_venue, "FILE"]

    def sources_of(self, venue: str) -> list[Source]:
        return self._by_venue.get(venue, [])

    async def resolve(self, text: str, account: str) -> Resolved:
        if resolved := self._resolved.get(text):
            return resolved
        venue, _, ticker = _PERPETUAL.sub(".P", text.strip()).upper().rpartition(":")
        venue, ticker = venue.strip(), ticker.strip().lstrip("$")
        if venue == "FILE":
            # From the text as typed: a file may have any name.
            name = text.partition(":")[2].strip().upper()
            if found := (await self._directory.files(account)).get(name):
                return Resolved(await with_calendar(found), is_bare=False)
        elif _TICKER.fullmatch(ticker):
            resolved = await (self._on_venue(venue, ticker) if venue else self._bare(ticker))
        if resolved is None:
            raise await self._unknown(text, venue, ticker, account)
        self._resolved[text] = resolved
        return resolved

    def is_surely_known(self, text: str) -> bool:
        """Whether a symbol can be taken as good without asking any source."""
        key = pair_key(text.rpartition(":")[2]).removesuffix(".P")
        return text in self._resolved or (
            text.rpartition(":")[0].upper() in ("", *self._by_venue)
            and any(key.removesuffix(quote) in names.COINS for quote in names.DOLLARS)
        )

    async def _on_venue(self, venue: str, ticker: str) -> Resolved | None:
        sources = self.sources_of(venue)
        if venue in ("NASDAQ", "NYSE", "AMEX"):
            sources = self.stock_sources
        # A venue's perpetuals are a source of their own, which may fail while spot works.
        fitting = [s for s in sources if s.lists_perpetuals == ticker.endswith(".P")] or sources
        for source in fitting:
            if found := await self._find(source, ticker):
                return Resolved(found, is_bare=False)
        return None

    async def _find(self, source: Source, ticker: str) -> Instrument | None:
        found = await self._directory.find(source, ticker)
        if found is None and source.lists_perpetuals and ticker.endswith(".P"):
            # A venue that has nothing but perpetuals does not mark them.
            return await self._directory.find(source, ticker.removesuffix(".P"))
        return found

    async def _bare(self, ticker: str) -> Resolved | None:
        key = pair_key(ticker)
        asset = key.removesuffix(".P")
        asset = names.COIN_BY_NAME.get(asset, asset)
        suffix = ".P" if key.endswith(".P") else ""
        in_dollars = [f"{asset}{quote}{suffix}" for quote in names.DOLLARS] + [f"{asset}.P"]
        if key in names.CHOICES:
            return None
        if key[:3] in names.CURRENCIES and key[3:] in names.CURRENCIES:
            return await self._stock(f"{key}=X")
        if _YAHOO_MARKS.search(ticker) or key in names.INDICES:
            return await self._stock(names.INDICES.get(key, ticker))
        if asset in names.COINS:
            return await self._first_listed(in_dollars)
        if len(asset) > 4 and asset.endswith(names.QUOTES):
            pair = await self._first_listed([key] if suffix else [key, f"{key}.P"])
            return pair or (await self._stock(ticker) if _STOCK_TICKER.fullmatch(ticker) else None)
        stock = None if suffix else await self._stock(ticker)
        return stock or await self._first_listed(in_dollars)

    async def _stock(self, ticker: str) -> Resolved | None:
        for source in self.stock_sources:
            if found := await self._directory.find(source, ticker):
                return Resolved(found, is_bare=True)
        return None

    async def _first_listed(self, tickers: Sequence[str]) -> Resolved | None:
        failures: dict[str, UpstreamError] = {}
        delisted, asked = None, set()
        for ticker in tickers:
            for source in self.crypto_sources:
                fits = source.lists_perpetuals in (None, ticker.endswith(".P"))
                if not fits or source.name in failures:
                    continue
                asked.add(source.name)
                try:
                    found = await self._find(source, ticker)
                except UpstreamError as error:
                    if error.code == "rate_limited":
                        raise  # It does serve this user: a wait must not change the venue.
                    failures[source.name] = error
                    continue
                if found:
                    reasons = tuple(failure.message for failure in failures.values())
                    if found.active:
                        return Resolved(found, True, reasons)
                    delisted = delisted or Resolved(found, True, reasons)
        # Being barred from a venue is lasting; any other failure leaves the question open.
        for failure in failures.values() if delisted is None else ():
            if failure.code != "upstream_restricted" or len(failures) == len(asked):
                raise await self._with_near_matches(failure, tickers[0])
        return delisted

    async def _with_near_matches(self, failure: UpstreamError, ticker: str) -> UpstreamError:
        near = await self._near("", ticker, account=None)
        return UpstreamError(
            failure.code,
            f"No venue that answered lists {quoted(ticker)}.{near} {failure.message}",
            retry_after_s=failure.retry_after_s,
        )

    async def _unknown(self, text: str, venue: str, ticker: str, account: str) -> TapelineError:
        choices = names.CHOICES.get(pair_key(ticker))
        if own := (await self._directory.files(account)).get(ticker):
            choices = f"{own.id} (your import)" + (f", {choices}" if choices else "")
        hint = f" Choose {choices}." if choices else await self._near(venue, ticker, account)
        if venue and venue not in self.venues:
            hint = f" {venue[:20]} is not one of the venues: {', '.join(self.venues)}.{hint}"
        elif self._demo:
            hint += " This is the demo, which has simulated markets only."
        message = f"Unknown symbol {quoted(text)}.{hint} list_instruments searches by name."
        return TapelineError("invalid_symbol", message, param="symbol")

    async def _near(self, venue: str, ticker: str, account: str | None) -> str:
        ids: dict[str, str] = {}
        sources = self.sources_of(venue) or self.default_sources
        for source in sources if venue != "FILE" else []:
            for instrument in (await self._directory.stored_listing(source)).by_ticker.values():
                ids.setdefault(instrument.ticker.upper(), instrument.id)
        if account:
            ids |= {name: file.id for name, file in (await self._directory.files(account)).items()}
        near = [ids[match] for match in nearest(pair_key(ticker), ids)]
        return f" Did you mean {', '.join(near)}?" if near else ""
