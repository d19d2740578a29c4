"""The pictures of runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tapeline.core.times import iso
from tests.charts.drawing import assert_tidy, axis, edges, shapes, words
from tests.support.bars import random_bars
from tests.support.runs import every_row, finished, imported

CROSS = {"script": "tapeline/ema-cross", "instrument": "BTCUSDT", "timeframe": "1h"}


def picture(demo, scenes, run, **asked):
    result = demo.result("generate_chart", run=run["id"], **asked)
    assert not result.is_error, result.content
    assert_tidy(scenes[-1])
    return scenes[-1]


def test_trades_are_on_their_bars_at_their_prices(demo, scenes):
    run = finished(demo, **CROSS, window={"bars": 600})
    trades = every_row(demo, "trades", run=run["id"])
    scene = picture(demo, scenes, run)
    bars = demo.http.get("/v1/chart", params={"run": run["id"], "format": "series"}).json()["bars"]
    x = dict(zip((iso(1000 * bar["t"]) for bar in bars), edges(scene, "wicks")[:, 0], strict=True))
    closed = [trade for trade in trades if trade["reason"] != "open"]
    [exits], [longs] = shapes(scene, "marks exit"), shapes(scene, "marks long")
    assert len(bars) == 600 and len(closed) > 3
    assert_allclose(exits.x, [x[trade["exit_time"]] for trade in closed], atol=2)
    assert_allclose(exits.y, axis(scene)([trade["exit_price"] for trade in closed]), atol=2)
    entries = [trade["entry_price"] for trade in trades if trade["side"] == "long"]
    assert_allclose(longs.y - 1.1 * longs.radius, axis(scene)(entries), atol=2)
    assert {"SIMULATED DATA", "SMALL SAMPLE"} <= {*words(scene)}


def test_a_long_run_is_drawn_on_longer_bars_and_keeps_its_figures(demo, scenes):
    symbol = imported(demo, "LONG", random_bars(50_000, "1m"))
    run = finished(demo, **CROSS | {"instrument": symbol, "timeframe": "1m"})
    summary, said = run["summary"], words(picture(demo, scenes, run))
    assert "5m" in said
    for name, figures in (("Strategy", summary), ("Buy and hold", summary["buy_and_hold"])):
        assert f"{name}: {figures['return_pct']:+.2f}%" in said
    assert f"Strategy: deepest {-abs(summary['max_drawdown_pct']):+.2f}%" in said
    assert "1m" in words(picture(demo, scenes, run, bars=100))


def test_a_studys_path_has_its_band_and_its_baseline(demo, scenes):
    run = finished(demo, script="tapeline/oversold-study", instrument="BTCUSDT")
    scene, horizons = picture(demo, scenes, run), run["summary"]["horizons"]
    ticks = shapes(scene, "tick")
    line = np.polyfit([float(one.text[:-1]) for one in ticks], [one.middle for one in ticks], 1)
    [mean], [band] = shapes(scene, "curve mean"), shapes(scene, "band")
    for row in horizons:
        assert mean.y[row["horizon"]] == pytest.approx(np.polyval(line, row["mean_pct"]), abs=1)
    assert (band.y1 <= band.y2).all() and shapes(scene, "curve baseline")
    path = demo.call("generate_chart", run=run["id"], format="summary")["path"]
    assert path[-1]["bars_ahead"] == horizons[-1]["horizon"]
    events = f"◆ signal: {run['summary']['events_total']}"
    assert any(x.endswith(events[8:]) for x in words(picture(demo, scenes, run, view="prices")))


@pytest.mark.parametrize(
    "sweep",
    [
        {"fast_length": [5, 10, 20]},
        {"fast_length": [5, 10, 20], "slow_length": [50, 100]},
        {"fast_length": list(range(2, 42)), "slow_length": [50, 100]},
    ],
)
def test_a_heat_map_has_each_setting_in_its_cell_and_the_best_marked(demo, scenes, sweep):
    run = finished(demo, **CROSS, window={"bars": 1000}, sweep=sweep)
    scene, top = picture(demo, scenes, run), run["summary"]["sweep"]
    assert len(edges(scene, "cells")) == top["settings_tried"]
    rim = edges(scene, "best")
    (left, upper), (right, lower) = rim[:, :2].min(axis=0), rim[:, 2:].max(axis=0)
    if len(sweep["fast_length"]) == 3:
        [column] = [one.text for one in shapes(scene, "column") if left < one.left < right]
        [cell] = [
            x.text
            for x in shapes(scene, "cell")[-top["settings_tried"] :]
            if left < x.left < right and upper < x.middle < lower
        ]
        assert (column, cell) == (
            str(top["best"]["fast_length"]),
            f"{run['summary']['sharpe']:.2f}",
        )
    [row] = [one.text for one in shapes(scene, "row") if upper < one.middle < lower]
    assert row == str(top["best"].get("slow_length", ""))
    assert ("BEST IS NOT SIGNIFICANT" in words(scene)) == (not top["significant"])
    assert "BEST SETTING, IN HINDSIGHT" in words(picture(demo, scenes, run, view="prices"))
    grid = demo.call("generate_chart", run=run["id"], format="summary")["grid"]
    assert grid[0]["settings"] == top["best"]


def test_a_run_with_no_trades_or_no_events_draws(demo, scenes):
    for source in ("enter_long(close > 1e9)", "study(close > 1e9)"):
        picture(demo, scenes, finished(demo, source=source, instrument="BTCUSDT"))


def test_one_of_several_markets_is_chosen_by_symbol(demo, scenes):
    run = finished(
        demo, script=CROSS["script"], instruments=["BTCUSDT", "ETHUSDT"], window={"bars": 300}
    )
    assert {"SIM:ETHUSDT", "(all 2 markets)"} <= {*words(picture(demo, scenes, run, symbol="ETH"))}
    assert "is not in run_" in demo.refusal("generate_chart", run=run["id"], symbol="SOLUSDT")
    assert "needs a sweep" in demo.refusal("generate_chart", run=run["id"], view="heatmap")


def test_a_run_is_only_its_accounts_and_needs_the_scope(demo):
    run = finished(demo, **CROSS, window={"bars": 300})["id"]
    assert "No run" in demo.user("bob").refusal("generate_chart", run=run)
    assert "scripts:read" in demo.user(scopes=["market:read"]).refusal("generate_chart", run=run)
