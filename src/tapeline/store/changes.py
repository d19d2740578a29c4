"""Tells every process that something it may have cached, or is waiting for, has changed.

A writer bumps a topic's counter inside its transaction. Watchers run on the event loop.
"""

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import Connection, Engine, text

log = logging.getLogger(__name__)

POLL_S = 0.05
POSTGRES_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 5,
    # Without these, a host that vanishes is waited for until the system gives up, in hours.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
_COUNTERS = "SELECT topic, value FROM counters"
_BUMP = text(
    "INSERT INTO counters (topic, value) VALUES (:topic, :by) "
    "ON CONFLICT (topic) DO UPDATE SET value = counters.value + :by RETURNING value"
)


def bump(connection: Connection, topic: str, by: int = 1) -> int:
    """The topic's new count. Its row stays locked until the commit, so counts commit in order."""
    value: int = connection.execute(_BUMP, {"topic": topic, "by": by}).scalar_one()
    connection.info.setdefault("bumped", {})[topic] = value
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("NOTIFY tapeline")
    return value


def was_bumped(connection: Connection) -> dict[str, int]:
    bumped: dict[str, int] = connection.info.pop("bumped", {})
    return bumped


class Changes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._watchers: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)
        self._latest: dict[str, int] = {}
        self._announced: dict[str, int] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._wake: Callable[[], object] = lambda: None
        self._data_version = 0
        self._sqlite = engine.raw_connection() if engine.dialect.name == "sqlite" else None
        if self._sqlite:
            self._cursor: Any = self._sqlite.cursor()
        else:
            with engine.connect() as connection:
                self._note(connection.exec_driver_sql(_COUNTERS))
            threading.Thread(target=self._listen, name="store-listen", daemon=True).start()
        self.check()

    def watch(self, topic: str, on_change: Callable[[], None]) -> None:
        self._watchers[topic].append(on_change)

    def check(self) -> None:
        """Run the watchers of what has changed. Cheap enough to call on every request."""
        if self._sqlite:
            (version,) = self._cursor.execute("PRAGMA data_version").fetchone()
            if version != self._data_version:
                self._note(self._cursor.execute(_COUNTERS).fetchall())
                self._data_version = version
        if self._latest is not self._announced:
            before, self._announced = self._announced, self._latest
            for topic, value in self._announced.items():
                if before.get(topic) != value:
                    for on_change in self._watchers[topic]:
                        on_change()

    def committed(self, bumped: dict[str, int]) -> None:
        self._note(bumped.items())

    async def follow(self) -> None:
        """Keep checking, so that watchers hear of other processes' writes with no request made."""
        loop = asyncio.get_running_loop()
        self._wake = lambda: loop.call_soon_threadsafe(self.check)
        try:
            while True:
                self.check()
                await asyncio.sleep(POLL_S)
        finally:
            self._wake = lambda: None

    def close(self) -> None:
        self._closed.set()
        if self._sqlite:
            self._sqlite.close()
            self._sqlite = None

    def _note(self, counts: Iterable[Any]) -> None:
        with self._lock:
            newer = {topic: n for topic, n in counts if n > self._latest.get(topic, 0)}
            if newer:
                self._latest = self._latest | newer

    def _listen(self) -> None:
        import psycopg

        url = self._engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
        while not self._closed.is_set():
            try:
                with psycopg.connect(url, autocommit=True, **POSTGRES_TIMEOUTS) as connection:
                    connection.execute("LISTEN tapeline")
                    while not self._closed.is_set():
                        self._note(connection.execute(_COUNTERS).fetchall())
                        self._wake()
                        list(connection.notifies(timeout=1, stop_after=1))
            except psycopg.Error as error:
                log.warning("Lost the database's change feed, reconnecting: %s", error)
                self._closed.wait(1)
