"""API keys. Only a hash of each is stored."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, select, update

from tapeline.core.caller import OWNER, SCOPES
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.times import iso
from tapeline.store.changes import bump
from tapeline.store.database import Database, upsert
from tapeline.store.tables.access import accounts, api_keys, grants, lock_account

KEY_PREFIX = "tl_live_"
CREDENTIALS = "credentials"
"""The topic that is bumped when a credential stops being good for what it was."""


def secret_hash(secret: str) -> str:
    # The secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


class Keys:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def create(self, account: str, name: str, scopes: Iterable[str]) -> dict[str, Any]:
        """A new key, with its secret, which is never shown again. A new account is made too."""
        return await self._database.write(lambda db: self._insert(db, account, name, scopes))

    async def create_first(self) -> str | None:
        """The owner's first key, unless the owner has ever had one."""

        def work(connection: Connection) -> str | None:
            bump(connection, CREDENTIALS)  # The lock against a server that starts alongside.
            if connection.execute(select(api_keys).filter_by(account=OWNER).limit(1)).first():
                return None
            return str(self._insert(connection, OWNER, "first", SCOPES)["key"])

        return await self._database.write(work)

    async def listed(self, account: str) -> list[dict[str, Any]]:
        find = select(api_keys).filter_by(account=account).order_by(api_keys.c.created_ms)
        keys = await self._database.read(lambda db: db.execute(find).all())
        return [_shown(key._mapping) for key in keys]

    async def revoke(self, account: str, id_or_name: str) -> str:
        def work(connection: Connection) -> str:
            lock_account(connection, account)
            named = (api_keys.c.id == id_or_name) | (api_keys.c.name == id_or_name)
            find = select(api_keys.c.id).filter_by(account=account, revoked_ms=None).where(named)
            ids: list[str] = list(connection.scalars(find))
            if not ids:
                raise TapelineError("not_found", f"No active key {quoted(id_or_name)}.")
            if len(ids) > 1:
                raise TapelineError(
                    "conflict", f"Several keys have that name. Use an id: {', '.join(ids)}."
                )
            revoke = update(api_keys).filter_by(id=ids[0])
            connection.execute(revoke.values(revoked_ms=self._clock.now_ms()))
            approved = update(grants).filter_by(key_id=ids[0], revoked_ms=None)
            connection.execute(approved.values(revoked_ms=self._clock.now_ms()))
            bump(connection, CREDENTIALS)
            return ids[0]

        return await self._database.write(work)

    def _insert(
        self, connection: Connection, account: str, name: str, scopes: Iterable[str]
    ) -> dict[str, Any]:
        now_ms, secret = self._clock.now_ms(), KEY_PREFIX + secrets.token_hex(32)
        new_account = upsert(connection, accounts).values(name=account, created_ms=now_ms)
        connection.execute(new_account.on_conflict_do_nothing())
        key = {
            "id": f"key_{secrets.token_hex(6)}",
            "account": account,
            "name": name,
            "secret_hash": secret_hash(secret),
            "scopes": sorted(set(scopes)),
            "created_ms": now_ms,
            "revoked_ms": None,
        }
        connection.execute(api_keys.insert(), key)
        return _shown(key) | {"key": secret}


def _shown(key: Any) -> dict[str, Any]:
    return {name: key[name] for name in ("id", "name", "account", "scopes")} | {
        "created_at": iso(key["created_ms"]),
        "revoked_at": key["revoked_ms"] and iso(key["revoked_ms"]),
    }
