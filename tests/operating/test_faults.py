"""A full disk, a database that goes away, and a process paused with a lock in its hand."""

import asyncio
import sys
import threading
from itertools import count

import psutil
import pytest
from sqlalchemy import text

from tapeline.core.errors import TapelineError, UpstreamError
from tapeline.core.settings import Settings
from tapeline.net.network import Network, Rate
from tapeline.store import database as database_module
from tapeline.store.allowances import Allowances
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tests.support.alerts import firings
from tests.support.command import serving
from tests.support.levels import BTC, FIRST_LEVEL, RisingMarket, level_alert
from tests.support.postgres import Postgres
from tests.support.server import eventually


def save(user, name):
    return user.http.post("/v1/scripts", json={"slug": name, "source": f"close > 1 # {'x' * 9000}"})


def is_retryable(reply):
    return reply.status_code == 503 and reply.headers["retry-after"]


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_with_the_disk_full_nothing_acknowledged_is_lost(tmp_path):
    with RisingMarket() as market, serving(upstream_relay=market.url) as (process, owner):
        market.trade()
        owner.call("set_alert", **level_alert(FIRST_LEVEL))
        eventually(lambda: market.live.subscribed(BTC), 60)
        server, log = psutil.Process(process.pid), tmp_path / "home/tapeline.db-wal"
        room = log.stat().st_size + 300_000
        server.rlimit(psutil.RLIMIT_FSIZE, (room, psutil.RLIM_INFINITY))
        names, saved = (f"script-{number}" for number in count()), []
        while (reply := save(owner, name := next(names))).is_success:
            saved.append(name)
        assert saved and is_retryable(reply)

        server.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))  # Not one more page.
        market.trade(1)
        assert is_retryable(save(owner, "refused"))
        assert owner.http.get(f"/v1/scripts/{saved[0]}").is_success
        assert firings(owner) == []

        server.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
        assert save(owner, "afterwards").is_success
        assert len(firings(owner, 1)) == 1
        process.kill()
    with serving(key=owner.key) as (_, owner):
        found = {n for n in (*saved, "refused") if owner.http.get(f"/v1/scripts/{n}").is_success}
        assert found == set(saved)


def test_sqlites_own_word_for_a_full_disk_is_retryable(serve):
    def fill(connection):
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
        try:
            bump(connection, "x" * 10**6)
        finally:
            connection.exec_driver_sql("PRAGMA max_page_count = 1000000")

    with pytest.raises(TapelineError, match="disk is full") as raised:
        serve(database_url=None).run(lambda parts: parts[Database].write(fill))
    assert (raised.value.status, raised.value.retry_after_s) == (503, 1)


def test_with_postgres_away_writes_are_refused_until_it_is_back(serve):
    with Postgres() as postgres:
        server = serve(database_url=postgres.new_database())
        assert save(server, "before").is_success
        postgres.stop()
        assert is_retryable(refused := save(server, "during"))
        assert str(postgres.port) not in refused.text
        assert is_retryable(server.http.get("/ready"))
        assert server.http.get("/health").is_success
        assert "tapeline_database_up 0.0" in server.http.get("/metrics").text
        postgres.start()
        assert save(server, "after").is_success and server.http.get("/ready").is_success
        assert server.http.get("/v1/scripts/before").is_success
        server.stop()


async def test_a_paused_transaction_gives_up_its_locks(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(database_module, "STALLED_S", 1)
    database = Database(tmp_path, postgres.new_database())
    has_lock, wakes = threading.Event(), threading.Event()

    def pauses(connection):
        bump(connection, "topic", 100)
        has_lock.set()
        wakes.wait(60)

    paused = asyncio.create_task(database.write(pauses))
    await asyncio.to_thread(has_lock.wait)
    patient = text("SET LOCAL idle_in_transaction_session_timeout = 0")
    assert await database.write(lambda db: db.execute(patient) and bump(db, "topic")) == 1
    wakes.set()
    with pytest.raises(TapelineError, match="Try again"):
        await paused
    await database.aclose()


@pytest.mark.parametrize("path", ["/v1/runs/a%00b", f"/v1/notifications?since={'9' * 18}"])
def test_what_no_database_could_hold_is_no_failure(serve, database_url, path):
    assert serve().http.get(path).status_code < 500


@pytest.fixture
async def replicas(tmp_path, database_url, exchange):
    """Two processes' ways to one host."""
    exchange.routes["data.test/echo"] = lambda *_: []
    databases = [Database(tmp_path, database_url) for _ in range(2)]
    settings = Settings(upstream_relay=exchange.url, upstream_timeout_s=60)
    networks = [Network(settings, exchange.clock, Allowances(each)) for each in databases]
    yield networks
    for each in (*networks, *databases):
        await each.aclose()


async def test_replicas_share_a_venues_rate_limit(replicas):
    one, other = (each.upstream("Data", Rate(burst=6, per_second=0.001)) for each in replicas)
    for upstream in (one, other) * 3:
        await upstream.json("https://data.test/echo")
    for upstream in (one, other):
        with pytest.raises(UpstreamError, match="rate limit"):
            await upstream.json("https://data.test/echo")


async def test_replicas_share_a_venues_pause(replicas, exchange):
    one, other = (each.upstream("Data", Rate(100, 100)) for each in replicas)
    exchange.fail("rate_limit", seconds=7, times=1)
    with pytest.raises(UpstreamError):
        await one.json("https://data.test/echo")
    await replicas[0].aclose()
    with pytest.raises(UpstreamError, match="in 7 s"):
        await other.json("https://data.test/echo")
    assert exchange.count() == 1
    exchange.clock.advance(7)
    assert await other.json("https://data.test/echo") == []
