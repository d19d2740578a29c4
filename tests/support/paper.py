"""A server with a market that a test moves, and an audit of a book's ledger."""

import json
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest
from sqlalchemy import func, select

from tapeline.core.interval import MINUTE
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.paper.watcher import OrderWatcher
from tapeline.store.database import Database
from tapeline.store.tables.paper import simulations
from tests.support.server import eventually

SPOT, PERP = "BINANCE:BTCUSDT", "BINANCE:BTCUSDT.P"
FREE = {"fee_bps": 0, "slippage_bps": 0}
AMOUNTS = ("quantity", "cost", "cash", "margin", "deposit", "realized", "fee", "funding")


class Pit:
    """Both markets last traded at 100. They have an order book only if a test gives them one."""

    def __init__(self, server, exchange):
        self.server, self.exchange, self.clock = server, exchange, exchange.clock
        for market in (SPOT, PERP):
            exchange.add(market)
            exchange.live.trade(market, 100.0)
        self.clock.advance(1)

    def order(self, side, quantity=None, type="market", symbol=SPOT, **more):
        arguments = {"symbol": symbol, "side": side, "type": type, "quantity": quantity}
        return self.server.call("place_order", **arguments, **more)

    def refusal(self, side, quantity=None, type="market", symbol=SPOT, **more):
        arguments = {"symbol": symbol, "side": side, "type": type, "quantity": quantity}
        return self.server.refusal("place_order", **arguments, **more)

    def book(self, bids, asks, market=SPOT):
        self.exchange.add(market, book=(bids, asks))
        self.clock.advance(1)

    def trade(self, *prices, market=SPOT):
        """A second apart. When it returns, each has been settled."""
        for price in prices:
            eventually(lambda: self.server.run(lambda parts: is_settled(parts, market)))
            self.clock.advance(1)
            self.exchange.live.trade(market, float(price))
            now_ms = self.clock.now_ms()
            eventually(lambda: self.server.run(lambda p: is_settled(p, market, now_ms)))  # noqa: B023
        self.clock.advance(1)

    def pass_unheard(self, *rows, market=SPOT):
        """With the server stopped: from the next minute, these 1m bars go by."""
        start_ms = self.clock.now_ms() // 60_000 * 60_000 + 60_000
        held = self.exchange.markets[market].series.get(MINUTE, Series.empty())
        self.exchange.add(market, "1m", Series.joined([held, bars_of(start_ms, *rows)]))
        self.clock.set(start_ms + 60_000 * len(rows) + 5000)

    def find(self, placed):
        order_id = placed if isinstance(placed, str) else placed["order_id"]
        return self.server.http.get(f"/v1/orders/{order_id}").json()

    def reset(self, book="main", **terms):
        reply = self.server.http.put(f"/v1/books/{book}", json=terms)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def balance(self, **more):
        return self.server.call("get_balance", **more)

    def positions(self, **more):
        return self.server.call("get_positions", **more)


def has(answer, **expected):
    """Compare some of an answer's keys, so that a failure shows the difference."""
    found = {name: answer.get(name) for name in expected}
    assert found == pytest.approx(expected), found
    return True


def bars_of(start_ms, *rows, step_ms=60_000):
    """Bars from rows of open, high, low and close."""
    time = start_ms + step_ms * np.arange(len(rows), dtype=np.int64)
    columns = dict(zip(PRICE_COLUMNS, np.array(rows, float).T.copy(), strict=True))
    volumes = {name: np.ones(len(rows)) for name in ("volume", "buy_volume", "trades")}
    return Series(time, time + step_ms, columns | volumes)


async def is_settled(parts, instrument_id, heard_ms=0):
    """Whether the watcher hears the market, if anything waits on it, and has done its work."""
    watcher = parts[OrderWatcher]
    if not (market := watcher.markets.get(instrument_id)):
        return instrument_id not in await watcher.watched()
    await market.settle(listens=True)
    if market.watch and market.watch.heard_until_ms < heard_ms:
        return False
    return market.is_current and market.checkpoint() is not None


def wait_until_traded(server, closes_ms, markets=1):
    """Until strategies have traded the bar that closed then, on so many markets."""
    done = select(func.count()).where(simulations.c.until_ms >= closes_ms)
    eventually(
        lambda: server.run(lambda p: p[Database].read(lambda db: db.scalar(done))) >= markets, 60
    )


def exactly(user, path, **params):
    """A route's answer with its numbers as decimals."""
    reply = user.http.get(path, params=params)
    assert reply.status_code == 200, reply.text
    return json.loads(reply.text, parse_float=Decimal)


def ledger(user, book="main"):
    rows, cursor = [], "0"
    while cursor:
        page = exactly(user, f"/v1/books/{book}/ledger", limit=1000, cursor=cursor)
        rows, cursor = rows + page["data"], page["next_cursor"]
    return rows[::-1]


def all_orders(user, book="main"):
    rows, cursor = [], "0"
    while cursor and (page := exactly(user, "/v1/orders", book=book, limit=1000, cursor=cursor)):
        rows, cursor = rows + page, page[-1].get("next_cursor")
    return rows[::-1]


def audit(user, book="main"):
    """Check, to the last digit, that all that is shown follows from the ledger. Gives its fills."""
    entries, orders = ledger(user, book), all_orders(user, book)
    balance = exactly(user, "/v1/balance", book=book)
    positions = {it["instrument"]: it for it in exactly(user, "/v1/positions", book=book)}
    assert [entry["number"] for entry in entries] == list(range(1, len(entries) + 1))
    held, filled = defaultdict(lambda: dict.fromkeys(AMOUNTS, 0)), defaultdict(int)
    for it in entries:
        gained = it["deposit"] + it["realized"] - it["fee"] - it["funding"]
        assert it["cash"] + it["margin"] == gained, it
        for name in AMOUNTS:
            held[it.get("instrument")][name] += it[name]
        if it["kind"] == "fill":
            filled[it["order_id"]] += abs(it["quantity"])
            if it.get("role") != "liquidation":
                paid = it["cost"] - it["realized"]
                assert abs(paid - it["quantity"] * it["price"]) < Decimal("2e-8"), it
    shown = {"realized": "realized_pnl", "fee": "fees", "deposit": "starting_cash"}
    for name in AMOUNTS[2:]:
        assert sum(sums[name] for sums in held.values()) == balance[shown.get(name, name)], name
    for instrument, sums in held.items():
        if position := positions.pop(instrument, None):
            side = 1 if position["side"] == "long" else -1
            assert (side * position["quantity"], position["margin"]) == (
                sums["quantity"],
                sums["margin"],
            )
        else:
            assert (sums["quantity"], sums["cost"], sums["margin"]) == (0, 0, 0), instrument
    assert not positions
    result = balance["realized_pnl"] + balance["unrealized_pnl"] - balance["fees"]
    assert balance["equity"] == balance["starting_cash"] + result - balance["funding"]
    for order in orders:
        assert filled.pop(order["id"], 0) == order["filled_quantity"] <= order["quantity"], order
    assert not filled
    open_orders = [order for order in orders if order["state"] in ("Open", "Pending")]
    assert balance["open_orders"] == len(open_orders)
    assert open_orders or balance["available"] == balance["cash"]
    return [entry for entry in entries if entry["kind"] == "fill"]
