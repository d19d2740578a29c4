"""Eight jobs of a trader's day, each in at most three calls of a real MCP client, with no retry."""

import io
import json
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pytest import approx

from tapeline.core.times import HOUR_MS, iso
from tests.support.alerts import wait_until_watched
from tests.support.bars import ms, random_bars
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange
from tests.support.receiver import Receiver
from tests.support.runs import finished
from tests.support.server import Server, eventually
from tests.support.shared import shared_file
from tests.tasks import markets
from tests.tasks.markets import BEFORE_THE_CRASH, NOW, SYMBOLS

BTC = "BINANCE:BTCUSDT"
DOTS = "cipher_b().buy and funding_rate.rate_pct < 0"
STRATEGY = f"""\
atrs, hold = input(2.0), input(24)
enter_long({DOTS}, stop=close - atrs * atr(14), max_bars=hold)
"""
REAL_FUNDING = {"from": "2022-03-01", "to": "2024-01-01"}


@pytest.fixture(scope="module", params=["seeded", "real"])
def is_real(request):
    return request.param == "real"


@pytest.fixture(scope="module")
def world(is_real):
    with Exchange(ManualClock(NOW)) as exchange:
        markets.fill(exchange, real=is_real)
        yield exchange


def server_on(exchange, home):
    settings = {"venues": ["BINANCE"], "delivery_allow": "127.0.0.1"}
    return Server(exchange.clock, home=home, upstream_relay=exchange.url, **settings)


@pytest.fixture(scope="module")
def agent(world, tmp_path_factory):
    with server_on(world, tmp_path_factory.mktemp("tasks")) as server:
        yield server


def held(world, instrument, interval, until_ms=NOW):
    bars = world.markets[instrument].bars(interval, until_ms).known_at(until_ms)
    return pd.DataFrame(dict(bars.columns), index=bars.time)


def funding(world):
    return pd.Series(dict(world.markets[f"{BTC}.P"].funding))


def wilder(values):
    return values.ewm(alpha=1 / 14, adjust=False).mean()


def rsi(closes):
    gain, loss = (wilder((sign * closes.diff()).clip(lower=0)) for sign in (1, -1))
    return 100 * gain / (gain + loss)


def atr(bars):
    return wilder(np.fmax(bars.high, bars.close.shift()) - np.fmin(bars.low, bars.close.shift()))


def dots_under_negative_funding(world):
    """Cipher B's strict buy dot, from its published formula."""
    bars = held(world, BTC, "1h")
    price = (bars.high + bars.low + bars.close) / 3
    gap = price - price.ewm(span=9, adjust=False).mean()
    channel = gap / (0.015 * gap.abs().ewm(span=9, adjust=False).mean())
    fast = channel.ewm(span=12, adjust=False).mean()
    slow, strength = fast.rolling(3).mean(), rsi(bars.close)
    low, high = strength.rolling(14).min(), strength.rolling(14).max()
    stochastic = (100 * (strength - low) / (high - low)).rolling(3).mean()
    dots = (fast > slow) & (fast <= slow).shift(fill_value=False) & (slow <= -53)
    rate = funding(world).reindex(bars.index, method="ffill")
    return bars.index[dots & (strength < 30) & (stochastic < 20) & (rate < 0)]


def picture(result):
    [item] = [each for each in result.content if each.type == "image"]
    return Image.open(io.BytesIO(b64decode(item.data)))


def test_a_morning_brief(agent, world, is_real):
    fields = (
        "price_change funding_rate oi options_summary macro_risk macro_net_liquidity fear_greed"
    )
    answer = agent.call("get_market_data", symbol="BTC", **dict.fromkeys(fields.split(), True))
    data = answer["data"]
    assert len(data) == 7 and not {"errors", "unavailable"} & set(answer)
    assert len(json.dumps(answer)) < 5000
    assert not any(said.get("estimated") for said in answer["provenance"].values())
    closes = held(world, BTC, "1h").close
    assert data["price_change"]["price"] == approx(closes.iloc[-1], rel=1e-3)
    day_pct = 100 * (closes.iloc[-1] / closes.iloc[-25] - 1)
    assert data["price_change"]["changes_pct"]["1d"] == approx(day_pct, abs=0.05)
    assert data["funding_rate"]["rate_pct"] == approx(100 * funding(world).loc[:NOW].iloc[-1])
    assert data["oi@1h"][0]["oi"] == markets.open_interest(NOW - NOW % HOUR_MS)
    assert answer["scopes"]["asset:BTC"] == ["options_summary"]
    if is_real:
        chain = pd.DataFrame(markets.real_option_chain()["result"])
        interest = chain.open_interest.groupby(chain.instrument_name.str[-1]).sum()
        ratio = data["options_summary"]["put_call_ratio"]
        assert ratio == approx(interest["P"] / interest["C"])
        assert data["fear_greed"]["value"] == world.data["fng"][ms("2026-03-13")]


