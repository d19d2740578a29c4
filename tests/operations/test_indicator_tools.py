"""`list_indicators` and `get_indicators`, through the real server."""

import json

import numpy as np
import pytest

from tapeline.indicators.chart_names import CHART_NAMES
from tapeline.language import Catalogue, compile_script
from tests.indicators.harness import NAMES, output
from tests.support.bars import random_bars

# chartgen's names, then their aliases, their defaults and their lines.
CHARTGEN = {
    "ema_stack": ("ema", {}, "EMA 8, EMA 21, EMA 50, EMA 200"),
    "bbands": ("bollinger", {"period": 20, "std_dev": 2}, "BB Upper, BB Mid, BB Lower"),
    "keltner": ("", {"period": 20, "multiplier": 1.5}, "KC Upper, KC Mid, KC Lower"),
    "donchian": ("", {"period": 20}, "DC Upper, DC Mid, DC Lower"),
    "vwap": ("", {}, "VWAP"),
    "vwap_bands": ("", {"std_dev": 2}, "VWAP Upper, VWAP, VWAP Lower"),
    "supertrend": ("", {"period": 10, "multiplier": 3}, ""),
    "sar": ("parabolic_sar", {"af_start": 0.02, "af_step": 0.02, "af_max": 0.2}, ""),
    "ichimoku": (
        "",
        {"tenkan": 9, "kijun": 26, "senkou_b": 52},
        "Tenkan, Kijun, Senkou A, Senkou B",
    ),
    "heikin_ashi": ("ha", {}, ""),
    "pivot": ("pivot_points", {}, "Pivot, R1, S1, R2, S2"),
    "volume_profile": ("vp vpvr", {"bins": 24, "range_bars": None, "side": "left"}, ""),
    "session_vp": ("svp session_volume_profile", {"bins": 24}, "POC, VAH, VAL"),
    "hvn_lvn": ("vp_nodes volume_nodes", {"bins": 48, "neighborhood": 2, "top_n": None}, ""),
    "naked_poc": ("npoc", {"bins": 24, "max_sessions": 20, "include_current": True}, ""),
    "tpo": ("market_profile", {"bins": 32, "side": "right", "opacity": 0.35}, ""),
    "cipher_b": ("", {"dot_mode": "strict", "wt_oversold": -53}, "WT1, WT2, RSI, Stoch K, Stoch D"),
    "wavetrend": ("", {"ch_len": 9, "avg_len": 12}, "WT1, WT2"),
    "macd": ("", {"fast": 12, "slow": 26, "signal": 9}, "MACD, Signal"),
    "rsi": ("", {"length": 14}, "RSI"),
    "stoch": ("stochastic", {"period": 14, "k_smooth": 3, "d_smooth": 3}, "%K, %D"),
    "atr": ("", {"period": 14}, "ATR"),
    "roc": ("", {"period": 14}, "ROC"),
    "mfi": ("", {"period": 14}, "MFI"),
    "williams_r": ("willr", {"period": 14}, "%R"),
    "adx": ("", {"period": 14}, "ADX, +DI, -DI"),
    "cci": ("", {"period": 20}, "CCI"),
    "cmf": ("", {"period": 20}, "CMF"),
    "histvol": ("hv", {"period": 20}, "HV"),
    "obv": ("", {}, "OBV"),
    "ad": ("ad_line", {}, "A/D"),
    "kalman_volume": ("kalman kvf", {"vzo_length": 70, "k": 0.06, "sig_length": 10}, ""),
    "rsi_mfi_stoch": ("rsi_combo combo", {"stoch_k": 14}, "RSI, MFI, Stoch K, Stoch D"),
    "cvd": ("", {}, "CVD"),
    "funding": ("funding_rate", {}, ""),
    "oi": ("open_interest", {}, "OI"),
    "long_short": ("ls_ratio", {}, "Long, Short"),
    "fear_greed": ("fng", {}, "F&G"),
}
FROM_FIELDS = ["funding", "oi", "long_short", "fear_greed"]


def latest(server, *indicators, **arguments):
    asked = {"symbol": "BTCUSDT", "indicators": list(indicators)} | arguments
    return server.call("get_indicators", **asked)["indicators"]


def test_the_first_page_has_chartgens_38_and_names_all_the_others(demo):
    answer = demo.call("list_indicators")
    assert "truncated" not in answer
    entries = answer["indicators"]
    assert [entry["name"] for entry in entries[:38]] == list(CHARTGEN)
    assert [entry["type"] for entry in entries[:38]] == (
        ["overlay"] * 16 + ["panel"] * 17 + ["external"] * 5
    )
    for entry, (aliases, defaults, _) in zip(entries, CHARTGEN.values(), strict=False):
        assert {*aliases.split()} <= {*entry.get("aliases", ())}
        listed = {one["name"]: one["default"] for one in entry.get("configurable_params", ())}
        assert defaults.items() <= listed.items()
    assert (
        len(entries) + len(answer["names_on_later_pages"].split()) == answer["total"] == len(NAMES)
    )


