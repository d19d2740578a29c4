"""The SSE stream and its offline queue, as a raw client sees them."""

import pytest

from tapeline.notify import log
from tapeline.notify.hub import Hub
from tapeline.server import stream as sse
from tests.support.alerts import Stream, log_notices, notice
from tests.support.server import eventually


@pytest.fixture
def server(serve):
    return serve(demo=True)


def wait_until_offline(user):
    eventually(lambda: not user.call("list_subscriptions")["connected"])


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
def test_a_stream_opened_before_subscribing_stays_open_and_has_no_legacy_frame(server, path):
    with Stream(server, path) as stream:
        log_notices(server, 1)
        answer = server.call("subscribe_notifications")
        log_notices(server, 2)
        assert stream.values(1) == [2]
    assert answer == {"status": "subscribed", "symbols": None, "alert_types": None}
    assert stream.reply.headers["content-type"] == "text/event-stream"
    assert "mcp-session-id" not in stream.reply.headers
    assert not any(line.startswith(b"event") for line in stream.lines)
    assert list(stream.frames[0]) == ["jsonrpc", "method", "params"]


def test_each_credential_has_its_own_filters_and_no_account_sees_anothers(server):
    by_symbol, by_venue, by_type, bob = server, server.user(), server.user(), server.user("bob")
    by_symbol.call("subscribe_notifications", symbols=["btc/usdt"], alert_types=[])
    by_venue.call("subscribe_notifications", symbols=["okx:BTCUSDT"])
    by_type.call("subscribe_notifications", alert_types=["price_below", "indicator_signal"])
    bob.call("subscribe_notifications")
    log_notices(
        server,
        notice(1),
        notice(2, "BINANCE:ETHUSDT", "price_below"),
        notice(3, "BINANCE:BTCUSDT.P"),
        notice(4, "OKX:BTCUSDT", "indicator_signal"),
        notice(5, account="bob"),
    )
    for user, values in ((by_symbol, [1, 4]), (by_venue, [4]), (by_type, [2, 4]), (bob, [5])):
        assert user.call("list_subscriptions")["offline_queue_size"] == len(values)
        with Stream(user) as stream:
            assert stream.values(len(values)) == values


def test_filters_that_could_match_nothing_are_named(server):
    assert "price_above" in server.refusal("subscribe_notifications", alert_types=["above"])
    [warning] = server.call("subscribe_notifications", symbols=["BTCUSDX"])["warnings"]
    assert "Unknown symbol" in warning


def test_the_queue_survives_a_restart_and_drains_once_in_order(database_url, serve):
    server = serve()
    server.call("subscribe_notifications", alert_types=["price_above"])
    log_notices(server, 1, 2, 3)
    server.restart()
    assert server.call("list_subscriptions") == {
        "subscribed": True,
        "symbols": None,
        "alert_types": ["price_above"],
        "offline_queue_size": 3,
        "connected": False,
    }
    with Stream(server) as stream:
        assert stream.values(3) == [1, 2, 3]
        assert server.call("list_subscriptions")["connected"]
    wait_until_offline(server)
    log_notices(server, 4)
    server.restart()
    with Stream(server) as stream:
        assert stream.values(1) == [4]


def test_the_queue_drops_what_is_an_hour_old_and_polling_still_has_it(server, clock):
    server.call("subscribe_notifications")
    log_notices(server, 1)
    clock.advance(1)
    log_notices(server, 2)
    clock.advance(3599)
    assert server.call("list_subscriptions")["offline_queue_size"] == 1
    with Stream(server) as stream:
        assert stream.values(1) == [2]
    assert [row["value"] for row in server.call("get_notifications")] == [1, 2]


def test_the_queue_keeps_the_newest_thousand_of_what_its_filter_passes(server):
    server.call("subscribe_notifications", alert_types=["price_above"])
    log_notices(server, *range(1005), *(notice(-1, kind="price_below") for _ in range(10)))
    assert server.call("list_subscriptions")["offline_queue_size"] == 1000
    with Stream(server) as stream:
        assert stream.values(1000) == list(range(5, 1005))


def test_a_change_of_filters_leaves_the_queue_as_it_was(server):
    server.call("subscribe_notifications", alert_types=["price_above"])
    log_notices(server, 1, notice(2, kind="price_below"))
    server.call("subscribe_notifications", alert_types=["price_below"])
    log_notices(server, 3, notice(4, kind="price_below"))
    with Stream(server) as stream:
        assert stream.values(2) == [1, 4]


def test_unsubscribing_stops_pushes_and_drops_the_queue(server):
    assert server.call("unsubscribe_notifications") == {"status": "not_found"}
    server.call("subscribe_notifications")
    log_notices(server, 1)
    assert server.call("unsubscribe_notifications") == {"status": "unsubscribed"}
    assert server.call("list_subscriptions") == {"subscribed": False}
    with Stream(server) as stream:
        log_notices(server, 2)
        server.call("subscribe_notifications")
        log_notices(server, 3)
        assert stream.values(1) == [3]


def test_last_event_id_resumes_after_that_frame(server):
    server.call("subscribe_notifications")
    with Stream(server) as first:
        log_notices(server, 1, 2, 3)
        first.values(3)
    with Stream(server, last_id=first.ids[0]) as resumed:
        assert resumed.values(2) == [2, 3]
    for foreign in ("abc", 10**6):
        with Stream(server, last_id=foreign) as stream:
            log_notices(server, foreign)
            assert stream.values(1) == [foreign]


def test_a_stream_that_is_not_read_holds_one_page_and_delays_no_other(server):
    other = server.user()
    for user in (server, other):
        user.call("subscribe_notifications")

    async def held(parts):
        return max(len(listener.fresh) for listener in parts[Hub]._listeners["owner"])

    with Stream(server, paused=True) as stuck, Stream(other) as read:
        for start in range(0, 1500, 100):
            padded = (notice(n, params={"pad": "x" * 10_000}) for n in range(start, start + 100))
            log_notices(server, *padded)
            assert server.run(held) <= log.PAGE
        assert read.values(1500) == list(range(1500))
        assert server.call("list_subscriptions")["offline_queue_size"] > 0
        stuck.resume()
        assert stuck.values(1500) == list(range(1500))


def test_any_process_serves_a_stream_and_a_revoked_key_ends_it(database_url, serve):
    first, second = serve(), serve()
    key = first.http.post("/v1/keys", json={"name": "phone"}).json()["key"]
    with Stream(second.holder_of(key)) as stream:
        here = first.holder_of(key)
        here.call("subscribe_notifications")
        log_notices(first, 1)
        assert stream.values(1) == [1]
        eventually(lambda: here.call("list_subscriptions")["connected"])
        first.http.delete("/v1/keys/phone").raise_for_status()
        log_notices(first, 2)
        eventually(lambda: stream.has_ended)
    assert stream.values(1) == [1]


def test_an_idle_stream_is_kept_alive(server, monkeypatch):
    monkeypatch.setattr(sse, "KEEPALIVE_S", 0.02)
    with Stream(server) as stream:
        eventually(lambda: stream.lines.count(b": keepalive\n") >= 3)


def test_fills_reach_only_a_credential_that_may_read_paper(server):
    narrow = server.user(scopes=["alerts:read"])
    narrow.call("subscribe_notifications")
    log_notices(server, notice(1, kind="order_filled"), 2)
    with Stream(narrow) as stream:
        assert stream.values(1) == [2]
    assert [row["value"] for row in narrow.call("get_notifications")] == [2]
    assert [row["value"] for row in server.call("get_notifications")] == [1]