def test_which_of_fifty_are_oversold_in_an_uptrend_with_a_chart(agent, world):
    scan = agent.call(
        "scan_markets",
        symbols=SYMBOLS,
        timeframe="1d",
        where="rsi(close, 14) < 50 and close > sma(close, 200)",
        columns=["rsi(close, 14)"],
        sort="rsi(close, 14)",
    )
    expected = {}
    for instrument in (each for each in world.markets if not each.endswith(".P")):
        closes = held(world, instrument, "1d").close
        if rsi(closes).iloc[-1] < 50 and closes.iloc[-1] > closes.iloc[-200:].mean():
            expected[instrument] = rsi(closes).iloc[-1]
    assert (scan["scanned"], scan["skipped"]) == (50, []) and len(expected) > 1
    assert [row["symbol"] for row in scan["rows"]] == sorted(expected, key=expected.get)
    best = scan["rows"][0]
    chart = agent.result(
        "generate_chart", symbol=best["symbol"], timeframe="1d", indicators=["rsi"], format="both"
    )
    assert picture(chart).size == (1920, 1080)
    drawn = json.loads(chart.content[1].text)["indicators"]["rsi"]["last"]["value"]
    assert drawn == approx(best["rsi(close, 14)"]) == approx(expected[best["symbol"]], rel=1e-5)


def test_what_followed_buy_dots_when_funding_was_negative(agent, world):
    source = f"study({DOTS}, horizons=[24])"
    run = finished(agent, source=source, instrument="BTCUSDT", window=REAL_FUNDING)
    bars = held(world, BTC, "1h", ms("2024-01-01")).loc[ms("2022-03-01") :]
    returns = (100 * (bars.close.shift(-24) / bars.open.shift(-1) - 1)).dropna()
    followed = returns[returns.index.isin(dots_under_negative_funding(world))]
    [row], [baseline] = run["summary"]["horizons"], run["summary"]["baseline"]
    assert row["n"] == len(followed) > 5
    assert row["mean_pct"] == approx(followed.mean(), rel=1e-4)
    assert baseline["mean_pct"] == approx(returns.mean(), rel=1e-4)


def test_a_sweep_with_a_stop_says_whether_its_best_is_luck(agent, world):
    sweep = {"atrs": [1, 2, 3, 4], "hold": [6, 24, 72]}
    run = finished(agent, source=STRATEGY, instrument="BTCUSDT", window=REAL_FUNDING, sweep=sweep)
    verdict = run["summary"]["sweep"]
    assert (verdict["settings_tried"], verdict["significant"]) == (12, False)
    assert "not significant" in verdict["verdict"]
    trades = agent.call("get_run", run=run["id"], table="trades")["trades"]
    bars, dots = held(world, BTC, "1h"), dots_under_negative_funding(world)
    stops = bars.close - verdict["best"]["atrs"] * atr(bars)
    assert {"stop", "max_bars"} <= {trade["reason"] for trade in trades}
    for trade in trades:
        signal_ms = ms(trade["entry_time"]) - HOUR_MS
        assert signal_ms in dots
        if trade["reason"] == "stop":
            assert trade["exit_price"] == approx(stops[signal_ms] * (1 - 2e-4))


