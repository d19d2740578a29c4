"""The whole of a result that had to be cut, behind a short-lived link that opens nothing else."""

import secrets

import zstandard
from sqlalchemy import Connection, delete, select

from tapeline.access.keys import secret_hash
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.times import MINUTE_MS
from tapeline.store.database import Database
from tapeline.store.tables.replies import exports

LIFETIME_MS = 15 * MINUTE_MS
KEPT_PER_ACCOUNT = 100


class Exports:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def keep(self, account: str, body: bytes) -> str:
        token, now_ms = secrets.token_urlsafe(32), self._clock.now_ms()
        surplus = (
            select(exports.c.token_hash)
            .filter_by(account=account)
            .order_by(exports.c.expires_ms.desc())
            .offset(KEPT_PER_ACCOUNT - 1)
        )

        def work(connection: Connection) -> None:
            old = (exports.c.expires_ms <= now_ms) | exports.c.token_hash.in_(surplus)
            connection.execute(delete(exports).where(old))
            connection.execute(
                exports.insert().values(
                    token_hash=secret_hash(token),
                    account=account,
                    body=zstandard.compress(body, 1),
                    expires_ms=now_ms + LIFETIME_MS,
                )
            )

        await self._database.write(work)
        return token

    async def open(self, token: str) -> bytes:
        find = select(exports.c.body).where(
            exports.c.token_hash == secret_hash(token), exports.c.expires_ms > self._clock.now_ms()
        )
        body = await self._database.read(lambda db: db.scalar(find))
        if body is None:
            raise TapelineError("not_found", "This link has expired. Make the call again.")
        return zstandard.decompress(body)
