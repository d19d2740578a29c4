"""The limits that one domain enforces, each met as a caller meets it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.alerts import Stream, log_notices, notice
from tests.support.bars import random_bars
from tests.support.oauth import App
from tests.support.receiver import Receiver
from tests.support.server import eventually

RISES = {"source": 'event("rise", close > open)', "instrument": "BTCUSDT"}


@pytest.fixture
def bob_with(serve):
    def start(relay=None, **limits):
        settings = {"upstream_relay": relay} if relay else {"demo": True}
        return serve(plans={"small": limits}, default_plan="small", **settings).user("bob")

    return start


@pytest.fixture
def stalled(exchange):
    """A run that stays unfinished, as its bars do not come."""
    exchange.add("BINANCE:BTCUSDT", "1h", random_bars(1356))
    exchange.fail("delay", "klines", seconds=60)
    return RISES | {"instrument": "BINANCE:BTCUSDT", "window": {"bars": 50}, "wait": 0}


def in_use(user, kind):
    return user.http.get("/v1/usage").json()[kind]["in_use"]


def test_the_size_of_a_run(bob_with):
    bob = bob_with(run_bars=100, run_events=5, run_settings=2)
    assert bob.call("run_script", **RISES, window={"bars": 10})["status"] == "succeeded"
    backtest = "n = input(5)\nenter_long(close > sma(close, n))\nexit_long(close < sma(close, n))"
    sweep = {"source": backtest, "instrument": "BTCUSDT", "window": {"bars": 100}}
    assert bob.call("run_script", **sweep, sweep={"n": [2, 3]})["status"] == "succeeded"
    for too_large in (
        RISES | {"window": {"bars": 100}},
        sweep | {"window": {"bars": 101}},
        sweep | {"sweep": {"n": [2, 3, 4]}},
    ):
        assert "[code: plan_limit]" in bob.refusal("run_script", **too_large)


def test_runs_at_once(database_url, bob_with, exchange, stalled):
    bob = bob_with(exchange.url, runs=2)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: bob.http.post("/v1/runs", json=stalled), range(8)))
    started = [reply.json()["id"] for reply in replies if reply.is_success]
    refused = [(r.status_code, r.headers["retry-after"]) for r in replies if r.is_error]
    assert refused == [(429, "5")] * 6
    bob.call("cancel_run", run=started[0])
    assert bob.http.post("/v1/runs", json=stalled).is_success


def test_a_wait_beyond_the_plans_answers_at_once(bob_with, exchange, stalled):
    bob = bob_with(exchange.url, waits=1)
    run = bob.call("run_script", **stalled)["id"]
    with ThreadPoolExecutor() as pool:
        first = pool.submit(bob.http.get, f"/v1/runs/{run}?wait=20")
        eventually(lambda: in_use(bob, "waits"))
        assert bob.call("get_run", run=run, wait=20)["status"] == "running"
        assert not first.done()
        bob.call("cancel_run", run=run)
        assert first.result().json()["status"] == "cancelled"
    assert in_use(bob, "waits") == 0


def test_alerts_however_many_are_set_at_once(database_url, bob_with, exchange):
    exchange.add("BINANCE:BTCUSDT", "1h", random_bars(1356))
    bob = bob_with(exchange.url, alerts=3)

    def set_alert(level, **more):
        asked = {"symbol": "BINANCE:BTCUSDT", "condition": {"price_above": 10**6 + level}}
        return bob.http.post("/v1/alerts", json=asked | more)

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(set_alert, range(8)))
    assert [r.json()["error"]["code"] for r in replies if r.is_error] == ["plan_limit"] * 5
    one = next(reply for reply in replies if reply.is_success).json()["alert_id"]
    assert set_alert(9, alert_id=one).is_success  # A change takes no further place.
    bob.call("cancel_alert", alert_id=one)
    assert set_alert(10).is_success


def test_streams_of_both_kinds_on_any_replica(database_url, serve):
    first, second = (serve(plans={"p": {"streams": 1}}, default_plan="p") for _ in range(2))
    bob, elsewhere = first.user("bob"), second.user("bob")

    async def listen():
        async with elsewhere.client() as client, client.listen(tools_list_changed=True):
            return in_use(bob, "streams")

    with Stream(bob):
        refused = elsewhere.http.get("/mcp")
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "30")
        with pytest.RaisesGroup(
            pytest.RaisesExc(match="open streams is 1"), flatten_subgroups=True
        ):
            asyncio.run(listen())
    eventually(lambda: in_use(bob, "streams") == 0)
    assert asyncio.run(listen()) == 1
    eventually(lambda: in_use(bob, "streams") == 0)


def test_polls_for_notifications_share_the_wait_places(serve):
    server = serve(plans={"p": {"waits": 1}}, default_plan="p")
    bob = server.user("bob")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(bob.http.get, "/v1/notifications?wait=20")
        eventually(lambda: in_use(bob, "waits"))
        assert bob.call("get_notifications", wait=20) == []
        assert not first.done()
        log_notices(server, notice(1, account="bob"))
        assert len(first.result().json()) == 1


def test_a_subscription_outlives_a_token_and_not_its_grant(serve, clock):
    server = serve(demo=True)
    app = App(server)
    tokens = app.sign_in(server.key)
    app.user(tokens).call("subscribe_notifications")
    clock.advance(3600)
    log_notices(server, 1, 2)
    with Stream(app.user(app.refresh(tokens).json())) as stream:
        assert stream.values(2) == [1, 2]
        app.sign_in(server.key)
        server.http.delete(f"/v1/apps/{server.http.get('/v1/apps').json()['data'][1]['id']}")
        log_notices(server, 3)  # Another grant's end is not this stream's.
        assert stream.values(3) == [1, 2, 3]
        server.http.delete("/v1/apps/Test app")
        eventually(lambda: stream.has_ended)


def test_a_url_that_an_app_gave_gets_nothing_once_the_app_is_revoked(serve):
    server = serve(demo=True, delivery_allow="127.0.0.1")
    app = App(server)
    user = app.user(app.sign_in(server.key))
    passed = {"symbol": "BTCUSDT", "condition": {"price_above": 1}}

    def targets():
        return server.http.get("/v1/targets").json()["data"]

    with Receiver() as receiver:
        user.call("set_alert", **passed, deliver_to=[receiver.url])
        receiver.wait_for(1)
        server.http.delete("/v1/apps/Test app")
        server.call("set_alert", **passed, deliver_to=[targets()[0]["name"]])
        eventually(lambda: "no longer connected" in str(targets()[0]["last_error"]))
        assert len(receiver.requests) == 1


@pytest.mark.parametrize("change", [{"waitlisted": True}, {"plan": "none"}])
def test_a_change_to_the_account_ends_its_streams(serve, change):
    server = serve(plans={"none": {"streams": 0}})
    bob = server.user("bob")
    with Stream(bob) as stream:
        server.http.patch("/v1/accounts/bob", json=change)
        eventually(lambda: stream.has_ended)
    assert bob.http.get("/mcp").status_code == 403
