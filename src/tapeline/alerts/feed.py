"""What the arms on one live feed share, be it of trades or of bars."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from tapeline.alerts.ledger import Ledger
from tapeline.alerts.rules import Arm
from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Parts
from tapeline.market.live import BarWatch, Feeds, Health, TradeWatch
from tapeline.market.live.health import reason_for
from tapeline.market.symbols import Symbols
from tapeline.net.retry import Backoff

LATE_MS = 10_000
"""A firing is late if it is found this long after its source usually has the data."""


class Shift(NamedTuple):
    """One process's turn at watching."""

    parts: Parts
    ledger: Ledger
    began_ms: int
    on_done: Callable[[Arm], None]
    on_advance: Callable[["Feed"], None]


class Feed(ABC):
    instrument: Instrument

    def __init__(self, name: str, shift: Shift) -> None:
        self.name, self._shift = name, shift
        self._clock, self._feeds = shift.parts[Clock], shift.parts[Feeds]
        self.arms: set[Arm] = set()
        self.evaluated_ms: int | None = None
        self._from_ms: int | None = None
        self._watch: TradeWatch | BarWatch | None = None
        self._opening: asyncio.Task[None] | None = None
        self._failure: str | None = None

    @property
    @abstractmethod
    def until_ms(self) -> int:
        """Everything up to here has been judged, for every arm."""

    @abstractmethod
    def _open(self) -> TradeWatch | BarWatch: ...

    def add(self, arm: Arm, from_ms: int) -> None:
        """Judge the arm on what came after `from_ms`."""
        self.arms.add(arm)
        if self._watch is None:
            self._from_ms = from_ms if self._from_ms is None else min(self._from_ms, from_ms)

    def remove(self, arm: Arm) -> None:
        arm.is_dropped = True
        self.arms.discard(arm)

    def start(self) -> None:
        """Call it once the arms are in, so that each is told of what was missed."""
        if self._opening is None:
            self._opening = asyncio.create_task(self._keep_opening(next(iter(self.arms))))

    def close(self) -> None:
        if self._opening:
            self._opening.cancel()
        if self._watch:
            self._watch.close()
        for arm in self.arms:
            arm.is_dropped = True  # Work that is under way runs to its end, and must fire none.

    def health(self) -> dict[str, Any]:
        health = self._watch.health() if self._watch else Health("starting")
        if self._failure:
            health = health._replace(state="stale", waiting=self._failure)
        evaluated_ms = max(self.evaluated_ms or 0, health.last_ms or 0) or None
        return {"state": health.state, "evaluated_ms": evaluated_ms, "waiting": health.waiting}

    def _is_late(self, at_ms: int) -> bool:
        usual_ms = self._feeds.usual_delay_ms(self.instrument)
        return at_ms < self._shift.began_ms or self._clock.now_ms() - at_ms > usual_ms + LATE_MS

    async def _keep_opening(self, arm: Arm) -> None:
        backoff, symbols = Backoff(), self._shift.parts[Symbols]
        while self._watch is None:
            try:
                self.instrument = (await symbols.resolve(arm.instrument, arm.account)).instrument
                self._watch, self._failure = self._open(), None
            except Exception as error:
                self._failure = reason_for(error)
                await asyncio.sleep(backoff.next_s())
