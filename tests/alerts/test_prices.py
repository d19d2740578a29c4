"""Price alerts, from the tool call through a venue's stream to the frame."""

from uuid import UUID

from tapeline.alerts.watcher import Watcher
from tapeline.core.times import iso
from tapeline.store.database import Database
from tests.alerts.conftest import BTC, ETH, Desk
from tests.support.alerts import Stream, firings, wait_until_watched
from tests.support.bars import ms
from tests.support.server import eventually


def values(server):
    return [row["value"] for row in firings(server)]


def test_it_fires_once_on_the_trade_that_reaches_the_level(database_url, desk, clock):
    server = desk.server
    answer = desk.set({"price_above": 100}, "btc/usdt", message="Breakout")
    assert (answer["holds_now"], answer["price"], answer["watched_by"]) == (False, 99, "server")
    assert desk.listed().items() >= {"id": answer["alert_id"], "symbol": "btc/usdt"}.items()
    assert desk.listed()["condition"] == {"price_above": 100}
    server.call("subscribe_notifications")
    with Stream(server) as stream:
        desk.trade(99.99, 100)
        pushed = {
            "alert_id": str(UUID(answer["alert_id"])),
            "symbol": "btc/usdt",
            "interval": "",
            "condition": {"type": "price_above", "threshold": 100},
            "value": 100,
            "triggered_at": iso(clock.now_ms()),
            "instrument": BTC,
            "late": False,
            "message": "Breakout",
            "notification_id": 1,
        }
        desk.trade(102, 99, 103)
        assert stream.params(1) == [pushed]
    assert stream.frames[0]["method"] == "notifications/alert_triggered"
    assert server.call("get_notifications") == [pushed | {"condition": {"price_above": 100}}]
    assert server.call("list_alerts") == []
    assert (desk.listed()["status"], desk.listed()["fired"]) == ("fired", 1)


def test_one_trade_fires_every_level_that_it_passes_and_no_other(desk):
    for level in (101, 103, 105):
        desk.set({"price_above": level})
        desk.set({"price_below": 198 - level})
    desk.set({"price_above": 100}, "ETHUSDT")
    desk.trade(104, 95)
    fired = [next(iter(row["condition"].values())) for row in firings(desk.server)]
    assert fired == [101, 103, 97, 95]


def test_a_level_already_passed_fires_at_once_and_the_answer_says_so(desk):
    answer = desk.set({"price_below": 120})
    assert (answer["fired"], answer["holds_now"], answer["status"]) == (True, True, "fired")
    [firing] = desk.server.call("get_notifications")
    assert (firing["value"], firing["already_passed"]) == (99, True)


def test_a_repeating_level_fires_on_each_crossing_outside_its_cooldown(desk, clock):
    desk.set({"price_above": 100}, repeat=True, cooldown="1m")
    desk.trade(101, 102, 99, 103)
    clock.advance(60)
    desk.trade(104, 100, 105, 99.99, 106)
    assert values(desk.server) == [101, 106]
    assert "left the level" in desk.listed()["waiting"]
    desk.server.restart()
    wait_until_watched(desk.server)
    clock.advance(60)
    desk.trade(107, 99, 108)
    assert values(desk.server) == [101, 106, 108]


def test_a_cancelled_or_expired_alert_does_not_fire(desk, clock):
    server = desk.server
    cancelled = desk.set({"price_above": 100})["alert_id"]
    desk.set({"price_above": 100}, expires_at="5m")
    assert server.call("cancel_alert", alert_id=cancelled) == {"ok": True}
    assert "No alert" in server.refusal("cancel_alert", alert_id=cancelled)
    clock.advance(300)
    desk.trade(101)
    assert (firings(server), server.call("list_alerts")) == ([], [])
    assert desk.listed()["status"] == "expired"
    eventually(lambda: not desk.live.subscribed(BTC))


def test_an_alert_is_changed_in_place_and_can_be_armed_again(desk):
    server = desk.server
    alert_id = desk.set({"price_above": 100}, message="Old")["alert_id"]
    assert desk.set({"price_above": 110}, None, alert_id=alert_id)["message"] == "Old"
    desk.trade(105)
    desk.set(None, None, alert_id=alert_id, message="New")
    desk.trade(110, 105)
    desk.set(None, None, alert_id=alert_id)
    desk.trade(111)
    fired = [(row["alert_id"], row["value"], row["message"]) for row in firings(server)]
    assert fired == [(alert_id, 110, "New"), (alert_id, 111, "New")]


