"""What all the processes on a database have spent of each upstream's rate limit."""

import time
from contextlib import suppress

from sqlalchemy import Connection, text

from tapeline.core.errors import TapelineError
from tapeline.store.database import Database

# A leaky bucket as one number: the time at which all that was spent will have drained.
_SPEND = text(
    "INSERT INTO allowances (name, drained_us, paused_until_ms) VALUES (:name, :from_empty, 0) "
    "ON CONFLICT (name) DO UPDATE SET drained_us = CASE "
    "WHEN allowances.drained_us > :latest THEN :latest "
    "WHEN allowances.drained_us > :now THEN allowances.drained_us ELSE :now END + :cost "
    "RETURNING drained_us, paused_until_ms"
)
_PAUSE = text(
    "UPDATE allowances SET paused_until_ms = :until WHERE name = :name AND paused_until_ms < :until"
)


class Allowances:
    """While the database cannot be written, each process has only its own count to go by."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def reserve(
        self, name: str, cost_s: float, burst_s: float, longest_s: float
    ) -> tuple[float, int]:
        def work(connection: Connection) -> tuple[float, int]:
            now_us, cost_us = time.time_ns() // 1000, round(cost_s * 1e6)
            # Past this a request is refused, and so must not push later ones further back.
            latest_us = now_us + round((burst_s + longest_s) * 1e6)
            given = {"name": name, "now": now_us, "cost": cost_us, "latest": latest_us}
            spent = connection.execute(_SPEND, given | {"from_empty": now_us + cost_us}).one()
            return spent.drained_us / 1e6 - burst_s, spent.paused_until_ms

        try:
            turn_s, paused_until_ms = await self._database.write(work)
        except TapelineError:
            return 0, 0
        return max(0, turn_s - time.time()), paused_until_ms

    async def pause(self, name: str, until_ms: int) -> None:
        with suppress(TapelineError):
            await self._database.write(
                lambda db: db.execute(_PAUSE, {"name": name, "until": until_ms})
            )