def test_the_same_strategy_alerts_a_webhook_and_is_bought_on_paper(world, is_real, tmp_path):
    signal_ms = int(dots_under_negative_funding(world)[-1])
    bars = held(world, BTC, "1h")
    price, stop = bars.close[signal_ms], (bars.close - 4 * atr(bars))[signal_ms]
    clock = ManualClock(signal_ms + HOUR_MS - 10_000)
    with Exchange(clock) as exchange, Receiver() as hook:
        markets.fill(exchange, real=is_real)
        exchange.add(BTC, book=([(price - 1, 50)], [(price, 50)]))
        with server_on(exchange, tmp_path) as agent:
            agent.call("save_watchlist", name="majors", symbols=["BTCUSDT", "ETHUSDT"])
            alert = agent.call(
                "set_alert",
                watchlist="majors",
                condition={"script": STRATEGY, "settings": {"atrs": 4}},
                deliver_to=[f"{hook.url}/dots"],
            )
            wait_until_watched(agent)
            assert not hook.requests
            clock.advance(20)

            def of_btc():
                sent = (request.json["data"] for request in hook.requests)
                return [data for data in sent if data["instrument"] == BTC]

            [firing] = eventually(of_btc)
            assert firing["alert_id"] == alert["alert_id"]
            assert (firing["event"], firing["bar_time"]) == ("enter_long", iso(signal_ms))
            assert firing["payload"] == {"stop": approx(stop)}
            order = agent.call(
                "place_order",
                symbol=firing["instrument"],
                side="buy",
                type="market",
                risk_pct=1,
                stop_loss=firing["payload"]["stop"],
            )
            assert (order["status"], order["fill_price"]) == ("Filled", price)
            at_risk = order["quantity"] * (price - order["stop_loss"])
            assert 1000 - 0.001 * (price - stop) < at_risk <= 1000


def test_just_before_the_crash_with_no_later_knowledge(agent, world, is_real, tmp_path):
    """The answers are those of a server whose clock stands at that moment."""

    def looks(server, **as_of):
        fields = {"klines": 24, "price_change": True, "funding_rate": 3, "fear_greed": True}
        asked = {"symbol": "BTCUSDT", **as_of}
        chart = server.result("generate_chart", fields=["funding_rate"], **asked)
        return (
            server.call("get_market_data", **fields, **asked)["data"],
            server.call("get_indicators", indicators=["rsi", "cipher_b"], **asked)["indicators"],
            picture(chart).tobytes(),
        )

    seen = looks(agent, as_of=iso(BEFORE_THE_CRASH))
    assert seen[0]["klines@1h"][0]["time"] == "2025-10-10T19:00:00.000Z"
    with Exchange(ManualClock(BEFORE_THE_CRASH + 30_000)) as exchange:
        markets.fill(exchange, real=is_real)
        with server_on(exchange, tmp_path) as then:
            known = looks(then)
    # That server also sees the 30 seconds since.
    assert seen[0].pop("price_change")["price"] == seen[0]["klines@1h"][0]["close"]
    del known[0]["price_change"]
    assert seen == known


def metatrader_export():
    bars = random_bars(6000, price=4000)
    table = pd.DataFrame(dict(bars.columns), index=pd.to_datetime(bars.time, unit="ms"))
    table = table[["open", "high", "low", "close", "trades"]].rename(columns={"trades": "tickvol"})
    table.insert(0, "time", table.index.strftime("%H:%M:%S"))
    table.insert(0, "date", table.index.strftime("%Y.%m.%d"))
    table.columns = [f"<{name.upper()}>" for name in table]
    return table.to_csv(sep="\t", index=False).encode()


def test_a_rule_on_a_metatrader_export_with_its_trades_as_csv(agent, is_real):
    export = shared_file("exports/mt5_bars.csv").read_bytes() if is_real else metatrader_export()
    agent.http.post("/v1/files?symbol=XAUUSD", content=export).raise_for_status()
    rule = "enter_long(crossover(close, sma(close, 10)))\nexit_long(close < sma(close, 10))"
    assert "FILE:XAUUSD (your import)" in agent.refusal(
        "get_market_data", symbol="XAUUSD", klines=1
    )
    run = finished(agent, source=rule, instrument="FILE:XAUUSD", costs={"slippage_bps": 0})
    pages, cursor = [], "0"
    while cursor:
        page = agent.call("get_run", run=run["id"], csv=True, limit=1000, cursor=cursor)
        pages.append(pd.read_csv(io.StringIO(page["csv"])))
        cursor = page["next_cursor"]
    bars = pd.read_csv(io.BytesIO(export), sep="\t")
    gap = (bars["<CLOSE>"] - bars["<CLOSE>"].rolling(10).mean()).round(6)
    entries = bars["<OPEN>"].shift(-1)[(gap > 0) & (gap.shift() <= 0)].dropna()
    assert pd.concat(pages).entry_price.tolist() == entries.tolist()
    assert len(pages) == 1 if is_real else len(pages) > 1
