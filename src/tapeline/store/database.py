"""Transactions on the one database that every process shares."""

import asyncio
import re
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
from tapeline.store.changes import POSTGRES_TIMEOUTS, Changes, was_bumped

T = TypeVar("T")
FILE_NAME = "tapeline.db"
_THREADS = 4
_BUSY_TIMEOUT_S = 30
STALLED_S = 10
"""PostgreSQL ends a transaction that is silent this long, to free a paused process's locks."""
RESTORES = "restores"
"""The topic that is bumped when a backup replaces the data."""
_WAL_BYTES = 64 * 2**20
_UNSTORABLE = (OverflowError, UnicodeEncodeError)
_ADDRESS = re.compile(r".*connection to server .*? failed: ")  # Not for callers to know.
_PLAINLY = {"database is locked": f"another process has been writing for {_BUSY_TIMEOUT_S} s"}


class Database:
    """Work is a plain function of a connection, run as one transaction on a store thread."""

    def __init__(self, home: Path, url: str | None = None) -> None:
        self._engine = postgres_engine(url) if url else sqlite_engine(home / FILE_NAME)
        self.is_postgres = bool(url)
        self.was_restored = False
        """Then nothing that this process holds in memory can be trusted."""
        self._readers = ThreadPoolExecutor(_THREADS, "store-read")
        # SQLite has one writer at a time; queueing here is faster than its busy handler's naps.
        self._writers = ThreadPoolExecutor(_THREADS if url else 1, "store-write")
        migrate(self._engine)
        self.changes = Changes(self._engine)
        self.changes.watch(RESTORES, lambda: setattr(self, "was_restored", True))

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
        if self.was_restored:
            message = "A backup was restored. A server starts afresh by itself; restart an AI app."
            raise TapelineError("service_unavailable", message, retry_after_s=1)
        with transaction(self._engine, writes=writes) as connection:
            result = work(connection)
            bumped = was_bumped(connection)
        self.changes.committed(bumped)
        return result


def migrate(engine: Engine) -> None:
    modules_of("tapeline.store.tables")
    with transaction(engine, writes=False) as connection:
        is_current = migrations.is_current(connection)
    if not is_current:
        with transaction(engine, writes=True, is_long=True) as connection:
            migrations.upgrade(connection)


@contextmanager
def transaction(engine: Engine, *, writes: bool, is_long: bool = False) -> Iterator[Connection]:
    try:
        with engine.connect() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            else:
                if not writes:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                if is_long:
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            was_bumped(connection)  # Forget what a failed transaction left on this connection.
            yield connection
            connection.commit()
    except (exc.StatementError, OverflowError, UnicodeEncodeError) as error:
        if explained := _explained(error):
            raise explained from error
        raise


def _explained(error: Exception) -> TapelineError | None:
    """None for a fault in our own SQL."""
    cause = getattr(error, "orig", error)
    said, state = str(cause).partition("\n")[0], getattr(cause, "sqlstate", None) or ""
    # 54000 is a value too long for an index.
    if isinstance(error, exc.DataError) or state == "54000" or isinstance(cause, _UNSTORABLE):
        return TapelineError("invalid_parameter", f"A value does not fit the database: {said}")
    is_away = isinstance(error, exc.DBAPIError) and error.connection_invalidated
    # 25006 is a write to a standby, as during a failover.
    if is_away or isinstance(error, exc.OperationalError) or state == "25006":
        said = _PLAINLY.get(said) or _ADDRESS.sub("", said)
        message = f"The database cannot be used now ({said}). Try again."
        return TapelineError("service_unavailable", message, retry_after_s=1)
    return None


def upsert(connection: Connection, table: Table) -> sqlite.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing` on both databases."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


def sqlite_engine(path: Path) -> Engine:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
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
        connection.execute(f"PRAGMA journal_size_limit={_WAL_BYTES}")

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


def postgres_engine(url: str) -> Engine:
    if not url.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
        raise TapelineError("invalid_request", "TAPELINE_DATABASE_URL must be postgresql://...")
    try:
        engine = create_engine(
            make_url(url).set(drivername="postgresql+psycopg"),
            pool_size=2 * _THREADS + 1,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args=POSTGRES_TIMEOUTS,
        )
    except ImportError:
        raise TapelineError(
            "invalid_request", "PostgreSQL needs tapeline's `postgres` extra. Install it with pip."
        ) from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute(f"SET idle_in_transaction_session_timeout = '{STALLED_S}s'")
        connection.execute(f"SET lock_timeout = '{_BUSY_TIMEOUT_S}s'")
        connection.commit()

    return engine
