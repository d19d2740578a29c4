"""Copies of the whole database, made and put back while it is in use.

A backup is always a SQLite file, so that it moves data between SQLite and PostgreSQL as well.
Both ways go by the tables' declarations: a new table needs nothing here.
"""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import (
    JSON,
    Connection,
    Engine,
    LargeBinary,
    Table,
    Text,
    cast,
    column,
    func,
    select,
    table,
    update,
)

from tapeline.core.caller import OWNER
from tapeline.core.errors import TapelineError
from tapeline.store.changes import bump
from tapeline.store.database import (
    FILE_NAME,
    RESTORES,
    migrate,
    postgres_engine,
    sqlite_engine,
    transaction,
)
from tapeline.store.tables import metadata
from tapeline.store.tables.access import accounts
from tapeline.store.tables.coordination import counters, leases

Counts = dict[str, int]
"""The rows of each table."""

_OF_PROCESSES = ("leases", "places", "quota_holders", "allowances")
"""These describe running processes, and mean nothing in another place or time."""
_ROWS, _BLOB_ROWS = 2000, 50


def back_up(home: Path, url: str | None, file: Path) -> Counts:
    """One consistent moment. `file` appears whole or not at all."""
    if not url and not (home / FILE_NAME).is_file():
        raise TapelineError("not_found", f"There is no database in {home} to back up.")
    with _opened(home, url) as engine, transaction(engine, writes=False, is_long=True) as source:
        return _save(source, file)


def restore(home: Path, url: str | None, file: Path, *, displaced_to: Path | None) -> Counts:
    """In one transaction. Data that is there already is refused, or saved to `displaced_to`."""
    with (
        _opened(home, url) as engine,
        _upgraded_copy(file, home) as backup,
        transaction(backup, writes=False) as source,
        transaction(engine, writes=True, is_long=True) as target,
    ):
        _shut_out_writers(target)
        if _has_data(target):
            if displaced_to is None:
                message = "The database is not empty. --replace puts the backup in its place."
                raise TapelineError("conflict", message)
            _save(target, displaced_to)
        counts = _replace_data(source, target)
        # Counts only go up, or a client's cursor would pass over new notifications.
        now: dict[str, int] = dict(target.execute(select(counters)).all())
        for topic, value in source.execute(select(counters)):
            bump(target, topic, max(0, value - now.get(topic, 0)))
        target.execute(update(leases).values(fence=leases.c.fence + 1, holder="", expires_ms=0))
        bump(target, RESTORES)
        return counts


def _data_tables() -> list[Table]:
    return [t for t in metadata.sorted_tables if t.name not in (*_OF_PROCESSES, counters.name)]


def _has_data(connection: Connection) -> bool:
    finds = [select(each) for each in _data_tables() if each is not accounts]
    finds.append(select(accounts).where(accounts.c.name != OWNER))
    return any(connection.scalar(select(find.exists())) for find in finds)


def _replace_data(source: Connection, target: Connection) -> Counts:
    for each in reversed(_data_tables()):
        target.execute(each.delete())
    return {each.name: _copy(each, source, target) for each in _data_tables()}


def _save(source: Connection, file: Path) -> Counts:
    if file.exists():
        raise TapelineError("conflict", f"{file} exists already. Choose another name.")
    with _scratch(file.parent) as draft:
        with _migrated(sqlite_engine(draft)) as engine, transaction(engine, writes=True) as target:
            counts = _replace_data(source, target)
            _copy(counters, source, target)
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode=DELETE")  # One file, with no log beside it.
        draft.replace(file)
    return counts


def _copy(declared: Table, source: Connection, target: Connection) -> int:
    # JSON goes as text, so that nothing about it changes on the way.
    as_text = {each.name for each in declared.c if isinstance(each.type, JSON)}
    read = select(*(cast(c, Text).label(c.name) if c.name in as_text else c for c in declared.c))
    written = (column(c.name, None if c.name in as_text else c.type) for c in declared.c)
    insert = table(declared.name, *written).insert()
    has_blobs = any(isinstance(each.type, LargeBinary) for each in declared.c)
    paged = read.execution_options(yield_per=_BLOB_ROWS if has_blobs else _ROWS)
    count, is_postgres = 0, target.dialect.name == "postgresql"
    for page in source.execute(paged).mappings().partitions():
        target.execute(insert, [_without_nul(row) if is_postgres else dict(row) for row in page])
        count += len(page)
    if is_postgres and count and (serial := declared.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(declared.name, serial.name)
        target.execute(select(func.setval(sequence, func.max(serial))))
    return count


def _without_nul(row: Any) -> dict[str, Any]:
    """SQLite's text may hold the one character that PostgreSQL's may not."""
    return {k: v.replace("\0", "\ufffd") if isinstance(v, str) else v for k, v in row.items()}


def _shut_out_writers(connection: Connection) -> None:
    """SQLite's write transaction does so already. Readers see the old data until the commit."""
    if connection.dialect.name != "postgresql":
        return
    from psycopg.errors import LockNotAvailable
    from sqlalchemy.exc import OperationalError

    # Writers take tables in any order, so back off sooner than a deadlock would be called.
    connection.exec_driver_sql("SET LOCAL lock_timeout = '200ms'")
    for _ in range(150):
        try:
            with connection.begin_nested():
                connection.exec_driver_sql(f"LOCK {', '.join(metadata.tables)} IN EXCLUSIVE MODE")
            return
        except OperationalError as error:
            if not isinstance(error.orig, LockNotAvailable):
                raise
    raise TapelineError("busy", "The database is too busy. Stop some replicas, and try again.")


@contextmanager
def _upgraded_copy(file: Path, home: Path) -> Iterator[Engine]:
    """A backup may be from an earlier release, and is itself never changed."""
    if not file.is_file():
        raise TapelineError("not_found", f"There is no file {file}.")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _scratch(home) as copy:
        # With its log, if it is the database of a data folder.
        for suffix in ("", "-wal"):
            if Path(f"{file}{suffix}").is_file():
                shutil.copyfile(f"{file}{suffix}", f"{copy}{suffix}")
        try:
            with closing(sqlite3.connect(copy)) as connection:
                (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
                connection.execute("SELECT 1 FROM alembic_version, accounts, counters LIMIT 1")
        except sqlite3.Error as error:
            verdict = str(error)
        if verdict != "ok":
            message = f"{file} is not a whole backup of tapeline ({verdict}). Nothing was changed."
            raise TapelineError("invalid_file", message)
        with _migrated(sqlite_engine(copy)) as engine:
            yield engine


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    try:
        with TemporaryDirectory(prefix=".tapeline-", dir=folder) as name:
            yield Path(name, FILE_NAME)
    except OSError as error:
        message = f"Cannot write in {folder}: {error.strerror}."
        raise TapelineError("invalid_request", message) from None


def _opened(home: Path, url: str | None) -> AbstractContextManager[Engine]:
    return _migrated(postgres_engine(url) if url else sqlite_engine(home / FILE_NAME))


@contextmanager
def _migrated(engine: Engine) -> Iterator[Engine]:
    try:
        migrate(engine)
        yield engine
    finally:
        engine.dispose()
