"""Orders placed by hand, from the tool call through a venue's book and stream to the ledger."""

from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest

from tests.support.alerts import Stream
from tests.support.paper import FREE, PERP, SPOT, audit, has, ledger


def test_a_market_order_walks_the_book_and_pays_its_fee(database_url, pit):
    pit.book([(99, 5)], [(101, 1), (102, 2), (105, 9)])
    placed = pit.order("buy", 4, symbol="btc/usdt")
    assert has(placed, status="Filled", fill_price=102.5, fee=0.41, priced_by="book", paper=True)
    assert [(fill["price"], fill["quantity"]) for fill in audit(pit.server)] == [
        (101, 1),
        (102, 2),
        (105, 1),
    ]
    [order] = pit.server.call("get_orders")
    assert has(order, id=str(UUID(placed["order_id"])), symbol="btc/usdt", side="buy", quantity=4)
    assert has(order, type="market", state="Filled", instrument=SPOT, paper=True)
    [position] = pit.positions()
    assert has(position, symbol="btc/usdt", side="long", quantity=4, entry_price=102.5)
    assert has(position, current_price=100, unrealized_pnl=-10, paper=True)
    assert has(pit.order("sell", 1), fill_price=99, fee=0.099)
    balance = pit.balance()
    assert has(balance, cash=100_000 - 410 + 99 - 0.509, realized_pnl=-3.5, unrealized_pnl=-7.5)
    assert has(balance, fees=0.509, equity=100_000 - 11.509, paper=True)


def test_only_an_order_that_needs_the_whole_book_asks_for_it(pit):
    pit.book([(99, 5)], [(100 + level, 1) for level in range(150)])
    assert pit.order("buy", 3)["fill_price"] == 101
    assert pit.exchange.count("limit=5000") == 0
    assert pit.order("buy", 121)["fill_price"] == 160


def test_a_new_book_has_its_starting_cash_and_nothing_else(pit):
    assert has(pit.balance(), cash=100_000, equity=100_000, drawdown_pct=0, fees=0, book="main")
    assert pit.server.call("get_orders") == pit.positions() == []


def test_without_an_order_book_the_last_trade_stands_in_and_the_answer_says_so(pit):
    placed = pit.order("buy", 1)
    assert has(placed, fill_price=100.02, priced_by="trade")
    assert "order book could not be read" in placed["notes"][0]


def test_a_limit_rests_holds_its_cash_and_fills_at_its_own_price(database_url, pit):
    placed = pit.order("buy", 10, "limit", price=95)
    assert has(placed, status="Open", type="limit@95")
    assert has(pit.balance(), cash=100_000, available=100_000 - 950.95)
    pit.trade(95.01)
    assert len(pit.server.call("get_orders", filter="open")) == 1
    pit.trade(93, 92)
    assert has(pit.find(placed), state="Filled", fill_price=95, late=False, priced_by="trade")
    assert pit.server.call("get_orders", filter="open") == []
    assert len(audit(pit.server)) == 1


def test_a_limit_takes_what_the_book_has_at_its_price_and_the_rest_waits(pit):
    pit.book([(99, 5)], [(100, 1), (101, 1), (103, 9)], PERP)
    placed = pit.order("buy", 5, "limit", PERP, price=101)
    assert has(placed, status="Open", filled_quantity=2, fill_price=100.5, fee=201 * 0.0005)
    pit.trade(101, market=PERP)
    maker = 303 * 0.0002
    assert has(pit.find(placed), state="Filled", fill_price=100.8, fee=201 * 0.0005 + maker)


def test_a_stop_walks_the_book_but_gets_no_better_than_the_trade_that_set_it_off(pit):
    pit.order("buy", 3)
    stop = pit.order("sell", 3, "stop", stop_price=95)
    pit.book([(96, 1), (93, 1), (90, 9)], [(97, 1)])
    pit.trade(94)
    assert has(pit.find(stop), state="Filled", priced_by="book")
    assert [fill["price"] for fill in audit(pit.server)[1:]] == [94, 93, 90]


