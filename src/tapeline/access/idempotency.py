"""Makes a repeated write harmless: the same `Idempotency-Key` gets the first answer again."""

from collections.abc import Awaitable, Callable
from typing import Any

from sqlalchemy import Connection, delete, select, update

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.times import DAY_MS
from tapeline.store.database import Database, upsert
from tapeline.store.tables.replies import idempotent_requests as requests

MAX_KEY_LENGTH = 255


class Idempotency:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def once(
        self,
        account: str,
        key: str,
        request_hash: str,
        perform: Callable[[], Awaitable[tuple[bytes, bytes]]],
    ) -> bytes:
        """`perform` gives the answer, and the answer to keep for a repeat."""
        if len(key) > MAX_KEY_LENGTH:
            raise TapelineError(
                "invalid_request", f"Idempotency-Key is over {MAX_KEY_LENGTH} long."
            )
        this = (requests.c.account == account) & (requests.c.key == key)

        def claim(connection: Connection) -> Any:
            now_ms = self._clock.now_ms()
            connection.execute(delete(requests).where(requests.c.expires_ms <= now_ms))
            insert = upsert(connection, requests).values(
                account=account, key=key, request_hash=request_hash, expires_ms=now_ms + DAY_MS
            )
            claimed = connection.scalar(insert.on_conflict_do_nothing().returning(requests.c.key))
            return None if claimed else connection.execute(select(requests).where(this)).one()

        if earlier := await self._database.write(claim):
            if earlier.request_hash != request_hash:
                raise TapelineError(
                    "conflict", "This Idempotency-Key was used for another request."
                )
            if earlier.body is None:
                raise TapelineError(
                    "conflict",
                    "The first request with this Idempotency-Key has not finished, or was cut off. "
                    "Check what it did before sending it under a new key.",
                    retry_after_s=1,
                )
            return bytes(earlier.body)
        try:
            answer, kept = await perform()
        except TapelineError as error:
            if error.status < 500:  # A refusal changed nothing; after a fault that is not known.
                await self._database.write(lambda db: db.execute(delete(requests).where(this)))
            raise
        await self._database.write(
            lambda db: db.execute(update(requests).where(this), {"body": kept})
        )
        return answer
