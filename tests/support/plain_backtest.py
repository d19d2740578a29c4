"""The manual's rules for a backtest, written out plainly and apart from the simulator.

An entry is a dict of `side`, `when` and any of an entry's arguments, with an array for each price
or distance. An exit has `side`, `when` and `fraction`.
"""

from types import SimpleNamespace

from tapeline.core.times import DAY_MS

LEVELS = ("stop", "target", "trail", "breakeven", "limit", "stop_entry")


class Market:
    def __init__(self, bars, entries, exits=(), funding=(), fee_bps=5, slippage_bps=2):
        self.bars, self.entries, self.exits, self.funding = bars, entries, exits, list(funding)
        self.fee, self.slip = fee_bps / 1e4, slippage_bps / 1e4
        self.row_closing_at = {time: row for row, time in enumerate(bars.available.tolist())}
        self.held = self.order = self.last = None
        self.trades, self.realised = [], 0.0

    def pnl(self):
        held = self.held
        return self.realised + (held.side * held.size * (self.last - held.price) if held else 0)

    def committed(self):
        if self.order:
            return self.order.size * self.last
        return self.held.size * (1 - self.held.leaving) * self.last if self.held else 0

    def leave(self, row, price, reason, share=1):
        held = self.held
        price *= 1 - held.side * self.slip * (reason != "target")
        size = held.size * share
        self.realised += held.side * size * (price - held.price) - size * price * self.fee
        self.trades.append((held.time, held.price, int(self.bars.time[row]), price, size, reason))
        held.size, held.leaving = held.size - size, 0
        self.held = held if share < 1 else None

    def trade(self, row):
        open_, high, low, close = (self.bars[n][row] for n in ("open", "high", "low", "close"))
        held, order, self.last = self.held, self.order, close
        if held and (order or held.leaving):
            reason, share = ("reversal", 1) if order else (held.why, held.leaving)
            self.leave(row, open_, reason, share)
        if order and (price := _entry_price(order, open_, high, low)):
            self.held, self.order = order, None
            order.price = price * (1 + order.side * self.slip * (order.limit is None))
            order.time, order.best = int(self.bars.time[row]), price
            self.realised -= order.size * order.price * self.fee
            self.move_stop()
            if order.limit and price != open_:
                high, low = (
                    (max(price, close), low) if order.side > 0 else (high, min(price, close))
                )
            open_ = price
        elif order:
            order.valid_bars -= 1
            self.order = order if order.valid_bars else None
        if self.held:
            self.hold(row, open_, high, low)
        if self.held and self.held.flat_at_close and self.bars.available[row] % DAY_MS == 0:
            self.leave(row, close, "session_close")
        if held := self.held:
            start, end = self.bars.time[row], self.bars.available[row]
            rate = sum(rate for time, rate in self.funding if start < time <= end)
            self.realised -= held.side * held.size * close * rate

    def hold(self, row, open_, high, low):
        held, side = self.held, self.held.side
        good, bad = (high, low) if side > 0 else (low, high)
        held.bars += 1
        if held.stop and _at_or_past(-side, open_, held.stop):
            self.leave(row, open_, held.stop_name)
        elif held.target and _at_or_past(side, open_, held.target):
            self.leave(row, open_, "target")
        elif held.stop and _at_or_past(-side, bad, held.stop):
            self.leave(row, held.stop, held.stop_name)
        elif held.target and _at_or_past(side, good, held.target):
            self.leave(row, held.target, "target")
        else:
            held.best = side * max(side * held.best, side * good)
            self.move_stop()

    def move_stop(self):
        held, side = self.held, self.held.side
        stops = [(held.best - side * held.trail, "trail")] if held.trail else []
        if held.breakeven and side * (held.best - held.price) >= held.breakeven:
            stops.append((held.price, "breakeven"))
        for stop, name in stops:
            if not held.stop or side * (stop - held.stop) > 0:
                held.stop, held.stop_name = stop, name

    def decide_exits(self, row):
        if not (held := self.held):
            return
        for each in self.exits:
            if each["side"] == held.side and each["when"][row]:
                held.leaving, held.why = 1 - (1 - held.leaving) * (1 - each["fraction"]), "signal"
        if held.bars == held.max_bars and held.leaving < 1:
            held.leaving, held.why = 1, "max_bars"

    def decide_entry(self, row, equity, room, size):
        entry = next((each for each in self.entries if each["when"][row]), None)
        if entry is None or (self.held and self.held.side == entry["side"]):
            return
        usual = {"valid_bars": 1, "max_bars": None, "flat_at_close": False}
        levels = {name: entry[name][row] if name in entry else None for name in LEVELS}
        order = SimpleNamespace(**usual | entry | levels, bars=0, leaving=0, stop_name="stop")
        price = _entry_price(order, *[self.last] * 3) or order.limit or order.stop_entry
        if "risk_pct" in size:
            distances = [order.trail, order.stop and abs(price - order.stop)]
            value = equity * size["risk_pct"] / 100 * price / min(filter(None, distances))
        else:
            value = equity * size["equity_pct"] / 100
        order.size = min(value, room) / price
        self.order = order if room > 1e-9 * equity else None
        if self.held and not self.order:
            self.held.leaving, self.held.why = 1, "reversal"


def backtest(markets, size, max_leverage, capital=100_000):
    """The equity at each close; each market keeps its trades. A reversal is at the open."""
    curve = []
    for time in sorted({time for each in markets for time in each.row_closing_at}):
        now = [(m, m.row_closing_at[time]) for m in markets if time in m.row_closing_at]
        for market, row in now:
            market.trade(row)
            market.decide_exits(row)
        curve.append(capital + sum(each.pnl() for each in markets))
        for market, row in now:
            elsewhere = sum(each.committed() for each in markets if each is not market)
            market.decide_entry(row, curve[-1], curve[-1] * max_leverage - elsewhere, size)
    return curve


def _entry_price(order, open_, high, low):
    level, way = (order.limit, -order.side) if order.limit else (order.stop_entry, order.side)
    if level is None or _at_or_past(way, open_, level):
        return open_
    return level if _at_or_past(way, high if way > 0 else low, level) else None


def _at_or_past(way, price, level):
    return way * (price / level - 1) > -1e-9
