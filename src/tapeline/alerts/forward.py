"""Strategies that run forward in a paper book. The broker is passed in."""

from abc import ABC, abstractmethod

from sqlalchemy import Connection

from tapeline.alerts.bars import BarFeed
from tapeline.alerts.conditions import program_of
from tapeline.alerts.ledger import Work
from tapeline.alerts.rules import Arm, Rule
from tapeline.alerts.squads import signal_of
from tapeline.core.caller import Caller
from tapeline.core.instrument import Instrument
from tapeline.language import Needs, Script
from tapeline.research.loader import Loaded
from tapeline.research.scripts import Scripts


class Broker(ABC):
    @abstractmethod
    async def admit(
        self, caller: Caller, rule: Rule, script: Script, instruments: list[Instrument]
    ) -> None:
        """Raise if this strategy may not run in `rule.book`."""

    @abstractmethod
    def start(
        self, connection: Connection, caller: Caller, alert_id: str, rule: Rule, members: list[str]
    ) -> None:
        """In the transaction that arms the alert. Raise if the book is not free."""

    @abstractmethod
    async def advance(
        self, arm: Arm, script: Script, loaded: Loaded, rows: range, late: list[bool]
    ) -> Work:
        """What to write for these rows of `loaded.shown`, which follow those of the last call.

        The work commits with the arm's cursor, so each bar is written exactly once, and not at
        all if the alert was cancelled or changed. The notices that it returns are logged.
        """

    @abstractmethod
    def stop(self, connection: Connection, account: str, alert_id: str) -> None:
        """In the transaction that cancels the alert, retires it or arms it afresh."""


class Brokers(list[Broker]):
    """Holds the broker, which the wiring adds."""

    def the_one(self) -> Broker:
        return self[0]


class StrategyFeed(BarFeed):
    """It has one arm."""

    async def _needs(self) -> Needs | None:
        [self._arm] = self.arms
        scripts = self._shift.parts[Scripts]
        self._script = (await program_of(scripts, self._arm.account, signal_of(self._arm))).script
        return self._script.needs

    async def _judge(self, loaded: Loaded, complete: int) -> None:
        arm, bars = self._arm, loaded.shown
        stop = min(complete, len(bars.known_at(arm.rule.expires_ms)))
        if not (rows := range(len(bars.known_at(arm.since_ms)), stop)):
            return
        closes = bars.available[rows.start : rows.stop].tolist()
        broker = self._shift.parts[Brokers].the_one()
        work = await broker.advance(
            arm, self._script, loaded, rows, list(map(self._is_late, closes))
        )
        arm.since_ms = closes[-1]
        self._shift.ledger.note(arm, work=work)
        await self._shift.ledger.written()  # The next call reads what this one wrote.