@pytest.mark.parametrize(
    ("prices", "role", "price"),
    [((104, 106, 90), "take_profit", 105), ((94, 110), "stop_loss", 94)],
)
def test_one_attached_exit_cancels_the_other(pit, prices, role, price):
    pit.reset(costs=FREE)
    entry = pit.order("buy", 2, "limit", price=99, stop_loss=95, take_profit=105)
    pit.trade(106, 99, *prices)
    exits = {it["role"]: it for it in map(pit.find, pit.find(entry)["exit_order_ids"])}
    assert has(exits.pop(role), state="Filled", fill_price=price, quantity=2)
    assert [other["state"] for other in exits.values()] == ["Cancelled"]
    assert has(pit.balance(), realized_pnl=2 * (price - 99), positions=0)
    audit(pit.server)


def test_a_burst_that_fills_an_entry_and_passes_its_stop_does_both(pit):
    pit.reset(costs=FREE)
    pit.order("buy", 1, "limit", price=99, stop_loss=95)
    pit.trade(100)
    pit.exchange.live.trade(SPOT, 99.0, 97.0, 94.5, 103.0)
    pit.trade(103)
    assert [fill["price"] for fill in audit(pit.server)] == [99, 94.5]


@pytest.mark.parametrize("is_attached", [True, False])
def test_a_trailing_stop_follows_the_best_price_and_never_goes_back(pit, is_attached):
    pit.reset(costs=FREE)
    pit.order("sell", 1, symbol=PERP, trail=5 if is_attached else None)
    if not is_attached:
        pit.order("buy", None, "stop", PERP, trail=5, reduce_only=True)
    pit.trade(104.99, 96, 90, 94.99, 92, market=PERP)
    assert pit.positions()[0]["stop_loss"] == 95
    pit.trade(95, market=PERP)
    assert has(pit.balance(), realized_pnl=5, positions=0, open_orders=0)


def test_size_by_value_and_by_risk_is_rounded_down_to_the_lot(pit):
    pit.reset(costs=FREE)
    assert pit.order("buy", None, "limit", price=90, value=1000)["quantity"] == 11.111
    assert pit.order("buy", None, risk_pct=1, stop_loss=97)["quantity"] == 333.333
    pit.trade(97)
    assert pit.balance()["realized_pnl"] == pytest.approx(-1000, abs=0.01)


def test_what_is_off_the_tick_or_the_lot_is_rounded_to_the_safe_side_and_said(pit):
    placed = pit.order("buy", 1.23456, "limit", price=90.129)
    assert has(placed, quantity=1.234, price=90.12)
    assert "90.12" in placed["notes"][1] and "1.234" in placed["notes"][2]


def test_reduce_only_never_opens_and_ends_with_its_position(pit):
    pit.order("buy", 2, symbol=PERP)
    target = pit.order("sell", 2, "limit", PERP, price=110, reduce_only=True)
    stop = pit.order("sell", None, "stop", PERP, stop_price=90, reduce_only=True)
    pit.order("sell", 1.5, symbol=PERP)
    pit.trade(110, market=PERP)
    assert has(pit.find(target), state="Filled", filled_quantity=0.5)
    assert has(pit.find(stop), state="Cancelled", reason="Its position was closed.")
    assert pit.positions() == []


def test_selling_more_than_is_held_reverses_a_perpetual(pit):
    pit.reset(costs=FREE)
    pit.order("buy", 2, symbol=PERP, stop_loss=50)
    pit.trade(110, market=PERP)
    pit.order("sell", 5, symbol=PERP, leverage=2)
    assert has(pit.positions()[0], side="short", quantity=3, entry_price=110, margin=165)
    assert has(pit.balance(), realized_pnl=20, open_orders=0)
    audit(pit.server)


