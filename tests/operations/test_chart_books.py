"""A paper book on a chart."""

import pytest

from tapeline.core.times import iso
from tests.charts.drawing import assert_tidy, axis, edges, shapes, words
from tests.fields import world

ORDER = {"symbol": "ETHUSDT", "type": "market"}
CHART = {"book": "Main", "timeframe": "1h", "bars": 40}


@pytest.fixture
def traded(serve, clock):
    """A server whose book bought 3, and sold 1 five hours later. Also the two fills' prices."""
    server = serve(demo=True)
    server.call("place_order", **ORDER, side="buy", quantity=3)
    clock.advance(5 * 3600)
    server.call("place_order", **ORDER, side="sell", quantity=1)
    lines = server.http.get("/v1/books/main/ledger").json()["data"]
    return server, [line["price"] for line in reversed(lines) if line["kind"] == "fill"]


def test_fills_the_position_and_resting_orders_are_drawn(traded, scenes):
    server, (bought, sold) = traded
    limit = round(sold * 0.99)
    server.call("place_order", **ORDER | {"type": "limit"}, side="buy", quantity=1, price=limit)
    server.result("generate_chart", **CHART)
    [scene] = scenes
    x, y = edges(scene, "wicks")[:, 0], axis(scene)
    [buy], [sell] = shapes(scene, "marks buy"), shapes(scene, "marks sell")
    assert [*buy.x, *sell.x] == pytest.approx([x[-6], x[-1]], abs=2)
    tips = [buy.y[0] - 1.1 * buy.radius, sell.y[0] + 1.1 * sell.radius]
    assert tips == pytest.approx([y(bought), y(sold)], abs=2)
    assert {"SIM:ETHUSDT", "PAPER", "Book main: long 2"} <= {*words(scene)}
    lines = {one.role: one.y[0] for one in shapes(scene, "level")}
    assert lines == pytest.approx({"level Long": y(bought), "level Buy limit": y(limit)}, abs=2)
    assert_tidy(scene)


def test_a_chart_of_the_past_has_only_the_fills_of_then(traded, clock):
    server, (bought, _) = traded
    then = iso(clock.now_ms() - 2 * 3_600_000)
    book = server.call("generate_chart", **CHART, as_of=then, format="summary")["indicators"][
        "book"
    ]
    assert [(one["label"], one["y"]) for one in book["signals"]] == [("buy", bought)]
    assert book["paper"] and "hlines" not in book


def test_a_fill_after_the_last_closed_bar_is_counted(traded, scenes):
    traded[0].result("generate_chart", **CHART, live=False)
    assert "(1 more after the last bar)" in words(scenes[0])


def test_a_book_is_only_its_accounts_and_needs_the_scope(traded):
    server, _ = traded
    assert "no order yet" in server.user("bob").refusal("generate_chart", **CHART)
    assert "No paper book" in server.user("bob").refusal("generate_chart", **CHART, symbol="ETH")
    assert "paper:read" in server.user(scopes=["market:read"]).refusal("generate_chart", **CHART)


def test_an_order_that_walks_the_order_book_is_one_mark_at_its_mean_price(server, exchange):
    world.fill(exchange, world.SPOT[:1])
    exchange.add(world.SPOT[0], book=([(49_990, 9)], [(50_010, 1), (50_040, 9)]))
    server.call("place_order", symbol=world.SPOT[0], type="market", side="buy", quantity=1.5)
    [position] = server.call("get_positions")
    book = server.call("generate_chart", **CHART, format="summary")["indicators"]["book"]
    assert len(server.http.get("/v1/books/main/ledger").json()["data"]) > 2
    assert [one["y"] for one in book["signals"]] == pytest.approx([position["entry_price"]])
