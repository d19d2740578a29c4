"""Transactions on the one database that every process shares."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import sqlite

from tapeline.core.errors import TapelineError
from tapeline.core.parts import modules_of
from tapeline.store import migrations
from tapeline.store.changes import Changes, was_bumped

T = TypeVar("T")
_THREADS = 4
_BUSY_TIMEOUT_S = 30


class Database:
    """Work is a plain function of a connection, run as one transaction on a store thread."""

    def __init__(self, home: Path, url: str | None = None) -> None:
        modules_of("tapeline.store.tables")
        self._engine = _postgres_engine(url) if url else _sqlite_engine(home)
        self._readers = ThreadPoolExecutor(_THREADS, "store-read")
        # SQLite has one writer at a time; queueing here is faster than its busy handler's naps.
        self._writers = ThreadPoolExecutor(_THREADS if url else 1, "store-write")
        with self._transaction(writes=False) as connection:
            is_current = migrations.is_current(connection)
        if not is_current:
            with self._transaction(writes=True) as connection:
                migrations.upgrade(connection)
        self.changes = Changes(self._engine)

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Run `work` on one snapshot."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._readers, self._run, work, False)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Run `work` and commit; by the return, this process's watchers know what it bumped."""
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._writers, self._run, work, True)
        finally:
            self.changes.check()

    async def aclose(self) -> None:
        self._readers.shutdown()
        self._writers.shutdown()
        self.changes.close()
        self._engine.dispose()

    def _run(self, work: Callable[[Connection], T], writes: bool) -> T:
        with self._transaction(writes=writes) as connection:
            result = work(connection)
            bumped = was_bumped(connection)
        self.changes.committed(bumped)
        return result

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                if connection.dialect.name == "sqlite":
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                elif not writes:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                was_bumped(connection)  # Forget what a failed transaction left on this connection.
                yield connection
                connection.commit()
        except exc.OperationalError as error:
            cause = str(error.orig).partition("\n")[0]
            raise TapelineError(
                "service_unavailable", f"The database cannot be used: {cause}", retry_after_s=1
            ) from error


def upsert(connection: Connection, table: Table) -> sqlite.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing` on both databases."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


def _sqlite_engine(home: Path) -> Engine:
    path = home / "tapeline.db"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        _switch_to_wal(path)
    except (OSError, sqlite3.Error) as error:
        raise TapelineError("service_unavailable", f"{path} cannot be opened: {error}") from error
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
        pool_size=_THREADS + 2,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:
        connection.executescript("PRAGMA foreign_keys=ON; PRAGMA synchronous=FULL")

    return engine


def _switch_to_wal(path: Path) -> None:
    # SQLite skips its busy handler here, so processes that start together have to retry.
    deadline = time.monotonic() + _BUSY_TIMEOUT_S
    while True:
        try:
            with closing(sqlite3.connect(path)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _postgres_engine(url: str) -> Engine:
    if not url.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
        raise TapelineError("invalid_request", "TAPELINE_DATABASE_URL must be postgresql://...")
    try:
        return create_engine(
            make_url(url).set(drivername="postgresql+psycopg"),
            pool_size=2 * _THREADS + 1,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"connect_timeout": 5},
        )
    except ImportError:
        raise TapelineError(
            "invalid_request", "PostgreSQL needs tapeline's `postgres` extra. Install it with pip."
        ) from None
