"""Generated orders and prices, with concurrent callers, two processes, and restarts."""

import os
import random
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import httpx2
import pytest

from tapeline.core.times import iso
from tests.support.alerts import firings
from tests.support.clocked import SharedClock, start_server
from tests.support.paper import FREE, PERP, SPOT, all_orders, audit
from tests.support.server import eventually

ROUNDS = int(os.environ.get("PAPER_ROUNDS", 20))
SEED = int(os.environ.get("PAPER_SEED", 1))
BOOKS = ("main", "second")


@pytest.fixture
def clock(clock, tmp_path):
    return SharedClock(tmp_path / "clock", clock.now_ms())


def random_ticket(rng, number, prices):
    symbol, side = rng.choice((SPOT, PERP)), rng.choice((1, -1))
    kind = rng.choice(("market", "limit", "limit", "stop", "trailing"))
    away = side * rng.uniform(-0.5, 3)
    level = round(prices[symbol] + {"limit": -away, "stop": away}.get(kind, 0), 2)
    ticket = {"symbol": symbol, "side": "buy" if side > 0 else "sell", "type": kind}
    ticket |= {"book": rng.choice(BOOKS), "client_order_id": str(number), "notify": True}
    ticket |= {"limit": {"price": level}, "stop": {"stop_price": level}}.get(kind, {})
    ticket |= rng.choice(
        [{"quantity": round(rng.uniform(0.1, 9), 3)}, {"value": rng.randint(9, 3000)}]
    )
    extras = {"trail": round(rng.uniform(0.3, 3), 2), "reduce_only": True}
    extras |= {"stop_loss": round(level - side * rng.uniform(0.3, 4), 2)}
    extras |= {"take_profit": round(level + side * rng.uniform(0.3, 4), 2)}
    ticket |= {name: value for name, value in extras.items() if rng.random() < 0.25}
    if kind == "trailing":
        ticket["trail"] = extras["trail"]
    return ticket | ({"leverage": rng.choice((1, 10, 60))} if symbol == PERP else {})


class Tape:
    """Moves both markets, and remembers every price that they offered, and when."""

    def __init__(self, exchange, rng):
        self.exchange, self.rng = exchange, rng
        self.prices = {SPOT: 100.0, PERP: 100.0}
        self.levels = {SPOT: set(), PERP: set()}
        for market in self.prices:
            exchange.add(market)

    def move(self):
        rng, exchange = self.rng, self.exchange
        exchange.clock.advance(rng.choice((1.5, 3, 25, 70)))
        for market in self.prices:
            for _ in range(rng.randint(1, 4)):
                price = round(self.prices[market] * (1 + rng.gauss(0, 0.008)), 2)
                self.prices[market] = price
                book = [
                    [(round(price + side * 0.03 * n, 2), 3**n / 2) for n in range(1, 7)]
                    for side in (-1, 1)
                ]
                self.levels[market] |= {level for side in book for level, _ in side}
                exchange.add(market, book=book)
                exchange.live.trade(market, price)
        exchange.clock.advance(1)

    def check_offered(self, fill, order):
        """A price in the book, or one that the market came to after the order was placed."""
        price, side = float(fill["price"]), 1 if fill["quantity"] > 0 else -1
        trades = self.exchange.markets[fill["instrument"]].trades
        if order["type"].startswith("limit"):
            assert side * (fill["price"] - order["price"]) <= 0
        if order["type"].startswith(("stop", "trailing")):
            assert side * (fill["price"] - order["stop_price"]) >= 0
        if order["priced_by"] != "bar" and price in self.levels[fill["instrument"]]:
            is_immediate = fill["time"] == order["created_at"]
            if is_immediate or not order["type"].startswith("limit"):
                return
        if order["priced_by"] == "bar" and not order["type"].startswith("limit"):
            # Within the bar in which it filled.
            seen = [traded for at, traded in trades if iso(at)[:16] == fill["time"][:16]]
            assert min(seen) <= price <= max(seen), (fill, order)
        elif order["type"].startswith("limit"):
            was_taken = (
                fill["time"] == order["created_at"] and price in self.levels[order["instrument"]]
            )
            since = [side * traded for at, traded in trades if iso(at) >= order["created_at"]]
            assert was_taken or min(since) <= side * price, (fill, order)
        elif order["type"] == "market" and "role" not in order:
            assert price in {it for at, it in trades if iso(at) <= fill["time"]}, (fill, order)
        else:
            assert (fill["time"], price) in {(iso(at), it) for at, it in trades}, (fill, order)

    def check_not_missed(self, order):
        """No later minute's price has reached an order that still rests."""
        if order["type"].startswith(("limit", "stop")):
            rising = (order["side"] == "buy") == order["type"].startswith("stop")
            level = float(order.get("price") or order["stop_price"])
            for at, price in self.exchange.markets[order["instrument"]].trades:
                if iso(at)[:16] > order["created_at"][:16]:
                    assert price < level if rising else price > level, (order, iso(at))


