"""`get_notifications`, and the log under it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2

from tapeline.notify.hub import Hub
from tests.support.alerts import Stream, log_notices, notice
from tests.support.server import eventually


def values(rows):
    return [row["value"] for row in rows]


def is_waiting(server):
    async def check(parts):
        return bool(parts[Hub]._bells)

    return server.run(check)


def test_a_push_marks_nothing_read_and_since_reads_again(serve, clock):
    server = serve()
    server.call("subscribe_notifications")
    with Stream(server) as stream:
        log_notices(server, 1)
        clock.advance(7200)
        log_notices(server, 2)
        eventually(lambda: 2 in stream.values(1))
    assert values(server.call("get_notifications", since="1h")) == [2]
    drained = server.user().call("get_notifications")
    assert values(drained) == [1, 2]
    assert server.call("get_notifications") == []
    assert values(server.call("get_notifications", since=drained[0]["notification_id"])) == [2]
    assert values(server.call("get_notifications", since="2025-03-03")) == [1, 2]
    assert server.user("bob").call("get_notifications", since="0") == []


def test_only_the_rows_that_fit_are_drained(serve):
    server, seen = serve(), []
    log_notices(server, *(notice(n, params={"pad": "x" * 1000}) for n in range(100)))
    while rows := server.call("get_notifications"):
        seen += values(rows)
        assert len(json.dumps(rows, separators=(",", ":"))) <= 40_000
        assert rows[-1].get("more", 0) == 100 - len(seen)
    assert seen == list(range(100))


def test_wait_returns_when_another_process_logs_one(database_url, serve):
    first, second = serve(), serve()
    assert second.call("get_notifications", wait=0.05) == []
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(second.call, "get_notifications", wait=60)
        eventually(lambda: is_waiting(second))
        log_notices(first, 1)
        assert values(waiting.result()) == [1]


def test_writers_and_readers_in_two_processes_lose_and_repeat_nothing(database_url, serve):
    servers, drained = [serve(), serve()], []
    servers[0].call("subscribe_notifications")

    def write_and_drain(number):
        server = servers[number % 2]
        log_notices(server, notice(number, key=f"{number}"), notice(0, key="0"))
        drained.extend(values(server.http.get("/v1/notifications").json()))

    with Stream(servers[0]) as stream, ThreadPoolExecutor(6) as pool:
        list(pool.map(write_and_drain, range(60)))
        assert sorted(stream.values(60)) == list(range(60))
    assert stream.ids == sorted(stream.ids)
    assert sorted(drained) == list(range(60))


def test_a_wait_whose_caller_has_left_drains_nothing(serve):
    server, params = serve(), {"name": "get_notifications", "arguments": {"wait": 24}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with suppress(httpx2.ReadTimeout):
        server.http.get("/v1/notifications", params={"wait": 24}, timeout=0.3)
    with suppress(httpx2.ReadTimeout):
        server.http.post("/mcp", json=message, timeout=0.3)
    eventually(lambda: not is_waiting(server), 15)
    log_notices(server, 1)
    assert values(server.call("get_notifications")) == [1]
