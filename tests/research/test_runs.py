"""Windows, limits, events, and runs as jobs that outlive a process."""

import json
import threading

import numpy as np
import pytest

from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tapeline.research.runs import execute
from tapeline.research.runs.records import HOLD_MS, Runs
from tapeline.research.runs.work import Result
from tapeline.research.runs.worker import Worker
from tests.support.bars import ms, random_bars
from tests.support.runs import FREE, every_row, finished, imported
from tests.support.server import eventually

BARS = random_bars(600, start="2024-06-01", seed=2)
HEAVY = 'event("heavy", volume > 900, size=volume, up=close > open)\nevent("light", volume < 50)'
QUICK = {"source": "close > open", "instrument": "BTCUSDT", "window": {"bars": 50}}


@pytest.fixture(scope="module")
def walk(demo):
    return imported(demo, "WALK", BARS)


@pytest.fixture
def gate(monkeypatch):
    """Runs stay in their computing phase until it is opened."""
    opened, compute = threading.Event(), execute._single
    opened.entered = opened.inside = 0

    def held(script, data, request, progress):
        opened.entered += 1
        opened.inside += 1
        try:
            while not opened.wait(0.01):
                progress.reach("computing", 0.5)
        finally:
            opened.inside -= 1
        return compute(script, data, request, progress)

    monkeypatch.setattr(execute, "_single", held)
    yield opened
    opened.set()


def heavy_rows():
    state = BARS["volume"] > 900
    return np.flatnonzero(state[1:] & ~state[:-1]) + 1


def test_an_indicator_gives_its_figures_and_its_values(demo, walk):
    run = finished(demo, source='plot(sma(close, 3), name="mean")', instrument=walk)
    means = np.convolve(BARS["close"], np.ones(3) / 3, "valid")
    expected = {"last": means[-1], "min": means.min(), "max": means.max(), "count": 598}
    assert run["summary"]["outputs"]["mean"] == pytest.approx(expected)
    rows = demo.http.get(f"/v1/runs/{run['id']}/results").json()["outputs"]
    assert [row["mean"] for row in rows] == pytest.approx([None, None, *means])


def test_events_are_paged_oldest_first_and_filtered_by_time_and_payload(demo, walk):
    run, rows = finished(demo, source=HEAVY, instrument=walk), heavy_rows()
    events = every_row(demo, "events", run=run["id"], limit=7)
    assert run["summary"]["by_event"]["heavy"] == len(rows)
    assert run["summary"]["events_total"] == len(events)
    assert run["summary"]["latest_events"] == events[-5:]
    assert [each["time"] for each in events] == sorted(each["time"] for each in events)
    where = [{"key": "size", "op": "gt", "value": 950}, {"key": "up", "value": True}]
    chosen = every_row(demo, "events", run=run["id"], where=where, **{"from": "2024-06-10"})
    is_chosen = (BARS["volume"] > 950) & (BARS["close"] > BARS["open"])
    assert [(each["time"], each["payload"]) for each in chosen] == [
        (iso(BARS.time[row]), {"size": BARS["volume"][row], "up": True})
        for row in rows
        if is_chosen[row] and BARS.time[row] >= ms("2024-06-10")
    ]
    assert "Did you mean heavy" in demo.refusal("get_events", run=run["id"], event="heavi")


@pytest.mark.parametrize(
    ("window", "first", "bars", "is_shorter"),
    [
        ({}, "2024-06-01T00", 600, False),
        ({"last": "2d"}, "2024-06-24T00", 48, False),
        ("2d", "2024-06-24T00", 48, False),
        ({"last": "1m"}, "2024-06-01T00", 600, True),
        ({"bars": 10, "to": "2024-06-03"}, "2024-06-02T14", 10, False),
        ({"bars": 601}, "2024-06-01T00", 600, True),
        ({"from": "2024-06-01", "to": "2024-06-26"}, "2024-06-01T00", 600, False),
        ({"from": "2024-06-25", "to": "2024-07-01"}, "2024-06-25T00", 24, True),
    ],
)
def test_a_window_is_covered_or_said_to_be_shorter(demo, walk, window, first, bars, is_shorter):
    summary = finished(demo, source="plot(close)", instrument=walk, window=window)["summary"]
    assert (summary["window"]["from"][:13], summary["bars"]) == (first, bars)
    assert any("shorter window" in each for each in summary["warnings"]) == is_shorter


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"window": {"from": "2020-01-01", "to": "2020-02-01"}}, "It covers 2024-06-01"),
        ({"window": {"from": "2030-01-01"}}, "before now"),
        ({"window": {"last": "9d", "bars": 5}}, "one of last, bars and from"),
        ({"window": {"bars": 5_000_001}}, 'What fits: window {"bars": 5000000}'),
        (
            {
                "instrument": None,
                "timeframe": "1m",
                "instruments": ["BTCUSDT", "ETHUSDT"],
                "window": {"last": "6y"},
            },
            "What fits",
        ),
        ({"timeframe": "5m"}, "cannot be made"),
        ({"source": "buy_volume > 1"}, "has no `buy_volume`"),
        ({"source": 'of("NOPE", close) > 1'}, "Unknown symbol"),
        ({"source": "emaa(close, 3)"}, "Did you mean ema"),
        ({"script": "tapeline/rsi"}, "one of script, source"),
        ({"costs": {"fee": 1}}, "Did you mean fee_bps"),
    ],
)
def test_a_run_that_cannot_be_done_is_refused_with_the_cause(demo, walk, arguments, cause):
    assert cause in demo.refusal("run_script", **{"source": HEAVY, "instrument": walk} | arguments)


