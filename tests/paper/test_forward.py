"""Strategies that run forward, through set_alert, against their backtests."""

import os

import numpy as np
import pytest

from tapeline.core.series import Series
from tapeline.core.times import HOUR_MS, iso
from tests.support.alerts import firings
from tests.support.bars import random_bars
from tests.support.paper import PERP, SPOT, audit, has, ledger, wait_until_traded
from tests.support.runs import every_row, finished
from tests.support.server import eventually
from tests.support.shared import real_bars

BOTH_WAYS = """
fast, slow = ema(close, 5), ema(close, 13)
enter_long(crossover(fast, slow), stop=close - 1.5 * atr(14), target=close + 2 * atr(14))
enter_short(crossunder(fast, slow), limit=close + 0.2 * atr(14), trail=2 * atr(14), valid_bars=3)
exit_long(rsi(close, 7) > 70, fraction=0.5)
"""
ALWAYS = "enter_long(close > 0, stop=close * 0.5, target=close * 2)"
WARM_UP = 400


def start(server, exchange, bars, script=BOTH_WAYS, market=SPOT, **settings):
    exchange.add(market, "1h", bars)
    exchange.add(market, "1m", Series.empty())
    exchange.clock.set(int(bars.time[WARM_UP]) + 5000)
    settings = {"symbol": market, "book": "fwd"} | settings
    return server.call("set_alert", condition={"script": script}, **settings)


def replay(server, bars, rows, markets=1):
    for row in rows:
        server.clock.set(int(bars.available[row]) + 3000)
        wait_until_traded(server, int(bars.available[row]), markets)


def check_against_backtest(server, exchange, bars, market, *, live, size=None):
    """The first `live` bars close one by one. The rest go by in stretches, half of them unheard."""
    server.clock.set(int(bars.time[WARM_UP]))
    server.http.put("/v1/books/fwd", json={"size": size or {}})
    start(server, exchange, bars, market=market)
    replay(server, bars, range(WARM_UP, WARM_UP + live))
    for number, row in enumerate(np.linspace(WARM_UP + live, len(bars) - 1, 5).astype(int)[1:]):
        server.call("get_balance", book="fwd")
        if number % 2:
            server.stop()
            server.clock.set(int(bars.available[row]) + 3000)
            server.start()
        replay(server, bars, [row])
    window = {"from": iso(bars.time[WARM_UP]), "to": iso(bars.available[-1])}
    exchange.live.trade(market, bars["close"][-1])
    server.clock.advance(2)
    run = finished(server, source=BOTH_WAYS, instrument=market, window=window, size=size)
    trades, fills = every_row(server, "trades", run=run["id"]), audit(server, "fwd")
    expected, entries = [], {}
    for trade in trades:
        side = 1 if trade["side"] == "long" else -1
        if trade["entry_time"] not in entries:
            entries[trade["entry_time"]] = [trade["entry_time"], "entry", trade["entry_price"], 0]
            expected.append(entries[trade["entry_time"]])
        entries[trade["entry_time"]][3] += side * trade["quantity"]
        if trade["reason"] != "open":
            left = (trade["exit_time"], trade["reason"], trade["exit_price"])
            expected.append([*left, -side * trade["quantity"]])
    assert len(fills) == len(expected) > 20
    for fill, wanted in zip(fills, expected, strict=True):
        made = [fill["time"], fill["role"], float(fill["price"]), float(fill["quantity"])]
        assert made[:2] == wanted[:2] and made[2:] == pytest.approx(wanted[2:], rel=1e-9)
    balance = server.call("get_balance", book="fwd")
    forward = balance["strategy"]["forward"]
    assert forward.pop("window")["to"] == window["to"]
    assert forward == pytest.approx({name: run["summary"][name] for name in forward}, rel=1e-5)
    assert balance["funding"] == pytest.approx(run["summary"]["funding"], rel=1e-5)
    assert [told["filled_at"] for told in firings(server)] == [fill["time"] for fill in fills]
    return fills, balance


def test_a_perpetual_makes_its_backtests_trades_and_pays_its_funding(
    database_url, server, exchange
):
    bars = random_bars(700, seed=5)
    exchange.add(PERP, funding=[(int(at), 0.0005) for at in bars.time[::8]])
    fills, balance = check_against_backtest(
        server, exchange, bars, PERP, live=6, size={"risk_pct": 1}
    )
    assert fills[-1]["late"]
    assert balance["funding"] != 0
    before = {"from": iso(bars.time[0]), "to": iso(bars.time[WARM_UP])}
    run = finished(server, source=BOTH_WAYS, instrument=PERP, window=before, size={"risk_pct": 1})
    backtest = balance["strategy"]["backtest"]
    assert backtest == {name: run["summary"][name] for name in backtest}


