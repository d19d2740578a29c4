"""`generate_chart` through MCP, REST and the command line."""

import io
import json
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from tapeline.charts import png
from tapeline.core.caller import OWNER
from tapeline.core.times import HOUR_MS, iso
from tapeline.operations.charting.firings import draw_firing
from tests.charts.drawing import assert_tidy, axis, shapes, words
from tests.indicators.harness import output
from tests.support.bars import ms, random_bars
from tests.support.command import tapeline

BARS = random_bars(1356)  # The last one closes half an hour before the clock's time.
HOURLY = {"symbol": "BTCUSDT", "timeframe": "1h"}
SMALL = {"width": 640, "height": 400}


@pytest.fixture
def market(server, exchange):
    exchange.add("BINANCE:BTCUSDT", "1h", BARS)
    return server


def size(image):
    return Image.open(io.BytesIO(image)).size


def series(server, **asked):
    reply = server.http.post("/v1/chart", json={"format": "series"} | HOURLY | asked)
    assert reply.status_code == 200, reply.text
    return reply.json()


def test_with_no_arguments_it_draws_a_simulated_market_and_says_so(server, scenes):
    [item] = server.result("generate_chart").content
    assert (item.type, item.mime_type) == ("image", "image/png")
    assert size(b64decode(item.data)) == (1920, 1080) and len(item.data) < 700_000
    said = {*words(scenes[0])}
    assert {"SIM:BTCUSDT", "4h", "SIMULATED DATA", "EMA", "Cipher B", "MACD(12, 26, 9)"} <= said
    assert_tidy(scenes[0])


def test_mcp_and_rest_give_one_image_under_either_of_chartgens_names(market):
    ours = HOURLY | SMALL | {"indicators": ["bbands", {"name": "rsi", "length": 21}]}
    theirs = SMALL | {"ticker": "BTCUSDT", "interval": "1h", "panels": "bbands,rsi(21)"}
    image, text = market.result("generate_chart", **ours, format="both").content
    reply = market.http.get("/v1/chart", params=theirs)
    assert (reply.headers["content-type"], reply.content) == ("image/png", b64decode(image.data))
    assert json.loads(text.text) == market.call("generate_chart", **ours, format="summary")