def test_a_plan_limits_bars_events_settings_and_runs_at_once(serve, gate):
    plan = {"run_bars": 500, "run_events": 20, "run_settings": 4, "runs": 1}
    bob = serve(demo=True, plans={"small": plan}, default_plan="small").user("bob")
    first = bob.call("run_script", **QUICK, wait=0)
    assert "runs at once" in bob.refusal("run_script", **QUICK)
    gate.set()
    assert bob.call("get_run", run=first["id"], wait=20)["status"] == "succeeded"
    market = {"instrument": "BTCUSDT", "script": "tapeline/ema-cross"}
    assert finished(bob, **market)["summary"]["bars"] == 500
    assert '{"bars": 500}' in bob.refusal("run_script", **market, window={"bars": 501})
    assert "4 values" in bob.refusal("run_script", **market, sweep={"fast_length": [2, 3, 4, 5, 6]})
    refusal = bob.refusal("run_script", **QUICK | {"window": {"bars": 500}})
    fitting = json.loads(refusal[refusal.index("{") : refusal.index("}") + 1])
    assert finished(bob, **QUICK | {"window": fitting})["summary"]["events_total"] == 20


def test_a_run_records_its_version_its_settings_and_a_fingerprint_of_its_data(demo):
    demo.call("save_script", slug="above", source="level = input(100)\nclose > level")
    asked = {"script": "above", "instrument": imported(demo, "CHANGING", BARS), "label": "one"}
    first, again = finished(demo, **asked), finished(demo, **asked, settings={"level": 90})
    imported(demo, "CHANGING", random_bars(3, start="2024-06-02"))
    changed = finished(demo, **asked)
    assert (first["script"], first["settings"]) == ("above@1", {"level": 100})
    prints = [run["summary"]["fingerprint"] for run in (first, again, changed)]
    assert prints[0] == prints[1] != prints[2]
    page = demo.call("list_runs", script="above", limit=2)
    rest = demo.call("list_runs", script="above", cursor=page["next_cursor"])
    listed = [run["id"] for run in page["data"] + rest["data"]]
    assert (listed, rest["next_cursor"]) == ([changed["id"], again["id"], first["id"]], None)
    resource = demo.rpc("resources/read", {"uri": f"tapeline://runs/{first['id']}"}).json()
    assert json.loads(resource["result"]["contents"][0]["text"]) == first


def test_another_accounts_public_script_runs_without_showing_its_source(demo):
    demo.user("ann").call("save_script", slug="edge", source="close > 77777", visibility="public")
    bob = demo.user("bob")
    run = finished(bob, **QUICK | {"source": None, "script": "ann/edge"})
    assert run["script"] == "ann/edge@1"
    assert "77777" not in json.dumps(bob.call("get_run", run=run["id"]))


def test_a_perpetual_pays_the_funding_that_its_field_reports(demo):
    asked = {"source": "enter_long(close > 0)", "instrument": "BTCUSDT.P", "timeframe": "4h"}
    asked["window"] = {"from": "2025-02-20", "to": "2025-03-01"}
    run = finished(demo, **asked, costs=FREE)
    [trade] = every_row(demo, "trades", run=run["id"])
    field = 'event("x", hour % 8 == 0, rate=funding_rate.rate_pct, price=close[1])'
    later = {"source": field, "window": {"from": "2025-02-20T04:00", "to": "2025-03-01T04:00"}}
    seen = every_row(demo, "events", run=finished(demo, **asked | later)["id"])
    owed = sum(each["payload"]["rate"] / 100 * each["payload"]["price"] for each in seen)
    assert len(seen) == 27
    assert run["summary"]["funding"] == pytest.approx(trade["quantity"] * owed)
    without = finished(demo, **asked, costs=FREE | {"funding": False})["summary"]
    gained = without["final_equity"] - run["summary"]["final_equity"]
    assert gained == pytest.approx(trade["funding"], abs=0.02)


def test_a_venues_funding_is_charged_and_what_is_unknown_or_unreachable_is_said(server, exchange):
    bars, market = random_bars(240, start="2025-02-20"), "BINANCE:BTCUSDT.P"
    settled = range(ms("2025-02-25"), ms("2025-03-03"), 8 * HOUR_MS)
    exchange.add(market, "1h", bars, funding=[(time, 0.001) for time in settled])
    asked = {"source": "enter_short(close > 0)", "instrument": market, "costs": FREE}
    asked["window"] = {"from": "2025-02-20", "to": "2025-03-02"}
    exchange.fail("html", "fundingRate")
    assert '"funding": false' in server.refusal("run_script", **asked)
    exchange.heal()
    server.clock.advance(120)
    summary = finished(server, **asked)["summary"]
    held = 100_000 / bars["close"][0] * bars["close"][np.isin(bars.available, settled)]
    assert summary["funding"] == pytest.approx(-0.001 * held.sum())
    assert any("funding is unknown for 5 days" in each for each in summary["warnings"])


