import numpy as np
import pytest

from tapeline.core.series import Series
from tests.support.bars import random_bars
from tests.support.runs import FREE, finished, imported

CROSS = {"script": "tapeline/ema-cross", "costs": FREE}
GRID = {"fast_length": list(range(2, 22)), "slow_length": list(range(25, 125, 5))}


def equity_returns(user, run):
    rows = user.http.get(f"/v1/runs/{run['id']}/results?table=equity").json()["equity"]
    equity = np.array([100_000, *(row["equity"] for row in rows)])
    return equity[1:] / equity[:-1] - 1


@pytest.mark.parametrize("seed", range(3))
def test_the_best_of_400_settings_on_noise_is_not_significant(demo, seed):
    symbol = imported(demo, f"NOISE{seed}", random_bars(3000, start="2024-06-01", seed=seed))
    summary = finished(demo, instrument=symbol, sweep=GRID, **CROSS)["summary"]
    assert summary["return_pct"] > 0 and summary["sweep"]["settings_tried"] == 400
    assert summary["sweep"]["significant"] is False
    assert "not significant" in summary["sweep"]["verdict"]


def test_a_real_trend_is_significant_and_holds_out_of_sample(demo):
    bars = random_bars(3000, start="2024-06-01")
    waves = np.exp(0.4 * np.sin(np.arange(3000) / 60))
    columns = {name: bars[name] * waves for name in ("open", "high", "low", "close", "volume")}
    symbol = imported(demo, "WAVES", Series(bars.time, bars.available, columns))
    grid = {"fast_length": [5, 8, 11], "slow_length": [20, 30]}
    sweep = finished(demo, instrument=symbol, sweep=grid, **CROSS)["summary"]["sweep"]
    assert sweep["significant"] and sweep["walk_forward"]["out_of_sample"]["return_pct"] > 0


def test_the_grid_and_the_walk_forward_follow_from_single_runs(demo):
    market = {"instrument": "ETHUSDT", "window": {"bars": 1000}, "script": "tapeline/ema-cross"}
    swept = finished(demo, sweep={"fast_length": [3, 9], "slow_length": [15, 60]}, **market)
    grid, returns = demo.call("get_run", run=swept["id"], table="grid")["grid"], []
    settings = [{name: row[f"setting.{name}"] for name in GRID} for row in grid]
    for row, each in zip(grid, settings, strict=True):
        single = finished(demo, settings=each, **market)
        returns.append(equity_returns(demo, single))
        for name in ("sharpe", "return_pct", "max_drawdown_pct", "trade_count", "win_rate_pct"):
            assert row[name] == pytest.approx(single["summary"][name], rel=1e-6)
    sweep, returns = swept["summary"]["sweep"], np.array(returns)
    assert [row["sharpe"] for row in grid] == sorted((row["sharpe"] for row in grid), reverse=True)
    assert sweep["best"] == settings[0]
    assert swept["summary"]["return_pct"] == pytest.approx(grid[0]["return_pct"])
    growth = 1
    for fold, start in zip(sweep["walk_forward"]["folds"], range(200, 1000, 200), strict=True):
        seen = returns[:, :start]
        chosen = np.argmax(seen.mean(axis=1) / seen.std(axis=1))
        assert fold["settings"] == settings[chosen]
        growth *= np.prod(1 + returns[chosen, start : start + 200])
    unseen = sweep["walk_forward"]["out_of_sample"]["return_pct"]
    assert unseen == pytest.approx(100 * (growth - 1), rel=1e-4)


def test_a_sweep_in_which_nothing_trades_says_so(demo):
    source = "level = input(1)\nenter_long(close < level)"
    run = finished(
        demo, source=source, instrument="BTCUSDT", window={"bars": 3}, sweep={"level": [1, 2]}
    )
    assert run["summary"]["sweep"]["deflated_sharpe"] is None
    assert "nothing to judge" in run["summary"]["sweep"]["verdict"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"sweep": {"fast_lenght": [5]}}, "Did you mean fast_length"),
        ({"sweep": {"fast_length": [5, 10, 1]}}, "fast_length"),
        ({"sweep": {"fast_length": []}}, "no values"),
        ({"sweep": {"fast_length": [5]}, "settings": {"fast_length": 5}}, "Give it once"),
        ({"sweep": {name: list(range(2, 200)) for name in GRID}}, "What fits: 100 values of each"),
        (
            {"sweep": {name: list(range(2, 100)) for name in GRID}, "window": {"bars": 5_000_000}},
            "may have 1,000 over 5,000,000 bars",
        ),
        ({"script": "tapeline/rsi", "sweep": {"length": [5, 6]}}, "this is a definition"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(demo, arguments, cause):
    before = demo.call("list_runs", limit=1)
    assert cause in demo.refusal("run_script", instrument="BTCUSDT", **CROSS | arguments)
    assert demo.call("list_runs", limit=1) == before
