"""Sets, changes and cancels alerts."""

import asyncio
import uuid
from collections.abc import Awaitable, Mapping
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace
from sqlalchemy import Connection

from tapeline.alerts import store
from tapeline.alerts.conditions import pinned, read_condition
from tapeline.alerts.firings import price_firing
from tapeline.alerts.forward import Brokers
from tapeline.alerts.preview import RECENT_BARS, Preview, preview_level, preview_signal
from tapeline.alerts.rules import Arm, Level, Rule, Signal, read_rule
from tapeline.core.caller import Caller
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, bad_argument
from tapeline.core.instrument import Instrument
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.market.symbols import Symbols
from tapeline.notify import log
from tapeline.notify.entries import Notice
from tapeline.notify.targets import Targets
from tapeline.research.scripts import Scripts
from tapeline.research.watchlists import Watchlists
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.tables.access import lock_account

T = TypeVar("T")
PREVIEWED = 20
"""Of a watchlist's members. The rest are watched all the same."""
_WHAT_IS_WATCHED = ("condition", "symbol", "watchlist", "interval", "repeat", "book")


class Draft(NamedTuple):
    rule: Rule
    members: list[str]
    previews: dict[Instrument, Preview]
    warnings: list[str]


class Saved(NamedTuple):
    alert_id: str
    draft: Draft
    fired: list[Notice]
    is_active: bool
    signing_secrets: dict[str, str]


class Alerts:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._database, self._clock = parts, parts[Database], parts[Clock]

    async def set(
        self,
        caller: Caller,
        alert_id: str | None,
        condition: dict[str, Any] | None,
        changes: Mapping[str, Any],
    ) -> Saved:
        """`changes` are fields of a Rule. What is not given stays as it was."""
        account, old = caller.account, None
        rule = Rule(Level("price_above", 0))
        if alert_id:
            old = await self._database.read(lambda db: store.find(db, account, alert_id))
            rule = read_rule(old.rule)
        if changes.keys() & {"symbol", "watchlist"}:
            rule = replace(rule, symbol=None, watchlist=None)
        rule, began_ms = replace(rule, **changes), self._clock.now_ms()
        if condition:
            rule = replace(rule, condition_set_ms=began_ms)
        if rule.expires_ms <= began_ms:
            raise bad_argument(
                "expires_at", "This alert has expired. Give a later time, or `never`."
            )
        if changes.get("deliver_to"):
            checked = await self._parts[Targets].checked(account, changes["deliver_to"])
            rule = replace(rule, deliver_to=checked)
        draft = await self._draft(caller, rule, condition or rule.as_set(whole=True))
        return await self._database.write(lambda db: self._save(db, caller, old, draft))

    async def cancel(self, account: str, alert_id: str) -> None:
        def work(connection: Connection) -> None:
            revision = bump(connection, store.ALERTS)
            alert = store.find(connection, account, alert_id, lock=True)
            if alert.status != "active":
                message = f"That alert has {alert.status}, so there is nothing to cancel."
                raise TapelineError("not_found", message)
            store.end(connection, alert.id, "cancelled", revision, self._clock.now_ms())
            self._disarm(connection, alert)

        await self._database.write(work)

    async def _draft(self, caller: Caller, rule: Rule, given: dict[str, Any]) -> Draft:
        parts, interval, now_ms = self._parts, Interval.parse(rule.interval), self._clock.now_ms()
        caller.plan.check_family("price_volume")
        condition, program = await read_condition(
            parts[Scripts], caller.account, given, interval, has_book=bool(rule.book)
        )
        rule = replace(rule, condition=condition)
        rule, members, instruments, warnings = await self._markets(caller.account, rule)
        script = program.script if program else None
        if script and rule.book:
            await parts[Brokers].the_one().admit(caller, rule, script, instruments)
        depth = (now_ms - caller.plan.earliest_ms(interval, now_ms)) // interval.ms
        count = max(1, min(RECENT_BARS, depth))

        async def preview(instrument: Instrument) -> Preview:
            if isinstance(condition, Level):
                return await preview_level(parts, condition, instrument, interval, count)
            assert script is not None
            return await preview_signal(
                parts, caller, condition, script, instrument, interval, count, now_ms
            )

        found = await _those_that_work({each.id: preview(each) for each in instruments}, warnings)
        previews = {each: found[each.id] for each in instruments if each.id in found}
        warnings += [warning for each in found.values() for warning in each.warnings]
        if isinstance(condition, Signal):
            rule = replace(rule, condition=pinned(condition, next(iter(previews.values())).symbols))
        warnings += [each.message for each in script.warnings] if script else []
        return Draft(rule, members, previews, warnings)

    async def _markets(
        self, account: str, rule: Rule
    ) -> tuple[Rule, list[str], list[Instrument], list[str]]:
        """The ids of all that are watched, and the instruments of those that are previewed."""
        resolve = self._parts[Symbols].resolve
        if rule.symbol:
            instrument = (await resolve(rule.symbol, account)).instrument
            _check_can_fire(rule, instrument)
            return rule, [instrument.id], [instrument], []
        found = await self._parts[Watchlists].find(account, rule.watchlist or "")
        members = [each for each in found.members if not each.startswith("FILE:")]
        if not members:
            raise bad_argument("watchlist", "It has no market with live prices.")
        left_out = len(found.members) - len(members)
        warnings = [f"Imported files have no live prices: {left_out} left out."] * bool(left_out)
        resolving = {each: resolve(each, account) for each in members[:PREVIEWED]}
        resolved = await _those_that_work(resolving, warnings)
        instruments = [each.instrument for each in resolved.values()]
        return replace(rule, watchlist=found.name), members, instruments, warnings

    def _save(self, connection: Connection, caller: Caller, old: Any, draft: Draft) -> Saved:
        account, rule, now_ms = caller.account, draft.rule, self._clock.now_ms()
        alert_id, version = (old.id, old.version) if old else (str(uuid.uuid4()), 0)
        if caller.plan.alerts is not None:
            lock_account(connection, account)
            others = store.count_watched(connection, account, now_ms, but=alert_id)
            caller.plan.check_count("alerts", others + 1)
        revision = bump(connection, store.ALERTS)
        if old:
            now = store.find(connection, account, alert_id, lock=True)
            if (now.version, now.status) != (old.version, old.status):
                raise TapelineError("conflict", "The alert fired or changed meanwhile. Try again.")
        signing_secrets: dict[str, str] = {}
        if rule.deliver_to:
            names, signing_secrets = self._parts[Targets].named(connection, caller, rule.deliver_to)
            rule = replace(rule, deliver_to=names)
        arms: list[Arm] = []
        if not (old and old.status == "active" and _watches_the_same(old, rule, now_ms)):
            version += 1
            arms = [
                store.new_arm(alert_id, account, version, rule, each, now_ms)
                for each in draft.members
            ]
            if old:
                self._disarm(connection, old)
            if rule.book:
                broker = self._parts[Brokers].the_one()
                broker.start(connection, caller, alert_id, rule, draft.members)
        fired = _fire_at_once(arms, draft.previews, now_ms)
        is_active = not arms or not all(arm.is_done for arm in arms)
        status = "active" if is_active else "fired"
        store.save(
            connection,
            account,
            alert_id,
            rule,
            version=version,
            revision=revision,
            now_ms=now_ms,
            status=status,
        )
        store.add_arms(connection, arms)
        log.append(connection, fired, now_ms)
        return Saved(alert_id, draft._replace(rule=rule), fired, is_active, signing_secrets)

    def _disarm(self, connection: Connection, alert: Any) -> None:
        store.remove_arms(connection, alert.id)
        for broker in self._parts[Brokers]:
            broker.stop(connection, alert.account, alert.id)