def test_a_saved_scripts_events_are_computed_once_and_again_if_its_data_changes(demo):
    demo.call("save_script", slug="heavy", source=HEAVY)
    asked = {"script": "heavy", "instrument": imported(demo, "KEPT", BARS)}
    middle = demo.call("get_events", **asked, **{"from": "2024-06-10", "to": "2024-06-12"})
    whole, again = (demo.call("get_events", **asked, limit=1000) for _ in range(2))
    assert [each["computed_bars"] for each in (middle, whole, again)] == [48, 552, 1]
    ran = every_row(demo, "events", run=finished(demo, **asked)["id"])
    assert whole["events"] == again["events"] == ran
    imported(demo, "KEPT", random_bars(600, start="2024-06-01", seed=9))
    ran = every_row(demo, "events", run=finished(demo, **asked)["id"])
    assert every_row(demo, "events", **asked) == ran != whole["events"]
    summary = demo.http.get("/v1/scripts/heavy/events/summary?instrument=FILE:KEPT").json()
    assert (summary["events_total"], summary["days"]) == (len(ran), 25)


def test_a_running_run_shows_progress_and_can_be_cancelled_elsewhere(database_url, serve, gate):
    one, other = serve(demo=False), serve()
    run = one.call("run_script", **QUICK | {"instrument": "SIM:BTCUSDT"}, wait=0.05)
    assert run["status"] == "running" and "get_run" in run["next"]
    eventually(lambda: other.call("get_run", run=run["id"])["progress"]["pct"] == 62)
    assert "Wait for it" in other.refusal("get_events", run=run["id"])
    assert other.call("cancel_run", run=run["id"])["status"] == "cancelled"
    eventually(lambda: not gate.inside)
    assert one.call("get_run", run=run["id"])["failure"]["kind"] == "cancelled"


def test_a_run_goes_on_after_a_restart_with_its_own_window(database_url, serve, gate, clock):
    server = serve()
    run = server.call("run_script", **QUICK | {"instrument": "SIM:BTCUSDT"}, wait=0)
    eventually(lambda: gate.inside)
    server.stop()
    clock.advance(7200)
    gate.set()
    server.start()
    ended = server.call("get_run", run=run["id"], wait=20)
    assert ended["summary"]["window"]["to"] == "2025-03-03T12:00:00.000Z"
    server.restart()
    assert server.call("get_run", run=run["id"]) == ended
    assert server.call("cancel_run", run=run["id"])["status"] == "succeeded"
    clock.advance(31 * DAY_MS / 1000)
    assert "Run it again" in server.refusal("get_events", run=run["id"])


def test_processes_share_the_queue_and_do_each_run_once(database_url, serve, gate):
    one, other = serve(), serve()
    asked = QUICK | {"instrument": "SIM:BTCUSDT", "wait": 0}
    ids = [one.call("run_script", **asked)["id"] for _ in range(3 * one.parts[Worker]._room)]
    eventually(lambda: other.parts[Worker]._tasks)
    gate.set()
    assert {other.call("get_run", run=each, wait=20)["status"] for each in ids} == {"succeeded"}
    assert gate.entered == len(ids)


def test_a_silent_process_loses_its_run_and_cannot_write_on_waking(
    database_url, serve, clock, monkeypatch
):
    start, taken = Worker._start, []
    monkeypatch.setattr(Worker, "_start", lambda _, run: taken.append(run))
    server = serve()
    lost, doomed = (
        server.call("run_script", **QUICK | {"instrument": "SIM:BTCUSDT"}, wait=0) for _ in range(2)
    )
    monkeypatch.setattr(
        Worker,
        "_start",
        lambda w, run: (
            start(w, run) if run.id == lost["id"] or run.attempts > 3 else taken.append(run)
        ),
    )
    for attempts in (3, 4):
        clock.advance(HOLD_MS / 1000)
        eventually(lambda: len(taken) == attempts)  # noqa: B023
        assert server.run(lambda p: p[Runs].succeed(taken[1], Result({}), [])) is None
    clock.advance(HOLD_MS / 1000)
    assert server.call("get_run", run=lost["id"], wait=20)["status"] == "succeeded"
    assert "3 times" in server.call("get_run", run=doomed["id"], wait=20)["failure"]["message"]


def test_paging_a_scripts_events_misses_none_when_the_window_slides(serve, clock):
    server = serve(demo=True)
    asked = {"script": "tapeline/rsi", "instrument": "BTCUSDT", "from": "60d"}
    every = server.call("get_events", **asked, limit=1000)["events"]
    first = server.call("get_events", **asked, limit=20)
    clock.set(ms(every[3]["time"]) + 60 * DAY_MS)
    rest = server.call("get_events", **asked, limit=5, cursor=first["next_cursor"])
    assert first["events"] + rest["events"] == every[:25]
