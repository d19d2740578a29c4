import csv
import gzip
import io

import numpy as np
import pytest

from tapeline.core.calendar import calendar_named
from tapeline.core.series import Series
from tapeline.core.times import DAY_MS, iso
from tests.support.bars import ms, random_bars
from tests.support.runs import FREE, every_row, finished, imported
from tests.support.shared import shared_file

CROSS = (
    "enter_long(crossover(close, sma(close, 20)))\nenter_short(crossunder(close, sma(close, 20)))"
)
HOLD = "enter_long(close > 0)"


@pytest.fixture(scope="module")
def walk(demo):
    bars = random_bars(1500, "1d", start="2020-01-01", seed=3)
    return imported(demo, "WALK", bars), bars


def table(user, run, name):
    return user.http.get(f"/v1/runs/{run['id']}/results", params={"table": name}).json()[name]


@pytest.mark.parametrize(
    ("name", "script"),
    [
        (
            "rsi",
            {
                "source": "enter_long(crossover(rsi(close, 14), 30))\n"
                "enter_short(crossunder(rsi(close, 14), 70))"
            },
        ),
        ("supertrend", {"script": "tapeline/supertrend"}),
    ],
)
def test_tradingviews_trade_lists_are_reproduced(serve, clock, name, script):
    clock.set(ms("2025-10-01"))
    server, candles = serve(), shared_file("reference/strategy-tester/EURUSD_1h.csv.gz")
    server.http.post("/v1/files?symbol=EURUSD", content=candles.read_bytes()).raise_for_status()
    with gzip.open(candles.with_name(f"{name}_trades.csv.gz"), "rt", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    terms = {"costs": FREE, "capital": 1_000_000, "size": {"equity_pct": 15}}
    run = finished(server, instrument="FILE:EURUSD", **script, **terms)
    trades = every_row(server, "trades", run=run["id"])
    assert run["summary"]["trade_count"] == len(trades) == len(rows) // 2
    for trade, entry, leave in zip(trades, rows[::2], rows[1::2], strict=True):
        assert f"Entry {trade['side']}" == entry["Type"]
        for end, row in (("entry", entry), ("exit", leave)):
            assert trade[f"{end}_time"] == iso(ms(row["Date/Time"]))
            assert trade[f"{end}_price"] == float(row["Price USD"])
        assert trade["best_pct"] == pytest.approx(float(entry["Run-up %"]), abs=0.0051)
        assert trade["worst_pct"] == pytest.approx(float(entry["Drawdown %"]), abs=0.0051)
        if name == "supertrend":  # TradingView rounds its quantities down to a tenth.
            assert trade["quantity"] == pytest.approx(float(entry["Position size (qty)"]), abs=0.11)
            assert trade["pnl"] == pytest.approx(float(entry["Net P&L USD"]), abs=0.011)
    assert trades[-1]["reason"] == "open"


def test_the_figures_follow_from_the_equity_and_the_trades(demo, walk):
    import pandas as pd

    symbol, bars = walk
    run = finished(demo, source=CROSS, instrument=symbol)
    summary, trades = run["summary"], pd.DataFrame(table(demo, run, "trades"))
    equity = pd.Series([100_000, *(row["equity"] for row in table(demo, run, "equity"))])
    returns, years = equity.pct_change().dropna(), 1500 / 365.25
    expected = {
        "bars": 1500,
        "return_pct": trades.pnl.sum() / 1000,
        "annual_return_pct": 100 * ((equity.iloc[-1] / 100_000) ** (1 / years) - 1),
        "max_drawdown_pct": 100 * (1 - equity / equity.cummax()).max(),
        "longest_drawdown_bars": equity.groupby((equity >= equity.cummax()).cumsum()).size().max()
        - 1,
        "sharpe": returns.mean() / returns.std() * 365.25**0.5,
        "sortino": returns.mean() / (returns.clip(upper=0) ** 2).mean() ** 0.5 * 365.25**0.5,
        "win_rate_pct": 100 * (trades.pnl > 0).mean(),
        "profit_factor": trades.pnl.clip(lower=0).sum() / -trades.pnl.clip(upper=0).sum(),
        "fees": (trades.quantity * (trades.entry_price + trades.exit_price)).sum() * 5e-4
        - trades.quantity.iloc[-1] * trades.exit_price.iloc[-1] * 5e-4,
        "exposure_pct": 100 * (bars.time >= ms(trades.entry_time[0])).mean(),
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected, rel=1e-6)
    held = 100 * (bars["close"][-1] / bars["open"][0] - 1)
    assert summary["buy_and_hold"]["return_pct"] == pytest.approx(held)
    assert summary["assumptions"]["fee_bps"] > 0 < summary["assumptions"]["slippage_bps"]


def test_a_stock_is_annualised_by_its_own_sessions(demo):
    crypto, stock = (
        finished(demo, source=HOLD, instrument=name, timeframe="1d", window={"bars": 300})[
            "summary"
        ]
        for name in ("BTCUSDT", "AAPL")
    )
    assert crypto["assumptions"]["annualised_by"].startswith("365 bars")
    assert stock["assumptions"]["annualised_by"].startswith("252 bars")
    assert crypto["provenance"]["simulated"] is True


def test_markets_that_close_at_different_hours_are_measured_once_a_day(demo):
    window = {"from": "2024-01-02", "to": "2025-01-01"}
    asked = {"instruments": ["BTCUSDT", "AAPL"], "timeframe": "1d", "window": window}
    run = finished(demo, source="n = input(0)\nenter_long(close > n)", sweep={"n": [0]}, **asked)
    equity = np.array([100_000, *(row["equity"] for row in table(demo, run, "equity"))])
    returns, summary = equity[1:] / equity[:-1] - 1, run["summary"]
    assert len(returns) == 365
    sharpe = returns.mean() / returns.std(ddof=1) * 365.25**0.5
    assert [summary["sharpe"], summary["sweep"]["top"][0]["sharpe"]] == pytest.approx(
        [sharpe, sharpe], rel=1e-4
    )


def test_a_file_of_trading_hours_is_annualised_by_the_bars_it_has(demo):
    bars = random_bars(24 * 364, start="2023-01-02")
    weekdays = (bars.time // DAY_MS + 3) % 7 < 5
    bars = bars.take(weekdays & (bars.time % DAY_MS < DAY_MS / 4))
    symbol = imported(demo, "HOURS", bars)
    for window in ({}, "20d", "9d"):
        summary = finished(demo, source=HOLD, instrument=symbol, window=window)["summary"]
        per_year = float(summary["assumptions"]["annualised_by"].split()[0].replace(",", ""))
        assert per_year == pytest.approx(6 * 261, rel=0.01)


def test_no_trade_one_winner_and_ruin_give_nulls_and_a_sentence(demo):
    time = ms("2024-01-01") + DAY_MS * np.arange(100)
    prices = dict.fromkeys(("open", "high", "low", "close", "volume"), 10.0 + np.arange(100))
    rising = imported(demo, "RISING", Series(time, time + DAY_MS, prices))
    none, one, ruined = (
        finished(demo, source=source, instrument=rising)["summary"]
        for source in ("enter_long(close < open - 5)", HOLD, "enter_short(close > 0)")
    )
    assert (none["win_rate_pct"], none["sharpe"], none["return_pct"]) == (None, None, 0)
    assert "no trade" in none["warnings"][0]
    assert (one["win_rate_pct"], one["profit_factor"]) == (100, None)
    assert "One trade" in one["warnings"][0]
    assert (ruined["ruined"], ruined["sharpe"], ruined["annual_return_pct"]) == (True, None, None)
    assert (ruined["trade_count"], ruined["max_drawdown_pct"]) == (1, 100)
    assert "ruined at 2024-01-12" in ruined["warnings"][0]


def test_several_instruments_share_the_account_in_equal_parts(demo, walk):
    symbol, bars = walk
    later = random_bars(1000, "1d", start="2021-05-15", seed=4)
    demo.call("save_watchlist", name="pair", symbols=[symbol, imported(demo, "LATER", later)])
    run = finished(demo, source=HOLD, watchlist="pair", costs=FREE)
    first, second = table(demo, run, "trades")
    assert first["quantity"] == pytest.approx(50_000 / bars["close"][0])
    marked = 100_000 + first["quantity"] * (bars["close"][500] - first["entry_price"])
    assert second["quantity"] == pytest.approx(marked / 2 / later["close"][0])
    pnl = [each["pnl"] for each in run["summary"]["by_instrument"]]
    assert run["summary"]["final_equity"] == pytest.approx(100_000 + sum(pnl))
    only = demo.call("get_events", run=run["id"], instrument="FILE:later")["trades"]
    assert only == [second]


def test_risk_sizing_loses_that_share_at_a_stop_and_needs_one(demo, walk):
    source = "enter_long(crossover(close, sma(close, 20)), stop=close * 0.99)"
    run = finished(demo, source=source, instrument=walk[0], size={"risk_pct": 2}, costs=FREE)
    stopped = [{"key": "reason", "value": "stop"}]
    assert demo.call("get_events", run=run["id"], where=stopped)["trades"][0]["pnl"] == -2000
    assert "2 times the equity" in " ".join(run["summary"]["warnings"])
    refusal = demo.refusal("run_script", source=HOLD, instrument=walk[0], size={"risk_pct": 1})
    assert "needs `stop` or `trail`" in refusal


@pytest.mark.parametrize(
    ("instrument", "size", "most"),
    [
        ("BTCUSDT", {"risk_pct": 1}, 3),
        ("BTCUSDT.P", {"risk_pct": 1}, 20),
        ("AAPL", {"risk_pct": 1}, 2),
        ("AAPL", {"risk_pct": 1, "max_leverage": 50}, 50),
        ("AAPL", {"equity_pct": 500}, 5),
    ],
)
def test_a_tight_stop_borrows_no_more_than_a_venue_would_lend(demo, instrument, size, most):
    source = "enter_long(close > open, stop=close * 0.9999)"
    summary = finished(demo, source=source, instrument=instrument, size=size, window=50)["summary"]
    assert summary["peak_leverage"] == summary["assumptions"]["size"]["max_leverage"] == most
    assert ("made smaller" in " ".join(summary["warnings"])) == ("risk_pct" in size)


@pytest.mark.parametrize(
    ("argument", "said"),
    [
        ("stop=2 * atr(14)", "`stop` is far below the price"),
        ("trail=close - 2 * atr(14)", "`trail` is about as large as the price"),
        ("breakeven=-1", "on the wrong side"),
        ("stop=close - 2 * atr(14), trail=2 * atr(14)", None),
    ],
)
def test_a_distance_given_for_a_price_is_named(demo, walk, argument, said):
    run = finished(demo, source=f"enter_long(close > open, {argument})", instrument=walk[0])
    warnings = " ".join(run["summary"]["warnings"])
    assert said in warnings if said else "for example" not in warnings


def test_a_split_left_in_a_file_and_bars_that_end_early_are_named(demo, walk):
    bars = random_bars(400, "1d", start="2020-01-01")
    factor = np.where(np.arange(400) < 100, 4, 1)
    split = Series(bars.time, bars.available, {k: v * factor for k, v in bars.columns.items()})
    both = [walk[0], imported(demo, "SPLIT", split)]
    warnings = " ".join(finished(demo, source=HOLD, instruments=both)["summary"]["warnings"])
    assert "FILE:SPLIT jumps between bars as at a split (1 in all)" in warnings
    assert "at 2020-04-10" in warnings and "FILE:WALK" not in warnings
    assert "a part of the window for FILE:SPLIT (2020-01-01 to 2021-02-03)" in warnings


@pytest.mark.parametrize("kind", ["enter_long({})", "study({})", "{}"])
def test_too_little_history_does_not_pass_for_no_signal(demo, walk, kind):
    source = kind.format("close > sma(close, 2000)")
    refusal = demo.refusal("run_script", source=source, instrument=walk[0])
    assert "has 1500 1d bars, and the script needs" in refusal


def test_as_of_leaves_out_the_bar_that_had_not_closed(demo, walk):
    symbol, bars = walk
    asked = {"source": HOLD, "window": "10d", "as_of": "2020-03-12T01:00"}
    summary = finished(demo, instrument=symbol, **asked)["summary"]
    seen = bars.between(ms("2020-03-02"), ms("2020-03-12"))
    held = 100 * (seen["close"][-1] / seen["open"][0] - 1)
    assert (summary["bars"], summary["buy_and_hold"]["return_pct"]) == (10, pytest.approx(held))
    live = finished(demo, instrument="BTCUSDT", **asked | {"as_of": "2025-02-12T01:30"})["summary"]
    assert live["window"]["to"] == iso(ms("2025-02-12T01:00"))


def test_the_yearly_return_counts_the_time_in_which_bars_are_missing(server, exchange):
    bars = random_bars(365, "1d", start="2024-01-01")
    exchange.add("BINANCE:BTCUSDT", "1d", bars.take(np.r_[:100, 140:365]))
    window = {"from": "2024-01-01", "to": "2024-12-31"}
    run = finished(server, source=HOLD, instrument="BTCUSDT", timeframe="1d", window=window)
    assert run["summary"]["annual_return_pct"] == pytest.approx(run["summary"]["return_pct"], 2e-3)


def test_an_intraday_strategy_on_a_stock_is_flat_by_each_close(demo):
    window = {"from": "2024-11-01", "to": "2024-12-31"}
    run = finished(
        demo, script="tapeline/opening-range", instrument="AAPL", timeframe="5m", window=window
    )
    trades, calendar = table(demo, run, "trades"), calendar_named("XNYS")
    assert all(trade["entry_time"][:10] == trade["exit_time"][:10] for trade in trades)
    at_close = [ms(each["exit_time"]) for each in trades if each["reason"] == "session_close"]
    closes = calendar.session_closes(calendar.days(np.array(at_close)))
    assert len(at_close) > 3 and (closes - at_close == 300_000).all()


def test_trades_come_as_csv(demo, walk):
    run = finished(demo, source=CROSS, instrument=walk[0])
    text = demo.http.get(f"/v1/runs/{run['id']}/results?format=csv").text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) == run["summary"]["trade_count"]
    assert sum(float(row["pnl"]) for row in rows) == pytest.approx(
        1000 * run["summary"]["return_pct"]
    )


def test_a_long_equity_curve_is_thinned_but_keeps_its_drawdown(demo, walk, monkeypatch):
    monkeypatch.setattr("tapeline.research.runs.backtest.MOST_EQUITY_ROWS", 200)
    run = finished(demo, source=CROSS, instrument=walk[0])
    page = demo.call("get_run", run=run["id"], table="equity", limit=1000)
    assert page["thinned"] and len(page["equity"]) <= 204
    deepest = min(row["drawdown_pct"] for row in page["equity"])
    assert -deepest == pytest.approx(run["summary"]["max_drawdown_pct"])


def test_every_built_in_script_runs_and_finds_something(demo):
    names = [each["ref"] for each in demo.call("list_scripts")["data"]]
    assert len(names) >= 15
    for name in names:
        market = {"instrument": "ETHUSDT", "window": {"bars": 1500}}
        if "gap" in name or "opening" in name:
            market |= {"instrument": "AAPL", "timeframe": "1d" if "gap" in name else "5m"}
        summary = finished(demo, script=name, **market)["summary"]
        assert summary.get("trade_count") or summary.get("events_total") or summary["outputs"], name


def test_a_stock_says_that_its_prices_are_adjusted(server, exchange):
    exchange.add("YAHOO:ACME", "1d", random_bars(5, "1d", start="2025-02-24"), calendar="XNYS")
    run = finished(server, source=HOLD, instrument="ACME", timeframe="1d", window={"bars": 5})
    assert "Adjusted for splits" in run["summary"]["assumptions"]["prices"]
