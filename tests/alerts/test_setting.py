"""What `set_alert` refuses, and what it says."""

import json
from itertools import pairwise

import pytest

from tapeline.alerts.conditions import _signal_source
from tapeline.indicators.chart_names import CHART_NAMES
from tapeline.indicators.signals import signal_names
from tapeline.language import Catalogue, compile_script
from tapeline.research.scripts import field_shapes


def signal(indicator, name, **params):
    return {"condition": {"indicator_signal": {"indicator": indicator, "signal": name, **params}}}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"symbol": "BTCUSDX"}, "Unknown symbol"),
        ({"symbol": None}, "Give `symbol` or `watchlist`"),
        ({"symbol": None, "watchlist": "none"}, "No watchlist"),
        ({"condition": {}}, "Give one of"),
        ({"condition": {"price_abov": 1}}, "Did you mean price_above"),
        ({"condition": {"price_above": 2, "price_below": 1}}, "Give one of"),
        ({"condition": {"price_above": "67,000"}}, "plain number"),
        ({"condition": {"price_above": "nan"}}, "plain number"),
        ({"condition": {"price_above": True}}, "plain number"),
        ({"condition": {"price_below": 0}}, "always above 0"),
        ({"condition": {"price_above": 1, "event": "a"}}, "does not go with"),
        ({"condition": {"indicator_signal": "rsi"}}, "Write it like"),
        (signal("cypher_b", "gold_buy"), "Did you mean cipher_b"),
        (signal("cipher_b", "golden_buy"), "Did you mean gold_buy"),
        (signal("atr", "high"), "It has: none"),
        (signal("supertrend", "up", period=0), "period"),
        ({"condition": {"script": "plot(close)"}}, "has no event"),
        ({"condition": {"script": "close > 1", "event": "up"}}, "It has: signal"),
        ({"condition": {"script": "rsi(close, 14) > 120"}}, "never be true"),
        ({"condition": {"script": "emaa(close, 3) > 1"}}, "ema"),
        ({"condition": {"script": "no-such-script"}}, "no-such-script"),
        ({"condition": {"script": 'of("NOPEUSDT", close) > 1'}}, "Unknown symbol"),
        ({"book": "main"}, "script that has entries"),
        ({"interval": "7x"}, "Unknown timeframe"),
        ({"cooldown": "soon"}, "not a span"),
        ({"expires_at": "2020-01-01"}, "not in the future"),
        ({"deliver_to": ["phone"]}, "No target 'phone'"),
        ({"deliver_to": ["ftp://host/"]}, "A target's URL is one of"),
        ({"alert_id": "unknown"}, "No alert"),
    ],
)
def test_an_alert_that_could_never_fire_is_refused_with_the_cause(demo, arguments, cause):
    usual = {"symbol": "BTCUSDT", "condition": {"price_above": 1e9}}
    assert cause in demo.refusal("set_alert", **usual | arguments)
    assert demo.call("list_alerts", status="all") == []


def test_every_signal_of_every_indicator_is_a_script_with_an_event():
    for known in CHART_NAMES:
        for name in () if known.needs_script else signal_names(known.indicator):
            source = _signal_source({"indicator": known.name, "signal": name})
            assert list(compile_script(source, Catalogue(field_shapes())).events) == ["signal"]


def test_a_condition_is_read_as_clients_really_send_it(demo):
    user = demo.user("forms")
    pushed = {"type": "price_above", "threshold": 1e9}
    for condition in ('{"price_above": 1e9}', {"price_above": "1000000000"}, pushed):
        answer = user.call("set_alert", symbol="BTCUSDT", condition=condition, cooldown=90)
        assert (answer["condition"], answer["cooldown_s"]) == ({"price_above": 1e9}, 90)
        assert answer["simulated"]


def test_the_answer_counts_recent_firings_as_the_bars_show_them(demo):
    user = demo.user("history")
    bars = user.http.get(
        "/v1/klines", params={"symbol": "BTCUSDT", "timeframe": "1h", "limit": 501}
    )
    rows = sorted(bars.json()["data"], key=lambda row: row["time"])
    is_up = [row["close"] > row["open"] for row in rows]
    turns = sum(now and not before for before, now in pairwise(is_up))
    answer = user.call("set_alert", symbol="BTCUSDT", condition={"script": "close > open"})
    assert (answer["holds_now"], answer["recent_history"]["fired"]) == (is_up[-1], turns)
    assert "No delivery target" in answer["warnings"][0]


def test_a_url_becomes_a_saved_target_that_alerts_then_hold_on_to(demo):
    user, url = demo.user("hooks"), "https://hooks.example.test/SECRET"
    level = {"symbol": "BTCUSDT", "condition": {"price_above": 1e9}}
    first, second = (user.call("set_alert", **level, deliver_to=[url]) for _ in range(2))
    [name] = first["deliver_to"]
    assert second["deliver_to"] == [name] == list(first["signing_secrets"])
    assert "SECRET" not in json.dumps([first, second, user.call("list_alerts")])
    assert user.http.delete(f"/v1/targets/{name}").status_code == 409
    for answer in (first, second):
        user.call("set_alert", alert_id=answer["alert_id"], deliver_to=["default"])
    assert user.http.delete(f"/v1/targets/{name}").status_code == 200


def test_a_long_list_comes_in_pages_that_keep_its_shape(demo):
    user, listed = demo.user("many"), []
    level = {"symbol": "BTCUSDT", "condition": {"price_above": 1e9}, "message": "x" * 500}
    ids = [user.http.post("/v1/alerts", json=level).json()["alert_id"] for _ in range(60)]
    while not listed or "next_cursor" in listed[-1]:
        listed += user.call("list_alerts", cursor=listed[-1]["next_cursor"] if listed else None)
    assert [alert["id"] for alert in listed] == ids
    assert sum("next_cursor" in alert for alert in listed) == 1
