"""Apps that have registered themselves. Anybody may, so only so many are kept unapproved."""

from typing import Any

from sqlalchemy import Connection, delete, exists, insert, select

from tapeline.access.keys import secret_hash
from tapeline.core.clock import Clock
from tapeline.store.database import Database
from tapeline.store.tables.access import grants, oauth_clients

MOST_UNAPPROVED = 2000


class Registrations:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

    async def add(self, client_id: str, secret: str | None, registration: dict[str, Any]) -> None:
        surplus = (
            select(oauth_clients.c.id)
            .where(~exists().where(grants.c.client_id == oauth_clients.c.id))
            .order_by(oauth_clients.c.created_ms.desc())
            .offset(MOST_UNAPPROVED - 1)
            .correlate(None)
        )

        def work(connection: Connection) -> None:
            connection.execute(delete(oauth_clients).where(oauth_clients.c.id.in_(surplus)))
            connection.execute(
                insert(oauth_clients).values(
                    id=client_id,
                    secret_hash=secret and secret_hash(secret),
                    registration=registration,
                    created_ms=self._clock.now_ms(),
                )
            )

        await self._database.write(work)

    async def find(self, client_id: str) -> Any:
        if not client_id.isprintable():  # PostgreSQL takes no NUL, even in a comparison.
            return None
        find = select(oauth_clients).filter_by(id=client_id)
        return await self._database.read(lambda db: db.execute(find).first())
