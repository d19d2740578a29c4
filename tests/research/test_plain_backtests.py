"""Backtests through the server, trade for trade against the manual's rules worked out plainly."""

import numpy as np
import pytest

from tapeline.core.times import HOUR_MS, iso
from tests.support.bars import ms, random_bars
from tests.support.plain_backtest import Market, backtest
from tests.support.runs import finished, imported
from tests.support.shared import real_bars, shared_file

SIDES = {1: "long", -1: "short"}
# For each argument: the sides, and its value. A price is in typical moves in the trade's favour.
STRATEGIES = {
    "plain": ((1, -1), {}),
    "bracket": ((1, -1), {"stop": -1, "target": 1.5}),
    "trail": ((1, -1), {"stop": -2, "trail": 3, "breakeven": 1}),
    "timed": ((1, -1), {"stop": -3, "max_bars": 4, "flat_at_close": True}),
    "limit": ((1,), {"limit": -0.5, "valid_bars": 3, "stop": -2, "target": 0.5}),
    "short limit": ((-1,), {"limit": -0.5, "trail": 2, "target": 1}),
    "stop entry": ((-1,), {"stop_entry": 0.5, "valid_bars": 2, "stop": -0.5, "max_bars": 9}),
    "limit past the price": ((1,), {"limit": 3, "stop": -2}),
    "stop entry past the price": ((1,), {"stop_entry": -1.5, "stop": -2}),
}


def written(name, bars, move=0.007):
    """The script, and its entries and exits on these bars."""
    (sides, arguments), close = STRATEGIES[name], bars["close"]
    lines, entries, exits = [], [], []

    def moved(way, back):
        return np.append(np.zeros(back, bool), way * (close[back:] / close[:-back] - 1) > move)

    for side in sides:
        entry, text = {"side": side, "when": moved(side, 3)}, ""
        for key, value in arguments.items():
            entry[key] = value
            if key not in ("valid_bars", "max_bars", "flat_at_close"):
                times = value * move if key in ("trail", "breakeven") else 1 + side * value * move
                entry[key], value = close * times, f"close * {times}"
            text += f", {key}={value}"
        entries.append(entry)
        lines.append(f"enter_{SIDES[side]}({side} * (close / close[3] - 1) > {move}{text})")
        for back, fraction in ((1, 0.3), (9, 1)):
            exits.append({"side": side, "when": moved(-side, back), "fraction": fraction})
            when = f"{-side} * (close / close[{back}] - 1) > {move}"
            lines.append(f"exit_{SIDES[side]}({when}, fraction={fraction})")
    return "\n".join(lines), entries, exits


def assert_as_worked_out(user, name, held, size, max_leverage, window=None, **terms):
    markets = [Market(bars, *written(name, bars)[1:], **terms) for bars in held.values()]
    curve = backtest(markets, size, size.get("max_leverage", max_leverage))
    source = written(name, markets[0].bars)[0]
    run = finished(user, source=source, instruments=list(held), size=size, window=window or {})
    tables = {
        table: user.http.get(
            f"/v1/runs/{run['id']}/results", params={"table": table, "limit": 50_000}
        ).json()[table]
        for table in ("trades", "equity")
    }
    for symbol, market in zip(held, markets, strict=True):
        ours = [t for t in tables["trades"] if t["instrument"] == symbol and t["reason"] != "open"]
        assert len(ours) == len(market.trades) > 5
        for trade, (entered, bought, left, sold, quantity, reason) in zip(
            ours, market.trades, strict=True
        ):
            assert (trade["entry_time"], trade["exit_time"]) == (iso(entered), iso(left))
            assert trade["reason"] == reason
            numbers = trade["entry_price"], trade["exit_price"], trade["quantity"]
            assert numbers == pytest.approx((bought, sold, quantity), rel=1e-6)
    np.testing.assert_allclose([row["equity"] for row in tables["equity"]], curve, rtol=1e-6)
    return run["summary"]


@pytest.fixture(scope="module", params=["generated", "real"])
def files(request, demo):
    """Three markets that begin and end at different times. The real BTC lacks an hour."""
    held = {}
    for number, (coin, start) in enumerate(
        {"BTC": "2023-03-20", "PEPE": "2023-05-05", "ETH": "2023-05-01"}.items()
    ):
        if request.param == "real":
            bars = real_bars(f"binance_{coin}USDT_1h", "1h").between(ms(start), ms("2023-06-20"))
        else:
            bars = random_bars(700, start=f"2024-01-0{1 + 3 * number}", seed=number)
        held[imported(demo, f"{request.param}{coin}".upper(), bars)] = bars
    return held


@pytest.mark.parametrize("name", STRATEGIES)
def test_one_market_with_all_of_the_equity(demo, files, name):
    assert_as_worked_out(demo, name, dict([*files.items()][:1]), {"equity_pct": 100}, 10)


@pytest.mark.parametrize("name", list(STRATEGIES)[1:])
@pytest.mark.parametrize("cap", [{}, {"max_leverage": 0.6}], ids=["usual", "capped"])
def test_several_markets_sized_by_risk(demo, files, name, cap):
    assert_as_worked_out(demo, name, files, {"risk_pct": 0.5} | cap, 10)


def test_a_perpetual_pays_the_real_funding_rates(server, exchange):
    start, end = ms("2022-01-01"), ms("2022-03-01")
    bars = real_bars("binance_BTCUSDT_1h", "1h").between(start, end)
    table = np.loadtxt(
        shared_file("flow/binance_BTCUSDT_funding.csv.gz"), delimiter=",", skiprows=1
    )
    paid = [
        (int(t - t % HOUR_MS), rate) for t, rate in table.tolist() if start <= t < end + HOUR_MS
    ]
    exchange.add("BINANCE:BTCUSDT.P", "1h", bars, funding=paid)
    held, window = {"BINANCE:BTCUSDT.P": bars}, {"from": iso(start), "to": iso(end)}
    for name in ("plain", "limit"):
        summary = assert_as_worked_out(
            server, name, held, {"equity_pct": 200}, 20, window, funding=paid
        )
        assert summary["funding"]
