"""A market that only rises, on the real clock, so that each alert on a level must fire once."""

import threading
from contextlib import contextmanager

from tapeline.core.clock import Clock
from tapeline.core.times import MINUTE_MS, iso
from tests.support.bars import random_bars
from tests.support.exchange import Exchange

BTC = "BINANCE:BTCUSDT"
FIRST_LEVEL = 1001


@contextmanager
def repeating(step, pause_s):
    """Call `step` over and over on a thread. What it raises is raised at the end."""
    stop, raised = threading.Event(), []

    def repeat():
        try:
            while not stop.wait(pause_s):
                step()
        except Exception as error:
            raised.append(error)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if raised:
        raise raised[0]


class RisingMarket(Exchange):
    def __init__(self):
        super().__init__()
        start = iso((Clock().now_ms() // MINUTE_MS - 100) * MINUTE_MS)
        self.add(BTC, "1m", random_bars(100, "1m", start=start))
        self.price = FIRST_LEVEL - 0.5

    def trade(self, rise=0):
        self.price += rise
        self.live.trade(BTC, self.price)

    def passed(self):
        return list(range(FIRST_LEVEL, int(self.price) + 1))


def level_alert(level):
    return {"symbol": BTC, "condition": {"price_above": level}, "message": str(level)}
