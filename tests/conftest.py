import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support.bars import ms
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange
from tests.support.postgres import Postgres
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _own_data_folder(tmp_path, monkeypatch):
    """No test reads the developer's settings or touches their data."""
    for name in [name for name in os.environ if name.startswith("TAPELINE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TAPELINE_HOME", str(tmp_path / "home"))


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Run every server on PostgreSQL.")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """Runs a test on both databases; `serve` and `server` follow it."""
    return request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None


@pytest.fixture
def clock():
    return ManualClock(ms("2025-03-03T12:30:00"))


@pytest.fixture
def exchange(clock):
    with Exchange(clock) as stand_in:
        yield stand_in


@pytest.fixture
def serve(request, tmp_path, clock):
    """`serve(**settings)` starts a server on the test's data folder and clock."""
    url = None
    if "database_url" in request.fixturenames:
        url = request.getfixturevalue("database_url")
    elif request.config.getoption("--postgres"):
        url = request.getfixturevalue("postgres").new_database()
    usual = {"clock": clock, "home": tmp_path / "home", "database_url": url}
    with ExitStack() as servers:
        yield lambda **given: servers.enter_context(Server(**usual | given))


@pytest.fixture
def server(exchange, serve):
    """A server whose upstreams are the stand-in exchange."""
    return serve(upstream_relay=exchange.url)


@pytest.fixture(scope="module")
def demo(request, tmp_path_factory):
    """One demo server for a module's tests, with its clock stopped."""
    stopped = ManualClock(ms("2025-03-03T12:30:00"))
    on_postgres = request.config.getoption("--postgres")
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    home = tmp_path_factory.mktemp("demo")
    with Server(stopped, home=home, demo=True, database_url=url) as running:
        yield running
