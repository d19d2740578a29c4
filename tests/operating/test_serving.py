"""Overload, stopping, logs, metrics, workers and retention."""

import asyncio
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from time import monotonic

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tapeline.access.keys import Keys
from tapeline.core import compute
from tapeline.core.errors import TapelineError
from tapeline.core.settings import Settings
from tapeline.server import request as request_module
from tapeline.server import traffic
from tapeline.server.request import Request
from tapeline.store import retention
from tapeline.store.database import Database
from tests.support.alerts import Stream, firings, log_notices
from tests.support.command import serving
from tests.support.examples import Examples
from tests.support.server import eventually, http_client


def samples(user, name, **labels):
    families = text_string_to_metric_families(user.http.get("/metrics").text)
    found = (sample for family in families for sample in family.samples if sample.name == name)
    return [sample.value for sample in found if labels.items() <= sample.labels.items()]


def under_way(user, count):
    eventually(lambda: samples(user, "tapeline_requests_under_way") == [count])


def half_sent(user, size=100, sent=10):
    """A request whose body has only begun."""
    connection = socket.create_connection(("127.0.0.1", int(user.url.rpartition(":")[2])))
    head = f"POST /v1/scans HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {user.key}\r\n"
    connection.sendall(f"{head}content-length: {size}\r\n\r\n".encode() + b" " * sent)
    return connection


def reply_on(connection):
    (reply := HTTPResponse(connection)).begin()
    return reply.status, json.loads(reply.read())["error"]["message"]


def test_past_the_most_requests_or_streams_it_says_busy(serve):
    server = serve(max_requests=2, max_streams=1)
    with Stream(server), half_sent(server), ExitStack() as second:
        assert server.http.get("/mcp").status_code == 429
        second.enter_context(half_sent(server))
        under_way(server, 2)
        refused = server.http.get("/v1/me")
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert server.http.get("/health").is_success
        second.close()
        eventually(lambda: server.http.get("/v1/me").is_success)
    eventually(lambda: samples(server, "tapeline_streams_open") == [0])


def test_bodies_share_one_budget_and_a_silent_one_is_ended(serve, monkeypatch):
    monkeypatch.setattr(request_module, "MAX_HELD_BYTES", 150_000)
    server, large = serve(), b" " * 100_000 + b"{}"
    with half_sent(server, 200_000, 100_000) as silent:
        eventually(lambda: server.http.post("/v1/scans", content=large).status_code == 429)
        monkeypatch.setattr(traffic, "BODY_SILENCE_S", 0)
        status, message = reply_on(silent)
        monkeypatch.setattr(traffic, "BODY_SILENCE_S", 30)
    assert status in (400, 429) and ("No more of" in message or "capacity" in message)
    assert server.http.post("/v1/scans", content=large).status_code == 422


@pytest.mark.parametrize(
    ("turn_s", "count", "stay", "taken"),
    [(-60, 300, True, 300), (9, 9, True, 9), (9, 300, False, 256), (9, 300, True, 64)],
)
async def test_only_many_requests_on_a_late_loop_are_shed(turn_s, count, stay, taken):
    under, admitted = traffic.Traffic(Settings()), 0
    began_s = monotonic() + turn_s
    for _ in range(count):
        request = Request({"method": "GET", "path": "/", "headers": []}, None, None)
        request.began_s = began_s
        with suppress(TapelineError):
            under.begin(request)
            admitted += 1
        if not stay:
            under.end(request)
    assert admitted == taken


async def test_a_slow_queue_for_computing_takes_no_more(monkeypatch):
    pool, release = compute.Compute(), threading.Event()
    jobs = [asyncio.create_task(pool.run(release.wait)) for _ in range(pool.workers + 40)]
    await asyncio.sleep(0.01)
    monkeypatch.setattr(compute, "CROWD_WAIT_S", 0)
    try:
        with pytest.raises(TapelineError, match="capacity"):
            await pool.run(int)
    finally:
        release.set()
    assert all(await asyncio.gather(*jobs)) and await pool.run(int) == 0
    await pool.aclose()


@pytest.mark.parametrize("finishes", [True, False])
def test_stopping_ends_streams_and_lets_calls_finish(serve, monkeypatch, finishes):
    server, release = serve(shutdown_s=60 if finishes else 1), threading.Event()

    async def slowly(*_):
        while not release.is_set():
            await asyncio.sleep(0.01)
        return []

    monkeypatch.setattr(Keys, "listed", slowly)
    with (
        Stream(server) as stream,
        http_client(key=server.key) as http,
        ThreadPoolExecutor() as pool,
    ):
        call = pool.submit(http.get, f"{server.url}/v1/keys")
        under_way(server, 1)
        pool.submit(server.stop)
        eventually(lambda: stream.has_ended)
        if finishes:
            release.set()
        assert call.result().status_code == (200 if finishes else 503)


