import numpy as np
import pytest

from tapeline.core.series import Series
from tapeline.core.times import iso
from tests.support.bars import random_bars
from tests.support.runs import every_row, finished, imported

BARS = random_bars(3000, start="2024-06-01", seed=5)
HEAVY = "volume > 950"


@pytest.fixture(scope="module")
def walk(demo):
    return imported(demo, "WALK", BARS)


def turning_true(state):
    return np.flatnonzero(state[1:] & ~state[:-1]) + 1


def outcomes(rows, horizon):
    """Worked out an event at a time."""
    found = [
        100
        * (
            np.array([after["close"][-1], after["high"].max(), after["low"].min()])
            / after["open"][0]
            - 1
        )
        for row in rows
        if len(after := BARS.take(slice(row + 1, row + 1 + horizon))) == horizon
    ]
    returns, best, worst = np.array(found).T
    return {
        "n": len(returns),
        "mean_pct": returns.mean(),
        "median_pct": np.median(returns),
        "q05_pct": np.percentile(returns, 5),
        "hit_rate_pct": 100 * (returns > 0).mean(),
        "best_excursion_pct": best.mean(),
        "worst_excursion_pct": worst.mean(),
    }


def assert_has(row, expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_each_horizon_and_group_has_what_followed_and_the_baseline_of_all_bars(demo, walk):
    source = f'study({HEAVY}, horizons=[1, 12], by={{"up": close > open}}, size=forward(volume, 1))'
    run = finished(demo, source=source, instrument=walk)
    summary, rows = run["summary"], turning_true(BARS["volume"] > 950)
    is_up = (BARS["close"] > BARS["open"])[rows]
    assert summary["events_total"] == len(rows)
    for overall, baseline in zip(summary["horizons"], summary["baseline"], strict=True):
        assert_has(overall, outcomes(rows, overall["horizon"]))
        assert_has(baseline, outcomes(range(len(BARS)), overall["horizon"]))
        low, high = overall["interval_pct"]
        difference = overall["mean_pct"] - baseline["mean_pct"]
        assert low < overall["difference_pct"] == pytest.approx(difference, abs=1e-5)
        assert overall["difference_pct"] < high
    assert len(summary["groups"]) == 4
    for row in summary["groups"]:
        assert_has(row, outcomes(rows[is_up == row["group"]["up"]], row["horizon"]))
    assert summary["measures"][0]["mean"] == pytest.approx(BARS["volume"][rows + 1].mean(), 1e-5)
    first = demo.call("get_events", run=run["id"], limit=1)["events"][0]
    assert (first["time"], first["payload"]["up"]) == (iso(BARS.time[rows[0]]), is_up[0])
    assert first["payload"]["return_12_pct"] == pytest.approx(outcomes(rows[:1], 12)["mean_pct"])
    path = demo.call("get_run", run=run["id"], table="path")["path"]
    assert [row["horizon"] for row in path] == list(range(1, 13))
    assert path[4]["mean_pct"] == pytest.approx(outcomes(rows, 5)["mean_pct"])


def test_a_planted_effect_is_significant(demo):
    lift = np.cumprod(1 + 0.01 * np.roll(BARS["volume"] > 950, 1))
    closes = BARS["close"] * lift
    opens = np.concatenate([closes[:1], closes[:-1]])
    columns = {"open": opens, "high": np.maximum(opens, closes), "low": np.minimum(opens, closes)}
    planted = Series(BARS.time, BARS.available, BARS.columns | columns | {"close": closes})
    symbol = imported(demo, "PLANTED", planted)
    [row] = finished(demo, source=f"study({HEAVY}, 1)", instrument=symbol)["summary"]["horizons"]
    assert row["significant"] and 0 < row["interval_pct"][0] < 0.95 < row["interval_pct"][1]


def test_the_same_market_twice_is_no_more_evidence(demo, walk):
    source = f"study({HEAVY}, 6)"
    once, twice = (
        finished(demo, source=source, instruments=names)["summary"]["horizons"][0]
        for names in ([walk], [walk, imported(demo, "TWIN", BARS)])
    )
    assert twice["n"] == 2 * once["n"]
    assert twice["interval_pct"] == pytest.approx(once["interval_pct"], rel=1e-5)


def test_a_number_is_grouped_by_its_few_values_or_in_thirds(demo, walk):
    days, thirds = (
        finished(demo, source=f'study({HEAVY}, 1, by={{"x": {x}}})', instrument=walk)["summary"]
        for x in ("weekday", "close")
    )
    assert [row["group"]["x"] for row in days["groups"]] == list(range(7))
    assert [row["group"]["x"] for row in thirds["groups"]] == ["low", "middle", "high"]
    assert np.ptp([row["n"] for row in thirds["groups"]]) <= 2
    too_many = 'study(close > open, 1, by={"a": hour, "b": weekday})'
    assert "may have 64" in demo.refusal("run_script", source=too_many, instrument=walk)


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ('study(volume > 5000, by={"x": close}, y=forward(close, 1))', "no event"),
        (f"study(volume == {BARS['volume'][70]})", "Only 1 events"),
        (f"study({HEAVY}, 5000)", "Only 0 events"),
    ],
)
def test_too_few_events_give_nulls_and_a_sentence(demo, walk, source, sentence):
    run = finished(demo, source=source, instrument=walk)
    assert all(row["interval_pct"] is None for row in run["summary"]["horizons"])
    assert sentence in run["summary"]["warnings"][0]
    assert len(every_row(demo, "events", run=run["id"])) == run["summary"]["events_total"]
