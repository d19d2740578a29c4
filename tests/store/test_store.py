"""The store, on SQLite and PostgreSQL, with two handles standing for two processes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from tapeline.core.errors import TapelineError
from tapeline.core.series import Series
from tapeline.store import series as stored
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.leases import LeaseLost, Leases
from tapeline.store.tables import metadata
from tests.support.bars import random_bars

KEY = stored.SeriesKey("bars", "TEST:ONE", "1h")


@pytest.fixture
async def both(tmp_path, database_url):
    """Opened at the same moment, so that they race to migrate."""
    with ThreadPoolExecutor(2) as pool:
        handles = list(pool.map(lambda _: Database(tmp_path, database_url), "12"))
    yield handles
    for handle in handles:
        await handle.aclose()


def everything(connection):
    return stored.read(connection, stored.holding(connection, KEY))


async def test_the_migrations_give_the_tables(both):
    def differences(connection):
        return compare_metadata(MigrationContext.configure(connection), metadata)

    assert await both[0].read(differences) == []


async def test_a_newer_database_is_refused(both, tmp_path, database_url):
    await both[0].write(
        lambda db: db.execute(text("UPDATE alembic_version SET version_num='9999'"))
    )
    with pytest.raises(TapelineError, match="newer tapeline"):
        Database(tmp_path, database_url)


async def test_pieces_added_at_once_in_any_order_make_the_whole(both):
    bars, rng = random_bars(20_000), np.random.default_rng(1)
    bars.columns["volume"][::7] = np.nan
    cuts = [0, *sorted(rng.choice(len(bars), 30)), len(bars)]
    pieces = [bars.take(slice(max(0, a - 9), b)) for a, b in pairwise(cuts)]
    rng.shuffle(order := np.arange(len(pieces)))

    def add(piece):
        return lambda db: stored.add(db, KEY, piece, [(piece.time[0], piece.available[-1])])

    await asyncio.gather(*(both[n % 2].write(add(pieces[n])) for n in order))
    back = await both[0].read(everything)
    np.testing.assert_array_equal([back.time, back.available], [bars.time, bars.available])
    for name, column in bars.columns.items():
        np.testing.assert_array_equal(back[name], column)
    held = await both[1].read(lambda db: stored.holding(db, KEY))
    assert held.coverage == ((bars.time[0], bars.available[-1]),)


async def test_events_may_share_a_time_across_a_chunks_end(both):
    times = np.repeat(np.arange(3, dtype=np.int64), 3000)
    events = Series(times, times, {"size": np.arange(9000.0)})
    await both[0].write(lambda db: stored.add(db, KEY, events, [(0, 3)]))
    back = await both[1].read(lambda db: stored.read(db, stored.holding(db, KEY), 1, 2))
    assert back.between(1, 2)["size"].tolist() == list(range(3000, 6000))


async def test_a_failed_write_leaves_nothing(both):
    def work(connection):
        stored.replace(connection, KEY, random_bars(10), [])
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await both[0].write(work)
    assert len(await both[0].read(everything)) == 0


async def test_counts_are_never_given_twice_and_reach_the_other_process(both):
    heard = asyncio.Event()
    both[1].changes.watch("topic", heard.set)
    following = asyncio.create_task(both[1].changes.follow())
    await both[0].write(lambda db: bump(db, "topic"))
    await asyncio.wait_for(heard.wait(), 20)
    following.cancel()
    writes = [both[n % 2].write(lambda db: bump(db, "topic")) for n in range(40)]
    assert sorted(await asyncio.gather(*writes)) == list(range(2, 42))


async def test_a_paused_holder_is_fenced_off(both, clock):
    first, second = (Leases(database, clock) for database in both)
    paused = await first.acquire("feeds", 10)
    assert await second.acquire("feeds", 10) is None
    assert await first.acquire("feeds", 10) == paused
    clock.advance(10)
    await both[1].write((await second.acquire("feeds", 10)).confirm)
    with pytest.raises(LeaseLost):
        await both[0].write(paused.confirm)


async def test_bars_added_one_at_a_time_read_back_whole(both):
    bars = random_bars(3500)

    def add_all(connection):
        for rows in (slice(3000), *(slice(n, n + 1) for n in range(3000, 3500)), slice(2990, 3010)):
            stored.add(connection, KEY, bars.take(rows), [])
        return connection.scalar(text("SELECT count(*) FROM chunks"))

    assert await both[0].write(add_all) <= 3
    found = await both[1].read(everything)
    assert found.time.tolist() == bars.time.tolist()
    assert found["close"].tolist() == bars["close"].tolist()