def test_replacing_a_stop_keeps_it_tied_to_its_target(pit):
    pit.order("buy", 5)
    stop, target = pit.order("buy", 1, stop_loss=90, take_profit=120)["exit_order_ids"]
    assert "wrong side" in pit.refusal("sell", None, "stop", stop_price=101, replaces=stop)
    assert pit.find(stop)["state"] == "Open"
    moved = pit.order("sell", None, "stop", stop_price=98, replaces=stop)
    assert (pit.find(stop)["state"], moved["quantity"]) == ("Cancelled", 1)
    pit.trade(120)
    assert (pit.find(target)["state"], pit.find(moved)["state"]) == ("Filled", "Cancelled")
    assert "already Filled" in pit.refusal("sell", 1, "limit", price=130, replaces=target)


def test_cancelling(pit):
    resting, filled = pit.order("buy", 1, "limit", price=90), pit.order("buy", 1)
    for _ in range(2):
        assert has(pit.server.call("cancel_order", order_id=resting["order_id"]), ok=True)
    pit.trade(80)
    assert pit.find(resting)["state"] == "Cancelled"
    assert "already Filled" in pit.server.refusal("cancel_order", order_id=filled["order_id"])
    assert "No paper order" in pit.server.refusal("cancel_order", order_id="nothing")
    audit(pit.server)


def test_a_repeated_client_id_gives_the_first_order_and_one_fill(database_url, pit):
    ticket = {"symbol": SPOT, "side": "buy", "type": "market", "value": 500, "client_order_id": "a"}
    with ThreadPoolExecutor(6) as pool:
        answers = list(
            pool.map(lambda _: pit.server.http.post("/v1/orders", json=ticket), range(6))
        )
    pit.exchange.fail("drop")
    answers.append(pit.server.http.post("/v1/orders", json=ticket | {"symbol": SPOT.lower()}))
    pit.exchange.heal()
    assert len({answer.json()["order_id"] for answer in answers}) == 1
    assert sum("duplicate" in answer.json() for answer in answers) == 6
    assert len(audit(pit.server)) == 1
    assert "different paper order" in pit.refusal("buy", 9, client_order_id="a")


REJECTED = [
    ({"side": "buy", "quantity": 1000}, "Too little cash"),
    ({"side": "buy", "quantity": 1e15, "type": "limit", "price": 1e15}, "Too little cash"),
    ({"side": "buy", "quantity": 10_000, "symbol": PERP, "leverage": 5}, "Too little margin"),
    ({"side": "buy", "quantity": 0.0004}, "under the minimum"),
    ({"side": "buy", "value": 0.5}, "which at this price is 0.01"),
    ({"side": "buy", "quantity": 1, "stop_loss": 101}, "must be below 100"),
    ({"side": "buy", "risk_pct": 1, "stop_loss": 100}, "must be below 100"),
    ({"side": "buy", "quantity": 1, "take_profit": 99}, "must be above 100"),
    ({"side": "sell", "quantity": 1, "symbol": PERP, "stop_loss": 99}, "must be above 100"),
    ({"side": "buy", "quantity": 1, "type": "stop", "stop_price": 99}, "must be above 100"),
    ({"side": "buy", "quantity": 1, "trail": 150}, "distance in price"),
    ({"side": "sell", "quantity": 3}, "cannot be sold short"),
    ({"side": "sell", "quantity": 1, "stop_loss": 110}, "opens a position"),
    ({"side": "buy", "quantity": 1, "reduce_only": True}, "too little short"),
    ({"side": "buy", "quantity": 1, "leverage": 3}, "Only perpetuals"),
    ({"side": "buy", "quantity": 1, "symbol": "BINANCE:ETHBTC"}, "priced in BTC"),
    ({"side": "buy", "quantity": 1, "type": "limit"}, "price: A limit order needs it"),
    ({"side": "buy", "quantity": 1, "price": 99}, "It is for limit orders"),
    ({"side": "buy", "quantity": 1, "value": 99}, "only one of"),
    ({"side": "buy", "risk_pct": 1}, "stop_loss"),
    ({"side": "buy", "quantity": -1}, "quantity"),
    ({"side": "buy", "quantity": True}, "quantity"),
    ({"side": "buy", "quantity": 1e300}, "must be between"),
    ({"side": "buy", "quantity": 1, "book": "a/b"}, "cannot name a book"),
]