def test_the_summary_has_chartgens_shape(market):
    answer, shown = market.call("generate_chart", **HOURLY, format="summary"), BARS.last(200)
    price, last = (
        answer["price"],
        {x: BARS[x][-1] for x in ("open", "high", "low", "close", "volume")},
    )
    assert (answer["symbol"], answer["interval"], price["bars"]) == ("BTCUSDT", "1h", 200)
    assert price["first"]["date"] == str(shown.time[0] // 1000)
    assert last.items() <= price["last"].items()
    assert price["range"] == {"high": shown["high"].max(), "low": shown["low"].min()}
    assert price["total_volume"] == pytest.approx(shown["volume"].sum())
    assert price["change_pct"] == pytest.approx(100 * (last["close"] / shown["open"][0] - 1))
    assert list(answer["indicators"]) == ["ema_stack", "cipher_b", "macd"]
    cipher = answer["indicators"]["cipher_b"]
    assert {"label", "is_overlay", "y_range", "lines", "signals", "hlines", "fills_count"} <= {
        *cipher
    }


def test_the_series_has_chartgens_shape_and_nothing_from_later_bars(market):
    answer = series(market, indicators=["macd", "ichimoku", "vp", "cipher_b"], bars=500)
    assert answer["bars"][-1] == {"t": BARS.time[-1] // 1000} | {
        name[0]: BARS[name][-1] for name in ("open", "high", "low", "close", "volume")
    }
    macd, cloud, profile, cipher = answer["indicators"].values()
    assert_allclose(macd["histogram"][0]["values"], output("macd.histogram", BARS)[-500:], 1e-8)
    assert [line["label"] for line in cloud["lines"]] == ["Tenkan", "Kijun", "Senkou A", "Senkou B"]
    assert_allclose(cloud["fills"][0]["y1"], output("ichimoku.senkou_a", BARS)[-500:])
    assert {*profile["hbars"][0]} == {"y", "height", "width", "offset", "left"}
    assert max(bar["width"] for bar in profile["hbars"]) == 0.25
    signal, line = cipher["signals"][-1], cipher["divlines"][-1]
    assert signal["t"] == answer["bars"][signal["x"]]["t"]
    assert line["t2"] == answer["bars"][line["x2"]]["t"]
    assert line["y2"] == cipher["lines"][1]["values"][line["x2"]]


def test_a_series_that_is_cut_keeps_its_lines_in_step_and_can_be_continued(market):
    asked = HOURLY | {"format": "series"}
    first = market.call("generate_chart", **asked)
    cut = first["truncated"]["lists"]["bars"]
    lines = [line for one in first["indicators"].values() for line in one["lines"]]
    assert {len(line["values"]) for line in lines} == {len(first["bars"])} == {cut["shown"]}
    rest = market.call("generate_chart", **asked, **cut["next"])
    assert rest["bars"][0] == series(market)["bars"][cut["shown"]]


@pytest.mark.parametrize(
    ("window", "first", "last"),
    [
        ({"from": "2025-02-01", "to": "2025-02-03"}, "2025-02-01T00:00", "2025-02-02T23:00"),
        ({"from": "2d"}, "2025-03-01T13:00", "2025-03-03T11:00"),
        ({"to": "2025-02-03", "bars": 5}, "2025-02-02T19:00", "2025-02-02T23:00"),
        ({"as_of": "2025-02-03T00:30Z", "bars": 5}, "2025-02-02T19:00", "2025-02-02T23:00"),
    ],
)
def test_a_time_window(market, window, first, last):
    answer = series(market, **window, script="plot(close)")
    assert [answer["bars"][at]["t"] * 1000 for at in (0, -1)] == [ms(first), ms(last)]
    [line] = answer["indicators"]["script"]["lines"]
    assert line["values"] == [bar["c"] for bar in answer["bars"]]


def test_a_forming_bar_is_drawn_only_when_asked_for_and_is_said_to_be_open(demo, scenes):
    for live in (False, True):
        demo.result("generate_chart", **HOURLY, live=live)
    assert "3 Mar 2025 11:00 UTC" in words(scenes[0])
    assert {"3 Mar 2025 12:00 UTC", "LAST BAR STILL OPEN"} <= {*words(scenes[1])}


def test_a_scripts_plots_find_their_panes_and_its_events_their_bars(market):
    script = """
length = input(20)
fast, strength = ema(close, length), rsi(close, 14)
plot(fast)
plot(fast - 2 * atr(14), name="stop")
plot(strength)
plot(sma(strength, 9), name="smooth")
plot(70)
plot(volume, panel="flow")
event("dip", strength < 35)
"""
    found = series(market, script=script, settings={"length": 10})["indicators"]
    assert {key: [line["label"] for line in one["lines"]] for key, one in found.items()} == {
        "script": ["fast", "stop"],
        "strength": ["strength", "smooth"],
        "flow": ["volume"],
    }
    assert [one["is_overlay"] for one in found.values()] == [True, False, False]
    assert found["strength"]["hlines"] == [{"y": 70}]
    assert_allclose(found["script"]["lines"][0]["values"], output("ema(10)", BARS)[-200:])
    is_low = output("rsi", BARS)[-201:] < 35
    dips = np.flatnonzero(is_low[1:] & ~is_low[:-1]).tolist()
    assert [signal["x"] for signal in found["script"]["signals"]] == dips != []


def test_a_bare_condition_is_drawn_with_the_indicators_that_it_reads(market):
    found = series(market, script="crossover(close, ema(close, 50)) and rsi(hlc3, 7) > 50")
    labels = [one["label"] for one in found["indicators"].values()]
    assert labels == ["EMA(50)", "RSI(hlc3, 7)", "Script"]


def test_a_saved_script_needs_the_scope_to_read_it(market):
    market.call("save_script", slug="mine", source="plot(sma(close, 5))")
    assert series(market, script="mine")["indicators"]["script"]["label"] == "mine@1"
    reader = market.user(scopes=["market:read"])
    assert "scripts:read" in reader.refusal("generate_chart", **HOURLY, script="mine")


def test_another_symbol_is_rebased_on_the_first_bar_that_both_have(market, exchange):
    other = random_bars(150, start="2025-02-25T06:00", seed=4, price=3000)
    exchange.add("BINANCE:ETHUSDT", "1h", other)
    [found] = series(market, compare=["ETHUSDT"])["indicators"].values()
    values = found["lines"][0]["values"]
    assert values[:50] == [None] * 50
    assert_allclose(values[50:], other["close"] / other["close"][0] * BARS["close"][-150])
    assert found["change_pct"] == pytest.approx(100 * (other["close"][-1] / other["close"][0] - 1))


def test_a_simulated_comparison_on_real_bars_says_so(market, scenes):
    market.result("generate_chart", **HOURLY, compare=["SIM:ETHUSDT"], levels=[90, {"price": 95}])
    assert "(simulated)" in words(scenes[0], "legend")
    assert {"90.00", "95.00"} <= {*words(scenes[0], "tag")}


def test_svg_cannot_run_anything(market):
    levels = [{"price": 100, "label": "<script>"}]
    reply = market.http.post("/v1/chart", json=HOURLY | {"format": "svg", "levels": levels})
    assert reply.headers["content-type"] == "image/svg+xml"
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert "<script> 100.00" in ElementTree.fromstring(reply.content).itertext()


def test_a_failed_fetch_is_an_error_and_stored_bars_are_marked_stale(
    market, exchange, clock, scenes
):
    market.result("generate_chart", **HOURLY)
    clock.advance(7200)
    exchange.fail("html", "klines")
    market.result("generate_chart", **HOURLY)
    assert "STALE DATA" in words(scenes[1]) and "STALE DATA" not in words(scenes[0])
    assert "Binance" in market.refusal("generate_chart", symbol="BTCUSDT", timeframe="5m")
    assert len(scenes) == 2


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"width": 5000}, "width: It should be less than or equal to 4096"),
        ({"height": 0}, "height"),
        ({"bars": 20_001}, "20000"),
        ({"indicators": ["rsi"] * 9}, "at most 8 panes"),
        ({"indicators": ["rsi"] * 8, "height": 300}, "does not fit"),
        ({"indicators": ["rsi"] * 41}, "at most 40"),
        ({"indicators": [{"name": "sma", "period": 0}]}, "indicators[0].period"),
        ({"panels": ["rsii"]}, "Did you mean rsi"),
        ({"timeframe": "1m", "from": "30d"}, "over 20,000 1m bars"),
        ({"from": "2025-02-02", "to": "2025-02-01"}, "before `to`"),
        ({"from": "2001-01-01", "to": "2001-02-01"}, "no closed 4h bars"),
        ({"symbol": "NOPEUSDT"}, "Unknown symbol"),
        ({"ticker": "ETHUSDT"}, "another name for symbol"),
        ({"compare": ["NOPEUSDT"]}, "Unknown symbol"),
        ({"script": "plot(emaa(close, 5))"}, "ema"),
        ({"fields": ["kline"]}, "Did you mean klines"),
        ({"levels": ["high"]}, "levels[0].price"),
        ({"format": "jpeg"}, "'png', 'summary', 'both', 'series' or 'svg'"),
        ({"indicators": [{"name": "vp", "color_up": '"/><a'}]}, "a colour like #26a69a"),
    ],
)
def test_a_refusal_names_its_cause(demo, asked, said):
    assert said in demo.refusal("generate_chart", **{"symbol": "BTCUSDT"} | asked)


