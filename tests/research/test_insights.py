import numpy as np
import pytest

from tapeline.core.times import HOUR_MS, iso
from tests.support.alerts import firings, wait_until_watched
from tests.support.bars import ms
from tests.support.runs import every_row, finished

DEFINITION = 'event("dip", close < lowest(close, 3)[1])'
STUDY = 'study(use("dips").dip, horizons=[1, 4], by={"uptrend": close > sma(close, 30)})'
MARKET = {"instrument": "SIM:BTCUSDT"}
STUDIED = {"from": "2025-01-20", "to": "2025-02-20"}


@pytest.fixture
def pinned(serve):
    server = serve()
    server.call("save_script", slug="dips", source=DEFINITION)
    study = finished(server, source=STUDY, window=STUDIED, **MARKET)
    return server, study, server.call("pin_insight", run=study["id"], definition="dips")


def scanned(server, close_ms, **changes):
    asked = {"symbols": ["SIM:BTCUSDT"], "where": "dips", "timeframe": "1h", "as_of": iso(close_ms)}
    return server.call("scan_markets", **asked | changes)["rows"][0].get("insight")


def test_a_scan_shows_the_events_own_group_and_keeps_later_events_apart(pinned):
    server, study, insight = pinned
    later = finished(server, source=STUDY, window={"from": STUDIED["to"]}, **MARKET)
    *before, event = every_row(server, "events", run=later["id"])[:30]
    card, group = (
        scanned(server, ms(event["time"]) + HOUR_MS),
        {"uptrend": event["payload"]["uptrend"]},
    )
    assert (card["id"], card["group"], card["event_time"]) == (insight["id"], group, event["time"])
    in_study = [row for row in study["summary"]["groups"] if row["group"] == group]
    assert [(r["n"], r["mean_pct"]) for r in card["in_sample"]] == [
        (r["n"], r["mean_pct"]) for r in in_study
    ]
    ended = [
        each["payload"]["return_4_pct"]
        for each in before
        if each["payload"]["uptrend"] == group["uptrend"]
        and ms(each["time"]) + 4 * HOUR_MS <= ms(event["time"])
    ]
    assert card["out_of_sample"][1]["n"] == len(ended) > 3
    assert card["out_of_sample"][1]["mean_pct"] == pytest.approx(np.mean(ended), rel=1e-5)
    record = server.http.get(f"/v1/insights/{insight['id']}").json()["out_of_sample"]
    assert [row["mean_pct"] for row in record] == [
        r["mean_pct"] for r in later["summary"]["horizons"]
    ]

    inside = ms(every_row(server, "events", run=study["id"])[-2]["time"]) + HOUR_MS
    assert scanned(server, inside) is None, "a study must not speak of its own past"
    assert scanned(server, ms(event["time"]) + HOUR_MS, where="close > 0") is None
    server.http.post(f"/v1/insights/{insight['id']}/deactivate").raise_for_status()
    assert scanned(server, ms(event["time"]) + HOUR_MS) is None


def test_an_alert_fires_on_the_events_of_the_run_and_carries_the_insight(pinned, clock):
    server, _, insight = pinned
    start_ms = clock.now_ms()
    server.call("set_alert", symbol="SIM:BTCUSDT", condition={"script": "dips"}, repeat=True)
    for _ in range(4):
        wait_until_watched(server, judged_ms=clock.now_ms() - HOUR_MS // 2)
        clock.advance(6 * 3600)
    wait_until_watched(server, judged_ms=clock.now_ms() - HOUR_MS // 2)
    run = finished(server, script="dips", window={"from": iso(start_ms - HOUR_MS // 2)}, **MARKET)
    times = [each["time"] for each in every_row(server, "events", run=run["id"])]
    cards = [each["insight"] for each in firings(server, len(times))]
    assert len(times) > 1 and [card["event_time"] for card in cards] == times
    assert {card["id"] for card in cards} == {insight["id"]}
    assert "similar events" in cards[0]["text"]


def test_one_insight_is_active_and_only_a_study_of_the_definition_is_pinned(database_url, pinned):
    server, study, first = pinned
    pin = {"run": study["id"], "definition": "dips"}
    assert "already" in server.refusal("pin_insight", **pin, replace=False)
    server.call("pin_insight", **pin, name="unsaved", dry_run=True)
    again, other = (
        server.call("pin_insight", **pin),
        server.call("pin_insight", **pin, name="other"),
    )
    listed = {each["id"]: each["active"] for each in server.http.get("/v1/insights").json()["data"]}
    assert listed == {again["id"]: False, other["id"]: True} and first["id"] not in listed
    assert "did not study" in server.refusal("pin_insight", **pin | {"definition": "tapeline/rsi"})
    plain = finished(server, script="dips", window={"bars": 50}, **MARKET)
    assert "has study()" in server.refusal("pin_insight", run=plain["id"])
    kept = server.call("get_events", script="dips", **MARKET, **STUDIED)
    assert kept["total"] == study["summary"]["events_total"]