def test_real_bars_make_the_same_trades_forward_as_in_a_backtest(server, exchange):
    count = int(os.environ.get("PAPER_BARS", 600))
    bars = real_bars("binance_BTCUSDT_1h", "1h").last(WARM_UP + count)
    check_against_backtest(server, exchange, bars, SPOT, live=count // 15)


def test_a_fill_is_booked_when_its_bar_closes_and_shown_as_decided_until_then(server, exchange):
    bars = random_bars(410, start="2025-04-07")
    start(server, exchange, bars, ALWAYS)
    replay(server, bars, [WARM_UP])
    [decided] = server.call("get_balance", book="fwd")["strategy"]["next_bar"]
    close = bars["close"][WARM_UP]
    assert has(decided, action="enter_long", quantity=100_000 / close, stop=close / 2)
    replay(server, bars, [WARM_UP + 1])
    assert has(server.call("get_notifications")[0], role="entry", late=False, book="fwd")
    [position] = server.call("get_positions", book="fwd")
    assert has(position, entry_price=close * 1.0002, stop_loss=close / 2, liquidation_price=None)


def test_a_strategy_has_its_book_to_itself_and_hands_it_back(database_url, server, exchange):
    bars = random_bars(410)
    alert_id = start(server, exchange, bars, ALWAYS)["alert_id"]
    again = {"symbol": SPOT, "condition": {"script": ALWAYS}, "book": "FWD"}
    sale = {"symbol": SPOT, "side": "sell", "type": "market", "reduce_only": True, "book": "fwd"}
    exchange.add(SPOT, book=([(100, 1e6)], [(101, 1e6)]))
    assert "already runs a strategy" in server.refusal("set_alert", **again)
    assert alert_id in server.refusal("place_order", **sale)
    assert server.http.put("/v1/books/fwd", json={}).json()["error"]["code"] == "in_use"
    reader = server.user(scopes=["alerts:write", "paper:read", "market:read"])
    assert "paper:write" in reader.refusal("set_alert", **again | {"book": "other"})
    replay(server, bars, [WARM_UP + 7])
    server.call("cancel_alert", alert_id=alert_id)
    strategy = server.call("get_balance", book="fwd")["strategy"]
    closes = bars["close"][WARM_UP : WARM_UP + 8]
    equity = 100_000 * (closes / closes[0] - np.append(0, [0.0002 + 0.001 * 1.0002] * 7))
    fall = 100 * (1 - equity / np.maximum.accumulate(equity)).max()
    assert strategy["status"] == "stopped"
    assert strategy["forward"]["max_drawdown_pct"] == pytest.approx(fall, rel=1e-5)
    exits = server.call("get_orders", book="fwd", filter="open")
    assert [(it["role"], it["reduce_only"]) for it in exits] == [
        ("take_profit", True),
        ("stop_loss", True),
    ]
    assert "open orders or positions" in server.refusal("set_alert", **again)
    assert server.call("place_order", **sale)["status"] == "Filled"
    balance = server.call("get_balance", book="fwd")
    assert has(balance, positions=0, open_orders=0) and balance["strategy"] == strategy
    audit(server, "fwd")
    assert server.call("set_alert", **again)["status"] == "active"


def test_each_market_of_a_watchlist_trades_an_equal_share(server, exchange):
    bars, eth = random_bars(410), "BINANCE:ETHUSDT"
    exchange.add(eth, "1h", random_bars(410, seed=1))
    exchange.add(SPOT, "1h", bars)
    server.call("save_watchlist", name="two", symbols=[SPOT, eth])
    start(server, exchange, bars, ALWAYS, symbol=None, watchlist="two")
    replay(server, bars, [WARM_UP + 1], markets=2)
    costs = [float(it["cost"]) for it in ledger(server, "fwd")[1:]]
    assert costs == pytest.approx([50_010, 50_010])


def test_a_bar_waits_for_the_funding_rate_that_it_owes(server, exchange):
    bars = random_bars(420)
    rates = [(int(at), 0.001) for at in bars.time[::8]]
    exchange.add(PERP, funding=[each for each in rates if each[0] <= bars.time[WARM_UP]])
    start(server, exchange, bars, ALWAYS, PERP)
    replay(server, bars, [WARM_UP + 6])
    server.clock.set(int(bars.time[WARM_UP]) + 8 * HOUR_MS + 3000)
    eventually(lambda: "waits for its funding rate" in str(server.call("list_alerts")))
    exchange.add(PERP, funding=rates)
    server.clock.advance(30)
    wait_until_traded(server, int(bars.available[WARM_UP + 7]))
    owed = 100_000 / bars["close"][WARM_UP] * bars["close"][WARM_UP + 7] * 0.001
    assert server.call("get_balance", book="fwd")["funding"] == pytest.approx(owed)