def test_a_bad_order_is_rejected_with_the_reason_and_changes_nothing(pit):
    pit.exchange.add("BINANCE:ETHBTC")
    pit.order("buy", 2)
    before = pit.server.call("get_orders"), pit.balance(), ledger(pit.server)
    for arguments, reason in REJECTED:
        assert reason in pit.refusal(**arguments), arguments
    pit.refusal("buy", 1e6, book="other")
    assert (pit.server.call("get_orders"), pit.balance(), ledger(pit.server)) == before
    assert [book["book"] for book in pit.server.http.get("/v1/books").json()["data"]] == ["main"]


def test_the_quantity_that_a_rejection_suggests_fits(pit):
    fits = pit.refusal("buy", None, value=100_000).split("A quantity of ")[1].split()[0]
    assert pit.order("buy", fits)["status"] == "Filled"
    assert 0 <= pit.balance()["cash"] < 0.11


def test_a_stale_price_or_a_thin_book_rejects_the_order(pit):
    pit.book([(99, 1)], [(101, 1)], PERP)
    assert "shows only 1" in pit.refusal("buy", 2, symbol=PERP)
    pit.clock.advance(600)
    assert "is stale. Its last trade was at" in pit.refusal("buy", 1)
    pit.exchange.fail("drop")
    pit.clock.advance(2)
    reply = pit.server.http.post(
        "/v1/orders", json={"symbol": PERP, "side": "buy", "type": "market", "quantity": 1}
    )
    assert (reply.status_code, reply.json()["error"]["code"]) == (422, "order_rejected")
    assert reply.json()["error"]["details"]["reason"] == "stale_price"


def test_a_stop_entry_that_gaps_beyond_the_cash_is_rejected_when_reached(pit):
    placed = pit.order("buy", 900, "stop", stop_price=110)
    pit.trade(120)
    assert pit.find(placed)["state"] == "Rejected"
    assert has(pit.balance(), cash=100_000, available=100_000)


def test_fills_are_logged_only_for_those_who_ask(pit):
    server = pit.server
    pit.order("buy", 1)
    assert server.call("get_notifications") == []
    asked = pit.order("buy", 1, "limit", price=99, notify=True)
    pit.trade(99)
    [told] = server.call("get_notifications")
    assert has(told, order_id=asked["order_id"], fill_price=99, late=False, paper=True)
    server.call("subscribe_notifications", alert_types=["order_filled"])
    with Stream(server) as stream:
        sold = pit.order("sell", 1)
        assert stream.params(1)[0]["order_id"] == sold["order_id"]
    assert stream.frames[0]["method"] == "notifications/order_filled"


def test_books_are_apart_and_a_reset_forgets_resting_orders(database_url, pit):
    pit.order("buy", 1, "limit", price=90, book="Swing")
    pit.order("buy", 1, "limit", price=90)
    pit.trade(99)
    assert has(pit.reset("swing", capital=5000), cash=5000, open_orders=0)
    pit.trade(89)
    assert (len(pit.positions()), pit.positions(book="swing")) == (1, [])
    assert pit.server.user("bob").call("get_positions") == []
    assert pit.server.http.delete("/v1/books/swing").status_code == 200
    assert "In use: main" in pit.balance(book="swing")["note"]


def test_a_long_list_of_orders_stays_a_list_and_says_how_to_go_on(pit):
    for price in (91, 92, 93):
        pit.order("buy", 1, "limit", price=price)
    first = pit.server.call("get_orders", limit=2)
    rest = pit.server.call("get_orders", cursor=first[-1]["next_cursor"])
    assert ([order["price"] for order in first + rest], first[-1]["more"]) == ([93, 92, 91], 1)
