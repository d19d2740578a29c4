"""Signal and script alerts, which fire when a bar closes."""

from tapeline.alerts import store
from tapeline.alerts.rules import read_rule
from tapeline.core.times import iso
from tapeline.language import limits
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tests.alerts.conftest import BTC, ETH
from tests.support.alerts import Stream, firings, wait_until_watched
from tests.support.receiver import Receiver
from tests.support.server import eventually

ABOVE = {"script": "close > 100"}


def values(server):
    return [row["value"] for row in firings(server)]


def test_it_fires_when_the_bar_closes_and_is_pushed_as_a_signal(database_url, desk, clock):
    server = desk.server
    source = 'event("up", close > 100, gain=close - close[1])\nevent("down", close < 98)'
    server.call("save_script", slug="moves", source=source)
    answer = desk.set({"script": "moves", "event": "up"}, interval="1m")
    server.call("save_script", slug="moves", source='event("up", close > 0)', base_version=1)
    server.call("subscribe_notifications", alert_types=["indicator_signal"])
    desk.live.trade(BTC, 105.0)
    desk.close_bars(97, 101, 99, 102)
    with Stream(server) as stream:
        assert stream.params(1) == [
            {
                "alert_id": answer["alert_id"],
                "symbol": "BTCUSDT",
                "interval": "1m",
                "condition": {"type": "indicator_signal", "indicator": "moves@1", "signal": "up"},
                "value": 101,
                "triggered_at": "2025-03-03T12:32:00.000Z",
                "instrument": BTC,
                "late": False,
                "event": "up",
                "bar_time": "2025-03-03T12:31:00.000Z",
                "payload": {"gain": 4},
                "notification_id": 1,
            }
        ]
    assert firings(server)[0]["condition"] == {"script": "moves@1", "event": "up"}


def test_a_bar_that_closed_before_it_was_set_never_fires_it(desk, clock):
    desk.live.close_bars(BTC, "1m", [99.0, 101.0])
    closed_at = iso(clock.now_ms())
    clock.advance(3)
    answer = desk.set(ABOVE, interval="1m", repeat=True)
    assert answer["holds_now"] and "fired" not in answer
    assert answer["recent_history"]["last_fired_at"] == closed_at
    desk.close_bars(102, 99, 103, 104)
    assert values(desk.server) == [103]
    listed = desk.listed()
    assert listed["last_evaluated_at"] == iso(clock.now_ms())
    assert iso(clock.now_ms() + 60_000) in listed["waiting"]


def test_an_indicators_signal_fires_under_the_callers_own_names(desk):
    condition = {"indicator_signal": {"indicator": "supertrend", "signal": "flip_up"}}
    desk.set(condition, interval="1m")
    desk.close_bars(60, 59, 58, 200)
    [firing] = firings(desk.server)
    assert (firing["condition"], firing["value"]) == (condition, 200)


def test_bars_missed_while_down_fire_late_in_order_within_cooldown_and_expiry(desk, clock):
    server = desk.server
    desk.set(ABOVE, interval="1m", repeat=True, cooldown="3m", expires_at="10m")
    desk.close_bars(101)
    server.stop()
    desk.live.close_bars(BTC, "1m", [99, 102, 99, 103, 99, 104, 99, 105, 99, 99, 99, 106])
    clock.advance(3)
    server.start()
    eventually(lambda: not desk.live.channels() and len(firings(server)) > 1)
    fired = [(row["value"], row["late"]) for row in firings(server)]
    assert fired == [(101, False), (103, True), (105, True)]


def test_it_waits_for_another_market_says_so_and_holds_up_no_other_alert(desk, exchange, clock):
    server = desk.server
    both = desk.set({"script": 'close > 100 and of("ETHUSDT", close > 100)'}, interval="1m")
    alone = desk.set(ABOVE, interval="1m")
    exchange.fail("unavailable", "ETHUSDT")
    desk.live.trade(ETH, 101.0)
    desk.live.close_bars(BTC, "1m", [101.0])
    assert [row["alert_id"] for row in firings(server, 1)] == [alone["alert_id"]]
    eventually(lambda: 'waits for of("ETHUSDT")' in server.call("list_alerts")[0]["waiting"])
    exchange.heal()
    clock.advance(5)
    firing = firings(server, 2)[1]
    assert (firing["alert_id"], firing["late"]) == (both["alert_id"], True)


def test_a_script_over_its_limit_says_so_and_stops_no_other(desk, monkeypatch):
    looping = """
@each_bar
def spin(previous, x):
    total = 0
    for i in range(50):
        total += x
    return total
spin(close) > 0
"""
    desk.set({"script": looping}, interval="1m")
    desk.set({"script": "bars_since(close > 100) == 0"}, interval="1m")
    monkeypatch.setattr(limits, "STEPS", 1000)
    desk.close_bars(101)
    assert values(desk.server) == [101]
    [failing] = desk.server.call("list_alerts")
    assert (failing["state"], "needs more than" in failing["waiting"]) == ("failing", True)
    monkeypatch.undo()
    desk.close_bars(101)
    wait_until_watched(desk.server)
    assert desk.server.call("list_alerts")[0]["state"] == "live"


def test_a_delivery_carries_the_chart_or_goes_without_if_that_is_refused(desk):
    with Receiver() as ntfy:
        ntfy.answer = lambda _: (400 if len(ntfy.requests) == 1 else 200, {}, b"")
        to = [f"ntfy://127.0.0.1:{ntfy.port}/topic"]
        desk.set({"script": "close > sma(close, 5) + 40"}, interval="1m", deliver_to=to)
        desk.close_bars(200)
        desk.set({"price_above": 100}, deliver_to=to)
        of_script, of_level, plain = ntfy.wait_for(3)
    assert of_script.body[:4] == of_level.body[:4] == b"\x89PNG"
    assert plain.body.startswith(b"200 on BINANCE:BTCUSDT at 2025-03-03 12:31:00 UTC")


def test_an_alert_that_is_taken_up_after_its_bar_closed_is_still_judged_on_it(desk, clock):
    server, set_ms = desk.server, clock.now_ms()
    early = desk.set(ABOVE, interval="1m", repeat=True)["alert_id"]
    desk.close_bars(101)

    def commit_late(connection):
        rule = read_rule(store.find(connection, "owner", early).rule)
        revision = bump(connection, store.ALERTS)
        store.save(connection, "owner", "slow", rule, version=1, revision=revision, now_ms=set_ms)
        store.add_arms(connection, [store.new_arm("slow", "owner", 1, rule, BTC, set_ms)])

    server.run(lambda parts: parts[Database].write(commit_late))
    assert [row["alert_id"] for row in firings(server, 2)] == [early, "slow"]


def test_a_strategy_without_a_book_fires_on_its_entries(desk):
    desk.set({"script": "enter_long(close > 100, stop=close - 5)"}, interval="1m")
    desk.close_bars(99, 101)
    [firing] = firings(desk.server)
    assert (firing["event"], firing["payload"]) == ("enter_long", {"stop": 96})