def test_pages_hold_every_indicator_once_even_when_they_are_cut(demo):
    names, asked = [], {"limit": 1000}
    while asked.get("cursor", True):
        answer = demo.call("list_indicators", **asked)
        names += [entry["name"] for entry in answer["indicators"]]
        asked["cursor"] = answer["next_cursor"]
    assert names == [one.name for one in CHART_NAMES]


def test_the_catalogue_is_a_resource_whose_calls_are_valid_in_scripts(demo):
    reply = demo.rpc("resources/read", {"uri": "tapeline://catalogue/indicators"})
    entries = json.loads(reply.json()["result"]["contents"][0]["text"])["indicators"]
    assert len(entries) == len(NAMES)
    for entry in entries:
        if entry["type"] not in ("helper", "external"):
            name = (entry.get("outputs") or entry["signals"])[0]
            assert compile_script(f"plot({entry['script']}.{name})", Catalogue(), {}).plots


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("RSI", "rsi"),
        ("bollinger", "bbands"),
        ("volume profile", "volume_profile"),
        ("green_dot", "cipher_b"),
        ("morning star", "cdl_morning_doji_star"),
        ("supertrnd", "supertrend"),
        ("ema", "ema"),
    ],
)
def test_search(demo, query, first):
    assert demo.call("list_indicators", query=query)["indicators"][0]["name"] == first


def test_chartgens_lines_have_their_labels_in_order(demo):
    names = [name for name in CHARTGEN if name not in FROM_FIELDS]
    for name, found in latest(demo, *names, bars=50).items():
        labels = [line["label"] for line in found.get("lines", ())]
        assert ", ".join(labels).startswith(CHARTGEN[name][2])
        assert None not in [line["last_value"] for line in found.get("lines", ())]
        assert found["is_overlay"] == (names.index(name) < 16)


def test_every_indicator_can_be_asked_for(demo):
    names = [one.name for one in CHART_NAMES[38:] if not one.needs_script]
    for at in range(0, len(names), 40):
        found = latest(demo, *names[at : at + 40], bars=5, interval="1d")
        assert list(found) == names[at : at + 40]
        assert all(one["last"] for one in found.values())


def test_values_and_signals_are_those_of_the_whole_history(server, exchange):
    bars = random_bars(1356)
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    answer = server.call(
        "get_indicators", symbol="btc/usdt", interval="1h", indicators=["macd", "supertrend"]
    )
    assert answer | {"indicators": 0, "provenance": 0} == {
        "symbol": "btc/usdt",
        "instrument": "BINANCE:BTCUSDT",
        "interval": "1h",
        "source": "fetched",
        "bars": 200,
        "indicators": 0,
        "provenance": 0,
    }
    macd, trend = answer["indicators"].values()
    assert macd["histogram"][0]["last_value"] == pytest.approx(output("macd.histogram", bars)[-1])
    flips = np.flatnonzero(output("supertrend.flip_up", bars)[-200:]).tolist()
    assert [one["x"] for one in trend["signals"] if one["label"] == "flip_up"] == flips != []
    assert trend["decorative_dots"] == 200


def test_two_of_one_indicator_both_answer(demo):
    found = latest(demo, "rsi", {"name": "rsi", "length": 21}, "rsi(21)", "sma(volume, 5)")
    assert {key: one["label"] for key, one in found.items()} == {
        "rsi": "RSI(14)",
        "rsi_2": "RSI(21)",
        "rsi(21)": "RSI(21)",
        "sma(volume, 5)": "SMA(volume, 5)",
    }
    assert found["rsi"]["last"] != found["rsi_2"]["last"] == found["rsi(21)"]["last"]


def test_a_profile_covers_the_bars_asked_for(demo):
    [found] = latest(demo, "vp", bars=60).values()
    [same] = latest(demo, {"name": "vp", "range_bars": 60}).values()
    assert [line["label"] for line in found["hlines"]] == ["POC", "VAH", "VAL"]
    assert found["hlines"] == same["hlines"]
    assert found["hbars_top"][0] == {"y": found["hlines"][0]["y"], "weight": 0.25}
    assert (len(found["hbars_top"]), found["hbars_count"]) == (5, 24)


def test_every_problem_is_in_one_refusal(demo):
    indicators = ["cypher_b", {"name": "rsi", "length": 0}, "atr(1, 2)", "crossover", 7, "bb(x=1)"]
    message = demo.refusal("get_indicators", symbol="BTCUSDT", indicators=indicators)
    for part in (
        "indicators[0].name: unknown indicator 'cypher_b'. Did you mean cipher_b?",
        "indicators[1].length: must be a whole number from 2 to 10000, not 0.",
        "atr takes at most 1",
        "only a script",
        "indicators[4].name",
        "It takes period, std_dev, source.",
    ):
        assert part in message
    assert "indicators" in demo.refusal("get_indicators", symbol="BTCUSDT", indicators=[])