def test_a_quiet_feed_shows_as_stale_and_the_gap_fires_once_late(serve, exchange, clock):
    desk = Desk(serve(upstream_relay=exchange.url, feed_silence_s=0.3), exchange, clock)
    desk.set({"price_above": 100})
    desk.trade(99)
    exchange.fail("unavailable")
    exchange.live.silence()
    exchange.live.close_bars(BTC, "1m", [101])
    eventually(lambda: desk.listed()["state"] == "stale")
    assert "Reconnecting" in desk.listed()["waiting"]
    exchange.heal()
    [firing] = firings(desk.server, 1)
    assert (firing["value"], firing["late"], firing["estimated"]) == (101, True, True)


def test_a_spike_while_the_server_was_down_fires_late_unless_it_came_after_expiry(desk, clock):
    server = desk.server
    same_minute = desk.set({"price_above": 100})["alert_id"]
    in_time = desk.set({"price_below": 95}, expires_at="10m")["alert_id"]
    desk.set({"price_below": 90}, expires_at="10m")
    server.stop()
    for prices in ((101.0, 99.0), (94.0, 99.0), (89.0, 99.0)):
        desk.live.trade(BTC, *prices)
        clock.advance(400)
    server.start()
    wait_until_watched(server, judged_ms=clock.now_ms())
    fired = [(row["alert_id"], row["value"], row["late"]) for row in firings(server)]
    assert fired == [(same_minute, 101, True), (in_time, 94, True)]


def test_a_spike_just_before_an_alert_was_set_does_not_fire_it(desk, clock):
    desk.live.trade(BTC, 105.0, 99.0)
    clock.advance(2)
    desk.set({"price_above": 100})
    desk.server.stop()
    clock.advance(120)
    desk.server.start()
    wait_until_watched(desk.server, judged_ms=clock.now_ms())
    assert firings(desk.server) == []


def test_a_watchlist_fires_once_for_each_member_and_follows_the_list(desk):
    server = desk.server
    server.call("save_watchlist", name="Majors", symbols=["BTCUSDT"])
    assert desk.set({"price_above": 100}, None, watchlist="majors")["markets"] == 1
    server.call("save_watchlist", name="Majors", symbols=["BTCUSDT", "ETHUSDT"])
    eventually(lambda: desk.listed()["markets"] == 2)
    wait_until_watched(server)
    desk.trade(101, 99, 102)
    assert desk.listed()["status"] == "active"
    desk.trade(103, market=ETH)
    assert [(row["symbol"], row["value"]) for row in firings(server)] == [(BTC, 101), (ETH, 103)]
    assert desk.listed()["status"] == "fired"


def test_one_process_watches_for_all_and_another_takes_over(database_url, desk, serve, exchange):
    first = desk.server
    wait_until_watched(first)
    second = serve(upstream_relay=exchange.url)
    for level in (100, 110):
        second.call("set_alert", symbol="BTCUSDT", condition={"price_above": level})
    wait_until_watched(first)
    eventually(lambda: {alert["state"] for alert in second.call("list_alerts")} == {"live"})
    desk.trade(101)
    firings(first, 1)  # On PostgreSQL the market may be either's.
    first.stop()
    desk.server = second
    wait_until_watched(second)
    desk.trade(111)
    firings(second, 2)
    assert values(second) == [101, 111]


def test_a_polled_stocks_levels_follow_its_split(server, exchange, clock):
    acme = "YAHOO:ACME"
    clock.set(ms("2025-03-03T20:00:01"))
    exchange.add(acme, calendar="XNYS", facts={"splits": [(ms("2025-03-04"), 4)]})
    exchange.live.trade(acme, 400.0)
    clock.advance(1)
    for condition in ({"price_below": 380}, {"price_above": 420}):
        assert server.call("set_alert", symbol=acme, condition=condition)["price"] == 400
    wait_until_watched(server)
    for time, price in (("14:30:01", 100.0), ("14:30:30", 106.0)):
        clock.set(ms(f"2025-03-04T{time}"))
        exchange.live.trade(acme, price)
        clock.advance(20)
        wait_until_watched(server, judged_ms=ms("2025-03-04T14:30"))
    [firing] = firings(server, 1)
    assert (firing["condition"], firing["value"]) == ({"price_above": 420}, 106)
    assert firing["split_ratio"] == 4


def test_a_watcher_that_has_lost_its_lease_writes_nothing(database_url, desk, clock):
    server = desk.server
    desk.set({"price_above": 100})
    taken = f"holder = 'other', fence = fence + 1, expires_ms = {clock.now_ms() + 60_000}"
    take = f"UPDATE leases SET {taken} WHERE name = 'alerts' OR name LIKE 'alerts/share%%'"
    server.run(lambda parts: parts[Database].write(lambda db: db.exec_driver_sql(take)))
    desk.live.trade(BTC, 101.0)
    eventually(lambda: not server.parts[Watcher].rosters)
    assert firings(server) == []
    clock.advance(60)
    assert [(row["value"], row["late"]) for row in firings(server, 1)] == [(101, True)]