def test_ledgers_balance_and_each_order_fills_once_at_an_offered_price(
    database_url, server, exchange, clock
):
    """The second process watches at first, and is killed now and then; the first is restarted."""
    rng = random.Random(SEED)
    tape, sent, answers = Tape(exchange, rng), [], []
    tape.move()
    for book in BOOKS:
        costs = FREE | {"fee_bps": 7}
        server.http.put(f"/v1/books/{book}", json={"capital": 20_000, "costs": costs})
    server.stop()

    def send(user, method, path, body):
        with suppress(httpx2.TransportError):
            reply = user.http.request(method, path, json=body)
            assert reply.status_code in (200, 409, 422), reply.text
            if reply.status_code == 200 and body:
                answers.append((body["client_order_id"], reply.json()["order_id"]))

    with Other(server) as other, ThreadPoolExecutor(4) as pool:
        start_again(server)
        for number in range(1, ROUNDS + 1):
            sent += [random_ticket(rng, f"{number}.{n}", tape.prices) for n in range(4)]
            calls = [("POST", "/v1/orders", it) for it in (*sent[-4:], *rng.sample(sent[-8:], 2))]
            if answers:
                calls.append(("DELETE", f"/v1/orders/{rng.choice(answers[-20:])[1]}", None))
            calls.append(("GET", f"/v1/balance?book={rng.choice(BOOKS)}", None))
            working = [pool.submit(send, rng.choice((server, other.user)), *it) for it in calls]
            tape.move()
            if number % 20 == 12:
                other.kill()
            for each in working:
                each.result()
            if number % 20 == 12:
                server.stop()
                for _ in range(6):
                    tape.move()
                start_again(server)
                other.start()
            elif number % 7 == 0:
                exchange.live.drop()
    server.stop()
    clock.advance(120)
    start_again(server)

    assert len(set(answers)) == len(dict(answers))
    told, kinds = Counter(), Counter()
    for book in BOOKS:
        server.call("get_balance", book=book)
        fills, orders = audit(server, book), {it["id"]: it for it in all_orders(server, book)}
        by_client = Counter(it.get("client_order_id") for it in orders.values())
        assert set(by_client.values()) - {by_client[None]} <= {1}
        for fill in fills:
            tape.check_offered(fill, orders[fill["order_id"]])
        for order in orders.values():
            kinds[order.get("priced_by")] += 1
            if order["state"] == "Open":
                tape.check_not_missed(order)
            if order["filled_quantity"]:
                told[order["id"], order["filled_quantity"]] += 1
            exits = [orders[each]["filled_quantity"] for each in order.get("exit_order_ids", ())]
            assert sum(exits) <= order["filled_quantity"]
    logged = Counter((it["id"], Decimal(str(it["filled_quantity"]))) for it in firings(server))
    assert not told - logged and set(logged.values()) == {1}
    assert min(kinds[name] for name in ("book", "trade", "bar")) > 0, kinds
    print(f"{len(sent)} tickets; orders by how they were priced: {dict(kinds)}")


def start_again(server):
    """On a new port: another program may have taken the old one meanwhile."""
    server.settings = server.settings.model_copy(update={"port": 0})
    server.start()


class Other:
    """A second server on the same database, in a process of its own."""

    def __init__(self, server):
        self._server = server

    def start(self):
        def answers():
            if self._process.poll() is not None:  # Its port was taken.
                self._launch()
            with suppress(httpx2.TransportError):
                return self.user.http.get("/health").is_success

        self._launch()
        eventually(answers, 120)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _launch(self):
        server = self._server
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        shared = server.settings.model_dump(include={"home", "database_url", "upstream_relay"})
        self._process = start_server(server.clock, port=port, **shared)
        self.user = server.holder_of(server.key)
        self.user.url = f"http://127.0.0.1:{port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
