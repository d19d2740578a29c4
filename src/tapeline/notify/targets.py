"""Where an account's notifications are delivered. A target's URL is never shown again."""

import hashlib
import secrets
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, case, delete, func, select, update

from tapeline.core.caller import Caller
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.times import iso
from tapeline.notify.addresses import FORMS, is_url, parse_address
from tapeline.notify.log import DELIVERIES
from tapeline.notify.sender import Sender
from tapeline.notify.services import Message
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.tables.notify import deliveries, targets

MAX_TARGETS = 200

_PENDING = select(func.count()).where(deliveries.c.target == targets.c.id).scalar_subquery()
_LISTED = select(targets, _PENDING.label("pending")).order_by(targets.c.name)


class Targets:
    def __init__(self, database: Database, clock: Clock, sender: Sender) -> None:
        self._database, self._clock, self._sender = database, clock, sender

    async def save(
        self, account: str, name: str, url: str, *, default: bool, chart: bool | None
    ) -> dict[str, Any]:
        """A name that is taken gets the new URL, and keeps what is pending for it."""
        await self._sender.check(parse_address(url))
        return await self._database.write(
            lambda db: self._save(db, account, name, url, default, chart)
        )

    async def checked(self, account: str, deliver_to: list[str]) -> list[str] | None:
        """Refuses unknown names and URLs that may not be reached. None is the default targets."""
        saved = [target["name"] for target in await self.listed(account)]
        if deliver_to == ["default"] and "default" not in saved:
            return None
        for each in deliver_to:
            if is_url(each):
                await self._sender.check(parse_address(each))
            elif each not in saved:
                raise TapelineError(
                    "invalid_parameter",
                    f"No target {quoted(each)}.{did_you_mean(each, saved)} Save one with "
                    f"`tapeline targets add NAME URL`, or give a URL: {FORMS}.",
                )
        return deliver_to

    def named(
        self, connection: Connection, caller: Caller, deliver_to: Sequence[str]
    ) -> tuple[list[str], dict[str, str]]:
        """Names for checked targets, saving those given as URLs; and new webhooks' secrets."""
        account, names, signing_secrets = caller.account, [], {}
        grant = caller.connection if caller.is_app else None
        for each in deliver_to:
            name = each
            if is_url(each):
                same = select(targets.c.name).filter_by(account=account, url=each)
                usable = targets.c.grant.is_(None) | (targets.c.grant == grant)
                name = connection.scalar(same.where(usable)) or ""
            if not name:
                name = f"{parse_address(each).service}-{secrets.token_hex(3)}"
                saved = self._save(connection, account, name, each, grant=grant)
                if secret := saved.get("signing_secret"):
                    signing_secrets[name] = secret
            names.append(name)
        return list(dict.fromkeys(names)), signing_secrets

    async def listed(self, account: str) -> list[dict[str, Any]]:
        find = _LISTED.where(targets.c.account == account)
        return list(map(_shown, await self._database.read(lambda db: db.execute(find).all())))

    async def test(self, account: str, name: str) -> dict[str, Any]:
        """Send a message now. If it arrives, what is pending is tried again at once."""
        target = await self._database.read(lambda db: _find(db, account, name))
        now_ms, title = self._clock.now_ms(), "tapeline test"
        text = f"Alerts sent to {name} will arrive here."
        message = Message(f"msg_{secrets.token_hex(16)}", "test", now_ms, {}, title, text)
        failure = await self._sender.send(parse_address(target.url), message, target.signing_secret)

        def note(connection: Connection) -> None:
            this = update(targets).filter_by(id=target.id)
            if failure:
                connection.execute(this.values(last_error=failure.reason))
                return
            due_ms = case((targets.c.due_ms.is_not(None), now_ms))
            connection.execute(
                this.values(failures=0, last_error=None, delivered_ms=now_ms, due_ms=due_ms)
            )
            bump(connection, DELIVERIES)

        await self._database.write(note)
        return {"name": name, "delivered": not failure, "error": failure and failure.reason}

    async def remove(self, account: str, name: str) -> None:
        await self._database.write(
            lambda db: db.execute(delete(targets).filter_by(id=_find(db, account, name).id))
        )

    def _save(
        self,
        connection: Connection,
        account: str,
        name: str,
        url: str,
        default: bool = False,
        chart: bool | None = None,
        grant: str | None = None,
    ) -> dict[str, Any]:
        is_webhook, now_ms = parse_address(url).service == "webhook", self._clock.now_ms()
        secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
        values = {
            "url": url,
            "signing_secret": secret,
            "grant": grant,
            "is_default": default,
            "with_chart": not is_webhook if chart is None else chart,
        }
        afresh = {"failures": 0, "last_error": None, "held_until_ms": 0, "claim": None}
        due_ms = case((targets.c.due_ms.is_not(None), now_ms))
        replace = update(targets).filter_by(account=account, name=name)
        if not connection.execute(replace.values(**values, **afresh, due_ms=due_ms)).rowcount:
            count = select(func.count()).where(targets.c.account == account)
            if connection.execute(count).scalar_one() >= MAX_TARGETS:
                raise TapelineError(
                    "plan_limit", f"An account has at most {MAX_TARGETS} targets. Remove one first."
                )
            new = {"id": secrets.token_hex(12), "account": account, "name": name}
            connection.execute(targets.insert(), values | new | {"created_ms": now_ms})
        bump(connection, DELIVERIES)
        shown = _shown(_find(connection, account, name))
        return shown | {"signing_secret": secret} if is_webhook else shown


def message_id(target_id: str, seq: int) -> str:
    return "msg_" + hashlib.sha256(f"{target_id}:{seq}".encode()).hexdigest()[:32]


def _find(connection: Connection, account: str, name: str) -> Any:
    mine = _LISTED.where(targets.c.account == account)
    if target := connection.execute(mine.where(targets.c.name == name)).first():
        return target
    names = connection.scalars(select(targets.c.name).filter_by(account=account))
    raise TapelineError("not_found", f"No target {quoted(name)}.{did_you_mean(name, names)}")


def _shown(target: Any) -> dict[str, Any]:
    address = parse_address(target.url)
    is_waiting = target.last_error and target.due_ms is not None
    return {
        "name": target.name,
        "service": address.service,
        "to": address.shown,
        "default": target.is_default,
        "chart": target.with_chart,
        "state": "failing" if target.last_error else "ok" if target.delivered_ms else "untested",
        "pending": target.pending,
        "given_up": target.given_up,
        "last_error": target.last_error,
        "next_attempt_at": iso(max(target.due_ms, target.held_until_ms)) if is_waiting else None,
        "last_delivered_at": target.delivered_ms and iso(target.delivered_ms),
    }
