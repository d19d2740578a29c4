"""Paper books, and their place in the alerts' watcher."""

from sqlalchemy import Connection

from tapeline.alerts.forward import Broker, Brokers
from tapeline.alerts.ledger import Work
from tapeline.alerts.rules import Arm, Rule, Signal
from tapeline.alerts.watcher import Watcher
from tapeline.core.caller import Caller
from tapeline.core.clock import Clock
from tapeline.core.instrument import Instrument
from tapeline.core.parts import Builders, Job, Parts
from tapeline.language import Script
from tapeline.paper.desk import Desk
from tapeline.paper.names import book_name
from tapeline.paper.offers import Offers
from tapeline.paper.splits import SplitNews
from tapeline.paper.statements import Statements
from tapeline.paper.strategies import Running, Strategies, backtest_request
from tapeline.paper.watcher import OrderWatcher
from tapeline.research.loader import Loaded


class _PaperBroker(Broker):
    def __init__(self, parts: Parts) -> None:
        self._strategies, self._clock = Strategies(parts), parts[Clock]

    async def admit(
        self, caller: Caller, rule: Rule, script: Script, instruments: list[Instrument]
    ) -> None:
        await self._strategies.admit(caller, book_name(rule.book or ""), script, instruments)

    def start(
        self, connection: Connection, caller: Caller, alert_id: str, rule: Rule, members: list[str]
    ) -> None:
        signal = rule.condition
        assert isinstance(signal, Signal)
        script = (signal.source, signal.uses, signal.settings)
        request = backtest_request(caller, *script, members, rule.interval, self._clock.now_ms())
        name, label = book_name(rule.book or ""), signal.ref or signal.label
        self._strategies.start(connection, caller.account, name, alert_id, label, request)

    async def advance(
        self, arm: Arm, script: Script, loaded: Loaded, rows: range, late: list[bool]
    ) -> Work:
        running = Running(arm.alert_id, arm.rule.symbol or arm.instrument, arm.rule.deliver_to)
        return await self._strategies.advance(running, script, loaded, rows, late)

    def stop(self, connection: Connection, account: str, alert_id: str) -> None:
        self._strategies.stop(connection, alert_id)


async def _join_the_watcher(parts: Parts) -> None:
    parts[Watcher].alongside.append(parts[OrderWatcher].run)


BUILDERS: Builders = {
    Brokers: lambda p: Brokers([_PaperBroker(p)]),
    Desk: Desk,
    Offers: Offers,
    OrderWatcher: OrderWatcher,
    SplitNews: SplitNews,
    Statements: Statements,
}
JOBS: list[Job] = [_join_the_watcher]