async def _those_that_work(jobs: Mapping[str, Awaitable[T]], warnings: list[str]) -> dict[str, T]:
    """A watchlist's member that fails is a warning, unless all of them do."""
    results = await asyncio.gather(*jobs.values(), return_exceptions=True)
    outcomes = dict(zip(jobs, results, strict=True))
    worked = {name: it for name, it in outcomes.items() if not isinstance(it, BaseException)}
    for name, outcome in outcomes.items():
        if isinstance(outcome, TapelineError) and worked:
            warnings.append(f"{name}: {outcome.message}")
        elif isinstance(outcome, BaseException):
            raise outcome
    return worked


def _watches_the_same(old: Any, rule: Rule, now_ms: int) -> bool:
    before = read_rule(old.rule)
    is_same = all(getattr(before, name) == getattr(rule, name) for name in _WHAT_IS_WATCHED)
    return is_same and now_ms < before.expires_ms


def _fire_at_once(
    arms: list[Arm], previews: Mapping[Instrument, Preview], now_ms: int
) -> list[Notice]:
    by_id, fired = {instrument.id: each for instrument, each in previews.items()}, []
    for arm in arms:
        preview = by_id.get(arm.instrument)
        if preview is None or not isinstance(arm.rule.condition, Level):
            continue
        if preview.holds and preview.price is not None:
            fired.append(price_firing(arm, preview.price, now_ms, already_passed=True))
            arm.count_firing(now_ms)
            arm.is_armed, arm.bars_from_ms = False, now_ms + 1
        elif preview.clear_from_ms is not None:
            arm.bars_from_ms = preview.clear_from_ms
        elif preview.holds is not None:
            arm.bars_from_ms = now_ms + 1
    return fired


def _check_can_fire(rule: Rule, instrument: Instrument) -> None:
    if instrument.kind == "file":
        raise bad_argument("symbol", f"{instrument.id} is a file, with no live prices to fire on.")
    if not instrument.active:
        raise bad_argument(
            "symbol", f"{instrument.id} is no longer traded, so it could never fire."
        )
    level = rule.condition
    can_be_negative = instrument.kind in ("future", "index")
    if isinstance(level, Level) and level.threshold <= 0 and not can_be_negative:
        raise bad_argument("condition", f"The price of {instrument.id} is always above 0.")