def test_while_it_drains_it_serves_but_is_not_ready(serve):
    server = serve(drain_s=60)
    with http_client(key=server.key, base_url=server.url) as http:
        assert http.get("/ready").is_success
        server._uvicorn.should_exit = True
        eventually(lambda: http.get("/ready").status_code == 503)
        assert http.get("/v1/me").is_success
    server._uvicorn.force_exit = True


def test_a_fault_of_ours_is_a_500_with_an_id(serve, monkeypatch):
    server = serve()
    monkeypatch.setattr("tapeline.server.rest.Rest._find", lambda *_: 1 / 0)
    reply = server.http.get("/v1/me")
    assert reply.status_code == 500
    assert reply.json()["error"]["request_id"] == reply.headers["x-request-id"]


def test_metrics_count_calls_and_are_the_owners_alone(serve):
    server = serve(demo=True)
    for _ in range(3):
        server.call("get_market_data", symbol="BTCUSDT", klines=1)
    server.refusal("get_market_data", symbol="NOPE", klines=1)
    server.http.get("/v1/runs/nothing")
    server.call("set_alert", symbol="BTCUSDT", condition={"price_above": 10**7})
    counted = "tapeline_request_seconds_count"
    assert samples(server, counted, operation="get_market_data") == [3, 1]
    assert samples(server, counted, operation="get_run", outcome="not_found") == [1]
    assert samples(server, "tapeline_alerts_active") == [1]
    assert server.user("bob").http.get("/metrics").status_code == 403
    assert server.holder_of(None).http.get("/metrics").status_code == 401


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux deals connections out evenly")
def test_workers_log_share_metrics_and_come_back(capfd):
    def workers():
        commands = {each: each.as_dict(["cmdline"], ad_value=[]) for each in parent.children()}
        return [each for each, known in commands.items() if "spawn_main" in str(known)]

    def ask_anew(path, **headers):
        with http_client(key=owner.key) as http:
            return http.get(owner.url + path, headers=headers)

    with serving("--workers", "2", log_format="json", log_level="debug") as (process, owner):
        parent = psutil.Process(process.pid)
        ids = [ask_anew("/v1/runs/a-secret").json()["error"]["request_id"] for _ in range(30)]
        passed_on = ask_anew("/v1/nothing", **{"x-request-id": "from-the-proxy"})
        assert passed_on.json()["error"]["request_id"] == "from-the-proxy"
        counted = ("tapeline_request_seconds_count",)
        eventually(lambda: sum(samples(owner, *counted, operation="get_run")) == 30)
        assert len(samples(owner, *counted, operation="get_run")) == 2

        (killed := workers()[0]).kill()
        eventually(lambda: not killed.is_running())
        eventually(lambda: len(workers()) == 2)
        assert all(ask_anew("/v1/me").is_success for _ in range(10))
        last = workers()
    assert process.returncode == 0 and not any(each.is_running() for each in last)
    logged = capfd.readouterr().err
    lines = [json.loads(line) for line in logged.splitlines()]
    assert set(ids) <= {line.get("request_id") for line in lines if line.get("code") == "not_found"}
    assert "a-secret" not in logged and owner.key not in logged


def test_what_is_past_its_time_is_deleted(serve, database_url, clock, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    server = serve(notification_retention_days=10, run_retention_days=20)
    imported, examples = {"symbol": "FILE:MINE", "timeframe": "1d"}, Examples(server)
    examples.result("import_files")
    run = {"source": "plot(close)", "instrument": imported["symbol"], "timeframe": "1d"}
    assert server.call("run_script", **run, window={"bars": 2})["status"] == "succeeded"
    log_notices(server, *range(5))
    rule = {"symbol": "SIM:BTCUSDT", "condition": {"price_above": 10**9}}
    active, ended = (server.call("set_alert", **rule, message=n)["alert_id"] for n in "ab")
    server.call("cancel_alert", alert_id=ended)

    def left_after(days):
        later_ms = clock.now_ms() + days * 86_400_000
        server.run(lambda parts: retention.prune(parts[Database], server.settings, later_ms))
        names = ("SELECT id FROM alerts", "SELECT id FROM runs")
        alerts, runs = (
            server.run(lambda p, q=q: p[Database].read(lambda db: db.exec_driver_sql(q).all()))
            for q in names
        )
        return len(firings(server)), {each.id for each in alerts}, len(runs)

    assert left_after(9) == (5, {active, ended}, 1)
    assert left_after(11) == (0, {active}, 1)
    assert left_after(21) == (0, {active}, 0)
