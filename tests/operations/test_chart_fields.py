"""Fields as panes, and the indicators that are made of fields."""

import pytest

from tapeline.core.times import HOUR_MS
from tests.charts.drawing import assert_tidy, words
from tests.fields import world
from tests.fields.world import BINANCE, SPOT

ASKED = {"symbol": SPOT[0], "timeframe": "1h", "bars": 30}


@pytest.fixture
def drawn(server, exchange):
    """`drawn(**arguments)`: each pane's first series, by its bars' opening times."""
    world.fill(exchange, [SPOT[0], BINANCE])

    def series(**asked):
        answer = server.call("generate_chart", **ASKED, **asked, format="series")
        times = [1000 * bar["t"] for bar in answer["bars"]]
        firsts = (
            (one.get("lines") or one["histogram"])[0] for one in answer["indicators"].values()
        )
        return [dict(zip(times, first["values"], strict=True)) for first in firsts]

    return series


def test_funding_is_the_last_rate_settled_before_each_close(drawn):
    as_indicator, as_field = drawn(indicators=["funding"], fields=["funding_rate"])
    for time, value in as_field.items():
        settled = [rate for at, rate in world.funding(BINANCE) if at < time + HOUR_MS]
        assert value == pytest.approx(100 * settled[-1])
    assert as_indicator == as_field


def test_a_flow_stands_under_its_own_bar(drawn):
    [net] = drawn(fields=["cvd"])
    for time, value in net.items():
        bars = [world.bar(market, time) for market in (SPOT[0], BINANCE)]
        assert value == pytest.approx(sum(2 * bar["buy_volume"] - bar["volume"] for bar in bars))


def test_open_interest_is_in_dollars_and_longs_are_a_share(drawn):
    dollars, longs = drawn(indicators=["oi", "long_short"])
    for time in dollars:
        near = range(time - HOUR_MS, time + HOUR_MS, HOUR_MS // 12)
        contracts = dollars[time] / world.bar(SPOT[0], time)["close"]
        assert any(contracts == pytest.approx(world.oi(BINANCE, at)) for at in near)
        assert any(longs[time] == pytest.approx(world.longs(BINANCE, at), abs=1e-4) for at in near)


def test_a_field_with_nothing_to_show_says_why(server, exchange, scenes):
    world.fill(exchange, [SPOT[0]])
    server.result("generate_chart", **ASKED, indicators=["funding"])
    assert words(scenes[0], "legend")[1:] == ["(not applicable)", "n/a"]
    assert_tidy(scenes[0])


def test_a_field_whose_source_fails_is_an_error(server, exchange):
    world.fill(exchange, [SPOT[0], BINANCE])
    exchange.fail("html", "fundingRate")
    assert "Binance" in server.refusal("generate_chart", **ASKED, fields=["funding_rate"])


def test_macro_series_and_sentiment_are_panes(demo, scenes):
    fields = ["macro(DGS10)", "oi.oi_usd", "fear_greed"]
    demo.result("generate_chart", symbol="BTCUSDT", fields=fields, indicators=["fng"])
    legend = words(scenes[0], "legend")
    assert legend[::2] == ["Fear & Greed", *fields] and "n/a" not in legend
    assert_tidy(scenes[0])


@pytest.mark.parametrize(
    ("field", "said"),
    [("macro", "needs a series"), ("oi.nope", "It has oi, oi_usd"), ("oi(x)", "takes no series")],
)
def test_a_wrong_field_is_refused(demo, field, said):
    assert said in demo.refusal("generate_chart", fields=[field])


def test_a_guessed_release_time_is_not_called_an_estimated_value(server, exchange, scenes):
    world.fill(exchange, [SPOT[0]])
    server.result("generate_chart", **ASKED, fields=["fear_greed"])
    assert words(scenes[0], "legend")[1] == "(release times estimated)"
