"""`tapeline alerts` and `tapeline targets`, and what keeps watch."""

import json

import pytest

from tapeline.alerts.watcher import Watcher
from tests.support.command import tapeline
from tests.support.receiver import Receiver
from tests.support.server import eventually


def test_with_no_server_an_alert_is_kept_and_says_that_nothing_watches():
    done = tapeline("alerts", "set", "BTCUSDT", "rsi(close, 14) < 30", "--repeat", "--demo")
    assert "Nothing is watching" in done.stderr
    header, row = tapeline("alerts", "--demo").stdout.splitlines()
    assert "waiting" in header
    assert row.split()[:2] == [done.stdout.strip(), "BTCUSDT"]
    assert "rsi(close, 14) < 30 1h" in row and "unwatched" in row


def test_the_commands_work_on_a_server(serve):
    server = serve(demo=True, delivery_allow="127.0.0.1")
    remote = {"url": server.url, "token": server.key}
    with Receiver() as receiver:
        added = tapeline("targets", "add", "hook", receiver.url, "--default", "--test", **remote)
        tapeline("alerts", "set", "BTCUSDT", "--above", "1", "--message", "Hello", **remote)
        assert "Hello" in receiver.wait_for(2)[1].json["text"]
        receiver.answer = lambda _: (404, {}, b"")
        assert "HTTP 404" in tapeline("targets", "test", "hook", exits=5, **remote).stderr
    assert "whsec_" in added.stdout
    watched = tapeline("alerts", "watch", "--since", "0", "--count", "1", "--json", **remote)
    assert [json.loads(watched.stdout)] == server.call("get_notifications")


def test_the_heartbeat_comes_each_minute_from_the_one_process_that_watches(serve, clock):
    with Receiver() as monitor:
        serve(heartbeat_url=f"{monitor.url}/ping")
        monitor.wait_for(1)
        second = serve(heartbeat_url=f"{monitor.url}/other")
        second.call("list_alerts")
        second.stop()
        clock.advance(60)
        assert [each.path for each in monitor.wait_for(2)] == ["/ping"] * 2


def test_a_client_gives_way_to_a_server(serve):
    client = serve()
    client.stop()
    built = Watcher.__init__

    def as_client(watcher, parts):
        built(watcher, parts)
        watcher.role = "client"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Watcher, "__init__", as_client)
        client.start()
        eventually(lambda: client.run(is_watching))
    server = serve()
    eventually(lambda: server.run(is_watching))
    server.stop()
    eventually(lambda: client.run(is_watching))


async def is_watching(parts):
    return bool(parts[Watcher].rosters)