def test_other_calls_are_answered_while_a_chart_is_painted(demo, monkeypatch):
    painting, may_finish, paint = threading.Event(), threading.Event(), png.paint

    def slow_paint(scene):
        painting.set()
        assert may_finish.wait(30)
        return paint(scene)

    monkeypatch.setattr(png, "paint", slow_paint)
    with ThreadPoolExecutor(1) as pool:
        chart = pool.submit(demo.http.get, "/v1/chart", params=SMALL)
        assert painting.wait(30)
        assert demo.call("get_market_data", symbol="BTCUSDT", timeframe="1h", klines=3)["data"]
        may_finish.set()
        assert size(chart.result().content) == (640, 400)


@pytest.mark.parametrize(
    ("firing", "legend"),
    [({"level": 101.5}, "▼ fired"), ({"source": "supertrend(10, 2).flip_up"}, "Supertrend(10, 2)")],
)
def test_a_firings_chart_ends_with_the_bar_that_fired(market, scenes, firing, legend):
    at_ms = int(BARS.available[-30]) - (HOUR_MS // 2 if "level" in firing else 0)
    firing = firing | {"instrument": "BINANCE:BTCUSDT", "interval": "1h", "at_ms": at_ms}
    assert size(market.run(lambda parts: draw_firing(parts, OWNER, firing))) == (1280, 800)
    [scene], bar_time = scenes, iso(int(BARS.time[-30]))
    assert f"2 Mar 2025 {bar_time[11:16]} UTC" in words(scene) and legend in words(scene)
    assert 0 < axis(scene)(BARS["high"][-30]) - shapes(scene, "marks fired")[0].y[0] < 30
    assert ("Alert 101.50" in words(scene)) == ("level" in firing)
    assert_tidy(scene)


def test_the_command_takes_chartgens_flags_and_draws_the_same_chart(market, tmp_path):
    remote = {"url": market.url, "token": market.key}
    flags = "-s BTCUSDT -i 1h -n 50 -p rsi -p ema(9) --width 640 --height 400 --source binance"
    done = tapeline("chart", *flags.split(), "-o", tmp_path / "a.png", "--json", **remote)
    assert list(json.loads(done.stdout)["indicators"]) == ["rsi", "ema(9)"]
    asked = HOURLY | SMALL | {"bars": 50, "indicators": "rsi,ema(9)"}
    assert (tmp_path / "a.png").read_bytes() == market.http.get("/v1/chart", params=asked).content


def test_the_command_needs_no_server(tmp_path):
    (tmp_path / "rule.tl").write_text("plot(sma(close, 5), name='five')", "utf-8-sig")
    flags = ["--script", tmp_path / "rule.tl", "--level", "Stop=60000", "-o", tmp_path / "a.svg"]
    tapeline("chart", "--demo", *flags)
    said = " ".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert "SIMULATED DATA" in said and "five: " in said and "Stop 60,000" in said


@pytest.mark.parametrize(
    ("plotted", "on_prices"),
    [
        ("anchored_vwap(crossover(close, sma(close, 50)))", True),
        ("value_when(rsi(close, 14) > 60, close)", True),
        ("value_when(close > open, rsi(close, 14))", False),
        ("sarext()", False),
    ],
)
def test_a_plot_is_on_the_prices_only_if_its_values_are_prices(demo, plotted, on_prices):
    answer = demo.call("generate_chart", script=f"plot({plotted})", format="summary")
    assert [one["is_overlay"] for one in answer["indicators"].values()] == [on_prices]
